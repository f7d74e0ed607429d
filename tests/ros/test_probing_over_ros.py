import json
import signal

import numpy as np
import pandas as pd
import pytest

from eida.platforms.platform import BUILTIN_PLATFORM_DIRECTORY
from eida.robots.interface import Interface
from tests.ros.fake_robot import FakeRobot, FakeRobotConfig
from tests.ros.network import wait_until
from tests.ros.stop_assertions import MAX_STOP_DELAY_S, measure_stop_delay_s, wait_until_moving

pytestmark = pytest.mark.ros
TRUE_INTERFACE = Interface(gain_x=0.8, gain_yaw=0.55, delay_s=0.12, lag_s=0.15)
LIVE_ARGUMENTS = ["--platform", "jackal", "--robot", "ros", "--yes", "--out", "out"]


def test_calibrate_recovers_true_gains_from_reference_despite_odometry_scale_error(network, jackal):
    config = FakeRobotConfig(
        stamped=network.version == 2, wheel_scale=1.25, stamp_offset_s=-77.0, command_timeout_s=0.15
    )
    config.with_mocap, config.map_origin = network.version == 1, (1.0, -2.0, 2.0)
    robot = network.enter_context(FakeRobot(network, jackal, interface=TRUE_INTERFACE, config=config))
    reference = "mocap" if config.with_mocap else "map"
    program = network.start_eida("calibrate", *LIVE_ARGUMENTS, "--reference", reference, "--max-seconds", 16)
    assert program.wait_for_exit() == 0, program.output
    estimates = json.loads((network.home / "out/summary.json").read_text())["parameters"]
    for name in ("gain_x", "gain_yaw", "delay_s"):
        assert estimates[name]["mean"] == pytest.approx(getattr(TRUE_INTERFACE, name), abs=0.05)
    assert not any(robot.commands[-1].twist) and np.abs(robot.path)[:, :2].max() < 3


def test_leaving_the_workspace_ends_a_calibration_and_keeps_its_data(network, jackal):
    """Its reference pose slides away, as if the robot were pushed."""
    small_workspace = (
        "[workspace]\ncorners = [[2, 2], [-1.3, 2], [-1.3, -2], [2, -2]]\n[topics]\nreference = 'mocap'"
    )
    (network.home / "robot.toml").write_text(
        (BUILTIN_PLATFORM_DIRECTORY / "jackal.toml").read_text() + small_workspace
    )
    robot = network.enter_context(
        FakeRobot(network, jackal, config=FakeRobotConfig(with_mocap=True, with_scan=False))
    )
    program = network.start_eida("calibrate", *LIVE_ARGUMENTS, "--platform", "robot.toml")
    wait_until_moving(robot, program)
    for step in range(1, 20):
        robot.config.map_origin = (0.1 * step, 0.0, 0.0)
        robot.run_for(0.06)
    assert program.wait_for_exit() == 1 and "left the workspace" in program.output
    assert "NOTHING STOPS THE ROBOT" in program.output and not any(robot.command)
    assert pd.read_parquet(network.home / "out/recording.parquet")["x"].min() < -1
    assert not (network.home / "out/summary.json").exists()


def test_collect_yields_to_a_joystick_keeps_its_data_at_ctrl_c_and_stops_for_an_obstacle(network, jackal):
    robot = FakeRobot(network, jackal, name="twist_mux")
    robot.advertise_topic("wheels/cmd_vel", "geometry_msgs/Twist")
    network.start_peer("wheels").call(
        "create_subscription", topic="/wheels/cmd_vel", message_type="geometry_msgs/Twist"
    )
    network.enter_context(robot)
    program, recording_path = (
        network.start_eida("collect", *LIVE_ARGUMENTS, "--minutes", 5),
        network.home / "out/recording.parquet",
    )
    wait_until_moving(robot, program)
    joystick = {"wheels/cmd_vel": {"linear.x": 0.123}}
    assert (
        measure_stop_delay_s(robot, lambda: robot.config.extra_messages.update(joystick)) <= MAX_STOP_DELAY_S
    )
    robot.config.extra_messages.clear()
    wait_until_moving(robot, program)
    assert measure_stop_delay_s(robot, lambda: program.process.send_signal(signal.SIGINT)) <= MAX_STOP_DELAY_S
    assert (
        program.wait_for_exit() == 130
        and "another node is commanding the robot on /wheels/cmd_vel" in program.output
    )
    first_recording = pd.read_parquet(recording_path)
    assert first_recording["flagged"].any() and first_recording[["cmd_vx", "cmd_wz"]].to_numpy().any()

    program = network.start_eida("collect", *LIVE_ARGUMENTS, "--minutes", 5)
    wait_until(lambda: not any(robot.command))
    wait_until_moving(robot, program)
    person = {"scan_filter": lambda scan: scan | {"ranges": [0.3] * 20 + scan["ranges"][20:]}}
    assert measure_stop_delay_s(robot, lambda: vars(robot.config).update(person)) <= MAX_STOP_DELAY_S
    assert program.wait_for_exit() == 1 and "something is too close" in program.output
    pd.testing.assert_frame_equal(pd.read_parquet(recording_path)[: len(first_recording)], first_recording)
    assert pd.read_parquet(recording_path)["group"].nunique() == first_recording["group"].nunique() + 1


def test_adapt_probes_live_robot_and_ends_with_zero_command(ros2, jackal):
    robot = ros2.enter_context(FakeRobot(ros2, jackal, interface=TRUE_INTERFACE))
    program = ros2.start_eida("adapt", *LIVE_ARGUMENTS, "--seconds", 25)
    program.wait_for_output("skid_acceleration")  # The last of the fit's lines; the training needs no robot.
    estimates = {line.split()[0]: line.split()[1] for line in program.output.splitlines() if " to " in line}
    for name in ("gain_x", "gain_yaw", "delay_s", "lag_s"):
        assert float(estimates[name]) == pytest.approx(getattr(TRUE_INTERFACE, name), abs=0.05), (
            program.output
        )
    assert not any(robot.commands[-1].twist) and np.abs(robot.path)[:, :2].max() < 3
