"""The errors of a model's open-loop predictions against recorded poses."""

import torch
from torch import Tensor

from eida.dynamics.dynamics import Dynamics
from eida.dynamics.gait_phase import count_gait_periods
from eida.dynamics.history import build_history
from eida.dynamics.nominal import NominalDynamics
from eida.dynamics.windows import DynamicsSamples, integrate_increments
from eida.geometry import wrap_angle
from eida.platforms import Platform

HORIZONS_S = (0.1, 0.2, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0)
_MAX_WINDOWS = 20_000


def compute_horizon_steps(samples: DynamicsSamples, platform: Platform) -> list[int]:
    """Return `HORIZONS_S` in command periods, up to the length of the longest window."""
    steps = {max(1, round(seconds / platform.period_s)) for seconds in HORIZONS_S}
    return sorted(count for count in steps if count <= samples.steps_left.max())


def predict_poses(dynamics: Dynamics, samples: DynamicsSamples, start_indices: Tensor, steps: int) -> Tensor:
    """Predict poses from the recorded commands, in the frame of each window's start, (window_count, steps, 3)."""
    history, gait_period_count = (
        build_history(samples, start_indices),
        count_gait_periods(samples)[start_indices],
    )
    dynamics.reset(
        samples.get_past(start_indices)._replace(history=history, gait_period_count=gait_period_count)
    )
    increments = [dynamics.step(samples.commands[start_indices + step]).increment for step in range(steps)]
    return integrate_increments(torch.stack(increments, dim=1))


def compute_recorded_poses(samples: DynamicsSamples, start_indices: Tensor, steps: int) -> Tensor:
    """Return the recorded poses that correspond to the output of `predict_poses`."""
    return integrate_increments(samples.increments[start_indices[:, None] + torch.arange(steps)])


def horizon_errors(
    dynamics: Dynamics, samples: DynamicsSamples, platform: Platform, policy_only: bool = False
) -> list[dict[str, float]]:
    """Return the end-point RMSE (m, rad) of `dynamics` and the nominal model, on the same windows per horizon."""
    horizons = compute_horizon_steps(samples, platform)
    start_indices = samples.find_start_indices(horizons[-1])
    if policy_only:
        start_indices = start_indices[samples.is_policy[start_indices]]
    if not len(start_indices):
        return []
    start_indices = start_indices[:: len(start_indices) // _MAX_WINDOWS + 1]
    rows = [{"seconds": round(steps * platform.period_s, 6)} for steps in horizons]
    for prefix, model in (("", dynamics), ("nominal_", NominalDynamics(platform))):
        error = predict_poses(model, samples, start_indices, horizons[-1]) - compute_recorded_poses(
            samples, start_indices, horizons[-1]
        )
        for row, steps in zip(rows, horizons, strict=True):
            row[f"{prefix}position_rmse"] = float(error[:, steps - 1, :2].square().sum(1).mean().sqrt())
            row[f"{prefix}yaw_rmse"] = float(wrap_angle(error[:, steps - 1, 2]).square().mean().sqrt())
    return rows
