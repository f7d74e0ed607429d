"""Trunk balance control: compute a wrench, and distribute it among the stance feet."""

import math
from typing import NamedTuple

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.robots.quadruped.body import LEG_SIGNS, Vector
from eida.robots.quadruped.leg_control import GRAVITY, get_hip_offset
from eida.robots.quadruped.lumped_model import LumpedModel
from eida.robots.quadruped.state import TrunkState
from eida.robots.quadruped.terrain import StairTerrain, compute_ramp_height
from eida.robots.quadruped.vectors import (
    Matrix,
    add_scaled,
    clamp_symmetric,
    cross,
    dot,
    multiply_elementwise,
    multiply_matrix_vector,
    multiply_transpose_vector,
    read_vector,
    rotate_about_z,
    scale_vector,
)

# Of the critically damped height and attitude controller, in rad/s. A `LEAD_TIME_S` lookahead cancels its lag.
BANDWIDTH = 16.3
LEAD_TIME_S = 2 / BANDWIDTH
TILT_FRACTION = 0.68
USABLE_FRICTION = 0.65
# Bounds on a stance foot's load, as fractions of the total. The minimum keeps it in contact.
MIN_LOAD_FRACTION, MAX_LOAD_FRACTION = 0.02, 1.5
FORCE_WEIGHTS = (1.0, 1.0, 4.5)
# Standing needs more iterations, as no later step corrects the residual.
SOLVER_ITERATIONS, STANDING_SOLVER_ITERATIONS = 30, 120
AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


class TrunkPosture(NamedTuple):
    """The target position and orientation of the trunk, in the world frame."""

    position: Vector
    axes: Matrix


@kernel
def compute_target_posture(
    body: LumpedModel, terrain: StairTerrain, position: Vector, yaw: float
) -> TrunkPosture:
    """Return the posture above the x and y of `position`: at walking height, partly tilted with the terrain."""
    half_length, half_width = body.hip[0], body.hip[1] + body.foot_chain[0]
    mean_height = slope_x = slope_y = 0.0
    for front, left in LEG_SIGNS:
        corner = add_scaled(position, rotate_about_z((front * half_length, left * half_width, 0.0), yaw))
        ground_height = compute_ramp_height(terrain, corner[0])
        mean_height += ground_height / 4
        slope_x += front * ground_height / (4 * half_length)
        slope_y += left * ground_height / (4 * half_width)
    pitch, roll = -TILT_FRACTION * math.atan(slope_x), TILT_FRACTION * math.atan(slope_y)
    forward = rotate_about_z((math.cos(pitch), 0.0, -math.sin(pitch)), yaw)
    level_left = rotate_about_z((0.0, 1.0, 0.0), yaw)
    leftward = add_scaled(
        scale_vector(level_left, math.cos(roll)), cross(forward, level_left), math.sin(roll)
    )
    return TrunkPosture(
        (position[0], position[1], mean_height + body.trot.height),
        (forward, leftward, cross(forward, leftward)),
    )


@kernel
def compute_hip_position(body: LumpedModel, posture: TrunkPosture, leg: int) -> Vector:
    """Return the position of a hip at `posture`, in the world frame."""
    return add_scaled(posture.position, multiply_matrix_vector(posture.axes, get_hip_offset(body, leg)))


@kernel
def compute_trunk_wrench(
    body: LumpedModel, trunk: TrunkState, height: float, axes: Matrix, acceleration: Vector
) -> tuple[Vector, Vector]:
    """Return the world-frame force and moment that track `height`, `axes` and the horizontal `acceleration`."""
    vertical_acceleration = BANDWIDTH**2 * (height - trunk.position[2]) - 2 * BANDWIDTH * trunk.velocity[2]
    angular_acceleration = scale_vector(trunk.angular_velocity, -2 * BANDWIDTH)
    for axis in range(3):
        angular_acceleration = add_scaled(
            angular_acceleration, cross(trunk.axes[axis], axes[axis]), BANDWIDTH**2 / 2
        )
    moment = multiply_matrix_vector(
        trunk.axes,
        multiply_elementwise(body.inertia, multiply_transpose_vector(trunk.axes, angular_acceleration)),
    )
    return scale_vector(
        (acceleration[0], acceleration[1], GRAVITY + clamp_symmetric(vertical_acceleration, 0.7 * GRAVITY)),
        body.mass,
    ), moment


@kernel
def distribute_wrench(
    force: Vector,
    moment: Vector,
    moment_arm_m: float,
    foot_offsets: Array,
    in_stance: Array,
    contact_forces: Array,
) -> None:
    """Solve for the contact forces by least squares within the friction pyramids, using coordinate descent.

    Two feet cannot produce every wrench. The horizontal force has the lowest weight, as the next step corrects it.

    Args:
        moment_arm_m: The arm that converts a moment residual to a force residual.
        foot_offsets: From the centre of mass to each foot, in the world frame, (4, 3).
        in_stance: Which feet can bear load, (4,).
        contact_forces: Output: the ground reaction force on each foot, in N, (4, 3).
    """
    min_load, max_load = MIN_LOAD_FRACTION * force[2], MAX_LOAD_FRACTION * force[2]
    load_per_foot = force[2] / max(in_stance.sum(), 1)
    for leg in range(4):
        contact_forces[leg, 0], contact_forces[leg, 1], contact_forces[leg, 2] = (
            0.0,
            0.0,
            load_per_foot * in_stance[leg],
        )
        force = add_scaled(force, read_vector(contact_forces[leg], 0), -1.0)
        moment = add_scaled(
            moment, cross(read_vector(foot_offsets[leg], 0), read_vector(contact_forces[leg], 0)), -1.0
        )
    for _ in range(STANDING_SOLVER_ITERATIONS if in_stance.all() else SOLVER_ITERATIONS):
        for leg in range(4):
            if not in_stance[leg]:
                continue
            for axis in (2, 0, 1):
                unit_moment = cross(
                    (foot_offsets[leg, 0], foot_offsets[leg, 1], foot_offsets[leg, 2]), AXES[axis]
                )
                gradient = FORCE_WEIGHTS[axis] * force[axis] + dot(unit_moment, moment) / moment_arm_m**2
                previous = contact_forces[leg, axis]
                updated = previous + gradient / (
                    FORCE_WEIGHTS[axis] + dot(unit_moment, unit_moment) / moment_arm_m**2
                )
                friction_limit = USABLE_FRICTION * contact_forces[leg, 2]
                updated = (
                    min(max(updated, min_load), max_load)
                    if axis == 2
                    else clamp_symmetric(updated, friction_limit)
                )
                contact_forces[leg, axis] = updated
                force, moment = (
                    add_scaled(force, AXES[axis], previous - updated),
                    add_scaled(moment, unit_moment, previous - updated),
                )
