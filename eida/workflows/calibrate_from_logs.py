"""`eida calibrate --from-log`."""

from typing import Unpack

from eida.calibration import response_map
from eida.calibration.offline.identification import identify_parameters
from eida.calibration.result import Calibration
from eida.errors import EidaError
from eida.progress import ProgressCallback
from eida.recordings.read_options import ReadKeywords, build_read_options
from eida.recordings.recording import FILE_NAME
from eida.reports import log_calibration as report
from eida.storage.files import write_text
from eida.workflows.inputs import LogsLike, PlatformLike, describe_source, load_logs
from eida.workflows.outputs import OutputDirectory, log_result, open_output
from eida.workflows.summaries.logs import summarize_log_calibration

INTERFACE_FILE = "interface.toml"


def calibrate_from_logs(
    logs: LogsLike,
    platform: PlatformLike | None = None,
    *,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
    **read_options: Unpack[ReadKeywords],
) -> Calibration:
    """Identify a robot's gains, velocity limits, dead time and time constant from logs. No robot moves.

    Args:
        logs: A `Recording`, or the paths of bags, CSV or Parquet tables, TUM poses, or directories of them.
        platform: A platform, its name or its TOML file, whose topics and command timeout apply.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.
        **read_options: `command_topic`, `odometry_topic`, `scan_topic`, `reference` and `columns`, as for
            `read_logs`.

    Returns:
        The calibration. `output_directory` also gets `interface.toml`, for `RobotConfig.velocity_interface`.

    Raises:
        EidaError: If the logs identify no gain.
    """
    options = build_read_options(platform, on_progress=on_progress, **read_options)
    loaded, paths = load_logs(logs, options)
    parameters = identify_parameters(loaded.recording, loaded.command_timeout_s)
    if not parameters.fits:
        hint = f" Give a pose with `reference`{loaded.reference_hint}." if loaded.recording.unmeasured else ""
        source = describe_source(paths[0] if paths else logs)
        raise EidaError(f"{source}: it shows no gain. {parameters.unidentified_gain_message}{hint}")
    settings = {
        "platform": options.platform.model_dump() if options.platform else None,
        "logs": loaded.content_hash,
        **options.settings,
        "seed": 0,  # The fit draws no random numbers, but stored runs have this key.
    }
    outputs = [FILE_NAME, INTERFACE_FILE, response_map.FILE_NAME]
    with open_output(output_directory, overwrite, "calibrate", settings, outputs, paths) as run:
        if not run.finished:
            response = response_map.ResponseMap.from_fits(parameters.fits)
            response.save(run.directory / response_map.FILE_NAME)
            write_text(run.directory / INTERFACE_FILE, parameters.interface_toml)
            loaded.recording.save(run.directory / FILE_NAME)
            summary = summarize_log_calibration(loaded, parameters, response, options.platform)
            inputs = {"Logs": paths or describe_source(logs)}
            report.write_log_calibration_report(run, loaded, parameters, summary, inputs)
            run.finalize_outputs(summary)
        log_result(
            run, output_directory, report.format_key_metrics, report.format_summary(run.read_summary())
        )
        return Calibration.load(run.directory)
