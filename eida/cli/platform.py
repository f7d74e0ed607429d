"""`eida platform new`."""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Abort, Argument, BadParameter, Option, confirm, prompt

import eida
from eida.cli import options
from eida.cli.ignored_options import reject_options
from eida.cli.ros_options import RosOptions
from eida.cli.terminal import TERMINAL
from eida.errors import EidaError

if TYPE_CHECKING:
    from eida.platform_generator.questions import PlatformPrompt

Number = float | None


@dataclass(frozen=True)
class PlatformOverrides:
    length: Annotated[Number, Option(help="The footprint's length, wheels and payload included, in m.")] = (
        None
    )
    width: Annotated[Number, Option(help="The footprint's width, wheels and payload included, in m.")] = None
    diameter: Annotated[Number, Option(help="A round footprint's diameter, in place of both, in m.")] = None
    center_x: Annotated[Number, Option(help="The x of the footprint's centre in base_link, in m.")] = None
    max_vx: Annotated[Number, Option(help="The forward velocity limit, in m/s.")] = None
    max_vy: Annotated[Number, Option(help="The lateral velocity limit, in m/s; 0 unless holonomic.")] = None
    max_wz: Annotated[Number, Option(help="The yaw rate limit, in rad/s.")] = None
    linear_acceleration: Annotated[Number, Option(help="The braking deceleration, in m/s².")] = None
    yaw_acceleration: Annotated[Number, Option(help="The angular braking deceleration, in rad/s².")] = None
    rate: Annotated[Number, Option(help="The policy's control rate, in Hz.")] = None
    command_timeout: Annotated[Number, Option(help="The base driver's cmd_vel timeout, in s.")] = None
    lidar_fov_deg: Annotated[Number, Option(help="The lidar's field of view, centred on its heading.")] = None
    lidar_range: Annotated[Number, Option(help="The lidar's maximum range, in m.")] = None
    lidar_x: Annotated[Number, Option(help="The lidar's x (forward) in base_link, in m.")] = None
    lidar_y: Annotated[Number, Option(help="The lidar's y (left) in base_link, in m.")] = None
    lidar_yaw_deg: Annotated[Number, Option(help="The lidar's heading: 0 is forward, 90 left, 180 back.")] = (
        None
    )


def run_platform_new(
    *,
    logs: Annotated[
        list[Path] | None, Argument(metavar="[LOG]...", help="Bags or tables of the robot as it drives.")
    ] = None,
    live: Annotated[bool, Option("--live", help="Read a running robot's ROS topics. Nothing moves.")] = False,
    path: Annotated[Path, Option("--out", metavar="FILE.toml", help="The file to write.")] = Path(
        "robot.toml"
    ),
    name: Annotated[str | None, Option(help="The platform's name. By default the file's.")] = None,
    overrides: PlatformOverrides,
    topics: options.TopicOptions,
    columns: options.Columns = None,
    ros: RosOptions,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write a platform file from logs, from live topics or from prompts. Options override detected values."""
    if not live:
        reject_options(RosOptions, reason="without --live.")
    try:
        eida.generate_platform(
            logs or None,
            robot=ros.build_config() if live else None,
            path=path,
            name=name,
            overwrite=overwrite,
            prompter=_TerminalPrompter() if sys.stdin and sys.stdin.isatty() else None,
            on_progress=TERMINAL.show_progress,
            columns=columns,
            **vars(topics),
            **vars(overrides),
        )
    except Abort:
        raise EidaError("Not answered, so nothing was written.") from None
    print(f"Wrote {path}. Check it, then give it to other commands as --platform {path}.")


class _TerminalPrompter:
    """Asks for the values that were neither given nor detected."""

    def ask_is_round(self) -> bool:
        TERMINAL.close_progress_bar()
        return confirm("Is the robot's footprint round?", default=None)

    def ask_value(self, question: PlatformPrompt) -> float:
        TERMINAL.close_progress_bar()
        return float(prompt(question.text, question.default, value_proc=partial(_parse_answer, question)))


def _parse_answer(question: PlatformPrompt, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise BadParameter("Give only a number, with a decimal point, as in 0.35.") from None
    if not question.low <= value <= question.high:
        raise BadParameter(question.format_range())
    return value
