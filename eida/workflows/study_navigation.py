"""`eida study navigation`."""

import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from eida.backends.config import RobotConfig
from eida.backends.resolution import parse_robot, prepare_environments, resolve_robot
from eida.compute.devices import open_device
from eida.dynamics.windows import split_samples
from eida.errors import EidaError, reject_parameters, validate_ranges
from eida.evaluation import world_selection
from eida.jobs.executors import ProcessExecutor, create_executor
from eida.jobs.simulator_pool import SimulatorFactory
from eida.progress import ProgressCallback
from eida.recordings.read_options import build_read_options
from eida.reports import navigation_study as report
from eida.storage.files import hash_settings
from eida.studies.navigation.jobs import NavigationStudy
from eida.studies.navigation.methods import select_methods
from eida.workflows.inputs import SEED_RANGE, LogsLike, PlatformLike, load_logs, resolve_platform
from eida.workflows.navigator_factory import limit_torch_threads
from eida.workflows.outputs import OutputDirectory, log_result, open_output
from eida.workflows.study_result import StudyResult, read_tables
from eida.workflows.summaries.navigation_study import summarize_navigation_study

MAX_TRIAL_COUNT = 200_000
_CACHE_SUBDIRECTORY = "store"
_logger = logging.getLogger(__name__)


def run_navigation_study(
    platform: PlatformLike = "jackal",
    robot: str | RobotConfig = "gazebo",
    *,
    worlds: str = "0:300:3",
    trial_count: int | None = None,
    seed_count: int | None = None,
    methods: Sequence[str] = (),
    transition_count: int | None = None,
    logs: LogsLike | None = None,
    worker_count: int | None = None,
    device: str | None = None,
    ray_address: str | None = None,
    seed: int = 0,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> StudyResult:
    """Compare learned navigators, classical planners and ablations in the same worlds.

    Fits and trainings run in spawned processes, so a script must call this under `if __name__ == "__main__":`.
    With `overwrite`, the earlier study's policies and trials are reused.

    Args:
        platform: A `Platform`, its TOML file, or "jackal", "go2" or "b2".
        robot: A backend's name, or a `RobotConfig`.
        worlds: BARN worlds, as "0:300:3" or "0,6,12"; or generated ones, as "generated:0:50" or "tight:0:50".
        trial_count: The number of trials in each world. By default 3 for the default method, and 1 for others.
        seed_count: The number of trainings of each method. By default 3, and 1 for ablations.
        methods: The names of the methods to compare. By default all.
        transition_count: The number of transitions in each training. By default its recipe's.
        logs: The logs or the `Recording` to fit dynamics to. By default `data/PLATFORM`.
        worker_count: The number of simulators that run at once. By default one per CPU.
        device: Where policies are trained: "cpu" (the default) or "cuda".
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
        trial_count=(trial_count, 1, MAX_TRIAL_COUNT),
        seed_count=(seed_count, 1, 100),
        transition_count=(transition_count, 1, 10**9),
        worker_count=(worker_count, 1, 256),
        seed=(seed, *SEED_RANGE),
    )
    if ray_address and device == "cuda":
        raise EidaError(
            "`device='cuda'` trains on this machine's GPU, so it cannot be used with `ray_address`."
        )
    if ray_address:
        reject_parameters(
            "with `ray_address`, which runs one job per CPU of the cluster.", worker_count=worker_count
        )
    platform = resolve_platform(platform)
    selected = select_methods(list(methods), seed_count, trial_count, transition_count)
    if not any(method.recipe for method in selected):
        reject_parameters(
            "here: no selected method trains a policy.",
            seed_count=seed_count,
            transition_count=transition_count,
            device=device,
        )
    if not (needs_logs := any(method.fit_recipe for method in selected)):
        reject_parameters("here: no selected method fits dynamics.", logs=logs)
    total_trial_count = world_selection.count_worlds(worlds) * sum(
        method.seed_count * method.trial_count * len(method.guidance_modes) for method in selected
    )
    if total_trial_count > MAX_TRIAL_COUNT:
        raise EidaError(f"{total_trial_count:,} trials are past the limit of {MAX_TRIAL_COUNT:,}.")
    if (
        not isinstance(config := parse_robot(robot), RobotConfig)
        or config.backend == "fitted"
        or config.lidar != "exact"
    ):
        raise EidaError(
            "A study needs a simulator with the exact lidar; `robot='fitted'` needs `eida evaluate`."
        )
    torch_device, resolved = open_device(device or "cpu"), resolve_robot(config, platform, "worlds", seed)
    recording, log_hash, log_paths = None, None, list[Path]()
    if needs_logs:
        default_logs = Path("data", platform.name)
        if not logs and not default_logs.exists():
            raise EidaError(
                f"No recordings in {default_logs}. Make some with `eida collect`, and name them with `logs`."
            )
        loaded, log_paths = load_logs(
            logs or default_logs, build_read_options(platform, on_progress=on_progress)
        )
        recording, log_hash = loaded.recording, loaded.content_hash
        split_samples(recording, platform, seed)  # Rejects a log that no fit could use.
    environments = SimulatorFactory(prepare_environments(resolved, platform, worker_count)[0])
    selected_worlds = world_selection.load_worlds(worlds, platform)
    settings = {
        "platform": platform.model_dump(),
        "logs": log_hash,
        "methods": {
            method.name: {"seeds": method.seed_count, "trials": method.trial_count} for method in selected
        },
        "recipes": hash_settings(
            [method.recipe.model_dump() if method.recipe else None for method in selected]
        ),
        "worlds": worlds,
        "world_contents": world_selection.hash_worlds(selected_worlds),
        **resolved.settings,
        "seed": seed,
    }
    input_files = [*log_paths, resolved.interface_file]
    with (
        limit_torch_threads(),
        open_output(
            output_directory, overwrite, "study navigation", settings, report.OUTPUT_FILES, input_files
        ) as run,
    ):
        if not run.finished:
            cache = (
                run.output_directory / _CACHE_SUBDIRECTORY
            )  # Shared with the study that this one replaces.
            study = NavigationStudy(
                platform,
                selected,
                recording,
                log_hash,
                selected_worlds,
                environments,
                resolved.settings,
                seed,
                cache,
                torch_device,
            )
            _logger.info(report.format_scope(study))
            with closing(create_executor(worker_count, ray_address)) as executor:
                try:
                    study.run(
                        executor if ray_address else ProcessExecutor(worker_count), executor, on_progress
                    )
                finally:  # An interrupted study has tables too.
                    summary, tables = summarize_navigation_study(study)
                    inputs = {"Logs": log_paths or None, "Velocity interface": resolved.interface_file}
                    report.write_navigation_study_report(run, study, summary, tables, inputs)
            run.finalize_outputs(summary)
        return StudyResult(
            *log_result(run, output_directory, report.format_key_metrics),
            read_tables(run, report.OUTPUT_FILES),
        )
