"""`run.json`: which command and settings an output directory holds, and which files belong to that run."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from eida.errors import EidaError
from eida.storage.files import read_json, validate_settings, write_json

MANIFEST = "run.json"
SUMMARY = "summary.json"
REPORT = "report.html"
TEMPORARY_DIRECTORY_NAME = "unfinished"
LOCK = ".lock"
RECORDING = "recording.parquet"

# The settings are at the top level of the file, where manifests without this key have them.
_CONTENTS_KEY = "_contents"
# What each command wrote before manifests listed it.
_LEGACY_OUTPUTS = {
    "adapt": (RECORDING, "dynamics", "policy"),
    "calibrate": (RECORDING, "calibration.safetensors"),
    "calibrate --from-log": (RECORDING, "interface.toml", "response.safetensors"),
    "collect": (RECORDING,),
    "demo": ("recording", "dynamics", "policy", "evaluation"),
    "evaluate": ("trials.csv", "paths.parquet", "out.txt"),
    "fit": ("dynamics.safetensors", "tensorboard"),
    "inspect": (RECORDING,),
    "study calibration": (
        *("sessions.csv", "methods.csv", "comparisons.csv", "error_against_motion.csv"),
        "tensorboard",
    ),
    "study navigation": ("trials.csv", "comparison.csv", "ablation.csv"),
    "train": ("policy.safetensors", "tensorboard"),
}
_LEGACY_OPTIONAL_OUTPUTS = {"study calibration": ("steady_map_floor.csv", "steady_map_stairs.csv")}
# A run's files in a subdirectory without its own manifest. Any others there belong to the user.
_SUBDIRECTORY_PATTERNS = {
    TEMPORARY_DIRECTORY_NAME: "**/*",
    "tensorboard": "events.*",
    "dynamics": "dynamics.safetensors",
}

# Entries are deleted by these names, so the pattern excludes path traversal.
EntryName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class Manifest(BaseModel):
    """The contents of `run.json`.

    Attributes:
        outputs: The directory entries that the run may write, besides its summary, report and temporary directory.
        written: The entries that it had written when it finished, the report included.
        retained: Entries of the run that it replaced, which it had to keep. Each maps to the command that
            recorded it from a robot, or to None if it was kept as an input.
        overwrite: Whether it was started with `--overwrite`.
    """

    command: str
    settings: dict[str, Any]
    outputs: tuple[EntryName, ...]
    written: tuple[EntryName, ...] = ()
    retained: dict[EntryName, str | None] = {}
    overwrite: bool = False

    @property
    def own_names(self) -> list[str]:
        return [SUMMARY, REPORT, TEMPORARY_DIRECTORY_NAME, *self.outputs]

    @property
    def all_names(self) -> list[str]:
        return [*self.own_names, *self.retained]

    @property
    def recording_command(self) -> str | None:
        """The command, if it records a robot. A recording that is converted from logs is reproducible."""
        return self.command if RECORDING in self.outputs and "robot" in self.settings else None

    def is_same_run(self, other: Manifest) -> bool:
        return self.command == other.command and not self.list_changed_settings(other)

    def list_changed_settings(self, other: Manifest) -> list[str]:
        names = {**self.settings, **other.settings}
        return [name for name in names if self.settings.get(name) != other.settings.get(name)]

    def save(self, directory: Path) -> None:
        contents = self.model_dump(exclude={"command", "settings"})
        write_json(directory / MANIFEST, {"command": self.command, **self.settings, _CONTENTS_KEY: contents})


def read_manifest(directory: Path) -> Manifest | None:
    """Return None if `directory` has no manifest, or one that is damaged or not eida's."""
    path = directory / MANIFEST
    if not path.is_file():
        return None
    try:
        settings = read_json(path)
        command = settings.pop("command", None)
        contents = settings.pop(_CONTENTS_KEY, None) or _get_legacy_contents(command, settings)
        return validate_settings(Manifest, {**contents, "command": command, "settings": settings}, path)
    except EidaError, KeyError, TypeError:
        return None


def _get_legacy_contents(command: str, settings: dict[str, Any]) -> dict[str, Any]:
    variant = "calibrate --from-log" if command == "calibrate" and "logs" in settings else command
    required = _LEGACY_OUTPUTS[variant]
    return {
        "outputs": (*required, *_LEGACY_OPTIONAL_OUTPUTS.get(variant, ())),
        "written": (REPORT, *required),
    }


def list_run_files(entry: Path) -> list[Path]:
    """Return the files that eida wrote in an output file or subdirectory. Symbolic links are not followed."""
    if entry.is_symlink() or entry.is_file():
        return [entry]
    if nested_manifest := read_manifest(entry):
        # The manifest is last, so that an interrupted deletion can be repeated.
        return [
            path
            for name in (*nested_manifest.all_names, LOCK, MANIFEST)
            for path in list_run_files(entry / name)
        ]
    pattern = _SUBDIRECTORY_PATTERNS.get(entry.name)
    return [path for path in entry.glob(pattern) if not path.is_dir()] if pattern else []


def list_missing_outputs(directory: Path, manifest: Manifest) -> list[Path]:
    """Return the outputs of a finished run that are missing from `directory`, including those of nested runs."""
    missing = []
    for entry in (directory / name for name in manifest.written):
        if nested_manifest := read_manifest(entry):
            missing += list_missing_outputs(entry, nested_manifest)
        elif not entry.exists() or (entry.name in _SUBDIRECTORY_PATTERNS and not list_run_files(entry)):
            missing.append(entry)
    return missing
