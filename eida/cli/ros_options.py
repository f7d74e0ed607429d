"""Options of the commands that connect to a ROS robot."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Abort, Option, confirm

import eida
from eida.cli.ignored_options import reject_options
from eida.cli.options import DriveTopicOptions, TopicOptions

Namespace = Annotated[str | None, Option(help="The robot's ROS namespace.")]
Remaps = Annotated[
    list[str] | None, Option("--remap", "-r", metavar="FROM:=TO", help="A ROS remapping; may be repeated.")
]


@dataclass(frozen=True)
class RosOptions:
    namespace: Namespace = None
    remaps: Remaps = None
    sim_time: Annotated[bool | None, Option(help="Follow /clock. By default, as the ROS system does.")] = None
    discovery_timeout_s: Annotated[
        float, Option("--wait", min=0, max=600, help="Seconds to wait for the robot's topics at the start.")
    ] = 15.0

    def build_config(self, *groups: DriveTopicOptions | ShadowOptions) -> eida.RosConfig:
        options = {name: value for group in (self, *groups) for name, value in vars(group).items()}
        return eida.RosConfig(
            **{name: value for name, value in options.items() if name != "yes" and value is not None}
        )


@dataclass(frozen=True)
class MotionOptions(RosOptions):
    deadman_topic: Annotated[
        str | None,
        Option("--deadman", help="A Bool or Joy topic that must keep publishing true for the robot to move."),
    ] = None
    deadman_button: Annotated[int | None, Option(min=0, max=255, help="The index of that Joy's button.")] = (
        None
    )
    stop_distance_m: Annotated[
        float | None,
        Option(
            "--stop-distance",
            min=0,
            max=2,
            help="The footprint's minimum clearance from obstacles, in m. By default 0.15, and 0.03 for `eida drive`.",
        ),
    ] = None
    sensor_timeout_s: Annotated[
        float,
        Option(
            "--sensor-timeout",
            min=0.05,
            max=2,
            help="Seconds without a scan or odometry after which the robot stops.",
        ),
    ] = 0.25
    yes: Annotated[bool, Option("--yes", "-y", help="Move the robot without asking first.")] = False

    @property
    def confirm_motion(self) -> Callable[[str], bool] | None:
        if self.yes:
            return lambda _: True
        return _ask_for_confirmation if sys.stdin and sys.stdin.isatty() else None


@dataclass(frozen=True)
class ShadowOptions:
    shadow: Annotated[bool, Option("--shadow", help="Compute and log commands, and publish none.")] = False
    shadow_log: Annotated[
        Path | None, Option(help="The CSV file for --shadow. By default a new one under runs/.")
    ] = None


def build_robot_config(
    backend: str,
    interface_file: Path | None,
    ros: MotionOptions,
    *groups: TopicOptions | ShadowOptions,
    gait: Path | None = None,
    asset: Path | None = None,
) -> eida.RobotConfig | eida.RosConfig:
    """Reject the options of the other kind of robot, so that a safety option is never silently dropped."""
    if backend != "ros":
        reason = f"on --robot {backend}. Such options need --robot ros."
        reject_options(TopicOptions, MotionOptions, ShadowOptions, reason=reason)
        return eida.RobotConfig(backend, interface_file, gait=gait, asset=asset)
    reject_options(
        "velocity_interface", reason="on a ROS robot, which has its own. It is for simulated robots."
    )
    reason = "on a ROS robot. Such options need simulated legs: --robot mujoco or --robot isaac."
    reject_options("gait", "asset", reason=reason)
    return ros.build_config(*groups)


def _ask_for_confirmation(_description: str) -> bool:
    """The description has been printed already, as a log record."""
    with suppress(Abort):
        return confirm("The robot will move. Is the area clear?")
    return False
