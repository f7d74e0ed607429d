"""The training recipe and the response bounds of a policy for a calibrated model."""

from pathlib import Path

import numpy as np

from eida.calibration import parameters as layout
from eida.calibration.calibrated_model import CalibratedModel
from eida.dynamics.fitted import DynamicsSource, FittedModel, find_calibration
from eida.policy.recipes import STATIC_RECIPE, Recipe
from eida.safety.response_bounds import ResponseBounds

# The command history spans this, which covers the longest accepted dead time and part of the lag.
_HISTORY_S = 0.8
_MAX_HISTORY_LENGTH = 16
# Top speed falls by this fraction per second of delay and lag, but stays above the 1 m/s of BARN's full score.
_SPEED_REDUCTION_PER_S, _MIN_TOP_SPEED = 0.45, 1.1
# A robot with dead time is hard to train without a global path, and `eida drive` nearly always has one.
_UNGUIDED_FRACTION = 0.05
_ADAPTATION_RECIPE = STATIC_RECIPE.model_copy(update={"transitions": 2_500_000})


def build_adaptation_recipe(model: CalibratedModel, recipe: Recipe = _ADAPTATION_RECIPE) -> Recipe:
    """Return `recipe`, with speeds and command history matched to the model's median response."""
    task, period_s = recipe.task, model.platform.period_s
    gain, *_, speed_limit, _, delay_s, lag_s = np.median(
        layout.in_si_units(model.parameters), axis=1
    ).tolist()
    top_speed = min(
        max(task.top_speed * (1 - _SPEED_REDUCTION_PER_S * (delay_s + lag_s)), _MIN_TOP_SPEED), speed_limit
    )
    changes = {
        "unguided_share": _UNGUIDED_FRACTION,
        "speed_gain": round(gain, 3),
        "top_speed": round(top_speed / gain, 3),
        "reverse_speed": round(task.reverse_speed / gain, 3),
        "observation": task.observation.model_copy(
            update={"commands": min(round(_HISTORY_S / period_s), _MAX_HISTORY_LENGTH)}
        ),
    }
    return recipe.model_copy(update={"task": task.model_copy(update=changes)})


def compute_response_bounds(model: CalibratedModel) -> ResponseBounds:
    """Return the safety layer's bounds, from the 90% interval of each of the model's parameters."""
    return ResponseBounds.from_intervals(
        {
            name: dict(zip(("low", "high"), np.quantile(values, [0.05, 0.95]).tolist(), strict=True))
            for name, values in layout.decode_grey_box_parameters(model.parameters).items()
        }
    )


def resolve_response_bounds(source: DynamicsSource, model: FittedModel | None) -> ResponseBounds | None:
    """Return the bounds that measurements established for `model`, which `resolve_model` made from `source`."""
    if not isinstance(model, CalibratedModel) or (
        isinstance(source, str | Path) and str(source) == "randomised"
    ):
        return None
    # A converted model also holds prior samples and stated accelerations, which are no evidence.
    calibration = find_calibration(source)
    return (
        calibration.compute_response_bounds(model.platform) if calibration else compute_response_bounds(model)
    )
