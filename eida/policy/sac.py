"""Soft actor-critic: its networks, its optimisers and one update. The gradients are in `losses`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import scipy.linalg  # noqa: F401 (numba multiplies with its BLAS, which must be loaded to be found)
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.optim.adam import adam

from eida.compute.devices import CPU, bind_kernel, wrap_in_cuda_graph
from eida.policy.input_normalisation import InputNormaliser
from eida.policy.layers import convert_to_torch
from eida.policy.losses import (
    TransitionBatch,
    compute_actor_gradients,
    compute_critic_gradients,
    sample_actions,
)
from eida.policy.network import MlpEnsemble
from eida.policy.recipes import SacSettings

_FIXED_BETA_M = 0.1
_MIN_SHARD_ROW_COUNT = 64
_LARGE_BLOCK_BYTES = 24 * 2**20
_MIN_MOMENT, _MAINTENANCE_INTERVAL = 1e-30, 100


def build_actor_network(
    settings: SacSettings,
    observation_size: int,
    range_count: int,
    action_size: int,
    device: torch.device = CPU,
) -> MlpEnsemble:
    return MlpEnsemble.from_sizes(
        [observation_size, *settings.hidden, 2 * action_size], range_count, device=device
    )


class Adam:
    """torch's fused Adam on one flat tensor, with its state exposed for checkpoints.

    Attributes:
        gradients: One row per shard. `step` sums them into the first row.
        normaliser: Corrects the steps on the first layer of `network`, if one is given.
    """

    def __init__(
        self, parameters: Tensor, shard_count: int, learning_rate: Tensor, network: MlpEnsemble | None = None
    ) -> None:
        self.parameters, self._learning_rate = parameters, learning_rate
        self.gradients = parameters.new_zeros(shard_count, *parameters.shape)
        self.moments, self.step_count = parameters.new_zeros(2, *parameters.shape), parameters.new_zeros(())
        self._total_gradient, *self._other_gradients = self.gradients
        self._mean, self._square = self.moments
        self.normaliser = InputNormaliser(network, self._total_gradient) if network else None

    def step(self) -> None:
        for shard_gradient in self._other_gradients:
            self._total_gradient += shard_gradient
        if self.normaliser:
            self.normaliser.center_gradients()
        adam(
            [self.parameters], [self._total_gradient], [self._mean], [self._square], [], [self.step_count],
            lr=self._learning_rate, beta1=0.9, beta2=0.999, eps=1e-8,
            fused=True, capturable=self.parameters.is_cuda, weight_decay=0, amsgrad=False, maximize=False,
        )  # fmt: skip
        if self.normaliser:
            self.normaliser.correct_step()

    def flush_small_moments(self) -> None:
        """Zero the moments of inactive units before they decay to subnormal numbers, which are very slow."""
        self.moments.masked_fill_(self.moments.abs() < _MIN_MOMENT, 0)


class Sac:
    """An update uses only preallocated tensors, so that a GPU can replay it as a CUDA graph.

    Attributes:
        batch: The transitions; fill it before each update.
        squared_errors: Each shard's contribution to the critics' mean squared error in the last update.
        update_count: The number of updates so far.
    """

    def __init__(
        self,
        settings: SacSettings,
        observation_size: int,
        range_count: int,
        action_size: int,
        seed: int,
        device: torch.device = CPU,
    ) -> None:
        self.settings, self.update_count, row_count = settings, 0, settings.batch
        self.generator = torch.Generator(device).manual_seed(seed)
        self.actor = build_actor_network(settings, observation_size, range_count, action_size, device)
        self.critics = MlpEnsemble.from_sizes(
            [observation_size + action_size, *settings.hidden, 1], range_count, 2, device
        )
        self.actor.initialise_parameters(self.generator)
        self.critics.initialise_parameters(self.generator)
        if settings.normalise_inputs:
            self.actor.flat_parameters[-1] = self.critics.flat_parameters[-1] = math.log(_FIXED_BETA_M)
        self.average_actor, self.target_critics = self.actor.clone(), self.critics.clone()
        zeros = self.actor.flat_parameters.new_zeros
        self.learning_rate = zeros(()) + settings.learning_rate
        self.log_entropy_weight = zeros(1) + math.log(settings.entropy_weight)
        shapes = [observation_size], [action_size], (), (), [observation_size]
        self.batch = TransitionBatch._make(zeros(row_count, *shape) for shape in shapes)
        shard_count = (
            max(min(torch.get_num_threads(), row_count // _MIN_SHARD_ROW_COUNT), 1) if device == CPU else 1
        )
        self.noise, self.squared_errors, self._entropies = (
            zeros(2, row_count, action_size),
            zeros(shard_count),
            zeros(shard_count),
        )
        self.optimisers = {
            **{
                name: Adam(
                    network.flat_parameters,
                    shard_count,
                    self.learning_rate,
                    network if settings.normalise_inputs else None,
                )
                for name, network in (("actor", self.actor), ("critics", self.critics))
            },
            "entropy": Adam(self.log_entropy_weight, 1, self.learning_rate),
        }
        common_arguments = self.log_entropy_weight, self.batch
        self._compute_critic_gradients = _bind_gradient_kernel(
            compute_critic_gradients, self.actor, self.critics, self.target_critics, *common_arguments, self.noise[0],
            self.squared_errors, self.optimisers["critics"].gradients,
        )  # fmt: skip
        self._compute_actor_gradients = _bind_gradient_kernel(
            compute_actor_gradients, self.actor, self.critics, *common_arguments, self.noise[1],
            self._entropies, self.optimisers["actor"].gradients,
        )  # fmt: skip
        self._run_critic_step, self._run_actor_step = (
            wrap_in_cuda_graph(self.step_critics, device),
            wrap_in_cuda_graph(self.step_actor, device),
        )
        # Freeing one large block makes glibc keep smaller ones, which it would otherwise map anew in every update.
        torch.empty(_LARGE_BLOCK_BYTES, dtype=torch.uint8, device=CPU)
        self._blas = ThreadpoolController().select(user_api="blas")

    def sample_exploration_actions(self, observations: Tensor) -> Tensor:
        """Sample actions from the non-averaged actor, (count, action_count)."""
        noise = self.noise.new_empty(len(observations), self.noise.shape[2]).normal_(generator=self.generator)
        return convert_to_torch(sample_actions)(self.actor, observations, noise).actions

    def update(self) -> None:
        """Take one gradient step on `batch`."""
        self.noise.normal_(generator=self.generator)
        if self.update_count % _MAINTENANCE_INTERVAL == 0:
            self._maintain_optimisers()
        self.update_count += 1
        with self._blas.limit(limits=1):  # The shards already occupy the cores.
            self._run_critic_step()
            if self.update_count % self.settings.actor_every == 0:
                self._run_actor_step()

    def _maintain_optimisers(self) -> None:
        for name, optimiser in self.optimisers.items():
            optimiser.flush_small_moments()
            if optimiser.normaliser:
                actions = self.batch.actions[:, : None if name == "critics" else 0]
                optimiser.normaliser.measure_inputs(self.batch.observations, actions)

    def step_critics(self) -> None:
        self._compute_critic_gradients()
        self.optimisers["critics"].step()
        self.target_critics.flat_parameters.lerp_(self.critics.flat_parameters, self.settings.target_rate)

    def step_actor(self) -> None:
        """Update the actor. A learned entropy weight targets an entropy of −1 per action."""
        self._compute_actor_gradients()
        self.optimisers["actor"].step()
        self.average_actor.flat_parameters.lerp_(self.actor.flat_parameters, self.settings.average_rate)
        if self.settings.learn_entropy_weight:
            self.optimisers["entropy"].gradients.copy_(self._entropies.sum() + self.noise.shape[2])
            self.optimisers["entropy"].step()

    def get_state_tensors(self) -> dict[str, Tensor]:
        """Return all state except `generator` and `update_count`. Write into the tensors to restore it."""
        state = {
            "average_actor": self.average_actor.flat_parameters,
            "target_critics": self.target_critics.flat_parameters,
        }
        for name, optimiser in self.optimisers.items():
            state |= {
                name: optimiser.parameters,
                f"{name}_moments": optimiser.moments,
                f"{name}_steps": optimiser.step_count,
            }
            if optimiser.normaliser:
                state[f"{name}_inputs"] = optimiser.normaliser.statistics
        return state


def _bind_gradient_kernel(kernel: Any, *arguments: Any) -> Callable[[], None]:
    """Bind `arguments` to the numba kernel on the CPU, or on a GPU to its torch version, which can be captured."""
    return (
        partial(convert_to_torch(kernel), *arguments)
        if arguments[-1].is_cuda
        else bind_kernel(kernel, 0, *arguments)
    )
