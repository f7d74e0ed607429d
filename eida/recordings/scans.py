"""One sweep of a planar lidar, as a driver reports it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from eida.geometry import Array
from eida.transforms import compute_quaternion_yaw


@dataclass(frozen=True)
class LidarMount:
    """A lidar's planar pose in the body frame, in m and rad. An upside-down lidar's beams run clockwise."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0
    upside_down: bool = False

    @staticmethod
    def from_transform(
        translation: Sequence[float] | Array, quaternion_xyzw: Sequence[float] | Array
    ) -> LidarMount:
        """Build a mount from the lidar frame's tf pose in the body frame. Tilt is ignored."""
        x, y, z, w = quaternion_xyzw
        return LidarMount(
            float(translation[0]),
            float(translation[1]),
            compute_quaternion_yaw(x, y, z, w),
            bool(x * x + y * y > w * w + z * z),
        )


@dataclass(frozen=True)
class Scan:
    """The fields of a `sensor_msgs/LaserScan`, and the lidar's mount.

    Attributes:
        ranges: As received, (beams,), in m.
        angle_min: The first beam's direction in the lidar's frame.
        angle_increment: From one beam to the next; negative if they run clockwise.
        sweep_duration_s: From the first beam to the last; 0 if the driver does not report it.
    """

    ranges: Array
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    mount: LidarMount = field(default_factory=LidarMount)
    sweep_duration_s: float = 0.0

    @cached_property
    def distances(self) -> Array:
        """Each beam's range by REP 117, (beams,): +inf if clear, `range_min` if too close, NaN if invalid.

        Finite values out of range are invalid, and so is 0, which many drivers send when there is no return.
        """
        ranges = np.asarray(self.ranges, float)
        # Messages are single precision, so a range at a limit may round to just beyond it.
        low, high = self.range_min * (1 - 1e-6), self.range_max * (1 + 1e-6)
        is_valid = ((ranges > 0) & (ranges >= low) & (ranges <= high)) | np.isposinf(ranges)
        return np.where(np.isneginf(ranges), self.range_min, np.where(is_valid, ranges, np.nan))

    @cached_property
    def angles_body(self) -> Array:
        """Each beam's direction in the body frame, (beams,), not wrapped."""
        angles = self.angle_min + self.angle_increment * np.arange(len(self.ranges))
        return self.mount.yaw + (-angles if self.mount.upside_down else angles)

    def compute_points_body(self, too_close: bool = True) -> Array:
        """Return the hit points in the body frame, in beam order, (hit_count, 2).

        Args:
            too_close: Include the returns that are too close to measure, at `range_min`.
        """
        hit = np.isfinite(self.distances) & (too_close | np.isfinite(self.ranges))
        angles = self.angles_body[hit]
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        return self.distances[hit, None] * directions + (self.mount.x, self.mount.y)
