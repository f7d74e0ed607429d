"""Floor plans from rectangles, and a point robot that follows the route planner's route."""

import math

import numpy as np

from eida.geometry import compose_poses, compute_relative_pose, wrap_angle
from eida.navigation.route.planner import RoutePlanner
from eida.tracking.tracks import NO_TRACKS
from eida.worlds.grid import add_grid_to_scan, build_grid, get_cell_distance
from eida.worlds.lidar import build_beam_table

PERIOD_S, SPEED = 0.1, 1.0
_MAX_TURN_RAD = 0.16


def build_floor(width_m, height_m, walls=(), cell_m=0.05):
    """Return a grid with a solid border. Each wall is `(min_x, max_x, min_y, max_y)` in metres."""
    is_solid = np.zeros((round(height_m / cell_m), round(width_m / cell_m)), bool)
    for wall in walls:
        min_x, max_x, min_y, max_y = (round(value / cell_m) for value in wall)
        is_solid[min_y:max_y, min_x:max_x] = True
    return build_grid(is_solid, 0, 0, cell_m)


def build_partition(x, height_m, doors):
    """Return the walls of a partition along y, with a door at each `(min_y, max_y)` of `doors`."""
    edges = np.reshape([0, *np.ravel(doors), height_m], (-1, 2))
    return [(x, x + 0.2, min_y, max_y) for min_y, max_y in edges]


class RouteFollower:
    """Drives along the route in `grid`. With `is_noisy`, the lidar is a cheap one and the localizer jumps."""

    def __init__(
        self, platform, grid, prior_map, start, is_noisy=False, has_localizer=True, seed=0, **settings
    ):
        self.grid, self.pose, self.tracks = grid, np.array(start, float), NO_TRACKS
        self.planner = RoutePlanner(platform, PERIOD_S, prior_map, goal_tolerance_m=0.25, **settings)
        self._beams, self._rng = build_beam_table(platform.lidar), np.random.default_rng(seed)
        self._is_noisy, self._has_localizer = is_noisy, has_localizer
        self._step_count, self._jump = 0, np.zeros(3)

    def compute_waypoint(self, goal):
        """Run the planner for one period without moving."""
        scan, pose = np.full(len(self._beams.cos), np.inf), self.pose
        add_grid_to_scan(self.grid, self._beams, self.pose, scan)
        if self._is_noisy:
            scan += self._rng.normal(0, 0.03, len(scan))
            scan[self._rng.random(len(scan)) < 0.1] = np.nan
            if self._step_count % 40 == 0:  # The jump is active during every other interval of 4 s.
                angle = self._rng.uniform(0, math.tau)
                jump = (0.15 * math.cos(angle), 0.15 * math.sin(angle), self._rng.choice([-0.04, 0.04]))
                self._jump = np.zeros(3) if self._jump.any() else np.array(jump)
            pose = pose + self._jump + self._rng.normal(0, (0.03, 0.03, 0.01))
        self._step_count += 1
        odometry_in_map = compose_poses(pose, compute_relative_pose(self.pose, np.zeros(3)))
        self.planner.update(scan, self.pose, self.tracks, odometry_in_map if self._has_localizer else None)
        return self.planner.compute_waypoint(np.array(goal, float))

    def plan_route(self, goal, duration_s=1.0):
        """Stand still for `duration_s`, and return the route's points, or None."""
        for _ in range(round(duration_s / PERIOD_S)):
            self.compute_waypoint(goal)
        return self.planner.route and self.planner.route.points

    def drive_to(self, goal, timeout_s):
        """Return the distance driven to within 0.5 m of `goal`; infinity after the timeout."""
        distance_m = 0.0
        for _ in range(round(timeout_s / PERIOD_S)):
            if math.dist(self.pose[:2], goal) < 0.5:
                return distance_m
            if self.compute_waypoint(goal) is not None and self.planner.route:
                target = self.planner.frame.to_odometry(self.planner.route.get_points_ahead(0.5)[-1])
                distance_m += self._move_toward(target)
        return math.inf

    def _move_toward(self, target):
        bearing = math.atan2(*(target - self.pose[:2])[::-1])
        error = wrap_angle(bearing - self.pose[2])
        self.pose[2] += np.clip(error, -_MAX_TURN_RAD, _MAX_TURN_RAD)
        for angle in bearing + np.array([0, 0.6, -0.6, 1.2, -1.2]) if abs(error) < 0.6 else ():
            position = self.pose[:2] + SPEED * PERIOD_S * np.array([math.cos(angle), math.sin(angle)])
            if get_cell_distance(self.grid, *position) * self.grid.cell_m > 0.19:
                self.pose[:2] = position
                return SPEED * PERIOD_S
        return 0.0
