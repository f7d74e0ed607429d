"""Error estimates that account for correlated residuals."""

import numpy as np
from scipy.special import stdtrit

from eida.geometry import Array


def estimate_autocorrelation_time(
    residuals: Array, max_correlation: float = 0.9, regularization: float = 1e-12
) -> Array:
    """Return the integrated autocorrelation time of `residuals`, (sample_count, ...), under an AR(1) model.

    `regularization` is added to the sum of squares, which shrinks the lag-one correlation toward zero.
    """
    sums_of_squares = np.square(residuals).sum(axis=0) + regularization
    correlation = np.clip((residuals[1:] * residuals[:-1]).sum(axis=0) / sums_of_squares, 0, max_correlation)
    return (1 + correlation) / (1 - correlation)


def compute_jackknife_half_width(shifts: Array, information: Array, min_variance: float = 0.0) -> float:
    """Return half the 90% interval of an estimate, by a block jackknife.

    Args:
        shifts: The change in the estimate when each block is left out, (block_count,).
        information: Each block's information, (block_count,). It sets the degrees of freedom.
    """
    effective_block_count = information.sum() ** 2 / max(np.square(information).sum(), 1e-300)
    # The second term is the covariance of adjacent blocks.
    variance = shifts @ shifts + 2 * np.maximum(shifts[1:] @ shifts[:-1], 0)
    return float(stdtrit(max(effective_block_count - 1, 1), 0.95) * np.sqrt(max(variance, min_variance)))


def compute_ratio(outputs: Array, inputs: Array, mask: Array) -> float:
    """Return the least-squares ratio of `outputs` to `inputs` over the samples in `mask`, all (sample_count,)."""
    return float(inputs[mask] @ outputs[mask] / (inputs[mask] @ inputs[mask]))


def compute_ratio_half_width(outputs: Array, inputs: Array, mask: Array, block_indices: Array) -> float:
    """Return half the 90% interval of `compute_ratio`, by a jackknife over each sample's block."""
    energies = np.bincount(block_indices, mask * inputs**2)
    residuals = outputs - compute_ratio(outputs, inputs, mask) * inputs
    scores = np.bincount(block_indices, mask * inputs * residuals)
    return compute_jackknife_half_width(scores / np.maximum(energies.sum() - energies, 1e-300), energies)
