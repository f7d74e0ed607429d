"""Read the files under the given paths, and group their time series into runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from eida.errors import EidaError
from eida.recordings import streams, table_parsing
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.headerless import HeaderlessTable, get_index_mappings, name_columns, read_headerless
from eida.recordings.log_paths import NO_LOG_MESSAGE, PARQUET_SUFFIXES, find_log_files, is_bag
from eida.recordings.message_types import SCAN_MATCHING_REFERENCE
from eida.recordings.read_options import LogReadOptions
from eida.recordings.recording import Recording
from eida.recordings.streams import LogStreams, LogTopic, TimeSeries
from eida.recordings.tables import ParsedTable, find_mapped_columns, parse_table, score_header
from eida.recordings.trajectories import is_trajectory, read_trajectory

_MAX_SPLIT_GAP_S = 1.0
_MAX_REPORTED_SKIPS = 5


@dataclass
class LogSources:
    """The contents of all files that were found.

    Attributes:
        files: The files that were read, except bags.
        ungrouped_topics: Time series that form a run only together, by their common file or directory.
        headerless: The tables with no header, by their directory.
        used_columns: The `--column` pairs that matched a table.
    """

    log_streams: list[LogStreams] = field(default_factory=list)
    recordings: list[tuple[Path, Recording]] = field(default_factory=list)
    trajectories: list[TimeSeries] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    bags: list[Path] = field(default_factory=list)
    ungrouped_topics: dict[Path, list[tuple[Path, TimeSeries]]] = field(default_factory=dict)
    headerless: dict[Path, list[HeaderlessTable]] = field(default_factory=dict)
    used_columns: set[tuple[str, str]] = field(default_factory=set)

    def add_path(
        self, path: Path, options: LogReadOptions, diagnostics: LogDiagnostics, is_explicit: bool
    ) -> None:
        header_scorer = partial(score_header, options=options)
        if is_bag(path):
            self.bags.append(path)
            return
        if path.suffix.lower() in PARQUET_SUFFIXES:
            cells = table_parsing.read_parquet_cells(path, header_scorer)
        elif is_trajectory(text := table_parsing.read_text(path)):
            self._add_trajectory(text, options, diagnostics, is_explicit)
            return
        else:
            cells = table_parsing.read_text_cells(
                text, header_scorer, header_may_be_comment=not get_index_mappings(options)
            )
            if cells is None and (headerless := read_headerless(text)):
                self.headerless.setdefault(path.parent, []).append(headerless)
                return
        if cells is not None:
            self.add_table(path, table := parse_table(cells, path, options, diagnostics))
            self.used_columns.update(
                () if table.recording else find_mapped_columns(list(cells.columns), options)
            )
        elif is_explicit:
            cause = (
                "no header row that names a time, commands and motion"
                if path.stat().st_size
                else "the file is empty"
            )
            raise EidaError(
                f"{path}: {cause}. Name the columns t, cmd_vx, cmd_wz, x, y and yaw, or use --column "
                "NAME=COLUMN."
            )
        else:
            diagnostics.count_fault("skipped_files")

    def add_table(self, path: Path, table: ParsedTable) -> None:
        self.files.append(path)
        self.log_streams += table.log_streams
        self.recordings += [(path, table.recording)] if table.recording else []
        # A file with several topics is a run of its own. Single-topic files are grouped by directory.
        for topic in table.topics:
            self.ungrouped_topics.setdefault(path if len(table.topics) > 1 else path.parent, []).append(
                (path, topic)
            )

    def _add_trajectory(
        self,
        text: table_parsing.TextFile,
        options: LogReadOptions,
        diagnostics: LogDiagnostics,
        is_explicit: bool,
    ) -> None:
        if not (reference := options.topics.reference):
            self.trajectories.append(read_trajectory(text))
            self.files.append(text.path)
        elif is_explicit:
            raise EidaError(
                f"--reference {reference} and {text.path} are both a reference pose. Give only one."
            )
        else:
            diagnostics.add_note(f"Skipped {text.path}: the reference pose is {reference}.")


def find_sources(logs: Sequence[Path], options: LogReadOptions, diagnostics: LogDiagnostics) -> LogSources:
    """Read all of `logs`. An unreadable table is an error if it was given explicitly, and is otherwise skipped."""
    paths, sources, skipped = find_log_files(logs), LogSources(), list[EidaError]()

    @contextmanager
    def skip_unless_explicit(path: Path) -> Iterator[None]:
        try:
            yield
        except EidaError as error:
            if paths.is_explicit[path]:
                raise
            skipped.append(error)

    for path, is_explicit in paths.is_explicit.items():
        with skip_unless_explicit(path):
            sources.add_path(path, options, diagnostics, is_explicit)
    for siblings in sources.headerless.values():
        for table in siblings:
            with skip_unless_explicit(table.path):
                cells, pairs = name_columns(table, siblings, options)
                sources.add_table(
                    table.path, parse_table(cells, table.path, replace(options, columns=()), diagnostics)
                )
                sources.used_columns.update(pairs)
    _check_columns_used(sources, options, skipped)
    sources.log_streams += _read_bag_runs(sources.bags, options, diagnostics)
    run_directories = {Path(run.source).parent for run in sources.log_streams}
    for location, topics in sources.ungrouped_topics.items():
        if location in run_directories and not any(path in logs for path, _ in topics):
            diagnostics.count_fault("skipped_files", len(topics))
            continue
        try:
            name = str(topics[0][0] if len(topics) == 1 else location)
            sources.log_streams.append(_build_run_from_topics(name, [topic for _, topic in topics], options))
        except EidaError as error:
            raise EidaError(f"{error} Skipped: {skipped[0]}" if skipped else str(error)) from None
    if not sources.log_streams and not sources.recordings:
        if sources.trajectories and not skipped:
            raise EidaError(
                f"{logs[0]}: a trajectory has no commands. Give it together with the log that contains them."
            )
        raise skipped[0] if skipped else EidaError(f"{logs[0]}: {NO_LOG_MESSAGE}")
    if not options.allow_unused_topics:
        _check_topics_used(sources, options, logs[0])
    for cause in skipped[:_MAX_REPORTED_SKIPS]:
        diagnostics.add_note(f"Skipped {cause}")
    diagnostics.count_fault("skipped_files", len(skipped))
    if outputs := paths.skipped_outputs:
        diagnostics.add_note(
            f"Skipped {len(outputs)} output(s) of eida, such as {outputs[0]}. To read one, give its own path."
        )
    return sources


def _check_columns_used(sources: LogSources, options: LogReadOptions, skipped: Sequence[EidaError]) -> None:
    for target, column in options.columns:
        if (target, column) in sources.used_columns:
            continue
        if skipped:
            raise skipped[0]
        if len(sources.files) == len(sources.recordings):
            cause = "it applies to CSV and Parquet tables, not to bags or eida's recordings"
        elif ":" in target:
            cause = "FILE:NAME takes an index, and FILE must be a log with no header"
        elif column.isdecimal():
            cause = "an index applies only to a table with no header. Give the column's name"
        else:
            cause = f"no table that was read has a column '{column}'"
        raise EidaError(f"--column {target}={column}: {cause}.")


def _check_topics_used(sources: LogSources, options: LogReadOptions, log: Path) -> None:
    topics = options.topics
    if not any(run.topics for run in sources.log_streams):
        for option, topic in (
            ("command", topics.command),
            ("odometry", topics.odometry),
            ("scan", topics.scan),
        ):
            if topic:
                raise EidaError(
                    f"--{option}-topic {topic}: {log} has columns and no topics. Select one with --column NAME=COLUMN."
                )
    if topics.scan and (not sources.bags or options.reference != SCAN_MATCHING_REFERENCE):
        raise EidaError(
            f"--scan-topic {topics.scan}: scans are read only from a bag, with --reference {SCAN_MATCHING_REFERENCE}."
        )


def _read_bag_runs(
    paths: Sequence[Path], options: LogReadOptions, diagnostics: LogDiagnostics
) -> Iterator[LogStreams]:
    if not paths:
        return
    from eida.recordings.bag_streams import read_bag_streams  # Tables need no rosbags.
    from eida.recordings.bags import open_bag

    def read_time_span_s(path: Path) -> tuple[float, float]:
        with open_bag(path) as bag:
            return bag.start_s, bag.end_s

    # A file that starts where another ends is the next part of a split recording.
    recordings, end_s = list[list[Path]](), -float("inf")
    for (start_s, stop_s), path in sorted(
        (read_time_span_s(path) if len(paths) > 1 else (0, 0), path) for path in paths
    ):
        if abs(start_s - end_s) > _MAX_SPLIT_GAP_S or path.parent != recordings[-1][-1].parent:
            recordings.append([])
        recordings[-1].append(path)
        end_s = stop_s
    for parts in recordings:
        with open_bag(*parts) as bag:
            yield read_bag_streams(bag, options, diagnostics)


def _build_run_from_topics(
    name: str, all_series: Sequence[TimeSeries], options: LogReadOptions
) -> LogStreams:
    series_by_topic = {
        LogTopic(
            series.name,
            ", ".join(series.values),
            len(series.time_s),
            has_twist=series.has_signals("vx")
            or (series.has_signals("wz") and streams.is_command_name(series.name)),
            has_pose=series.has_signals("x", "y"),
        ): series
        for series in all_series
    }
    topics = list(series_by_topic)
    if len(topics) == 1 and not streams.is_command_name(topics[0].name):
        raise EidaError(
            f"{name}: no column contains a command. Name them with --column cmd_vx=NAME --column "
            "cmd_wz=NAME, or also give the file that contains the commands."
        )
    command = streams.select_command_topic(topics, options, name)
    odometry, reference = (
        streams.select_odometry_topic(topics, command, options, name),
        streams.select_reference_topic(topics, options),
    )
    if not odometry and not reference and len(topics) > 1:
        raise EidaError(
            f"{name}: it contains commands, but no odometry or pose. Topics: {streams.format_topics(topics)}."
        )
    return LogStreams(
        name,
        series_by_topic[command],
        series_by_topic[odometry] if odometry else None,
        series_by_topic[reference] if reference else None,
        topics=topics,
    )
