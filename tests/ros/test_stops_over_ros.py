"""Every stop condition of `eida drive`, on a robot that would follow its last command indefinitely."""

import math
import signal
from contextlib import closing

import numpy as np
import psutil
import pytest

from eida.deployment import control_loop
from eida.deployment.goal_controller import GoalController
from eida.ros.client import GOAL_TOPICS, RosClient
from eida.ros.config import RosGraphConfig
from eida.ros.preflight import run_preflight
from eida.ros.sensor_state import SensorState
from tests.ros.conftest import open_network
from tests.ros.fake_robot import FakeRobot, FakeRobotConfig, build_pose_fields, build_room_world
from tests.ros.network import wait_until
from tests.ros.stop_assertions import MAX_STOP_DELAY_S, measure_stop_delay_s, wait_until_moving

pytestmark = pytest.mark.ros
DEADMAN_PRESSED = {"deadman": {"data": True}}


@pytest.fixture(scope="module", params=[2, 1], ids=["ros2", "ros1"])
def running_drive(request, jackal):
    """One node, which must outlive every fault."""
    with open_network(request.param) as network:
        robot = FakeRobot(
            network,
            jackal,
            build_room_world(20.0),
            config=FakeRobotConfig(stamped=network.version == 2, extra_messages=dict(DEADMAN_PRESSED)),
        )
        robot.advertise_topic("deadman", "std_msgs/Bool")
        robot.advertise_topic("eida/cancel", "std_msgs/Empty")
        robot.advertise_topic(GOAL_TOPICS[network.version], "geometry_msgs/PoseStamped")
        network.enter_context(robot)
        program = network.start_eida("drive", "shipped", "--yes", "--deadman", "deadman")
        program.wait_for_output("Waiting for goals")
        yield robot, program, GOAL_TOPICS[network.version]


def build_constant_scan_filter(value):
    return lambda scan: scan | {"ranges": [value] * len(scan["ranges"])}


def add_too_close_ranges(scan):
    return scan | {"ranges": [*scan["ranges"][:350], *[-math.inf] * 20, *scan["ranges"][370:]]}


FAULTS = {
    "scans stop": ({"muted_topics": {"scan"}}, "no usable scan"),
    "odometry stops": ({"muted_topics": {"odom"}}, "no usable odometry"),
    "the stamps jump": ({"odometry_filter": lambda odom: odom | {"header.stamp": 5.0}}, "Goal dropped"),
    "odometry is NaN": (
        {"odometry_filter": lambda odom: odom | {"twist.twist.linear.x": math.nan}},
        "no usable odometry",
    ),
    "all ranges are 0": ({"scan_filter": build_constant_scan_filter(0.0)}, "0% of the scan's beams"),
    "something is too close": ({"scan_filter": add_too_close_ranges}, None),
    "the clock stops": ({"muted_topics": {"clock"}}, None),
    "the dead-man is released": ({"extra_messages": {"deadman": {"data": False}}}, "dead-man"),
    "the dead-man times out": ({"extra_messages": {}}, "dead-man"),
}


def start_goal(running_drive):
    robot, program, topic = running_drive
    robot.run_for(0.3)
    robot.publish_message(topic, {"header.frame_id": "odom", "pose": build_pose_fields([17, 0, 0])})
    robot.run_for(0.4)
    wait_until_moving(robot, program)
    return robot, program, len(program.output)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_the_robot_stops_it(running_drive, fault):
    robot, program, output_offset = start_goal(running_drive)
    changes, message = FAULTS[fault]
    before = dict(vars(robot.config))
    try:
        assert measure_stop_delay_s(robot, lambda: vars(robot.config).update(changes)) <= MAX_STOP_DELAY_S
        assert message is None or message in program.output[output_offset:]
    finally:
        vars(robot.config).update(before)


@pytest.mark.parametrize("jump_s", [60.0, -60.0])
def test_a_jump_of_the_clock_stops_the_robot_and_drops_the_goal(running_drive, jump_s):
    robot, program, output_offset = start_goal(running_drive)

    def jump_clock():
        with robot.tick_lock:
            robot.time_s += jump_s
            robot.commands.append(robot.commands[-1]._replace(time_s=robot.time_s))

    assert measure_stop_delay_s(robot, jump_clock) <= MAX_STOP_DELAY_S
    assert "Goal dropped: the clock jumped" in program.output[output_offset:]


def test_cancelled_goal_stops_robot_and_ends_publishing(running_drive):
    robot, _, _ = start_goal(running_drive)
    assert measure_stop_delay_s(robot, lambda: robot.publish_message("eida/cancel", {})) <= MAX_STOP_DELAY_S
    robot.run_for(0.6)
    count = len(robot.commands)
    robot.run_for(0.3)
    assert len(robot.commands) == count


def test_hung_client_stops_robot_and_resumes_on_recovery(running_drive):
    robot, program, _ = start_goal(running_drive)
    try:
        assert (
            measure_stop_delay_s(robot, lambda: program.process.send_signal(signal.SIGSTOP))
            <= MAX_STOP_DELAY_S
        )
    finally:
        program.process.send_signal(signal.SIGCONT)
    wait_until_moving(robot, program)


def test_goal_survives_short_sensor_outage_and_is_aborted_after_long_one(running_drive):
    robot, program, output_offset = start_goal(running_drive)
    measure_stop_delay_s(robot, lambda: robot.config.muted_topics.add("scan"))
    robot.config.muted_topics.clear()
    wait_until_moving(robot, program)
    robot.config.muted_topics.add("scan")
    program.wait_for_output(
        "Goal dropped: no usable scan",
        program.output[:output_offset].count("Goal dropped: no usable scan") + 1,
    )
    robot.config.muted_topics.clear()
    robot.run_for(0.6)
    assert not any(robot.command)


def start_driving(network, jackal):
    robot = network.enter_context(FakeRobot(network, jackal, build_room_world(20.0)))
    program = network.start_eida("drive", "shipped", "--yes", "--goal", "15,0")
    wait_until_moving(robot, program)
    (worker,) = psutil.Process(program.process.pid).children()
    return robot, program, worker


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_ending_eida_stops_the_robot_and_leaves_no_process(network, jackal, name):
    robot, program, worker = start_driving(network, jackal)
    assert (
        measure_stop_delay_s(robot, lambda: program.process.send_signal(signal.Signals[name]))
        <= MAX_STOP_DELAY_S
    )
    assert program.wait_for_exit() != 0 and "Traceback" not in program.output
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, "the node to end")


def test_a_node_that_is_terminated_stops_the_robot_first(ros1, jackal):
    robot, program, worker = start_driving(ros1, jackal)
    assert measure_stop_delay_s(robot, worker.terminate) <= MAX_STOP_DELAY_S
    assert program.wait_for_exit() == 1 and "SIGTERM" in program.output


def test_killed_node_is_replaced_by_one_that_stops_robot(ros2, jackal):
    robot, program, worker = start_driving(ros2, jackal)
    worker.kill()
    assert program.wait_for_exit() == 1 and "The ROS 2 node stopped" in program.output
    robot.run_for(0.1)
    assert not any(robot.command)


def test_nan_from_the_policy_never_reaches_the_robot(network, jackal, steady, monkeypatch):
    """On the computer's clock, with no simulated one."""
    robot = network.enter_context(
        FakeRobot(network, jackal, config=FakeRobotConfig(sim_time=False, stamped=True))
    )
    monkeypatch.setattr("os.environ", network.environment)
    navigator = steady(vx=0.3)
    controller = GoalController(jackal, navigator, 0.5, 0.03, 0.25)
    control_loop.warm_up_controller(controller)

    def command_nan_after_start(scan, pose, twist, goal):
        return navigator.twist * (np.nan if pose[0] > 0.15 else 1)

    navigator.command = command_nan_after_start
    # A busy machine may keep a sensor silent for long on this clock.
    with closing(RosClient(RosGraphConfig(sensor_timeout_s=2.0))) as client:
        preflight = run_preflight(client)
        sensor_state = SensorState(jackal, preflight.scans)
        client.enable_commands()
        control_loop.flush_sensor_backlog(client, sensor_state, controller.period_s)
        client.enable_goals(from_others=False)
        client.set_goal([4, 0], None)
        goal_id, failure, kind = next(
            control_loop.run_control_loop(client, sensor_state, controller, lambda line: None)
        )
        client.end_goal(goal_id, reached=False)
        wait_until(lambda: not any(robot.command), "a zero command")
    assert "not finite" in failure and kind == "invalid_command" and not preflight.sim_time
    assert {command.twist for command in robot.commands} == {(0.3, 0, 0), (0, 0, 0)}
