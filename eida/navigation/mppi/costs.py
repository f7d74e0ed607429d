"""Rollout costs, in metres: the remaining distance along the path plus the risk of collision."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel, wrap_scalar_angle
from eida.geometry import Array
from eida.worlds.collision import CollisionShape, compute_cylinder_clearance

_PATH_STEP_M = 0.05
_LOOKAHEAD_M = 0.6
_CROSS_TRACK_WEIGHT, _M_PER_RADIAN, _REVERSING_S = 0.25, 0.4, 0.6
# The desired clearance grows with the footprint's speed, as the model's error does.
_MARGIN_M, _MARGIN_S, _PROXIMITY_COST_M = 0.08, 0.18, 10.0
_LATERAL_ACCELERATION_S2 = 0.2  # Penalises lateral acceleration, or sampling noise would steer in free space.
_COLLISION_CLEARANCE_M, _COLLISION_COST_M = 0.015, 30.0


class ResampledPath(NamedTuple):
    """A path with evenly spaced points.

    Attributes:
        points: The positions, (count, 2).
        remaining_m: The path length after each point, (count,).
        lookahead_points: The heading target of each point, (count, 2).
    """

    points: Array
    remaining_m: Array
    lookahead_points: Array


def resample_path(path: Array) -> ResampledPath:
    lengths_m = np.r_[0, np.cumsum(np.hypot(*np.diff(path, axis=0).T))]
    arc_lengths_m = np.append(np.arange(0, lengths_m[-1], _PATH_STEP_M), lengths_m[-1])
    points, lookahead_points = (
        np.column_stack([np.interp(query_m, lengths_m, column) for column in path.T])
        for query_m in (arc_lengths_m, arc_lengths_m + _LOOKAHEAD_M)
    )
    return ResampledPath(points, lengths_m[-1] - arc_lengths_m, lookahead_points)


@kernel
def compute_rollout_costs(
    increments: Array,
    period_s: float,
    pose: Array,
    path: ResampledPath,
    obstacles: Array,
    shape: CollisionShape,
    proximity_weight: float,
) -> Array:
    """Return the mean step cost of each rollout of `increments`, (rollout_count, step_count, 3), from `pose`.

    A collision is penalised at every later step, increasingly with speed, so if all rollouts collide, braking wins.
    `proximity_weight` scales the cost of low clearance.
    """
    rollout_count, step_count, _ = increments.shape
    costs = np.zeros(rollout_count)
    # A robot that is too close already may still move, if it comes no closer.
    collision_clearance_m = min(
        _COLLISION_CLEARANCE_M,
        0.9 * max(compute_cylinder_clearance(obstacles, 0.0, shape, pose[0], pose[1], pose[2]), 0.0),
    )
    for rollout in range(rollout_count):
        x, y, yaw, index, has_collided = pose[0], pose[1], pose[2], 0, False
        for step in range(step_count):
            dx, dy, dyaw = increments[rollout, step]
            cos, sin = math.cos(yaw), math.sin(yaw)
            x, y, yaw = x + cos * dx - sin * dy, y + sin * dx + cos * dy, yaw + dyaw
            travel_m = math.hypot(dx, dy)
            index = _find_nearest_index(path.points, index, 3 + int(2 * travel_m / _PATH_STEP_M), x, y)
            speed = (travel_m + abs(dyaw) * shape.outer_radius) / period_s
            clearance_m = (
                0.0 if has_collided else compute_cylinder_clearance(obstacles, 0.0, shape, x, y, yaw)
            )
            has_collided = clearance_m <= collision_clearance_m
            proximity = max(1 - clearance_m / (_MARGIN_M + _MARGIN_S * speed), 0.0)
            # Later steps have a higher weight, so that a manoeuvre may first move away from the goal.
            costs[rollout] += (0.3 + 1.4 * step / step_count) * _compute_cost_to_go(path, index, x, y, yaw)
            costs[rollout] += (
                _REVERSING_S * max(-dx, 0.0) / period_s
                + _LATERAL_ACCELERATION_S2 * travel_m * abs(dyaw) / period_s**2
            )
            costs[rollout] += (
                proximity_weight * _PROXIMITY_COST_M * proximity** 3
                + has_collided * _COLLISION_COST_M * (0.5 + speed)
            )
    return costs / step_count


@kernel
def _find_nearest_index(points: Array, last_index: int, window: int, x: float, y: float) -> int:
    """Return the index of the nearest point within `window` of `last_index`, so that no rollout skips a bend."""
    best, best_squared = last_index, np.inf
    for index in range(max(last_index - window, 0), min(last_index + window + 1, len(points))):
        distance_squared = (points[index, 0] - x) ** 2 + (points[index, 1] - y) ** 2
        if distance_squared < best_squared:
            best, best_squared = index, distance_squared
    return best


@kernel
def _compute_cost_to_go(path: ResampledPath, index: int, x: float, y: float, yaw: float) -> float:
    cross_track_m = math.hypot(path.points[index, 0] - x, path.points[index, 1] - y)
    dx, dy = path.lookahead_points[index, 0] - x, path.lookahead_points[index, 1] - y
    lookahead_m = math.hypot(dx, dy)
    heading_error = abs(wrap_scalar_angle(math.atan2(dy, dx) - yaw))
    heading_cost_m = _M_PER_RADIAN * heading_error * min(lookahead_m / _LOOKAHEAD_M, 1.0)
    return (
        max(path.remaining_m[index] - _LOOKAHEAD_M, 0.0)
        + lookahead_m
        + _CROSS_TRACK_WEIGHT * cross_track_m
        + heading_cost_m
    )
