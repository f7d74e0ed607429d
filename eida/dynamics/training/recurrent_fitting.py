"""Fit RWM-U by the likelihood of autoregressive rollouts."""

from collections.abc import Callable

import torch
from torch import Tensor

from eida.dynamics.history import build_history
from eida.dynamics.recurrent import HEAD_COUNT, RecurrentModel
from eida.dynamics.training.loop import LearningCurve, run_training_loop
from eida.dynamics.training.mlp_fitting import sample_start_indices
from eida.dynamics.windows import DynamicsSamples
from eida.platforms import Platform

UPDATE_COUNT = 1000
ROLLOUT_STEPS = 8
_BATCH_SIZE, _METRIC_ROLLOUT_COUNT = 32, 256
_LEARNING_RATE = 3e-3
_BOUND_MARGIN = 1.5


def fit_recurrent_model(
    training: DynamicsSamples,
    validation: DynamicsSamples,
    platform: Platform,
    seed: int = 0,
    update_count: int = UPDATE_COUNT,
    on_progress: Callable[[float, str], None] = lambda *_: None,
) -> tuple[RecurrentModel, LearningCurve]:
    """Fit a `RecurrentModel`, and return the one with the lowest `validation` rollout loss and the learning curve."""
    steps = min(ROLLOUT_STEPS, *(int(samples.steps_left.max()) for samples in (training, validation)))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = RecurrentModel(platform)
        observations = model.build_observation(training.increments, training.next_twists)
        model.scale = observations.std(dim=0).clamp(min=1e-4)
        model.bound = _BOUND_MARGIN * observations.abs().amax(dim=0) / model.scale
        batches = sample_start_indices(training, steps, update_count * _BATCH_SIZE).view(update_count, -1)
        metric_starts = (
            sample_start_indices(training, steps, _METRIC_ROLLOUT_COUNT),
            sample_start_indices(validation, steps, _METRIC_ROLLOUT_COUNT),
        )

        def compute_loss(update: int) -> Tensor:
            errors, log_std = _compute_head_errors(model, training, batches[update], steps)
            # Each head gets a Poisson bootstrap of the batch. Weighting by the standard deviation stops
            # a head from attributing hard steps to noise.
            weights = torch.poisson(torch.ones(HEAD_COUNT, _BATCH_SIZE, 1, 1)) * log_std.detach().exp()
            return (weights * (0.5 * (errors / log_std.exp()).square() + log_std)).mean()

        @torch.no_grad()
        def compute_rollout_errors(samples: DynamicsSamples, starts: Tensor) -> Tensor:
            return _compute_head_errors(model, samples, starts, steps)[0].mean(dim=0)[:, -steps:]

        def compute_metrics() -> dict[str, Tensor]:
            validation_errors = compute_rollout_errors(validation, metric_starts[1])
            return {
                "training_error": compute_rollout_errors(training, metric_starts[0])[:, 0].square().mean(),
                "validation_error": validation_errors[:, 0].square().mean(),
                "validation_rollout_loss": validation_errors.square().mean(),
            }

        optimiser = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)
        curve = run_training_loop(model, optimiser, update_count, compute_loss, compute_metrics, on_progress)
    model.output_std = compute_rollout_errors(validation, metric_starts[1])[:, 0].std(dim=0) * model.scale
    return model, curve


def _compute_head_errors(
    model: RecurrentModel, samples: DynamicsSamples, starts: Tensor, steps: int
) -> tuple[Tensor, Tensor]:
    """Return each head's errors and log std over the recorded history, then over a rollout of `steps`."""
    increments, twists, commands = build_history(samples, starts).unbind(2)
    history, rows = model.build_observation(increments, twists), starts[:, None] + torch.arange(steps)
    observation = model.build_observation(samples.increments[starts - 1], samples.twists[starts])[:, None]
    future = model.build_observation(samples.increments[rows], samples.next_twists[rows])
    targets = torch.cat([history[:, 1:], observation, future], dim=1)
    *outputs, hidden_state = model(history, commands, None)
    means, log_stds = ([output] for output in outputs)
    for step_commands in samples.commands[rows].split(1, dim=1):
        mean, log_std, hidden_state = model(observation, step_commands, hidden_state)
        observation = model.average_heads(mean)
        means.append(mean)
        log_stds.append(log_std)
    # Mask the zero padding of a short history, as the step out of it was not recorded.
    is_recorded = torch.cat([history.any(dim=2), torch.ones_like(rows, dtype=torch.bool)], dim=1)[..., None]
    return is_recorded * (torch.cat(means, dim=2) - targets), is_recorded * torch.cat(log_stds, dim=2)
