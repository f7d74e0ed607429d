"""Accumulate sparse point clouds and project them into a planar scan."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np

BEAM_COUNT = 360
RANGE_MIN_M, RANGE_MAX_M = 0.1, 8.0
_FLOAT32 = 7  # `PointField.FLOAT32`.


def extract_points(cloud: Any) -> Any:
    """Return the finite points of a `PointCloud2`, (point_count, 3); None unless x, y and z are 32-bit floats."""
    offsets = {field.name: field.offset for field in cloud.fields if field.datatype == _FLOAT32}
    if not {"x", "y", "z"} <= offsets.keys():
        return None
    dtype, data = ">f4" if cloud.is_bigendian else "<f4", bytes(cloud.data)
    if not data:
        return np.empty((0, 3))
    shape, strides = (cloud.height, cloud.width), (cloud.row_step, cloud.point_step)
    points = np.column_stack(
        [np.ndarray(shape, dtype, data, offsets[name], strides).ravel() for name in "xyz"]
    )
    return points[np.isfinite(points).all(axis=1)].astype(float)


class PointCloudToScan:
    """Project the points of recent clouds that lie within a height band.

    Args:
        heights_m: The band of obstacle heights, relative to the body's origin. Lower points are floor.
        body_m: The half length and the half width within which points belong to the robot.
        memory_s: How long a cloud is kept.
    """

    def __init__(self, heights_m: list[float], body_m: list[float], memory_s: float) -> None:
        self._heights_m, self._body_m, self._memory_s = heights_m, body_m, memory_s
        self._clouds: deque[tuple[float, Any]] = deque()

    def compute_ranges(self, time_s: float, points: Any, position: Any, yaw: float) -> Any:
        """Add `points`, (point_count, 3), and return the ranges from −π on, (BEAM_COUNT,), for a level robot.

        Points and the robot's `position`, (3,), are in the odometry's frame. As in REP 117, a range is infinite
        if its direction has only floor or distant points, and NaN if it has no points.
        """
        rotation = np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])
        is_on_robot = (np.abs((points - position)[:, :2] @ rotation) < self._body_m).all(axis=1)
        self._clouds.append((time_s, points[~is_on_robot]))
        while self._clouds[0][0] < time_s - self._memory_s:
            self._clouds.popleft()
        offsets = np.vstack([cloud for _, cloud in self._clouds]) - position
        (x, y), z = (offsets[:, :2] @ rotation).T, offsets[:, 2]
        distances = np.hypot(x, y)
        is_obstacle = (z > self._heights_m[0]) & (z < self._heights_m[1]) & (distances < RANGE_MAX_M)
        beam_indices = np.rint((np.arctan2(y, x) + math.pi) * BEAM_COUNT / math.tau).astype(int) % BEAM_COUNT
        ranges = np.full(BEAM_COUNT, np.nan)
        np.fmin.at(ranges, beam_indices, np.where(is_obstacle, np.maximum(distances, RANGE_MIN_M), np.inf))
        return ranges
