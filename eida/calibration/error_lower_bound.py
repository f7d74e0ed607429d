"""The lowest error that a model can reach on a robot whose steady-state response is known exactly."""

import numpy as np

from eida.calibration.accuracy import compute_directional_errors, compute_error_scales, compute_peak_responses
from eida.calibration.probes.probe_set import ProbeSet
from eida.geometry import Array

_STEP_LENGTHS = np.array([0, 0.01, 0.03, 0.1, 0.3, 0.6, 1])
_FINITE_DIFFERENCE_STEP = 0.01


def compute_error_lower_bound(start: Array, truth: Array, probes: ProbeSet, iterations: int = 15) -> Array:
    """Return the directional errors, (direction_count,), of the parameters with the lowest mean error.

    It runs reweighted Gauss-Newton from `start`, (row_count, 1), whose row count selects the model. The search is
    local, so the global minimum may be lower.
    """
    scales = (probes.weights / compute_error_scales(truth, probes, pooled=True)[..., None])[..., None]
    perturbations = np.hstack([np.zeros_like(start), _FINITE_DIFFERENCE_STEP * np.eye(len(start))])
    best = start
    for _ in range(iterations):
        residuals = scales * (compute_peak_responses(best + perturbations, probes) - truth[..., None])
        residuals /= np.sqrt(np.linalg.norm(residuals[..., :1], axis=2, keepdims=True) + 1e-3)
        residual = residuals[..., 0].ravel()
        jacobian = (
            residuals[..., 1:].reshape(len(residual), -1) - residual[:, None]
        ) / _FINITE_DIFFERENCE_STEP
        step = np.linalg.solve(jacobian.T @ jacobian + np.eye(len(start)), jacobian.T @ residual)
        candidates = best - step[:, None] * _STEP_LENGTHS
        errors = compute_directional_errors(
            compute_peak_responses(candidates, probes), truth, probes, pooled=True
        )
        best_index = errors.mean(axis=0).argmin()
        best = candidates[:, [best_index]]
    return errors[:, best_index]
