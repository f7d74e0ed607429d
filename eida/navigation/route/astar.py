"""A* on the tile map, which stops after a budget of expansions and resumes later. Lengths and costs are in cells."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import portable
from eida.geometry import Array
from eida.navigation.route.clearance import update_clearances
from eida.navigation.route.tiles import TILE_AREA, TILE_BITS, TILE_SIDE, TileMap, allocate_cell, find_cell

# The results of `expand_cells` other than a cell's index.
RUNNING, UNREACHABLE, MAP_FULL = -1, -2, -3
# A heap entry is the estimated total cost in fixed point, followed by the cell's index. Entry 0 is the heap's size.
_INDEX_BITS, _COST_RESOLUTION = 24, 64
_DIRECTIONS_X, _DIRECTIONS_Y = np.array([1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 1, 0, -1, 1, 1, -1, -1])
_NO_PARENT = 8
_DIAGONAL = math.sqrt(2)
# Computing a tile's clearances takes about as long as this many expansions.
_TILE_UPDATE_EXPANSIONS = 500
# Hysteresis: the cells of the previous route cost less.
_ROUTE_COST_FACTOR = 0.85
# An obstacle that the lidar has not confirmed for a long time may have gone.
_MIN_AGE_FACTOR, _AGE_TIME_CONSTANT_S = 0.3, 60.0
_MAX_ESCAPE_DISTANCE, _MAX_GOAL_AREA_COST = 10, 3.0


class SearchProblem(NamedTuple):
    """The inputs of one search.

    Attributes:
        goal_radius: The search ends at a cell within this distance of the goal.
        goal_area_radius: Within this distance of the goal, cells are cheap whatever their clearance.
        min_x, min_y, max_x, max_y: The inclusive bounds of the search.
        blocked_proximity: The robot does not fit in a cell whose proximity exceeds this. Such a cell is impassable
            if the prior map causes it, and expensive if the lidar does.
        unobserved_cost: The extra cost of a cell that the lidar has not observed.
        heuristic_weight: The estimated cost per cell of the distance to the goal.
    """

    search_id: int
    start_x: int
    start_y: int
    goal_x: int
    goal_y: int
    goal_radius: float
    goal_area_radius: float
    min_x: int
    min_y: int
    max_x: int
    max_y: int
    blocked_proximity: int
    unobserved_cost: float
    heuristic_weight: float
    time_s: float


@portable
def expand_cells(tile_map: TileMap, problem: SearchProblem, costs: Array, heap: Array, budget: int) -> int:
    """Continue the search, or start it if `heap[0]` is negative. Return the final cell's index or a status.

    Args:
        costs: The cost of crossing a cell, by its proximity.
    """
    cells, tiles = tile_map.cells, tile_map.tiles
    if heap[0] < 0:
        index = allocate_cell(tile_map, problem.start_x, problem.start_y)
        if index < TILE_AREA:
            return MAP_FULL
        budget -= _prepare_tile(tile_map, index // TILE_AREA, problem.search_id)
        start = cells[index]
        start.search_id, start.is_closed = problem.search_id, False
        start.path_cost, start.parent_direction = 0.0, _NO_PARENT
        heap[0], heap[1] = 1, index
    while budget > 0:
        if heap[0] == 0:
            return UNREACHABLE
        index = _pop_entry(heap) & ((1 << _INDEX_BITS) - 1)
        cell = cells[index]
        if cell.is_closed:
            continue
        cell.is_closed, budget = True, budget - 1
        tile_index = index // TILE_AREA
        x = tiles[tile_index].x + (index & (TILE_SIDE - 1))
        y = tiles[tile_index].y + ((index >> TILE_BITS) & (TILE_SIDE - 1))
        if (x - problem.goal_x) ** 2 + (y - problem.goal_y) ** 2 <= problem.goal_radius**2:
            return index
        can_escape = max(abs(x - problem.start_x), abs(y - problem.start_y)) < _MAX_ESCAPE_DISTANCE
        for direction in range(8):
            next_x, next_y = x + _DIRECTIONS_X[direction], y + _DIRECTIONS_Y[direction]
            if not (problem.min_x <= next_x <= problem.max_x and problem.min_y <= next_y <= problem.max_y):
                continue
            next_index = find_cell(tile_map.table, next_x, next_y)
            if next_index // TILE_AREA != tile_index:
                next_index = allocate_cell(tile_map, next_x, next_y)
                if next_index < TILE_AREA:
                    return MAP_FULL
                budget -= _prepare_tile(tile_map, next_index // TILE_AREA, problem.search_id)
            neighbour = cells[next_index]
            is_reached = neighbour.search_id == problem.search_id
            if is_reached and neighbour.is_closed:
                continue
            # The localizer may put the robot too near a wall. From there it may only move away from the wall.
            if neighbour.prior_proximity > problem.blocked_proximity and not (
                can_escape and neighbour.prior_proximity <= cell.prior_proximity
            ):
                continue
            cost = costs[neighbour.proximity]
            if neighbour.proximity > problem.blocked_proximity:
                age_s = max(problem.time_s - tiles[next_index // TILE_AREA].hit_time_s, 0.0)
                cost *= _MIN_AGE_FACTOR + (1 - _MIN_AGE_FACTOR) / (1 + age_s / _AGE_TIME_CONSTANT_S)
            cost += neighbour.penalty + (problem.unobserved_cost if neighbour.log_odds == 0 else 0.0)
            dx, dy = abs(next_x - problem.goal_x), abs(next_y - problem.goal_y)
            distance = max(dx, dy) + (_DIAGONAL - 1) * min(dx, dy)
            if distance < problem.goal_area_radius:
                cost = min(cost, _MAX_GOAL_AREA_COST)
            cost *= (_ROUTE_COST_FACTOR if neighbour.is_on_route else 1.0) * (
                _DIAGONAL if direction > 3 else 1.0
            )
            path_cost = np.float32(cell.path_cost + cost)
            if (not is_reached or path_cost < neighbour.path_cost) and heap[0] < len(heap) - 1:
                neighbour.search_id, neighbour.is_closed = problem.search_id, False
                neighbour.path_cost, neighbour.parent_direction = path_cost, direction
                priority = int(_COST_RESOLUTION * (path_cost + problem.heuristic_weight * distance))
                _push_entry(heap, priority << _INDEX_BITS | next_index)
    return RUNNING


@portable
def trace_path(tile_map: TileMap, index: int, path: Array) -> int:
    """Write the cell centres from the final cell `index` back to the start to `path`, as far as they fit.

    Returns:
        The number of points of the whole path.
    """
    tile = tile_map.tiles[index // TILE_AREA]
    x, y = tile.x + (index & (TILE_SIDE - 1)), tile.y + ((index >> TILE_BITS) & (TILE_SIDE - 1))
    point_count = 0
    while True:
        if point_count < len(path):
            path[point_count, 0], path[point_count, 1] = x + 0.5, y + 0.5
        point_count += 1
        direction = tile_map.cells[find_cell(tile_map.table, x, y)].parent_direction
        if direction == _NO_PARENT:
            return point_count
        x, y = x - _DIRECTIONS_X[direction], y - _DIRECTIONS_Y[direction]


@portable
def _prepare_tile(tile_map: TileMap, tile_index: int, search_id: int) -> int:
    """Update a stale tile at most once per search, and return the work in expansions."""
    tile = tile_map.tiles[tile_index]
    needs_update = tile.is_stale and tile.search_id != search_id
    tile.search_id = search_id
    if needs_update:
        update_clearances(tile_map, tile_index)
    return _TILE_UPDATE_EXPANSIONS if needs_update else 0


@portable
def _push_entry(heap: Array, entry: int) -> None:
    heap[0] += 1
    index = heap[0]
    while index > 1 and heap[index >> 1] > entry:
        heap[index] = heap[index >> 1]
        index >>= 1
    heap[index] = entry


@portable
def _pop_entry(heap: Array) -> int:
    lowest, entry, size = heap[1], heap[heap[0]], heap[0] - 1
    heap[0], index = size, 1
    while 2 * index <= size:
        child = 2 * index + (2 * index < size and heap[2 * index + 1] < heap[2 * index])
        if heap[child] >= entry:
            break
        heap[index] = heap[child]
        index = child
    heap[index] = entry
    return lowest
