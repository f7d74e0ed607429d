"""`eida study calibration` and `eida study navigation`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import eida
from eida.cli import options

RayAddress = Annotated[
    str | None,
    Option("--ray", metavar="ADDRESS", help="Run on a Ray cluster: its head node's HOST:PORT, or `auto`."),
]
Methods = Annotated[list[str] | None, Option("--method", help="Run only this method; may be repeated.")]


def run_calibration_study(
    *,
    platform: options.PlatformName,
    robot: Annotated[str, options.build_robot_option("model", "mujoco", "isaac")],
    session_count: Annotated[
        int | None,
        Option(
            "--sessions",
            min=1,
            max=2000,
            help="Sessions per method; 200 is the full study. By default a small study.",
        ),
    ] = None,
    max_duration_s: Annotated[
        int | None, Option("--seconds", min=5, max=600, help="The longest session; 240 in the full study.")
    ] = None,
    methods: Methods = None,
    terrain: Annotated[
        Literal["floor", "stairs"] | None,
        Option(help="Only this terrain. By default a legged robot has half of each."),
    ] = None,
    gait: options.GaitPath = None,
    asset: options.AssetPath = None,
    ray_address: RayAddress = None,
    output: options.RunOptions,
) -> None:
    """Compare calibration methods on the same sampled velocity interfaces. An interrupted study resumes."""
    eida.run_calibration_study(
        platform,
        eida.RobotConfig(robot, gait=gait, asset=asset),
        session_count=session_count,
        max_duration_s=max_duration_s,
        methods=methods or (),
        terrain=terrain,
        ray_address=ray_address,
        **output.keywords,
    )


def run_navigation_study(
    *,
    worlds: Annotated[str, Option(help=options.WORLDS_HELP)] = "0:300:3",
    trial_count: Annotated[
        int | None,
        Option(
            "--trials",
            min=1,
            help="Trials in each world. By default 3 for `default`, and 1 for other methods.",
        ),
    ] = None,
    seed_count: Annotated[
        int | None,
        Option(
            "--seeds", min=1, max=100, help="Trainings of each method. By default 3, and 1 for ablations."
        ),
    ] = None,
    methods: Methods = None,
    transition_count: Annotated[
        int | None,
        Option(
            "--transitions", min=1, max=10**9, help="Transitions in each training. By default its recipe's."
        ),
    ] = None,
    platform: options.PlatformName = "jackal",
    logs: Annotated[
        list[Path] | None,
        Option("--log", help="A log to fit dynamics to; may be repeated. By default data/PLATFORM."),
    ] = None,
    robot: Annotated[str, options.build_robot_option("gazebo", "mujoco", "model", "fitted")] = "gazebo",
    velocity_interface: options.InterfaceFile = None,
    worker_count: options.WorkerCount = None,
    device: Annotated[
        Literal["cpu", "cuda"] | None, Option(help="Train on the CPU (the default), or on an NVIDIA GPU.")
    ] = None,
    ray_address: RayAddress = None,
    output: options.RunOptions,
) -> None:
    """Compare learned and classical navigators, and ablations, in the same worlds. An interrupted study resumes.

    With --overwrite, the earlier study's policies and trials are reused.
    """
    eida.run_navigation_study(
        platform,
        eida.RobotConfig(robot, velocity_interface),
        worlds=worlds,
        trial_count=trial_count,
        seed_count=seed_count,
        methods=methods or (),
        transition_count=transition_count,
        logs=logs or None,
        worker_count=worker_count,
        device=device,
        ray_address=ray_address,
        **output.keywords,
    )
