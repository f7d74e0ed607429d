"""The error of a steady-state response in each command direction."""

import numpy as np

from eida.calibration.probes.probe_set import ProbeSet
from eida.calibration.steady_state import compute_steady_state
from eida.geometry import Array

TARGET_RELATIVE_ERROR = 0.04  # The mean error over directions at which a calibration has converged.
_MIN_ERROR_SCALE = 0.02  # The floor of a relative error's denominator, in m/s, for directions without motion.


def compute_peak_responses(parameters: Array, probes: ProbeSet) -> Array:
    """Return the steady-state twists of the probes' peaks, (direction_count, amplitude_count, 3, particle_count)."""
    return compute_steady_state(parameters, probes.peaks.reshape(-1, 3)).reshape(*probes.peaks.shape, -1)


def compute_error_scales(truth: Array, probes: ProbeSet, pooled: bool) -> Array:
    """Return the speed that each error is relative to, (direction_count, amplitude_count).

    Args:
        truth: Steady-state twists, (direction_count, amplitude_count, 3).
        pooled: Use a direction's mean speed for all its amplitudes, as a dead zone can make one zero.
    """
    speeds = np.linalg.norm(probes.weights * truth, axis=-1)
    return np.maximum(speeds.mean(axis=1, keepdims=True) + 0 * speeds if pooled else speeds, _MIN_ERROR_SCALE)


def compute_directional_errors(estimates: Array, truth: Array, probes: ProbeSet, pooled: bool) -> Array:
    """Return the relative errors, (direction_count, particle_count), of `compute_peak_responses`' `estimates`."""
    squares = np.square(estimates - truth[..., None].astype(estimates.dtype))
    distances = np.sqrt(np.square(probes.weights, dtype=squares.dtype) @ squares)
    return (distances / compute_error_scales(truth, probes, pooled)[..., None]).mean(axis=1)
