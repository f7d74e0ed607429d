"""Simulate and score the trajectory of one command."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.navigation.costmap import LETHAL_COST
from eida.navigation.dwa.distances import DistanceMaps
from eida.navigation.move_base.base_config import MobileBaseConfig
from eida.navigation.move_base.grid import (
    CostGrid,
    allocate_outline_buffer,
    compute_outline_cost,
    get_cell_index,
    is_on_grid,
)

HORIZON_S = 2.0
COLLIDES, UNREACHABLE, COST_LIMIT_EXCEEDED = -1.0, -2.0, -3.0
_STEP_M = _STEP_RAD = 0.02
# Per cell. The challenge sets `meter_scoring`, but the planner never stores it: the reconfiguration at
# start-up reads an uninitialised flag, taken here to be false, and brings back the unscaled weights.
_PATH_WEIGHT, _GOAL_WEIGHT = 0.75, 1.0
_OBSTACLE_WEIGHT = 0.1


@kernel
def simulate_rollout(base: MobileBaseConfig, pose: Array, twist_body: Array, vx: float, wz: float) -> Array:
    """Return the poses, (step_count, 3), when accelerating toward `(vx, wz)`, excluding that at `HORIZON_S`."""
    # ROS counts the turning steps of one second only.
    step_count = max(int(max(abs(vx) * HORIZON_S / _STEP_M, abs(wz) / _STEP_RAD) + 0.5), 1)
    step_s = HORIZON_S / step_count
    speed_change, yaw_rate_change = base.linear_acceleration * step_s, base.yaw_acceleration * step_s
    x, y, yaw, speed, yaw_rate = pose[0], pose[1], pose[2], twist_body[0], twist_body[2]
    poses = np.empty((step_count, 3))
    for step in range(step_count):
        poses[step, 0], poses[step, 1], poses[step, 2] = x, y, yaw
        speed = min(max(vx, speed - speed_change), speed + speed_change)
        yaw_rate = min(max(wz, yaw_rate - yaw_rate_change), yaw_rate + yaw_rate_change)
        x, y = x + speed * math.cos(yaw) * step_s, y + speed * math.sin(yaw) * step_s
        yaw += yaw_rate * step_s
    return poses


@kernel
def compute_rollout_cost(
    grid: CostGrid, distances: DistanceMaps, corners: Array, poses: Array, limit: float
) -> float:
    """Return the last pose's weighted distances plus the highest obstacle cost, or a negative status code.

    It returns as soon as the cost is known to exceed `limit`, which skips most footprint checks.
    """
    distance_cost = _compute_distance_cost(grid, distances, poses[-1, 0], poses[-1, 1])
    cells, max_cost = allocate_outline_buffer(corners), 0
    for step in range(len(poses)):
        x, y, yaw = poses[step, 0], poses[step, 1], poses[step, 2]
        max_cost = max(max_cost, compute_outline_cost(grid, corners, x, y, yaw, cells))
        if max_cost == LETHAL_COST:
            return COLLIDES
        if _compute_distance_cost(grid, distances, x, y) == np.inf:
            return UNREACHABLE
        column, row = get_cell_index(grid, x, y)
        max_cost = max(max_cost, int(grid.costs[row, column]))
        if distance_cost + _OBSTACLE_WEIGHT * max_cost > limit:
            return COST_LIMIT_EXCEEDED
    return distance_cost + _OBSTACLE_WEIGHT * max_cost


@kernel
def _compute_distance_cost(grid: CostGrid, distances: DistanceMaps, x: float, y: float) -> float:
    column, row = get_cell_index(grid, x, y)
    if not is_on_grid(grid, column, row):
        return np.inf
    return _PATH_WEIGHT * distances.to_path[row, column] + _GOAL_WEIGHT * distances.to_goal[row, column]
