import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from eida.errors import EidaError
from eida.worlds.collision import build_collision_shape
from eida.worlds.disc_contact import compute_disc_clearances
from eida.worlds.grid import build_grid
from eida.worlds.moving_obstacles import PERSON_RADIUS_M
from eida.worlds.obstacle_simulator import ObstacleSimulator
from eida.worlds.pedestrians import social_force
from eida.worlds.pedestrians.crowd import Crowd
from eida.worlds.world import World

CELL_M = 0.05
AT_REST = np.zeros(3)


def build_floor():
    """Return a 1.3 m corridor, a 0.8 m door, a hall, and a 2 m corridor at a right angle to the first."""
    is_solid = np.ones((400, 400), bool)
    is_solid[47:73, :160] = is_solid[52:68, 160:164] = is_solid[:140, 164:340] = is_solid[140:, 260:300] = (
        False
    )
    route = np.array([[1, 3], [14, 3], [14, 19.0]])
    grid = build_grid(is_solid, 0, 0, CELL_M)
    return is_solid, World("floor", [], 0.1, [1, 3, 0], route[-1], grid=grid, route=route, people_count=6)


IS_SOLID, FLOOR = build_floor()
HALL = World("hall", [], 0.1, [0, 0, 0], [20, 0], people_count=1)


def simulate_crowd(crowd, robot_positions):
    """Return the bodies' positions, (step_count, people_count, 2), with the robot at one position per 0.1 s."""
    positions = []
    for step, position in enumerate(robot_positions):
        crowd.simulate_until(0.1 * (step + 1), 0.1 * step, np.append(position, 0), AT_REST)
        positions.append(crowd.interpolate_positions(np.array([0.1 * step]))[0, :, 0])
    return np.array(positions)


def find_oncoming_crowd(platform, avoids_robot):
    """Return a crowd of one, who walks along the hall's centre line toward the start."""
    crowds = (Crowd(HALL, platform, np.random.default_rng(seed)) for seed in range(100))
    crowd = next(c for c in crowds if c.people[["state", "direction"]].item() == (social_force.WALKING, -1))
    crowd.people[["y", "lane", "avoids_robot"]] = 0.0, 0.5, avoids_robot
    return crowd


@pytest.fixture(scope="module")
def sampled_people(jackal):
    return np.array([Crowd(FLOOR, jackal, np.random.default_rng(seed)).people for seed in range(40)])


def test_crowd_has_the_stated_composition(sampled_people):
    states = sampled_people["state"]
    is_walker = states != social_force.STANDING
    assert (~is_walker).mean() == pytest.approx(1 / 6, abs=0.02)
    assert 0.05 < (states == social_force.WAITING).mean() < 0.25
    assert 0.05 < (sampled_people["direction"] == 1).mean() < 0.25
    assert not (states == social_force.DEPARTED).any()
    assert (np.abs(2 * sampled_people["avoids_robot"].sum(axis=1) - is_walker.sum(axis=1)) <= 1).all()
    assert np.hypot(sampled_people["x"] - 1, sampled_people["y"] - 3).min() >= 4
    assert np.percentile(sampled_people["preferred_speed"], [0, 100]) == pytest.approx([0.6, 1.4], abs=0.03)


def test_standing_people_leave_a_gap_and_keep_off_the_goal(sampled_people):
    standing = sampled_people[sampled_people["state"] == social_force.STANDING]
    assert np.hypot(standing["x"] - 14, standing["y"] - 19).min() > 2
    # The door is the floor's narrowest passage, so a disc that fits through it must still reach the goal.
    is_open = ndimage.distance_transform_edt(~IS_SOLID) * CELL_M >= 0.4
    y, x = (np.indices(IS_SOLID.shape) + 0.5) * CELL_M
    for person in standing:
        labels, _ = ndimage.label(
            is_open & (np.hypot(x - person["x"], y - person["y"]) >= PERSON_RADIUS_M + 0.4)
        )
        assert labels[60, 20] == labels[380, 280] > 0


def test_people_stay_out_of_walls_meet_the_robot_and_leave(jackal):
    distances_m = np.arange(0, 29, 0.08)
    route = np.column_stack([np.interp(distances_m, [0, 13, 29], column) for column in FLOOR.route.T])
    robot_positions = np.vstack([route, np.full((500, 2), 30)])
    cells = KDTree((np.argwhere(IS_SOLID)[:, ::-1] + 0.5) * CELL_M)
    is_met = []
    for seed in range(4):
        crowd = Crowd(FLOOR, jackal, np.random.default_rng(seed))
        positions = simulate_crowd(crowd, robot_positions)
        present = positions[~np.isnan(positions[..., 0])]
        assert cells.query(present)[0].min() >= PERSON_RADIUS_M + CELL_M / 2 - 1e-6
        assert np.nanmax(np.linalg.norm(np.diff(positions, axis=0), axis=2)) <= 0.1 * 1.1 * 1.4
        is_met += list((np.linalg.norm(positions - robot_positions[:, None], axis=2) < 2).any(axis=0))
        assert set(crowd.people["state"]) <= {social_force.DEPARTED, social_force.STANDING}
    assert np.mean(is_met) > 0.7


def test_walker_who_ignores_the_robot_walks_through_it(jackal):
    blocked, free = (
        simulate_crowd(find_oncoming_crowd(jackal, False), np.tile([2.0, y], (200, 1))) for y in (0, 50)
    )
    np.testing.assert_array_equal(blocked, free)
    assert np.nanmin(np.linalg.norm(blocked - [2, 0], axis=2)) < 0.1


@pytest.mark.parametrize("is_corridor", [False, True])
def test_walker_who_avoids_the_robot_never_touches_it(jackal, is_corridor):
    crowd = find_oncoming_crowd(jackal, True)
    if is_corridor:  # It is 0.8 m wide, which leaves no room to pass.
        world = replace(HALL, grid=build_grid(np.zeros((16, 480), bool), -2, -0.4, CELL_M))
        people, crowd = crowd.people, Crowd(world, jackal, np.random.default_rng(0))
        crowd.people = people
    positions = simulate_crowd(crowd, np.tile([2.0, 0], (400, 1)))[1:]
    discs, poses = np.insert(positions, 2, PERSON_RADIUS_M, axis=2), np.tile([2.0, 0, 0], (399, 1))
    assert 0.05 < compute_disc_clearances(build_collision_shape(jackal.footprint), poses, discs).min() < 0.7
    assert (np.nanmin(positions[..., 0]) > 2) == is_corridor


def test_legs_are_apart_and_their_stride_grows_with_speed(jackal):
    strides_m = []
    for speed in (0.6, 1.4):
        crowd = find_oncoming_crowd(jackal, False)
        crowd.people[["x", "walkway_index", "preferred_speed"]] = 18.0, 200, speed
        crowd.simulate_until(5, 0, np.zeros(3), AT_REST)
        _, left, right = crowd.interpolate_positions(np.arange(3, 5, 0.05))[:, 0].transpose(1, 0, 2)
        assert np.abs(left - right)[:, 1] == pytest.approx(0.2, abs=0.01)
        strides_m.append(np.ptp((left - right)[:, 0]) / 2)
    assert 0.25 < strides_m[0] < 0.75 * strides_m[1] < 0.4


def test_lidar_sees_two_legs_and_not_the_body(jackal):
    simulator = ObstacleSimulator(HALL, jackal, np.random.default_rng(0))
    x, y, radius = simulator.interpolate_discs(np.zeros(1))[0, 0]
    cluster_counts, widths_m = [], []
    for angle in np.linspace(0, math.pi, 6, endpoint=False):
        ranges = np.full(jackal.lidar.beams, np.inf)
        simulator.add_to_scan(0, np.array([x - 2 * math.cos(angle), y - 2 * math.sin(angle), angle]), ranges)
        cluster_counts.append(ndimage.label(np.isfinite(ranges))[1])
        widths_m.append(np.isfinite(ranges).sum() * 2 * np.diff(jackal.lidar.angles_body)[0])
    assert (radius, max(cluster_counts), max(widths_m)) == (0.25, 2, pytest.approx(4 * 0.06, abs=0.04))


def test_people_count_past_the_limit_is_refused(jackal):
    with pytest.raises(EidaError, match="World hall: people_count = 201"):
        Crowd(replace(HALL, people_count=201), jackal, np.random.default_rng(0))


@pytest.mark.parametrize("goal_x", [0.0, 1.0])
def test_route_without_room_has_no_people(jackal, goal_x):
    crowd = Crowd(replace(HALL, goal=[goal_x, 0], people_count=3), jackal, np.random.default_rng(0))
    assert np.isnan(simulate_crowd(crowd, np.zeros((2, 2)))).all()
