"""The extended model's gains per direction and couplings, from the residuals of a log's fit."""

import numpy as np

from eida.calibration.error_estimation import compute_jackknife_half_width
from eida.calibration.offline.least_squares import LogFit
from eida.calibration.parameter_estimate import Interval, ParameterEstimate
from eida.calibration.parameters import DIRECTION_SIGNS, format_directional_gain_name
from eida.geometry import Array

_MIN_COMMANDED_WINDOWS, _MIN_BLOCKS = 8, 2
_MIN_ERROR = 0.015  # Of the axis's motion.
_MAX_GAIN_MISMATCH = 0.1


def estimate_directional_gains(
    fit: LogFit, axis: int, gain: Interval, source_axes: list[int]
) -> dict[str, Interval | None]:
    """Return `gain_x_forward`, `x_per_yaw_reverse` and so on, for the motion on `axis`.

    Each is the motion per unit of effective command on one of `source_axes`, in one direction. It is None if
    that direction was hardly commanded, or if the fit is too poor for its residuals to mean anything.

    Args:
        gain: The axis's own, in both directions together.
    """
    index, commands = fit.axes.index(axis), fit.windows.commands
    terms = {
        format_directional_gain_name(axis, source, direction): (source, sign)
        for source in source_axes
        for direction, sign in DIRECTION_SIGNS.items()
    }
    parameters: dict[str, Interval | None] = dict.fromkeys(terms)
    if abs(gain["mean"] / fit.gains[index] - 1) > _MAX_GAIN_MISMATCH:
        return parameters
    max_commands, unlimited = (
        np.abs(commands).max(axis=0),
        fit.apply_delay_and_lag(fit.scaled_commands)[:, index],
    )
    # Saturated windows carry no information about a gain.
    usable = fit.inlier_mask & (np.abs(unlimited - fit.predictions[:, index]) <= 0.02 * np.abs(unlimited))
    regressors = {}
    for name, (source, sign) in terms.items():
        regressor = fit.apply_delay_and_lag(sign * np.maximum(sign * commands[:, [source]], 0))[usable, 0]
        blocks = fit.block_indices[usable][np.abs(regressor) > 0.1 * max_commands[source]]
        if len(blocks) >= _MIN_COMMANDED_WINDOWS and len(np.unique(blocks)) >= _MIN_BLOCKS:
            regressors[name] = regressor
    if not regressors:
        return parameters
    estimates = _fit_regression(
        np.column_stack([*regressors.values()]), fit.residuals[usable, index], fit.block_indices[usable]
    )
    for name, correction, half_width in zip(regressors, *estimates, strict=True):
        if (source := terms[name][0]) == axis:
            mean, min_error = gain["mean"] + correction, (gain["high"] - gain["low"]) / 2
        else:
            mean, min_error = correction, _MIN_ERROR * fit.peak_speed / max_commands[source]
        error = np.hypot(half_width, min_error)
        if error * max_commands[source] < abs(gain["mean"]) * max_commands[axis] / 2:
            parameters[name] = ParameterEstimate.from_errors(mean, error).interval
    return parameters


def _fit_regression(regressors: Array, outputs: Array, blocks: Array) -> tuple[Array, Array]:
    """Return the least-squares coefficients, and half their 90% intervals by a jackknife over `blocks`."""
    scales = np.linalg.norm(regressors, axis=0)
    regressors = regressors / scales
    # The ridge gives collinear terms a wide interval, rather than a singular matrix.
    inverse = np.linalg.inv(regressors.T @ regressors + 1e-9 * np.eye(len(scales)))
    coefficients = inverse @ regressors.T @ outputs
    residuals, influences = outputs - regressors @ coefficients, regressors @ inverse
    half_widths = []
    for term, influence in enumerate(influences.T):
        information = np.bincount(blocks, influence**2)
        shifts = np.bincount(blocks, influence * residuals) / np.maximum(
            1 - information / information.sum(), 1e-6
        )
        half_widths.append(
            compute_jackknife_half_width(shifts, information, inverse[term, term] * np.mean(residuals**2))
        )
    return coefficients / scales, np.array(half_widths) / scales
