import math

import numpy as np
import pytest

from eida.deployment.control_loop import ControlLoop
from eida.deployment.goal_controller import GoalController
from eida.evaluation.world_selection import load_worlds
from eida.navigation.planner import GlobalPlanner
from eida.platforms import load_platform
from eida.robots.interface import Interface
from eida.ros.sensor_state import SensorState
from eida.worlds.scene import ExactScene
from eida.worlds.world import World
from tests.ros.fake_client import FakeRosClient, drive_to_goal
from tests.ros.fake_robot import build_room_world
from tests.safety.simulation import build_wall

ZERO = np.zeros(3)


@pytest.mark.parametrize("interface", [Interface(delay_s=0.1, lag_s=0.15), Interface(gain_x=2.0, lag_s=0.1)])
@pytest.mark.parametrize("wz", [0.0, 0.15])
def test_navigator_that_drives_at_wall_does_not_collide(jackal, steady, interface, wz):
    client = FakeRosClient(jackal, interface, build_room_world(2.0), tick_s=0.02)
    assert "for" in drive_to_goal(client, (30, 0), steady(vx=2.0, wz=wz))
    assert not client.has_collided and np.abs(client.path)[:, :2].max() > 1.5
    assert np.abs(client.commands)[:, 0].max() <= 0.5
    assert np.hypot(*np.diff(client.path, axis=0)[15:, :2].T).max() < 0.07


def test_corridor_with_4_cm_clearance_is_passed_without_stopping(jackal, steady):
    half_gap = jackal.footprint.width / 2 + 0.04 + 0.075
    walls = np.vstack([build_wall((1, side * half_gap), (3, side * half_gap)) for side in (1, -1)])
    client = FakeRosClient(jackal, world=build_room_world(posts=walls))
    assert drive_to_goal(client, (4, 0), steady(vx=0.5)) is None and client.time_s < 10


def test_policy_on_mismatched_robot_reaches_goal_without_collision(jackal, shipped):
    """It was trained on a body that skids, and on this one it steers into posts."""
    for world in load_worlds("tight:100:102", jackal):
        client = FakeRosClient(jackal, Interface(gain_yaw=1.25, delay_s=0.04, lag_s=0.08), world, tick_s=0.02)
        assert (
            drive_to_goal(client, world.goal, shipped.navigator(speed_cap=0.5)) is None
            and not client.has_collided
        )


@pytest.mark.parametrize("name", ["jackal", "go2"])
def test_near_goal_behind_robot_is_reached_with_its_heading(name, steady):
    client = FakeRosClient(load_platform(name))
    assert drive_to_goal(client, (-0.3, 0.3, -2.0), steady()) is None
    client.step(ZERO, 1.0)
    assert math.dist(client.pose[:2], (-0.3, 0.3)) < 0.25 and client.pose[2] == pytest.approx(-2, abs=0.15)


def test_a_far_goal_is_reached_past_walls_on_a_map_of_bounded_size(jackal, shipped):
    walls = np.vstack([build_wall((x - 1.5, x + 1.5), (x + 1.5, x - 1.5)) for x in (4, 8, 13, 19)])
    client = FakeRosClient(
        jackal, world=World("far", walls, 0.075, ZERO, ZERO[:2]), odometry_hz=20, tick_s=0.05
    )
    assert (
        drive_to_goal(client, (24, 24), shipped.navigator(speed_cap=1.0), speed_cap=1.0) is None
        and not client.has_collided
    )


def test_planner_keeps_obstacles_when_goal_moves_off_its_map(jackal):
    scene, planner = ExactScene(jackal), GlobalPlanner(jackal)
    scene.reset(World("wall", build_wall((2, -1), (2, 1)), 0.075, ZERO, ZERO[:2]))
    assert planner.plan_path(scene.get_scan(ZERO), ZERO, np.array([0.0, -3]))[-1] == pytest.approx(
        [0, -3], abs=0.05
    )
    empty_scan = np.full(jackal.lidar.beams, np.nan)
    for _ in range(2):
        path = planner.plan_path(empty_scan, ZERO, np.array([5000.0, 0]))
        assert path[-1, 0] > 6 and np.abs(path[:, 1]).max() > 1.2
    assert planner.plan_path(empty_scan, ZERO, np.array([-5000.0, 0]))[-1, 0] < -6


def test_heading_that_cannot_be_reached_is_a_failure(jackal, steady):
    half_gap = jackal.footprint.width / 2 + 0.05 + 0.075
    walls = np.vstack([build_wall((0.6, side * half_gap), (3, side * half_gap)) for side in (1, -1)])
    client = FakeRosClient(jackal, world=build_room_world(posts=walls), tick_s=0.02)
    failure = drive_to_goal(client, (2, 0, math.pi / 2), steady(vx=0.5))
    assert "from its heading" in failure and "an obstacle blocks it" in failure and not client.has_collided


def test_slow_robot_arrives_at_rest_on_the_goals_heading(jackal, steady):
    client = FakeRosClient(jackal, Interface(gain_yaw=2, delay_s=0.4, lag_s=0.8), tick_s=0.02)
    assert drive_to_goal(client, (1, 0, 2.0), steady(vx=0.3)) is None
    client.step(ZERO, 5.0)
    assert client.pose[2] == pytest.approx(2.0, abs=0.2)


def test_control_loop_keeps_a_bounded_pose_history(jackal, steady):
    client = FakeRosClient(jackal, tick_s=0.02)
    sensor_state = SensorState(jackal, [client.get_scan()])
    loop = ControlLoop(sensor_state, GoalController(jackal, steady(), 0.5, 0.03, 0.25))
    for _ in range(300):
        loop.update(client.step(loop.command, 0.1))
    assert len(sensor_state.odometry_filter.pose_buffer) < 50 * 11
