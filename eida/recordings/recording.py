"""The type that every log is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eida.geometry import Array
from eida.storage.files import write_atomically

FILE_NAME = "recording.parquet"
FORMAT_VERSION = 1
COMMAND = ["cmd_vx", "cmd_vy", "cmd_wz"]
TWIST = ["vx", "vy", "wz"]
POSE = ["x", "y", "yaw"]
FAMILIES = ("excitation", "policy")


@dataclass(frozen=True)
class Recording:
    """Rows of `t`, `COMMAND`, `TWIST`, `POSE`, `group`, `family` and `flagged`, in SI units.

    A row holds the robot's own velocity estimate (body frame) and its reference pose at `t`, and
    the command that applies from `t` on. Time increases within a group, which is one continuous segment.
    A table made from a log also has `interpolated`, true in the rows between two readings of the pose.

    Attributes:
        table: The rows.
        notes: Caveats on how the rows were obtained.
        unmeasured: The axes, named as in `TWIST`, whose motion was not measured, each with the reason.
    """

    table: pd.DataFrame
    notes: tuple[str, ...] = ()
    unmeasured: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def from_arrays(
        time_s: Array,
        commands: Array,
        twists_body: Array,
        poses: Array,
        flagged: Array,
        group: str = "0",
        family: str = "excitation",
    ) -> Recording:
        """Build one group from arrays of shape (rows,) and (rows, 3)."""
        values = np.column_stack([time_s, commands, twists_body, poses])
        table = pd.DataFrame(values, columns=["t", *COMMAND, *TWIST, *POSE])
        return Recording(table.assign(group=group, family=family, flagged=np.asarray(flagged, bool)))

    @staticmethod
    def concatenate_recordings(parts: Sequence[Recording]) -> Recording:
        """Concatenate recordings whose groups have distinct names."""
        notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
        unmeasured = {axis: cause for part in parts for axis, cause in part.unmeasured.items()}
        table = pd.concat([part.table for part in parts], ignore_index=True)
        if "interpolated" in table:
            table["interpolated"] = table["interpolated"].eq(True)
        return Recording(table, notes, unmeasured)

    @property
    def duration_s(self) -> float:
        times = self.table.groupby("group")["t"]
        return float((times.max() - times.min()).sum())

    @property
    def content_hash(self) -> str:
        """A hash of the rows, which is much cheaper than hashing a bag that contains images."""
        return f"{pd.util.hash_pandas_object(self.table).to_numpy().sum():016x}"

    def save(self, path: Path) -> None:
        """Write Parquet. Only time and position need double precision."""
        table = self.table.astype(dict.fromkeys([*COMMAND, *TWIST, "yaw"], np.float32))
        table.attrs = {"eida_format_version": FORMAT_VERSION, "notes": list(self.notes)}
        if self.unmeasured:
            table.attrs["unmeasured"] = dict(self.unmeasured)
        with write_atomically(path) as temporary_path:
            table.to_parquet(
                temporary_path, compression="zstd", index=False, use_dictionary=["group", "family", "t"]
            )


class RecordingBuilder:
    """Accumulates the rows of one group."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, Array, Array, Array, bool]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def append_row(
        self, time_s: float, command: ArrayLike, twist_body: ArrayLike, pose: ArrayLike, flagged: bool
    ) -> None:
        """Append one row. The vectors, each (3,), are copied, because a robot may reuse its buffers."""
        self._rows.append((time_s, np.array(command), np.array(twist_body), np.array(pose), flagged))

    def get_columns(self, start: int = 0) -> tuple[Array, Array, Array, Array, Array]:
        """Return the times, commands, twists, poses and flags of `rows[start:]`, which must not be empty."""
        times_s, commands, twists_body, poses, flags = map(np.array, zip(*self._rows[start:], strict=True))
        return times_s, commands, twists_body, poses, flags

    def build(self, notes: tuple[str, ...] = ()) -> Recording:
        return Recording(Recording.from_arrays(*self.get_columns()).table, notes)
