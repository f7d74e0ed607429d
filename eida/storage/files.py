"""Atomic file writes, validated settings files, and content hashes."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer
from pydantic import BaseModel, ConfigDict, ValidationError

from eida.errors import EidaError

_MAX_TOML_BYTES = 1_000_000
# The encodings that editors use. Unrestricted detection can mistake accented letters for an Asian encoding.
_TOML_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Settings(BaseModel):
    """Frozen settings that reject unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise EidaError(f"{path}: damaged ({error}). Restore it, or use another directory.") from error
    if not isinstance(content, dict):
        raise EidaError(f"{path}: not written by eida. Use another directory.")
    return content


def read_toml[SettingsT: BaseModel](path: Path, settings_type: type[SettingsT]) -> SettingsT:
    return validate_settings(settings_type, read_toml_content(path), path)


def read_toml_content(path: Path) -> dict[str, Any]:
    """Return the contents of a TOML file, with its keys in lower case."""
    if path.stat().st_size > _MAX_TOML_BYTES:
        raise EidaError(
            f"{path}: {path.stat().st_size:,} bytes exceeds the limit of 1 MB for a TOML file. Check the path."
        )
    # The default threshold rejects a short file with symbols such as ° and ±.
    decoded = charset_normalizer.from_bytes(
        path.read_bytes(), threshold=1, cp_isolation=_TOML_ENCODINGS
    ).best()
    if decoded is None:
        raise EidaError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Check the path.")
    text = str(decoded).replace("\r\n", "\n").replace("\r", "\n")
    try:
        return _lowercase_keys(tomllib.loads(text), path)
    except tomllib.TOMLDecodeError as error:
        line_match = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(line_match[1]) - 1 if line_match else -1]
        raise EidaError(
            f"{path}: not TOML: {error}: {line[:80]!r}. "
            'Write key = 0.5 with plain spaces, a decimal point and no unit, and "text" in straight quotes.'
        ) from error


def _lowercase_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    lowered = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise EidaError(f"{path}: {key} is given twice, in different letter case. Keep one.")
        lowered[key.lower()] = _lowercase_keys(value, path) if isinstance(value, dict) else value
    return lowered


def validate_settings[SettingsT: BaseModel](
    settings_type: type[SettingsT], content: Any, source: Path | str, context: str | None = None
) -> SettingsT:
    """Return `content` as a `settings_type`. Raise an `EidaError` that names `source` and the invalid keys."""
    try:
        return settings_type.model_validate(content, context=context)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".lstrip(": ")
            for problem in error.errors()
        ]
        raise EidaError(f"{source}: {'; '.join(problems[:3])}.") from error


def hash_settings(settings: Any) -> str:
    """Return an 8-digit hash of JSON values, independent of key order."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]


def hash_files(*paths: Path) -> str:
    """Return a 16-digit hash of the files' contents, independent of their paths."""
    combined = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()[:16]
