"""Arrays and their settings header, in one versioned safetensors file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from eida.errors import EidaError
from eida.geometry import Array
from eida.storage.bounds import STORED_FILE_CONTEXT
from eida.storage.files import validate_settings, write_atomically

FORMAT_VERSION = 1


def save_weights(path: Path, header: BaseModel, arrays: Mapping[str, Array]) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(contiguous, metadata=encode_metadata(header, contiguous)))


def load_weights[Header: BaseModel](path: Path, header_type: type[Header]) -> tuple[Header, dict[str, Array]]:
    try:
        with safe_open(path, framework="numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return decode_metadata(file.metadata(), arrays, header_type, path), arrays
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise EidaError(f"{path}: damaged or not eida's ({error}). Restore or regenerate it.") from error


def encode_metadata(header: BaseModel, arrays: Mapping[str, Array]) -> dict[str, str]:
    """Return metadata that holds the format version, the checksum of `arrays`, and `header`."""
    envelope = {
        "format_version": FORMAT_VERSION,
        "sha256": _compute_checksum(arrays),
        "header": header.model_dump(mode="json"),
    }
    return {"eida": json.dumps(envelope)}  # One key, as safetensors writes several in a random order.


def decode_metadata[Header: BaseModel](
    metadata: Mapping[str, str], arrays: Mapping[str, Array], header_type: type[Header], path: Path
) -> Header:
    """Return the header that `encode_metadata` stored. Damage raises `KeyError`, `TypeError` or `ValueError`."""
    envelope = json.loads(metadata["eida"])
    if envelope["format_version"] > FORMAT_VERSION:
        raise EidaError(f"{path}: written by a newer eida. Upgrade to open it.")
    if envelope["sha256"] != _compute_checksum(arrays):
        raise ValueError("its checksum does not match")
    return validate_settings(header_type, envelope["header"], path, STORED_FILE_CONTEXT)


def _compute_checksum(arrays: Mapping[str, Array]) -> str:
    checksum = hashlib.sha256()
    for name in sorted(arrays):
        checksum.update(arrays[name].reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()
