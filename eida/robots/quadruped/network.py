"""Load a user's locomotion network from npz, safetensors or ONNX, as a function of a batch of inputs."""

import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from eida.errors import EidaError
from eida.geometry import Array
from eida.robots.quadruped.gait_file import GaitFile

GaitNetwork = Callable[[Array], Array]

MAX_WEIGHTS_BYTES = 256 * 2**20
ACTIVATIONS: dict[str, GaitNetwork] = {
    "elu": lambda x: np.maximum(x, 0) + (np.exp(np.minimum(x, 0)) - 1),
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


def load_network(path: Path, config: GaitFile) -> GaitNetwork:
    """Load a function from float32 inputs, (n, input_size), to actions, (n, 12), and validate it on zeros."""
    if path.suffix not in (".npz", ".safetensors", ".onnx"):
        raise EidaError(f"{path}: weights must be .npz, .safetensors or .onnx. Pickles (.pt) are not loaded.")
    if not path.is_file():
        raise EidaError(f"{path}: no such file. `weights` is relative to the gait file.")
    input_size = sum(item.size for item in config.inputs)
    try:
        if _get_uncompressed_size(path) > MAX_WEIGHTS_BYTES:
            raise EidaError(f"{path}: weights may take at most {MAX_WEIGHTS_BYTES // 2**20} MB.")
        network = _load_onnx(path) if path.suffix == ".onnx" else _load_mlp(path, config)
        actions = network(np.zeros((2, input_size), np.float32))
    except EidaError:
        raise
    except Exception as error:  # The three readers' errors have no narrower common base class.
        cause = " ".join(str(error).split())[:200]
        raise EidaError(f"{path}: not a network of the gait file's {input_size} inputs ({cause}).") from error
    if actions.shape != (2, 12) or not np.isfinite(actions).all():
        raise EidaError(f"{path}: the network must give 12 finite actions, one for each joint.")
    return network


def _get_uncompressed_size(path: Path) -> int:
    if path.suffix != ".npz":
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _load_mlp(path: Path, config: GaitFile) -> GaitNetwork:
    arrays: Mapping[str, Array] = load_file(path) if path.suffix == ".safetensors" else _read_npz(path)
    names = [f"{layer}.{part}" for layer in config.layers for part in ("weight", "bias")]
    if not names or not set(names) <= set(arrays):
        available_layers = [name.removesuffix(".weight") for name in arrays if name.endswith(".weight")]
        raise EidaError(
            f"{path}: `layers` must list, in order, layers that this file has: {available_layers[:12]}."
        )
    weights = [np.ascontiguousarray(arrays[name].T, np.float32) for name in names[::2]]
    biases = [arrays[name].astype(np.float32) for name in names[1::2]]
    activation = ACTIVATIONS[config.activation]

    def run_network(values: Array) -> Array:
        for weight, bias in zip(weights[:-1], biases, strict=False):
            values = activation(values @ weight + bias)
        return values @ weights[-1] + biases[-1]

    return run_network


def _read_npz(path: Path) -> dict[str, Array]:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def _load_onnx(path: Path) -> GaitNetwork:
    try:
        import onnxruntime
    except ImportError as error:
        raise EidaError(f"{path}: an ONNX gait needs onnxruntime. Run: pip install onnxruntime") from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    input_port = session.get_inputs()[0]

    def run_network(values: Array) -> Array:
        # Exporters often fix the batch size at 1.
        batches = values[:, None] if input_port.shape[0] == 1 else [values]
        return np.concatenate([session.run(None, {input_port.name: batch})[0] for batch in batches])

    return run_network
