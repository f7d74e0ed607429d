"""The global planner of every guided navigator: Navfn on a costmap built from the scans."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.navigation import navfn
from eida.navigation.costmap import CELL_M, Costmap
from eida.platforms import Platform
from eida.tracking.tracks import NO_TRACKS, remove_moving_returns
from eida.worlds.lidar import build_beam_table

MAP_MARGIN_M = 4.5
# A start or goal in the inflated zone is replaced by a free cell within this radius.
FREE_CELL_SEARCH_RADIUS = round(0.4 / CELL_M)
# The map covers a goal within the maximum distance. Otherwise it extends to a waypoint beyond sensor range.
_MAX_DISTANCE_M, _MAX_DISTANCE_PER_RADIUS, _WAYPOINT_M = 13.0, 49.0, 8.0
_GOAL_MARGIN_M, _ROBOT_MARGIN_M = 1.0, 1.5
_MIN_WAYPOINT_COSINE = 0.7
_CORRIDOR_CELLS = round(0.3 / CELL_M)
_DEVIATION_COST = 8  # Navfn's traversal cost is then 56 per cell instead of 50.
_PERSON_CLEARANCE_M, _PERSON_COST_SLOPE = 0.45, 500


def plan_free_path(
    costmap: Costmap, position: Array, goal: Array, last_path: Array | None = None, tracks: Array = NO_TRACKS
) -> Array | None:
    """Return Navfn's path between the free cells nearest to `position` and `goal`, (point_count, 2), in metres.

    Deviating from `last_path` is penalised, or the path would alternate between the two sides of an obstacle.
    So is passing close to a standing person of `tracks`.
    """
    costs = costmap.compute_costs()
    if last_path is not None:
        costs = _penalise_deviation(costs, costmap.to_cells(last_path))
    for x, y, vx, vy, radius in tracks:
        if not (vx or vy):
            radius_m = radius + costmap.inscribed_radius + _PERSON_CLEARANCE_M
            _penalise_disc(costs, costmap.to_cells(np.array([x, y])), radius_m / CELL_M)
    start, end = (find_nearest_free_cell(costmap, costs, point) for point in (position, goal))
    cells = None if min(start + end) < 0 else navfn.plan_path(costs, start, end)
    return None if cells is None else costmap.to_metres(cells)


@kernel
def _penalise_deviation(costs: Array, path_cells: Array) -> Array:
    penalised = np.maximum(costs, np.uint8(_DEVIATION_COST))
    for x, y in path_cells[::4]:
        rows = slice(max(int(y) - _CORRIDOR_CELLS, 0), int(y) + _CORRIDOR_CELLS + 2)
        columns = slice(max(int(x) - _CORRIDOR_CELLS, 0), int(x) + _CORRIDOR_CELLS + 2)
        penalised[rows, columns] = costs[rows, columns]
    return penalised


@kernel
def _penalise_disc(costs: Array, center: Array, radius: float) -> None:
    for row in range(max(int(center[1] - radius), 0), min(int(center[1] + radius) + 1, costs.shape[0])):
        for column in range(
            max(int(center[0] - radius), 0), min(int(center[0] + radius) + 1, costs.shape[1])
        ):
            depth = 1 - math.hypot(column - center[0], row - center[1]) / radius
            costs[row, column] = max(
                costs[row, column], min(_PERSON_COST_SLOPE * depth, navfn.BLOCKED_COST - 1)
            )


def find_nearest_free_cell(costmap: Costmap, costs: Array, point: Array) -> tuple[int, int]:
    x, y = costmap.to_cells(point)
    return navfn.find_nearest_cell_below(costs, navfn.BLOCKED_COST, x, y, FREE_CELL_SEARCH_RADIUS)


class GlobalPlanner:
    """Replans on every scan. Poses, goals and paths are in the odometry frame.

    The map is a rolling window, so the planning time does not depend on the distance to the goal.
    """

    def __init__(self, platform: Platform) -> None:
        self._settings = platform.planner
        self._beams = build_beam_table(platform.lidar)
        # This exceeds the goal distance of every generated world, which is scaled to the robot.
        self._max_distance_m = max(
            _MAX_DISTANCE_M, _MAX_DISTANCE_PER_RADIUS * platform.planner.inscribed_radius
        )
        self.reset()

    def reset(self) -> None:
        self._costmap: Costmap | None = None
        self._path: Array | None = None
        self._waypoint = np.zeros(2)

    def plan_path(self, scan: Array, pose: Array, goal: Array, tracks: Array = NO_TRACKS) -> Array | None:
        """Return the path to `goal`, (point_count, 2), or None if `scan` alone blocks every path.

        If `goal` is off the map, the path ends at a waypoint on the straight line to it. Returns on moving `tracks`
        are left out of the map.
        """
        scan = remove_moving_returns(scan, self._beams, pose, tracks) if len(tracks) else scan
        position = pose[:2]
        if self._costmap is not None:
            if self._needs_new_map(self._costmap, position, goal):
                self._costmap = _copy_obstacles(self._costmap, self._create_map(position, goal))
            self._costmap.add_scan(self._beams, pose, scan)
            self._path = plan_free_path(
                self._costmap, position, self._select_target(self._costmap, goal), self._path, tracks
            )
        if self._path is None:
            # Odometry drift smears old obstacles across gaps, so a map with no path is reset.
            self._costmap = self._create_map(position, goal)
            self._costmap.add_scan(self._beams, pose, scan)
            self._path = plan_free_path(
                self._costmap, position, self._select_target(self._costmap, goal), None, tracks
            )
        return self._path

    def _create_map(self, position: Array, goal: Array) -> Costmap:
        distance_m = math.dist(position, goal)
        is_far = distance_m > self._max_distance_m
        self._waypoint = position + (goal - position) * _WAYPOINT_M / distance_m if is_far else goal.copy()
        return Costmap(self._settings, np.stack([position, self._waypoint]), MAP_MARGIN_M)

    def _select_target(self, costmap: Costmap, goal: Array) -> Array:
        return goal if _compute_edge_distance_m(costmap, goal) > _GOAL_MARGIN_M else self._waypoint

    def _needs_new_map(self, costmap: Costmap, position: Array, goal: Array) -> bool:
        if _compute_edge_distance_m(costmap, position) < _ROBOT_MARGIN_M:
            return True
        if _compute_edge_distance_m(costmap, goal) > _GOAL_MARGIN_M:
            return False
        if math.dist(position, goal) <= self._max_distance_m:
            return True
        to_waypoint, to_goal = self._waypoint - position, goal - position
        is_misaligned = to_waypoint @ to_goal < _MIN_WAYPOINT_COSINE * np.hypot(*to_waypoint) * np.hypot(
            *to_goal
        )
        return bool(is_misaligned or np.hypot(*to_waypoint) < _WAYPOINT_M / 2)


def _compute_edge_distance_m(costmap: Costmap, point: Array) -> float:
    """Return the distance from `point` to the map's edge; negative outside the map."""
    cells = costmap.to_cells(point)
    return CELL_M * min(*cells, *(costmap.occupied.shape[::-1] - cells))


def _copy_obstacles(source: Costmap, destination: Costmap) -> Costmap:
    # Aligned cells are copied without rounding, which would otherwise accumulate from window to window.
    destination.origin = source.to_metres(np.rint(source.to_cells(destination.origin)))
    obstacles = source.to_metres(np.argwhere(source.occupied)[:, ::-1])
    cells = np.rint(destination.to_cells(obstacles)).astype(int)
    columns, rows = cells[((cells >= 0) & (cells < destination.occupied.shape[::-1])).all(axis=1)].T
    destination.occupied[rows, columns] = True
    return destination
