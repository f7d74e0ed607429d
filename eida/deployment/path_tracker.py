"""Turn a path into a goal that moves along it ahead of the robot."""

import math

import numpy as np

from eida.geometry import Array

_ADVANCE_STEP_M = 0.05


class PathTracker:
    """Select the lookahead point of pure pursuit. It only advances, so a path may cross or retrace itself.

    Args:
        poses: `(x, y)` or `(x, y, yaw)` rows, (pose_count, 2 or 3). A single pose is a plain goal.
        lookahead_m: The distance from the robot at which the point is kept.
    """

    def __init__(self, poses: Array, lookahead_m: float) -> None:
        self._x, self._y = np.ascontiguousarray(poses[:, :2].T)
        self._arc_lengths_m = np.append(0.0, np.hypot(np.diff(self._x), np.diff(self._y)).cumsum())
        self._final_yaw = poses[-1, 2] if poses.shape[1] == 3 else math.nan
        self._lookahead_m, self._progress_m = lookahead_m, 0.0

    def advance_target(self, position: Array) -> tuple[Array, float]:
        """Return the point as `(x, y, final yaw or NaN)`, and the length of the path beyond it in m."""
        while True:
            point = [np.interp(self._progress_m, self._arc_lengths_m, axis) for axis in (self._x, self._y)]
            remaining_m = max(float(self._arc_lengths_m[-1]) - self._progress_m, 0.0)
            if not remaining_m or math.dist(point, position) >= self._lookahead_m:
                return np.array([*point, self._final_yaw]), remaining_m
            self._progress_m += _ADVANCE_STEP_M
