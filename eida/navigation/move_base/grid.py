"""The cost grid for kernels, and footprint rasterisation on it."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.navigation.costmap import CELL_M, LETHAL_COST


class CostGrid(NamedTuple):
    """`costs`, (rows, columns), and the lowest corner of cell (0, 0) in the odometry's frame."""

    costs: Array
    x: float
    y: float


@kernel
def get_cell_index(grid: CostGrid, x: float, y: float) -> tuple[int, int]:
    """Return the column and row that contain a point. They may be off the grid."""
    return math.floor((x - grid.x) / CELL_M), math.floor((y - grid.y) / CELL_M)


@kernel
def is_on_grid(grid: CostGrid, column: int, row: int) -> bool:
    return 0 <= row < grid.costs.shape[0] and 0 <= column < grid.costs.shape[1]


@kernel
def _get_corner_cell(
    grid: CostGrid, x: float, y: float, cos: float, sin: float, corner: Array
) -> tuple[int, int]:
    return get_cell_index(grid, x + cos * corner[0] - sin * corner[1], y + sin * corner[0] + cos * corner[1])


@kernel
def allocate_outline_buffer(corners: Array) -> Array:
    """Allocate an array that holds the cells of the polygon `corners` at any pose."""
    return np.empty((len(corners) * (int(3 * np.abs(corners).max() / CELL_M) + 3), 2), np.int64)


@kernel
def rasterise_outline(grid: CostGrid, corners: Array, x: float, y: float, yaw: float, cells: Array) -> int:
    """Write the Bresenham lines between the corners to `cells`. Return the cell count, or 0 if off the grid."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    count = 0
    column, row = _get_corner_cell(grid, x, y, cos, sin, corners[-1])
    for index in range(len(corners)):
        end_column, end_row = _get_corner_cell(grid, x, y, cos, sin, corners[index])
        if not is_on_grid(grid, end_column, end_row):
            return 0
        column_distance, row_distance = abs(end_column - column), abs(end_row - row)
        column_step, row_step = 1 if end_column > column else -1, 1 if end_row > row else -1
        step_count = max(column_distance, row_distance)
        column_error = row_error = step_count // 2
        for _ in range(max(step_count, 1)):
            cells[count, 0], cells[count, 1] = column, row
            count += 1
            column_error, row_error = column_error + column_distance, row_error + row_distance
            if column_error >= step_count:
                column, column_error = column + column_step, column_error - step_count
            if row_error >= step_count:
                row, row_error = row + row_step, row_error - step_count
        column, row = end_column, end_row
    return count


@kernel
def compute_outline_cost(grid: CostGrid, corners: Array, x: float, y: float, yaw: float, cells: Array) -> int:
    """Return the highest cost under the outline; lethal off the grid. `cells` is a temporary buffer."""
    count = rasterise_outline(grid, corners, x, y, yaw, cells)
    max_cost = 0 if count else LETHAL_COST
    for index in range(count):
        max_cost = max(max_cost, int(grid.costs[cells[index, 1], cells[index, 0]]))
    return max_cost


@kernel
def clear_footprint(grid: CostGrid, corners: Array, pose: Array, layer: Array) -> None:
    """Set the cells of `layer`, which is shaped like the grid, to False on and inside the outline."""
    cells = allocate_outline_buffer(corners)
    count = rasterise_outline(grid, corners, pose[0], pose[1], pose[2], cells)
    first, last = np.full(len(layer), layer.shape[1]), np.full(len(layer), -1)
    for index in range(count):
        column, row = cells[index, 0], cells[index, 1]
        first[row], last[row] = min(first[row], column), max(last[row], column)
    for row in range(len(layer)):
        for column in range(first[row], last[row] + 1):
            layer[row, column] = False
