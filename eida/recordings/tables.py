"""Convert tables to time series: complete runs with a column per signal, or files or columns per topic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.recordings import table_parsing
from eida.recordings.column_mapping import (
    QUATERNION,
    ColumnInfo,
    find_fraction_columns,
    get_column_scale,
    parse_column_name,
    split_topic,
    split_words,
)
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.read_options import COLUMN_NAMES, SIGNALS, LogReadOptions
from eida.recordings.recording import COMMAND, FAMILIES, FORMAT_VERSION, POSE, TWIST, Recording
from eida.recordings.streams import GROUND_TRUTH_KEYWORDS, LogStreams, TimeSeries, is_command_name
from eida.recordings.time_columns import check_time_resolution, read_times
from eida.transforms import compute_quaternion_yaw

_REFERENCE_POSE_WORDS = GROUND_TRUTH_KEYWORDS | {"true", "icp", "slam", "lio", "map"}
_RUN_WORDS = {"trial", "run", "episode", "session", "experiment", "segment"}
_FLAGS = {
    **dict.fromkeys(["true", "yes", "1", "1.0"], True),
    **dict.fromkeys(["false", "no", "0", "0.0"], False),
}


@dataclass(frozen=True)
class ParsedTable:
    """The contents of one file: complete `log_streams`, single `topics`, or a `recording` that eida saved."""

    log_streams: Sequence[LogStreams] = ()
    topics: Sequence[TimeSeries] = ()
    recording: Recording | None = None


def read_table(path: Path) -> Recording:
    """Read a recording that eida saved."""
    with table_parsing.guard_table_read(path):
        return _build_stored_recording(pd.read_parquet(path), path)


def parse_table(
    cells: pd.DataFrame, path: Path, options: LogReadOptions, diagnostics: LogDiagnostics
) -> ParsedTable:
    """Convert the cells of a table whose column names pass `score_header`."""
    if "eida_format_version" in cells.attrs:
        return ParsedTable(recording=_build_stored_recording(cells, path))
    columns = _interpret_columns(list(cells.columns), options)
    by_topic: dict[str, list[ColumnInfo]] = {
        topic: [] for column in columns if (topic := split_topic(column.name)[0])
    }
    has_command_columns = any(column.role in COMMAND for column in columns) and not any(
        map(is_command_name, by_topic)
    )
    if by_topic and not options.columns and not has_command_columns:
        for column in columns:
            by_topic.get(split_topic(column.name)[0], []).append(column)
        shared = [column for column in columns if column.role in ("t", "dt")]
        parts = {
            name: _select_columns([*shared, *topic_columns], path) for name, topic_columns in by_topic.items()
        }
        return ParsedTable(
            topics=[
                _build_topic_series(name, cells, selected, path, diagnostics)
                for name, selected in parts.items()
            ]
        )
    selected = _select_columns(columns, path)
    if selected.keys() & COMMAND and selected.keys() - COMMAND & set(SIGNALS):
        return ParsedTable(log_streams=_build_runs(cells, selected, path, diagnostics))
    if not selected.keys() & {"t", "t_ns", "stamp"}:
        raise EidaError(
            f"{path}: {selected['dt'].name} gives no start time, so it cannot be synchronised with another file. "
            "Put commands and motion in one table, or name them with --column cmd_vx=NAME."
        )
    name = f"{path.stem} (commands)" if selected.keys() & COMMAND else path.stem
    return ParsedTable(topics=[_build_topic_series(name, cells, selected, path, diagnostics)])


def _build_stored_recording(table: pd.DataFrame, path: Path) -> Recording:
    if table.attrs.get("eida_format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise EidaError(f"{path}: written by a newer eida. Upgrade to open it.")
    numbers = ["t", *COMMAND, *TWIST, *POSE]
    if table.empty or not {*numbers, "group", "family", "flagged"} <= set(table.columns):
        raise EidaError(f"{path}: has no rows, or lacks a recording's columns. Record it again.")
    rows = table.astype({**dict.fromkeys(numbers, float), "group": str, "family": str})
    rows = rows.drop_duplicates(["group", "t"], keep="last")
    rows = rows.sort_values(["group", "t"], kind="stable", ignore_index=True)
    rows.attrs = {}
    return Recording(rows, tuple(table.attrs.get("notes", ())), table.attrs.get("unmeasured", {}))


def find_mapped_columns(names: Sequence[str], options: LogReadOptions) -> dict[tuple[str, str], list[str]]:
    """Map each `--column` pair that a header with these `names` has to the names that match it."""
    matches = {
        (role, column_name): [
            name for name in names if column_name.lower() in (name.lower(), name.lower().rpartition(" (")[0])
        ]
        for role, column_name in options.columns
        if role in COLUMN_NAMES
    }
    return {pair: matching for pair, matching in matches.items() if matching}


def _interpret_columns(names: list[str], options: LogReadOptions) -> list[ColumnInfo]:
    mapped = [
        ColumnInfo(name, "dt" if role == "t" and parse_column_name(name) == ColumnInfo(name, "dt") else role)
        for (role, _), inferred in find_mapped_columns(names, options).items()
        for name in inferred
    ]
    roles, mapped_names = {column.role for column in mapped}, {column.name for column in mapped}
    if "dt" in roles:
        roles |= {"t", "stamp"}
    # A fraction of a second is read with its whole seconds, and the pair identifies a name such as `tv_sec`.
    fractions = find_fraction_columns(names)
    inferred = [
        parse_column_name(name)
        for name in names
        if name not in mapped_names and name not in fractions.values()
    ]
    if not any(column and column.role in ("t", "stamp") for column in inferred):
        inferred += [ColumnInfo(name, "t") for name in fractions if name not in mapped_names]
    # Mapping one column of a pose or twist also selects the source of the others.
    sources = {parsed.source for name in mapped_names if (parsed := parse_column_name(name))} - {frozenset()}
    unmapped = [column for column in inferred if column and column.role not in roles]
    return mapped + [
        replace(column, source=frozenset()) if column.source in sources else column for column in unmapped
    ]


def score_header(names: list[str], options: LogReadOptions) -> int:
    """Return the number of roles among `names`, or 0 unless they include a time and a command or motion."""
    roles = {column.role for column in _interpret_columns(names, options)}
    return len(roles) if roles & {"t", "t_ns", "dt", "stamp"} and roles & set(SIGNALS) else 0


def _select_columns(columns: list[ColumnInfo], path: Path) -> dict[str, ColumnInfo]:
    """Select one column per role, preferring a ground-truth pose and the robot's own twist."""
    selected: dict[str, ColumnInfo] = {}
    for role in dict.fromkeys([*COLUMN_NAMES, *(column.role for column in columns)]):
        candidates = [column for column in columns if column.role == role]
        first_component = selected.get(
            "x" if role in (*POSE, *QUATERNION) else "cmd_vx" if role in COMMAND else "vx"
        )
        ranks = [
            (
                first_component is not None and column.source != first_component.source,
                column.is_ambiguous,
                bool(column.source & _REFERENCE_POSE_WORDS) != (role in (*POSE, *QUATERNION)),
                bool(column.source),
                split_words(column.name) != split_words(role),
            )
            for column in candidates
        ]
        best = [column for column, rank in zip(candidates, ranks, strict=True) if rank == min(ranks)]
        if len(best) > 1 and len({column.name.lower() for column in best}) == 1:
            raise EidaError(f"{path}: more than one column is called {best[0].name.lower()}. Keep one.")
        if len(best) > 1 and role in SIGNALS:
            raise EidaError(
                f"{path}: several columns could be {role}: {', '.join(column.name for column in best)}. "
                f"Select one with --column {role}=NAME."
            )
        if best:
            selected[role] = best[0]
    if (
        "yaw" in selected
        and {"x", "qw"} <= selected.keys()
        and selected["qw"].source == selected["x"].source != selected["yaw"].source
    ):
        del selected["yaw"]
    return selected


def _convert_columns(
    cells: pd.DataFrame, selected: dict[str, ColumnInfo], path: Path, diagnostics: LogDiagnostics
) -> pd.DataFrame:
    """Return the selected columns, named by role and in SI units, without the rows that have no time."""
    names = [column.name for column in selected.values()]
    fractions = {
        seconds_column: name
        for seconds_column, name in find_fraction_columns(list(cells.columns)).items()
        if seconds_column in names
    }
    table = table_parsing.clean_table(
        cells.loc[:, ~cells.columns.duplicated()][list(dict.fromkeys([*names, *fractions.values()]))]
    )
    if table.empty:
        raise EidaError(f"{path}: has no rows.")
    times, stamps = read_times(table, selected, fractions, path, diagnostics)
    converted: dict[str, pd.Series] = {"t": stamps if times is None else times}
    if times is not None and stamps is not None:
        converted["stamp"] = stamps
    has_time = pd.notna(converted["t"])
    diagnostics.count_fault("unstamped_rows", (~has_time).sum())
    if not has_time.any():
        raise EidaError(f"{path}: no row has a time.")
    table = table[has_time]
    check_time_resolution(converted["t"][has_time], path)
    for role, column in selected.items():
        if role in SIGNALS:
            converted[role] = table_parsing.parse_numbers(table[column.name], path) * (
                get_column_scale(column, path) or 1
            )
        elif role in ("group", "family", "flagged"):
            converted[role] = table[column.name].astype("string")
    if "yaw" not in converted and {"qz", "qw"} <= converted.keys():
        converted["yaw"] = pd.Series(
            compute_quaternion_yaw(*(converted.get(name, 0) for name in QUATERNION)), table.index
        )
    return pd.DataFrame(converted, table.index)


def _sort_by_time(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Sort `rows` by time. A clock restart raises `EidaError`, because sorting would interleave two runs."""
    if (restart := _find_clock_restart(rows["t"])) is not None:
        raise EidaError(
            f"{path}: time runs backwards in data row {restart + 1}. "
            "Sort the rows by time, or give each run a distinct name in a `group` column."
        )
    return rows if rows["t"].is_monotonic_increasing else rows.sort_values("t", kind="stable")


def _find_clock_restart(times: pd.Series) -> int | None:
    """Return the index of the first row at which the clock restarts, or None."""
    steps = np.diff(times.to_numpy())
    backward_steps = np.flatnonzero(steps < -0.25)
    return int(times.index[backward_steps[0] + 1]) if len(backward_steps) and (steps > 0).any() else None


def _build_time_series(name: str, rows: pd.DataFrame, roles: Sequence[str]) -> TimeSeries:
    values = {role.removeprefix("cmd_"): rows[role].to_numpy(float) for role in roles if role in rows}
    stamps_s = rows["stamp"].to_numpy(float) if "stamp" in rows else None
    flagged = rows["flagged"].to_numpy(bool) if "flagged" in rows else None
    return TimeSeries(name, rows["t"].to_numpy(float), values, stamps_s, flagged).select_signals(
        [*TWIST, *POSE]
    )


def _build_topic_series(
    name: str, cells: pd.DataFrame, selected: dict[str, ColumnInfo], path: Path, diagnostics: LogDiagnostics
) -> TimeSeries:
    rows = _convert_columns(cells, selected, path, diagnostics).drop(columns="flagged", errors="ignore")
    return _build_time_series(name, _sort_by_time(rows, path), [*COMMAND, *TWIST, *POSE])


def _build_runs(
    cells: pd.DataFrame, selected: dict[str, ColumnInfo], path: Path, diagnostics: LogDiagnostics
) -> list[LogStreams]:
    rows = _convert_columns(cells, selected, path, diagnostics).drop(columns="stamp", errors="ignore")
    if "flagged" in rows:
        rows["flagged"] = table_parsing.parse_categories(
            rows["flagged"].fillna("false"), _FLAGS, path
        ).astype(bool)
    if "family" in rows:
        families = {name: name for name in FAMILIES}
        rows["family"] = table_parsing.parse_categories(
            rows["family"].ffill().fillna(FAMILIES[0]), families, path
        )
    run_columns = [name for name in cells.columns if _RUN_WORDS & set(split_words(name))]
    if "group" not in rows and run_columns and _find_clock_restart(rows["t"]) is not None:
        rows["group"] = cells.loc[rows.index, run_columns].ffill().astype(str).agg("/".join, axis=1)
    if "group" in rows:
        rows["group"] = rows["group"].ffill().fillna("0")

    def join_column_names(roles: Sequence[str]) -> str:
        return ", ".join(selected[role].name for role in roles if role in selected)

    runs, labels = [], [label for label in ("group", "family") if label in rows]
    for _, part in rows.groupby(labels) if labels else [((), rows)]:
        part = _sort_by_time(part, path)
        commands = _build_time_series(join_column_names(COMMAND), part, COMMAND)
        odometry = _build_time_series(
            join_column_names([*TWIST, *POSE, *(() if "yaw" in selected else QUATERNION)]),
            part,
            [*TWIST, *POSE],
        )
        group, family = (
            str(part[name].iloc[0]) if name in part else default
            for name, default in (("group", "0"), ("family", FAMILIES[0]))
        )
        group = f"{group}/{family}" if "family" in rows else group
        is_sampled = len(commands.time_s) > 0.9 * len(part)
        runs.append(LogStreams(str(path), commands, odometry, None, group, family, is_sampled))
    return runs
