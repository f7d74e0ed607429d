"""Real seconds from a fault to a zero command at the robot, under `eida drive` on the computer's clock."""

import signal
import time
from collections.abc import Callable

from eida.platforms import load_platform
from tests.ros.fake_robot import FakeRobot, FakeRobotConfig, build_room_world
from tests.ros.network import CapturedProcess, RosNetwork
from tests.ros.stop_assertions import wait_until_moving

FAULTS: dict[str, Callable[[FakeRobot, CapturedProcess], None]] = {
    "scans stop": lambda robot, _: robot.config.muted_topics.add("scan"),
    "odometry stops": lambda robot, _: robot.config.muted_topics.add("odom"),
    "eida hangs": lambda _, eida: eida.process.send_signal(signal.SIGSTOP),
    "Ctrl-C": lambda _, eida: eida.process.send_signal(signal.SIGINT),
    "SIGKILL": lambda _, eida: eida.process.kill(),
}


def measure_stop_delay_s(version: int, fault: str) -> float:
    with RosNetwork(version) as network:
        config = FakeRobotConfig(sim_time=False)
        robot = network.enter_context(
            FakeRobot(network, load_platform("jackal"), build_room_world(10.0), config=config)
        )
        eida = network.start_eida("drive", "shipped", "--yes", "--goal", "8,0")
        wait_until_moving(robot, eida)
        caused_s = time.time()
        FAULTS[fault](robot, eida)
        robot.run_for(1.5)
        eida.process.kill()
        last_moving = max(index for index, command in enumerate(robot.commands) if any(command.twist))
        return robot.commands[last_moving + 1].wall_s - caused_s


def main() -> None:
    for fault in FAULTS:
        print(
            f"{fault:<16}",
            *(f"ROS {version} {measure_stop_delay_s(version, fault):.2f} s" for version in (2, 1)),
            flush=True,
        )


if __name__ == "__main__":
    main()
