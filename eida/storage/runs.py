"""A command's output directory. An unfinished run is resumed; a different run is replaced only on request."""

import json
import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eida import __version__
from eida.errors import EidaError
from eida.storage import replacement
from eida.storage.files import hash_settings, read_json, write_json
from eida.storage.manifest import (
    LOCK,
    MANIFEST,
    REPORT,
    SUMMARY,
    TEMPORARY_DIRECTORY_NAME,
    Manifest,
    list_missing_outputs,
    read_manifest,
)

__all__ = ["FORMAT_VERSION", "REPORT", "SUMMARY", "RunDirectory", "open_run"]

FORMAT_VERSION = 1
_MAX_LISTED_DIFFERENCES = 5


@dataclass
class RunDirectory:
    """A locked output directory.

    Attributes:
        directory: Where the outputs are now. A run that replaces another writes to a staging directory, and
            `finalize_outputs` changes this to `output_directory`.
        output_directory: Where the outputs are once the run has finished.
    """

    directory: Path
    output_directory: Path
    manifest: Manifest

    @property
    def command(self) -> str:
        return self.manifest.command

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.manifest.settings

    @property
    def finished(self) -> bool:
        return (self.directory / SUMMARY).exists()

    @property
    def temporary_directory(self) -> Path:
        """The directory of the intermediate files needed to resume. It is deleted when the run finishes."""
        return self.directory / TEMPORARY_DIRECTORY_NAME

    def read_summary(self) -> dict[str, Any]:
        return read_json(self.directory / SUMMARY)

    def finalize_outputs(self, results: Mapping[str, Any]) -> None:
        """Write `summary.json`, which marks the run as finished: call it after every other output."""
        identity = {
            "format_version": FORMAT_VERSION,
            "eida_version": __version__,
            "command": self.command,
            "seed": self.settings.get("seed"),
        }
        written = tuple(name for name in (REPORT, *self.manifest.outputs) if (self.directory / name).exists())
        self.manifest.model_copy(update={"written": written}).save(self.directory)
        write_json(self.directory / SUMMARY, {**identity, **results, "settings": self.settings})
        self.directory = _publish_run(self.directory, self.output_directory)
        replacement.discard_superseded_attempts(self.directory, self.manifest)


@contextmanager
def open_run(
    directory: Path | None,
    command: str,
    settings: Mapping[str, Any],
    outputs: Sequence[str],
    overwrite: bool = False,
    inputs: Sequence[Path | None] = (),
) -> Iterator[RunDirectory]:
    """Lock a directory for a new run, or resume the same run in it. Check `RunDirectory.finished` before working.

    Args:
        directory: None selects one under `runs/`, named after the settings so that a rerun finds it.
        command: Such as `train`.
        settings: Everything that the results depend on, as JSON values.
        outputs: The files and directories that the run writes, besides its summary, report and temporary files.
        overwrite: Replace an earlier run's outputs, and nothing else, in `RunDirectory.finalize_outputs`.
        inputs: Files and logs that the run reads, and so must not replace. A file whose content hash is in
            `settings` need not be listed.
    """
    from filelock import FileLock, Timeout  # `eida-drive` reads summaries, and has no filelock.

    settings = json.loads(json.dumps(settings))
    if directory is None:
        directory = Path("runs") / f"{command.replace(' ', '-')}-{hash_settings(settings)}"
    manifest = Manifest(command=command, settings=settings, outputs=tuple(outputs), overwrite=overwrite)
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise EidaError(
            f"{directory}: another eida process is writing here. Wait, or use another --out."
        ) from error
    try:
        yield _claim_directory(directory, manifest, [path for path in inputs if path])
    finally:
        replacement.discard_if_empty(replacement.get_staging_directory(directory, manifest))
        lock.release()


def _publish_run(current_directory: Path, output_directory: Path) -> Path:
    """Delete a finished run's temporary files, move it to `output_directory` if it is staged, and return that."""
    if (current_directory / TEMPORARY_DIRECTORY_NAME).exists():
        shutil.rmtree(current_directory / TEMPORARY_DIRECTORY_NAME)
    if current_directory != output_directory:
        replacement.commit_replacement(current_directory)
    return output_directory


def _claim_directory(directory: Path, requested: Manifest, inputs: Sequence[Path]) -> RunDirectory:
    staging = replacement.get_staging_directory(directory, requested)
    has_finished_staged = (staging / SUMMARY).exists()
    for other_staging in replacement.list_staging_directories(directory):
        if (other_staging / SUMMARY).exists():  # Killed while it was being moved.
            _publish_run(other_staging, directory)
    if has_finished_staged:
        return RunDirectory(directory, directory, requested)

    stored, attempt = read_manifest(directory), read_manifest(staging)
    names = [*requested.own_names, *(stored.all_names if stored else [MANIFEST])]
    existing = [directory / name for name in names if (directory / name).exists()]
    if not existing and not attempt:
        requested.save(directory)
        return RunDirectory(directory, directory, requested)

    is_same_run, is_finished = bool(stored and stored.is_same_run(requested)), (directory / SUMMARY).exists()
    if stored and is_same_run:
        requested.retained = stored.retained
    if requested.overwrite:
        # Repeating an interrupted command resumes it, with --overwrite as without.
        if stored and is_same_run and stored.overwrite and not (is_finished or attempt):
            return RunDirectory(directory, directory, requested)
    elif not (attempt and (attempt.overwrite or not existing)) or (is_same_run and is_finished):
        _validate_resumable(directory, stored, requested, existing)
        return RunDirectory(directory, directory, requested)

    requested.retained, requested.overwrite = (
        replacement.select_retained_entries(directory, requested, inputs),
        True,
    )
    requested.save(staging)
    return RunDirectory(staging, directory, requested)


def _validate_resumable(
    directory: Path, stored: Manifest | None, requested: Manifest, existing: Sequence[Path]
) -> None:
    remedy = "Use another --out, or --overwrite to replace it."
    if stored is None:
        raise EidaError(f"{existing[0]} exists already. {remedy}")
    if stored.command != requested.command:
        raise EidaError(f"{directory} holds a run of `eida {stored.command}`. Use another --out.")
    if changed := stored.list_changed_settings(requested):
        differences = _list_differences(stored.settings, requested.settings)
        raise EidaError(
            f"{directory} holds a run with other settings ({', '.join(changed)}). "
            f"{'; '.join(differences[:_MAX_LISTED_DIFFERENCES])}. {remedy}"
        )
    if (directory / SUMMARY).exists() and (missing := list_missing_outputs(directory, stored)):
        raise EidaError(
            f"{missing[0]} is missing from this finished run. Restore it, or repeat the run with --overwrite."
        )


def _list_differences(stored: Any, requested: Any, path: tuple[str, ...] = ()) -> list[str]:
    """Describe each changed value of two nested settings, such as `seed: stored 0, requested 1`."""
    if isinstance(stored, dict) and isinstance(requested, dict):
        return [
            difference
            for key in stored | requested
            if stored.get(key) != requested.get(key)
            for difference in _list_differences(stored.get(key), requested.get(key), (*path, key))
        ] or [f"{'.'.join(path)}: stored keys {list(stored)}, requested keys {list(requested)}"]
    stored_text, requested_text = (
        textwrap.shorten(json.dumps(value), 80, placeholder=" ...") for value in (stored, requested)
    )
    return [f"{'.'.join(path)}: stored {stored_text}, requested {requested_text}"]
