"""Navfn: wavefront propagation over a costmap, and gradient descent. Positions are `(x, y)` in cells."""

import math

import numpy as np

from eida.compute.kernels import kernel, portable
from eida.geometry import Array

BLOCKED_COST = 253
NEUTRAL_COST = 50.0
_TRAVERSAL_COSTS = np.minimum(253, np.floor(NEUTRAL_COST + 0.8 * np.arange(256))).astype(np.float32)
# A cell exceeds its lowest neighbour by more than this, so the order within a bucket hardly matters.
_BUCKET_WIDTH = 35.0
_BUCKET_COUNT = 16


@kernel
def propagate_potential(costs: Array, source: tuple[int, int], stop_at: tuple[int, int] = (0, 0)) -> Array:
    """Return the cost of travel from `source` to each cell, (rows, columns); infinite where unreached.

    Args:
        costs: The costmap, (rows, columns). Its border and costs from `BLOCKED_COST` up are impassable.
        source: The initial cell, inside the border.
        stop_at: Propagation ends once it has passed this cell; by default it covers the map.
    """
    rows, columns = costs.shape
    flat_costs = costs.ravel()
    potential = np.full(rows * columns, np.inf, np.float32)
    closed = costs >= BLOCKED_COST
    closed[0] = closed[-1] = closed[:, 0] = closed[:, -1] = True
    settled = closed.ravel()
    # Dijkstra's order without a heap: a ring of buckets, each a narrow band of potential.
    buckets = np.empty((_BUCKET_COUNT, rows * columns), np.uint32)
    sizes = np.zeros(_BUCKET_COUNT, np.int64)
    source_cell, stop_cell = source[1] * columns + source[0], stop_at[1] * columns + stop_at[0]
    potential[source_cell], buckets[0, 0], sizes[0], settled[source_cell] = 0, source_cell, 1, False
    band = 0
    while sizes.any() and band * _BUCKET_WIDTH < potential[stop_cell] + 2 * NEUTRAL_COST:
        bucket = band % _BUCKET_COUNT
        for entry in range(sizes[bucket]):
            cell = int(buckets[bucket, entry])
            if settled[cell]:
                continue
            settled[cell] = True
            for neighbour in (cell - 1, cell + 1, cell - columns, cell + columns):
                if settled[neighbour]:
                    continue
                old_potential = potential[neighbour]
                new_potential = _compute_cell_potential(
                    potential, neighbour, columns, _TRAVERSAL_COSTS[flat_costs[neighbour]]
                )
                if new_potential < old_potential:
                    potential[neighbour] = new_potential
                    next_band = max(int(new_potential / _BUCKET_WIDTH), band + 1)
                    if old_potential >= (next_band + 1) * _BUCKET_WIDTH:
                        buckets[next_band % _BUCKET_COUNT, sizes[next_band % _BUCKET_COUNT]] = neighbour
                        sizes[next_band % _BUCKET_COUNT] += 1
        sizes[bucket] = 0
        band += 1
    return potential.reshape(rows, columns)


@kernel
def _compute_cell_potential(potential: Array, cell: int, columns: int, traversal_cost: float) -> float:
    """Return the potential of `cell` from its two lowest neighbours, by Navfn's quadratic approximation."""
    horizontal = min(potential[cell - 1], potential[cell + 1])
    vertical = min(potential[cell - columns], potential[cell + columns])
    difference = abs(horizontal - vertical) / traversal_cost
    fraction = 1.0 if difference >= 1 else 0.7040 + difference * (0.5307 - 0.2301 * difference)
    return min(horizontal, vertical) + traversal_cost * fraction


@portable
def descend_potential(potential: Array, start: tuple[int, int], path: Array) -> int:
    """Descend the potential from `start`, a reached cell, in half-cell steps.

    Writes `path`, (point_count, 2), until it is full or reaches the source, and returns the number of points.
    """
    # As in ROS, the gradient's reference cell moves only once the path is a whole cell from it.
    column, row = start
    dx = dy = 0.0
    for count in range(len(path)):
        x, y = column + dx, row + dy
        if potential[int(y + 0.5), int(x + 0.5)] == 0:
            path[count, 0], path[count, 1] = int(x + 0.5), int(y + 0.5)
            return count + 1
        path[count, 0], path[count, 1] = x, y
        is_oscillating = count >= 2 and abs(x - path[count - 2, 0]) + abs(y - path[count - 2, 1]) < 0.1
        lowest_column, lowest_row, all_reached = _find_lowest_neighbour(potential, column, row)
        gradient_x, gradient_y = (
            _interpolate_gradient(potential, column, row, dx, dy) if all_reached else (0.0, 0.0)
        )
        gradient_norm = math.sqrt(gradient_x * gradient_x + gradient_y * gradient_y)
        if is_oscillating or gradient_norm == 0:
            column, row, dx, dy = lowest_column, lowest_row, 0.0, 0.0
        else:
            dx, dy = dx - 0.5 * gradient_x / gradient_norm, dy - 0.5 * gradient_y / gradient_norm
            column, row, dx, dy = column + int(dx), row + int(dy), dx - int(dx), dy - int(dy)
    return len(path)


@portable
def _find_lowest_neighbour(potential: Array, column: int, row: int) -> tuple[int, int, bool]:
    """Return the lowest cell of the 3 × 3 neighbourhood, and whether all nine have a finite potential."""
    lowest_column, lowest_row, lowest, highest = column, row, np.inf, 0.0
    for y in range(row - 1, row + 2):
        for x in range(column - 1, column + 2):
            highest = max(highest, potential[y, x])
            if potential[y, x] < lowest:
                lowest_column, lowest_row, lowest = x, y, potential[y, x]
    return lowest_column, lowest_row, highest < np.inf


@portable
def _interpolate_gradient(
    potential: Array, column: int, row: int, dx: float, dy: float
) -> tuple[float, float]:
    """Interpolate the unit gradients of four cells bilinearly, at the offset `(dx, dy)` from the first."""
    gradient_x = gradient_y = 0.0
    for y, weight_y in ((row, 1 - dy), (row + 1, dy)):
        for x, weight_x in ((column, 1 - dx), (column + 1, dx)):
            center = potential[y, x]
            slope_x = _replace_infinite(potential[y, x + 1], center) - _replace_infinite(
                potential[y, x - 1], center
            )
            slope_y = _replace_infinite(potential[y + 1, x], center) - _replace_infinite(
                potential[y - 1, x], center
            )
            weight = weight_x * weight_y / math.sqrt(slope_x * slope_x + slope_y * slope_y + 1e-12)
            gradient_x, gradient_y = gradient_x + weight * slope_x, gradient_y + weight * slope_y
    return gradient_x, gradient_y


@portable
def _replace_infinite(value: float, fallback: float) -> float:
    return value if value < np.inf else fallback


@portable
def find_nearest_cell_below(
    grid: Array, limit: float, x: float, y: float, search_radius: int
) -> tuple[int, int]:
    """Return the nearest interior cell within `search_radius` cells with a value below `limit`, or (−1, −1)."""
    column, row = round(x), round(y)
    best, best_squared = (-1, -1), np.inf
    for span in (0, search_radius):
        for near_y in range(max(row - span, 1), min(row + span + 1, grid.shape[0] - 1)):
            for near_x in range(max(column - span, 1), min(column + span + 1, grid.shape[1] - 1)):
                distance_squared = (near_x - x) ** 2 + (near_y - y) ** 2
                if grid[near_y, near_x] < limit and distance_squared < best_squared:
                    best, best_squared = (near_x, near_y), distance_squared
        if best[0] >= 0:
            break
    return best


def plan_path(costs: Array, robot: tuple[int, int], goal: tuple[int, int]) -> Array | None:
    """Return the path from `robot` to `goal`, (point_count, 2), or None if there is none."""
    potential = propagate_potential(costs, robot, goal)
    cost_to_goal = potential[goal[1], goal[0]]
    if cost_to_goal == np.inf:
        return None
    path = np.empty((int(4 * cost_to_goal / NEUTRAL_COST) + 2, 2))
    count = descend_potential(potential, goal, path)
    return path[:count][::-1] if count < len(path) else None
