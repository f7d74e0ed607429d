"""The shortest route through a grid that keeps clear of walls. The work is local to the route."""

import math

import numpy as np
from scipy import ndimage

from eida.evaluation.routes.clearance import (
    ClearanceWindow,
    compute_clearance_limits,
    compute_clearance_window,
)
from eida.geometry import Array
from eida.navigation.navfn import BLOCKED_COST, plan_path
from eida.platforms import Platform
from eida.worlds.grid import OccupancyGrid

_POINT_SPACING_M = 0.2
_NARROW_COST = 125  # Three times the cost of travel at the preferred clearance.


def plan_route(grid: OccupancyGrid, platform: Platform, start: Array, goal: Array) -> Array | None:
    """Return the route from `start` to `goal`, (point_count, 2), or None if the footprint fits through no gap.

    It keeps the largest of the platform's `ClearanceLimits` at which the two are connected.
    """
    limits, start = compute_clearance_limits(platform, grid.cell_m), start[:2]
    for clearance_mm in dict.fromkeys((limits.preferred, limits.inscribed, limits.minimum)):
        if (route := _plan_at_clearance(grid, platform, start, goal, clearance_mm)) is not None:
            return route
    return None


def _plan_at_clearance(
    grid: OccupancyGrid, platform: Platform, start: Array, goal: Array, clearance_mm: int
) -> Array | None:
    max_length_m = 1.3 * math.dist(start, goal) + 4
    while True:
        window = compute_route_window(grid, platform, start, goal, max_length_m)
        costs = compute_costs(window, clearance_mm, start, goal)
        regions, start_region, goal_region = label_regions(window, costs, start, goal)
        if start_region == goal_region:
            cells = plan_path(costs, window.find_cell(start), window.find_cell(goal))
            if cells is None:
                return None
            route = resample_route(np.vstack([start, window.compute_positions(cells[1:-1]), goal]))
            if (length_m := measure_route_length(route)) <= max_length_m:
                return route
            max_length_m = 1.05 * length_m  # A shorter route may leave the window.
            continue
        is_free = window.clearances >= window.limits.minimum
        edges = [(regions[1], is_free[0]), (regions[-2], is_free[-1])]
        edges += [(regions[:, 1], is_free[:, 0]), (regions[:, -2], is_free[:, -1])]
        open_regions = np.concatenate([labels[is_open] for labels, is_open in edges])
        if start_region not in open_regions or goal_region not in open_regions:
            return None
        max_length_m *= 2


def compute_route_window(
    grid: OccupancyGrid, platform: Platform, start: Array, goal: Array, max_length_m: float
) -> ClearanceWindow:
    """Return the bounding box of the ellipse that contains every route of at most `max_length_m`."""
    half_size_m = np.sqrt(max_length_m**2 - (goal - start)[::-1] ** 2) / 2
    return compute_clearance_window(grid, platform, (start + goal) / 2, half_size_m)


def compute_costs(window: ClearanceWindow, clearance_mm: int, *endpoints: Array) -> Array:
    """Return Navfn's costs, blocked below `clearance_mm` except around `endpoints`, which may be near a wall."""
    clearances, limits = window.clearances, window.limits
    costs = np.zeros(clearances.shape, np.uint8)
    costs[clearances < limits.preferred] = _NARROW_COST
    costs[clearances < clearance_mm] = BLOCKED_COST
    for position in endpoints:
        square = window.select_square(position, limits.preferred / 1000)
        is_passable = clearances[square] >= min(clearances[window.find_cell(position)[::-1]], limits.minimum)
        costs[square][is_passable & (costs[square] == BLOCKED_COST)] = BLOCKED_COST - 1
    costs[0] = costs[-1] = costs[:, 0] = costs[:, -1] = BLOCKED_COST
    return costs


def label_regions(window: ClearanceWindow, costs: Array, start: Array, goal: Array) -> tuple[Array, int, int]:
    """Return the connected regions of `costs`, and the labels of those that contain `start` and `goal`."""
    regions, _ = ndimage.label(costs < BLOCKED_COST)
    return regions, regions[window.find_cell(start)[::-1]], regions[window.find_cell(goal)[::-1]]


def compute_arc_lengths(route: Array) -> Array:
    """Return the distance along `route` to each of its points, (point_count,)."""
    return np.concatenate([[0], np.hypot(*np.diff(route, axis=0).T).cumsum()])


def measure_route_length(route: Array) -> float:
    return float(compute_arc_lengths(route)[-1])


def resample_route(route: Array) -> Array:
    """Return evenly spaced points. This also removes the steps between cells, which would add to the length."""
    arc_lengths = compute_arc_lengths(route)
    samples = np.linspace(0, arc_lengths[-1], int(arc_lengths[-1] / _POINT_SPACING_M) + 2)
    return np.column_stack([np.interp(samples, arc_lengths, coordinates) for coordinates in route.T])
