"""`move_base`'s state machine: plan, control, recover, and finally abort."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from eida.geometry import Array
from eida.navigation.input_validation import ScanValidator, convert_to_arrays
from eida.navigation.move_base.base_config import PERIOD_S, MobileBaseConfig, build_mobile_base_config
from eida.navigation.move_base.grid import CostGrid
from eida.navigation.move_base.maps import LOCAL_MAP_RADIUS_M, ObstacleMap
from eida.navigation.move_base.rotate_recovery import RotateRecovery
from eida.navigation.planner import MAP_MARGIN_M
from eida.platforms import Platform

_PLANNER_TIMEOUT_CYCLES = round(5 / PERIOD_S)
_CONTROLLER_TIMEOUT_CYCLES = round(15 / PERIOD_S)
_GLOBAL_MAP_INTERVAL_CYCLES = 2
# The recoveries are: clear the maps, rotate, clear more, rotate. The clearing ones look for a layer
# named `obstacles`, which the challenge's maps do not have, so they only restart the timeout.
_RECOVERY_ROTATES = (False, True, False, True)


class LocalPlanner(Protocol):
    """Follows a global plan. Poses and plans are in the odometry's frame."""

    goal_tolerance_m: float

    def set_plan(self, plan: Array, local_map: ObstacleMap, pose: Array) -> None:
        """Replace the global plan, (point_count, 2)."""

    def compute_command(self, grid: CostGrid, pose: Array, twist_body: Array) -> Array | None:
        """Return the next `(vx, 0, wz)`, or None if there is no valid command."""


class _MoveBaseState(Enum):
    PLANNING = auto()
    CONTROLLING = auto()
    RECOVERING = auto()
    FINISHED = auto()


class MoveBase:
    """A `Navigator`. After reaching or aborting a goal, it commands zero until it receives another goal."""

    period_s = PERIOD_S

    def __init__(
        self, make_local_planner: Callable[[MobileBaseConfig], LocalPlanner], platform: Platform
    ) -> None:
        self._make_local_planner = make_local_planner
        self._platform = platform
        self._base = build_mobile_base_config(platform)
        self._validator = ScanValidator(platform.lidar)
        self.reset()

    def reset(self) -> None:
        self._goal = np.full(2, np.nan)

    def command(
        self, scan: ArrayLike, odometry_pose: ArrayLike, twist_body: ArrayLike, goal: ArrayLike
    ) -> Array:
        scan, odometry_pose, twist_body, goal = convert_to_arrays(scan, odometry_pose, twist_body, goal)
        if not self._validator.is_usable(scan):
            return np.zeros(3)
        if not np.array_equal(goal, self._goal):
            self._set_goal(goal, odometry_pose)
        if np.hypot(*(goal - odometry_pose[:2])) <= self._local_planner.goal_tolerance_m:
            self._state = _MoveBaseState.FINISHED
        if self._state is _MoveBaseState.FINISHED:
            return np.zeros(3)
        self._local_map.update(scan, odometry_pose, rolling=True)
        if self._cycle % _GLOBAL_MAP_INTERVAL_CYCLES == 0:
            self._global_map.update(scan, odometry_pose)
        self._cycle += 1
        twist = self._run_cycle(odometry_pose, twist_body)
        limits = np.array([self._base.max_vx, 0, self._base.max_wz])
        return np.zeros(3) if twist is None else np.clip(twist, -limits, limits)

    def _set_goal(self, goal: Array, pose: Array) -> None:
        platform, corners = self._platform, self._base.corners
        self._global_map = ObstacleMap(platform, corners, np.stack([pose[:2], goal]), MAP_MARGIN_M)
        self._local_map = ObstacleMap(platform, corners, pose[None, :2], LOCAL_MAP_RADIUS_M)
        self._local_planner = self._make_local_planner(self._base)
        self._goal = goal.copy()
        self._state = self._recovery_trigger = _MoveBaseState.PLANNING
        self._rotation: RotateRecovery | None = None
        self._cycle = self._last_plan_cycle = self._last_control_cycle = self._recovery_index = 0

    def _run_cycle(self, pose: Array, twist_body: Array) -> Array | None:
        # Planning continues during a controller recovery, and any new plan cancels that recovery.
        planner_paused = (
            self._state is _MoveBaseState.RECOVERING and self._recovery_trigger is _MoveBaseState.PLANNING
        )
        if not planner_paused and self._rotation is None:
            self._update_plan(pose)
        if self._state is _MoveBaseState.CONTROLLING:
            return self._run_controller(pose, twist_body)
        return self._run_recovery(pose) if self._state is _MoveBaseState.RECOVERING else None

    def _update_plan(self, pose: Array) -> None:
        """Plan again. On failure, the local planner keeps the previous plan."""
        plan = self._global_map.plan_path(pose[:2], self._goal)
        if plan is not None:
            self._local_planner.set_plan(plan, self._local_map, pose)
            self._state, self._last_plan_cycle = _MoveBaseState.CONTROLLING, self._cycle
            if self._recovery_trigger is _MoveBaseState.PLANNING:
                self._recovery_index = 0
        elif (
            self._state is _MoveBaseState.PLANNING
            and self._cycle - self._last_plan_cycle > _PLANNER_TIMEOUT_CYCLES
        ):
            self._state, self._recovery_trigger = _MoveBaseState.RECOVERING, _MoveBaseState.PLANNING

    def _run_controller(self, pose: Array, twist_body: Array) -> Array | None:
        twist = self._local_planner.compute_command(self._local_map.grid, pose, twist_body)
        if twist is not None:
            self._last_control_cycle = self._cycle
            if self._recovery_trigger is _MoveBaseState.CONTROLLING:
                self._recovery_index = 0
        elif self._cycle - self._last_control_cycle > _CONTROLLER_TIMEOUT_CYCLES:
            self._state, self._recovery_trigger = _MoveBaseState.RECOVERING, _MoveBaseState.CONTROLLING
        else:
            self._state, self._last_plan_cycle = _MoveBaseState.PLANNING, self._cycle
        return twist

    def _run_recovery(self, pose: Array) -> Array | None:
        if self._recovery_index == len(_RECOVERY_ROTATES):
            self._state = _MoveBaseState.FINISHED
            return None
        if _RECOVERY_ROTATES[self._recovery_index]:
            self._rotation = self._rotation or RotateRecovery(self._base, pose[2])
            if (twist := self._rotation.compute_command(self._local_map.grid, pose)) is not None:
                return twist
        self._state, self._last_plan_cycle, self._rotation = _MoveBaseState.PLANNING, self._cycle, None
        self._recovery_index += 1
        return None
