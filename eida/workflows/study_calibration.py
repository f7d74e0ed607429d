"""`eida study calibration`."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial

from eida.backends import factory
from eida.backends.config import RobotConfig
from eida.backends.registry import get_backend
from eida.backends.resolution import parse_robot
from eida.calibration.methods import get_calibration_method
from eida.calibration.probes.workspace import validate_workspace
from eida.errors import EidaError, reject_parameters, validate_ranges
from eida.jobs.executors import create_executor
from eida.platforms import Platform
from eida.progress import ProgressCallback, bind_progress
from eida.reports import calibration_study as report
from eida.robots.robot import Robot
from eida.studies.calibration.config import StudyConfig
from eida.studies.calibration.jobs import CalibrationStudy
from eida.workflows.inputs import SEED_RANGE, PlatformLike, resolve_platform
from eida.workflows.outputs import OutputDirectory, log_result, open_output
from eida.workflows.study_result import StudyResult, read_tables
from eida.workflows.summaries.calibration_study import format_scope, summarize_calibration_study

_MAX_ISAAC_WORKERS = 4  # Each holds a simulator of over a gigabyte.
_logger = logging.getLogger(__name__)


def run_calibration_study(
    platform: PlatformLike,
    robot: str | RobotConfig,
    *,
    session_count: int | None = None,
    max_duration_s: float | None = None,
    methods: Sequence[str] = (),
    terrain: str | None = None,
    ray_address: str | None = None,
    seed: int = 0,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> StudyResult:
    """Compare calibration methods on the same randomly sampled velocity interfaces.

    Args:
        platform: A `Platform`, its TOML file, or "jackal", "go2" or "b2".
        robot: "model", "mujoco", "isaac", a registered backend that supports batches, or its `RobotConfig`.
        session_count: The number of sessions per method; 200 is the full study. By default a small study runs.
        max_duration_s: The longest session; 240 in the full study.
        methods: The names of the methods to compare. By default all.
        terrain: "floor" or "stairs". By default a legged robot has half of its sessions on each.
        ray_address: Run on a Ray cluster: its head node's "HOST:PORT", or "auto".
        seed: Seeds every random draw; the same seed gives the same result in simulation.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.

    Returns:
        The summary and the tables.
    """
    validate_ranges(
        session_count=(session_count, 1, 2000),
        max_duration_s=(max_duration_s, 5, 600),
        seed=(seed, *SEED_RANGE),
    )
    platform, config = resolve_platform(platform), parse_robot(robot)
    if not isinstance(config, RobotConfig) or not get_backend(config.backend).supports_batches:
        raise EidaError("`robot` must be a backend that simulates batches, such as model, mujoco or isaac.")
    reject_parameters("in this study, which samples its own.", velocity_interface=config.velocity_interface)
    for name in methods:
        get_calibration_method(name)
    validate_workspace(platform)
    if terrain is None and (config.terrain != "floor" or not get_backend(config.backend).supports_legs):
        terrain = config.terrain
    config, has_body = replace(config, terrain=terrain or "floor"), config.backend != "model"
    factory.validate_robot_config(config, "probing")
    study_config = StudyConfig.from_options(
        has_body, session_count, max_duration_s, tuple(dict.fromkeys(methods)), (terrain,) if terrain else ()
    )
    settings = {
        "platform": platform.model_dump(),
        "robot": config.backend,
        "files": factory.hash_quadruped_files(config, platform),
        **asdict(study_config),
        "seed": seed,
    }
    with open_output(output_directory, overwrite, "study calibration", settings, report.OUTPUT_FILES) as run:
        if not run.finished:
            _logger.info(format_scope(study_config))
            create_bodies = partial(_create_bodies, config, platform) if has_body else None
            study = CalibrationStudy(platform, study_config, create_bodies, seed, run.temporary_directory)
            worker_count = (
                min(os.process_cpu_count() or 1, _MAX_ISAAC_WORKERS) if config.backend == "isaac" else 1
            )
            try:
                with closing(create_executor(worker_count, ray_address)) as executor:
                    study.run(executor, bind_progress(on_progress, "Calibrating", study_config.robot_time_s))
            finally:  # An interrupted study has tables too.
                summary, tables = summarize_calibration_study(study)
                report.write_calibration_study_report(
                    run, study, summary, tables, {"Gait": config.gait, "Asset": config.asset}
                )
            run.finalize_outputs(summary)
        return StudyResult(
            *log_result(run, output_directory, report.format_key_metrics),
            read_tables(run, report.OUTPUT_FILES),
        )


def _create_bodies(config: RobotConfig, platform: Platform, robot_count: int, terrain: str) -> Robot:
    return factory.create_robot(replace(config, terrain=terrain), platform, robot_count=robot_count)
