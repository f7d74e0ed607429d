"""A planned route, the robot's progress along it, and the waypoint ahead."""

import numpy as np

from eida.geometry import Array
from eida.navigation.route.route_map import RouteMap

# The waypoint is the furthest of these distances along the route to which a straight line has the given clearance.
# Far ahead it needs open space. Around a corner it stays near, or the navigator could take an unobserved shortcut.
_LOOKAHEADS_M = ((8.0, 0.75), (6.0, 0.75), (4.5, 0.6), (3.0, 0.1), (2.5, 0.1))
_MIN_LOOKAHEAD_M = 2.0
_ADVANCE_RANGE_M = 1.0


class Route:
    """A path in the map frame, (point_count, 2), with the index of the point nearest to the robot.

    Args:
        extra_length_m: The distance from the path's end to the goal.
    """

    def __init__(self, points: Array, extra_length_m: float) -> None:
        self.points, self._extra_length_m, self._index = points, extra_length_m, 0
        self._arc_lengths_m = np.append(0.0, np.hypot(*np.diff(points, axis=0).T).cumsum())

    @property
    def remaining_m(self) -> float:
        return float(self._arc_lengths_m[-1] - self._arc_lengths_m[self._index]) + self._extra_length_m

    def advance_index(self, position: Array, range_m: float = _ADVANCE_RANGE_M) -> None:
        """Move to the point nearest to `position` within the next `range_m`, so that no wall is skipped."""
        offsets = self.get_points_ahead(range_m) - position
        self._index += int(np.hypot(*offsets.T).argmin())

    def get_points_ahead(self, distance_m: float) -> Array:
        end = self._arc_lengths_m.searchsorted(self._arc_lengths_m[self._index] + distance_m, "right")
        return self.points[self._index : end]

    def select_waypoint(self, route_map: RouteMap, position: Array, goal: Array, scale: float) -> Array:
        """Return the waypoint, which is `goal` near the route's end. `scale` multiplies the clearances."""
        for lookahead_m, clearance_m in _LOOKAHEADS_M:
            waypoint = self._get_point(lookahead_m, goal)
            if route_map.is_segment_clear(position, waypoint, clearance_m * scale):
                return waypoint
        return self._get_point(_MIN_LOOKAHEAD_M, goal)

    def _get_point(self, distance_m: float, goal: Array) -> Array:
        return goal if distance_m >= self.remaining_m else self.get_points_ahead(distance_m)[-1]
