import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

from eida import RobotConfig
from eida.backends.factory import create_trial_environment
from eida.errors import EidaError
from eida.evaluation.trials import evaluate_trials
from eida.geometry import compute_relative_pose
from eida.navigation.costmap import Costmap
from eida.navigation.excitation import ExcitationNavigator
from eida.navigation.planner import plan_free_path
from eida.navigation.trial import run_trial
from eida.platforms import load_platform
from eida.robots.interface import Interface
from eida.robots.model import IdealRobot
from eida.robots.mujoco import MujocoRobot
from eida.robots.odometry import OdometryDriftWrapper
from eida.worlds.collision import build_collision_shape, compute_cylinder_clearance
from eida.worlds.world import World

pytest.importorskip("mujoco")

GO2 = load_platform("go2")
RADIUS = 0.075
ORIGIN = np.zeros((1, 3))


def build_world(centres, radius=RADIUS, name="posts"):
    return World(name, centres, radius, [0, 0, 0], [4, 0], reference_length_m=4)


def walk_until_collision(robot, world, command, seconds=4.0):
    """Return the pose at the first collision and the name of the robot's colliding geom, or None."""
    robot.load_world(world)
    robot.reset(ORIGIN, seed=0)
    for _ in range(round(seconds / 0.01)):
        pose = robot.step(np.array([command]), 0.01).reference_pose[0]
        if robot.has_collided[0]:
            pair = max(robot.mj_data[0].contact.geom, key=max)
            return pose, robot.model.geom(min(pair)).name
    return None


@pytest.mark.parametrize(("name", "nose_x"), [("go2", 0.34), ("b2", 0.43)])
def test_nose_collides_at_the_expected_distance_for_any_radius(name, nose_x):
    robot = MujocoRobot(load_platform(name), 1)
    for radius in (RADIUS, 0.3):
        pose, shape = walk_until_collision(robot, build_world([[1.5, 0]], radius), [0.5, 0, 0])
        assert (shape, pose[0]) == ("nose", pytest.approx(1.5 - radius - nose_x, abs=0.015))


@pytest.mark.parametrize(("name", "thigh_y"), [("go2", 0.155), ("b2", 0.217)])
def test_leg_collides_with_a_cylinder_that_the_trunk_clears(name, thigh_y):
    robot = MujocoRobot(load_platform(name), 1)
    _, shape = walk_until_collision(robot, build_world([[1.0, thigh_y + RADIUS - 0.04]]), [0.5, 0, 0])
    assert shape.startswith("FL_")
    assert walk_until_collision(robot, build_world([[1.0, thigh_y + RADIUS + 0.04]]), [0.5, 0, 0]) is None


def test_collider_pool_selects_a_cylinder_near_a_knee_over_walls_near_the_trunk():
    walls = [[x, y] for x in np.arange(-1, 1, 0.04) for y in (-0.34, -0.3, 0.3, 0.34)]
    robot = MujocoRobot(load_platform("b2"), 1)
    pose, shape = walk_until_collision(robot, build_world([*walls, [-1.0, 0.19]], radius=0.02), [-0.3, 0, 0])
    assert shape in ("RL_thigh_limb", "RL_calf_limb")
    assert pose[0] > -1.0 + 0.02 + 0.52  # A hind knee is never nearer to the trunk's origin.


def test_wall_stops_the_robot_and_reset_clears_the_collision():
    robot = MujocoRobot(GO2, 1)
    robot.load_world(build_world([[1.0, y] for y in np.arange(-3, 3, 2 * RADIUS)]))
    robot.reset(ORIGIN, seed=0)
    assert robot.step(np.array([[0.5, 0, 0]]), 4.0).reference_pose[0, 0] < 1.0
    assert robot.has_collided[0]
    robot.reset(ORIGIN, seed=0)
    assert not robot.has_collided[0]
    robot.reset(np.array([[0.8, 0, 0]]), seed=0)
    assert robot.has_collided[0]


def test_asset_collision_geoms_collide_with_cylinders(tmp_path):
    from eida.robots.quadruped.mjcf import build_body_spec

    spec = build_body_spec(MujocoRobot(GO2, 1).locomotion_controller.body)
    spec.compile()
    (tmp_path / "mine.xml").write_text(spec.to_xml())
    robot = MujocoRobot(GO2, 1, asset=tmp_path / "mine.xml")
    assert walk_until_collision(robot, build_world([[1.0, 0]]), [0.5, 0, 0])[1] == "nose"


def test_cylinders_without_contact_do_not_change_the_motion():
    in_open_ground, in_corridor = MujocoRobot(GO2, 1), MujocoRobot(GO2, 1)
    in_corridor.load_world(build_world([[x, y] for x in np.arange(-1, 4, 2 * RADIUS) for y in (-0.5, 0.5)]))
    for robot in (in_open_ground, in_corridor):
        robot.reset(ORIGIN, seed=0)
        robot.step(np.array([[0.8, 0.05, 0]]), 3.0)
    assert np.array_equal(in_open_ground.mj_data[0].qpos, in_corridor.mj_data[0].qpos)


def test_fall_ends_the_trial_as_a_collision(steady):
    robot, scene = create_trial_environment(RobotConfig("mujoco"), GO2)

    def apply_roll_impulse():
        robot.robot.mj_data[0].qvel[3] += 15.0

    trial = run_trial(steady(vx=0.5), robot, scene, GO2, build_world([]), seed=0, on_step=apply_roll_impulse)
    assert trial.outcome == "collision"
    assert trial.recording.table["flagged"].iloc[-1]


@pytest.mark.parametrize("name", ["go2", "b2"])
def test_collisions_occur_only_within_the_margin_of_the_footprint(name):
    platform, rng = load_platform(name), np.random.default_rng(0)
    robot, collision_shape = MujocoRobot(platform, 1), build_collision_shape(platform.footprint)
    clearances = []
    for seed in range(40):
        centres = rng.uniform(-4, 4, (150, 2))
        world = build_world(centres[np.hypot(*centres.T) > 1])
        robot.load_world(world)
        robot.reset(ORIGIN, seed)
        excitation = ExcitationNavigator(platform, seed)
        for tick in range(1000):
            if tick % 10 == 0:
                command = excitation.command(None, None, None, None)
            pose = robot.step(command[None], 0.01).reference_pose[0]
            if robot.has_collided[0]:
                clearances.append(compute_cylinder_clearance(world.centres, RADIUS, collision_shape, *pose))
                break
    assert len(clearances) > 30
    assert max(clearances) < 0.02  # Training's margin.


def test_go2_plans_and_walks_through_the_narrowest_barn_passage():
    passage_width = 0.75
    wall = [
        [2.0, side * (passage_width / 2 + RADIUS + 2 * RADIUS * k)] for side in (-1, 1) for k in range(20)
    ]
    world = build_world(wall)
    path = plan_free_path(Costmap.from_world(GO2.planner, world), world.start[:2], world.goal)
    assert np.abs(path[:, 1]).max() < 0.1
    assert walk_until_collision(MujocoRobot(GO2, 1), world, [1.0, 0, 0]) is None


def test_odometry_drifts_by_a_few_percent_and_the_reference_does_not():
    robot, ahead = OdometryDriftWrapper(IdealRobot(2000), GO2), np.tile([1.0, 0, 0], (2000, 1))
    robot.reset(np.zeros((2000, 3)), seed=0)
    for _ in range(100):
        readings = robot.step(ahead, 0.1)
    assert readings.reference_pose == pytest.approx(10 * ahead)
    error = compute_relative_pose(readings.reference_pose, readings.odometry_pose)
    # After 10 m: 2% of the distance plus leg noise; the gyro bias over half the distance; that bias over 10 s.
    assert error.std(axis=0) == pytest.approx([0.206, 0.071, 0.0105], rel=0.1)
    assert np.corrcoef(error[:, 0], readings.twist_body[:, 0])[0, 1] > 0.9


def test_trials_are_independent_of_the_worker_count(steady, tmp_path):
    worlds = [
        build_world([[2, 0]], name="blocked"),
        build_world([[2, 1]], 0.2, "wide"),
        build_world([[2, 1]], name="open"),
    ]
    create_environment = partial(create_trial_environment, RobotConfig("mujoco", Interface(gain_x=0.5)), GO2)
    results = []
    for worker_count in (1, 3):
        (directory := tmp_path / str(worker_count)).mkdir()
        results.append(
            evaluate_trials(
                lambda: steady(vx=1.6), create_environment, GO2, worlds, 2, 0, directory, worker_count
            )
        )
    pd.testing.assert_frame_equal(results[0].paths, results[1].paths, check_exact=True)
    trials = results[0].trials
    assert trials["outcome"].tolist() == ["collision"] * 2 + ["success"] * 4
    assert trials["time_s"][2:].to_numpy() == pytest.approx(2.9 / 0.8, abs=0.25)


def test_mujoco_rejects_a_wheeled_platform_and_the_gazebo_lidar(jackal):
    with pytest.raises(EidaError, match=r"jackal.*b2 or go2"):
        create_trial_environment(RobotConfig("mujoco"), jackal)
    with pytest.raises(EidaError, match="needs `robot='gazebo'`"):
        create_trial_environment(RobotConfig("mujoco", lidar="gazebo"), GO2)


def test_collect_records_a_walking_robot(eida, tmp_path):
    result = eida("collect", "--platform", "b2", "--robot", "mujoco", "--minutes", 0.25, "--out", "log")
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "log/summary.json").read_text())["robot_time_s"] == pytest.approx(15)
    table = pd.read_parquet(tmp_path / "log/recording.parquet")
    assert table["vy"].corr(table["cmd_vy"].shift(2)) > 0.8
