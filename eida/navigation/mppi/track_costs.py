"""Rollout costs for tracks, in metres: the clearance in time from moving obstacles and from standing people."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.safety.track_clearance import compute_track_clearance
from eida.safety.track_monitor import PASSING_SPEED, PERSONAL_SPACE_M
from eida.tracking.tracks import VX, VY
from eida.worlds.collision import CollisionShape

# The desired clearance from a moving track grows with the horizon, and later steps count for less.
_MARGIN_M, _MARGIN_GROWTH, _DISCOUNT_PER_S = 0.3, 0.3, 0.35
_PROXIMITY_COST_M, _COLLISION_CLEARANCE_M, _COLLISION_COST_M = 40.0, 0.05, 25.0
_STANDING_MARGIN_M, _STANDING_COST_M, _SPEEDING_COST_S = PERSONAL_SPACE_M + 0.2, 4.0, 8.0


@kernel
def compute_track_costs(
    increments: Array,
    period_s: float,
    pose: Array,
    tracks: Array,
    shape: CollisionShape,
    proximity_weight: float,
) -> Array:
    """Return the cost of each rollout of `increments`, (rollout_count, step_count, 3), from `pose`.

    `proximity_weight` scales the cost of passing close to a standing person, for whom waiting does not help.
    """
    rollout_count, step_count, _ = increments.shape
    costs, step_discount = np.zeros(rollout_count), _DISCOUNT_PER_S**period_s
    for rollout in range(rollout_count):
        x, y, yaw, discount, has_collided = pose[0], pose[1], pose[2], 1.0, False
        cos, sin = math.cos(yaw), math.sin(yaw)
        for step in range(step_count):
            dx, dy = increments[rollout, step, 0], increments[rollout, step, 1]
            x, y, yaw = x + cos * dx - sin * dy, y + sin * dx + cos * dy, yaw + increments[rollout, step, 2]
            cos, sin, time_s = math.cos(yaw), math.sin(yaw), (step + 1) * period_s
            moving_m = standing_m = np.inf
            for index in range(len(tracks)):
                clearance_m = compute_track_clearance(shape, x, y, cos, sin, tracks, index, time_s)
                if tracks[index, VX] != 0 or tracks[index, VY] != 0:
                    moving_m = min(moving_m, clearance_m)
                else:
                    standing_m = min(standing_m, clearance_m)
            step_cost = (
                discount
                * _PROXIMITY_COST_M
                * max(1 - moving_m / (_MARGIN_M + _MARGIN_GROWTH * time_s), 0) ** 2
            )
            step_cost += (
                proximity_weight * _STANDING_COST_M * max(1 - standing_m / _STANDING_MARGIN_M, 0) ** 2
            )
            if standing_m < PERSONAL_SPACE_M + _COLLISION_CLEARANCE_M:
                step_cost += _SPEEDING_COST_S * max(math.hypot(dx, dy) / period_s - 0.8 * PASSING_SPEED, 0)
            costs[rollout] += step_cost / step_count
            if min(moving_m, standing_m) < _COLLISION_CLEARANCE_M and not has_collided:
                costs[rollout] += discount * _COLLISION_COST_M
                has_collided = True
            discount *= step_discount
    return costs
