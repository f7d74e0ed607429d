"""A navigator under the route planner, without a safety layer."""

import numpy as np

from eida.geometry import Array
from eida.navigation.navigator import Navigator
from eida.navigation.route.planner import RoutePlanner
from eida.platforms import Platform
from eida.tracking.tracker import ObstacleTracker
from eida.worlds.grid import OccupancyGrid


def compute_navigator_command(
    navigator: Navigator, scan: Array, odometry_pose: Array, twist_body: Array, goal: Array, tracks: Array
) -> Array:
    """Return the navigator's command. One that uses tracks gets `tracks`, so that it runs no tracker of its own."""
    if command_with_tracks := getattr(navigator, "command_with_tracks", None):
        return command_with_tracks(scan, odometry_pose, twist_body, goal, tracks)
    return navigator.command(scan, odometry_pose, twist_body, goal)


class RoutedNavigator:
    """Drives `navigator` along a route through `prior_map`, or through a map that it builds if that is None."""

    def __init__(self, navigator: Navigator, platform: Platform, prior_map: OccupancyGrid | None) -> None:
        self._navigator, self.period_s = navigator, navigator.period_s
        self._planner, self._tracker = (
            RoutePlanner(platform, self.period_s, prior_map),
            ObstacleTracker(platform),
        )
        self._time_s, self._last_scan = 0.0, np.empty(0)

    def reset(self) -> None:
        self._navigator.reset()
        self._planner.reset()
        self._tracker.reset()
        self._time_s, self._last_scan = 0.0, np.empty(0)

    def command(
        self,
        scan: Array,
        odometry_pose: Array,
        twist_body: Array,
        goal_in_map: Array,
        odometry_in_map: Array | None = None,
    ) -> Array:
        """Return the next body twist, (3,), as `Navigator.command` does. It is zero while there is no route.

        Args:
            goal_in_map: `(x, y)` in the map frame.
            odometry_in_map: The localizer's pose of the odometry frame in the map frame; None if they are the same.
        """
        self._time_s += self.period_s
        # A lidar that is slower than the navigator repeats its scan, which would make obstacles appear to stop.
        if not np.array_equal(scan, self._last_scan, equal_nan=True):
            self._tracker.add_scan(self._time_s, scan, odometry_pose)
            self._last_scan = scan.copy()
        tracks = self._tracker.predict_tracks(self._time_s)
        self._planner.update(scan, odometry_pose, tracks, odometry_in_map)
        waypoint = self._planner.compute_waypoint(goal_in_map)
        if waypoint is None:
            return np.zeros(3)
        return compute_navigator_command(self._navigator, scan, odometry_pose, twist_body, waypoint, tracks)
