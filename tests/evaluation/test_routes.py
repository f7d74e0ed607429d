import math
from itertools import islice

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from eida.errors import EidaError
from eida.evaluation.grid_worlds import WorldOptions, generate_grid_world
from eida.evaluation.routes.boxes import Box, add_box, copy_grid_on_write, sample_boxes
from eida.evaluation.routes.clearance import compute_clearance_window
from eida.evaluation.routes.planning import measure_route_length, plan_route, resample_route
from eida.evaluation.routes.sampling import sample_routes
from eida.worlds.generate import WorldPurpose
from eida.worlds.grid import build_grid
from tests.worlds.map_builder import build_two_rooms

START, GOAL = np.array([2.0, 2.0]), np.array([8.1, 2.0])


def measure_min_clearance(grid, route):
    """Return the distance from the route's points to the nearest solid cell's centre."""
    centres = (np.argwhere(grid.distances == 0)[:, ::-1] + 0.5) * grid.cell_m + [grid.origin_x, grid.origin_y]
    return KDTree(centres).query(route)[0].min()


@pytest.mark.parametrize("cell_m", [0.02, 0.05, 0.3])
def test_clearance_window_matches_scipy(jackal, cell_m):
    grid = build_grid(np.random.default_rng(0).random((90, 110)) < 0.004, -1, 2, cell_m)
    expected_mm = 1000 * cell_m * ndimage.distance_transform_edt(grid.distances)
    for half_size_m in (20 * cell_m, np.inf):
        window = compute_clearance_window(grid, jackal, np.array([-1, 2]) + 40 * cell_m, half_size_m)
        column, row = ((window.origin - [grid.origin_x, grid.origin_y]) / cell_m).astype(int)
        expected = expected_mm[row:, column:][: len(window.clearances), : window.clearances.shape[1]]
        np.testing.assert_allclose(window.clearances, np.minimum(expected, window.limits.turning), atol=0.51)


def test_route_takes_the_wide_door_outside_the_first_window(jackal):
    grid = build_grid(build_two_rooms((1.7, 2.3), (7, 8)), 0, 0, 0.05)
    route = plan_route(grid, jackal, START, GOAL)
    # Two tangents to a circle of 0.4 m around the wall's end, and the arc between them.
    distance_m = math.hypot(3.05, 4.975)
    arc = 2 * (math.atan2(4.975, 3.05) + math.asin(0.4 / distance_m))
    assert measure_route_length(route) == pytest.approx(
        2 * math.sqrt(distance_m**2 - 0.16) + 0.4 * arc, rel=0.03
    )
    assert measure_min_clearance(grid, route) > 0.36
    np.testing.assert_allclose(route[[0, -1]], [START, GOAL])


@pytest.mark.parametrize(("door_m", "is_passable"), [(0.6, True), (0.45, True), (0.4, False)])
def test_narrow_door_is_used_if_the_footprint_fits(jackal, door_m, is_passable):
    route = plan_route(build_grid(build_two_rooms((1.8, 1.8 + door_m)), 0, 0, 0.05), jackal, START, GOAL)
    assert (route is not None) == is_passable
    assert route is None or measure_route_length(route) == pytest.approx(6.1, abs=0.1)


def test_start_beside_a_wall_does_not_lower_the_clearance_elsewhere(jackal):
    grid = build_grid(build_two_rooms((1.7, 2.3), (7, 8)), 0, 0, 0.05)
    assert plan_route(grid, jackal, np.array([2, 0.22]), GOAL)[:, 1].max() > 7


def test_small_map_gets_short_routes_in_its_largest_area(jackal):
    is_solid = build_two_rooms()
    is_solid[:, 170:] = True
    grid = build_grid(is_solid, 0, 0, 0.05)
    for start, route in islice(sample_routes(grid, jackal, np.random.default_rng(0), "map"), 10):
        assert route[:, 0].max() < 5 and measure_min_clearance(grid, route) > 0.36
        assert 4 < measure_route_length(route) == pytest.approx(math.dist(start[:2], route[-1]), rel=0.02)


@pytest.mark.parametrize("side", [10, 20])
def test_map_without_space_for_a_route_is_rejected(jackal, side):
    grid = build_grid(np.zeros((side, side), bool), 0, 0, 0.05)
    with pytest.raises(EidaError, match=r"closet.yaml: no area .* 0\.40 m"):
        next(sample_routes(grid, jackal, np.random.default_rng(0), "closet.yaml"))


@pytest.mark.parametrize("number", range(2))
def test_boxes_lengthen_a_building_route_and_stay_out_of_the_prior_map(jackal, number):
    plain, world = (
        generate_grid_world(
            jackal, WorldPurpose.VALIDATION, number, "building", WorldOptions(box_count=box_count)
        )
        for box_count in (0, 4)
    )
    assert 15 <= plain.reference_length_m <= 60
    assert plain.time_limit_s == pytest.approx(60 + 4 * plain.reference_length_m)
    np.testing.assert_array_equal(world.prior_map.distances, plain.grid.distances)
    added_area_m2 = 0.05**2 * ((world.grid.distances == 0).sum() - (plain.grid.distances == 0).sum())
    assert 0.3 < added_area_m2 < 4 * 0.37
    assert (
        measure_min_clearance(world.grid, plain.route)
        < 0.3
        < 0.36
        < measure_min_clearance(world.grid, world.route)
    )


def test_no_box_blocks_the_only_corridor(jackal):
    grid = build_grid(np.zeros((17, 200), bool), 0, 0, 0.05)
    route = resample_route(np.array([[0.5, 0.425], [9.5, 0.425]]))
    assert sample_boxes(grid, jackal, route, 1, np.random.default_rng(0)) == []


def test_added_box_equals_a_rebuilt_grid_and_changes_one_copy(jackal):
    is_solid = build_two_rooms()
    grid = build_grid(is_solid, 0, 0, 0.05)
    modified, unmodified = copy_grid_on_write(grid, 2)
    add_box(modified, Box(np.array([2.0, 3.0]), np.array([0.15, 0.3]), np.pi / 2))
    np.testing.assert_array_equal(unmodified.distances, build_grid(is_solid, 0, 0, 0.05).distances)
    is_solid[57:63, 34:46] = True
    np.testing.assert_array_equal(modified.distances, build_grid(is_solid, 0, 0, 0.05).distances)


@pytest.mark.parametrize("number", range(5))
def test_hall_crowd_stays_within_its_specification(jackal, number):
    world, extended = (
        generate_grid_world(
            jackal, WorldPurpose.VALIDATION, number, "hall", WorldOptions(time_limit_s=time_limit_s)
        )
        for time_limit_s in (30, 300)
    )
    tracks = world.obstacle_tracks
    discs = np.array([tracks.interpolate_discs(time_s) for time_s in np.arange(0, 30.1, 0.25)])
    speeds = np.median(np.linalg.norm(np.diff(discs[..., :2], axis=0), axis=2), axis=0) / 0.25
    size_m = (np.array(world.grid.distances.shape[::-1]) - 2) * world.grid.cell_m
    assert 15 <= math.dist(world.start[:2], world.goal) <= 25 and world.goal_tolerance_m == 1
    assert 5 <= tracks.obstacle_count <= 25 and 0.4 <= speeds.min() < speeds.max() <= 2.2
    assert (discs[..., :2] >= discs[..., 2:]).all() and (discs[..., :2] + discs[..., 2:] <= size_m).all()
    assert np.linalg.norm(discs[:12, :, :2] - world.start[:2], axis=2).min() > 1.75
    np.testing.assert_allclose(extended.obstacle_tracks.interpolate_discs(30), discs[-1])
