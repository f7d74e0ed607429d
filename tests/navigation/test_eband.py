import numpy as np
import pytest
from scipy import ndimage

from eida.navigation.classical import PLANNERS
from eida.navigation.costmap import CELL_M
from eida.navigation.eband.band import connect_band_to_pose, optimise_band
from eida.navigation.eband.bubbles import compute_cell_clearance
from eida.navigation.eband.planner import EBandPlanner
from eida.navigation.eband.steering import compute_steering_command
from eida.navigation.move_base.base_config import build_mobile_base_config
from eida.navigation.move_base.grid import CostGrid
from eida.navigation.move_base.maps import ObstacleMap
from eida.navigation.trial import run_trial
from eida.robots.model import IdealRobot
from eida.worlds.scene import ExactScene
from eida.worlds.world import World

FREE_RADIUS = np.log(252) / 10
LEVER_M = 0.4


def build_grid(*points):
    """Return ROS's costs around occupied `points`, for an inscribed radius of 0.265 m and unlimited inflation."""
    costs = np.zeros((200, 200), np.uint8)
    if points:
        free = np.ones((200, 200), bool)
        free[tuple(((np.array(points) + 5) / CELL_M).astype(int).T[::-1])] = False
        clearance = CELL_M * ndimage.distance_transform_edt(free) - 0.265
        costs[:] = np.where(clearance <= 0, 253, 252 * np.exp(-10 * np.maximum(clearance, 0)))
    return CostGrid(costs, -5.0, -5.0)


def build_poses(x, y):
    return np.column_stack([*np.broadcast_arrays(x, y), np.zeros((np.size(x), 2))])


def compute_spacings(band):
    return np.hypot(*np.diff(band[:, :2], axis=0).T)


def refine_recursively(bubbles):
    """Refine a band by the published recursive method. Neighbouring bubbles must already overlap."""

    def are_overlapping(one, other):
        return np.hypot(*(one - other)[:2]) < 0.7 * (one[3] + other[3])

    if are_overlapping(bubbles[0], bubbles[-1]):
        return [bubbles[0], bubbles[-1]]
    middle = (len(bubbles) - 1) // 2
    left, right = refine_recursively(bubbles[: middle + 1]), refine_recursively(bubbles[middle:])
    return left[:-1] + right[1:] if are_overlapping(left[-2], right[1]) else left + right[1:]


def test_bubble_radius_is_clearance_beyond_inscribed_radius():
    grid = build_grid((0.025, 0.025))
    radii = [
        compute_cell_clearance(grid, 0.025 + distance, 0.025) for distance in (0.25, 0.35, 0.5, 3.0, 30.0)
    ]
    assert radii == pytest.approx([0, 0.085, 0.235, FREE_RADIUS, FREE_RADIUS], abs=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_refinement_matches_recursive_method(seed):
    rng, x = np.random.default_rng(seed), np.arange(-4, 4, 0.025)
    grid = build_grid(*np.column_stack([rng.uniform(-4, 4, 6), rng.uniform(0.55, 0.9, 6)]))
    poses = build_poses(x, 0.15 * np.sin(3 * x))
    poses[:, 3] = [compute_cell_clearance(grid, *pose[:2]) for pose in poses]
    assert optimise_band(grid, poses, LEVER_M, 0) == pytest.approx(np.array(refine_recursively(poses)))


def test_refinement_bisects_gap_unless_blocked():
    ends = build_poses([-2.0, 2.0], 0.0)
    assert optimise_band(build_grid(), ends, LEVER_M, 0)[:, 0] == pytest.approx(np.linspace(-2, 2, 9))
    assert not len(optimise_band(build_grid((0.6, 0.1)), ends, LEVER_M, 0))


def test_tension_straightens_band_in_free_space():
    x = np.linspace(-2, 2, 200)
    band = build_poses(x, 1 - np.abs(x) / 2)
    for _ in range(10):
        band = optimise_band(build_grid(), band, LEVER_M, 3)
    assert band[[0, -1], :2].tolist() == [[-2, 0], [2, 0]]
    assert compute_spacings(band).sum() == pytest.approx(4, abs=0.02)


def test_obstacle_repels_band_without_disconnecting_it():
    band = optimise_band(build_grid((0.025, 0.375)), build_poses(np.linspace(-2, 2, 200), 0.025), LEVER_M, 3)
    assert np.interp(0, band[:, 0], band[:, 1]) < -0.1
    assert (compute_spacings(band) < 0.7 * (band[1:, 3] + band[:-1, 3])).all()


def test_band_connects_to_robot_at_last_overlapping_bubble():
    band = optimise_band(build_grid(), build_poses([-2.0, 2.0], 0.0), LEVER_M, 0)
    assert connect_band_to_pose(build_grid(), band, np.array([0.1, 0.2, 0]))[:, 0] == pytest.approx(
        [0.1, 0.5, 1, 1.5, 2]
    )
    assert not len(connect_band_to_pose(build_grid((0.1, 0.4)), band, np.array([0.1, 0.2, 0])))


@pytest.mark.parametrize(
    ("radius", "yaw", "vx", "wz"),
    [
        (0.5, -0.1, 0.525 * np.cos(0.1), 0.4),
        (0.05, 0, 0.1, 0),
        (0.5, 0.6, 0.525 * np.cos(0.6), -1),
        (0.5, 0.62, 0, -1),
    ],
)
def test_steering_slows_in_small_bubble_and_rotates_when_misaligned(jackal, radius, yaw, vx, wz):
    band = np.array([[0, 0, yaw, radius], [0.5, 0, 0, 0.5], [1, 0, 0, 0.5]])
    assert compute_steering_command(band, build_mobile_base_config(jackal)) == pytest.approx([vx, 0, wz])


def test_band_extends_along_plan_without_replanning(jackal):
    base, robot = build_mobile_base_config(jackal), IdealRobot(1)
    planner, local_map = EBandPlanner(base), ObstacleMap(jackal, base.corners, np.zeros((1, 2)), 5.0)
    readings = robot.reset(np.zeros((1, 3)), 0)
    planner.set_plan(build_poses(np.arange(0, 12, 0.025), 0.0)[:, :2], local_map, np.zeros(3))
    for _ in range(300):
        readings = robot.step(
            planner.compute_command(local_map.grid, readings.odometry_pose[0], np.zeros(3))[None], 0.05
        )
    assert readings.odometry_pose[0] == pytest.approx([15 * 1.05 * FREE_RADIUS, 0, 0], abs=0.01)


def test_eband_crosses_free_space_at_expected_speed(jackal):
    world = World("open", [], 0.075, [0, 0, 0], [6, 0])
    trial = run_trial(PLANNERS["eband"](jackal), IdealRobot(1), ExactScene(jackal), jackal, world, seed=1)
    assert (trial.outcome, trial.time_s) == ("success", pytest.approx(4.9 / 0.58, abs=0.2))
