"""`eida evaluate`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from eida.backends.config import RobotConfig, RosConfig
from eida.backends.resolution import parse_robot, prepare_environments, resolve_robot
from eida.deployment.defaults import GOAL_TOLERANCE_M, SPEED_CAP, STOP_DISTANCE_M
from eida.deployment.simulated_deployment import DeployedController, DriveSettings, check_scan_rate
from eida.errors import EidaError, reject_parameters, validate_ranges
from eida.evaluation import trials
from eida.navigation.navigator import Navigator
from eida.navigation.sensor_model import SensorModel
from eida.platforms import Platform
from eida.progress import ProgressCallback, bind_progress
from eida.reports import evaluation as report
from eida.robots.robot import Robot
from eida.storage.files import read_toml
from eida.workflows import inputs
from eida.workflows.evaluation_worlds import WorldRequest
from eida.workflows.navigator_factory import MPPI, limit_torch_threads, resolve_navigator
from eida.workflows.outputs import OutputDirectory, RunResult, log_result, open_output

if TYPE_CHECKING:
    from eida.dynamics.fitted import DynamicsSource

MAX_TRIAL_COUNT = 100_000
_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class EvaluationResult(RunResult):
    """The result of `evaluate_navigator`.

    Attributes:
        summary: The contents of `summary.json`.
        output_directory: Where the run's files are, or None if none were kept.
        success_rate: The fraction of trials that reached the goal.
        collision_rate: The fraction of trials that ended in a collision.
        score: The mean BARN score, from 0 to 0.5.
        trials: One row per trial, as in `trials.csv`: its world, outcome, time, score and minimum clearance.
        paths: One row per command period of each trial: `world`, `trial`, `t`, and the true `x`, `y`, `yaw`.
    """

    success_rate: float
    collision_rate: float
    score: float
    trials: pd.DataFrame = field(repr=False)
    paths: pd.DataFrame = field(repr=False)


def evaluate_navigator(
    navigator: inputs.PolicyLike | Callable[[], Navigator],
    robot: str | RobotConfig | Robot = "gazebo",
    *,
    worlds: str | None = None,
    map_file: str | Path | None = None,
    routes_file: str | Path | None = None,
    route_count: int | None = None,
    prior_map: bool = True,
    people_count: int | None = None,
    box_count: int | None = None,
    obstacle_tracks_file: str | Path | None = None,
    goal_tolerance_m: float | None = None,
    time_limit_s: float | None = None,
    trial_count: int = 3,
    guided: bool = True,
    platform: inputs.PlatformLike | None = None,
    dynamics: DynamicsSource | None = None,
    deployed: bool = False,
    speed_limit: float | None = None,
    stop_distance_m: float | None = None,
    calibration: inputs.CalibrationLike | None = None,
    sensor_model: str | Path | SensorModel | None = None,
    worker_count: int | None = None,
    seed: int = 0,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> EvaluationResult:
    """Score a policy or a planner in simulation: in the BARN challenge, in generated worlds or on your map.

    Args:
        navigator: A policy, its directory or ONNX file, "shipped", "dwa", "eband", "mppi", or a function that
            returns a new `Navigator`. A run with such a function is never resumed.
        robot: A backend's name, a `RobotConfig`, or your own simulated `Robot` with `n == 1`.
        worlds: BARN worlds, as "0:300:3" (the default) or "0,6,12"; or generated ones, as "generated:0:50",
            "tight:0:50", "building:0:50" or "hall:0:50".
        map_file: A map_server YAML file, instead of `worlds`. Each route through it is one world.
        routes_file: A CSV file of `start_x, start_y, start_yaw, goal_x, goal_y`, in the map frame.
        route_count: Without `routes_file`, the number of routes to sample. By default 20.
        prior_map: Whether the navigator is given the map, building or hall.
        people_count: The number of simulated pedestrians along each route of a map, building or hall.
        box_count: The number of boxes on or beside each such route, which the prior map lacks.
        obstacle_tracks_file: A CSV file of `route, obstacle, t, x, y, radius`: discs that follow these samples.
        goal_tolerance_m: The distance from the goal at which a trial succeeds. By default 0.25 on a map and in
            buildings, and otherwise 1.
        time_limit_s: A trial's timeout. By default 100; on a map, in buildings and in halls, 60 plus four times
            the route's length over the robot's speed, and twice that without the prior map.
        trial_count: The number of trials in each world.
        guided: Whether a policy is given the global planner's path.
        platform: A platform, its name or its TOML file. By default the policy's, that of `dynamics`, or "jackal".
        dynamics: The model that "mppi" plans with (by default "nominal") and that the "fitted" backend moves
            by: a result's `model`, a `Calibration`, or an output directory.
        deployed: Run all that `drive_to_goal` runs: timestamp handling, obstacle memory, the safety layer and
            recovery behaviours.
        speed_limit: With `deployed`, the speed limit in m/s. By default 0.5.
        stop_distance_m: With `deployed`, the clearance that the safety layer keeps. By default 0.03.
        calibration: With `deployed`, the safety layer's `Calibration` or its directory. By default the policy's.
        sensor_model: Sensor rates, latency, noise, dropouts and bias, or their TOML file. By default none.
        worker_count: The number of simulators that run at once. By default one per CPU.
        seed: Seeds every random draw; the same seed gives the same result in simulation.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.

    Returns:
        The outcome rates, and a table of the trials.
    """
    if not deployed:
        reject_parameters(
            "without `deployed`.",
            speed_limit=speed_limit,
            stop_distance_m=stop_distance_m,
            calibration=calibration,
        )
    validate_ranges(
        trial_count=(trial_count, 1, MAX_TRIAL_COUNT),
        speed_limit=(speed_limit, 0.05, 20),
        stop_distance_m=(stop_distance_m, 0, 2),
        worker_count=(worker_count, 1, 256),
        seed=(seed, *inputs.SEED_RANGE),
    )
    world_request = WorldRequest(
        worlds=worlds,
        map_file=map_file,
        routes_file=routes_file,
        route_count=route_count,
        obstacle_tracks_file=obstacle_tracks_file,
        prior_map=prior_map,
        people_count=people_count,
        box_count=box_count,
        goal_tolerance_m=goal_tolerance_m,
        time_limit_s=time_limit_s,
    )
    if (world_count := world_request.count_worlds()) * trial_count > MAX_TRIAL_COUNT:
        raise EidaError(
            f"{world_count:,} worlds × {trial_count:,} trials is past the limit of {MAX_TRIAL_COUNT:,} trials."
        )
    target = parse_robot(robot)
    if isinstance(target, RosConfig):
        raise EidaError(
            "`evaluate_navigator` needs a simulated robot. Drive a ROS robot with `drive_to_goal`."
        )
    is_mppi, is_fitted, lidar = str(navigator).lower() == MPPI, False, "exact"
    if isinstance(target, RobotConfig):
        is_fitted, lidar = target.backend == "fitted", target.lidar
        if is_fitted and target.dynamics is not None:
            reject_parameters("with a RobotConfig that has its own.", dynamics=dynamics)
        if is_fitted:
            target = replace(target, dynamics=(dynamics := dynamics or target.dynamics))
    if dynamics and not (is_mppi or is_fitted):
        raise EidaError("`dynamics` is for `mppi` or for `robot='fitted'`.")
    sensor_file = Path(sensor_model) if isinstance(sensor_model, str | Path) else None
    sensors = read_toml(sensor_file, SensorModel) if sensor_file else sensor_model or SensorModel()
    assert isinstance(sensors, SensorModel)
    if lidar == "gazebo" and (sensors.scan_rate_hz or sensors.scan_latency_s):
        raise EidaError("`sensor_model`: scan_rate_hz and scan_latency_s need `lidar='exact'`.")
    if lidar == "gazebo" and (world_request.has_grid or obstacle_tracks_file):
        raise EidaError("Maps, buildings, halls and `obstacle_tracks_file` need `lidar='exact'`.")
    speed_limit = speed_limit or SPEED_CAP
    deployed_speed_limit = speed_limit if deployed else None
    factory = resolve_navigator(
        navigator,
        inputs.resolve_platform(platform) if platform else None,
        guided,
        dynamics,
        seed,
        deployed_speed_limit,
    )
    platform, period_s = factory.platform, factory.create_navigator().period_s
    title = "the shipped policy" if navigator == "shipped" else inputs.describe_source(navigator)
    if is_fitted and abs(period_s - platform.period_s) > 1e-6:
        raise EidaError(f"{title} commands at a rate of its own, which `robot='fitted'` cannot follow.")
    drive_settings = DriveSettings(
        speed_cap=speed_limit,
        stop_distance_m=STOP_DISTANCE_M if stop_distance_m is None else stop_distance_m,
        calibration=inputs.load_calibration_summary(calibration).compute_response_bounds(platform)
        if calibration
        else factory.calibration,
    )
    if deployed:
        check_scan_rate(sensors.scan_rate_hz)
    resolved, retimed_platform = (
        resolve_robot(target, platform, "worlds", seed),
        _replace_period(platform, period_s),
    )
    report_progress = bind_progress(on_progress, "Evaluating", world_count * trial_count)
    report_progress(0, "loading worlds")
    selected_worlds, world_settings, world_files = world_request.load_worlds(
        platform, deployed_speed_limit, seed
    )
    # In BARN, the controller keeps its own tolerance unless the trial's is smaller.
    tolerance_m = selected_worlds[0].goal_tolerance_m
    drive_settings = drive_settings.model_copy(
        update={
            "goal_tolerance_m": tolerance_m if world_request.has_grid else min(tolerance_m, GOAL_TOLERANCE_M)
        }
    )
    # Gazebo renders one scan per command period of its platform, and a planner has a period of its own.
    create_environment, worker_count = prepare_environments(
        resolved, retimed_platform if lidar == "gazebo" else platform, worker_count
    )
    settings = {
        "policy": factory.content_hash,
        "platform": platform.model_dump(),
        **world_settings,
        "trials": trial_count,
        "guidance": guided,
        **resolved.settings,
        "lidar": lidar,
        "seed": seed,
        **({"deployed": drive_settings.model_dump()} if deployed else {}),
        **({"sensor_model": sensors.model_dump()} if sensor_model else {}),
    }
    if dynamics or is_mppi:
        from eida.dynamics.fitted import hash_dynamics  # It needs torch.

        settings["dynamics"] = hash_dynamics(dynamics or "nominal")
        title += f", with the dynamics {inputs.describe_source(dynamics or 'nominal')}"
    _logger.info("Evaluating %s%s.", title, ", as `eida drive` runs it" if deployed else "")
    input_files = [resolved.interface_file, sensor_file, *world_files.values()]
    with (
        limit_torch_threads(),
        open_output(
            output_directory, overwrite, "evaluate", settings, trials.OUTPUT_FILES, input_files
        ) as run,
    ):
        if not run.finished:
            evaluation = trials.evaluate_trials(
                (lambda: DeployedController(retimed_platform, factory.create_navigator(), drive_settings))
                if deployed
                else factory.create_navigator,
                create_environment,
                platform,
                selected_worlds,
                trial_count,
                seed,
                run.temporary_directory,
                worker_count,
                report_progress,
                sensors,
                speed_cap=deployed_speed_limit,
            )
            evaluation.save(run.directory)
            sources = {
                "Navigator": title,
                "Velocity interface": resolved.interface_file,
                "Sensor model": sensor_file,
                **world_files,
            }
            report.write_evaluation_report(run, platform, selected_worlds, evaluation, sources)
            run.finalize_outputs(evaluation.compute_metrics())
        summary, directory = log_result(run, output_directory, report.format_key_metrics)
        return EvaluationResult(
            summary,
            directory,
            summary["success_rate"],
            summary["collision_rate"],
            summary["score"],
            pd.read_csv(run.directory / trials.TRIALS_FILE, dtype={"world": str}),
            pd.read_parquet(run.directory / trials.PATHS_FILE),
        )


def _replace_period(platform: Platform, period_s: float) -> Platform:
    commands = platform.commands.model_copy(update={"rate_hz": round(1 / period_s, 9)})
    return platform.model_copy(update={"commands": commands})
