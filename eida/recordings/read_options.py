"""The options that select a log's topics and columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict

from eida.errors import EidaError
from eida.platforms import Platform, load_platform
from eida.platforms.topics import Topics
from eida.progress import ProgressCallback
from eida.recordings.column_mapping import QUATERNION

ColumnMapping = Mapping[str, str | int] | Iterable[str] | str

# Not imported from `recording`, which loads pandas: `platform new` uses these options without it.
SIGNALS = ["cmd_vx", "cmd_vy", "cmd_wz", "vx", "vy", "wz", "x", "y", "yaw", *QUATERNION]
COLUMN_NAMES = ["t", "t_ns", "dt", *SIGNALS, "group", "family", "flagged"]
_ALIASES = {
    **dict.fromkeys(["time", "s", "sec", "secs"], "t"),
    **dict.fromkeys(["ns", "nsec", "nsecs", "nanosec"], "t_ns"),
}


@dataclass(frozen=True)
class LogReadOptions:
    """How to read a log. An unspecified topic or column is detected, if there is exactly one candidate.

    Attributes:
        topics: For bags and directories of per-topic tables.
        columns: Pairs of a recording's column, such as `cmd_vx`, and the table's name for it. For a table with no
            header, the second is a zero-based index, and the first may start with `FILE:`.
        platform: Supplies the default topics, the command timeout and the lidar mount.
        allow_unused_topics: Accept `topics` even if the log has none, because the caller has another use for them.
        on_progress: Called during scan matching.
    """

    topics: Topics = field(default_factory=Topics)
    columns: tuple[tuple[str, str], ...] = ()
    platform: Platform | None = None
    allow_unused_topics: bool = False
    on_progress: ProgressCallback | None = field(default=None, compare=False)

    @property
    def reference(self) -> str | None:
        """The requested reference pose, or else the platform's."""
        return self.topics.reference or self.default_topics.reference

    @property
    def reference_file(self) -> Path | None:
        """The requested reference pose, if that is a trajectory file."""
        name = self.topics.reference
        return Path(name) if name and Path(name).is_file() else None

    @property
    def default_topics(self) -> Topics:
        return self.platform.topics if self.platform else Topics()

    @property
    def timeout_s(self) -> float | None:
        return self.platform.commands.timeout_s if self.platform else None

    @property
    def settings(self) -> dict[str, object]:
        """The topics and columns that were specified, for a run's settings."""
        specified = {"topics": self.topics.model_dump(exclude_none=True), "columns": dict(self.columns)}
        return {name: value for name, value in specified.items() if value}

    def clear_reference(self) -> LogReadOptions:
        """Return a copy without the requested reference pose."""
        return replace(self, topics=self.topics.model_copy(update={"reference": None}))


class ReadKeywords(TypedDict, total=False):
    """The keywords of `read_logs` that select topics and columns."""

    command_topic: str | None
    odometry_topic: str | None
    scan_topic: str | None
    reference: str | Path | None
    columns: ColumnMapping | None


def build_read_options(
    platform: Platform | str | Path | None = None,
    *,
    command_topic: str | None = None,
    odometry_topic: str | None = None,
    scan_topic: str | None = None,
    reference: str | Path | None = None,
    columns: ColumnMapping | None = None,
    on_progress: ProgressCallback | None = None,
) -> LogReadOptions:
    """Validate and bundle the arguments of `read_logs`, which documents them."""
    if isinstance(columns, Mapping):
        columns = [f"{name}={column}" for name, column in columns.items()]
    return LogReadOptions(
        Topics(
            command=command_topic,
            odometry=odometry_topic,
            scan=scan_topic,
            reference=None if reference is None else str(reference),
        ),
        tuple(map(_parse_column_option, [columns] if isinstance(columns, str) else columns or ())),
        load_platform(platform) if isinstance(platform, str | Path) else platform,
        on_progress=on_progress,
    )


def _parse_column_option(text: str) -> tuple[str, str]:
    """Split `[FILE:]NAME=COLUMN` at the `=`, and normalise `NAME`."""
    target, _, column = text.partition("=")
    if not column.strip():
        raise EidaError(f"--column {text}: give NAME=COLUMN, as in cmd_vx=throttle, or NAME=INDEX.")
    file_name, separator, name = target.strip().rpartition(":")
    name = _ALIASES.get(name.lower(), name.lower())
    if name not in COLUMN_NAMES:
        raise EidaError(f"--column {name}: no such name. Give one of {', '.join(COLUMN_NAMES)}.")
    return file_name + separator + name, column.strip()
