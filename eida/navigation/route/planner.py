"""The route planner: it keeps a map and a route to the goal, and gives a navigator a waypoint in each period."""

import math
from collections import deque

import numpy as np

from eida.geometry import Array
from eida.navigation.route.map_frame import MapFrame
from eida.navigation.route.route import Route
from eida.navigation.route.route_map import RouteMap
from eida.platforms import Platform
from eida.tracking.tracks import RADIUS, VX, VY, remove_moving_returns
from eida.worlds.grid import OccupancyGrid
from eida.worlds.lidar import build_beam_table

# While the robot waits for its first route the navigator does not run, which leaves more time for the search.
_EXPANSIONS_PER_STEP, _EXPANSIONS_WHILE_WAITING = 3500, 10_000
_SCAN_INTERVAL_S, _SEARCH_INTERVAL_S = 0.1, 0.5
# The route toward a more distant goal ends at this distance. With a prior map it only prevents an overflow.
_MAX_SEARCH_DISTANCE_M, _MAX_PRIOR_SEARCH_DISTANCE_M = 150.0, 1e6
# The lidar gets this long to find that an obstacle of the prior map has gone.
_UNREACHABLE_TIMEOUT_S = 3.0
_REFERENCE_RADIUS_M = 0.265
# A navigator finds a detour of up to this length by itself.
_MAX_LOCAL_DETOUR_M = 4.0
# A new route that is longer by this much is a detour.
_MIN_DETOUR_M = 2.0
_PERSON_CLEARANCE_M, _PERSON_COST, _MAX_PERSON_COUNT = 0.4, 8.0, 16
# If the route does not get this much shorter within the timeout, the narrowest point ahead gets a penalty.
_MIN_PROGRESS_M, _STALL_TIMEOUT_S, _STALL_RANGE_M = 0.5, 10.0, 2.0
_STALL_RADIUS_M, _STALL_COST, _MAX_STALL_COUNT = 0.6, 40.0, 32


class RoutePlanner:
    """Plans in the map frame, which is the odometry frame if there is no localizer.

    Call `update` and then `compute_waypoint` once per period. The search is repeated continuously with a fixed
    budget per period, so a period's cost depends on neither the map's size nor the route's length.

    Without a prior map and a localizer, odometry drift distorts the map. The waypoint is then the goal itself,
    until the route is a long detour or the navigator stops making progress.

    Args:
        goal_tolerance_m: How far from a goal inside an obstacle the route may end.
        clear_prior_map: Whether to remove the prior map's obstacles that the lidar sees through.

    Attributes:
        frame: The filtered transform between the map frame and the odometry frame.
        route: The current route, or None.
        remaining_m: The distance to the goal along the route, or in a straight line if it is not followed.
        detour_count: The number of positions at which the route to this goal has become much longer.
        failure_reason: Why there is no route to the goal, or None.
    """

    def __init__(
        self,
        platform: Platform,
        period_s: float,
        prior_map: OccupancyGrid | None = None,
        goal_tolerance_m: float = 1.0,
        clear_prior_map: bool = False,
    ) -> None:
        self._map, self._has_prior = RouteMap(platform, prior_map, clear_prior_map), prior_map is not None
        self._beams, self._radius_m = build_beam_table(platform.lidar), platform.planner.inscribed_radius
        self._period_s, self._tolerance_m = period_s, goal_tolerance_m
        self._scale = self._radius_m / _REFERENCE_RADIUS_M
        self.frame = MapFrame(period_s)
        self.reset()

    @property
    def detour_count(self) -> int:
        return len(self._detour_cells)

    @staticmethod
    def warm_up(platform: Platform, tracks: Array) -> None:
        """Compile every kernel by planning in an empty map. `tracks` must not be empty."""
        prior_map = OccupancyGrid(np.full((1, 1), 255, np.uint8), -10.0, -10.0, 20.0)
        planner = RoutePlanner(platform, _SEARCH_INTERVAL_S, prior_map)
        while planner.route is None and planner.failure_reason is None:
            planner.update(np.full(platform.lidar.beams, np.inf), np.zeros(3), tracks, None)
            planner.compute_waypoint(np.ones(2))
        planner._map.get_clearance_m(np.zeros(2))

    def reset(self) -> None:
        """Discard the goal's state, and all that the lidar and the localizer have added."""
        self._map.clear()
        self.frame.reset()
        self._time_s, self._next_scan_s, self._has_localizer = 0.0, 0.0, False
        self.reset_goal()

    def reset_goal(self) -> None:
        """Discard the state of the previous goal, and keep the map."""
        self._map.clear_path()
        self.route: Route | None = None
        self.failure_reason: str | None = None
        self.remaining_m, self._follows_route = math.inf, False
        self._is_searching, self._was_map_full = False, False
        self._next_search_s = self._goal_time_s = self._progress_time_s = self._time_s
        self._progress_remaining_m = math.inf
        self._stall_points: deque[Array] = deque(maxlen=_MAX_STALL_COUNT)
        self._detour_cells: set[tuple[float, ...]] = set()

    def update(self, scan: Array, odometry_pose: Array, tracks: Array, odometry_in_map: Array | None) -> None:
        """Add one period's sensor data.

        Args:
            scan: The ranges of the platform's beams, (beam_count,).
            tracks: As in `eida.tracking.tracks`, in the odometry frame.
            odometry_in_map: The localizer's pose of the odometry frame in the map frame, or None.
        """
        self._time_s += self._period_s
        if odometry_in_map is not None:
            self._has_localizer = True
            if self.frame.update(odometry_pose, odometry_in_map):
                # The earlier scans and the route belong to a pose that was wrong.
                self._map.clear()
                self.route, self._is_searching, self._goal_time_s = None, False, self._time_s
        pose = self.frame.pose_to_map(odometry_pose)
        self._position, self._tracks = pose[:2], tracks
        if self._time_s > self._next_scan_s:
            self._next_scan_s = self._time_s + _SCAN_INTERVAL_S - self._period_s / 2
            static_scan = (
                remove_moving_returns(scan, self._beams, odometry_pose, tracks) if len(tracks) else scan
            )
            self._map.add_scan(static_scan, pose, self._time_s)

    def compute_waypoint(self, goal: Array) -> Array | None:
        """Return the navigator's goal in the odometry frame, (2,), or None while the robot must wait for a route.

        Args:
            goal: `(x, y)` in the map frame. It may move a little between calls.
        """
        self._follows_route |= self._has_prior or self._has_localizer
        self._continue_search(goal)
        self.remaining_m = distance_m = math.dist(self._position, goal)
        if self.route is None:
            return None if self._follows_route else self.frame.to_odometry(goal)
        self.route.advance_index(self._position)
        is_detour = self.route.remaining_m > distance_m + _MAX_LOCAL_DETOUR_M * max(self._scale, 1)
        if not self._follows_route:
            if not (is_detour or self._detect_stall()):
                return self.frame.to_odometry(goal)
            self._follows_route = True
            self._record_detour()
        self.remaining_m = max(self.route.remaining_m, distance_m)
        if self._detect_stall():
            points = self.route.get_points_ahead(_STALL_RANGE_M * max(self._scale, 1))
            self._stall_points.append(min(points[len(points) // 5 :], key=self._map.get_clearance_m))
        return self.frame.to_odometry(
            self.route.select_waypoint(self._map, self._position, goal, self._scale)
        )

    def _continue_search(self, goal: Array) -> None:
        if not self._is_searching:
            if self._time_s < self._next_search_s:
                return
            self._start_search(goal)
            if self.route:  # Starting takes about as long as a period's expansions.
                return
        self._traveled_m += math.dist(self._position, self._last_position)
        self._last_position: Array = self._position
        is_waiting = self.route is None and self._follows_route
        status = self._map.continue_search(_EXPANSIONS_WHILE_WAITING if is_waiting else _EXPANSIONS_PER_STEP)
        self._is_searching = status == "running"
        if status == "found":
            self._adopt_path(goal)
        elif status == "map_full":
            if self._was_map_full:
                self.failure_reason = (
                    f"the search for a route exceeds its limit of {self._map.max_area_m2:,.0f} m²"
                )
            self._map.clear()
            self._was_map_full = True
        elif status == "unreachable" and self.route is None:  # noqa: SIM102
            if self._time_s - self._goal_time_s > _UNREACHABLE_TIMEOUT_S:
                self.failure_reason = (
                    f"the map has no route from ({self._position[0]:.2f}, {self._position[1]:.2f}) to the goal "
                    f"({goal[0]:.2f}, {goal[1]:.2f}) that is wide enough for the robot"
                )

    def _start_search(self, goal: Array) -> None:
        distance_m = math.dist(self._position, goal)
        max_distance_m = _MAX_PRIOR_SEARCH_DISTANCE_M if self._has_prior else _MAX_SEARCH_DISTANCE_M
        if distance_m > max_distance_m:
            goal = self._position + (goal - self._position) / distance_m * max_distance_m
        standing = self._tracks[~self._tracks[:, [VX, VY]].any(axis=1)]
        discs = [
            (
                *self.frame.to_map(track[:2]),
                track[RADIUS] + self._radius_m + _PERSON_CLEARANCE_M,
                _PERSON_COST,
            )
            for track in standing
        ]
        discs = sorted(discs, key=lambda disc: math.dist(disc[:2], self._position))[:_MAX_PERSON_COUNT]
        discs += [(*point, _STALL_RADIUS_M * self._scale, _STALL_COST) for point in self._stall_points]
        self._map.start_search(
            self._position, goal, self._tolerance_m, np.reshape(discs, (-1, 4)), self._time_s
        )
        self._next_search_s = self._time_s + _SEARCH_INTERVAL_S - self._period_s / 2
        self._is_searching, self._traveled_m, self._last_position = True, 0.0, self._position

    def _adopt_path(self, goal: Array) -> None:
        previous, self.route = self.route, Route(self._map.path, math.dist(self._map.path[-1], goal))
        # The path starts where the robot was when the search began.
        self.route.advance_index(self._position, self._traveled_m + self._map.cell_m)
        self.failure_reason, self._was_map_full = None, False
        if previous is None:
            self._progress_remaining_m, self._progress_time_s = math.inf, self._time_s
        if self._follows_route and previous and self.route.remaining_m > previous.remaining_m + _MIN_DETOUR_M:
            self._record_detour()

    def _record_detour(self) -> None:
        # A set, so that a robot that alternates between two routes does not count as exploring.
        self._detour_cells.add(tuple(np.floor(self._position / _MIN_DETOUR_M).tolist()))
        self._progress_remaining_m = math.inf

    def _detect_stall(self) -> bool:
        """Return True once per `_STALL_TIMEOUT_S` without progress."""
        is_stalled = self._time_s - self._progress_time_s > _STALL_TIMEOUT_S
        if is_stalled or self.remaining_m < self._progress_remaining_m - _MIN_PROGRESS_M:
            self._progress_remaining_m, self._progress_time_s = self.remaining_m, self._time_s
        return is_stalled
