import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from eida.errors import EidaError
from eida.navigation import navfn
from eida.navigation.costmap import Costmap
from eida.navigation.planner import GlobalPlanner
from eida.worlds.lidar import build_beam_table
from eida.worlds.scene import ExactScene
from eida.worlds.world import World


@pytest.fixture
def ros_reference(reference):
    return np.load(reference("EIDA_NAVFN_REFERENCE"))


def compute_scan(platform, centres, pose):
    scene = ExactScene(platform)
    scene.reset(World("test", centres, 0.075, pose, np.zeros(2)))
    return scene.get_scan(pose)


@pytest.mark.parametrize("number", range(0, 300, 30))
def test_potential_path_and_inflation_match_ros(ros_reference, jackal, number):
    costs, robot, goal = (
        ros_reference[f"costmap_{number}"],
        *(tuple(ros_reference[f"{end}_{number}"].tolist()) for end in ("robot", "goal")),
    )
    potential = navfn.propagate_potential(costs, robot, goal)
    assert potential[goal[::-1]] == pytest.approx(ros_reference[f"goal_potential_{number}"], rel=0.01)
    distances = cdist(navfn.plan_path(costs, robot, goal), ros_reference[f"path_{number}"])
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) <= 2
    costmap = Costmap(jackal.planner, np.zeros((1, 2)), 1.0)
    costmap.occupied = costs == 254
    np.testing.assert_array_equal(costmap.compute_costs(), costs)


def test_potential_is_proportional_to_distance_in_free_space():
    potential = navfn.propagate_potential(np.zeros((201, 201), np.uint8), (100, 100))
    rows, columns = np.mgrid[1:200, 1:200]
    distance = np.hypot(rows - 100, columns - 100)
    np.testing.assert_allclose(potential[1:-1, 1:-1][distance > 50], 50 * distance[distance > 50], rtol=0.03)


@pytest.mark.parametrize("seed", range(60))
def test_path_exists_exactly_when_free_cells_connect(seed):
    rng = np.random.default_rng(seed)
    walls = ndimage.binary_dilation(rng.random((60, 70)) < 0.04, iterations=2)
    costs = np.where(walls, 254, rng.choice([0, 0, 0, 200], walls.shape)).astype(np.uint8)
    regions = np.pad(ndimage.label(~walls[1:-1, 1:-1])[0], 1)
    robot, goal = (tuple(cell[::-1].tolist()) for cell in rng.permutation(np.argwhere(regions))[:2])
    path = navfn.plan_path(costs, robot, goal)
    assert (path is not None) == (regions[robot[::-1]] == regions[goal[::-1]])
    if path is not None:
        assert path[[0, -1]].tolist() == [list(robot), list(goal)]
        assert not walls[tuple(np.rint(path).astype(int).T[::-1])].any()


def test_costmap_marks_near_returns_and_clears_free_cells(jackal):
    costmap, pose = Costmap(jackal.planner, np.zeros((1, 2)), 5.0), np.zeros(3)
    costmap.add_scan(build_beam_table(jackal.lidar), pose, compute_scan(jackal, [[2, 0], [0, 2.8]], pose))
    obstacles = costmap.to_metres(np.argwhere(costmap.occupied)[:, ::-1])
    assert np.hypot(*(obstacles - [2, 0]).T).max() < 0.12
    costmap.add_scan(build_beam_table(jackal.lidar), pose, np.full(720, np.nan))
    assert costmap.occupied.sum() == len(obstacles)
    costmap.add_scan(build_beam_table(jackal.lidar), pose, np.full(720, np.inf))
    assert not costmap.occupied.any()


def test_planner_avoids_wall_from_inside_inflated_zone(jackal):
    wall, pose = np.column_stack([np.full(11, 0.31), np.linspace(-0.75, 0.75, 11)]), np.zeros(3)
    path = GlobalPlanner(jackal).plan_path(compute_scan(jackal, wall, pose), pose, np.array([3.0, 0]))
    assert cdist(path, wall).min() > 0.265
    assert path[-1] == pytest.approx([3, 0], abs=0.05)


def test_planner_resets_map_blocked_by_stale_obstacles(jackal):
    planner, goal = GlobalPlanner(jackal), np.array([4.0, 0])
    for yaw in (0, np.pi):
        path = planner.plan_path(np.full(720, 1.0), np.array([0, 0, yaw]), goal)
    assert path[-1] == pytest.approx(goal, abs=0.05)


def test_planner_uses_waypoint_for_distant_goal(jackal):
    path = GlobalPlanner(jackal).plan_path(np.full(720, np.inf), np.zeros(3), np.array([5e3, 5e3]))
    assert 5 < path[-1, 0] < 20 and path[-1, 1] == pytest.approx(path[-1, 0], abs=0.2)
    with pytest.raises(EidaError, match="limit"):
        Costmap(jackal.planner, np.array([[0, 0], [5e3, 5e3]]), margin_m=1)


def test_planner_keeps_previous_side_of_obstacle_for_similar_cost(jackal):
    wall, goal = np.column_stack([np.full(9, 1.5), np.linspace(-0.6, 0.6, 9)]), np.array([4.0, 0])
    planner, sides = GlobalPlanner(jackal), []
    for y, should_reset in ((0.1, True), (-0.1, False), (-0.1, True)):
        if should_reset:
            planner.reset()
        pose = np.array([0, y, 0])
        sides.append(np.sign(planner.plan_path(compute_scan(jackal, wall, pose), pose, goal)[:, 1].mean()))
    assert sides == [1, 1, -1]
