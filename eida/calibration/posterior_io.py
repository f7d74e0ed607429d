"""Storage of the three kinds of posterior that a `Calibration` can hold."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from eida.calibration import response_map
from eida.calibration.belief import Belief
from eida.calibration.calibrated_model import CalibratedModel
from eida.calibration.identifiability import summarize_extended_parameters, summarize_interface_parameters
from eida.calibration.parameters import PARAMETER_NAMES
from eida.calibration.response_map import ResponseMap
from eida.calibration.result import FILE_NAME
from eida.platforms import Platform
from eida.storage.files import Settings
from eida.storage.weights import load_weights, save_weights

Posterior = Belief | ResponseMap | CalibratedModel
_FILE_NAMES = {
    Belief: FILE_NAME,
    ResponseMap: response_map.FILE_NAME,
    CalibratedModel: "dynamics/dynamics.safetensors",
}


class _PosteriorHeader(Settings):
    """A `Belief` has a terrain, and a `CalibratedModel` has the `kind` of every dynamics file."""

    platform: Platform
    terrain: str | None = Field(None, exclude_if=lambda value: value is None)
    kind: Literal["calibrated"] | None = Field(None, exclude_if=lambda value: value is None)


def find_posterior_file(directory: Path) -> Path | None:
    """Return the posterior file that `eida calibrate` wrote into `directory`, if there is one."""
    paths = directory / FILE_NAME, directory / response_map.FILE_NAME
    return next((path for path in paths if path.is_file()), None)


def load_posterior(path: Path, is_adaptation: bool) -> tuple[Platform | None, str | None, Posterior | None]:
    """Return the platform, terrain and posterior of a file or directory, with None for what it does not store."""
    if path.is_dir():
        path = path / _FILE_NAMES[CalibratedModel] if is_adaptation else find_posterior_file(path) or path
    if not path.is_file():
        return None, None, None
    if path.name == response_map.FILE_NAME:
        return None, None, ResponseMap.load(path)
    header, arrays = load_weights(path, _PosteriorHeader)
    posterior = CalibratedModel(header.platform, **arrays) if header.kind else Belief(**arrays)
    return header.platform, header.terrain, posterior


def save_posterior(path: Path, platform: Platform | None, terrain: str | None, posterior: Posterior) -> None:
    """Write `posterior` to a `.safetensors` file, or under its standard name in a directory."""
    path = path if path.suffix == ".safetensors" else path / _FILE_NAMES[type(posterior)]
    if isinstance(posterior, ResponseMap):
        posterior.save(path)
    elif isinstance(posterior, Belief):
        save_weights(path, _PosteriorHeader(platform=platform, terrain=terrain), asdict(posterior))
    else:
        save_weights(path, _PosteriorHeader(platform=platform, kind="calibrated"), posterior.get_arrays())


def summarize_posterior(posterior: Posterior | None, platform: Platform | None) -> dict[str, Any]:
    """Return a summary for a posterior that has none. Only a `Belief` has enough information for intervals."""
    summary = {
        "command": "adapt" if isinstance(posterior, CalibratedModel) else "calibrate",
        "settings": {"platform": platform and platform.model_dump()},
    }
    if not (isinstance(posterior, Belief) and platform):
        reasons = dict.fromkeys(PARAMETER_NAMES, "the calibration has no summary")
        return summary | {"parameters": dict.fromkeys(PARAMETER_NAMES), "not_identified": reasons}
    # The probes are unknown, so limits count as reached if commands at the velocity limits would reach them.
    return summary | {
        "parameters": summarize_interface_parameters(posterior, platform, np.diag(platform.velocity_limits)),
        "extended_parameters": summarize_extended_parameters(posterior, platform),
    }
