"""An occupancy grid with exact ray casting, whose cost depends on the range and not on the grid's size."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel, portable, widen_integer
from eida.geometry import Array
from eida.worlds.lidar import BeamTable, compute_lidar_origin


class OccupancyGrid(NamedTuple):
    """Square cells, each solid or free. Space outside the grid is solid.

    Attributes:
        distances: Each cell's chessboard distance to the nearest solid cell, in cells: 0 if solid, at most 255.
            It is uint8, (rows, columns), and rows run along y.
        origin_x, origin_y: The lower-left corner of cell (0, 0), in metres.
        cell_m: The side of a cell.
    """

    distances: Array
    origin_x: float
    origin_y: float
    cell_m: float


# For kernels, which take no None.
NO_GRID = OccupancyGrid(np.zeros((0, 0), np.uint8), 0.0, 0.0, 1.0)


def build_grid(is_solid: Array, origin_x: float, origin_y: float, cell_m: float) -> OccupancyGrid:
    """Build a grid from `is_solid`, (rows, columns). It is padded with a solid border, one cell wide."""
    distances = np.pad(np.where(is_solid, np.uint8(0), np.uint8(255)), 1)
    _propagate_distances(distances)
    return OccupancyGrid(distances, float(origin_x - cell_m), float(origin_y - cell_m), float(cell_m))


@kernel
def _propagate_distances(distances: Array) -> None:
    rows, columns = distances.shape
    for step in (1, -1):
        for row in range(1, rows - 1) if step > 0 else range(rows - 2, 0, -1):
            line, previous = distances[row], distances[row - step]
            for column in range(1, columns - 1) if step > 0 else range(columns - 2, 0, -1):
                nearest = min(
                    previous[column - 1], previous[column], previous[column + 1], line[column - step]
                )
                line[column] = min(widen_integer(line[column]), widen_integer(nearest) + 1)


@portable
def get_cell_distance(grid: OccupancyGrid, x: float, y: float) -> int:
    """Return `distances` at a position in metres; 0 outside the grid."""
    column, row = (x - grid.origin_x) / grid.cell_m, (y - grid.origin_y) / grid.cell_m
    is_inside = 0 <= row < grid.distances.shape[0] and 0 <= column < grid.distances.shape[1]
    return widen_integer(grid.distances[int(row), int(column)]) if is_inside else 0


@portable
def cast_ray(grid: OccupancyGrid, x: float, y: float, dx: float, dy: float, max_range: float) -> float:
    """Return the distance from `x, y` along the unit vector `dx, dy` to a solid cell; infinity past `max_range`."""
    free = get_cell_distance(grid, x, y)
    x, y = (x - grid.origin_x) / grid.cell_m, (y - grid.origin_y) / grid.cell_m
    column, row, travelled, limit = int(x), int(y), 0.0, max_range / grid.cell_m
    step_x, step_y = 1 if dx >= 0 else -1, 1 if dy >= 0 else -1
    per_column, per_row = 1 / max(abs(dx), 1e-12), 1 / max(abs(dy), 1e-12)
    # The distance to the first boundary between cells, along each axis.
    first_x, first_y = column + 1 - x if dx >= 0 else x - column, row + 1 - y if dy >= 0 else y - row
    columns_crossed = rows_crossed = 0
    # Each iteration leaves the largest free square around the current cell.
    while free > 0:
        exit_x = (first_x + columns_crossed + free - 1) * per_column
        exit_y = (first_y + rows_crossed + free - 1) * per_row
        travelled = min(exit_x, exit_y)
        if travelled > limit:
            return np.inf
        if exit_x < exit_y:
            columns_crossed += free
            rows_crossed = min(
                max(int(travelled * abs(dy) + 1 - first_y), rows_crossed), rows_crossed + free - 1
            )
        else:
            rows_crossed += free
            columns_crossed = min(
                max(int(travelled * abs(dx) + 1 - first_x), columns_crossed), columns_crossed + free - 1
            )
        free = widen_integer(grid.distances[row + step_y * rows_crossed, column + step_x * columns_crossed])
    return travelled * grid.cell_m


@portable
def add_grid_to_scan(grid: OccupancyGrid, beams: BeamTable, pose: Array, ranges: Array) -> None:
    """Lower `ranges`, (beam_count,), to the grid's solid cells as seen from `pose`. `NO_GRID` changes nothing."""
    if not len(grid.distances):
        return
    x, y, heading = compute_lidar_origin(beams, pose)
    cos, sin = math.cos(heading), math.sin(heading)
    for beam in range(len(ranges)):
        dx, dy = cos * beams.cos[beam] - sin * beams.sin[beam], sin * beams.cos[beam] + cos * beams.sin[beam]
        ranges[beam] = min(ranges[beam], cast_ray(grid, x, y, dx, dy, beams.range_max))
