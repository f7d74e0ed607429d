"""Load the arguments that may be a name, a path or an object."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from eida.calibration.result import Calibration
from eida.errors import EidaError
from eida.platforms import Platform, load_platform

if TYPE_CHECKING:
    from eida.policy.exported import ExportedPolicy
    from eida.policy.policy import Policy
    from eida.recordings.logs import LoadedLogs
    from eida.recordings.read_options import LogReadOptions
    from eida.recordings.recording import Recording

type PlatformLike = str | Path | Platform
type LogsLike = str | Path | Sequence[str | Path] | Recording
type CalibrationLike = str | Path | Calibration
type PolicyLike = str | Path | Policy | ExportedPolicy
SEED_RANGE = 0, 2**31 - 1


def resolve_platform(platform: PlatformLike) -> Platform:
    return platform if isinstance(platform, Platform) else load_platform(platform)


def load_logs(logs: LogsLike, options: LogReadOptions) -> tuple[LoadedLogs, list[Path]]:
    """Return the logs and their paths. A `Recording` has no path, and gives the results that its file would."""
    from eida.recordings.log_paths import normalize_log_paths
    from eida.recordings.logs import open_logs
    from eida.recordings.recording import FILE_NAME, Recording

    if not isinstance(logs, Recording):
        paths = normalize_log_paths(logs)
        return open_logs(paths, options), paths
    with TemporaryDirectory(prefix="eida-") as directory:
        logs.save(Path(directory, FILE_NAME))
        return open_logs([Path(directory, FILE_NAME)], options), []


def load_calibration_summary(calibration: CalibrationLike) -> Calibration:
    """Load the parameter estimates without the posterior, which would need torch or SciPy."""
    return (
        calibration
        if isinstance(calibration, Calibration)
        else Calibration.load(calibration, summary_only=True)
    )


def load_exported_policy(policy: PolicyLike) -> ExportedPolicy:
    from eida.policy.exported import ExportedPolicy

    if isinstance(policy, str | Path):
        return ExportedPolicy.load(policy)
    return policy if isinstance(policy, ExportedPolicy) else policy.export()


def validate_output_file(
    path: str | Path, suffixes: Sequence[str], overwrite: bool, content: bytes | None = None
) -> Path:
    """Return `path` if it has one of `suffixes` and may be written. A file that holds `content` always may."""
    path = Path(path)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise EidaError(f"`path` {path}: name a file that ends in {' or '.join(suffixes)}.")
    if path.exists() and not overwrite and path.read_bytes() != content:
        raise EidaError(f"{path} exists already. Use another `path`, or `overwrite` to replace it.")
    return path


def describe_source(source: object) -> str:
    """Return a name or a path as text, and an object's type."""
    return str(source) if isinstance(source, str | Path) else f"an in-memory {type(source).__name__}"
