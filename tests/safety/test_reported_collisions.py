"""Regression cases for collisions and needless stops of a Jackal under the defaults of `eida drive`."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from eida.deployment.simulated_deployment import DeployedController, DriveSettings
from eida.navigation.sensor_model import SensorModel
from eida.policy.exported import ExportedPolicy
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot
from eida.safety.response_bounds import TYPICAL_RESPONSE
from eida.storage.files import read_toml
from eida.worlds.scene import ExactScene
from eida.worlds.world import World
from tests.safety.simulation import (
    BackloggedSensors,
    FaultyScene,
    LidarFault,
    Response,
    ResponseRobot,
    build_wall,
    drive_for,
)

INTERFACES = Path(__file__).parents[2] / "data/interfaces"
RADIUS = 0.075
HALF_LENGTH = 0.229
WALL_X = 3.0
FAST_RESPONSE = Response(delay_s=0.05, lag_s=0.1)


def build_world(*parts, goal=(30.0, 0.0)):
    return World("test", np.vstack([np.empty((0, 2)), *parts]), RADIUS, np.zeros(3), np.array(goal))


def build_wall_ahead(x=WALL_X, half_width=15.0):
    return build_wall((x + RADIUS, -half_width), (x + RADIUS, half_width))


class StraightPathController(DeployedController):
    """Follows the straight line to the goal, so that no route leads the robot away from the wall under test."""

    def process_messages(self, messages, goal):
        is_first_call = self._controller is None
        command = super().process_messages(messages, goal)
        if is_first_call:
            self._controller.set_path([(0.0, 0.0), goal], lookahead_m=10.0)
        return command


def drive_without_collision(
    platform, navigator, world, robot, duration_s=10, sensors=None, fault=None, follows_path=False, **settings
):
    controller_class = StraightPathController if follows_path else DeployedController
    controller = controller_class(platform, navigator, DriveSettings(**settings))
    scene = FaultyScene(platform, robot, fault) if fault else ExactScene(platform)
    rng = np.random.default_rng(0)
    poses, has_collided = drive_for(
        duration_s, controller, robot, scene, platform, world, sensors or SensorModel(), rng
    )
    assert not has_collided
    return poses, controller


drive_toward_wall = partial(drive_without_collision, follows_path=True)


def assert_stops_near_the_wall(poses, wall_x=WALL_X, within_m=0.4):
    assert wall_x - within_m - HALF_LENGTH < poses[:, 0].max() < wall_x


@pytest.mark.parametrize("speed_cap", [0.5, 2.0])
@pytest.mark.parametrize("name", ["sluggish", "limited", "eager"])
def test_stops_before_a_wall_behind_each_interface(jackal, steady, name, speed_cap):
    robot = ModelRobot(jackal, [read_toml(INTERFACES / f"{name}.toml", Interface)])
    poses, _ = drive_toward_wall(
        jackal, steady(vx=2.0), build_world(build_wall_ahead()), robot, speed_cap=speed_cap
    )
    assert_stops_near_the_wall(poses)


@pytest.mark.parametrize("calibration", [None, TYPICAL_RESPONSE], ids=["uncalibrated", "wrongly calibrated"])
@pytest.mark.parametrize(
    "response",
    [
        Response(delay_s=0.6),
        Response(acceleration=0.3),
        Response(lag_s=1.5),
        Response(gains=(5, 1, 5), delay_s=0.3),
    ],
    ids=["dead time", "acceleration", "time constant", "gain"],
)
def test_stops_before_a_wall_with_the_worst_of_each_parameter(jackal, steady, response, calibration):
    world = build_world(build_wall_ahead())
    poses, _ = drive_toward_wall(
        jackal, steady(vx=0.5), world, ResponseRobot(response), 14, calibration=calibration
    )
    assert_stops_near_the_wall(poses)


def test_weak_brakes_are_not_inferred_from_a_strong_drive(jackal, steady):
    robot = ResponseRobot(Response(deceleration=0.3))
    assert_stops_near_the_wall(
        drive_without_collision(jackal, steady(vx=2), build_world(build_wall_ahead()), robot, speed_cap=2)[0]
    )


@pytest.mark.parametrize(
    "sensors",
    [
        SensorModel(scan_latency_s=0.4),
        SensorModel(scan_latency_s=0.45, odometry_latency_s=0.45),
        BackloggedSensors(backlog_s=0.45, backlog_span_s=(2.0, 99.0)),
        SensorModel(scan_latency_s=1.5, odometry_latency_s=1.5),
    ],
    ids=["late scans", "late from the start", "backlog", "late enough to pass for a clock offset"],
)
def test_stops_before_a_wall_with_old_data(jackal, steady, sensors):
    poses, _ = drive_toward_wall(
        jackal, steady(vx=0.5), build_world(build_wall_ahead()), ResponseRobot(FAST_RESPONSE), 14, sensors
    )
    assert_stops_near_the_wall(poses, within_m=1.5 if sensors.odometry_latency_s > 1 else 0.4)


def test_data_past_the_age_limit_ends_the_goal_with_its_age(jackal, steady):
    sensors = SensorModel(scan_latency_s=1.3)
    poses, controller = drive_without_collision(
        jackal, steady(vx=0.5), build_world(), ResponseRobot(FAST_RESPONSE), 5, sensors
    )
    assert not poses.any() and "1.30 s old" in controller.abort_reason


@pytest.mark.parametrize("value", [math.nan, 0.0, math.inf])
def test_box_that_vanishes_within_80_cm_is_remembered_indefinitely(jackal, steady, value):
    corridor = [build_wall((-1, side), (3, side)) for side in (-0.55, 0.55)]
    world = build_world(build_wall_ahead(2.0, 0.4), *corridor)
    fault = LidarFault(value=value, near_m=0.8, start_s=1.0)
    poses, _ = drive_without_collision(
        jackal, steady(vx=0.5), world, ResponseRobot(FAST_RESPONSE), 25, fault=fault
    )
    assert_stops_near_the_wall(poses, wall_x=2.0, within_m=0.8)


@pytest.mark.parametrize("value", [math.nan, 0.0, math.inf])
def test_lidar_that_goes_blind_ahead_stops_the_robot(jackal, steady, value):
    fault = LidarFault(value=value, sector=(0.0, math.radians(200)), start_s=2.0)
    poses, _ = drive_without_collision(
        jackal, steady(vx=0.5), build_world(build_wall_ahead()), ResponseRobot(FAST_RESPONSE), 3, fault=fault
    )
    assert poses[20, 0] > 0.5 and poses[-1, 0] - poses[20, 0] < 0.15


@pytest.mark.parametrize("no_return", [math.inf, math.nan, 0.0, 65.533])
def test_open_floor_is_crossed_whatever_no_return_reads(jackal, no_return):
    navigator, fault = (
        ExportedPolicy.load("shipped").navigator(speed_cap=0.5),
        LidarFault(no_return=no_return),
    )
    poses, controller = drive_without_collision(
        jackal, navigator, build_world(goal=(3, 0)), ResponseRobot(FAST_RESPONSE), fault=fault
    )
    assert math.dist(poses[-1, :2], (3, 0)) < 0.25 and controller.abort_reason is None


@pytest.mark.parametrize("vx", [-0.5, None], ids=["reversing", "shipped policy"])
def test_parked_robot_does_not_reverse_into_a_wall_it_never_saw(jackal, steady, vx):
    behind = build_wall((-HALF_LENGTH - 0.1 - RADIUS, -0.3), (-HALF_LENGTH - 0.1 - RADIUS, 0.3))
    world = build_world(behind, build_wall_ahead(HALF_LENGTH + 0.2, 0.3), goal=(3, 0))
    navigator = steady(vx=vx) if vx else ExportedPolicy.load("shipped").navigator(speed_cap=0.5)
    poses, _ = drive_without_collision(jackal, navigator, world, ResponseRobot(FAST_RESPONSE), 20)
    assert poses[:, 0].min() > -0.05


def test_goal_behind_the_start_is_reached_by_creeping_forward_to_turn(jackal):
    navigator = ExportedPolicy.load("shipped").navigator(speed_cap=0.5)
    poses, _ = drive_without_collision(
        jackal, navigator, build_world(goal=(-2, 0)), ResponseRobot(FAST_RESPONSE), 20
    )
    assert math.dist(poses[-1, :2], (-2, 0)) < 0.25
