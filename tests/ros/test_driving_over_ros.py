import math
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eida.evaluation.world_selection import load_worlds
from eida.geometry import compose_poses
from eida.platforms.platform import LidarSettings
from tests.ros.fake_robot import FakeRobot, FakeRobotConfig, build_pose_fields, build_room_world
from tests.ros.gazebo_trial import run_gazebo_trial
from tests.ros.network import wait_until
from tests.ros.stop_assertions import wait_until_moving

pytestmark = pytest.mark.ros
ROOT = Path(__file__).parents[2]
REVERSED_LIDAR = LidarSettings(
    beams=400, angle_min=0.0, angle_max=6.2675, range_max=12.0, x=-0.1, yaw=math.pi
)
SUCCEEDED, CANCELED, ABORTED = 4, 5, 6
TF_ERROR = 9002


def test_drive_reaches_map_goal_behind_wall_with_other_lidar_in_namespace(network, jackal):
    wall = [(1.2, y) for y in np.arange(-0.5, 0.5, 0.1)]
    config = FakeRobotConfig(
        namespace="/r1", command_topic="go", stamped=network.version == 2, stamp_offset_s=-500.0
    )
    config.map_origin, config.wheel_scale, config.command_timeout_s = (4.0, 1.0, math.pi / 2), 1.1, 0.15
    actual_platform = jackal.model_copy(update={"lidar": REVERSED_LIDAR})
    robot = network.enter_context(
        FakeRobot(network, actual_platform, build_room_world(posts=wall), config=config)
    )
    arguments = [
        "--goal",
        "-1,1.5,0",
        "--goal-frame",
        "map",
        "--ros-args",
        "-r",
        "__ns:=/r1",
        "-r",
        "cmd_vel:=go",
    ]
    program = network.start_eida("drive", "shipped", "--yes", *arguments)
    assert program.wait_for_exit() == 0, program.output
    assert "yaw 180°, says tf" in program.output
    robot.run_for(0.5)
    assert robot.pose == pytest.approx(
        compose_poses(np.array(config.map_origin), np.array([-1, 1.5, 0])), abs=0.27
    )
    assert not robot.has_collided and not any(robot.commands[-1].twist)
    assert not robot.rejected_commands and min(command.stamp_age_s for command in robot.commands) > -0.5
    assert 0.45 < max(command.twist[0] for command in robot.commands) <= 0.5 + 1e-9


@pytest.mark.gazebo
def test_drive_passes_cluttered_world_with_gazebo_jackal(ros2, jackal):
    (world,) = load_worlds("barnlike:0", jackal)
    assert run_gazebo_trial(ros2, jackal, world).outcome == "success"


def test_navigate_to_pose_succeeds_aborts_and_cancels(ros2, jackal):
    robot = ros2.enter_context(FakeRobot(ros2, jackal))
    program = ros2.start_eida("drive", "shipped", "--yes")
    program.wait_for_output("the action /navigate_to_pose")

    def send_goal(frame, *pose):
        robot.received_messages.clear()
        robot.call(
            "send_goal",
            action="/navigate_to_pose",
            pose={"header.frame_id": frame, "pose": build_pose_fields(pose)},
        )

    def wait_for_status():
        wait_until(
            lambda: robot.received_messages and "status" in robot.received_messages[-1][1],
            lambda: program.output,
        )
        return robot.received_messages[-1][1]["status"]

    send_goal("laser", 1.0, 0, 0)
    assert wait_for_status() == SUCCEEDED and robot.pose[0] == pytest.approx(1.055, abs=0.27)
    assert max(fields.get("distance_remaining", 0) for _, fields in robot.received_messages) == pytest.approx(
        1.0, abs=0.1
    )
    send_goal("nowhere", 1.0, 0, 0)
    assert wait_for_status() == ABORTED and "known frames are base_link, laser, map, odom" in program.output
    assert robot.received_messages[-1][1]["error_code"] == TF_ERROR
    send_goal("map", 4.0, 0, 0)
    wait_until_moving(robot, program)
    robot.call("cancel_goal")
    assert wait_for_status() == CANCELED
    robot.run_for(0.3)
    assert not any(robot.command)


def test_shadow_mode_logs_commands_and_sends_none_and_needs_no_torch(ros1, jackal):
    robot = ros1.enter_context(FakeRobot(ros1, jackal))
    script = "import sys; sys.modules.update(torch=None, pandas=None, scipy=None); import eida.cli; eida.cli.main()"
    program = ros1.start_process(
        sys.executable, "-c", script, "drive", "shipped", "--goal", "3,0", "--shadow-log", "log.csv"
    )
    program.wait_for_output("Driving.")
    wait_until(lambda: (ros1.home / "log.csv").read_text().count("\n") > 12)
    program.terminate_process()
    assert pd.read_csv(ros1.home / "log.csv")["cmd_vx"].max() > 0.2
    assert not robot.commands


@pytest.mark.parametrize("answer", ["y", ""])
def test_drive_sends_no_command_before_confirmation(ros1, jackal, answer):
    robot = ros1.enter_context(FakeRobot(ros1, jackal))
    keyboard, terminal = os.openpty()
    ros1.callback(os.close, keyboard)
    ros1.callback(os.close, terminal)
    program = ros1.start_eida("drive", "shipped", "--goal", "0.6,0", stdin=terminal)
    program.wait_for_output("Goal ")
    robot.run_for(0.5)
    assert not robot.commands
    assert all(text in program.output for text in ("/cmd_vel (Twist)", "/odom at 50 Hz", "/scan", "0.5 m/s"))
    os.write(keyboard, f"{answer}\n".encode())
    assert program.wait_for_exit() == (answer != "y"), program.output
    assert bool(robot.commands) == (answer == "y")


def test_drive_rejects_reversed_lidar_before_any_command(ros2, jackal):
    actual_platform = jackal.model_copy(update={"lidar": jackal.lidar.model_copy(update={"yaw": math.pi})})
    robot = ros2.enter_context(FakeRobot(ros2, actual_platform))
    program = ros2.start_eida("drive", "shipped", "--goal", "2,0", "--yes")
    assert program.wait_for_exit() == 1 and program.output.count("\n") == 1
    assert "needs to see from -4" in program.output and not robot.commands


def test_launch_file_drives_to_rviz_goal(ros1, jackal):
    robot = FakeRobot(ros1, jackal, config=FakeRobotConfig(namespace="/r1", with_tf=False))
    robot.advertise_topic("move_base_simple/goal", "geometry_msgs/PoseStamped")
    ros1.enter_context(robot)
    (ros1.home / "roscore.xml").write_text("<launch/>")  # The master runs already, and rosout is not needed.
    roslaunch = ros1.python.parents[1] / "debian/usr/bin/roslaunch"
    arguments = [
        "policy:=shipped",
        "namespace:=r1",
        "options:=--speed-cap 0.3",
        f"eida:={ros1.eida_executable}",
    ]
    program = ros1.start_process(
        *(ros1.python, "-u", roslaunch, "--skip-log-check", "eida_ros", "drive.launch", *arguments),
        ROS_PACKAGE_PATH=str(ROOT / "ros"),
        ROS_ETC_DIR=str(ros1.home),
    )
    program.wait_for_output("Waiting for goals on /r1/move_base_simple/goal")
    robot.publish_message(
        "move_base_simple/goal", {"header.frame_id": "base_link", "pose": build_pose_fields([0.9, 0, 0])}
    )
    program.wait_for_output("Goal reached.")
    assert robot.pose[0] > 0.6 and max(command.twist[0] for command in robot.commands) <= 0.3 + 1e-9
