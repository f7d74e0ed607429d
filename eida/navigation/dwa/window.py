"""Search the dynamic window: the commands that are reachable within one period."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.navigation.dwa.distances import DistanceMaps
from eida.navigation.dwa.rollouts import compute_rollout_cost, simulate_rollout
from eida.navigation.move_base.base_config import PERIOD_S, MobileBaseConfig
from eida.navigation.move_base.grid import CostGrid, get_cell_index, is_on_grid

_MIN_VX = 0.1
_MIN_WZ_IN_PLACE = 0.314
_VX_SAMPLE_COUNT, _WZ_SAMPLE_COUNT = 6, 20
_LOOKAHEAD_M = 0.325


@kernel
def _compute_yaw_rate_window(base: MobileBaseConfig, twist_body: Array) -> tuple[float, float]:
    """Return the lowest yaw rate and the sample spacing."""
    change = base.yaw_acceleration * PERIOD_S
    lowest, highest = max(-base.max_wz, twist_body[2] - change), min(base.max_wz, twist_body[2] + change)
    return lowest, (highest - lowest) / (_WZ_SAMPLE_COUNT - 1)


@kernel
def find_best_arc(
    grid: CostGrid,
    distances: DistanceMaps,
    base: MobileBaseConfig,
    pose: Array,
    twist_body: Array,
    max_vx: float,
) -> tuple[float, float, float]:
    """Return the lowest-cost forward `(vx, wz, cost)`; the cost is infinite if no sample is valid."""
    change, min_vx = base.linear_acceleration * PERIOD_S, min(_MIN_VX, base.max_vx)
    slowest, fastest = max(min_vx, twist_body[0] - change), max(min_vx, min(max_vx, twist_body[0] + change))
    lowest_wz, spacing = _compute_yaw_rate_window(base, twist_body)
    best = (0.0, 0.0, np.inf)
    # ROS's order, backwards: the fast arcs set a low limit early, and a tie still goes to the sample that is
    # first in ROS. There, going straight comes first and the highest yaw rate is left out.
    for vx_index in range(_VX_SAMPLE_COUNT - 1, -1, -1):
        vx = slowest + (fastest - slowest) * vx_index / (_VX_SAMPLE_COUNT - 1)
        for wz_index in range(_WZ_SAMPLE_COUNT - 2, -2, -1):
            wz = lowest_wz + spacing * wz_index if wz_index >= 0 else 0.0
            poses = simulate_rollout(base, pose, twist_body, vx, wz)
            cost = compute_rollout_cost(grid, distances, base.corners, poses, best[2])
            if cost >= 0:
                best = (vx, wz, cost)
    return best


@kernel
def find_best_rotation(
    grid: CostGrid,
    distances: DistanceMaps,
    base: MobileBaseConfig,
    pose: Array,
    twist_body: Array,
    limit: float,
    may_turn: tuple[bool, bool],
) -> float:
    """Return the yaw rate of the in-place rotation that best faces the goal at a cost within `limit`, or 0.

    `may_turn` says whether right and left rotations are allowed.
    """
    lowest_wz, spacing = _compute_yaw_rate_window(base, twist_body)
    best_wz, best_distance, lowest_cost = 0.0, np.inf, limit
    for wz_index in range(_WZ_SAMPLE_COUNT):
        sampled_wz = lowest_wz + spacing * wz_index
        if abs(sampled_wz) <= spacing or not may_turn[1 if sampled_wz > 0 else 0]:
            continue
        wz = math.copysign(max(abs(sampled_wz), min(_MIN_WZ_IN_PLACE, base.max_wz)), sampled_wz)
        poses = simulate_rollout(base, pose, twist_body, 0.0, wz)
        x, y, yaw = poses[-1, 0], poses[-1, 1], poses[-1, 2]
        column, row = get_cell_index(grid, x + _LOOKAHEAD_M * math.cos(yaw), y + _LOOKAHEAD_M * math.sin(yaw))
        if not is_on_grid(grid, column, row):
            continue
        # In ROS "unreachable" is a large finite distance, so facing an obstacle beats not rotating.
        goal_distance = min(distances.to_goal[row, column], grid.costs.size)
        if goal_distance >= best_distance:
            continue
        cost = compute_rollout_cost(grid, distances, base.corners, poses, lowest_cost)
        if cost >= 0:
            best_wz, best_distance, lowest_cost = wz, goal_distance, cost
    return best_wz
