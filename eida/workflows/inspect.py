"""`eida inspect`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

from eida.progress import ProgressCallback
from eida.recordings.read_options import ReadKeywords, build_read_options
from eida.recordings.recording import FILE_NAME, Recording
from eida.reports import logs as report
from eida.workflows.inputs import LogsLike, PlatformLike, describe_source, load_logs
from eida.workflows.outputs import OutputDirectory, RunResult, log_result, open_output
from eida.workflows.summaries.logs import summarize_inspection


@dataclass(frozen=True, eq=False)
class InspectionResult(RunResult):
    """The result of `inspect_logs`.

    Attributes:
        summary: The contents of `summary.json`.
        output_directory: Where the run's files are, or None if none were kept.
        recording: The logs as one corrected recording, which every function that takes `logs` accepts.
    """

    recording: Recording = field(repr=False)


def inspect_logs(
    logs: LogsLike,
    platform: PlatformLike | None = None,
    *,
    reference_model: str | Path | None = None,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
    **read_options: Unpack[ReadKeywords],
) -> InspectionResult:
    """Report the topics of logs, their faults, and the axes that they excite.

    Args:
        logs: A `Recording`, or the paths of bags, CSV or Parquet tables, TUM poses, or directories of them.
        platform: A platform, its name or its TOML file, whose topics and command timeout apply.
        reference_model: The output directory of `adapt_policy`, `fit_dynamics` or a calibration. The summary
            then states whether the logs still agree with that model.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.
        **read_options: `command_topic`, `odometry_topic`, `scan_topic`, `reference` and `columns`, as for
            `read_logs`.

    Returns:
        The findings, and the corrected recording.
    """
    reference, reference_path = None, Path(reference_model) if reference_model else None
    if reference_path:
        from eida.evaluation.model_validation import validate_reference_model  # It needs torch.
        from eida.evaluation.reference_model import ReferenceModel

        reference = ReferenceModel.load(reference_path)
        platform = platform or reference.platform
    options = build_read_options(platform, on_progress=on_progress, **read_options)
    loaded, paths = load_logs(logs, options)
    settings = {
        "platform": options.platform.model_dump() if options.platform else None,
        "logs": loaded.content_hash,
        **options.settings,
        **({"against": reference.model_hash} if reference else {}),
    }
    with open_output(
        output_directory, overwrite, "inspect", settings, [FILE_NAME], [*paths, reference_path]
    ) as run:
        if not run.finished:
            loaded.recording.save(run.directory / FILE_NAME)
            validation = validate_reference_model(loaded.recording, reference) if reference else None
            summary = summarize_inspection(loaded, validation)
            inputs = {"Logs": paths or describe_source(logs), "Reference model": reference_path}
            report.write_inspection_report(run, loaded, validation, summary, inputs)
            run.finalize_outputs(summary)
        details = report.format_summary(run.read_summary())
        return InspectionResult(
            *log_result(run, output_directory, report.format_key_metrics, details), loaded.recording
        )
