"""Euclidean distances to a grid's solid cells, within a window of the grid."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel, widen_integer
from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.grid import OccupancyGrid

_MARGIN_PER_INSCRIBED_RADIUS = 0.40 / 0.265  # 0.40 m for the Jackal.


class ClearanceLimits(NamedTuple):
    """Distances between the centres of a cell and of the nearest solid cell, in millimetres.

    Attributes:
        preferred: What a route keeps if it can.
        inscribed: Where the navigator's costmap has a passage.
        minimum: Where the footprint's width fits.
        turning: Where the robot can also turn on the spot; at least `preferred`.
    """

    preferred: int
    inscribed: int
    minimum: int
    turning: int


def compute_clearance_limits(platform: Platform, cell_m: float) -> ClearanceLimits:
    footprint, inscribed_m = platform.footprint, platform.planner.inscribed_radius
    minimum_m = min(footprint.width, footprint.length) / 2 + footprint.leg_swing + cell_m / 2
    passage_m = max(inscribed_m + cell_m / 2, minimum_m)
    preferred_m = max(inscribed_m * _MARGIN_PER_INSCRIBED_RADIUS, passage_m)
    turning_m = max(footprint.outer_radius + footprint.leg_swing + 0.75 * cell_m, preferred_m)
    return ClearanceLimits(*(round(1000 * limit) for limit in (preferred_m, passage_m, minimum_m, turning_m)))


class ClearanceWindow(NamedTuple):
    """A rectangle of a grid's cells.

    Attributes:
        clearances: The distance from each cell's centre to the nearest solid cell's, (rows, columns). It is in
            millimetres as uint16, and saturates at `limits.turning`.
        origin: The position of the centre of cell (0, 0), (2,).
    """

    clearances: Array
    origin: Array
    cell_m: float
    limits: ClearanceLimits

    def find_cell(self, position: Array) -> tuple[int, int]:
        """Return the `(column, row)` that contains `position`."""
        column, row = np.floor((position[:2] - self.origin) / self.cell_m + 0.5)
        return int(column), int(row)

    def compute_positions(self, cells: Array) -> Array:
        """Convert `(column, row)` coordinates, (..., 2), to positions in metres."""
        return self.origin + self.cell_m * cells

    def select_square(self, position: Array, half_side_m: float) -> tuple[slice, slice]:
        """Return the rows and columns around `position`."""
        (column, row), span = self.find_cell(position), math.ceil(half_side_m / self.cell_m)
        return slice(max(row - span, 0), row + span + 1), slice(max(column - span, 0), column + span + 1)


def compute_clearance_window(
    grid: OccupancyGrid, platform: Platform, center: Array, half_size_m: Array | float
) -> ClearanceWindow:
    """Return the part of `grid` within `half_size_m` of `center`, along x and y. The cost depends on its area."""
    limits, origin = compute_clearance_limits(platform, grid.cell_m), np.array([grid.origin_x, grid.origin_y])
    reach, size = math.ceil(limits.turning / 1000 / grid.cell_m), grid.distances.shape[::-1]
    low = np.clip((center - half_size_m - origin) / grid.cell_m - 2, 0, size).astype(int)
    high = np.clip((center + half_size_m - origin) / grid.cell_m + 3, 0, size).astype(int)
    clearances = np.empty((high - low)[::-1], np.uint16)
    _fill_clearances(grid.distances, low[0], low[1], reach, 1000 * grid.cell_m, limits.turning, clearances)
    return ClearanceWindow(clearances, origin + (low + 0.5) * grid.cell_m, grid.cell_m, limits)


@kernel
def _fill_clearances(
    distances: Array,
    first_column: int,
    first_row: int,
    reach: int,
    cell_mm: float,
    max_mm: int,
    output: Array,
) -> None:
    """Compute a separable distance transform, one row at a time, out to `reach` cells."""
    column_count = distances.shape[1]
    low, high = max(first_column - reach, 0), min(first_column + output.shape[1] + reach, column_count)
    vertical = np.empty(column_count, np.int64)
    for row in range(first_row, first_row + output.shape[0]):
        for column in range(low, high):
            # The chessboard distance is a lower bound. The grid's solid border ends the search.
            offset = widen_integer(distances[row, column])
            while offset < reach and distances[row - offset, column] and distances[row + offset, column]:
                offset += 1
            vertical[column] = offset
        for column in range(first_column, first_column + output.shape[1]):
            offset, squared = 1, min(vertical[column], reach) ** 2
            while distances[row, column] < reach and offset * offset < squared:
                nearest = min(vertical[column - offset], vertical[column + offset])
                squared = min(squared, offset * offset + nearest * nearest)
                offset += 1
            output[row - first_row, column - first_column] = min(math.sqrt(squared) * cell_mm + 0.5, max_mm)
