"""Save, load and instantiate every kind of dynamics model."""

import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import torch

from eida.calibration.calibrated_model import CalibratedModel
from eida.calibration.posterior_io import find_posterior_file
from eida.calibration.result import Calibration
from eida.compute.devices import CPU
from eida.dynamics.dynamics import Dynamics
from eida.dynamics.grey_box import CalibratedDynamics, build_randomised_model, convert_calibration
from eida.dynamics.mlp import MlpDynamics, MlpModel
from eida.dynamics.nominal import NominalDynamics
from eida.dynamics.recurrent import RecurrentDynamics, RecurrentModel
from eida.dynamics.stride import StrideDynamics, StrideModel
from eida.errors import EidaError
from eida.platforms import Platform
from eida.storage.files import Settings, hash_files, hash_settings
from eida.storage.weights import load_weights, save_weights

FILE_NAME = "dynamics.safetensors"
DIRECTORY_NAME = "dynamics"  # The subdirectory that holds the file in the output of `eida adapt`.
FittedModel = MlpModel | RecurrentModel | StrideModel | CalibratedModel
DynamicsSource = str | Path | Calibration | FittedModel
_Kind = Literal["mlp", "recurrent", "stride", "calibrated"]
_KINDS: dict[_Kind, tuple[Any, Any]] = {
    "mlp": (MlpModel, MlpDynamics),
    "recurrent": (RecurrentModel, RecurrentDynamics),
    "stride": (StrideModel, StrideDynamics),
    "calibrated": (CalibratedModel, CalibratedDynamics),
}


class _DynamicsHeader(Settings):
    platform: Platform
    kind: _Kind = "mlp"


def as_dynamics(model: FittedModel | Calibration, device: torch.device = CPU) -> Dynamics:
    """Return a model, or a calibration that names its platform, as `Dynamics` on `device`."""
    model = load_model(model)
    if isinstance(model, CalibratedModel):
        return CalibratedDynamics(model, device)
    return _KINDS[_get_kind(model)][1](copy.deepcopy(model).to(device))


def save_model(model: FittedModel, directory: Path) -> None:
    if isinstance(model, CalibratedModel):
        arrays = model.get_arrays()
    else:
        arrays = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    save_weights(
        directory / FILE_NAME, _DynamicsHeader(platform=model.platform, kind=_get_kind(model)), arrays
    )


def load_model(source: DynamicsSource, platform: Platform | None = None) -> FittedModel:
    """Return the model of a directory, a calibration or a model. `platform` is for converting a calibration."""
    source = _open_source(source)
    if isinstance(source, Calibration):
        return convert_calibration(source, platform)
    if not isinstance(source, Path):
        return source
    header, arrays = load_weights(source, _DynamicsHeader)
    if header.kind == "calibrated":
        return CalibratedModel(header.platform, **arrays)
    model = _KINDS[header.kind][0](header.platform)
    model.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return model


def resolve_model(source: DynamicsSource, platform: Platform) -> FittedModel | None:
    """Return the model that `load_dynamics` instantiates; None for `nominal`."""
    if _is_builtin(source):
        return build_randomised_model(platform) if str(source) == "randomised" else None
    model = load_model(source, platform)
    fitted = model.platform
    if (fitted.name, fitted.axes, fitted.period_s) != (platform.name, platform.axes, platform.period_s):
        raise EidaError(
            f"{source if isinstance(source, str | Path) else 'dynamics'}: fitted for {fitted.name} at "
            f"{fitted.commands.rate_hz:g} Hz with {len(fitted.axes)} axes, not for {platform.name} at "
            f"{platform.commands.rate_hz:g} Hz with {len(platform.axes)}. Run `eida fit` with this platform."
        )
    return model


def load_dynamics(source: DynamicsSource, platform: Platform, device: torch.device = CPU) -> Dynamics:
    """Return `platform`'s dynamics: `nominal`, `randomised`, or from a fit, an adaptation or a calibration.

    `source` is an output directory, a fitted model or a `Calibration`.
    """
    return create_dynamics(resolve_model(source, platform), platform, device)


def create_dynamics(model: FittedModel | None, platform: Platform, device: torch.device = CPU) -> Dynamics:
    return NominalDynamics(platform, device) if model is None else as_dynamics(model, device)


def hash_dynamics(source: DynamicsSource) -> str:
    """Return a content hash for run settings. An object has the hash of the directory that it is saved in."""
    if _is_builtin(source):
        return str(source)
    source = _open_source(source)
    if isinstance(source, Calibration):
        return hash_settings([source.parameters, source.extended_parameters])
    if isinstance(source, Path):
        return hash_files(source)
    with TemporaryDirectory() as directory:
        save_model(source, Path(directory))
        return hash_dynamics(directory)


def find_calibration(source: DynamicsSource) -> Calibration | None:
    """Return the calibration that `source` is converted from; None if it is or holds a model."""
    opened = None if _is_builtin(source) else _open_source(source)
    return opened if isinstance(opened, Calibration) else None


def _is_builtin(source: DynamicsSource) -> bool:
    return isinstance(source, str | Path) and str(source) in ("nominal", "randomised")


def _open_source(source: DynamicsSource) -> Path | Calibration | FittedModel:
    """Return a model, a model's file, or a calibration that holds no model."""
    if isinstance(source, Calibration) and isinstance(source.posterior, CalibratedModel):
        return source.posterior
    if not isinstance(source, str | Path):
        return source
    for path in (Path(source, FILE_NAME), Path(source, DIRECTORY_NAME, FILE_NAME)):
        if path.is_file():
            return path
    if find_posterior_file(Path(source)):
        return Calibration.load(source)
    raise EidaError(
        f"{source}: no fitted dynamics or calibration here. "
        "Use the output directory of `eida fit`, `eida adapt` or `eida calibrate`, or `nominal`."
    )


def _get_kind(model: FittedModel) -> _Kind:
    return next(kind for kind, (model_class, _) in _KINDS.items() if isinstance(model, model_class))
