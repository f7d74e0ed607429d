"""Parse the cells of CSV and Parquet tables, including spreadsheet conventions."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from eida.errors import EidaError

MAX_FILE_BYTES = 2 * 1024**3
WHITESPACE = r"\s+"
_MAX_PREAMBLE_LINES = 200
# A table has too few letters to identify any other code page, and a wrong one would garble `°` and `µ`.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_DATE_AND_TIME = (
    r"^(?:(?P<date>.*\d)[ ,T_]+)?(?P<h>\d+):(?P<m>\d\d):(?P<s>\d\d(?:[.,]\d*)?)\s*(?P<half>[AaPp][Mm])?$"
)
_SEPARATORS = ",;\t|"


@contextmanager
def guard_table_read(path: Path) -> Iterator[None]:
    """Enforce `MAX_FILE_BYTES`, and convert a library's exception while reading `path` to an `EidaError`."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise EidaError(f"{path}: exceeds the limit of {MAX_FILE_BYTES // 1024**3} GB per table. Split it.")
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            yield
    except pd.errors.ParserWarning as error:
        raise EidaError(
            f"{path}: rows have more cells than the header has names. With decimal commas, separate cells by `;`."
        ) from error
    except (OSError, ValueError, csv.Error) as error:
        raise EidaError(
            f"{path}: damaged or not a table ({error}). Restore it or record it again."
        ) from error


@dataclass(frozen=True)
class TextFile:
    """A text file's `content`, converted to UTF-8."""

    path: Path
    content: bytes

    def open_stream(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.content), encoding="utf-8")

    @cached_property
    def first_lines(self) -> list[str]:
        return list(islice(self.open_stream(), _MAX_PREAMBLE_LINES))


def read_text(path: Path) -> TextFile:
    with guard_table_read(path):
        decoded = charset_normalizer.from_path(path, threshold=1, cp_isolation=_ENCODINGS).best()
        if decoded is None:
            raise EidaError(
                f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8, or as Parquet."
            )
        return TextFile(path, decoded.output())


def read_parquet_cells(path: Path, score_header: Callable[[list[str]], int]) -> pd.DataFrame | None:
    """Return the unconverted table, or None if `score_header` gives its column names 0."""
    with guard_table_read(path):
        table = pd.read_parquet(path)
    table = table.reset_index(drop=table.index.names == [None] or table.index.name in table)
    return table.rename(columns=str) if score_header(list(map(str, table.columns))) else None


def read_text_cells(
    text: TextFile, score_header: Callable[[list[str]], int], header_may_be_comment: bool
) -> pd.DataFrame | None:
    """Return the unconverted table, or None if it has no header: the line with the highest `score_header`.

    A row of units below it becomes part of the names.
    """
    lines = text.first_lines
    with guard_table_read(text.path):
        scores = [
            score_header(split_line(line)[1])
            if _is_mostly_letters(line) and (header_may_be_comment or not line.startswith("#"))
            else 0
            for line in lines
        ]
        if not any(scores):
            return None
        header = int(np.argmax(scores))
        separator, names = split_line(lines[header])
        next_line = lines[header + 1] if header + 1 < len(lines) else ""
        if (
            re.search(r"[\w°-]", next_line)
            and not re.search(r"(?<![a-z^])\d", next_line)
            and not score_header(split_line(next_line)[1])
        ):
            units, header = split_line(next_line)[1] + [""] * len(names), header + 1
            names = [
                f"{name} ({unit})" if unit.strip("-") else name
                for name, unit in zip(names, units, strict=False)
            ]
        widths = [len(line.split()) for line in lines[header + 1 :] if line.strip()]
        if separator == WHITESPACE and widths and max(widths) < len(names):
            return None  # Names that contain spaces cannot be assigned to columns.
        file = text.open_stream()
        for _ in range(header + 1):
            file.readline()
        table = pd.read_csv(
            file,
            sep=separator,
            names=range(len(names)),
            skipinitialspace=True,
            index_col=False,
            low_memory=False,
        )
    return table.set_axis(names, axis=1)


def _is_mostly_letters(line: str) -> bool:
    """Return whether `line` has more letters than digits, as a cheap test that excludes data rows."""
    return len(re.findall(r"[^\W\d_]", line)) > len(re.findall(r"\d", line))


def split_line(line: str) -> tuple[str, list[str]]:
    """Return a line's separator and its cells."""
    line = line.strip("\r\n").lstrip("# ")
    has_decimal_commas = re.search(r"\d *[\t;|] *[-+\d]", line) and not re.search(r"\D,|,\D|\.", line)
    separator = max(_SEPARATORS.replace(",", "") if has_decimal_commas else _SEPARATORS, key=line.count)
    if separator not in line:
        return WHITESPACE, re.findall(r"\S+(?:\s+[(\[][^\d\s]\S*)?", line)  # `x [m]` is one cell.
    return separator, [
        name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def clean_table(table: pd.DataFrame) -> pd.DataFrame:
    """Remove padding, empty rows, and the header rows that concatenated files repeat."""
    is_header = np.zeros(len(table), bool)
    for name in table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz", "timedelta"]):
        text = table[name].astype("string").str.strip().replace("", None)
        is_header |= text.str.lower().eq(name.lower()).fillna(False).to_numpy(bool)
        table = table.assign(**{name: text})
    return table[~is_header].dropna(how="all")


def parse_numbers(column: pd.Series, path: Path) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype("string").str.normalize("NFKC").str.replace("−", "-")
        text = _remove_digit_grouping(text).str.replace(",", ".")
        # A spreadsheet may write −0.5 as (0.5) or 0.5-.
        text = text.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)
        parsed = pd.to_numeric(text, errors="coerce")
        if (is_invalid := parsed.isna() & text.notna()).any():
            row = is_invalid.idxmax()
            raise EidaError(
                f"{path}: {column.name} is {column[row]!r} in data row {row + 1}, which is not a number."
            )
        column = parsed
    column = column.astype(float)
    return column.where(np.isfinite(column))


def _remove_digit_grouping(text: pd.Series) -> pd.Series:
    """Remove thousands separators: a comma or point that repeats in a cell, or precedes the decimal mark."""
    text = text.str.replace(r"[ '](\d{3})", r"\1", regex=True)
    for mark in ",.":
        if text.str.contains(rf"\d[{mark}]\d{{3}}[,.]\d").any():
            return text.str.replace(rf"[{mark}](\d{{3}})", r"\1", regex=True)
    return text


def parse_seconds(
    column: pd.Series, path: Path, get_unit_s: Callable[[], float | None]
) -> tuple[pd.Series, float]:
    """Return numeric or date-time values in s, and their original unit in s.

    Args:
        get_unit_s: Called for numbers only. Returns their unit, or None to infer it.
    """
    if pd.api.types.is_timedelta64_dtype(column):
        return column.dt.total_seconds(), 1.0
    if pd.api.types.is_datetime64_any_dtype(column):
        return _convert_to_unix_seconds(column), 1.0
    if not pd.api.types.is_numeric_dtype(column):
        # A row of totals, or a remark, has no time.
        column = column.where(column.str.contains("[0-9\uff10-\uff19]").fillna(False))
        if column.str.contains(":").any():
            return _parse_datetimes(column, path), 1.0
    values = parse_numbers(column, path)
    unit_s = get_unit_s() or _infer_time_unit(values.dropna().to_numpy())
    times_s = values / round(1 / unit_s) if unit_s < 1 else values * unit_s
    # A logger that starts before its clock does writes zeros.
    return times_s.mask((times_s == 0) & (times_s.median() > 1e8)), unit_s


def _parse_datetimes(column: pd.Series, path: Path) -> pd.Series:
    """Parse times of day with optional dates. For a date such as 01/02/2027, minimise the log's time span."""
    with suppress(ValueError):
        return _convert_to_unix_seconds(pd.to_datetime(column, format="ISO8601", utc=True))
    parts = column.dropna().str.extract(_DATE_AND_TIME)
    hours = parts["h"].astype(float)
    hours = hours.where(
        parts["half"].isna(), hours % 12 + 12 * parts["half"].str.lower().isin(["pm"]).astype(int)
    )
    of_day_s = 3600 * hours + 60 * parts["m"].astype(float) + parts["s"].str.replace(",", ".").astype(float)
    dates, candidates = parts["date"].dropna().unique(), []
    for day_first in (True, False):
        days = pd.to_datetime(
            pd.Series(dates, dates), format="mixed", dayfirst=day_first, errors="coerce", utc=True
        )
        candidates.append(
            of_day_s
            + parts["date"].map(_convert_to_unix_seconds(days)).astype(float).mask(parts["date"].isna(), 0)
        )
    times_s = min(candidates, key=lambda candidate: candidate.max() - candidate.min())
    if times_s.isna().any():
        row = times_s.isna().idxmax()
        raise EidaError(
            f"{path}: {column.name} is {column[row]!r} in data row {row + 1}. "
            "It must be seconds, or a time like 2027-01-31 14:05:09.25."
        )
    return times_s.reindex(column.index)


def _convert_to_unix_seconds(datetimes: pd.Series) -> pd.Series:
    return (pd.to_datetime(datetimes, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _infer_time_unit(values: np.ndarray) -> float:
    """Return the unit, in s, that gives Unix times of this century, or else rows less than 4 s apart."""
    steps = np.abs(np.diff(values))
    if not steps.any():
        return 1.0
    median_value, median_step = np.median(values), np.median(steps[steps > 0])
    plausible_units = [unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if median_step * unit < 4]
    return next(
        (unit for unit in plausible_units if 9e8 < median_value * unit < 4.2e9),
        plausible_units[0] if plausible_units else 1e-9,
    )


def parse_categories(column: pd.Series, categories: Mapping[str, object], path: Path) -> pd.Series:
    values = column.str.lower().map(categories)
    if values.isna().any():
        row = values.isna().idxmax()
        raise EidaError(
            f"{path}: {column.name} is {column[row]!r} in data row {row + 1}. Use one of {', '.join(categories)}."
        )
    return values
