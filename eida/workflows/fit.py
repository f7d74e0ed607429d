"""`eida fit`."""

from dataclasses import dataclass, field
from typing import Literal, Unpack

from eida.compute.devices import open_device
from eida.dynamics import fitted
from eida.dynamics.prediction import horizon_errors
from eida.dynamics.recipes import fit_by_recipe
from eida.dynamics.windows import split_samples
from eida.errors import EidaError, validate_ranges
from eida.progress import ProgressCallback, bind_progress
from eida.recordings.coverage import describe_coverage_gaps
from eida.recordings.ground_truth import sort_notes
from eida.recordings.kinematics import require_turning_in_place
from eida.recordings.read_options import ReadKeywords, build_read_options
from eida.reports import fit as report
from eida.reports.tensorboard import TENSORBOARD_DIRECTORY, write_events
from eida.workflows.inputs import (
    SEED_RANGE,
    LogsLike,
    PlatformLike,
    describe_source,
    load_logs,
    resolve_platform,
)
from eida.workflows.outputs import OutputDirectory, RunResult, log_result, open_output


@dataclass(frozen=True, eq=False)
class FitResult(RunResult):
    """The result of `fit_dynamics`.

    Attributes:
        summary: The contents of `summary.json`.
        output_directory: Where the run's files are, or None if none were kept.
        model: The fitted dynamics, which every `dynamics` parameter accepts.
    """

    model: fitted.FittedModel = field(repr=False)


def fit_dynamics(
    logs: LogsLike,
    platform: PlatformLike,
    *,
    recipe: Literal["default", "published", "rwm-u"] = "default",
    device: str = "cpu",
    seed: int = 0,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
    **read_options: Unpack[ReadKeywords],
) -> FitResult:
    """Fit a model of a robot's motion, and of its odometry's velocity estimate, to logs.

    Args:
        logs: A `Recording`, or the paths of bags, CSV or Parquet tables, TUM poses, or directories of them.
        platform: A `Platform`, its TOML file, or "jackal", "go2" or "b2".
        recipe: "default", "published" (EIDA as published), or "rwm-u" (a recurrent baseline).
        device: "cpu", or "cuda" for an NVIDIA GPU.
        seed: Seeds every random draw; the same seed gives the same result in simulation.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.
        **read_options: `command_topic`, `odometry_topic`, `scan_topic`, `reference` and `columns`, as for
            `read_logs`.

    Returns:
        The model. `summary["horizons"]` has its errors on held-out data, beside the nominal model's.

    Raises:
        EidaError: If the logs are too short, or are a car-like robot's.
    """
    validate_ranges(seed=(seed, *SEED_RANGE))
    if recipe not in ("default", "published", "rwm-u"):
        raise EidaError(f"`recipe` must be default, published or rwm-u, not {recipe!r}.")
    platform, torch_device = resolve_platform(platform), open_device(device)
    options = build_read_options(platform, on_progress=on_progress, **read_options)
    loaded, paths = load_logs(logs, options)
    recording = loaded.recording
    require_turning_in_place(recording, describe_source(paths[0] if paths else logs))
    training, validation = split_samples(recording, platform, seed)
    settings = {
        "platform": platform.model_dump(),
        "logs": loaded.content_hash,
        **options.settings,
        "recipe": recipe,
        "seed": seed,
    }
    outputs = [fitted.FILE_NAME, TENSORBOARD_DIRECTORY]
    with open_output(output_directory, overwrite, "fit", settings, outputs, paths) as run:
        if not run.finished:
            report_progress = bind_progress(on_progress, "Fitting", 1)
            model, curve = fit_by_recipe(
                recipe, training, validation, platform, seed, report_progress, torch_device
            )
            fitted.save_model(model, run.directory)
            write_events(run.directory, "fit", curve, "update")
            dynamics = fitted.as_dynamics(model)
            horizons = horizon_errors(dynamics, validation, platform)
            notes = [*sort_notes(recording.notes), *describe_coverage_gaps(recording, platform)]
            if horizons[-1]["position_rmse"] > horizons[-1]["nominal_position_rmse"]:
                notes.append(
                    "On held-out data this fit is worse than the nominal model. Record more before using it."
                )
            summary = {
                "train_samples": len(training.find_start_indices()),
                "validation_samples": len(validation.find_start_indices()),
                "horizons": horizons,
                "policy_horizons": horizon_errors(dynamics, validation, platform, policy_only=True),
                "notes": notes,
                "ground_truth": loaded.has_ground_truth,
                "faults": loaded.fault_totals,
                "used": loaded.selected_sources,
            }
            inputs = {"Logs": paths or describe_source(logs)}
            report.write_fit_report(run, platform, dynamics, validation, curve, summary, inputs)
            run.finalize_outputs(summary)
        details = [f"Note: {note}" for note in run.read_summary()["notes"]]
        return FitResult(
            *log_result(run, output_directory, report.format_key_metrics, *details),
            fitted.load_model(run.directory),
        )
