"""Foothold planning for the two swing feet."""

import math

from eida.compute.kernels import kernel
from eida.robots.quadruped.balance import TrunkPosture, compute_hip_position, compute_target_posture
from eida.robots.quadruped.body import LEG_SIGNS, Vector
from eida.robots.quadruped.gait_scheduler import GaitState
from eida.robots.quadruped.leg_control import GRAVITY, PointState
from eida.robots.quadruped.lumped_model import LumpedModel
from eida.robots.quadruped.terrain import StairTerrain, clamp_to_level
from eida.robots.quadruped.vectors import (
    add_scaled,
    clamp_symmetric,
    clip_norm,
    dot,
    rotate_about_z,
    scale_vector,
)

# After this fraction of a step, a foot's target level is fixed.
LEVEL_LOCK_PHASE = 0.42
# The fraction of an acceleration that is produced by leaning.
LEAN_FRACTION = 0.55
USABLE_REACH_FRACTION = 0.925
# The cost of a metre outside the leg's length range, relative to a metre from the target foothold.
REACH_PENALTY_WEIGHT = 2.2


@kernel
def plan_footholds(
    body: LumpedModel,
    terrain: StairTerrain,
    gait_state: GaitState,
    yaw: float,
    center: PointState,
    velocity: Vector,
    acceleration: Vector,
) -> None:
    """Update the footholds in `gait_state`. `velocity` and `acceleration` are targets in the world frame."""
    remaining_s = (1 - gait_state["phase"]) * body.trot.step_s
    yaw += gait_state["twist"][2] * (remaining_s + body.trot.step_s / 2)
    at_touchdown = add_scaled(center.position, center.velocity, remaining_s)
    support_center = add_scaled(
        at_touchdown, _compute_raibert_offset(body, center, velocity, acceleration, remaining_s)
    )
    stance_postures = (
        compute_target_posture(body, terrain, at_touchdown, yaw),
        compute_target_posture(
            body, terrain, add_scaled(at_touchdown, center.velocity, body.trot.step_s), yaw
        ),
    )
    # Balance depends on the midpoint of the two feet, so each compensates for the other's displacement.
    first_leg, displacement = gait_state["pair"], 0.0
    for leg in (first_leg, 3 - first_leg, first_leg):
        x, y, _ = add_scaled(support_center, compute_stance_offset(body, yaw, leg))
        target, foothold = (x - displacement, y, 0.0), gait_state["footholds"][leg]
        if gait_state["phase"] < LEVEL_LOCK_PHASE:
            level = select_foothold_level(
                body, terrain, target, stance_postures, leg, gait_state["levels"][leg]
            )
        else:
            level = int(foothold[2] / terrain.rise)
        foothold[0], foothold[1], foothold[2] = project_onto_tread(body, terrain, level, target)
        displacement = clamp_symmetric(foothold[0] - x, 0.2 * body.trot.height)


@kernel
def compute_stance_offset(body: LumpedModel, yaw: float, leg: int) -> Vector:
    """Return a foot's nominal offset from the centre of the four stance feet, in the world frame."""
    front, left = LEG_SIGNS[leg]
    return rotate_about_z((front * body.trot.stance[0], left * body.trot.stance[1], 0.0), yaw)


@kernel
def project_onto_tread(body: LumpedModel, terrain: StairTerrain, level: int, target: Vector) -> Vector:
    """Return the foot centre on `level` that is nearest to `target` and keeps the edge and riser margins."""
    margin = 0.8 * body.foot_radius
    x = clamp_to_level(terrain, level, target[0], margin, body.foot_radius + margin)
    return x, target[1], level * terrain.rise + body.foot_radius


@kernel
def select_foothold_level(
    body: LumpedModel,
    terrain: StairTerrain,
    target: Vector,
    stance_postures: tuple[TrunkPosture, TrunkPosture],
    leg: int,
    start_level: int,
) -> int:
    """Return the level within two of `start_level` that best fits `target` and the leg's range in both postures."""
    best_level, best_cost = start_level, math.inf
    for level in range(max(start_level - 2, 0), min(start_level + 2, terrain.step_count) + 1):
        foothold = project_onto_tread(body, terrain, level, target)
        cost = abs(foothold[0] - target[0])
        for posture in stance_postures:
            leg_vector = add_scaled(compute_hip_position(body, posture, leg), foothold, -1.0)
            overreach = math.sqrt(dot(leg_vector, leg_vector)) - USABLE_REACH_FRACTION * body.reach
            cost += REACH_PENALTY_WEIGHT * (
                max(overreach, 0.0) + max(body.trot.shortest_leg - leg_vector[2], 0.0)
            )
        if cost < best_cost:
            best_level, best_cost = level, cost
    return best_level


@kernel
def _compute_raibert_offset(
    body: LumpedModel, center: PointState, velocity: Vector, acceleration: Vector, remaining_s: float
) -> Vector:
    """Return the footholds' offset from the body by Raibert's heuristic: under it in mid-stance, plus feedback."""
    offset = scale_vector(add_scaled(center.velocity, acceleration, remaining_s), 0.52 * body.trot.step_s)
    offset = add_scaled(offset, add_scaled(center.velocity, velocity, -1.0), body.trot.catch_s)
    offset = add_scaled(offset, acceleration, -LEAN_FRACTION * body.trot.height / GRAVITY)
    return clip_norm((offset[0], offset[1], 0.0), 0.6 * body.trot.height)
