"""DWA, and the `move_base` logic common to DWA and E-Band."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

from eida.errors import EidaError
from eida.geometry import integrate_twist
from eida.navigation.classical import PLANNERS
from eida.navigation.costmap import CELL_M, Costmap
from eida.navigation.dwa.distances import compute_distance_maps
from eida.navigation.dwa.planner import DwaPlanner
from eida.navigation.dwa.rollouts import COLLIDES, compute_rollout_cost, simulate_rollout
from eida.navigation.dwa.window import find_best_arc
from eida.navigation.move_base.base_config import build_mobile_base_config
from eida.navigation.move_base.grid import (
    CostGrid,
    allocate_outline_buffer,
    clear_footprint,
    rasterise_outline,
)
from eida.navigation.move_base.maps import ObstacleMap
from eida.navigation.trial import run_trial
from eida.platforms import load_platform
from eida.robots.model import IdealRobot
from eida.workflows.navigator_factory import load_policy
from eida.worlds.scene import ExactScene
from eida.worlds.world import World

AT_REST = np.zeros(3)
ORIGIN = np.array([0.025, 0.025, 0.0])
STRAIGHT_PLAN = np.column_stack([np.arange(0.025, 4.03, 0.025), np.full(161, 0.025)])


def build_world(centres=(), goal=(6, 0)):
    return World("test", centres, 0.075, [0, 0, 0], goal)


def run_planner(platform, world, planner="dwa", **options):
    navigator = PLANNERS[planner](platform)
    return run_trial(navigator, IdealRobot(1), ExactScene(platform), platform, world, seed=1, **options)


def build_free_grid():
    return CostGrid(np.zeros((200, 200), np.uint8), -5.0, -5.0)


def build_obstacle_map(platform, world, pose):
    scene, obstacle_map = (
        ExactScene(platform),
        ObstacleMap(platform, build_mobile_base_config(platform).corners, pose[None, :2], 5.0),
    )
    scene.reset(world)
    obstacle_map.update(scene.get_scan(pose), pose)
    return obstacle_map


def test_jackal_config_has_barn_footprint_and_limits(jackal):
    base = build_mobile_base_config(jackal)
    assert np.abs(base.corners) == pytest.approx(np.tile([0.21 + 0.1, 0.165 + 0.1], (4, 1)))
    assert base[1:] == (2.0, 1.57, 10.0, 20.0)


def test_only_the_challenges_robot_may_exceed_its_yaw_rate_limit(jackal):
    renamed = jackal.model_copy(update={"name": "rover"})
    assert build_mobile_base_config(renamed).max_wz == jackal.commands.max_wz < 1.57


@pytest.mark.parametrize("yaw", [0, 0.3, 0.8, 2.0, -2.6])
def test_rasterised_outline_is_closed_and_on_footprint_edge(jackal, yaw):
    grid, corners = build_free_grid(), build_mobile_base_config(jackal).corners
    cells = allocate_outline_buffer(corners)
    cells = cells[: rasterise_outline(grid, corners, 0.013, -0.021, yaw, cells)]
    assert np.abs(cells - np.roll(cells, 1, axis=0)).max() == 1
    rotation = np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])
    centres_body = ((cells + 0.5) * CELL_M - 5 - [0.013, -0.021]) @ rotation
    assert np.abs((np.abs(centres_body) - [0.31, 0.265]).max(axis=1)).max() < 1.2 * CELL_M
    outline, is_uncleared = np.zeros((200, 200), bool), np.ones((200, 200), bool)
    outline[cells[:, 1], cells[:, 0]] = True
    clear_footprint(grid, corners, np.array([0.013, -0.021, yaw]), is_uncleared)
    assert np.array_equal(~is_uncleared, ndimage.binary_fill_holes(outline))


def test_rolling_costmap_keeps_obstacle_positions_within_window(jackal):
    costmap = Costmap(jackal.planner, np.zeros((1, 2)), 1.0)
    costmap.occupied[24, 32] = True
    costmap.recentre_window(np.array([0.52, -0.31]))
    assert costmap.to_metres(np.argwhere(costmap.occupied)[:, ::-1]) == pytest.approx(np.array([[0.6, 0.2]]))
    for point in ([-0.6, 0], [0, 0]):
        costmap.recentre_window(np.array(point))
    assert not costmap.occupied.any()


def test_obstacle_map_is_cleared_by_footprint_but_not_infinite_ranges(jackal):
    obstacle_map, empty_scan = (
        build_obstacle_map(jackal, build_world([[1, 0]]), AT_REST),
        np.full(720, np.inf),
    )
    obstacle_map.update(empty_scan, AT_REST)
    assert obstacle_map.grid.costs.max() == 254
    obstacle_map.update(empty_scan, np.array([1.0, 0, 0]))
    assert obstacle_map.grid.costs.max() == 0


def test_distance_map_matches_flood_fill(jackal):
    grid = build_free_grid()
    grid.costs[np.random.default_rng(0).random((200, 200)) < 0.3] = 253
    grid.costs[100, 100:181] = 0
    to_goal = compute_distance_maps(
        STRAIGHT_PLAN, grid, build_mobile_base_config(jackal).corners, ORIGIN
    ).to_goal
    flooded = np.zeros((200, 200), bool)
    flooded[100, 180] = True
    for steps in range(60):
        assert np.array_equal(to_goal <= steps, flooded)
        flooded = ndimage.binary_dilation(flooded, mask=grid.costs == 0)


def test_rollout_follows_arc_and_costs_cell_distances(jackal):
    base, grid, twist = build_mobile_base_config(jackal), build_free_grid(), np.array([0.5, 0, 0.4])
    poses = simulate_rollout(base, ORIGIN, twist, 0.5, 0.4)
    end = integrate_twist(twist, 2 * 49 / 50)
    assert len(poses) == 50 and poses[-1] - ORIGIN == pytest.approx(end, abs=0.01)
    columns, rows = np.rint(end[:2] / CELL_M)
    distances = compute_distance_maps(STRAIGHT_PLAN, grid, base.corners, ORIGIN)
    expected = 0.75 * rows + (80 - columns + rows)
    assert compute_rollout_cost(grid, distances, base.corners, poses, np.inf) == pytest.approx(expected)
    for cost, result in ((200, expected + 20), (254, COLLIDES)):
        grid.costs[100, 112] = cost
        assert compute_rollout_cost(grid, distances, base.corners, poses, np.inf) == pytest.approx(result)


@pytest.mark.parametrize("seed", range(8))
def test_pruned_arc_search_matches_exhaustive_search(jackal, seed):
    rng, base = np.random.default_rng(seed), build_mobile_base_config(jackal)
    obstacle_map = build_obstacle_map(jackal, build_world(rng.uniform([0.8, -2], [2.5, 2], (5, 2))), ORIGIN)
    distances = compute_distance_maps(
        obstacle_map.plan_path(ORIGIN[:2], np.array([4.0, 0])), obstacle_map.grid, base.corners, ORIGIN
    )
    twist = np.array([0.3, 0, rng.uniform(-0.5, 0.5)])
    samples = [
        (
            vx,
            wz,
            compute_rollout_cost(
                obstacle_map.grid,
                distances,
                base.corners,
                simulate_rollout(base, ORIGIN, twist, vx, wz),
                np.inf,
            ),
        )
        for vx in np.linspace(0.1, 0.5, 6)
        for wz in [0.0, *np.linspace(twist[2] - 1, twist[2] + 1, 20)[:-1]]
    ]
    cheapest = min((sample for sample in samples if sample[2] >= 0), key=lambda sample: sample[2])
    assert find_best_arc(obstacle_map.grid, distances, base, ORIGIN, twist, 0.5) == pytest.approx(cheapest)


def test_dwa_rotates_toward_plan_without_oscillating(jackal):
    planner, grid = DwaPlanner(build_mobile_base_config(jackal)), build_free_grid()
    planner.set_plan(STRAIGHT_PLAN, None, ORIGIN)
    facing_left, facing_right = ORIGIN + np.array([0, 0, 1.5]), ORIGIN - np.array([0, 0, 1.5])
    grid.costs[np.hypot(*np.ogrid[-100:100, -100:100]) > 9.3] = (
        250  # Every arc now costs more than a rotation.
    )
    commands = [
        planner.compute_command(grid, pose, AT_REST)
        for pose in (facing_right, facing_left, facing_left, facing_right)
    ]
    assert [(vx, np.sign(wz)) for vx, _, wz in commands] == [(0, 1), (0, -1), (0, -1), (0, -1)]


def test_dwa_reverses_when_arcs_and_rotations_collide(jackal):
    planner, grid = DwaPlanner(build_mobile_base_config(jackal)), build_free_grid()
    planner.set_plan(STRAIGHT_PLAN, None, ORIGIN)
    grid.costs[[94, 106], 90:110] = grid.costs[103:106, 107] = 254
    assert planner.compute_command(grid, ORIGIN, AT_REST).tolist() == [-0.5, 0, 0]
    grid.costs[:, 120] = 253
    assert planner.compute_command(grid, ORIGIN, AT_REST) is None


def test_dwa_crosses_free_space_at_max_speed(jackal):
    trial = run_planner(jackal, build_world())
    assert (trial.outcome, trial.time_s) == ("success", pytest.approx(4.9 / 0.5, abs=0.4))


@pytest.mark.parametrize("name", ["jackal", "go2", "b2"])
@pytest.mark.parametrize("planner", PLANNERS)
def test_planner_avoids_wall_within_velocity_limits(planner, name):
    platform = load_platform(name)
    trial = run_planner(platform, build_world([[3, y] for y in np.arange(-0.3, 0.6, 0.15)]), planner)
    assert trial.outcome == "success"
    limits = [2, 0, 1.57] if name == "jackal" else platform.velocity_limits * [1, 0, 1]
    assert (trial.recording.table[["cmd_vx", "cmd_vy", "cmd_wz"]].abs().to_numpy() <= limits).all()


@pytest.mark.parametrize("planner", PLANNERS)
def test_planner_stops_at_goal_and_accepts_next_goal(jackal, planner):
    navigator, robot, scan = PLANNERS[planner](jackal), IdealRobot(1), np.full(720, np.inf)
    readings = robot.reset(np.zeros((1, 3)), 0)
    for goal in np.array([[1.0, 0.3], [0.0, 1.0]]):
        for _ in range(200):
            command = navigator.command(scan, readings.odometry_pose[0], readings.twist_body[0], goal)
            readings = robot.step(command[None], navigator.period_s)
        assert not command.any() and np.hypot(*(readings.odometry_pose[0, :2] - goal)) <= 0.25


@pytest.mark.parametrize(("walls", "rotation_count"), [((), 2), ([[0, 0.42]], 0)])
def test_move_base_without_plan_rotates_twice_if_collision_free(jackal, walls, rotation_count):
    table = run_planner(jackal, build_world([[2, 0], *walls], goal=(2, 0)), time_limit_s=45).recording.table
    assert not table["cmd_vx"].any()
    assert table["cmd_wz"].sum() * 0.05 == pytest.approx(rotation_count * (2 * np.pi - 0.157), abs=0.16)
    if rotation_count:
        assert table["t"][table["cmd_wz"] > 0].min() == pytest.approx(2 * 5, abs=0.2)


def test_evaluate_accepts_planner_name(eida, tmp_path):
    arguments = ["--robot", "model", "--worlds", "tight:1", "--trials", 1, "--workers", 1]
    assert eida("evaluate", "dwa", *arguments, "--out", "score").returncode == 0
    settings = json.loads((tmp_path / "score/summary.json").read_text())["settings"]
    assert (settings["policy"], settings["platform"]["name"]) == ("dwa", "jackal")
    assert "other settings (policy)" in eida("evaluate", "eband", *arguments, "--out", "score").stderr
    rejection = eida("evaluate", "eband", *arguments, "--no-guidance")
    assert (
        rejection.returncode and len(rejection.stderr.splitlines()) == 1 and "global path" in rejection.stderr
    )


def test_planners_do_not_import_torch():
    script = "import sys, eida.workflows.navigator_factory; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_policy_accepts_platform_that_differs_in_irrelevant_settings(jackal):
    def modify_platform(section, **fields):
        return jackal.model_copy(update={section: getattr(jackal, section).model_copy(update=fields)})

    for platform in (
        modify_platform("commands", timeout_s=0.7),
        modify_platform("noise", floor=1),
        modify_platform("workspace", margin=0),
    ):
        load_policy("shipped", platform)
    with pytest.raises(EidaError, match="another description"):
        load_policy("shipped", modify_platform("commands", max_vx=1.0))
