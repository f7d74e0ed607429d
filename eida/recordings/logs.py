"""Read bags, tables and saved recordings into one recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eida.errors import EidaError
from eida.platforms import Platform
from eida.progress import ProgressCallback
from eida.recordings import ground_truth
from eida.recordings.command_timeout import estimate_command_timeout, has_slow_commands
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.file_discovery import find_sources
from eida.recordings.log_paths import LogPathsLike, normalize_log_paths
from eida.recordings.message_types import SCAN_TYPE
from eida.recordings.read_options import ColumnMapping, LogReadOptions, build_read_options
from eida.recordings.recording import COMMAND, POSE, TWIST, Recording
from eida.recordings.resampling import resample_streams
from eida.recordings.streams import LogStreams, LogTopic, TimeSeries, find_topics_of_type
from eida.recordings.time_sync import align_trajectory, compute_overlap_s, synchronize_streams
from eida.recordings.validation import (
    correct_rows,
    get_ground_truth_name,
    revalidate_recording,
    validate_rows,
)
from eida.storage.files import hash_files

# Shorter runs have too little data each, and are validated together.
_SHORT_RUN_S = 30.0
_MAX_TIMEOUT_RUNS = 5


@dataclass(frozen=True)
class LoadedLogs:
    """A recording, with its provenance and diagnostics.

    Attributes:
        selected_sources: The topics or columns used for `commands`, `odometry` and `reference`.
        topics: All topics of the bags and per-topic tables.
        fault_totals: The total of each fault: seconds if its name ends in `_s`, otherwise a count.
        content_hash: Identifies these logs in a run's settings.
        command_timeout_s: `mean`, `low` and `high`, if the robot drops commands that are not repeated.
    """

    recording: Recording
    selected_sources: dict[str, list[str]]
    topics: list[LogTopic]
    fault_totals: dict[str, float]
    content_hash: str
    command_timeout_s: dict[str, float] | None = None

    @property
    def has_ground_truth(self) -> bool:
        """Whether all motion was measured by a pose that is independent of the wheel odometry."""
        return ground_truth.has_ground_truth(self.recording.notes)

    @property
    def reference_hint(self) -> str:
        return " scans" if find_topics_of_type(self.topics, SCAN_TYPE) else ""


def read_logs(
    logs: LogPathsLike,
    platform: Platform | str | Path | None = None,
    *,
    command_topic: str | None = None,
    odometry_topic: str | None = None,
    scan_topic: str | None = None,
    reference: str | Path | None = None,
    columns: ColumnMapping | None = None,
    on_progress: ProgressCallback | None = None,
) -> Recording:
    """Read logs into one recording, in SI units and on one clock.

    Topics and columns that are not specified are detected. Units, frames and outliers are corrected, and rows
    that do not measure the response to the commands are flagged. `Recording.notes` reports each correction.

    Args:
        logs: One path or several: ROS 1 or ROS 2 bags, CSV or Parquet tables, TUM trajectories, recordings that
            eida saved, or directories of them.
        platform: A built-in platform's name, a TOML file or a `Platform`. It supplies the default topics, the
            command timeout and the lidar mount.
        command_topic: The topic of the velocity commands, if there are several.
        odometry_topic: The topic of the robot's own state estimate, if there are several.
        scan_topic: The `LaserScan` topic for `reference="scans"`, if there are several.
        reference: A more accurate pose than the odometry's: a topic, a tf frame, a TUM file, or `"scans"` for
            scan matching.
        columns: Maps a recording's column to a table's, as in `{"cmd_vx": "throttle"}`. For a table with no
            header, give zero-based indices, and optionally the file: `{"odom.dat:x": 1}`. Strings of the form
            `NAME=COLUMN` are accepted too.
        on_progress: Receives a `ProgressUpdate` for each scan during scan matching.

    Returns:
        The rows of all logs. Different runs have different values in the `group` column.

    Raises:
        EidaError: A log is unreadable or lacks commands or motion, a topic or column is ambiguous, or an argument
            does not apply to these logs.
    """
    options = build_read_options(
        platform,
        command_topic=command_topic,
        odometry_topic=odometry_topic,
        scan_topic=scan_topic,
        reference=reference,
        columns=columns,
        on_progress=on_progress,
    )
    return open_logs(logs, options).recording


def open_logs(logs: LogPathsLike, options: LogReadOptions | None = None) -> LoadedLogs:
    """Read `logs` as `read_logs` does, and also return the provenance and diagnostics."""
    paths, options, diagnostics = normalize_log_paths(logs), options or LogReadOptions(), LogDiagnostics()
    if options.reference_file:
        paths, options = [*paths, options.reference_file], options.clear_reference()
    sources = find_sources(paths, options, diagnostics)
    stored, runs = sources.recordings, sources.log_streams
    if sources.trajectories:
        stored, runs = [], [*runs, *(run for path, part in stored for run in _convert_to_runs(path, part))]
    runs = [
        _attach_reference(synchronize_streams(run, diagnostics), sources.trajectories, diagnostics)
        for run in runs
    ]
    if options.topics.reference and (stored or not all(run.reference for run in runs)):
        raise EidaError(
            f"{paths[0]}: --reference {options.topics.reference} is neither a pose topic of this log "
            "nor a file. In a table, name a pose with --column x=NAME."
        )
    parts = [revalidate_recording(part, diagnostics) for _, part in stored]
    for index, part in enumerate(parts):
        part.table["group"] = f"{index}:" + part.table["group"]
    source_notes = _describe_sources(parts, runs)
    timeout = _find_command_timeout(runs, options.timeout_s, diagnostics)
    parts += _validate_runs(runs, len(parts), timeout["mean"] if timeout else options.timeout_s, diagnostics)
    if not parts:
        raise EidaError(f"{paths[0]}: too short: it has fewer than two readings of the robot's motion.")
    combined = Recording.concatenate_recordings(parts)
    recording = replace(
        combined, notes=tuple(dict.fromkeys((*combined.notes, *diagnostics.notes, *source_notes)))
    )
    content_hash = recording.content_hash if sources.bags else hash_files(*sources.files)
    return LoadedLogs(
        recording,
        _list_selected_sources(runs, bool(stored)),
        _merge_topics(runs),
        diagnostics.fault_totals,
        content_hash,
        timeout,
    )


def _describe_sources(stored: Sequence[Recording], runs: Sequence[LogStreams]) -> list[str]:
    """Return the notes that name the runs' ground truth, or the note that some motion has none."""
    names = [get_ground_truth_name(run) for run in runs]
    # Without a note, a simulator's recording has true poses, and one that was made from a log may have any.
    is_stored_true = all(
        ground_truth.has_ground_truth(recording.notes, default="interpolated" not in recording.table)
        for recording in stored
    )
    if is_stored_true and all(names):
        return [ground_truth.describe_reference(name) for name in list(dict.fromkeys(names))[:4] if name]
    is_stated = any(
        note.startswith(ground_truth.NO_GROUND_TRUTH) for recording in stored for note in recording.notes
    )
    return [] if is_stated else [ground_truth.NO_GROUND_TRUTH_NOTE]


def _find_command_timeout(
    runs: Sequence[LogStreams], platform_timeout_s: float | None, diagnostics: LogDiagnostics
) -> dict[str, float] | None:
    """Return the command timeout estimated from the longest runs, unless it matches the platform's."""
    candidates = sorted(filter(has_slow_commands, runs), key=lambda run: -len(run.commands.time_s))
    estimates = []
    for run in candidates[:_MAX_TIMEOUT_RUNS]:
        # These rows are discarded, so their diagnostics must not be counted.
        if len(rows := resample_streams(run, None, LogDiagnostics())):
            correct_rows(rows, run, LogDiagnostics())
            estimates.append(estimate_command_timeout(rows, run.commands.time_s))
    timeout = min(
        filter(None, estimates), key=lambda estimate: estimate["high"] - estimate["low"], default=None
    )
    if not timeout or (platform_timeout_s and timeout["low"] <= platform_timeout_s <= timeout["high"]):
        return None
    hint = f"The platform's timeout_s is {platform_timeout_s:g}." if platform_timeout_s else "Publish faster."
    diagnostics.add_note(
        f"The robot has a command timeout of {timeout['mean']:.2f} s, and stops between the log's commands. {hint}",
        "command_timeout",
    )
    return timeout


def _convert_to_runs(path: Path, recording: Recording) -> list[LogStreams]:
    """Convert a saved recording back to time series, so that a trajectory can replace its pose."""
    runs = []
    for (group, family), rows in recording.table.groupby(["group", "family"]):
        time_s, flagged = rows["t"].to_numpy(), rows["flagged"].to_numpy()
        commands = TimeSeries(
            ", ".join(COMMAND), time_s, {name: rows[f"cmd_{name}"].to_numpy() for name in TWIST}
        )
        values = {name: rows[name].to_numpy() for name in [*TWIST, *POSE]}
        odometry = TimeSeries(", ".join(values), time_s, values, flagged=flagged)
        runs.append(LogStreams(str(path), commands, odometry, None, str(group), str(family), is_sampled=True))
    return runs


def _attach_reference(
    run: LogStreams, trajectories: Sequence[TimeSeries], diagnostics: LogDiagnostics
) -> LogStreams:
    """Return `run` with the overlapping one of `trajectories` as its reference pose."""
    if not trajectories or not len(run.commands.time_s):
        return run
    candidates = [
        candidate
        for candidate in trajectories
        if compute_overlap_s(candidate.time_s, run.commands.time_s) > 0
    ] or trajectories
    if len(candidates) > 1:
        names = ", ".join(candidate.name for candidate in candidates[:12])
        raise EidaError(
            f"{run.source}: several trajectories could be its pose: {names}. Give the log and one of them."
        )
    return replace(run, reference=align_trajectory(candidates[0], run, diagnostics))


def _validate_runs(
    runs: Sequence[LogStreams], first_index: int, timeout_s: float | None, diagnostics: LogDiagnostics
) -> list[Recording]:
    """Resample and validate `runs`. Short runs with the same signals are validated as one batch."""
    indices = {
        source: first_index + index for index, source in enumerate(dict.fromkeys(run.source for run in runs))
    }
    batches: dict[object, list[tuple[LogStreams, pd.DataFrame]]] = {}
    for run in runs:
        rows = resample_streams(
            replace(run, group=f"{indices[run.source]}:{run.group}"), timeout_s, diagnostics
        )
        if len(rows):
            is_short = rows["t"].iloc[-1] - rows["t"].iloc[0] < _SHORT_RUN_S
            signature = (*_get_series_names(run), *rows.iloc[0].isna())
            batches.setdefault(signature if is_short else id(run), []).append((run, rows))
    return [
        validate_rows(pd.concat([rows for _, rows in batch], ignore_index=True), batch[0][0], diagnostics)
        for batch in batches.values()
    ]


def _get_series_names(run: LogStreams) -> list[str]:
    return [stream.name if stream else "" for stream in (run.commands, run.odometry, run.reference)]


def _list_selected_sources(runs: Sequence[LogStreams], has_stored_recording: bool) -> dict[str, list[str]]:
    stored_names = [[", ".join(COMMAND), ", ".join([*TWIST, *POSE]), ""]] if has_stored_recording else []
    names = [*map(_get_series_names, runs), *stored_names]
    roles = zip(("commands", "odometry", "reference"), zip(*names, strict=True), strict=True)
    return {role: [name for name in dict.fromkeys(role_names) if name] for role, role_names in roles}


def _merge_topics(runs: Sequence[LogStreams]) -> list[LogTopic]:
    topics: dict[str, LogTopic] = {}
    for topic in (topic for run in runs for topic in run.topics):
        previous_count = topics[topic.name].message_count if topic.name in topics else 0
        topics[topic.name] = replace(topic, message_count=previous_count + topic.message_count)
    return list(topics.values())
