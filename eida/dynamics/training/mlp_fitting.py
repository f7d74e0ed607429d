"""Fit the linear parts by ridge regression, then the MLP on single steps and on rollouts."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from eida.dynamics.mlp import MlpModel
from eida.dynamics.training.loop import LearningCurve, run_training_loop
from eida.dynamics.windows import DynamicsSamples, integrate_increments
from eida.geometry import wrap_angle
from eida.platforms import Platform

UPDATE_COUNT = 3000
ROLLOUT_HORIZON_STEPS = (5, 10, 20)
_RIDGE_PENALTY = 1e-3
_MAX_GRADIENT_NORM = 0.2
_LEARNING_RATE = 3e-3
# The published model is selected by its one-step error, which needs time to recover once rollout updates begin.
_WARM_UP_FRACTION, _PUBLISHED_WARM_UP_FRACTION = 0.7, 0.2
_STEP_BATCH_SIZE, _ROLLOUT_BATCH_SIZE = 256, 32
_METRIC_STEP_COUNT, _METRIC_ROLLOUT_COUNT = 4096, 512
_MIN_STD = 1e-4
_WHITENING_FLOOR = 0.02
_BOUND_MARGIN = 1.5


def fit_model(
    training: DynamicsSamples,
    validation: DynamicsSamples,
    platform: Platform,
    seed: int = 0,
    published: bool = False,
    update_count: int = UPDATE_COUNT,
    on_progress: Callable[[float, str], None] = lambda *_: None,
) -> tuple[MlpModel, LearningCurve]:
    """Fit an `MlpModel`, and return the one with the lowest `validation` error and the learning curve.

    With `published`, the MLP alone predicts the increment, a first-order ARX model alone predicts the estimate,
    the last increment is not a feature, and the one-step error selects the model. Otherwise both outputs use
    both parts and every feature, and the rollout loss selects the model, as it is used for rollouts.
    """
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = MlpModel(platform)
        features, targets = _build_training_pairs(model, training, training.find_start_indices())
        weights = training.weights[training.find_start_indices()]
        (_initialize_as_published if published else _initialize_from_ridge)(model, features, targets, weights)
        model.output_bound = _BOUND_MARGIN * targets.abs().amax(dim=0)
        losses = _MlpLosses(model, scale=_compute_mean_and_std(targets, weights)[1])
        curve = _fit_mlp(model, losses, training, validation, published, update_count, on_progress)
        with torch.no_grad():
            model.output_std = losses.compute_step_errors(
                validation, sample_start_indices(validation, 1, _METRIC_STEP_COUNT)
            ).std(dim=0)
    return model, curve


def fit_ridge_regression(inputs: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Fit a weighted ridge regression on standardised inputs. Return coefficients in input units, and the intercept."""
    inputs, targets, weights = inputs.double(), targets.double(), weights.double()
    mean, std = _compute_mean_and_std(inputs, weights)
    standardized = (inputs - mean) / std
    weighted = standardized.T * weights
    gram = weighted @ standardized + _RIDGE_PENALTY * torch.eye(inputs.shape[1])
    coefficients = torch.linalg.solve(gram, weighted @ targets) / std[:, None]
    return coefficients.float(), (weights @ targets - mean @ coefficients).float()


def _initialize_as_published(model: MlpModel, features: Tensor, targets: Tensor, weights: Tensor) -> None:
    arx_feature_count = 2 * len(model.axes)
    model.linear[:arx_feature_count, 3:], model.constant[3:] = fit_ridge_regression(
        features[:, :arx_feature_count], targets[:, 3:], weights
    )
    model.constant[:3], model.mlp_scale[:3] = _compute_mean_and_std(targets[:, :3], weights)
    model.feature_mean, std = _compute_mean_and_std(features, weights)
    model.whitening = torch.diag(1 / std)
    model.whitening[arx_feature_count : arx_feature_count + 3] = 0


def _initialize_from_ridge(model: MlpModel, features: Tensor, targets: Tensor, weights: Tensor) -> None:
    """Initialise the MLP's output to zero, so that it learns only the linear map's residuals, which needs less data."""
    model.linear, model.constant = fit_ridge_regression(features, targets, weights)
    model.mlp_scale = _compute_mean_and_std(targets - features @ model.linear, weights)[1]
    for parameter in model.mlp[-1].parameters():
        torch.nn.init.zeros_(parameter)
    # Whiten the features: successive commands are nearly equal, but their differences cause wheel slip.
    model.feature_mean, std = _compute_mean_and_std(features, weights)
    standardized = (features - model.feature_mean) / std
    variances, directions = torch.linalg.eigh(standardized.T * weights @ standardized)
    model.whitening = directions / (variances + _WHITENING_FLOOR).sqrt() / std[:, None]


class _MlpLosses:
    """Losses on errors that are normalised by `scale`, the targets' standard deviations."""

    def __init__(self, model: MlpModel, scale: Tensor) -> None:
        self._model, self._scale = model, scale
        self._is_mlp_output = model.mlp_scale > 0

    def compute_step_errors(self, samples: DynamicsSamples, rows: Tensor) -> Tensor:
        features, targets = _build_training_pairs(self._model, samples, rows)
        return self._model(features) - targets

    def compute_step_mse(self, samples: DynamicsSamples, rows: Tensor) -> Tensor:
        return (self.compute_step_errors(samples, rows) / self._scale)[:, :3].square().mean()

    def compute_step_loss(self, samples: DynamicsSamples, rows: Tensor) -> Tensor:
        return _compute_smooth_l1(
            (self.compute_step_errors(samples, rows) / self._scale)[:, self._is_mlp_output]
        )

    def compute_rollout_loss(self, samples: DynamicsSamples, starts: Tensor, horizons: list[int]) -> Tensor:
        """Return the loss on the poses at `horizons`, when the model is fed recorded commands and its own outputs."""
        rows = starts[:, None] + torch.arange(horizons[-1])
        state, increments = self._model.build_state(samples.get_past(starts)), []
        for commands in samples.commands[rows].unbind(1):
            outputs, state = self._model.step(state, commands)
            increments.append(outputs[:, :3])
        steps = torch.tensor(horizons)
        error = (
            integrate_increments(torch.stack(increments, dim=1))
            - integrate_increments(samples.increments[rows])
        )[:, steps - 1]
        error = torch.cat([error[..., :2], wrap_angle(error[..., 2:])], dim=-1)
        # Errors accumulate like a random walk. Turning mixes x and y, so they have one scale.
        translation_scale = self._scale[:2].norm()
        return _compute_smooth_l1(
            error
            / (steps.sqrt()[:, None] * torch.stack([translation_scale, translation_scale, self._scale[2]]))
        )


def _fit_mlp(
    model: MlpModel,
    losses: _MlpLosses,
    training: DynamicsSamples,
    validation: DynamicsSamples,
    published: bool,
    update_count: int,
    on_progress: Callable[[float, str], None],
) -> LearningCurve:
    longest = min(int(samples.steps_left.max()) for samples in (training, validation))
    horizons = [steps for steps in ROLLOUT_HORIZON_STEPS if steps <= longest] or [longest]
    step_rows = sample_start_indices(training, 1, update_count * _STEP_BATCH_SIZE).view(update_count, -1)
    rollout_starts = sample_start_indices(training, horizons[-1], update_count * _ROLLOUT_BATCH_SIZE).view(
        update_count, -1
    )
    metric_rows = [sample_start_indices(samples, 1, _METRIC_STEP_COUNT) for samples in (training, validation)]
    metric_starts = sample_start_indices(validation, horizons[-1], _METRIC_ROLLOUT_COUNT)
    criterion = "validation_error" if published else "validation_rollout_loss"
    warm_up_updates = update_count * (_PUBLISHED_WARM_UP_FRACTION if published else _WARM_UP_FRACTION)

    def compute_loss(update: int) -> Tensor:
        if update >= warm_up_updates and update % 2:
            return losses.compute_rollout_loss(training, rollout_starts[update], horizons)
        return losses.compute_step_loss(training, step_rows[update])

    def compute_metrics() -> dict[str, Tensor]:
        return {
            "training_error": losses.compute_step_mse(training, metric_rows[0]),
            "validation_error": losses.compute_step_mse(validation, metric_rows[1]),
            "validation_rollout_loss": losses.compute_rollout_loss(validation, metric_starts, horizons),
        }

    optimiser = torch.optim.Adam(model.mlp.parameters(), _LEARNING_RATE, fused=True)
    return run_training_loop(
        model,
        optimiser,
        update_count,
        compute_loss,
        compute_metrics,
        on_progress,
        criterion,
        _MAX_GRADIENT_NORM,
    )


def _build_training_pairs(model: MlpModel, samples: DynamicsSamples, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the recorded features at `rows`, and the outputs that followed them."""
    features = model.build_features(model.build_state(samples.get_past(rows)), samples.commands[rows])
    return features, torch.cat([samples.increments[rows], samples.next_twists[rows][:, model.axes]], dim=1)


def sample_start_indices(samples: DynamicsSamples, steps: int, count: int) -> Tensor:
    """Sample window starts by weight, so that an unweighted mean over them estimates the weighted loss."""
    starts = samples.find_start_indices(steps)
    return starts[torch.multinomial(samples.weights[starts], count, replacement=True)]


def _compute_smooth_l1(errors: Tensor) -> Tensor:
    return smooth_l1_loss(errors, torch.zeros_like(errors))


def _compute_mean_and_std(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    mean = weights @ values
    return mean, (weights @ (values - mean).square()).sqrt().clamp(min=_MIN_STD)
