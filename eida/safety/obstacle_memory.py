"""Every obstacle that the lidar has seen nearby, kept until a later return shows that it is gone."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.safety.footprint_distance import compute_clearance
from eida.safety.range_profile import BIN_COUNT, BIN_RAD, RangeProfile, find_bin
from eida.tracking.return_labels import DISTANT, NO_OWNER, STATIC, TRACKED, ReturnLabels
from eida.tracking.tracks import RADIUS, VX, VY, X, Y
from eida.worlds.collision import CollisionShape

RADIUS_M = 10.0
_CELL_M = 0.015
# A return this much in front of a remembered point is the same surface, measured again.
_SAME_SURFACE_M = 0.05
# An obstacle is lost if no return lies this near, and may then extend this far beyond its remembered points.
_LOST_BEYOND_M, _UNSEEN_EXTENT_M = 0.1, 0.2
# The odometry's error, as a fraction of the translation and of the rotation since a point was seen.
_TRANSLATION_DRIFT, _ROTATION_DRIFT, _MAX_DRIFT_M = 0.25, 0.1, 0.25
# The columns of a remembered point: its position, the body's pose when it was seen, whether it is transient, and
# the time and the tracker's `ReturnLabels` of its scan.
_X, _Y, _SEEN_X, _SEEN_Y, _SEEN_YAW, _IS_TRANSIENT, _SEEN_S, _LABEL, _OWNER, _COLUMN_COUNT = range(10)
# A moving track also erases the undecided points of this age or less that lay this near to its disc.
_TRAIL_S, _TRAIL_MARGIN_M = 1.0, 0.2
# The robot is stationary within this translation (m) and rotation (rad).
_STATIONARY_M, _STATIONARY_RAD = 0.03, 0.03
_BACKGROUND_SCAN_COUNT, _DEPARTURE_SCAN_COUNT = 10, 5


class ObstacleMemory:
    """A beam without a return erases nothing, as dark, shiny and very near surfaces give none either.

    There are three exceptions. The returns of a moving track are kept only until the next scan. A point that
    odometry drift has moved off a surface that is still in view is that surface. And an object that appears and
    disappears against an empty background while the robot is stationary has moved; it would otherwise fence in a
    robot that waits on open floor.

    Attributes:
        missing_ranges: For each bin of the newest profile that has no return, the range of the nearest
            remembered point, (BIN_COUNT,); +inf elsewhere.
        shadow_ranges: The same, but an obstacle that gives no return at all is taken to extend 0.2 m beyond
            what was seen of it.
    """

    def __init__(self, outline: CollisionShape) -> None:
        self._outline = outline
        self.reset()

    @property
    def points(self) -> Array:
        """In the odometry's frame, (point_count, 2)."""
        return self._rows[:, :_SEEN_X]

    @property
    def is_tracked(self) -> Array:
        """Whether each of `points` is a return of the newest scan within a moving track's disc, (point_count,)."""
        return (self._rows[:, _LABEL] == TRACKED) & (self._rows[:, _SEEN_S] == self._labelled_s)

    def reset(self) -> None:
        self._rows, self._labelled_s = np.empty((0, _COLUMN_COUNT)), math.nan
        self.missing_ranges = self.shadow_ranges = np.full(BIN_COUNT, np.inf)
        self._stationary_pose = np.full(3, np.inf)

    def update(
        self, profile: RangeProfile, returns: Array, pose: Array, labels: ReturnLabels | None = None
    ) -> None:
        """Take a scan's profile, its returns, (return_count, 2), and the body's pose in the middle of its sweep.

        Without the tracker's `labels` for those returns, all are static.
        """
        if labels:
            self._rows = _erase_trails(self._rows, labels.moving_tracks, labels.time_s)
        if (
            math.dist(pose[:2], self._stationary_pose[:2]) > _STATIONARY_M
            or abs(math.remainder(pose[2] - self._stationary_pose[2], math.tau)) > _STATIONARY_RAD
        ):
            self._stationary_pose, self._rows[:, _IS_TRANSIENT] = pose, False
            self._no_return_counts, self._is_background = np.zeros(BIN_COUNT, int), np.zeros(BIN_COUNT, bool)
        self._no_return_counts = np.where(np.isposinf(profile.ranges), self._no_return_counts + 1, 0)
        self._rows, self.missing_ranges = _merge_scan(
            self._rows,
            returns,
            profile,
            self._is_background,
            self._no_return_counts >= _DEPARTURE_SCAN_COUNT,
            self._outline,
            pose,
        )
        if labels:
            new_rows, self._labelled_s = self._rows[: len(returns)], labels.time_s
            new_rows[:, _SEEN_S], new_rows[:, _LABEL], new_rows[:, _OWNER] = labels[:3]
        self.shadow_ranges = _widen_lost_obstacles(self.missing_ranges, profile.ranges)
        self._is_background |= (self._no_return_counts >= _BACKGROUND_SCAN_COUNT) & np.isinf(
            self.missing_ranges
        )


@kernel
def _erase_trails(rows: Array, moving_tracks: Array, time_s: float) -> Array:
    """Return `rows`, compacted in place, without the earlier returns of `ReturnLabels.moving_tracks`."""
    count = 0
    for index in range(len(rows)):
        age_s, label = time_s - rows[index, _SEEN_S], rows[index, _LABEL]
        is_erased, is_recent = label == DISTANT, label != STATIC and age_s <= _TRAIL_S
        for track in range(len(moving_tracks) if is_recent or rows[index, _OWNER] != NO_OWNER else 0):
            dx = moving_tracks[track, X] - age_s * moving_tracks[track, VX] - rows[index, _X]
            dy = moving_tracks[track, Y] - age_s * moving_tracks[track, VY] - rows[index, _Y]
            is_erased |= rows[index, _OWNER] == moving_tracks[track, -1] or (
                is_recent and dx * dx + dy * dy < (moving_tracks[track, RADIUS] + _TRAIL_MARGIN_M) ** 2
            )
        if not is_erased:
            for column in range(_COLUMN_COUNT):
                rows[count, column] = rows[index, column]
            count += 1
    return rows[:count]


@kernel
def _merge_scan(
    rows: Array,
    returns: Array,
    profile: RangeProfile,
    is_background: Array,
    is_vacated: Array,
    outline: CollisionShape,
    pose: Array,
) -> tuple[Array, Array]:
    merged, missing_ranges = np.empty((len(returns) + len(rows), rows.shape[1])), np.full(BIN_COUNT, np.inf)
    occupied_cells = np.zeros(1 << int(math.log2(2 * len(merged) + 1) + 1), np.int64)
    for index, (x, y) in enumerate(returns):
        _insert_cell(occupied_cells, x, y)
        is_transient = is_background[find_bin(x - profile.x, y - profile.y)]
        for column, value in enumerate((x, y, pose[0], pose[1], pose[2], 1.0 if is_transient else 0.0)):
            merged[index, column] = value
        merged[index, _SEEN_S], merged[index, _LABEL], merged[index, _OWNER] = 0.0, STATIC, NO_OWNER
    count, cos, sin = len(returns), math.cos(pose[2]), math.sin(pose[2])
    for index in range(len(rows)):
        x, y = rows[index, _X], rows[index, _Y]
        distance = math.sqrt((x - profile.x) ** 2 + (y - profile.y) ** 2)
        direction = find_bin(x - profile.x, y - profile.y)
        is_measurable = profile.in_view[direction] and distance >= profile.range_min
        is_missing = is_measurable and not math.isfinite(profile.ranges[direction])
        dx, dy = x - pose[0], y - pose[1]
        if is_missing:
            drift_m = _bound_drift(rows[index], pose, distance)
            is_erased = (
                distance > max(RADIUS_M, profile.range_max)
                or (rows[index, _IS_TRANSIENT] > 0 and is_vacated[direction])
                or _has_nearby_return(profile.ranges, direction, distance, drift_m)
            )
        else:
            is_erased = distance > RADIUS_M or (
                is_measurable and profile.ranges[direction] > distance - _SAME_SURFACE_M
            )
        # Only odometry drift puts a point inside the footprint.
        if is_erased or compute_clearance(outline, cos * dx + sin * dy, cos * dy - sin * dx) < 0:
            continue
        if _insert_cell(occupied_cells, x, y):
            for column in range(rows.shape[1]):
                merged[count, column] = rows[index, column]
            count += 1
            if is_missing and distance < 0.9 * profile.range_max:
                _mark_missing(missing_ranges, profile, direction, distance)
    return merged[:count], missing_ranges


@kernel
def _bound_drift(row: Array, pose: Array, distance: float) -> float:
    """Return how far a point may have drifted, in m. Net motion counts, so that dithering wears no obstacle away."""
    translation = math.sqrt((pose[0] - row[_SEEN_X]) ** 2 + (pose[1] - row[_SEEN_Y]) ** 2)
    return min(
        _TRANSLATION_DRIFT * translation + _ROTATION_DRIFT * abs(pose[2] - row[_SEEN_YAW]) * distance,
        _MAX_DRIFT_M,
    )


@kernel
def _mark_missing(missing_ranges: Array, profile: RangeProfile, direction: int, distance: float) -> None:
    for offset in range(-profile.half_spacing_bins, profile.half_spacing_bins + 1):
        neighbor = (direction + offset) % BIN_COUNT
        if not math.isfinite(profile.ranges[neighbor]):
            missing_ranges[neighbor] = min(missing_ranges[neighbor], distance)


@kernel
def _widen_lost_obstacles(missing_ranges: Array, ranges: Array) -> Array:
    widened = missing_ranges.copy()
    for index, distance in enumerate(missing_ranges):
        if distance == np.inf or _has_nearby_return(ranges, index, distance, _LOST_BEYOND_M):
            continue
        radius = min(_UNSEEN_EXTENT_M, distance / 2)
        half_width = int(math.asin(radius / distance) / BIN_RAD)
        for offset in range(-half_width, half_width + 1):
            neighbor = (index + offset) % BIN_COUNT
            if not math.isfinite(ranges[neighbor]):
                across = distance * offset * BIN_RAD
                entry = math.sqrt(distance**2 - across**2) - math.sqrt(max(radius**2 - across**2, 0.0))
                widened[neighbor] = min(widened[neighbor], entry)
    return widened


@kernel
def _has_nearby_return(ranges: Array, direction: int, distance: float, radius: float) -> bool:
    """Return whether a return lies within `radius` of a point, and less than half as far behind it.

    A return from behind may be the wall that a dark object stands against.
    """
    for offset in range(1, int(min(radius / distance, 1.0) / BIN_RAD) + 1):
        for neighbor in (direction - offset, direction + offset):
            behind, across = ranges[neighbor % BIN_COUNT] - distance, offset * BIN_RAD * distance
            if behind < radius / 2 and behind**2 + across**2 < radius**2:
                return True
    return False


@kernel
def _insert_cell(table: Array, x: float, y: float) -> bool:
    """Add the cell of a point to an open-addressing hash set, and return whether it is new."""
    column, row = math.floor(x / _CELL_M), math.floor(y / _CELL_M)
    key = 2 * ((column << 31) + row) + 1
    slot = (column * 73_856_093 ^ row * 19_349_663) & (len(table) - 1)
    while table[slot] != 0 and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    is_new = table[slot] == 0
    table[slot] = key
    return is_new
