"""The route planner on floor plans whose best routes are known."""

import math

import numpy as np
import pytest
from scipy.spatial import KDTree

from eida.geometry import compose_poses, compute_relative_pose
from eida.navigation.route import tiles
from eida.navigation.route.clearance import update_clearances
from eida.navigation.route.map_frame import MapFrame
from eida.navigation.route.route_map import RouteMap
from eida.navigation.route.routed_navigator import RoutedNavigator
from eida.tracking.tracks import NO_TRACKS
from eida.worlds.grid import add_grid_to_scan, build_grid
from eida.worlds.lidar import build_beam_table
from tests.navigation.route_simulation import RouteFollower, build_floor, build_partition

NEAR_DOOR, FAR_DOOR = (1.6, 2.4), (9.6, 10.4)
START, GOAL = (2.0, 2.0, 0.0), (8.0, 2.0)
NO_DISCS = np.empty((0, 4))
# The start is inside a U that opens away from the goal, and is wider than a navigator's map.
DEAD_END = [(20, 20.2, 3, 17), (6, 20, 3, 3.2), (6, 20, 16.8, 17)]


def build_two_rooms(*doors, walls=(), cell_m=0.05):
    return build_floor(10, 12, [*build_partition(5, 12, doors), *walls], cell_m)


def find_crossing_y(route, x=5.1):
    return route[np.abs(route[:, 0] - x).argmin(), 1]


@pytest.mark.parametrize("prior_cell_m", [0.02, 0.03, 0.05, 0.1])
def test_clearance_matches_brute_force(prior_cell_m):
    side = round(5 / prior_cell_m)
    is_solid = np.random.default_rng(0).random((side, side)) < 20 / side**2
    is_solid[side // 3 : side // 2, side // 4 : side // 2] = True
    grid = build_grid(is_solid, prior_cell_m, prior_cell_m, prior_cell_m)
    tile_map = tiles.build_tile_map(grid, 0.1)
    update_clearances(tile_map, tiles.allocate_cell(tile_map, 0, 0) // tiles.TILE_AREA)
    centres = np.argwhere(np.ones((tiles.TILE_SIDE,) * 2)) + 0.5
    offsets = np.abs(
        0.1 * centres[:, None] - (np.argwhere(grid.distances == 0)[:, ::-1] + 0.5) * prior_cell_m
    )
    expected_m = np.linalg.norm(np.maximum(offsets - prior_cell_m / 2, 0), axis=2).min(axis=1).clip(max=0.9)
    clearances_m = 0.1 * np.array([tiles.get_clearance(tile_map, x, y) for x, y in centres])
    is_free = expected_m > 0.1  # A cell that is partly solid has no clearance.
    errors_m = (clearances_m - expected_m)[is_free]
    assert errors_m.max() < 0.005
    assert np.abs(errors_m).mean() < 0.005  # Two obstacles in one cell count as their bounding box.


@pytest.mark.parametrize("cell_m", [0.02, 0.05, 0.1])
def test_route_takes_middle_of_door_and_avoids_narrow_gap(jackal, cell_m):
    grid = build_two_rooms((1.8, 2.3), FAR_DOOR, cell_m=cell_m)
    route = RouteFollower(jackal, grid, grid, START).plan_route(GOAL)
    assert find_crossing_y(route) == pytest.approx(10.0, abs=0.08)
    assert math.dist(route[-1], GOAL) < 0.1


def test_search_result_is_independent_of_expansion_budget(jackal):
    paths, step_counts = [], []
    for budget in (200, 10**6):
        route_map = RouteMap(jackal, build_two_rooms(FAR_DOOR))
        route_map.start_search(np.array(START[:2]), np.array(GOAL), 0.25, NO_DISCS, 0.0)
        step_counts.append(sum(1 for _ in iter(lambda: route_map.continue_search(budget), "found")))  # noqa: B023
        paths.append(route_map.path)
    assert step_counts[0] > 20
    assert step_counts[1] == 0
    assert np.array_equal(*paths)


def test_unreachable_goal_is_reported(jackal):
    grid = build_two_rooms((1.9, 2.2))
    follower = RouteFollower(jackal, grid, grid, START)
    assert follower.plan_route(GOAL, duration_s=4) is None
    assert "no route from (2.00, 2.00) to the goal (8.00, 2.00)" in follower.planner.failure_reason


def test_goal_beside_wall_is_approached_from_its_own_side(jackal):
    grid = build_two_rooms(FAR_DOOR)
    route = RouteFollower(jackal, grid, grid, START).plan_route((5.3, 2.0))
    assert route[-1, 0] > 5.3


@pytest.mark.parametrize(("clear_prior_map", "expected_y"), [(True, 2), (False, 10)])
def test_lidar_opens_door_that_prior_map_shows_shut(jackal, clear_prior_map, expected_y):
    grid, prior_map = build_two_rooms(NEAR_DOOR, FAR_DOOR), build_two_rooms(FAR_DOOR)
    follower = RouteFollower(jackal, grid, prior_map, (3, 2, 0), clear_prior_map=clear_prior_map)
    assert find_crossing_y(follower.plan_route(GOAL, 0.4)) > 9
    assert find_crossing_y(follower.plan_route(GOAL, 4)) == pytest.approx(expected_y, abs=0.15)


def test_blocked_door_is_avoided_until_obstacle_has_gone(jackal):
    prior_map = build_two_rooms(NEAR_DOOR, FAR_DOOR)
    follower = RouteFollower(jackal, build_two_rooms(FAR_DOOR), prior_map, START)
    assert find_crossing_y(follower.plan_route(GOAL, 3)) > 9
    follower.grid = prior_map
    assert find_crossing_y(follower.plan_route(GOAL, 3)) < 3


def test_route_through_only_door_is_kept_while_door_is_blocked(jackal):
    follower = RouteFollower(jackal, build_two_rooms(), build_two_rooms(NEAR_DOOR), START)
    assert find_crossing_y(follower.plan_route(GOAL, 6)) == pytest.approx(2, abs=0.2)
    assert follower.planner.failure_reason is None


@pytest.mark.parametrize(("speed", "expected_y"), [(0.5, 2), (0.0, 10)])
def test_only_standing_obstacle_enters_map(jackal, speed, expected_y):
    person = (4.7, 5.1, 1.8, 2.2)
    grid = build_two_rooms(NEAR_DOOR, FAR_DOOR, walls=[person])
    follower = RouteFollower(jackal, grid, build_two_rooms(NEAR_DOOR, FAR_DOOR), START)
    follower.tracks = np.array([(4.9, 2.0, speed, 0.0, 0.25)])
    assert find_crossing_y(follower.plan_route(GOAL, 3)) == pytest.approx(expected_y, abs=0.2)


def test_route_keeps_clear_of_standing_person(jackal):
    grid = build_floor(10, 2.8)
    follower = RouteFollower(jackal, grid, grid, (1, 1.4, 0))
    follower.tracks = np.array([(5.0, 1.3, 0.0, 0.0, 0.25)])
    distance_m, _ = KDTree(follower.plan_route((9, 1.4))).query((5.0, 1.3))
    assert distance_m - 0.25 - jackal.planner.inscribed_radius >= 0.3


def test_stalled_robot_is_routed_through_another_door(jackal):
    grid = build_two_rooms(NEAR_DOOR, (5.6, 6.4))
    follower = RouteFollower(jackal, grid, grid, (4.2, 2, 0))
    assert find_crossing_y(follower.plan_route(GOAL, 9)) < 3
    assert find_crossing_y(follower.plan_route(GOAL, 3)) > 5


@pytest.mark.parametrize("has_prior", [True, False])
def test_noise_and_localizer_jumps_leave_doors_open(jackal, has_prior):
    doors = [(1.0, 1.8), (3.5, 4.3), (0.6, 1.4), (3.0, 3.8)]
    walls = [wall for index, door in enumerate(doors) for wall in build_partition(4 + 4 * index, 5, [door])]
    grid = build_floor(20, 5, walls)
    follower = RouteFollower(jackal, grid, grid if has_prior else None, START, is_noisy=True)
    assert follower.drive_to((18, 2), timeout_s=60) < 30
    follower.planner.reset_goal()
    assert follower.drive_to(START[:2], timeout_s=60) < 24


def test_dead_end_is_remembered_for_next_goal(jackal):
    follower = RouteFollower(jackal, build_floor(26, 20, DEAD_END), None, (3, 10, 0), has_localizer=False)
    first_m = follower.drive_to((23, 10), timeout_s=120)
    follower.pose = np.array([3.0, 10, 0])
    follower.planner.reset_goal()
    shortest_m = 2 * math.hypot(3, 7) + 14
    assert follower.drive_to((23, 10), timeout_s=60) < 1.1 * shortest_m < first_m < 3 * shortest_m


def test_goal_is_passed_on_without_prior_map_or_localizer(jackal):
    follower = RouteFollower(jackal, build_two_rooms((3, 4)), None, START, has_localizer=False)
    follower.plan_route(GOAL, 2)
    assert follower.compute_waypoint(GOAL) == pytest.approx(GOAL)


def test_waypoint_toward_distant_goal_is_on_straight_line(jackal):
    follower = RouteFollower(jackal, build_floor(80, 80, cell_m=1.0), None, (40, 40, 0))
    direction = np.array([math.cos(0.4), math.sin(0.4)])
    follower.plan_route(40 + 1000 * direction)
    assert follower.compute_waypoint(40 + 1000 * direction) == pytest.approx(40 + 8 * direction, abs=0.2)
    assert follower.planner.remaining_m == pytest.approx(1000, abs=1)


def test_waypoint_stays_near_when_route_turns_around_wall(jackal):
    grid = build_two_rooms((3.2, 4.0))
    follower = RouteFollower(jackal, grid, grid, (4.4, 2.0, 1.5))
    follower.plan_route((5.8, 0.6))
    assert follower.compute_waypoint((5.8, 0.6))[1] > 3.2


def test_relocalization_discards_scans_and_route(jackal):
    prior_map = build_two_rooms(NEAR_DOOR, FAR_DOOR)
    follower = RouteFollower(jackal, build_two_rooms(FAR_DOOR), prior_map, START)
    assert find_crossing_y(follower.plan_route(GOAL, 3)) > 9
    no_readings = np.full(jackal.lidar.beams, np.nan)
    for _ in range(10):
        follower.planner.update(no_readings, follower.pose, NO_TRACKS, np.array([0.0, 2.0, 0.0]))
        follower.planner.compute_waypoint(np.array(GOAL))
    assert follower.planner.route.points[0] == pytest.approx((2, 4), abs=0.1)
    assert find_crossing_y(follower.planner.route.points) < 3


def test_map_frame_reduces_noise_far_from_odometry_origin():
    frame, rng, errors = MapFrame(0.05), np.random.default_rng(0), []
    odometry_pose, true_pose = np.array([800.0, -300.0, 2.0]), np.array([5.0, 6.0, -1.0])
    for _ in range(300):
        measured = true_pose + rng.normal(0, (0.03, 0.03, 0.01))
        frame.update(
            odometry_pose, compose_poses(measured, compute_relative_pose(odometry_pose, np.zeros(3)))
        )
        errors.append(frame.pose_to_map(odometry_pose) - true_pose)
    assert (np.sqrt(np.mean(np.square(errors[20:]), axis=0)) < (0.01, 0.01, 0.004)).all()


def test_routed_navigator_passes_waypoint_in_odometry_frame_and_tracks(jackal):
    class RecordingNavigator:
        period_s, goal = 0.1, None

        def command_with_tracks(self, scan, odometry_pose, twist_body, goal, tracks):
            self.goal, self.tracks = goal, tracks
            return np.ones(3)

    grid, navigator = build_floor(20, 1.0), RecordingNavigator()
    routed, pose_in_map = RoutedNavigator(navigator, jackal, grid), np.array([2.0, 0.5, math.pi / 2])
    scan = np.full(jackal.lidar.beams, np.inf)
    add_grid_to_scan(grid, build_beam_table(jackal.lidar), pose_in_map, scan)
    commands = [
        routed.command(scan, np.zeros(3), np.zeros(3), np.array([18, 0.5]), pose_in_map) for _ in range(9)
    ]
    assert commands[-1].all()
    assert navigator.goal == pytest.approx((0, -3), abs=0.15)
    assert navigator.tracks.shape == NO_TRACKS.shape
