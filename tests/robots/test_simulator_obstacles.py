"""Walls and moving discs as bodies in Gazebo and MuJoCo, against closed-form contact positions and times."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from eida import RobotConfig
from eida.backends.factory import create_trial_environment
from eida.errors import EidaError
from eida.navigation.sensor_model import SensorModel
from eida.navigation.trial import run_trial
from eida.platforms import load_platform
from eida.robots.gyro import reset_without_gyro_bias
from eida.worlds.grid import build_grid
from eida.worlds.moving_obstacles import ObstacleTracks
from eida.worlds.world import World

OPEN_WORLD = World("open", [], 0.1, [0, 0, 0], [20, 0])
# The platform, and the distance from its origin to its front, in metres.
BODIES = {"gazebo": ("jackal", 0.21), "mujoco": ("go2", 0.34)}


@pytest.fixture(scope="module", params=[pytest.param("gazebo", marks=pytest.mark.gazebo), "mujoco"])
def simulator(request):
    if request.param == "mujoco":
        pytest.importorskip("mujoco")
    name, front_m = BODIES[request.param]
    platform = load_platform(name)
    with closing(create_trial_environment(RobotConfig(request.param), platform)) as environment:
        yield *environment, platform, front_m


def drive_until_collision(robot, scene, world, speed, duration_s):
    """Return the true pose at the first contact with a static obstacle, or None."""
    scene.reset(world)
    robot.reset(world.start[None], seed=0)
    for _ in range(round(duration_s / 0.01)):
        pose = robot.step(np.array([[speed, 0, 0]]), 0.01).best_pose[0]
        if scene.has_collided(pose):
            return pose
    return None


def test_cell_ahead_collides_in_a_narrow_corridor_far_from_the_origin(simulator):
    robot, scene, _, front_m = simulator
    is_solid = np.zeros((10, 60), bool)  # The walls are 0.25 m to either side.
    is_solid[4:6, 30] = True
    world = replace(
        OPEN_WORLD,
        grid=build_grid(is_solid, 2999.25, -2000.25, 0.05),
        start=[3000, -2000, 0],
        goal=[3002, -2000],
    )
    pose = drive_until_collision(robot, scene, world, 0.6, 2.0)
    assert pose[0] == pytest.approx(3000.75 - front_m, abs=0.015)


@pytest.mark.parametrize(("speed", "expected_fault"), [(0.0, False), (0.6, True)])
def test_oncoming_disc_collides_at_its_own_radius(simulator, steady, speed, expected_fault):
    robot, scene, platform, front_m = simulator
    tracks = ObstacleTracks.from_samples(
        [0, 0, 1, 1], [0, 3, 0, 3], [1.5, -1.5, 0, 0], [0, 0, 3, 3], [0.5, 0.5, 0.2, 0.2]
    )
    trial = run_trial(
        steady(vx=speed), robot, scene, platform, replace(OPEN_WORLD, obstacle_tracks=tracks), 0, 2
    )
    assert (trial.outcome, trial.is_at_fault) == ("collision", expected_fault)
    contact = scene.get_disc_contact()
    assert 1.5 - contact.time_s - contact.pose[0] == pytest.approx(0.5 + front_m, abs=0.025)
    assert trial.obstacle_log.clearances[-1, 0] == 0


def test_disc_that_passes_close_by_does_not_collide(simulator, steady):
    robot, scene, platform, _ = simulator
    y = platform.footprint.width / 2 + 0.25 + 0.1
    tracks = ObstacleTracks.from_samples([0, 0], [0, 0.5], [1, -1], [y, y], [0.25, 0.25])
    world = replace(OPEN_WORLD, obstacle_tracks=tracks)
    assert run_trial(steady(), robot, scene, platform, world, 0, 0.6).outcome == "timeout"


def test_gyro_bias_accumulates_in_the_heading_and_can_be_disabled(simulator, monkeypatch):
    robot, scene, *_ = simulator
    scene.reset(OPEN_WORLD)
    monkeypatch.setattr(robot, "gyro_bias_std", 0.5)
    heading_errors = []
    for reset in (lambda *arguments: reset_without_gyro_bias(robot, *arguments), robot.reset):
        before, after = reset(np.zeros((1, 3)), 1), robot.step(np.zeros((1, 3)), 0.3)
        heading_errors.append(np.diff([(r.odometry_pose - r.best_pose)[0, 2] for r in (before, after)])[0])
    assert abs(heading_errors[0]) < 0.003 < 0.02 < abs(heading_errors[1])
    assert heading_errors[1] / 0.3 == pytest.approx(after.twist_body[0, 2], abs=0.1)


def test_sensor_models_gyro_bias_replaces_the_simulators(simulator, steady, monkeypatch):
    robot, scene, platform, _ = simulator
    monkeypatch.setattr(robot, "gyro_bias_std", 0.5)
    navigator, headings = steady(), []
    navigator.command = lambda _scan, pose, *_: headings.append(pose[2]) or np.zeros(3)
    trial = run_trial(
        navigator, robot, scene, platform, OPEN_WORLD, 0, 0.4, sensor_model=SensorModel(gyro_bias=0.1)
    )
    assert math.isclose(headings[3] - trial.recording.table["yaw"].iloc[3], 0.1 * 0.3, abs_tol=0.003)


@pytest.mark.gazebo
def test_rendered_lidar_is_refused_among_people(jackal):
    _, scene = create_trial_environment(RobotConfig("gazebo", lidar="gazebo"), jackal)
    with pytest.raises(EidaError, match="World open has a map or moving obstacles"):
        scene.reset(replace(OPEN_WORLD, people_count=1))
