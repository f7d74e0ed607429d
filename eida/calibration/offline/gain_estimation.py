"""A steady-state gain from a log, by two estimators with different failure modes.

A fitted model's gain is unbiased if the model is correct. The plain ratio of motion to held commands needs no model,
but is too low if the robot takes more than a second to settle. They are weighted by their inverse squared errors.
"""

import numpy as np

from eida.calibration.error_estimation import compute_ratio, compute_ratio_half_width
from eida.calibration.offline.least_squares import LogFit
from eida.calibration.parameters import GAIN_NAMES
from eida.geometry import Array

_HELD_S, _HELD_TOLERANCE = 1.0, 0.25
_SETTLED_TOLERANCE = 0.1
# Without held commands a gain depends on the model alone, which may then leave at most this fraction unexplained.
_MAX_UNEXPLAINED_FRACTION = 0.15
# At this relative systematic error, the model's estimate has half its weight.
_HALF_WEIGHT_MISFIT = 0.08
_UNDISTURBED_TOLERANCE, _MIN_UNDISTURBED_WINDOWS, _MIN_DISTURBANCE_FRACTION = 0.05, 20, 0.15


def estimate_steady_state_gain(fit: LogFit, index: int) -> tuple[float, float, float]:
    """Return the gain of `fit.axes[index]`, half its 90% interval, and its possible bias from unsettled motion.

    The interval is infinite if the log does not identify the gain.
    """
    measured, predicted = fit.windows.twists[:, fit.axes[index]], fit.predictions[:, index]
    current = fit.windows.apply_delay_and_lag(fit.scaled_commands, 0, 1e-3)
    speeds = np.linalg.norm(current, axis=1)
    usable = fit.inlier_mask & (speeds < fit.limit)

    def find_constant_windows(delay_s: float, lag_s: float, tolerance: float) -> Array:
        return (
            np.linalg.norm(
                current - fit.windows.apply_delay_and_lag(fit.scaled_commands, delay_s, lag_s), axis=1
            )
            < tolerance * speeds
        )

    settled = usable & find_constant_windows(fit.delay_s, fit.response_s + 0.1, _SETTLED_TOLERANCE)
    held = usable & np.all(
        [
            find_constant_windows(offset_s, 1e-3, _HELD_TOLERANCE)
            for offset_s in np.linspace(0.25, _HELD_S, 4)
        ],
        axis=0,
    )
    gain, noise = float(fit.gains[index]), fit.compute_half_width(GAIN_NAMES[fit.axes[index]])
    if not predicted.any():
        return gain, noise, 0.0
    # Acceleration limits and overshoot bias the model's gain, but not the ratio in settled windows.
    correction = (
        compute_ratio(measured, predicted, settled)
        if _compute_energy_fraction(predicted, settled) > 0.25
        else 1.0
    )
    modelled = gain * correction
    misfit = fit.compute_systematic_error([index], after_windows=4)
    model_error = float(np.linalg.norm([noise, gain - modelled, gain * misfit / 2]))
    if (
        _compute_energy_fraction(current[:, index], held) < 0.1
        or np.count_nonzero(np.bincount(fit.block_indices, held * current[:, index] ** 2)) < 2
    ):
        unexplained = np.square(measured - predicted)[fit.inlier_mask & fit.driven_mask].sum() / (
            predicted @ predicted
        )
        return modelled, model_error if unexplained < _MAX_UNEXPLAINED_FRACTION else np.inf, 0.0
    commands = current[:, index] / gain
    ratio = compute_ratio(measured, commands, held)
    shortfall = gain - compute_ratio(predicted, commands, held)
    ratio_noise = compute_ratio_half_width(measured, commands, held, fit.block_indices)
    # Wheel slip couples the axes. If changes on the others disturb this one, only undisturbed windows are used.
    undisturbed = held & _find_undisturbed_windows(fit)
    if undisturbed.sum() >= _MIN_UNDISTURBED_WINDOWS and len(np.unique(fit.block_indices[undisturbed])) > 3:
        undisturbed_ratio, undisturbed_noise = (
            compute_ratio(measured, commands, undisturbed),
            compute_ratio_half_width(measured, commands, undisturbed, fit.block_indices),
        )
        if abs(undisturbed_ratio - ratio) > max(
            _MIN_DISTURBANCE_FRACTION * abs(undisturbed_ratio), 2 * undisturbed_noise
        ):
            return undisturbed_ratio, undisturbed_noise, shortfall
    ratio_error = float(np.hypot(ratio_noise, shortfall))
    model_weight = (
        ratio_error**2 / (ratio_error**2 + model_error**2) / (1 + (misfit / _HALF_WEIGHT_MISFIT) ** 4)
    )
    # The two errors are correlated, so they add linearly.
    error = model_weight * model_error + (1 - model_weight) * ratio_noise
    return model_weight * modelled + (1 - model_weight) * ratio, error, (1 - model_weight) * shortfall


def _find_undisturbed_windows(fit: LogFit) -> Array:
    """Return the mask of windows before which the commands of the axes outside `fit` were constant."""
    others = np.delete(fit.windows.commands, fit.axes, axis=1)
    current, *before = (
        fit.windows.apply_delay_and_lag(others, offset_s, 1e-3) for offset_s in np.linspace(0, _HELD_S, 5)
    )
    return (np.abs(current - np.array(before)) <= _UNDISTURBED_TOLERANCE * np.abs(others).max(axis=0)).all(
        axis=(0, 2)
    )


def _compute_energy_fraction(values: Array, mask: Array) -> float:
    return float(values[mask] @ values[mask] / max(values @ values, 1e-300))
