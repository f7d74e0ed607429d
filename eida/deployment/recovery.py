"""Recover a stuck robot: a navigator whose command is blocked gets the same input, and repeats that command."""

import itertools

import numpy as np

from eida.deployment.sensor_snapshot import SensorSnapshot
from eida.geometry import Array, compute_relative_pose, integrate_twist
from eida.navigation.planner import GlobalPlanner
from eida.platforms import Platform
from eida.safety.collision_monitor import CollisionMonitor

# The robot counts as stationary until it has moved or turned this much, in m, m and rad.
_STATIONARY_TOLERANCE = np.array([0.15, 0.15, 0.5])
_LIMITED_TIMEOUT_S, _STATIONARY_TIMEOUT_S = 1.0, 4.0
_CLEARING_DURATIONS_S = (0.5, 1.0, 1.5)  # They differ, so that attempts do not repeat.
_FOLLOWING_DURATION_S = 3.0
_LOOKAHEAD_POINTS = 20
_HORIZON_S = 0.6
_LOW_SPEED_FRACTION = 0.3
_SUFFICIENT_CLEARANCE_M = 0.12
# The cost of 1 rad of heading error and of 1 m less clearance, in metres of distance to the path.
_HEADING_WEIGHT, _CLEARANCE_WEIGHT = 0.25, 1.5


class RecoveryBehavior:
    """Move slowly to a pose with more clearance, then follow the global path for a short distance."""

    def __init__(self, platform: Platform, monitor: CollisionMonitor, slow_twist: Array) -> None:
        self._planner, self._monitor, self._period_s = GlobalPlanner(platform), monitor, platform.period_s
        signs = itertools.product((0, 1, -1), (0, 1, -1) if slow_twist[1] else (0,), (0, 0.4, -0.4, 1, -1))
        twists = slow_twist * np.array(list(signs))
        self._candidates = np.vstack([twists, _LOW_SPEED_FRACTION * twists[1:]])
        self._halfway_poses, self._end_poses = (
            integrate_twist(self._candidates, _HORIZON_S / 2),
            integrate_twist(self._candidates, _HORIZON_S),
        )
        self.reset()

    def warm_up(self, snapshot: SensorSnapshot) -> None:
        self._stationary_s, self._anchor_pose = _STATIONARY_TIMEOUT_S, snapshot.pose
        self.compute_command(snapshot, np.ones(2), was_limited=False)
        self.reset()

    def reset(self) -> None:
        self._anchor_pose, self._path = np.zeros(3), np.empty((0, 2))
        self._stationary_s = self._limited_s = self._remaining_s = 0.0
        self._attempt_count = 0

    def compute_command(self, snapshot: SensorSnapshot, goal: Array, was_limited: bool) -> Array | None:
        """Return a slow, safe command during a recovery, or None while the navigator makes progress."""
        if self._remaining_s <= 0 and not self._is_stuck(snapshot.pose, was_limited):
            return None
        if self._remaining_s <= 0:
            self._remaining_s, self._attempt_count = (
                _FOLLOWING_DURATION_S + _CLEARING_DURATIONS_S[self._attempt_count % 3],
                self._attempt_count + 1,
            )
            self._planner.reset()
            path = self._planner.plan_path(snapshot.scan, snapshot.pose, goal, snapshot.safety.tracks)
            self._path = np.empty((0, 2)) if path is None else path
        self._remaining_s -= self._period_s
        clearances = self._monitor.compute_min_clearances(self._halfway_poses)
        if (
            clearances[0] >= _SUFFICIENT_CLEARANCE_M
        ):  # The first candidate is zero, so there is nothing to clear.
            self._remaining_s = min(self._remaining_s, _FOLLOWING_DURATION_S - self._period_s)
        scores = _CLEARANCE_WEIGHT * np.minimum(clearances, _SUFFICIENT_CLEARANCE_M)
        if self._remaining_s < _FOLLOWING_DURATION_S and len(self._path):
            nearest = int(np.linalg.norm(self._path - snapshot.pose[:2], axis=1).argmin())
            target = self._path[min(nearest + _LOOKAHEAD_POINTS, len(self._path) - 1)]
            x, y, _ = compute_relative_pose(
                self._end_poses, compute_relative_pose(snapshot.pose, np.append(target, 0))
            ).T
            scores -= np.hypot(x, y) + _HEADING_WEIGHT * np.abs(np.arctan2(y, x))
        return self._monitor.find_first_safe(self._candidates[np.argsort(-scores, kind="stable")])

    def _is_stuck(self, pose: Array, was_limited: bool) -> bool:
        if (np.abs(compute_relative_pose(self._anchor_pose, pose)) > _STATIONARY_TOLERANCE).any():
            self._anchor_pose, self._stationary_s, self._limited_s = pose, 0.0, 0.0
        self._stationary_s += self._period_s
        self._limited_s += self._period_s * was_limited
        is_stuck = self._limited_s > _LIMITED_TIMEOUT_S or self._stationary_s > _STATIONARY_TIMEOUT_S
        if is_stuck:
            self._stationary_s = self._limited_s = 0.0
        return is_stuck
