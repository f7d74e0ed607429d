"""Find the log files and bag directories under the given paths."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from eida.errors import EidaError
from eida.recordings.recording import FILE_NAME

LogPathsLike = str | Path | Iterable[str | Path]

MAX_FILES = 20_000
PARQUET_SUFFIXES = (".parquet", ".pq")
ZSTD_SUFFIXES = (".zstd", ".zst")
ROS2_METADATA = "metadata.yaml"
NO_LOG_MESSAGE = "no recording here. Give a bag, a CSV or Parquet table, or a directory of them."
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".tum", *PARQUET_SUFFIXES)
_ROS2_SUFFIXES = tuple(storage + zstd for storage in (".db3", ".mcap") for zstd in ("", *ZSTD_SUFFIXES))
_BAG_SUFFIXES = (".bag", ".bag.active", *_ROS2_SUFFIXES)
_RUN_MANIFEST = "run.json"
_SHADOW_LOG_HEADER = b"t,cmd_vx,cmd_vy,cmd_wz,odometry_x,odometry_y,odometry_yaw"


@dataclass
class LogPaths:
    """The result of a directory walk.

    Attributes:
        is_explicit: For each log file or bag directory, whether the user gave that path itself.
        skipped_outputs: The output directories and shadow logs of eida that were found and skipped.
    """

    is_explicit: dict[Path, bool] = field(default_factory=dict)
    skipped_outputs: list[Path] = field(default_factory=list)


def normalize_log_paths(logs: LogPathsLike) -> list[Path]:
    """Return one path or several as a non-empty list."""
    paths = [Path(log) for log in ([logs] if isinstance(logs, str | Path) else logs)]
    if not paths:
        raise EidaError("`logs` is empty. Give a bag, a CSV or Parquet table, or a directory of them.")
    return paths


def find_log_files(logs: Sequence[Path]) -> LogPaths:
    """List each log once. An output of eida counts as a log only if it is one of `logs`."""
    found: dict[Path, tuple[Path, bool]] = {}
    skipped_outputs: list[Path] = []
    logs = [log.parent if log.name == ROS2_METADATA else log for log in logs]
    for log in logs:
        path_count, skipped = 0, list[Path]()
        for path in _walk_logs(log, set(), skipped):
            path_count += 1
            if path == log or path.resolve() not in found:
                found[path.resolve()] = path, path == log
            if len(found) > MAX_FILES:
                raise EidaError(f"{log}: contains more than {MAX_FILES:,} log files. Give a subdirectory.")
        if not path_count and skipped:
            raise EidaError(
                f"{log}: contains only outputs of eida, such as {skipped[0]}. To read one, give its own path."
            )
        if not path_count:
            raise EidaError(f"{log}: {NO_LOG_MESSAGE}")
        skipped_outputs += [path for path in skipped if path not in logs]
    return LogPaths(dict(found.values()), skipped_outputs)


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / ROS2_METADATA).is_file() and bool(list_storage_files(path))
    return path.name.lower().endswith(_BAG_SUFFIXES)


def list_storage_files(bag_directory: Path) -> list[Path]:
    """List the db3 and MCAP files of a ROS 2 bag, each once."""
    files = (path for path in sorted(bag_directory.iterdir()) if path.name.lower().endswith(_ROS2_SUFFIXES))
    return [path for path in files if not _has_decompressed_copy(path)]


def _has_decompressed_copy(path: Path) -> bool:
    return path.suffix.lower() in ZSTD_SUFFIXES and path.with_suffix("").is_file()


def _walk_logs(path: Path, visited: set[Path], skipped_outputs: list[Path]) -> Iterator[Path]:
    if path.is_file() or (path.is_dir() and is_bag(path)):
        yield path
    elif (path / FILE_NAME).is_file():
        yield path / FILE_NAME
    elif path.is_dir() and path.resolve() not in visited and not (path / _RUN_MANIFEST).exists():
        visited.add(path.resolve())
        for child in sorted(path.iterdir()):
            is_candidate = child.is_dir() or child.name.lower().endswith((*_TABLE_SUFFIXES, *_BAG_SUFFIXES))
            if child.name.startswith(".") or not is_candidate or _has_decompressed_copy(child):
                continue
            if _is_eida_output(child):
                skipped_outputs.append(child)
            else:
                yield from _walk_logs(child, visited, skipped_outputs)


def _is_eida_output(path: Path) -> bool:
    """Return whether `path` is a run directory, which may be another robot's, or a log of unsent commands."""
    if not path.is_file():
        return (path / _RUN_MANIFEST).exists()
    with path.open("rb") as file:
        return file.readline(len(_SHADOW_LOG_HEADER) + 2).rstrip() == _SHADOW_LOG_HEADER
