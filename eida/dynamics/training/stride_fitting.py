"""Fit a `StrideModel` on windows of driving, by its single-period errors and their cumulative sums."""

from collections.abc import Callable

import torch
from torch import Tensor

from eida.dynamics.gait_phase import count_gait_periods
from eida.dynamics.history import RECURRENT_HISTORY_STEPS
from eida.dynamics.nominal import NominalDynamics
from eida.dynamics.stride import StrideModel
from eida.dynamics.training.loop import LearningCurve, run_training_loop
from eida.dynamics.training.mlp_fitting import sample_start_indices
from eida.dynamics.windows import DynamicsSamples
from eida.platforms import Platform

UPDATE_COUNT = 1200
# `_WINDOW_STEPS` periods are scored, after `_WARM_UP_STEPS` that initialise the hidden state.
_WARM_UP_STEPS, _WINDOW_STEPS = 10, 40
_SUMMED_STEPS = (5, 20)
_BATCH_SIZE, _METRIC_WINDOW_COUNT = 32, 512
_LEARNING_RATE, _WEIGHT_DECAY = 1.2e-2, 0.1


def fit_stride_model(
    training: DynamicsSamples,
    validation: DynamicsSamples,
    platform: Platform,
    strides_per_period: float,
    seed: int = 0,
    update_count: int = UPDATE_COUNT,
    on_progress: Callable[[float, str], None] = lambda *_: None,
) -> tuple[StrideModel, LearningCurve]:
    """Fit a `StrideModel`, and return the one with the lowest `validation` loss and the learning curve."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = StrideModel(platform)
        model.strides_per_period.fill_(strides_per_period)
        training_windows, validation_windows = (
            _StrideWindows(model, training),
            _StrideWindows(model, validation),
        )
        model.scale = training_windows.nominal_residuals.std(dim=0).clamp(min=1e-4)
        batches = sample_start_indices(training, 1, update_count * _BATCH_SIZE).view(update_count, -1)
        metric_rows = (
            sample_start_indices(training, 1, _METRIC_WINDOW_COUNT),
            sample_start_indices(validation, 1, _METRIC_WINDOW_COUNT),
        )

    def compute_metrics() -> dict[str, Tensor]:
        training_errors, validation_errors = (
            training_windows.compute_errors(metric_rows[0]),
            validation_windows.compute_errors(metric_rows[1]),
        )
        return {
            "training_error": training_errors[:, _WINDOW_STEPS // 2, :3].square().mean(),
            "validation_error": validation_errors[:, _WINDOW_STEPS // 2, :3].square().mean(),
            "validation_rollout_loss": _compute_loss(validation_errors),
        }

    optimiser = torch.optim.AdamW(model.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    curve = run_training_loop(
        model,
        optimiser,
        update_count,
        lambda update: _compute_loss(training_windows.compute_errors(batches[update])),
        compute_metrics,
        on_progress,
    )
    with torch.no_grad():
        model.output_std = (
            validation_windows.compute_errors(metric_rows[1])[:, _WINDOW_STEPS // 2].std(dim=0) * model.scale
        )
    return model, curve


class _StrideWindows:
    """The features and the nominal model's residuals of each row of the samples."""

    def __init__(self, model: StrideModel, samples: DynamicsSamples) -> None:
        self._model, rows = model, torch.arange(len(samples.commands))
        is_segment_start = (samples.steps_left == 1).roll(1)
        self._first_rows = (rows * is_segment_start).cummax(dim=0).values
        self._last_rows = torch.nonzero(samples.steps_left == 1)[:, 0][is_segment_start.cumsum(dim=0) - 1]
        nominal = NominalDynamics(model.platform, rows.device)
        nominal.state = torch.zeros(len(rows), 3)
        for age in range(RECURRENT_HISTORY_STEPS, 0, -1):
            nominal.step(samples.commands.roll(age, 0) * (rows - age >= self._first_rows)[:, None])
        start_twist, nominal_output = nominal.state, nominal.step(samples.commands)
        self._features = model.build_features(
            samples.commands, start_twist, nominal_output.twist_body, count_gait_periods(samples)
        )
        self.nominal_residuals = torch.cat(
            [samples.increments - nominal_output.increment, samples.next_twists - nominal_output.twist_body],
            dim=1,
        )

    def compute_errors(self, center_rows: Tensor) -> Tensor:
        """Return the errors in units of `scale`, (len(center_rows), _WINDOW_STEPS, 6); zero outside a row's segment."""
        first, last = self._first_rows[center_rows, None], self._last_rows[center_rows, None]
        scored_rows = center_rows[:, None] + torch.arange(_WINDOW_STEPS) - _WINDOW_STEPS // 2
        # The hidden state starts at zero, as for a robot at rest, so the input starts no earlier than the segment.
        start = torch.maximum(scored_rows[:, :1] - _WARM_UP_STEPS, first)
        input_rows = torch.minimum(start + torch.arange(_WARM_UP_STEPS + _WINDOW_STEPS), last)
        errors = (
            self._model(self._features[input_rows])[0]
            - self.nominal_residuals[input_rows] / self._model.scale
        )
        scored_errors = errors.take_along_dim((scored_rows - start).clamp(min=0)[..., None], dim=1)
        return scored_errors * ((scored_rows >= first) & (scored_rows <= last))[..., None]


def _compute_loss(errors: Tensor) -> Tensor:
    """Return the mean squared error plus the drift of the increments, which accumulate like a random walk."""
    sums = errors[..., :3].cumsum(dim=1)
    drifts = [(sums[:, steps:] - sums[:, :-steps]).square().mean() / steps for steps in _SUMMED_STEPS]
    return errors.square().mean() + torch.stack(drifts).sum()
