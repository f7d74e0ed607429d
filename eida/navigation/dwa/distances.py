"""Grid distances to the plan and to its end, around cells that the robot's centre cannot cross."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.navigation.costmap import CELL_M
from eida.navigation.move_base.grid import CostGrid, clear_footprint, get_cell_index, is_on_grid
from eida.navigation.navfn import BLOCKED_COST


class DistanceMaps(NamedTuple):
    """Four-connected distances in cells, (rows, columns); infinite where unreachable."""

    to_path: Array
    to_goal: Array


def compute_distance_maps(plan: Array, grid: CostGrid, corners: Array, pose: Array) -> DistanceMaps:
    """Compute both maps. The goal is the plan's last cell on the grid; `to_path` may cross the footprint."""
    cells = _rasterise_plan(grid, plan)
    blocked = grid.costs >= BLOCKED_COST
    to_goal = _propagate_distances(blocked, cells[-1:])
    clear_footprint(grid, corners, pose, blocked)
    return DistanceMaps(_propagate_distances(blocked, cells), to_goal)


@kernel
def _rasterise_plan(grid: CostGrid, plan: Array) -> Array:
    """Return the cells of the plan's first segment on the grid, (count, 2), sampled at most a cell apart."""
    cells: list[tuple[int, int]] = [(0, 0)][:0]
    for index in range(len(plan)):
        previous = max(index - 1, 0)
        dx, dy = plan[index, 0] - plan[previous, 0], plan[index, 1] - plan[previous, 1]
        sample_count = max(math.ceil(math.hypot(dx, dy) / CELL_M - 1e-6), 1)
        for sample in range(sample_count - 1, -1, -1):
            column, row = get_cell_index(
                grid, plan[index, 0] - dx * sample / sample_count, plan[index, 1] - dy * sample / sample_count
            )
            if is_on_grid(grid, column, row):
                cells.append((column, row))
            elif cells:
                return np.array(cells)
    return np.array(cells)


@kernel
def _propagate_distances(blocked: Array, sources: Array) -> Array:
    """Run a breadth-first search from `sources`. A blocked border replaces bounds checks."""
    rows, columns = blocked.shape[0] + 2, blocked.shape[1] + 2
    visited = np.ones(rows * columns, np.bool_)
    for row in range(rows - 2):
        for column in range(columns - 2):
            visited[(row + 1) * columns + column + 1] = blocked[row, column]
    distances = np.full(rows * columns, np.inf, np.float32)
    queue = np.empty(rows * columns + len(sources), np.uint32)
    for index in range(len(sources)):
        cell = (sources[index, 1] + 1) * columns + sources[index, 0] + 1
        queue[index], visited[cell], distances[cell] = cell, True, 0
    head, tail = 0, len(sources)
    while head < tail:
        cell = int(queue[head])
        head += 1
        for neighbour in (cell - 1, cell + 1, cell - columns, cell + columns):
            if not visited[neighbour]:
                queue[tail], visited[neighbour], distances[neighbour] = neighbour, True, distances[cell] + 1
                tail += 1
    return distances.reshape(rows, columns)[1:-1, 1:-1]
