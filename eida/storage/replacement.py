"""`--overwrite`: a run is made in a staging directory, and replaces the earlier one once it has finished."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from eida.errors import EidaError
from eida.storage.files import hash_files, hash_settings
from eida.storage.manifest import (
    MANIFEST,
    RECORDING,
    SUMMARY,
    TEMPORARY_DIRECTORY_NAME,
    Manifest,
    list_run_files,
    read_manifest,
)


def get_staging_directory(directory: Path, manifest: Manifest) -> Path:
    """Each set of settings has its own, so that an attempt that fails discards no other attempt's work."""
    return directory / f"{TEMPORARY_DIRECTORY_NAME}-{hash_settings([manifest.command, manifest.settings])}"


def list_staging_directories(directory: Path) -> list[Path]:
    return sorted(
        path for path in directory.glob(f"{TEMPORARY_DIRECTORY_NAME}-{'[0-9a-f]' * 8}") if path.is_dir()
    )


def select_retained_entries(
    directory: Path, requested: Manifest, inputs: Sequence[Path]
) -> dict[str, str | None]:
    """Return `Manifest.retained` for `requested`. Raise if it would overwrite a robot's recording or an input."""
    stored = read_manifest(directory)
    retained: dict[str, str | None] = {}
    for name in dict.fromkeys([*requested.own_names, *(stored.all_names if stored else ())]):
        entry = directory / name
        if not entry.exists():
            continue
        recording_command = _find_recording_command(entry, stored)
        if recording_command and recording_command != requested.recording_command:
            reason = f"holds a recording that `eida {requested.command}` cannot make again"
        elif _is_input(entry, requested, inputs):
            reason = "is an input of this run"
        else:
            continue
        if name in requested.own_names:
            raise EidaError(f"{entry} {reason}, so --overwrite does not replace it. Use another --out.")
        retained[name] = recording_command
    return retained


def commit_replacement(staging: Path) -> None:
    """Move a finished run into the parent directory. After a crash at any step, calling it again completes it."""
    directory = staging.parent
    if requested := read_manifest(staging):
        stored = read_manifest(directory)
        for name in [*requested.own_names, *(stored.all_names if stored else ())]:  # The summary is first.
            if name not in requested.retained:
                _delete_entry(directory / name)
        (staging / MANIFEST).replace(directory / MANIFEST)
    files = [path for path in staging.rglob("*") if not path.is_dir()]
    for path in sorted(files, key=lambda path: path == staging / SUMMARY):  # The summary is last.
        destination = directory / path.relative_to(staging)
        destination.parent.mkdir(parents=True, exist_ok=True)
        path.replace(destination)
    shutil.rmtree(staging)


def discard_superseded_attempts(directory: Path, finished: Manifest) -> None:
    """Delete the staging directories of other runs, except those with another command's recording."""
    for staging in list_staging_directories(directory):
        attempt = read_manifest(staging)
        if attempt is None:
            discard_if_empty(staging)
        elif attempt.recording_command not in (None, finished.recording_command) and any(
            staging.rglob("*.parquet")
        ):
            # The --overwrite that started it did not apply to the run that has just finished.
            attempt.model_copy(update={"overwrite": False}).save(staging)
        else:
            shutil.rmtree(staging)


def discard_if_empty(staging: Path) -> None:
    if staging.is_dir() and all(path.is_dir() or path == staging / MANIFEST for path in staging.rglob("*")):
        shutil.rmtree(staging)


def _find_recording_command(entry: Path, stored: Manifest | None) -> str | None:
    """Return the command that recorded `entry` from a robot, "unknown", or None if it is no such recording."""
    owner = stored if stored and entry.name in stored.all_names else None
    if entry.name == RECORDING:
        return owner.retained.get(RECORDING, owner.recording_command) if owner else "unknown"
    if entry.name == TEMPORARY_DIRECTORY_NAME:
        return owner.recording_command if owner and any(entry.glob("*.parquet")) else None
    nested = read_manifest(entry)
    if nested is None or (owner and owner.command == "demo" and nested.settings.get("robot") == "model"):
        return None  # The demo's seed determines its recording.
    recordings = [entry / name for name in (RECORDING, TEMPORARY_DIRECTORY_NAME) if (entry / name).exists()]
    return "unknown" if any(_find_recording_command(path, nested) for path in recordings) else None


def _is_input(entry: Path, requested: Manifest, inputs: Sequence[Path]) -> bool:
    """Return whether the run reads `entry`: it is in `inputs`, or its content hash is in the settings."""
    if entry.name == TEMPORARY_DIRECTORY_NAME:
        return any(path.resolve().is_relative_to(entry.resolve()) for path in inputs)
    input_paths = {(path / RECORDING if path.is_dir() else path).resolve() for path in inputs}
    settings_text = json.dumps(requested.settings)
    return any(
        path.resolve() in input_paths or hash_files(path) in settings_text
        for path in list_run_files(entry)
        if path.is_file()
    )


def _delete_entry(entry: Path) -> None:
    for path in list_run_files(entry):
        path.unlink(missing_ok=True)
    if entry.is_dir():
        for directory, _, _ in entry.walk(top_down=False):
            if not any(directory.iterdir()):
                directory.rmdir()
