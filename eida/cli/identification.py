"""The commands that measure a robot: `adapt`, `inspect`, `calibrate` and `collect`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import eida
from eida.cli import options
from eida.cli.ignored_options import reject_options
from eida.cli.ros_options import MotionOptions, ShadowOptions, build_robot_config
from eida.errors import EidaError, validate_ranges

_PROBED_ROBOT = options.build_robot_option("model", "gazebo", "mujoco", "isaac", "ros")


def run_adapt(
    *,
    platform: options.PlatformName,
    robot: Annotated[str, _PROBED_ROBOT],
    velocity_interface: options.InterfaceFile = None,
    duration_s: Annotated[int, Option("--seconds", min=10, max=3600, help="The longest probing time.")] = 60,
    excitation: Annotated[
        Literal["active", "random"],
        Option(
            "--probes", help="Select the most informative safe command sequence each time, or a random one."
        ),
    ] = "active",
    transition_count: Annotated[
        int | None,
        Option(
            "--transitions",
            min=1,
            max=10**9,
            help="Simulated transitions to train on. By default 2.5 million.",
        ),
    ] = None,
    gait: options.GaitPath = None,
    asset: options.AssetPath = None,
    topics: options.TopicOptions,
    ros: MotionOptions,
    device: options.Device = "cpu",
    output: options.RunOptions,
) -> None:
    """Probe a robot for a minute, fit its dynamics, and train a policy. A rerun resumes without moving it again."""
    config = build_robot_config(robot, velocity_interface, ros, topics, gait=gait, asset=asset)
    eida.adapt_policy(
        platform,
        config,
        duration_s=duration_s,
        excitation=excitation,
        transition_count=transition_count,
        device=device,
        confirm_motion=ros.confirm_motion,
        **output.keywords,
    )


def run_inspect(
    *,
    logs: options.LogPaths,
    platform: Annotated[str | None, Option(help="A platform whose topics and command timeout apply.")] = None,
    topics: options.TopicOptions,
    columns: options.Columns = None,
    reference_model: Annotated[
        Path | None,
        Option(
            "--against",
            metavar="DIR",
            help="Check whether the logs still agree with this output of `eida adapt`, `fit` or `calibrate`.",
        ),
    ] = None,
    output: options.OutputOptions,
) -> None:
    """Show the topics of logs, their faults, and the axes that they excite."""
    eida.inspect_logs(
        logs, platform, reference_model=reference_model, columns=columns, **vars(topics), **output.keywords
    )


def run_calibrate(
    *,
    more_logs: Annotated[
        list[Path] | None, Argument(metavar="[LOG]...", help="More logs for --from-log.")
    ] = None,
    platform: Annotated[str | None, Option(help=options.PLATFORM_HELP)] = None,
    robot: Annotated[str | None, _PROBED_ROBOT] = None,
    from_log: Annotated[
        list[Path] | None, Option(metavar="LOG...", help="Read logs, and move no robot.")
    ] = None,
    velocity_interface: options.InterfaceFile = None,
    method: Annotated[
        str,
        Option(
            "--selector", help="How probes are selected: default, published, or another method of the study."
        ),
    ] = "default",
    planner_commands: Annotated[
        Path | None,
        Option(help="A table of your planner's commands. Accuracy in their directions is weighted most."),
    ] = None,
    max_duration_s: Annotated[
        int,
        Option(
            "--max-seconds",
            min=1,
            max=600,
            help="The robot time after which probing stops without convergence.",
        ),
    ] = 240,
    terrain: Annotated[
        Literal["floor", "stairs"], Option(help="A calibration is valid for one terrain.")
    ] = "floor",
    gait: options.GaitPath = None,
    asset: options.AssetPath = None,
    topics: options.TopicOptions,
    columns: options.Columns = None,
    ros: MotionOptions,
    shadow: ShadowOptions,
    device: options.Device = "cpu",
    seed: options.Seed = 0,
    output: options.OutputOptions,
) -> None:
    """Identify a robot's gains, velocity limits, dead time and time constant, by probing it or from logs."""
    if from_log:
        reject_options(
            *("robot", "velocity_interface", "method", "planner_commands", "max_duration_s", "terrain"),
            *("gait", "asset", "device", MotionOptions, ShadowOptions),
            reason="with --from-log, which drives nothing.",
        )
        reject_options("seed", reason="with --from-log, as the fit draws no random numbers.")
        eida.calibrate_from_logs(
            [*from_log, *(more_logs or ())], platform, columns=columns, **vars(topics), **output.keywords
        )
        return
    if more_logs or columns:
        raise EidaError(f"{more_logs[0] if more_logs else '--column'}: logs are read with --from-log LOG.")
    if not (platform and robot):
        raise EidaError(
            "Give --platform and --robot to probe a robot, or --from-log to read logs. See --help."
        )
    config = build_robot_config(robot, velocity_interface, ros, topics, shadow, gait=gait, asset=asset)
    eida.calibrate_robot(
        platform,
        config,
        method=method,
        max_duration_s=max_duration_s,
        planner_commands=planner_commands,
        terrain=terrain,
        device=device,
        seed=seed,
        confirm_motion=ros.confirm_motion,
        **output.keywords,
    )


def run_collect(
    *,
    platform: options.PlatformName,
    robot: Annotated[str, options.build_robot_option("model", "gazebo", "mujoco", "ros")],
    minutes: Annotated[float, Option(help="The robot time to record.")],
    policy: Annotated[
        str | None, Option(help="A policy's directory, or `shipped`, to drive 80% of the time.")
    ] = None,
    velocity_interface: options.InterfaceFile = None,
    topics: options.TopicOptions,
    ros: MotionOptions,
    shadow: ShadowOptions,
    worker_count: options.WorkerCount = None,
    output: options.RunOptions,
) -> None:
    """Record a robot under random excitation and under a policy: in generated worlds, or live in its workspace."""
    config = build_robot_config(robot, velocity_interface, ros, topics, shadow)
    validate_ranges(minutes=(minutes, 0.1, 6000))
    eida.collect_recording(
        platform,
        config,
        duration_s=60 * minutes,
        policy=policy,
        worker_count=worker_count,
        confirm_motion=ros.confirm_motion,
        **output.keywords,
    )
