"""A policy as one ONNX file, which runs without torch."""

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession, SessionOptions

from eida import __version__
from eida.errors import EidaError
from eida.geometry import Array
from eida.navigation.policy_navigator import LearnedNavigator
from eida.navigation.track_features import MAX_TRACK_RANGE_M
from eida.policy.policy_io import PolicyHeader, read_policy
from eida.storage.files import write_atomically
from eida.storage.weights import decode_metadata, encode_metadata

INPUT_NAME, OUTPUT_NAME = "observations", "commands"
# Old enough for the runtimes on robots' onboard computers.
_OPSET, _IR_VERSION = 13, 7


class ExportedPolicy:
    """A policy as an ONNX model, which runs without torch. Create one with `load` or `Policy.export`.

    The graph maps `observations`, (count, size), to `commands`, (count, 3). It includes range clipping, IPAPRec
    scaling, the tanh squashing and the velocity limits.

    Attributes:
        platform: The platform that the policy was trained for.
        recipe: The training settings, which define the observation.
        calibration: The response bounds for the safety layer, if it was trained on a calibrated model.
    """

    def __init__(self, header: PolicyHeader, model: ModelProto) -> None:
        self.platform, self.recipe, self._model = header.platform, header.recipe, model
        self.calibration = header.calibration
        options = SessionOptions()
        options.intra_op_num_threads = 1  # More threads would busy-wait between steps.
        self._session = InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    @staticmethod
    def load(source: Path | str) -> ExportedPolicy:
        """Load a policy, converting it to ONNX if necessary.

        Args:
            source: A `.onnx` file of `eida export`, an output directory of `eida train` or `eida adapt`, or
                `"shipped"` for the pretrained Jackal policy.

        Returns:
            The policy.

        Raises:
            EidaError: If `source` contains no finished policy, or the file is damaged.
            OSError: If the `.onnx` file cannot be read.
        """
        if is_onnx_file(source):
            return ExportedPolicy(*_read_model(Path(source)))
        return convert_to_onnx(*read_policy(source))

    def compute_commands(self, observations: Array) -> Array:
        """Compute the deterministic commands for a batch of observations.

        Args:
            observations: A float32 array, (count, size), laid out as in `eida.navigation.observation`.

        Returns:
            Body twists `(vx, vy, wz)`, (count, 3), in m/s and rad/s.
        """
        return self._session.run([OUTPUT_NAME], {INPUT_NAME: observations})[0].astype(float)

    def navigator(self, guided: bool = True, speed_cap: float | None = None) -> LearnedNavigator:
        """Create a `Navigator` that runs this policy, without a safety layer.

        Args:
            guided: Whether it follows a global path that Navfn plans from the scans. Otherwise it heads for the goal.
            speed_cap: The speed limit in m/s. A policy that does not observe it has its whole twist scaled.

        Returns:
            A new navigator with its own state.
        """
        return self.recipe.task.build_navigator(self.platform, self.compute_commands, guided, speed_cap)

    def to_bytes(self) -> bytes:
        """Return the serialised ONNX model, with the platform, recipe and calibration in its metadata."""
        return self._model.SerializeToString()

    def save(self, path: Path | str) -> None:
        """Write the ONNX file atomically.

        Args:
            path: The file to create or replace. `load` requires the suffix `.onnx`.
        """
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(self.to_bytes())


def is_onnx_file(source: Path | str) -> bool:
    return Path(source).suffix.lower() == ".onnx" and not Path(source).is_dir()


def convert_to_onnx(header: PolicyHeader, parameters: dict[str, Array]) -> ExportedPolicy:
    platform, task = header.platform, header.recipe.task
    observation, action_count = task.observation, len(platform.axes)
    nodes: list[NodeProto] = []
    constants: list[TensorProto] = []

    def add_node(operator: str, *inputs: str | Array, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else add_constant(value) for value in inputs]
        output = output or f"{operator.lower()}_{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_constant(value: Array) -> str:
        array = value.astype(np.float32) if value.dtype.kind == "f" else value
        constants.append(numpy_helper.from_array(array, f"constant_{len(constants)}"))
        return constants[-1].name

    def slice_columns(values: str, first: int, end: int) -> str:
        return add_node("Slice", values, *np.array([[first], [end], [1]], np.int64))

    range_max = min(observation.range_max, platform.lidar.range_max)
    if observation.track_feature_count:
        range_max = max(range_max, MAX_TRACK_RANGE_M)
    ranges = add_node(
        "Clip", slice_columns(INPUT_NAME, 0, observation.range_count), np.array(0.0), np.array(range_max)
    )
    inverse_ranges = add_node("Reciprocal", add_node("Add", ranges, np.exp(parameters["log_beta"])))
    values = add_node(
        "Concat",
        inverse_ranges,
        slice_columns(INPUT_NAME, observation.range_count, observation.compute_size(platform)),
        axis=1,
    )
    for layer in range(len(header.recipe.sac.hidden) + 1):
        values = add_node("Relu", values) if layer else values
        values = add_node("Gemm", values, parameters[f"weight_{layer}"][0], parameters[f"bias_{layer}"][0])
    command_offset, command_scale = task.compute_command_map(platform)
    add_node(
        "Gemm",
        add_node("Tanh", slice_columns(values, 0, action_count)),
        command_scale,
        command_offset[None],
        output=OUTPUT_NAME,
    )
    graph = helper.make_graph(
        nodes,
        "policy",
        [
            helper.make_tensor_value_info(
                INPUT_NAME, TensorProto.FLOAT, ["n", observation.compute_size(platform)]
            )
        ],
        [helper.make_tensor_value_info(OUTPUT_NAME, TensorProto.FLOAT, ["n", 3])],
        constants,
    )
    model = helper.make_model(
        graph,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="eida",
        producer_version=__version__,
    )
    helper.set_model_props(model, encode_metadata(header, _get_weight_bytes(model)))
    return ExportedPolicy(header, model)


def _read_model(path: Path) -> tuple[PolicyHeader, ModelProto]:
    try:
        model = ModelProto.FromString(path.read_bytes())
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        return decode_metadata(metadata, _get_weight_bytes(model), PolicyHeader, path), model
    except (DecodeError, KeyError, TypeError, ValueError) as error:
        raise EidaError(f"{path}: damaged or not from `eida export` ({error}). Export it again.") from error


def _get_weight_bytes(model: ModelProto) -> dict[str, Array]:
    """Return the weights, for the checksum: a corrupted weight must never reach the robot."""
    return {tensor.name: np.frombuffer(tensor.raw_data, np.uint8) for tensor in model.graph.initializer}
