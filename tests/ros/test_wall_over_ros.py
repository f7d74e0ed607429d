"""`eida drive` with a policy that drives straight at a wall, while the robot's data is late."""

import sys

import pytest

from eida.robots.interface import Interface
from tests.ros.conftest import open_network
from tests.ros.fake_robot import FakeRobot, FakeRobotConfig, build_room_world
from tests.ros.network import wait_until

pytestmark = pytest.mark.ros
WALL_X_M = 3.5
# The dead time leaves little margin for data that is taken for newer than it is.
RESPONSE = Interface(delay_s=0.3, lag_s=0.2)
FULL_SPEED_AHEAD = (
    "import numpy, eida.cli; from eida.policy.exported import ExportedPolicy; "
    "ExportedPolicy.compute_commands = lambda _, observations: numpy.tile([2.0, 0, 0], (len(observations), 1)); "
    "eida.cli.main()"
)


@pytest.mark.parametrize(
    ("version", "options", "backlog_s"),
    [
        pytest.param(2, {"latencies_s": {"scan": 0.4}, "stamp_offset_s": 5.0}, 0, id="ros2-late-scans-ahead"),
        pytest.param(1, {"stamp_offset_s": -5.0}, 0.45, id="ros1-backlog-behind"),
        pytest.param(2, {"clock_period_s": 0.1}, 0, id="ros2-10-hz-clock"),
    ],
)
def test_robot_stops_short_of_the_wall(jackal, version, options, backlog_s):
    with open_network(version) as network:
        config = FakeRobotConfig(stamped=True, **options)
        robot = network.enter_context(
            FakeRobot(network, jackal, build_room_world(WALL_X_M), RESPONSE, config=config)
        )
        program = network.start_process(
            sys.executable,
            "-c",
            FULL_SPEED_AHEAD,
            "drive",
            "shipped",
            "--goal",
            "6,0",
            "--speed-cap",
            1.4,
            "--yes",
        )

        def wait_until_past(x_m):
            wait_until(
                lambda: robot.pose[0] > x_m or program.process.poll() is not None, lambda: program.output
            )
            assert robot.pose[0] > x_m, program.output

        wait_until_past(0.2)
        # The backlog grows gradually, so that no topic is silent for the sensor timeout.
        for index in range(1, 10 if backlog_s else 0):
            config.latencies_s = dict.fromkeys(("odom", "scan", "tf"), backlog_s * index / 9)
            robot.run_for(0.1)
        wait_until_past(WALL_X_M - 0.8)
        robot.run_for(3.0)
        assert not robot.has_collided and not robot.rejected_commands, program.output
        assert max(command.twist[0] for command in robot.commands) > 0.7
