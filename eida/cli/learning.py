"""The commands from a recording to a scored policy: `fit`, `train`, `evaluate`, and `demo`, which runs them all."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import eida
from eida.cli import options
from eida.deployment.defaults import SPEED_CAP, STOP_DISTANCE_M


def run_demo(
    out: Annotated[Path, Option(help="The output directory.")] = Path("runs/demo"),
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Record, fit, train and evaluate on the built-in model robot, in about 3 minutes."""
    eida.run_demo(seed=seed, **options.OutputOptions(out, overwrite).keywords)


def run_fit(
    *,
    logs: options.LogPaths,
    platform: options.PlatformName,
    recipe: Annotated[
        Literal["default", "published", "rwm-u"],
        Option(help="`published` is EIDA as published, and `rwm-u` a recurrent baseline."),
    ] = "default",
    topics: options.TopicOptions,
    columns: options.Columns = None,
    device: options.Device = "cpu",
    output: options.RunOptions,
) -> None:
    """Fit a model of a robot's motion, and of its odometry, to logs."""
    eida.fit_dynamics(
        logs, platform, recipe=recipe, device=device, columns=columns, **vars(topics), **output.keywords
    )


def run_train(
    *,
    platform: options.PlatformName,
    dynamics: Annotated[
        str,
        Option(
            help="The output directory of `eida fit`, `eida adapt` or `eida calibrate`; `nominal`; or `randomised`."
        ),
    ],
    recipe: Annotated[str, Option(help="default, static, published, or a TOML file.")] = "default",
    transition_count: Annotated[
        int | None,
        Option("--transitions", help="Simulated transitions to train on. By default the recipe's."),
    ] = None,
    map_file: Annotated[
        Path | None,
        Option(
            "--map", metavar="MAP.yaml", help="A map_server map to train in, beside the generated worlds."
        ),
    ] = None,
    device: options.Device = "cpu",
    output: options.RunOptions,
) -> None:
    """Train a navigation policy with SAC in generated worlds. An interrupted run resumes."""
    eida.train_policy(
        platform,
        dynamics,
        recipe=recipe,
        transition_count=transition_count,
        map_file=map_file,
        device=device,
        **output.keywords,
    )


def run_evaluate(
    *,
    navigator: Annotated[
        str,
        Argument(
            metavar="POLICY",
            help="The output directory of `eida train` or `eida adapt`, an .onnx file of `eida export`, "
            "`shipped` (the pretrained policy), `dwa`, `eband` or `mppi`.",
        ),
    ],
    world_options: options.EvaluationWorldOptions,
    trial_count: Annotated[int, Option("--trials", min=1, help="Trials in each world.")] = 3,
    guided: Annotated[
        bool,
        Option(
            "--guidance/--no-guidance", help="Whether the policy is given the global planner's (Navfn) path."
        ),
    ] = True,
    platform: Annotated[
        str | None, Option(help=f"{options.PLATFORM_HELP} By default the policy's, or jackal.")
    ] = None,
    robot: Annotated[str, options.build_robot_option("gazebo", "mujoco", "model", "fitted")] = "gazebo",
    velocity_interface: options.InterfaceFile = None,
    dynamics: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="The output directory of `eida fit`, `eida adapt` or `eida calibrate`, or `nominal`: "
            "the model that `mppi` plans with (by default `nominal`), and that `--robot fitted` moves by.",
        ),
    ] = None,
    lidar: Annotated[
        Literal["exact", "gazebo"], Option(help="Exact ray casting, or Gazebo's rendered lidar.")
    ] = "exact",
    deployed: Annotated[
        bool,
        Option(
            "--deployed",
            help="Run all that `eida drive` runs: timestamp handling, obstacle memory, the safety layer and recovery.",
        ),
    ] = False,
    speed_limit: Annotated[
        float | None,
        Option(
            "--speed-cap",
            min=0.05,
            max=20,
            help=f"With --deployed, the speed limit in m/s. By default {SPEED_CAP}.",
        ),
    ] = None,
    stop_distance_m: Annotated[
        float | None,
        Option(
            "--stop-distance",
            min=0,
            max=2,
            help=f"With --deployed, the footprint's minimum clearance in m. By default {STOP_DISTANCE_M}.",
        ),
    ] = None,
    calibration: options.CalibrationDirectory = None,
    sensor_model: Annotated[
        Path | None,
        Option(metavar="FILE", help="A TOML file of sensor rates, latency, noise, dropouts and bias."),
    ] = None,
    worker_count: options.WorkerCount = None,
    output: options.RunOptions,
) -> None:
    """Score a policy or a classical planner, in BARN or on your own map. An interrupted run resumes."""
    eida.evaluate_navigator(
        navigator,
        eida.RobotConfig(robot, velocity_interface, lidar=lidar),
        **vars(world_options),
        trial_count=trial_count,
        guided=guided,
        platform=platform,
        dynamics=dynamics,
        deployed=deployed,
        speed_limit=speed_limit,
        stop_distance_m=stop_distance_m,
        calibration=calibration,
        sensor_model=sensor_model,
        worker_count=worker_count,
        **output.keywords,
    )
