"""A trained policy: its actor network, and the settings that define its observations and actions."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from eida.geometry import Array
from eida.navigation.policy_navigator import LearnedNavigator
from eida.platforms import Platform
from eida.policy.layers import convert_to_torch
from eida.policy.network import MlpEnsemble, forward
from eida.policy.policy_io import FILE_NAME, SHIPPED, PolicyHeader, read_policy
from eida.policy.recipes import Recipe
from eida.policy.sac import build_actor_network
from eida.safety.response_bounds import ResponseBounds
from eida.storage.weights import save_weights

if TYPE_CHECKING:
    from eida.policy.exported import ExportedPolicy

__all__ = ["FILE_NAME", "SHIPPED", "Policy"]


@dataclass(frozen=True)
class Policy:
    """A trained navigation policy in torch. Use `navigator` to drive with it, and `export` to deploy it.

    Attributes:
        platform: The platform that the policy was trained for.
        recipe: The training settings, which define the observation.
        actor: The actor network.
        calibration: The response bounds for the safety layer, if it was trained on a calibrated model.
    """

    platform: Platform
    recipe: Recipe
    actor: MlpEnsemble
    calibration: ResponseBounds | None = None

    def compute_actions(self, observations: Tensor) -> Tensor:
        """Compute the deterministic, normalised actions for a batch of observations.

        Args:
            observations: A float32 tensor, (count, size), on the actor's device.

        Returns:
            Actions in [−1, 1], (count, action_count), with one column per velocity axis of the platform.
        """
        outputs = convert_to_torch(forward)(self.actor, observations, observations[:, :0])[-1]
        return outputs[0, :, : len(self.platform.axes)].tanh()

    def compute_commands(self, observations: Array) -> Array:
        """Compute the deterministic commands for a batch of observations.

        Args:
            observations: A float32 array, (count, size), laid out as in `eida.navigation.observation`.

        Returns:
            Body twists `(vx, vy, wz)`, (count, 3), in m/s and rad/s.
        """
        command_offset, command_scale = self.recipe.task.compute_command_map(self.platform)
        return command_offset + self.compute_actions(torch.from_numpy(observations)).numpy() @ command_scale

    def navigator(self, guided: bool = True, speed_cap: float | None = None) -> LearnedNavigator:
        """Create a `Navigator` that runs this policy, without a safety layer.

        Args:
            guided: Whether it follows a global path that Navfn plans from the scans. Otherwise it heads for the goal.
            speed_cap: The speed limit in m/s. A policy that does not observe it has its whole twist scaled.

        Returns:
            A new navigator with its own state.
        """
        return self.recipe.task.build_navigator(self.platform, self.compute_commands, guided, speed_cap)

    def export(self) -> ExportedPolicy:
        """Convert this policy to ONNX in memory.

        Returns:
            A policy that computes the same commands without torch. Its `save` method writes the file.
        """
        from eida.policy.exported import convert_to_onnx  # Training does not need onnxruntime.

        return convert_to_onnx(*self._serialise_actor())

    def save(self, directory: Path | str) -> None:
        """Write `policy.safetensors` atomically.

        Args:
            directory: The directory in which to create or replace the file.
        """
        save_weights(Path(directory, FILE_NAME), *self._serialise_actor())

    def _serialise_actor(self) -> tuple[PolicyHeader, dict[str, Array]]:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.actor.get_named_parameters().items()}
        return PolicyHeader(platform=self.platform, recipe=self.recipe, calibration=self.calibration), arrays

    @staticmethod
    def load(source: Path | str) -> Policy:
        """Load a policy onto the CPU.

        Args:
            source: An output directory of `eida train` or `eida adapt`, or `"shipped"` for the pretrained Jackal
                policy. For a `.onnx` file, use `ExportedPolicy.load`.

        Returns:
            The policy.

        Raises:
            EidaError: If `source` contains no finished policy, or the file is damaged.
        """
        header, arrays = read_policy(source)
        platform, observation = header.platform, header.recipe.task.observation
        actor = build_actor_network(
            header.recipe.sac, observation.compute_size(platform), observation.range_count, len(platform.axes)
        )
        for name, tensor in actor.get_named_parameters().items():
            tensor.copy_(torch.from_numpy(arrays[name]))
        return Policy(platform, header.recipe, actor, header.calibration)
