"""Measure how quickly a fake robot is stopped."""

from tests.ros.network import wait_until

MAX_STOP_DELAY_S = 0.3


def wait_until_moving(robot, program=None):
    def is_moving():
        assert program is None or program.process.poll() is None, program.output
        return len(robot.commands) > 5 and all(any(command.twist) for command in robot.commands[-5:])

    wait_until(is_moving, lambda: program and program.output)


def measure_stop_delay_s(robot, cause):
    """Return the time on the robot's clock from calling `cause` to the zero after the last non-zero command."""
    robot.config.lead_s, lead_s = 0.0, robot.config.lead_s
    robot.run_for(0.04)
    cause()
    caused_s, first_index = robot.time_s, len(robot.commands) - 1
    wait_until(lambda: not any(robot.command) or robot.time_s > caused_s + 20, "a zero command")
    robot.config.lead_s = lead_s
    robot.run_for(0.5)
    commands = robot.commands[first_index:]
    assert not any(commands[-1].twist), "the robot was left moving"
    moving_indices = [index for index, command in enumerate(commands) if any(command.twist)]
    return round(commands[moving_indices[-1] + 1 if moving_indices else 0].time_s - caused_s, 6)
