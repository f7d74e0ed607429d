"""Convert a real lidar's scans into obstacles, observed space and the beams of a platform's lidar."""

import math
from collections.abc import Sequence

import numpy as np

from eida.errors import EidaError
from eida.geometry import Array, compose_poses, wrap_angle
from eida.platforms import Platform
from eida.recordings.scans import Scan
from eida.ros.beam_resampling import resample_beams
from eida.safety.collision_monitor import MAX_LOST_FRACTION
from eida.safety.footprint_distance import compute_clearances
from eida.safety.observed_space import MAX_BLIND_RAD, ObservedSpace
from eida.safety.obstacle_memory import ObstacleMemory
from eida.safety.range_profile import BIN_RAD, RangeProfile, bin_beams, place_beams
from eida.tracking.return_labels import ReturnLabels
from eida.tracking.sweep import convert_to_polar
from eida.tracking.tracker import ObstacleTracker
from eida.worlds.collision import build_collision_shape

_FAR_M = 1e4
_BODY_SPREAD = math.radians(1.0)
_BODY_TOLERANCE_M = 0.01
_TRACING_STEPS = 5
_MIN_INFINITY_COUNT = 3


class LidarState:
    """The obstacles and the observed space from all scans so far, in the odometry frame.

    Beams that end within the footprint in `first_scans` have hit the robot itself, and there they are no reading.
    A range of 0 or NaN means no return, as +inf does, until the driver has shown that it reports those as +inf.

    Attributes:
        scan: The newest scan; None before the first.
        lost_bins: As `SafetyState.lost_bins`, for that scan.
        tracker: Tracks the obstacles in the scans that have a time.
    """

    def __init__(self, platform: Platform, first_scans: Sequence[Scan]) -> None:
        self._lidar, self._collision_shape = platform.lidar, build_collision_shape(platform.footprint)
        # The ends of a sweep vary, so no single scan shows the field of view.
        self._first_angles = np.concatenate([scan.angles_body for scan in first_scans])
        body_angles = np.concatenate([scan.angles_body[self._find_body_hits(scan)] for scan in first_scans])
        degrees = _round_to_degrees(np.add.outer(body_angles, [-_BODY_SPREAD, 0, _BODY_SPREAD]))
        self._occluded_degrees = np.isin(np.arange(360), degrees)
        self._reports_infinity = any(_reports_infinity(scan) for scan in first_scans)
        self._memory = ObstacleMemory(self._collision_shape)
        self.observed_space = ObservedSpace(self._collision_shape, platform.lidar.x)
        self.tracker = ObstacleTracker(platform)
        self.scan: Scan | None = None
        self.lost_bins: Array | None = None
        self._too_close_points = np.empty((0, 2))

    def describe_blindness(self) -> str | None:
        """Return why the lidar is blind, if most directions in which it should have a reading have none."""
        if self.scan is None or self.lost_bins is None:
            return "no scan has arrived with odometry for its stamp"
        if np.count_nonzero(self.lost_bins == 1) < MAX_LOST_FRACTION * np.count_nonzero(self.lost_bins >= 0):
            return None
        return (
            f"the lidar is blind: {np.isfinite(self.scan.distances).mean():.0%} of the scan's beams "
            "have a return"
        )

    def check_sectors(self, sector_count: int) -> None:
        """Reject a lidar that does not cover each of `sector_count` equal sectors of the platform's field of view."""
        lidar, angles = self._lidar, self._first_angles
        first, width = lidar.yaw + lidar.angle_min, (lidar.angle_max - lidar.angle_min) / sector_count
        sector_of_beam = (((angles - first + 1e-6) % math.tau) / width).astype(int)
        is_uncovered = ~np.isin(np.arange(sector_count), sector_of_beam)
        is_occluded = ~np.isin(np.arange(sector_count), sector_of_beam[~self._is_occluded(angles)])
        for is_blind, allowed_rad, cause in (
            (is_uncovered, 0.0, "the lidar has no beam there. Check its mount (in tf, or lidar_mount)"),
            (
                is_occluded,
                MAX_BLIND_RAD,
                "the lidar sees the robot itself there, or an obstacle in contact with it. Clear its view",
            ),
        ):
            start, count = _find_longest_run(is_blind)
            if count * width > allowed_rad:
                low, high = np.degrees(wrap_angle(first + width * np.array([start, start + count])))
                raise EidaError(
                    f"The policy needs to see from {low:.0f}° to {high:.0f}° (0° is ahead, 90° left), and {cause}, "
                    "or describe this lidar in the platform file and train again."
                )

    def check_front_occlusion(self) -> None:
        """Reject a start at which an obstacle in front would be classified as part of the robot."""
        if math.radians(self._occluded_degrees[np.arange(-45, 46)].sum()) > MAX_BLIND_RAD:
            raise EidaError(
                "The lidar sees something ahead that is within the robot's footprint. "
                "Move the robot clear, and check the footprint and the lidar's mount."
            )

    def update(self, scan: Scan, poses: Array, time_s: float | None = None) -> None:
        """Process a scan, given the poses at the start, middle and end of its sweep, (3, 3), with the yaw unwrapped.

        Without `time_s`, the middle of the sweep, every obstacle counts as static.
        """
        distances = self._compute_distances(scan)
        is_blocked = np.zeros(len(distances), bool)
        if self._occluded_degrees.any():
            is_blocked = self._is_occluded(scan.angles_body) & self._find_body_hits(scan)
        self._reports_infinity = self._reports_infinity or _reports_infinity(scan)
        has_no_return = np.isnan(distances) & ((scan.ranges > scan.range_max) | (not self._reports_infinity))
        ranges = np.where(is_blocked, np.nan, np.where(has_no_return, np.inf, distances))
        is_hit, mount_x, mount_y = np.isfinite(ranges), float(scan.mount.x), float(scan.mount.y)
        ends = place_beams(scan.angles_body, np.where(is_hit, ranges, _FAR_M), mount_x, mount_y, poses)
        x, y = place_beams(np.zeros(1), np.zeros(1), mount_x, mount_y, poses)[0].tolist()
        spacing = abs(float(scan.angle_increment))
        binned_ranges, in_view = bin_beams(x, y, ends, ranges, is_blocked, spacing)
        profile = RangeProfile(
            x,
            y,
            binned_ranges,
            in_view,
            round(spacing / BIN_RAD / 2),
            float(scan.range_min),
            min(float(scan.range_max), _FAR_M),
        )
        # The position of an obstacle that is too close to measure is a guess, so it is not stored.
        is_too_close = is_hit & np.isneginf(scan.ranges)
        is_stored, labels = is_hit & ~is_too_close, None
        if time_s is not None:
            labels = self._track_obstacles(time_s, scan, ends - (x, y), ranges, profile, poses[1, 2])
            labels = labels._replace(labels=labels.labels[is_stored], owners=labels.owners[is_stored])
        self._memory.update(profile, ends[is_stored], poses[1], labels)
        missing_ranges = self._memory.missing_ranges
        self.observed_space.update(profile, self._memory.shadow_ranges, poses[1])
        self.lost_bins = np.where(
            profile.in_view, np.isnan(profile.ranges) | np.isfinite(missing_ranges), np.nan
        )
        self.scan, self._profile, self._too_close_points = scan, profile, ends[is_too_close]
        self._ends, self._ranges, self._spacing = ends[~is_blocked], ranges[~is_blocked], spacing

    def clear_history(self) -> None:
        self._memory.reset()
        self.tracker.reset()
        self.observed_space.reset()
        self.scan, self.lost_bins, self._too_close_points = None, None, np.empty((0, 2))

    def get_obstacle_points(self, pose: Array) -> Array:
        """Return all visible and stored obstacles in the body frame of a robot at `pose`, (point_count, 2)."""
        cos, sin = math.cos(pose[2]), math.sin(pose[2])
        points = np.concatenate([self._memory.points, self._too_close_points])
        return (points - pose[:2]) @ np.array([(cos, -sin), (sin, cos)])

    def find_tracked_points(self) -> Array:
        """Return whether a moving track stands for each point of `get_obstacle_points`, (point_count,)."""
        return np.append(self._memory.is_tracked, np.zeros(len(self._too_close_points), bool))

    def compute_beam_ranges(self, pose: Array) -> Array:
        """Return the ranges of the platform's lidar at `pose`, (beam_count,): infinity if clear, NaN for no reading.

        A stored obstacle replaces the return that it no longer gives.
        """
        lidar, profile, missing_ranges = self._lidar, self._profile, self._memory.shadow_ranges
        missing_bins = np.flatnonzero(np.isfinite(missing_ranges))
        angles, ranges = (missing_bins + 0.5) * BIN_RAD, missing_ranges[missing_bins]
        remembered = np.column_stack(
            [profile.x + ranges * np.cos(angles), profile.y + ranges * np.sin(angles)]
        )
        return resample_beams(
            np.concatenate([self._ends, remembered]),
            np.concatenate([self._ranges, ranges]),
            self._spacing,
            compose_poses(pose, np.array([lidar.x, lidar.y, lidar.yaw + lidar.angle_min])),
            (lidar.angle_max - lidar.angle_min) / (lidar.beams - 1),
            lidar.beams,
        )

    def _track_obstacles(
        self, time_s: float, scan: Scan, offsets: Array, ranges: Array, profile: RangeProfile, yaw: float
    ) -> ReturnLabels:
        """Give the tracker the beams that end at `offsets` from the lidar, (beam_count, 2), and return their labels."""
        angles, is_invalid = scan.angles_body, np.isnan(scan.distances) & ~(scan.ranges > scan.range_max)
        order = slice(None, None, 1 if angles[-1] >= angles[0] else -1)
        bearings, distances = convert_to_polar(offsets, ranges, yaw + angles, is_invalid)
        self.tracker.add_beams(time_s, profile.x, profile.y, bearings, distances, abs(scan.angle_increment))
        labels = self.tracker.label_returns()
        return labels._replace(labels=labels.labels[order], owners=labels.owners[order])

    def _find_body_hits(self, scan: Scan) -> Array:
        return self._compute_end_clearances(scan, self._compute_distances(scan)) < _BODY_TOLERANCE_M

    def _compute_distances(self, scan: Scan) -> Array:
        """Return each beam's range.

        A beam that is too close to measure ends on the footprint, or its obstacle would recede as the robot advances.
        """
        distances, is_too_close = scan.distances, np.isneginf(scan.ranges)
        for _ in range(_TRACING_STEPS if is_too_close.any() else 0):
            distances = np.maximum(
                distances - is_too_close * np.maximum(self._compute_end_clearances(scan, distances), 0), 0
            )
        return distances

    def _compute_end_clearances(self, scan: Scan, distances: Array) -> Array:
        """Return the distance from the footprint to each beam's end; large for a beam without a return."""
        ends = _compute_ends_body(scan, np.nan_to_num(distances, nan=_FAR_M, posinf=_FAR_M))
        return compute_clearances(self._collision_shape, np.ascontiguousarray(ends[:, :2]))

    def _is_occluded(self, angles_body: Array) -> Array:
        return self._occluded_degrees[_round_to_degrees(angles_body)]


def _reports_infinity(scan: Scan) -> bool:
    """Return whether +inf is this scan's usual value for a beam without a return."""
    infinity_count = np.count_nonzero(np.isposinf(scan.ranges))
    return int(infinity_count) >= max(_MIN_INFINITY_COUNT, int(np.count_nonzero(np.isnan(scan.distances))))


def _compute_ends_body(scan: Scan, ranges: Array) -> Array:
    """Return the end poses of beams with these ranges in the body frame, (beam_count, 3)."""
    angles, mount = scan.angles_body, scan.mount
    return np.column_stack([mount.x + ranges * np.cos(angles), mount.y + ranges * np.sin(angles), angles])


def _find_longest_run(flags: Array) -> tuple[int, int]:
    """Return the start index and the length of the longest run of true flags."""
    edges = np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)
    start, end = max(edges.tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
    return start, end - start


def _round_to_degrees(angles: Array) -> Array:
    return np.rint(np.degrees(angles)).astype(int) % 360
