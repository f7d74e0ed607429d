"""Swing-foot trajectories that reach the foothold without colliding with a stair."""

from eida.compute.kernels import kernel
from eida.robots.quadruped.body import Vector
from eida.robots.quadruped.footholds import project_onto_tread
from eida.robots.quadruped.leg_control import PointState
from eida.robots.quadruped.lumped_model import LumpedModel
from eida.robots.quadruped.terrain import StairTerrain, get_terrain_height
from eida.robots.quadruped.vectors import clip_norm

# The fractions of a step at which the foot is at its apex, above its foothold, and on the ground.
APEX_PHASE, ARRIVAL_PHASE, TOUCHDOWN_PHASE = 0.47, 0.88, 0.92
LANDING_SPEED = 0.25
# A shorter horizon would need gains that are unstable at a 10 ms step.
MIN_HORIZON_S = 0.043
LOOKAHEAD_S = 0.01


@kernel
def compute_swing_acceleration(
    body: LumpedModel, terrain: StairTerrain, foot: PointState, foothold: Vector, phase: float, hip_z: float
) -> Vector:
    """Return the foot's world-frame acceleration, replanned from its state at this `phase` of the step."""
    (x, y, z), (vx, vy, vz) = foot
    radius, (goal_x, goal_y, goal_z) = body.foot_radius, foothold
    # A foot stops before a riser that it will not clear, and stays above an edge that it has not passed.
    cleared_level = int(max(z + max(vz, 0.0) * LOOKAHEAD_S - radius / 2, 0.0) / terrain.rise)
    if cleared_level < int(goal_z / terrain.rise):
        goal_x = min(goal_x, project_onto_tread(body, terrain, cleared_level, foothold)[0])
    resting_z = get_terrain_height(terrain, x + min(vx, 0.0) * LOOKAHEAD_S + radius / 2) + radius
    if phase < APEX_PHASE:
        apex = min(max(goal_z, resting_z) + body.trot.foot_lift, hip_z - 0.75 * body.trot.shortest_leg)
        az = _compute_cubic_acceleration(apex - z, vz, 0.0, (APEX_PHASE - phase) * body.trot.step_s)
    elif resting_z > goal_z and x > goal_x + radius and phase < TOUCHDOWN_PHASE:
        az = _compute_cubic_acceleration(resting_z + body.trot.foot_lift / 2 - z, vz, 0.0, 0.0)
    else:
        az = _compute_cubic_acceleration(
            goal_z - z, vz, -LANDING_SPEED, (TOUCHDOWN_PHASE - phase) * body.trot.step_s
        )
    remaining_s = (ARRIVAL_PHASE - phase) * body.trot.step_s
    ax, ay = (
        _compute_cubic_acceleration(goal_x - x, vx, 0.0, remaining_s),
        _compute_cubic_acceleration(goal_y - y, vy, 0.0, remaining_s),
    )
    return clip_norm((ax, ay, az), body.trot.foot_acceleration)


@kernel
def _compute_cubic_acceleration(
    distance: float, speed: float, final_speed: float, remaining_s: float
) -> float:
    """Return the initial acceleration of the cubic that covers `distance` in `remaining_s`."""
    horizon_s = max(remaining_s, MIN_HORIZON_S)
    distance += final_speed * (horizon_s - max(remaining_s, 0.0))
    return 6 * distance / horizon_s**2 - (4 * speed + 2 * final_speed) / horizon_s
