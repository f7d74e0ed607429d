"""The transform between the map frame and the odometry frame, with the localizer's noise filtered."""

import math

import numpy as np

from eida.geometry import Array, wrap_angle

_TIME_CONSTANT_S = 0.7
# A larger correction is a relocalization, which is applied at once.
_MAX_FILTERED_M, _MAX_FILTERED_RAD = 1.0, 0.3


class MapFrame:
    """A complementary filter of the odometry and the localizer. Without a localizer the two frames are the same."""

    def __init__(self, period_s: float) -> None:
        self._gain = 1 - math.exp(-period_s / _TIME_CONSTANT_S)
        self.reset()

    def reset(self) -> None:
        self._translation, self._yaw, self._rotation, self._sample_count = np.zeros(2), 0.0, np.eye(2), 0

    def update(self, odometry_pose: Array, odometry_in_map: Array) -> bool:
        """Add the localizer's pose of the odometry frame in the map frame, and return whether it has relocalized."""
        # The filter acts on the robot's pose: far from the odometry's origin, a small yaw is a large translation.
        position = odometry_pose[:2]
        estimated = self.to_map(position)
        error = odometry_in_map[:2] + _build_rotation(odometry_in_map[2]) @ position - estimated
        yaw_error = float(wrap_angle(odometry_in_map[2] - self._yaw))
        is_large = math.hypot(*error) > _MAX_FILTERED_M or abs(yaw_error) > _MAX_FILTERED_RAD
        has_relocalized = is_large and self._sample_count > 0
        self._sample_count = 1 if is_large else self._sample_count + 1
        gain = max(self._gain, 1 / self._sample_count)
        self._yaw += gain * yaw_error
        self._rotation = _build_rotation(self._yaw)
        self._translation = estimated + gain * error - self._rotation @ position
        return has_relocalized

    def to_map(self, points: Array) -> Array:
        """Transform `points`, (..., 2), from the odometry frame."""
        return points @ self._rotation.T + self._translation

    def to_odometry(self, points: Array) -> Array:
        """Transform `points`, (..., 2), from the map frame."""
        return (points - self._translation) @ self._rotation

    def pose_to_map(self, pose: Array) -> Array:
        return np.append(self.to_map(pose[:2]), pose[2] + self._yaw)

    def pose_to_odometry(self, pose: Array) -> Array:
        return np.append(self.to_odometry(pose[:2]), pose[2] - self._yaw)


def _build_rotation(yaw: float) -> Array:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([(cos, -sin), (sin, cos)])
