"""Where the lidar has looked: the newest scan at any range, and a grid of earlier scans around the robot."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.safety.footprint_distance import compute_clearance
from eida.safety.range_profile import BIN_COUNT, BIN_RAD, RangeProfile, find_bin
from eida.worlds.collision import CollisionShape

# The robot is assumed to start with this clearance where its lidar cannot see.
START_CLEARANCE_M = 0.03
# Posts, masts and dropouts may hide this much of the view in one piece.
MAX_BLIND_RAD = math.radians(20)
_MAX_BLIND_BIN_COUNT = round(1.1 * MAX_BLIND_RAD / BIN_RAD)
_CELL_COUNT, _MIN_CELL_M = 256, 0.02
_TRACED_FRACTION, _RECENTER_FRACTION = 0.35, 0.12  # Of the grid's side.
_DIRECTIONS = np.column_stack([trig((np.arange(BIN_COUNT) + 0.5) * BIN_RAD) for trig in (np.cos, np.sin)])


class ObservedArea(NamedTuple):
    """Positions are in the odometry's frame.

    Attributes:
        cells: Whether each cell has been observed, (columns, rows), from the corner `origin_x, origin_y`.
        free_ranges: How far the newest scan shows free space from `lidar_x, lidar_y`, (BIN_COUNT,).
    """

    cells: Array
    origin_x: float
    origin_y: float
    cell_m: float
    lidar_x: float
    lidar_y: float
    free_ranges: Array


class ObservedSpace:
    """The robot's start counts as observed: its footprint, with square front corners that reach the lidar at
    `lidar_x`, plus `START_CLEARANCE_M`. A lidar on a rounded front could not otherwise see a way forward.

    Attributes:
        area: None before the first scan.
    """

    def __init__(self, outline: CollisionShape, lidar_x: float) -> None:
        front = max(outline.center_x + outline.half_length + outline.rounding_radius, lidar_x)
        half_length, half_width = (front - outline.center_x) / 2, outline.half_width + outline.rounding_radius
        self._start_outlines = (
            outline,
            CollisionShape(front - half_length, half_length, half_width, 0.0, math.inf),
        )
        self._cell_m = max(_MIN_CELL_M, 2.5 * outline.outer_radius / (_TRACED_FRACTION * _CELL_COUNT))
        self.area: ObservedArea | None = None

    def reset(self) -> None:
        self.area = None

    def update(self, profile: RangeProfile, missing_ranges: Array, pose: Array) -> None:
        """Process a scan, the ranges of the obstacles that it should have shown, and the body's pose."""
        corner = np.rint(pose[:2] / self._cell_m).astype(int) - _CELL_COUNT // 2
        if self.area is None:
            cells, self._corner = np.zeros((_CELL_COUNT, _CELL_COUNT), bool), corner
            for outline in self._start_outlines:
                origin_x, origin_y = (self._cell_m * corner).tolist()
                _mark_footprint(cells, origin_x, origin_y, self._cell_m, outline, pose)
        elif np.abs(corner - self._corner).max() > _RECENTER_FRACTION * _CELL_COUNT:
            cells, self._corner = _shift_cells(self.area.cells, corner - self._corner), corner
        else:
            cells = self.area.cells
        origin_x, origin_y = (self._cell_m * self._corner).tolist()
        free_ranges = _bridge_gaps(np.minimum(np.minimum(profile.ranges, missing_ranges), profile.range_max))
        self.area = ObservedArea(cells, origin_x, origin_y, self._cell_m, profile.x, profile.y, free_ranges)
        _trace_rays(self.area, _DIRECTIONS)


@kernel
def is_observed(area: ObservedArea, x: float, y: float) -> bool:
    column, row = (x - area.origin_x) / area.cell_m, (y - area.origin_y) / area.cell_m
    if 0 <= column < _CELL_COUNT and 0 <= row < _CELL_COUNT and area.cells[int(column), int(row)]:
        return True
    dx, dy = x - area.lidar_x, y - area.lidar_y
    return math.hypot(dx, dy) <= area.free_ranges[find_bin(dx, dy)]


def _shift_cells(cells: Array, shift: Array) -> Array:
    shifted = np.zeros_like(cells)
    if np.abs(shift).max() < _CELL_COUNT:
        source = tuple(slice(max(count, 0), _CELL_COUNT + min(count, 0)) for count in shift)
        target = tuple(slice(max(-count, 0), _CELL_COUNT + min(-count, 0)) for count in shift)
        shifted[target] = cells[source]
    return shifted


@kernel
def _mark_footprint(
    cells: Array, origin_x: float, origin_y: float, cell_m: float, outline: CollisionShape, pose: Array
) -> None:
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    for column in range(_CELL_COUNT):
        for row in range(_CELL_COUNT):
            dx, dy = origin_x + (column + 0.5) * cell_m - pose[0], origin_y + (row + 0.5) * cell_m - pose[1]
            cells[column, row] |= (
                compute_clearance(outline, cos * dx + sin * dy, cos * dy - sin * dx) < START_CLEARANCE_M
            )


@kernel
def _bridge_gaps(ranges: Array) -> Array:
    """Return `ranges` with each short run of NaN replaced by its nearer neighbour, and each long one by 0."""
    bridged = np.zeros(BIN_COUNT)
    for index in range(BIN_COUNT):
        if math.isnan(ranges[index]):
            continue
        bridged[index], step = ranges[index], 1
        while step <= _MAX_BLIND_BIN_COUNT and math.isnan(ranges[(index + step) % BIN_COUNT]):
            step += 1
        if step <= _MAX_BLIND_BIN_COUNT:
            for offset in range(1, step):
                bridged[(index + offset) % BIN_COUNT] = min(ranges[index], ranges[(index + step) % BIN_COUNT])
    return bridged


@kernel
def _trace_rays(area: ObservedArea, directions: Array) -> None:
    start_column, start_row = (
        (area.lidar_x - area.origin_x) / area.cell_m,
        (area.lidar_y - area.origin_y) / area.cell_m,
    )
    cells = area.cells
    # The grid is recentred before a ray could leave it, unless the lidar is mounted far from the body's origin.
    max_step_count = min(start_column, start_row, _CELL_COUNT - start_column, _CELL_COUNT - start_row)
    max_step_count = min(max_step_count, _TRACED_FRACTION * _CELL_COUNT)
    for index in range(BIN_COUNT):
        dx, dy = directions[index, 0], directions[index, 1]
        for step in range(int(min(area.free_ranges[index] / area.cell_m, max_step_count))):
            cells[np.uint64(start_column + step * dx), np.uint64(start_row + step * dy)] = True
