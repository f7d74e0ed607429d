"""Latency, backlog, clock offsets and queues at the client, over real ROS."""

import math
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from eida.errors import EidaError
from eida.ros.client import RosClient
from eida.ros.config import RosGraphConfig
from eida.ros.preflight import check_clock_rate, check_rates, run_preflight
from tests.ros.fake_robot import FakeRobot, FakeRobotConfig, build_pose_fields
from tests.ros.network import TIMEOUT_S, wait_until

pytestmark = pytest.mark.ros
FORWARD = np.array([0.05, 0.0, 0.0])
# On the computer's clock a busy machine may keep a sensor silent for long.
GRAPH_CONFIG = RosGraphConfig(sensor_timeout_s=30.0)


def build_timed_robot(clock_ahead_s):
    """Return a real-time robot whose messages carry their true time, and the origin of that time."""
    origin_s = time.time()

    def get_true_time_s(fields):
        return fields["header.stamp"] - clock_ahead_s - origin_s

    return origin_s, FakeRobotConfig(
        sim_time=False,
        stamped=True,
        stamp_offset_s=clock_ahead_s,
        odometry_filter=lambda fields: fields | {"twist.twist.linear.y": get_true_time_s(fields)},
        scan_filter=lambda fields: fields | {"range_max": get_true_time_s(fields)},
    )


def open_client(network, monkeypatch, graph_config=GRAPH_CONFIG):
    monkeypatch.setattr("os.environ", network.environment)
    return network.enter_context(closing(RosClient(graph_config)))


def step_until(client, condition, command=FORWARD):
    """Return the first step's result that satisfies `condition`. Stalls of a busy machine only delay it."""
    deadline = time.monotonic() + TIMEOUT_S
    while not condition(result := client.step(command, 0.05)):
        assert time.monotonic() < deadline, result
    return result


def get_node_process():
    (node,) = (
        child for child in psutil.Process().children() if "node/worker.py" in " ".join(child.cmdline())
    )
    return node


@pytest.mark.parametrize("clock_ahead_s", [0.0, 5.0, -5.0])
def test_late_data_keeps_its_true_time_and_commands_are_on_the_robots_clock(
    network, jackal, monkeypatch, clock_ahead_s
):
    origin_s, robot_config = build_timed_robot(clock_ahead_s)
    robot_config.latencies_s = {"scan": 0.35}
    robot = network.enter_context(FakeRobot(network, jackal, config=robot_config))
    client = open_client(network, monkeypatch)
    check_rates(run_preflight(client), GRAPH_CONFIG)
    client.enable_commands()

    def wait_for_ages(odometry_age_s, scan_age_s, is_stopped):
        def has_expected_ages(result):
            return (
                len(result.odometry)
                and result.scan
                and result.time_s - origin_s - result.odometry[-1, 5] >= odometry_age_s
                and result.time_s - origin_s - result.scan[1].range_max >= scan_age_s
                and (
                    result.stop_reason is not None and result.stop_reason.kind == "sensor"
                    if is_stopped
                    else result.stop_reason is None
                )
            )

        result = step_until(client, has_expected_ages)
        tolerance_s = (
            0.08  # An offset hides the smallest latency, and the robot's stamps are rounded to its ticks.
        )
        assert result.odometry[:, 0] - origin_s == pytest.approx(result.odometry[:, 5], abs=tolerance_s)
        assert result.scan[0] - origin_s == pytest.approx(result.scan[1].range_max, abs=tolerance_s)
        step_until(client, lambda _: any(robot.command) != is_stopped)
        return result

    wait_for_ages(-math.inf, 0.3, is_stopped=False)
    robot_config.latencies_s = {"odom": 0.45, "scan": 0.45}
    wait_for_ages(0.42, 0.42, is_stopped=False)
    robot_config.latencies_s = {"odom": 1.2, "scan": 1.2}
    reason = wait_for_ages(1.15, 1.15, is_stopped=True).stop_reason.reason
    assert "odometry from /odom is" in reason and "s old on arrival" in reason
    robot_config.latencies_s = {}
    wait_for_ages(-math.inf, -math.inf, is_stopped=False)
    ages_s = [command.stamp_age_s for command in robot.commands + robot.rejected_commands]
    assert abs(np.median(ages_s)) < 0.1 and min(ages_s) > -0.1


def test_stale_data_is_rejected_at_start(ros1, jackal):
    robot = ros1.enter_context(FakeRobot(ros1, jackal, config=FakeRobotConfig(latencies_s={"scan": 1.5})))
    program = ros1.start_eida("drive", "shipped", "--goal", "2,0", "--yes")
    assert program.wait_for_exit() == 1 and program.output.count("\n") == 1, program.output
    assert all(text in program.output for text in ("/scan is 1.", "backlog", "not synchronised"))
    assert not robot.commands


def test_substitute_node_stamps_its_zero_on_the_robots_clock(ros2, jackal, monkeypatch):
    robot = ros2.enter_context(
        FakeRobot(ros2, jackal, config=FakeRobotConfig(stamped=True, stamp_offset_s=5.0))
    )
    client = open_client(ros2, monkeypatch)
    run_preflight(client)
    client.enable_commands()
    step_until(client, lambda result: result.stop_reason is None and any(robot.command))
    get_node_process().kill()
    command_count = len(robot.commands)
    client.close()
    wait_until(lambda: len(robot.commands) > command_count and not any(robot.command), "a zero command")
    assert not robot.rejected_commands


def test_stalled_node_resumes_with_the_newest_messages(network, jackal, monkeypatch):
    robot = network.enter_context(FakeRobot(network, jackal, config=FakeRobotConfig(sim_time=False)))
    client = open_client(network, monkeypatch)
    run_preflight(client)
    node = get_node_process()
    node.suspend()
    try:
        robot.run_for(1.0)
        robot.config.muted_topics = {"odom", "scan"}
        robot.run_for(0.1)
    finally:
        node.resume()
    results = [client.step(np.zeros(3), 0.05) for _ in range(6)]
    odometry_times_s = np.concatenate([result.odometry[:, 0] for result in results])
    assert 1 <= np.sum(odometry_times_s > odometry_times_s[-1] - 0.5) <= 5


def test_slow_clock_is_rejected_for_probing_only(ros1, jackal, monkeypatch):
    ros1.enter_context(FakeRobot(ros1, jackal, config=FakeRobotConfig(clock_period_s=0.1)))
    preflight = run_preflight(open_client(ros1, monkeypatch))
    check_rates(preflight, RosGraphConfig())
    with pytest.raises(EidaError, match=r"/clock is published at 10 Hz.*publish_rate"):
        check_clock_rate(preflight)


def test_aborted_goal_has_an_error_code_and_a_reached_one_has_none(ros2, jackal, monkeypatch):
    robot = ros2.enter_context(FakeRobot(ros2, jackal))
    client = open_client(ros2, monkeypatch)
    check_clock_rate(run_preflight(client))
    client.enable_goals(from_others=True)

    def send_goal(goal_id):
        robot.call(
            "send_goal",
            action="/navigate_to_pose",
            pose={"header.frame_id": "odom", "pose": build_pose_fields([1, 0, 0])},
        )
        step_until(client, lambda result: result.goal and result.goal.goal_id == goal_id)

    def wait_for_result():
        wait_until(
            lambda: any("status" in fields for _, fields in robot.received_messages), "the goal's result"
        )
        (result,) = (fields for _, fields in robot.received_messages if "status" in fields)
        robot.received_messages.clear()
        return result["error_code"], result["error_msg"]

    send_goal(1)
    client.end_goal(1, False, "no_progress", "no progress for 30 s")
    assert wait_for_result() == (105, "no progress for 30 s")
    send_goal(2)
    send_goal(3)
    assert wait_for_result() == (9000, "the goal was preempted by another goal")
    client.end_goal(3, True)
    assert wait_for_result() == (0, "")
