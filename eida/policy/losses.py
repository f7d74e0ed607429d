"""The gradients of soft actor-critic's two losses (Haarnoja et al., 2018), for twin critics and a squashed actor.

A batch is cut into as many shards as `gradients` has rows, and each thread computes the loss of one shard.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from eida.compute.kernels import finite_kernel, parallel_kernel
from eida.geometry import ArrayOrTensor
from eida.policy.network import MlpEnsemble, backward, compute_min_output_gradients, forward

MIN_LOG_STD, MAX_LOG_STD = -5.0, 2.0
_LOG_NORMALISER = math.log(4 * math.sqrt(math.tau))


class TransitionBatch(NamedTuple):
    """`returns` are discounted reward sums; `discounts` weight the bootstrap value, and are 0 on termination."""

    observations: ArrayOrTensor
    actions: ArrayOrTensor
    returns: ArrayOrTensor
    discounts: ArrayOrTensor
    next_observations: ArrayOrTensor


class ActionSample(NamedTuple):
    """Actions `tanh(mean + scaled_noise)`, (row_count, action_count), and the values needed for their gradient."""

    actions: ArrayOrTensor
    log_probability: ArrayOrTensor
    scaled_noise: ArrayOrTensor
    log_std: ArrayOrTensor
    activations: list[ArrayOrTensor]


@finite_kernel
def sample_actions(actor: MlpEnsemble, observations: ArrayOrTensor, noise: ArrayOrTensor) -> ActionSample:
    """Sample squashed Gaussian actions. The actor outputs the means, then the log standard deviations."""
    action_count = noise.shape[1]
    values = forward(actor, observations, np.empty_like(noise[:, :0]))
    log_std = np.clip(values[-1][0, :, action_count:], MIN_LOG_STD, MAX_LOG_STD)
    scaled_noise = noise * np.exp(log_std)
    raw = values[-1][0, :, :action_count] + scaled_noise
    # The derivative of tanh is 4 / (exp(raw) + exp(−raw))².
    log_density = 2 * np.logaddexp(raw, -raw) - 0.5 * noise * noise - log_std - _LOG_NORMALISER
    return ActionSample(
        np.asarray(np.tanh(raw), dtype=np.float32), log_density.sum(1), scaled_noise, log_std, values
    )


@parallel_kernel
def compute_critic_gradients(
    actor: MlpEnsemble,
    critics: MlpEnsemble,
    targets: MlpEnsemble,
    log_weight: ArrayOrTensor,
    batch: TransitionBatch,
    noise: ArrayOrTensor,
    squared_errors: ArrayOrTensor,
    gradients: ArrayOrTensor,
) -> None:
    """Write the gradient of half the mean squared soft Bellman error, summed over both critics."""
    for shard in prange(len(gradients)):
        rows = _get_shard_rows(shard, len(gradients), len(noise))
        squared_errors[shard] = _compute_critic_shard(
            actor, critics, targets, log_weight, batch, noise, rows, gradients[shard]
        )


@parallel_kernel
def compute_actor_gradients(
    actor: MlpEnsemble,
    critics: MlpEnsemble,
    log_weight: ArrayOrTensor,
    batch: TransitionBatch,
    noise: ArrayOrTensor,
    entropies: ArrayOrTensor,
    gradients: ArrayOrTensor,
) -> None:
    """Write the gradient of the mean of `weight · log π − min Q`."""
    for shard in prange(len(gradients)):
        rows = _get_shard_rows(shard, len(gradients), len(noise))
        entropies[shard] = _compute_actor_shard(
            actor, critics, log_weight, batch, noise, rows, gradients[shard]
        )


@finite_kernel
def _get_shard_rows(shard: int, shard_count: int, row_count: int) -> tuple[int, int]:
    return int(shard * row_count // shard_count), int((shard + 1) * row_count // shard_count)


@finite_kernel
def _compute_critic_shard(
    actor: MlpEnsemble,
    critics: MlpEnsemble,
    targets: MlpEnsemble,
    log_weight: ArrayOrTensor,
    batch: TransitionBatch,
    noise: ArrayOrTensor,
    rows: tuple[int, int],
    gradients: ArrayOrTensor,
) -> ArrayOrTensor:
    """Write one shard's gradient, and return its contribution to the mean squared error."""
    first, end = rows
    next_sample = sample_actions(actor, batch.next_observations[first:end], noise[first:end])
    target_values = forward(targets, batch.next_observations[first:end], next_sample.actions)[-1]
    soft_value = (
        np.minimum(target_values[0, :, 0], target_values[1, :, 0])
        - np.exp(log_weight[0]) * next_sample.log_probability
    )
    target = batch.returns[first:end] + batch.discounts[first:end] * soft_value
    values = forward(critics, batch.observations[first:end], batch.actions[first:end])
    errors = values[-1] - target.reshape(-1, 1)
    backward(critics, values, np.asarray(errors / len(noise), dtype=np.float32), gradients)
    return (errors * errors).sum() / (2 * len(noise))


@finite_kernel
def _compute_actor_shard(
    actor: MlpEnsemble,
    critics: MlpEnsemble,
    log_weight: ArrayOrTensor,
    batch: TransitionBatch,
    noise: ArrayOrTensor,
    rows: tuple[int, int],
    gradients: ArrayOrTensor,
) -> ArrayOrTensor:
    """Write one shard's gradient, and return its contribution to the mean entropy."""
    (first, end), weight = rows, np.exp(log_weight[0])
    actions, log_probability, scaled_noise, log_std, actor_values = sample_actions(
        actor, batch.observations[first:end], noise[first:end]
    )
    values = forward(critics, batch.observations[first:end], actions)
    value_gradient = compute_min_output_gradients(critics, values, actions)
    # Through the squashing, d log π / d raw = 2 tanh(raw) and d action / d raw = 1 − tanh(raw)².
    mean_gradient = 2 * weight * actions - value_gradient * (1 - actions * actions)
    log_std_gradient = (mean_gradient * scaled_noise - weight) * (
        (log_std > MIN_LOG_STD) & (log_std < MAX_LOG_STD)
    )
    output_gradient = np.asarray(
        np.concatenate((mean_gradient, log_std_gradient), 1) / len(noise), dtype=np.float32
    )
    backward(actor, actor_values, output_gradient.reshape(1, end - first, -1), gradients)
    return -log_probability.sum() / len(noise)
