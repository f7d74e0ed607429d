"""Tables with no header: the output of `ros2 topic echo --csv`, and any whose columns are given by index."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from eida.errors import EidaError
from eida.recordings import table_parsing
from eida.recordings.read_options import SIGNALS, LogReadOptions
from eida.recordings.recording import COMMAND
from eida.recordings.streams import is_command_name

_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan", re.IGNORECASE)
_POSE_OFFSETS = {"x": 0, "y": 1, "qx": 3, "qy": 4, "qz": 5, "qw": 6}
_TWIST_OFFSETS = {"vx": 0, "vy": 1, "wz": 5}


def _offset_indices(offsets: dict[str, int], start: int) -> dict[str, int]:
    return {name: start + offset for name, offset in offsets.items()}


# The indices in `ros2 topic echo --csv` by its column count. Each row starts with sec, nanosec and frame_id.
_ECHO_LAYOUTS = {
    8: {"cmd_wz": 3, "cmd_vx": 5},  # AckermannDriveStamped
    9: _offset_indices(_TWIST_OFFSETS, 3),  # TwistStamped
    10: _offset_indices(_POSE_OFFSETS, 3),  # PoseStamped
    45: _offset_indices(_TWIST_OFFSETS, 3),  # TwistWithCovarianceStamped
    46: _offset_indices(_POSE_OFFSETS, 3),  # PoseWithCovarianceStamped
    89: _offset_indices(_POSE_OFFSETS, 4) | _offset_indices(_TWIST_OFFSETS, 47),  # Odometry
}
_TWIST_COLUMN_COUNT = 6


@dataclass(frozen=True)
class HeaderlessTable:
    """A file's cells, in columns numbered from 0."""

    path: Path
    values: pd.DataFrame

    @property
    def column_count(self) -> int:
        return self.values.shape[1]

    def has_split_time(self, index: int) -> bool:
        """Return whether the column at `index` contains whole seconds, and the next one their nanoseconds."""
        pair = self.values.iloc[:, index : index + 2].apply(pd.to_numeric, errors="coerce").dropna()
        if pair.shape[1] < 2 or pair.empty or (pair % 1).any(axis=None):
            return False
        return bool(pair.iloc[:, 1].between(0, 1e9 - 1).all())

    @property
    def has_ros_header(self) -> bool:
        if self.column_count < 4 or pd.to_numeric(self.values[2], errors="coerce").notna().any():
            return False
        return self.has_split_time(0)


def get_index_mappings(options: LogReadOptions) -> list[tuple[str, str]]:
    """Return the `--column` pairs that give an index."""
    return [(target, column) for target, column in options.columns if column.isdecimal()]


def read_headerless(text: table_parsing.TextFile) -> HeaderlessTable | None:
    """Read the numeric rows, skipping titles, comments and warnings. Return None if there are none."""
    with table_parsing.guard_table_read(text.path):
        start = next((index for index, line in enumerate(text.first_lines) if _is_data_row(line)), None)
        if start is None:
            return None
        separator, row = table_parsing.split_line(text.first_lines[start])
        lines = [
            line
            for line in list(text.open_stream())[start:]
            if not line.lstrip().startswith(("#", "%"))
            and (separator == table_parsing.WHITESPACE or separator in line)
        ]
        if row == [str(index) for index in range(len(row))]:  # The default header of pandas.
            lines = lines[1:]
        values = pd.read_csv(
            io.StringIO("".join(lines)), sep=separator, header=None, skipinitialspace=True, low_memory=False
        )
    return HeaderlessTable(text.path, values)


def _is_data_row(line: str) -> bool:
    row = table_parsing.split_line(line)[1]
    number_count = sum(bool(_NUMBER.fullmatch(cell)) for cell in row)
    return not line.lstrip().startswith(("#", "%")) and number_count >= max(2, len(row) / 2)


def name_columns(
    table: HeaderlessTable, siblings: Sequence[HeaderlessTable], options: LogReadOptions
) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """Return the table under a recording's column names, and the `--column` pairs that were applied to it.

    Args:
        siblings: The tables with no header in the same directory, including `table`.
    """
    pairs = _select_index_mappings(table, siblings, options)
    indices: dict[str, int] = {}
    for target, column in pairs:
        name = target.rpartition(":")[2]
        if int(column) >= table.column_count:
            raise EidaError(
                f"--column {target}={column}: {table.path} has columns 0 to {table.column_count - 1}."
            )
        if indices.setdefault(name, int(column)) != int(column):
            raise EidaError(
                f"--column {name}: both {indices[name]} and {column} apply to {table.path}. Give each "
                "file's index as FILE:NAME=INDEX."
            )
    if table.has_ros_header:
        indices = {"t": 0} | indices
        if not indices.keys() & SIGNALS:
            indices |= _ECHO_LAYOUTS.get(table.column_count, {})
    if not indices.keys() & SIGNALS or not indices.keys() & {"t", "t_ns", "dt"}:
        raise EidaError(_describe_missing_columns(table))
    if "t" in indices and indices["t"] + 1 not in indices.values() and table.has_split_time(indices["t"]):
        has_repeated_seconds = (
            table.values[indices["t"]].duplicated().any() and table.values[indices["t"] + 1].max() > 1e6
        )
        if table.has_ros_header or has_repeated_seconds:
            indices.setdefault("t_ns", indices["t"] + 1)
    return pd.DataFrame({name: table.values[index] for name, index in indices.items()}), pairs


def _select_index_mappings(
    table: HeaderlessTable, siblings: Sequence[HeaderlessTable], options: LogReadOptions
) -> list[tuple[str, str]]:
    """Return the `--column` pairs for `table`.

    A pair with `FILE:` applies to that file. Of the others, commands and motion may belong to different files.
    """
    index_mappings = get_index_mappings(options)
    file_pairs = [
        pair
        for pair in index_mappings
        if ":" in pair[0] and _matches_file_name(table.path, pair[0].rpartition(":")[0])
    ]
    file_roles = {target.rpartition(":")[2] for target, _ in file_pairs}
    shared = [pair for pair in index_mappings if ":" not in pair[0] and pair[0] not in file_roles]
    command_indices = {int(column) for name, column in shared if name in COMMAND}
    motion_indices = {int(column) for name, column in shared if name in SIGNALS and name not in COMMAND}
    command_files = [sibling for sibling in siblings if _has_command_name(sibling.path)]
    if not 0 < len(command_files) < len(siblings):
        command_files = [
            sibling for sibling in siblings if sibling.column_count <= max(motion_indices, default=-1)
        ]
    if 0 < len(command_files) < len(siblings):
        is_command_file = any(sibling is table for sibling in command_files)
        shared = [
            pair for pair in shared if pair[0] not in SIGNALS or (pair[0] in COMMAND) == is_command_file
        ]
    elif overlap := command_indices & motion_indices:
        raise EidaError(
            f"{table.path}: --column gives index {min(overlap)} to both a command and the motion. "
            f"Prefix each with its file, as in --column {table.path.name}:cmd_vx={min(command_indices)}."
        )
    return [*shared, *file_pairs]


def _matches_file_name(path: Path, file_name: str) -> bool:
    return file_name in (path.name, path.stem) or Path(file_name).resolve() == path.resolve()


def _has_command_name(path: Path) -> bool:
    return is_command_name(path.stem) or bool(re.search(r"control(?!l)|ctrl|input", path.stem.lower()))


def _describe_missing_columns(table: HeaderlessTable) -> str:
    if table.column_count == _TWIST_COLUMN_COUNT and not table.values[[2, 3, 4]].any(axis=None):
        return (
            f"{table.path}: no header and no time, like `ros2 topic echo --csv` of a Twist. "
            "Echo a TwistStamped topic, or use `ros2 bag record`."
        )
    return (
        f"{table.path}: no header row that names a time and commands or motion. Give its columns by index, "
        f"0 to {table.column_count - 1}, as in --column t=0 --column cmd_vx=1 --column cmd_wz=2."
    )
