"""A table's times in seconds: from one column, from whole seconds and their fraction, or from time steps."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.recordings import table_parsing
from eida.recordings.column_mapping import ColumnInfo, get_column_scale
from eida.recordings.diagnostics import LogDiagnostics

_MAX_RESOLUTION_S = 0.5
_MAX_REPEATED_FRACTION = 0.45
_MIN_ROW_COUNT = 20


def read_times(
    table: pd.DataFrame,
    selected: Mapping[str, ColumnInfo],
    fractions: Mapping[str, str],
    path: Path,
    diagnostics: LogDiagnostics,
) -> tuple[pd.Series | None, pd.Series | None]:
    """Return the log times and the header stamps in s; None for those that the table lacks.

    Args:
        selected: The columns by their role.
        fractions: The result of `find_fraction_columns`.
    """

    def read_clock(role: str, diagnostics: LogDiagnostics) -> pd.Series | None:
        fraction = selected.get(f"{role}_ns")
        if role in selected and fraction is None and selected[role].name in fractions:
            fraction = ColumnInfo(fractions[selected[role].name], f"{role}_ns")
        fraction_s = None
        if fraction:
            fraction_s = table_parsing.parse_seconds(
                table[fraction.name], path, lambda: get_column_scale(fraction, path) or 1e-9
            )[0]
        if role not in selected:
            return fraction_s
        whole_s = _read_seconds(table[selected[role].name], selected[role], path, diagnostics)
        if fraction_s is None or (whole_s % 1).any():
            return whole_s
        # Values of 1 s or more are the same clock in a finer unit.
        return whole_s + fraction_s if fraction_s.max() <= 1 else fraction_s

    times_s, stamps_s = read_clock("t", diagnostics), read_clock("stamp", LogDiagnostics())
    if times_s is None and stamps_s is None:
        if "dt" not in selected:
            raise EidaError(f"{path}: a topic has no time column. Name one with --column t=COLUMN.")
        elapsed = table_parsing.parse_numbers(table[selected["dt"].name], path)
        if elapsed.notna().any():  # The first row has no predecessor.
            elapsed.iloc[:1] = elapsed.iloc[:1].fillna(0)
        times_s = _read_seconds(elapsed.cumsum(), selected["dt"], path, diagnostics)
    return times_s, stamps_s


def _read_seconds(
    values: pd.Series, column: ColumnInfo, path: Path, diagnostics: LogDiagnostics
) -> pd.Series:
    times_s, unit_s = table_parsing.parse_seconds(values, path, lambda: get_column_scale(column, path))
    diagnostics.count_fault("time_not_in_seconds", unit_s != 1 and not get_column_scale(column, path))
    return times_s


def check_time_resolution(times_s: pd.Series, path: Path) -> None:
    """Reject times that have lost their fraction: keeping one row for each would bias every gain."""
    steps_s = np.abs(np.diff(times_s.to_numpy()))
    if len(steps_s) < _MIN_ROW_COUNT:
        return
    if not steps_s.any():
        raise EidaError(
            f"{path}: the time is {times_s.iloc[0]:g} s in every row. Record it with time stamps."
        )
    resolution_s = steps_s[steps_s > 0].min()
    if resolution_s > _MAX_RESOLUTION_S and np.mean(steps_s == 0) > _MAX_REPEATED_FRACTION:
        raise EidaError(
            f"{path}: the time has a resolution of {resolution_s:g} s, and rows repeat it. "
            "Name the column of nanoseconds with --column t_ns=COLUMN, or export the time with its fraction."
        )
