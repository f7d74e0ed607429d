"""The route planner's map and its time-sliced search, with positions in metres in the map frame."""

import math
from typing import Literal

import numpy as np

from eida.geometry import Array
from eida.navigation.route import astar
from eida.navigation.route.lidar_layer import apply_window, trace_scan
from eida.navigation.route.path_kernels import is_segment_clear, mark_route, straighten_path, write_penalties
from eida.navigation.route.tiles import (
    MAX_CLEARANCE,
    MAX_PROXIMITY,
    MAX_TILE_COUNT,
    PROXIMITY_PER_CELL,
    TILE_AREA,
    build_tile_map,
    get_clearance,
)
from eida.platforms import Platform
from eida.worlds.grid import NO_GRID, OccupancyGrid, get_cell_distance
from eida.worlds.lidar import build_beam_table, compute_lidar_origin

SearchStatus = Literal["running", "found", "unreachable", "map_full"]

_CELLS_PER_RADIUS, _MIN_CELL_M = 2.65, 0.07
# Scans are added up to this many cells away. With a prior map only the changes nearby matter.
_MAPPING_RANGE, _PRIOR_MAPPING_RANGE = 100, 55
# Clearances in inscribed radii: the robot does not fit below the first, and may not fit below the second.
_BLOCKED_CLEARANCE, _NARROW_CLEARANCE = 0.8, 1.2
# Costs per cell, of which open space has 1.
_WALL_COST, _NARROW_COST, _BLOCKED_COST, _UNOBSERVED_COST = 2.0, 150.0, 400.0, 1.0
# Above the cost of open space, or the search would expand every path of equal length.
_HEURISTIC_WEIGHT, _PRIOR_HEURISTIC_WEIGHT = 2.05, 1.05
_HEAP_SIZE = 1 << 20
_SEARCH_MARGIN, _UNBOUNDED = 20, 1 << 60
_NO_POINTS, _NO_DISCS = np.empty((0, 2)), np.empty((0, 4))


class RouteMap:
    """A prior map with the obstacles that the lidar has added and removed, or a map from the lidar alone.

    An obstacle from the lidar has a high but finite cost, which falls with its age. If such obstacles block every
    route, the search therefore crosses the thinnest and oldest one, and the rest of the map is kept.

    Attributes:
        cell_m: The side of a cell; 0.1 m for an inscribed radius of 0.265 m.
        max_area_m2: The area that scans and searches can cover before the map is full.
        path: The result of the last successful search, (point_count, 2).
    """

    def __init__(
        self, platform: Platform, prior_map: OccupancyGrid | None, clear_prior_map: bool = False
    ) -> None:
        self._prior_map, self._beams = prior_map or NO_GRID, build_beam_table(platform.lidar)
        self._has_prior, self._clears_prior = prior_map is not None, bool(clear_prior_map)
        self._radius_m = platform.planner.inscribed_radius
        self.cell_m = max(round(self._radius_m / _CELLS_PER_RADIUS, 3), _MIN_CELL_M)
        self.max_area_m2 = MAX_TILE_COUNT * TILE_AREA * self.cell_m**2
        self._origin = self._prior_map.origin_x, self._prior_map.origin_y
        radius = self._radius_m / self.cell_m
        self._blocked_proximity = int(MAX_PROXIMITY - PROXIMITY_PER_CELL * _BLOCKED_CLEARANCE * radius)
        self._costs = _build_cost_table(radius, self._blocked_proximity)
        self._mapping_range = _PRIOR_MAPPING_RANGE if self._has_prior else _MAPPING_RANGE
        self._window = np.zeros((2 * self._mapping_range + 5,) * 2, np.uint8)
        self._heap, self._search_id = np.zeros(_HEAP_SIZE, np.int64), 0
        self.path = _NO_POINTS
        self.clear()

    def clear(self) -> None:
        """Discard everything but the prior map. A running search must be restarted."""
        self._tile_map = build_tile_map(self._prior_map, self.cell_m)
        self._path_cells, self._discs = _NO_POINTS, _NO_DISCS
        # Without a prior map a search is limited to the bounding box of all scans and goals.
        self._bounds = (_UNBOUNDED, _UNBOUNDED, -_UNBOUNDED, -_UNBOUNDED)
        if self._has_prior:
            self._bounds = (-_UNBOUNDED, -_UNBOUNDED, _UNBOUNDED, _UNBOUNDED)

    def clear_path(self) -> None:
        """Remove the next search's preference for the last path."""
        mark_route(self._tile_map, self._path_cells, False)
        self._path_cells = _NO_POINTS

    def add_scan(self, scan: Array, pose: Array, time_s: float) -> None:
        """Add the ranges of the platform's beams, (beam_count,), from the body's `pose`."""
        x, y, heading = compute_lidar_origin(self._beams, pose)
        x, y = self._to_cell((x, y))
        first_x, first_y = math.floor(x) - len(self._window) // 2, math.floor(y) - len(self._window) // 2
        ranges = np.where(scan > 0, scan, np.nan).astype(float, copy=False)
        ranges[ranges == np.inf] = -self._beams.range_max
        trace_scan(
            ranges / self.cell_m,
            x - first_x,
            y - first_y,
            heading,
            self._beams.spacing,
            self._clears_prior,
            self._window,
        )
        apply_window(self._tile_map, self._window, first_x, first_y, time_s)
        self._extend_bounds(x, y, self._mapping_range)

    def get_clearance_m(self, point: Array) -> float:
        """Return the distance to the nearest obstacle as of the last search there, up to 9 cells."""
        return self.cell_m * get_clearance(self._tile_map, *self._to_cell(point))

    def is_segment_clear(self, start: Array, end: Array, clearance_m: float) -> bool:
        """Return whether the segment has `clearance_m`, except near `start`, where the robot may be beside a wall."""
        clearance = float(min(clearance_m / self.cell_m, MAX_CLEARANCE))
        return is_segment_clear(
            self._tile_map, *self._to_cell(start), *self._to_cell(end), clearance, clearance
        )

    def start_search(
        self, start: Array, goal: Array, tolerance_m: float, discs: Array, time_s: float
    ) -> None:
        """Start a search, which replaces the running one.

        Args:
            tolerance_m: How far from `goal` the path may end if `goal` is too near a wall of the prior map.
            discs: Areas to avoid, as rows of `(x, y, radius, cost at the centre)`. Open space has a cost of 1.
        """
        write_penalties(self._tile_map, self._discs, False)
        self._discs = np.column_stack(
            [(discs[:, :2] - self._origin) / self.cell_m, discs[:, 2] / self.cell_m, discs[:, 3]]
        )
        write_penalties(self._tile_map, self._discs, True)
        start_x, start_y, goal_x, goal_y = map(math.floor, (*self._to_cell(start), *self._to_cell(goal)))
        self._extend_bounds(start_x, start_y, _SEARCH_MARGIN)
        self._extend_bounds(goal_x, goal_y, _SEARCH_MARGIN)
        min_x, min_y, max_x, max_y = self._bounds
        self._search_id, self._heap[0] = self._search_id + 1, -1
        self._problem = astar.SearchProblem(
            self._search_id,
            start_x,
            start_y,
            goal_x,
            goal_y,
            self._compute_goal_radius_m(goal, tolerance_m) / self.cell_m,
            _NARROW_CLEARANCE * self._radius_m / self.cell_m,
            min_x,
            min_y,
            max_x,
            max_y,
            self._blocked_proximity,
            0.0 if self._has_prior else _UNOBSERVED_COST,
            _PRIOR_HEURISTIC_WEIGHT if self._has_prior else _HEURISTIC_WEIGHT,
            time_s,
        )

    def continue_search(self, expansion_budget: int) -> SearchStatus:
        """Expand up to `expansion_budget` cells, and set `path` if the search succeeds."""
        result = astar.expand_cells(self._tile_map, self._problem, self._costs, self._heap, expansion_budget)
        if result == astar.RUNNING:
            return "running"
        if result < 0:
            return "unreachable" if result == astar.UNREACHABLE else "map_full"
        cells = np.empty((astar.trace_path(self._tile_map, result, _NO_POINTS), 2))
        astar.trace_path(self._tile_map, result, cells)
        self.clear_path()
        self._path_cells = cells[::-1].copy()
        straighten_path(self._tile_map, self._path_cells)
        mark_route(self._tile_map, self._path_cells, True)
        self.path = self._origin + self._path_cells * self.cell_m
        return "found"

    def _to_cell(self, point: Array | tuple[float, float]) -> tuple[float, float]:
        return (float(point[0]) - self._origin[0]) / self.cell_m, (
            float(point[1]) - self._origin[1]
        ) / self.cell_m

    def _extend_bounds(self, x: float, y: float, margin: int) -> None:
        (min_x, min_y, max_x, max_y), x, y = self._bounds, int(x), int(y)
        self._bounds = (
            min(min_x, x - margin),
            min(min_y, y - margin),
            max(max_x, x + margin),
            max(max_y, y + margin),
        )

    def _compute_goal_radius_m(self, goal: Array, tolerance_m: float) -> float:
        """Return the radius at which a search ends. A larger one could end it on the wrong side of a wall."""
        if not self._has_prior:
            return 0.0
        clearance_m = (get_cell_distance(self._prior_map, *goal.tolist()) - 1) * self._prior_map.cell_m
        if clearance_m < 0:
            return float(tolerance_m)
        return max(_BLOCKED_CLEARANCE * self._radius_m + math.sqrt(2) * self.cell_m - clearance_m, 0.0)


def _build_cost_table(radius: float, blocked_proximity: int) -> Array:
    """Return the cost of a cell by its proximity, for an inscribed `radius` in cells."""
    proximities = np.arange(MAX_PROXIMITY + 1)
    clearances = (MAX_PROXIMITY - proximities) / PROXIMITY_PER_CELL
    narrowness = np.maximum(_NARROW_CLEARANCE - clearances / radius, 0) / (
        _NARROW_CLEARANCE - _BLOCKED_CLEARANCE
    )
    costs = 1 + _WALL_COST * (proximities / MAX_PROXIMITY) ** 2 + _NARROW_COST * narrowness**2
    return np.where(proximities > blocked_proximity, _BLOCKED_COST, costs)
