"""A robot's pose history, with interpolation and differentiation."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array

# A larger change between two poses than these offsets plus these speeds allow is a jump.
_JUMP_M, _JUMP_RAD = 0.25, 0.4
_MAX_SPEED, _MAX_YAW_RATE = 6.0, 12.0
_HALF_WINDOW_S = 0.025
_EXTRAPOLATION_WINDOW_S = 0.1


class PoseBuffer:
    """Rows of `t, x, y, yaw`, with the yaw unwrapped. Interpolation is constant beyond both ends."""

    def __init__(self) -> None:
        self._buffer, self._start, self._end = np.empty((64, 4)), 0, 0

    def __len__(self) -> int:
        return self._end - self._start

    @property
    def last_time_s(self) -> float:
        return self._rows.item(-1, 0)

    @property
    def last_pose(self) -> Array:
        return self._rows[-1, 1:].copy()

    def append_poses(self, rows: Array) -> bool:
        """Append rows, and return whether the pose jumped, as after an estimator reset. A jump clears the history."""
        has_jumped = False
        if self._end + len(rows) > len(self._buffer):
            free_rows = np.empty((len(self) + len(rows), 4))
            self._buffer, self._start, self._end = np.vstack([self._rows, free_rows]), 0, len(self)
        for time_s, x, y, yaw in rows[:, :4].tolist():
            if self:
                last_s, last_x, last_y, last_yaw = self._buffer[self._end - 1].tolist()
                elapsed_s, yaw_change = time_s - last_s, math.remainder(yaw - last_yaw, math.tau)
                if elapsed_s <= 0:
                    continue
                yaw = last_yaw + yaw_change
                if (
                    math.hypot(x - last_x, y - last_y) > _JUMP_M + _MAX_SPEED * elapsed_s
                    or abs(yaw_change) > _JUMP_RAD + _MAX_YAW_RATE * elapsed_s
                ):
                    has_jumped, self._start = True, self._end
            self._buffer[self._end] = time_s, x, y, yaw
            self._end += 1
        return has_jumped

    def discard_before(self, time_s: float, keep: int = 2) -> None:
        """Discard the poses up to `time_s`, except for the last `keep` of them."""
        self._start += max(_count_rows_until(self._rows, float(time_s)) - keep, 0)

    def interpolate_poses(self, times_s: Array) -> Array:
        """Return the poses at `times_s`, (times, 3)."""
        return _interpolate_poses(self._rows, np.ascontiguousarray(times_s, float))

    def extrapolate_poses(self, times_s: Array) -> Array:
        """Return the poses at rising `times_s`, (times, 3), continuing the last motion in a straight line."""
        poses, last_s = self.interpolate_poses(times_s), self.last_time_s
        if times_s[-1] > last_s:
            before, last = self.interpolate_poses(np.array([last_s - _EXTRAPOLATION_WINDOW_S, last_s]))
            poses += np.maximum(times_s - last_s, 0)[:, None] * (last - before) / _EXTRAPOLATION_WINDOW_S
        return poses

    def compute_twists(self, times_s: Array, half_window_s: float = _HALF_WINDOW_S) -> Array:
        """Return the mean body twists in windows centred on `times_s`, (time_count, 3), which adds no delay."""
        return _differentiate_poses(self._rows, np.ascontiguousarray(times_s, float), float(half_window_s))

    @property
    def _rows(self) -> Array:
        return self._buffer[self._start : self._end]


@kernel
def _count_rows_until(rows: Array, time_s: float) -> int:
    return int(np.searchsorted(rows[:, 0], time_s, side="right"))


@kernel
def _interpolate_poses(rows: Array, times_s: Array) -> Array:
    poses = np.empty((len(times_s), 3))
    for index, time_s in enumerate(times_s):
        count = _count_rows_until(rows, time_s)
        before, after = max(count - 1, 0), min(count, len(rows) - 1)
        fraction = (time_s - rows[before, 0]) / (rows[after, 0] - rows[before, 0]) if after > before else 0.0
        for axis in range(3):
            poses[index, axis] = rows[before, 1 + axis] + fraction * (
                rows[after, 1 + axis] - rows[before, 1 + axis]
            )
    return poses


@kernel
def _differentiate_poses(rows: Array, times_s: Array, half_window_s: float) -> Array:
    twists = _interpolate_poses(rows, times_s + half_window_s)
    starts, middles = _interpolate_poses(rows, times_s - half_window_s), _interpolate_poses(rows, times_s)
    for index in range(len(twists)):
        cos, sin = math.cos(middles[index, 2]), math.sin(middles[index, 2])
        dx, dy = twists[index, 0] - starts[index, 0], twists[index, 1] - starts[index, 1]
        twists[index, 0], twists[index, 1] = cos * dx + sin * dy, cos * dy - sin * dx
        twists[index, 2] -= starts[index, 2]
    return twists / (2 * half_window_s)
