"""Options that several commands have in common. A dataclass's fields are named as the API's keywords are."""

import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from eida.cli.terminal import TERMINAL

PLATFORM_HELP = "jackal, go2, b2, or a platform's TOML file."
WORLDS_HELP = "BARN worlds, as 0:300:3 or 0,6,12; or generated:0:50, tight:0:50, building:0:50 or hall:0:50."
_BACKEND_HELP = {
    "model": "an ideal rigid body behind a velocity interface",
    "gazebo": "the Jackal in Gazebo",
    "mujoco": "a walking Go2 or B2 in MuJoCo",
    "isaac": "a walking Go2 or B2 in Isaac Lab",
    "fitted": "moves as the --dynamics of `eida evaluate` predict",
    "ros": "your own robot, through ROS",
    "FILE.py:NAME": "a backend that your file adds with eida.register_backend",
}

PlatformName = Annotated[str, Option("--platform", help=PLATFORM_HELP)]
Device = Annotated[Literal["cpu", "cuda"], Option(help="Compute on the CPU, or on an NVIDIA GPU.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")]
InterfaceFile = Annotated[
    Path | None,
    Option(
        "--interface",
        help="A TOML file of a simulated robot's gains, velocity limits, dead time and time constant.",
    ),
]
GaitPath = Annotated[Path | None, Option(help="A gait file, in place of the built-in trot.")]
AssetPath = Annotated[Path | None, Option(help="Your own robot model: MJCF for MuJoCo, USD for Isaac Lab.")]
WorkerCount = Annotated[
    int | None,
    Option("--workers", min=1, max=256, help="Simulators that run at once. By default one per CPU."),
]
CalibrationDirectory = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The output of `eida calibrate` or `eida adapt`, for the safety layer. By default the policy's own "
        "calibration; without one, the worst case is assumed until the robot's response has been observed.",
    ),
]
LogPaths = Annotated[
    list[Path],
    Argument(metavar="LOG...", help="Bags, CSV or Parquet tables, TUM poses, or directories of them."),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="NAME=COLUMN",
        help="Map a table's column to a signal, as in cmd_vx=throttle. With no header, [FILE:]NAME=INDEX, from 0.",
    ),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an earlier run in --out, once this one has finished.")
]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]


def build_robot_option(*backends: str) -> Any:
    """Return a `--robot` option that accepts `backends`, and the backend that a user's file registers."""

    def parse_backend(text: str) -> str:
        file, separator, name = text.rpartition(".py:")
        if separator:
            runpy.run_path(f"{file}.py")
        elif name.lower() not in backends:
            raise BadParameter(f"{text!r} is not one of {', '.join(backends)} or FILE.py:NAME.")
        return name.lower()

    choices = (*backends, "FILE.py:NAME")
    descriptions = "; ".join(f"{name}: {_BACKEND_HELP[name]}" for name in choices)
    return Option(parser=parse_backend, metavar="NAME", help=f"{descriptions}.")


@dataclass(frozen=True)
class OutputOptions:
    output_directory: Annotated[
        Path | None, Option("--out", help="The output directory. By default one under runs/.")
    ] = None
    overwrite: Overwrite = False

    @property
    def keywords(self) -> dict[str, Any]:
        directory = self.output_directory or "auto"
        return vars(self) | {"output_directory": directory, "on_progress": TERMINAL.show_progress}


@dataclass(frozen=True)
class RunOptions(OutputOptions):
    seed: Seed = 0


@dataclass(frozen=True)
class EvaluationWorldOptions:
    worlds: Annotated[str | None, Option(help=f"{WORLDS_HELP} By default 0:300:3.")] = None
    map_file: Annotated[
        Path | None,
        Option("--map", metavar="MAP.yaml", help="A map_server map as the world, instead of --worlds."),
    ] = None
    routes_file: Annotated[
        Path | None,
        Option(
            "--routes",
            metavar="FILE",
            help="With --map, a CSV of start_x, start_y, start_yaw, goal_x, goal_y.",
        ),
    ] = None
    route_count: Annotated[
        int | None,
        Option(help="With --map and without --routes, the number of routes to sample. By default 20."),
    ] = None
    prior_map: Annotated[bool, Option(help="Whether the navigator is given the map.")] = True
    people_count: Annotated[
        int | None, Option("--people", help="Simulated pedestrians along each route.")
    ] = None
    box_count: Annotated[
        int | None, Option("--boxes", help="Boxes on or beside each route, which the prior map lacks.")
    ] = None
    obstacle_tracks_file: Annotated[
        Path | None,
        Option(
            "--obstacle-tracks",
            metavar="FILE",
            help="A CSV of route, obstacle, t, x, y, radius: discs that follow these samples.",
        ),
    ] = None
    goal_tolerance_m: Annotated[
        float | None,
        Option(
            "--goal-tolerance",
            help="The distance from the goal at which a trial succeeds, in m. By default 1; on a map 0.25.",
        ),
    ] = None
    time_limit_s: Annotated[
        float | None,
        Option(
            "--time-limit",
            help="A trial's timeout in s. By default 100; on a map 60 + 4 × the route's length / the robot's speed.",
        ),
    ] = None


@dataclass(frozen=True)
class DriveTopicOptions:
    command_topic: Annotated[str | None, Option(help="The cmd_vel topic, if there are several.")] = None
    odometry_topic: Annotated[str | None, Option(help="The odometry topic, if there are several.")] = None
    scan_topic: Annotated[str | None, Option(help="The LaserScan topic, if there are several.")] = None


@dataclass(frozen=True)
class TopicOptions(DriveTopicOptions):
    reference: Annotated[
        str | None,
        Option(help="A ground-truth pose: a topic, a tf frame, a TUM file, or `scans` for scan matching."),
    ] = None
