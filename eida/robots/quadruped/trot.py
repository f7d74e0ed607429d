"""The built-in gait: a model-based trot that uses the terrain's height, and stands at a zero command."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.platforms import Platform
from eida.robots.quadruped.balance import (
    LEAD_TIME_S,
    TrunkPosture,
    compute_hip_position,
    compute_target_posture,
    compute_trunk_wrench,
    distribute_wrench,
)
from eida.robots.quadruped.body import QuadrupedBody, Vector
from eida.robots.quadruped.footholds import plan_footholds
from eida.robots.quadruped.gait_scheduler import (
    GAIT_STATE_DTYPE,
    STEP_S,
    GaitState,
    advance_gait_phase,
    compute_feasible_command,
    track_command,
)
from eida.robots.quadruped.leg_control import (
    GRAVITY,
    PointState,
    compute_center_of_mass,
    compute_foot_state,
    compute_leg_inverse_dynamics,
    compute_support_torques,
    get_hip_offset,
)
from eida.robots.quadruped.lumped_model import LumpedModel, build_lumped_model
from eida.robots.quadruped.state import QuadrupedState, TrunkState, compute_trunk_state
from eida.robots.quadruped.swing import ARRIVAL_PHASE, compute_swing_acceleration
from eida.robots.quadruped.terrain import StairTerrain, find_supporting_level
from eida.robots.quadruped.vectors import add_scaled, multiply_matrix_vector, read_vector, scale_vector

VELOCITY_GAIN, STANCE_DAMPING_GAIN = 11.0, 47.0
CONTACT_TOLERANCE_M = 0.002
# The compensated fractions of the swing legs' reaction wrench, and of a leg's overreach.
REACTION_COMPENSATION_FRACTION, OVERREACH_COMPENSATION_FRACTION = 0.8, 0.6
DIAGONAL_PAIR_BY_LEG = (0, 1, 1, 0)


class TrotGait:
    """A `Gait` that balances on the stance diagonal and steers with the swing diagonal's footholds."""

    step_s = STEP_S

    def __init__(self, platform: Platform, body: QuadrupedBody, terrain: StairTerrain, n: int) -> None:
        self._body, self._terrain = build_lumped_model(body), terrain
        self._acceleration_limits = platform.commands.linear_acceleration, platform.commands.yaw_acceleration
        self._gait_states = np.zeros(n, GAIT_STATE_DTYPE)

    def reset(self, robot_indices: Array) -> None:
        self._gait_states[robot_indices] = 0

    def compute_torques(self, state: QuadrupedState, commands: Array) -> Array:
        return _compute_trot_torques(
            self._body, self._terrain, self._acceleration_limits, self._gait_states, *state, commands
        )


@kernel
def _compute_trot_torques(
    body: LumpedModel,
    terrain: StairTerrain,
    acceleration_limits: tuple[float, float],
    gait_states: Array,
    qpos: Array,
    qvel: Array,
    commands: Array,
) -> Array:
    torques = np.empty((len(qpos), 12))
    foot_offsets, contact_forces, in_stance = np.empty((4, 3)), np.empty((4, 3)), np.empty(4, np.bool_)
    for robot in range(len(qpos)):
        gait_state, angles, rates = gait_states[robot], qpos[robot], qvel[robot]
        trunk = compute_trunk_state(angles, rates)
        center = compute_center_of_mass(body, trunk, angles, rates)
        command = compute_feasible_command(body, terrain, trunk, read_vector(commands[robot], 0))
        velocity, acceleration = track_command(gait_state, trunk, command, acceleration_limits)
        advance_gait_phase(body, gait_state, center)
        if gait_state["walking"]:
            plan_footholds(body, terrain, gait_state, trunk.yaw, center, velocity, acceleration)
        yaw = trunk.yaw + gait_state["lag"][2] + LEAD_TIME_S * gait_state["twist"][2]
        target = compute_target_posture(body, terrain, add_scaled(trunk.position, velocity, LEAD_TIME_S), yaw)
        # The legs must reach the ground in the target posture, but only until this step ends.
        x, y, _ = add_scaled(
            trunk.position, velocity, min(LEAD_TIME_S, (1 - gait_state["phase"]) * body.trot.step_s)
        )
        step_end_posture = TrunkPosture((x, y, target.position[2]), target.axes)

        height_reduction, reaction_force, reaction_moment = 0.0, 0.0, (0.0, 0.0, 0.0)
        for leg in range(4):
            foot = compute_foot_state(body, trunk, angles, rates, leg)
            foot_offsets[leg] = add_scaled(
                add_scaled(foot.position, center.position, -1.0), (0.0, 0.0, -body.foot_radius)
            )
            in_stance[leg], foot_acceleration, reach_point = _control_foot(
                body, terrain, gait_state, trunk, foot, leg
            )
            height_reduction = max(
                height_reduction,
                OVERREACH_COMPENSATION_FRACTION
                * _compute_overreach(body, compute_hip_position(body, step_end_posture, leg), reach_point),
            )
            leg_torques, force, moment = compute_leg_inverse_dynamics(
                body, trunk, angles, rates, leg, foot_acceleration
            )
            for joint in range(3):
                torques[robot, 3 * leg + joint] = leg_torques[joint]
            if not in_stance[leg]:
                reaction_force, reaction_moment = (
                    reaction_force + force[2],
                    add_scaled(reaction_moment, moment),
                )

        height = target.position[2] - min(height_reduction, 0.1 * body.trot.height)
        trunk_acceleration = add_scaled(
            acceleration, add_scaled(velocity, center.velocity, -1.0), VELOCITY_GAIN
        )
        force, moment = compute_trunk_wrench(body, trunk, height, target.axes, trunk_acceleration)
        force = (
            force[0],
            force[1],
            max(force[2] + REACTION_COMPENSATION_FRACTION * reaction_force, 0.2 * body.mass * GRAVITY),
        )
        moment = add_scaled(moment, reaction_moment, REACTION_COMPENSATION_FRACTION)
        distribute_wrench(force, moment, body.trot.height / 3, foot_offsets, in_stance, contact_forces)
        for leg in range(4):
            support_torques = compute_support_torques(
                body, trunk, angles, leg, read_vector(contact_forces[leg], 0)
            )
            for joint in range(3):
                torques[robot, 3 * leg + joint] += support_torques[joint]
    return torques


@kernel
def _control_foot(
    body: LumpedModel,
    terrain: StairTerrain,
    gait_state: GaitState,
    trunk: TrunkState,
    foot: PointState,
    leg: int,
) -> tuple[bool, Vector, Vector]:
    """Return whether the foot is in stance, its target acceleration, and the point that its leg must reach."""
    x, _, z = foot.position
    level = find_supporting_level(terrain, x, z, body.foot_radius)
    clearance = z - body.foot_radius - level * terrain.rise
    phase, in_contact = gait_state["phase"], clearance < CONTACT_TOLERANCE_M
    if (
        gait_state["walking"]
        and DIAGONAL_PAIR_BY_LEG[leg] == gait_state["pair"]
        and not (in_contact and phase > ARRIVAL_PHASE)
    ):
        foothold = read_vector(gait_state["footholds"][leg], 0)
        hip = add_scaled(trunk.position, multiply_matrix_vector(trunk.axes, get_hip_offset(body, leg)))
        foot_acceleration = compute_swing_acceleration(body, terrain, foot, foothold, phase, hip[2])
        return False, foot_acceleration, foothold if phase > 0.5 else hip
    gait_state["levels"][leg] = level
    # A stance foot without contact descends until it has contact.
    descent_speed = 0.0 if in_contact else min(0.5 + 30 * clearance, 2.5)
    return (
        in_contact,
        scale_vector(add_scaled(foot.velocity, (0.0, 0.0, descent_speed)), -STANCE_DAMPING_GAIN),
        foot.position,
    )


@kernel
def _compute_overreach(body: LumpedModel, hip: Vector, foot: Vector) -> float:
    """Return how far the hip must descend for the leg to reach `foot` with a bent knee, in m."""
    horizontal_squared = (hip[0] - foot[0]) ** 2 + (hip[1] - foot[1]) ** 2
    return hip[2] - foot[2] - math.sqrt(max((0.98 * body.reach) ** 2 - horizontal_squared, 0.0))
