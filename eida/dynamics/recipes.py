"""The fitting recipes."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from eida.compute.devices import CPU
from eida.dynamics.fitted import FittedModel, as_dynamics
from eida.dynamics.gait_phase import estimate_stride_frequency
from eida.dynamics.prediction import horizon_errors
from eida.dynamics.training import mlp_fitting, recurrent_fitting, stride_fitting
from eida.dynamics.training.loop import LearningCurve
from eida.dynamics.windows import DynamicsSamples
from eida.platforms import Platform

_FitOutput = tuple[Any, LearningCurve]


def fit_by_recipe(
    recipe: str,
    training: DynamicsSamples,
    validation: DynamicsSamples,
    platform: Platform,
    seed: int,
    on_progress: Callable[[float, str], None] = lambda *_: None,
    device: torch.device = CPU,
) -> tuple[FittedModel, LearningCurve]:
    """Fit a model with the recipe `default`, `published` or `rwm-u`, and return it with its learning curve.

    If the samples have a stride frequency, `default` also fits a `StrideModel`, and returns the model with the
    lower validation error. `on_progress` receives the completed fraction and a status.
    """

    def run_fit(
        fit: Callable[..., _FitOutput],
        update_count: int,
        *options: object,
        progress_start: float = 0,
        progress_fraction: float = 1,
    ) -> _FitOutput:
        def report_progress(update: float, status: str) -> None:
            on_progress(progress_start + progress_fraction * update / update_count, status)

        # Allocate the fit's tensors on `device`. On the CPU this context would only add overhead.
        with device if device != CPU else nullcontext():
            model, curve = fit(
                training.to(device), validation.to(device), platform, *options, update_count, report_progress
            )
        return model.cpu(), curve

    if recipe == "rwm-u":
        return run_fit(recurrent_fitting.fit_recurrent_model, recurrent_fitting.UPDATE_COUNT, seed)
    stride_frequency = estimate_stride_frequency(training) if recipe == "default" else None
    mlp_fit = run_fit(
        mlp_fitting.fit_model,
        mlp_fitting.UPDATE_COUNT,
        seed,
        recipe == "published",
        progress_fraction=0.5 if stride_frequency else 1,
    )
    if not stride_frequency:
        return mlp_fit
    stride_fit = run_fit(
        stride_fitting.fit_stride_model,
        stride_fitting.UPDATE_COUNT,
        stride_frequency,
        seed,
        progress_start=0.5,
        progress_fraction=0.5,
    )

    def compute_validation_error(model: FittedModel) -> float:
        longest = horizon_errors(as_dynamics(model), validation, platform)[-1]
        return longest["position_rmse"] * longest["yaw_rmse"]

    return (
        stride_fit
        if compute_validation_error(stride_fit[0]) < compute_validation_error(mlp_fit[0])
        else mlp_fit
    )
