import itertools

import numpy as np
import pytest

from eida.platforms import load_platform
from eida.robots.mujoco import MujocoRobot

pytest.importorskip("mujoco")

B2 = load_platform("b2")
DIRECTIONS = np.array([signs for signs in itertools.product((-1, 0, 1), repeat=3) if any(signs)])
both_bodies = pytest.mark.parametrize("name", ["b2", "go2"])


@both_bodies
def test_trot_tracks_every_direction_above_the_velocity_limits_and_then_stands(name, mean_twist):
    platform = load_platform(name)
    robot, commands = MujocoRobot(platform, 26), 1.2 * DIRECTIONS * platform.velocity_limits
    assert mean_twist(robot, commands) == pytest.approx(commands, abs=0.06)
    stopped = robot.step(0 * commands, 2.5)
    later = robot.step(0 * commands, 1.0)
    assert later.reference_pose == pytest.approx(stopped.reference_pose, abs=0.004)
    assert not later.flagged.any()


def test_diagonal_pairs_alternate_without_sliding():
    robot, command = MujocoRobot(B2, 1), np.array([[0.8, 0, 0]])
    robot.step(command, 1.0)
    data, foot_positions, in_contact = robot.mj_data[0], [], []
    feet = [data.geom(f"{leg}_foot").id for leg in ("FL", "FR", "RL", "RR")]
    for _ in range(144):
        robot.step(command, 0.01)
        foot_positions.append(data.geom_xpos[feet].copy())
        in_contact.append(np.isin(feet, data.contact.geom))
    foot_positions, in_contact = np.array(foot_positions), np.array(in_contact)
    assert in_contact.mean(axis=0) == pytest.approx(0.55, abs=0.1)
    assert (in_contact[:, 0] == in_contact[:, 3]).mean() > 0.9
    assert (in_contact[:, 0] != in_contact[:, 1]).mean() > 0.75
    in_stance = in_contact[1:] & in_contact[:-1]
    assert np.median(np.abs(np.diff(foot_positions[..., 0], axis=0))[in_stance]) / 0.01 < 0.1
    assert foot_positions[..., 2].max() > 0.07


def test_robot_does_not_advance_without_friction():
    robot = MujocoRobot(B2, 1)
    robot.model.geom_condim[:] = 1
    assert abs(robot.step(np.array([[1.0, 0, 0]]), 2.0).reference_pose[0, 0]) < 0.3


@both_bodies
def test_trot_climbs_and_descends_stairs_at_every_heading(name):
    yaws = np.arange(8) * np.pi / 4
    robot = MujocoRobot(load_platform(name), len(yaws), "stairs")
    robot.reset(np.column_stack([0 * yaws, 0 * yaws, yaws]), seed=0)
    uphill = 0.5 * np.column_stack([np.cos(yaws), -np.sin(yaws), 0 * yaws])
    floor_z = robot.locomotion_controller.state.qpos[:, 2].copy()
    assert not robot.step(uphill, 6.0).flagged.any()
    assert robot.locomotion_controller.state.qpos[:, 2] - floor_z == pytest.approx(0.75, abs=0.04)
    assert not robot.step(-uphill, 7.0).flagged.any()
    assert robot.locomotion_controller.state.qpos[:, 2] - floor_z == pytest.approx(0, abs=0.04)


@both_bodies
def test_reset_leaves_the_robot_standing_at_its_pose(name):
    poses = np.random.default_rng(0).uniform([-0.5, -3, -3], [2.5, 3, 3], (24, 3))
    robot = MujocoRobot(load_platform(name), len(poses), "stairs")
    assert robot.reset(poses, seed=0).reference_pose == pytest.approx(poses)
    readings = robot.step(np.zeros_like(poses), 1.5)
    assert readings.reference_pose == pytest.approx(poses, abs=0.06)
    assert not readings.flagged.any()


def test_fall_is_flagged_per_robot_until_reset():
    robot, zeros = MujocoRobot(B2, 2), np.zeros((2, 3))
    robot.mj_data[0].qvel[[2, 3]] = 3.0, 15.0
    assert [robot.step(zeros, 1.0).flagged.tolist() for _ in range(2)] == [[True, False]] * 2
    robot.reset(zeros, seed=0)
    assert not robot.step(zeros, 0.5).flagged.any()


def test_nan_command_stops_the_robot():
    readings = MujocoRobot(B2, 1).step(np.array([[1.0, np.nan, 0]]), 1.0)
    assert readings.reference_pose == pytest.approx(0, abs=0.01)


def test_velocity_estimate_is_unbiased_and_seeded_with_the_platform_noise():
    robot, commands = MujocoRobot(B2, 8), np.tile([0.5, 0, 0], (8, 1))

    def record_estimates(seed, ticks):
        robot.reset(np.zeros((8, 3)), seed)
        return np.array([robot.step(commands, 0.01).twist_body for _ in range(ticks)])

    first = record_estimates(1, 700)
    windows = first[200:].reshape(20, 25, 8, 3).mean(axis=1)
    assert windows.mean(axis=(0, 1)) == pytest.approx([0.5, 0, 0], abs=0.015)
    assert windows.std(axis=(0, 1)) == pytest.approx([0.03, 0.03, 0.06], rel=0.25)
    assert np.array_equal(record_estimates(1, 50), first[:50])
    assert not np.array_equal(record_estimates(2, 50), first[:50])
