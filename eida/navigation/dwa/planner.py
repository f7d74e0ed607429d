"""The DWA local planner: follow the best arc, else rotate in place, else reverse."""

import math

import numpy as np

from eida.geometry import Array, wrap_angle
from eida.navigation.dwa.distances import DistanceMaps, compute_distance_maps
from eida.navigation.dwa.rollouts import HORIZON_S, UNREACHABLE, compute_rollout_cost, simulate_rollout
from eida.navigation.dwa.window import find_best_arc, find_best_rotation
from eida.navigation.move_base.base_config import MobileBaseConfig
from eida.navigation.move_base.grid import CostGrid
from eida.navigation.move_base.maps import ObstacleMap, find_local_plan_slice

_MAX_VX = 0.5
_ESCAPE_VX = -0.5
_ESCAPE_M = _ESCAPE_RAD = 0.1
_OSCILLATION_RESET_M = 0.05
_PRUNE_BEYOND_M = 1.0


class DwaPlanner:
    """A `LocalPlanner`."""

    goal_tolerance_m = 0.25

    def __init__(self, base: MobileBaseConfig) -> None:
        self._base = base
        self._plan = np.empty((0, 2))
        self._escape_start_pose: Array | None = None
        self._rotation_position = np.zeros(2)
        self._right_rotation_count = self._left_rotation_count = 0

    def set_plan(self, plan: Array, local_map: ObstacleMap, pose: Array) -> None:
        self._plan = plan

    def compute_command(self, grid: CostGrid, pose: Array, twist_body: Array) -> Array | None:
        plan = self._prune_plan(pose[:2])
        if not len(plan):
            return None
        distances = compute_distance_maps(plan, grid, self._base.corners, pose)
        vx, wz, cost = 0.0, 0.0, math.inf
        if self._escape_start_pose is None:
            max_vx = min(_MAX_VX, self._base.max_vx, math.dist(plan[-1], pose[:2]) / HORIZON_S)
            vx, wz, cost = find_best_arc(grid, distances, self._base, pose, twist_body, max_vx)
        # After two rotations in one direction, the opposite one is forbidden until the robot has moved.
        may_turn = self._left_rotation_count < 2, self._right_rotation_count < 2
        twist: Array | None
        if rotation_wz := find_best_rotation(grid, distances, self._base, pose, twist_body, cost, may_turn):
            self._rotation_position = pose[:2].copy()
            self._right_rotation_count += rotation_wz < 0
            self._left_rotation_count += rotation_wz > 0
            twist = np.array([0, 0, rotation_wz])
        elif cost < math.inf:
            twist = np.array([vx, 0, wz])
        else:
            twist = self._compute_escape_command(grid, distances, pose, twist_body)
        self._update_recovery_state(pose)
        return twist

    def _prune_plan(self, position: Array) -> Array:
        """Discard the part of the plan that the robot has passed, and return the part on the local map."""
        local_slice = find_local_plan_slice(self._plan, position)
        is_close = np.hypot(*(self._plan[local_slice] - position).T) < _PRUNE_BEYOND_M
        first = local_slice.start + int(is_close.argmax()) if is_close.any() else local_slice.stop
        local_plan, self._plan = self._plan[first : local_slice.stop], self._plan[first:]
        return local_plan

    def _compute_escape_command(
        self, grid: CostGrid, distances: DistanceMaps, pose: Array, twist_body: Array
    ) -> Array | None:
        """Reverse, even toward an obstacle, as ROS does. Return None only if the goal is unreachable."""
        vx = max(_ESCAPE_VX, -self._base.max_vx)
        poses = simulate_rollout(self._base, pose, twist_body, vx, 0.0)
        if compute_rollout_cost(grid, distances, self._base.corners, poses, math.inf) == UNREACHABLE:
            return None
        if self._escape_start_pose is None:
            self._escape_start_pose = pose.copy()
        return np.array([vx, 0, 0])

    def _update_recovery_state(self, pose: Array) -> None:
        if math.dist(pose[:2], self._rotation_position) > _OSCILLATION_RESET_M:
            self._right_rotation_count = self._left_rotation_count = 0
        if self._escape_start_pose is not None:
            dx, dy, dyaw = pose - self._escape_start_pose
            if math.hypot(dx, dy) > _ESCAPE_M or abs(wrap_angle(dyaw)) > _ESCAPE_RAD:
                self._escape_start_pose = None
