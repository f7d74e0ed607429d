"""Score probes by the expected reduction in the calibration's error.

The particles' covariance between a probe's windows and the steady-state responses gives, as in a Kalman update,
the variance of those responses after the probe.
"""

import numpy as np

from eida.calibration import parameters as layout
from eida.calibration.accuracy import compute_error_scales
from eida.calibration.belief import Belief
from eida.calibration.probes.probe_set import HOLD_COUNT, ProbeSet
from eida.calibration.rollout import predict_window_means
from eida.calibration.steady_state import compute_steady_state
from eida.compute.kernels import finite_kernel
from eida.geometry import Array
from eida.robots.interface import BRAKE_RATIO

WORST_DIRECTION_WEIGHT = 0.25  # In the objective, however rarely a planner commands that direction.
TIME_COST = 0.15  # The motion, in m, that costs as much as one second of robot time.
MAX_BRAKE_PROBABILITY = 0.2  # Of triggering the vendor's brake in one probe.
_SOFT_MAXIMUM_ORDER = 8
LOOKAHEAD_PARTICLE_COUNT = 128  # The particles with which a selector predicts a probe's outcome.


def predict_response_variances(belief: Belief, probes: ProbeSet) -> tuple[Array, Array, Array]:
    """Return the mean steady-state twist at every peak, and its weighted variance before and after each probe.

    Returns:
        Mean twists, (directions, amplitudes, 3); current variances, (directions, amplitudes), in (m/s)²; and expected
        variances, (probes, directions, amplitudes).
    """
    belief = belief.subsample_particles(LOOKAHEAD_PARTICLE_COUNT)
    directions, direction_indices = probes.find_distinct_directions(symmetric=not belief.is_extended)
    peaks = probes.peaks[directions]
    twists = compute_steady_state(belief.particles, peaks.reshape(-1, 3))
    mean = twists @ belief.weights.astype(np.float32)
    scale = np.outer(probes.weights, np.sqrt(belief.weights)).astype(np.float32)
    deviations = ((twists - mean[..., None]) * scale).reshape(-1, len(belief.weights))
    reductions = np.zeros((*peaks.shape[:2], HOLD_COUNT, *peaks.shape[:2]), np.float32)
    # The extended model is inaccurate on transients, so its short holds get no reduction.
    for hold in range(HOLD_COUNT)[-1 if belief.is_extended else 0 :]:
        reductions[:, :, hold] = _predict_variance_reductions(belief, probes, hold, directions, deviations)
    before = np.square(deviations).sum(axis=1).reshape(*peaks.shape).sum(axis=-1)
    after = np.maximum(before - reductions, 0)[direction_indices].reshape(-1, *before.shape)
    return (
        mean.reshape(peaks.shape)[direction_indices],
        before[direction_indices],
        after[:, direction_indices],
    )


def _predict_variance_reductions(
    belief: Belief, probes: ProbeSet, hold: int, directions: Array, responses: Array
) -> Array:
    """Return each probe's reduction of each peak's variance, (directions, amplitudes, directions, amplitudes).

    `responses` are the particles' weighted deviations at the peaks, (peaks × 3, particles).
    """
    means = predict_window_means(
        belief.particles, probes.commands[hold][directions], probes.planned_measurements[hold].window_ends
    )
    means -= (means @ belief.weights.astype(np.float32))[..., None]
    means *= np.sqrt(probes.precisions[hold][directions] / belief.noise_scales, dtype=np.float32)[..., None]
    means *= np.sqrt(belief.weights, dtype=np.float32)
    outputs = means.reshape(-1, 3 * means.shape[2], means.shape[-1])
    cross_covariances = (outputs.reshape(-1, means.shape[-1]) @ responses.T).reshape(*outputs.shape[:2], -1)
    return _compute_explained_variances(outputs @ outputs.mT, cross_covariances).reshape(2 * means.shape[:2])


@finite_kernel
def _compute_explained_variances(output_covariances: Array, cross_covariances: Array) -> Array:
    """Return `Bᵀ (1 + C)⁻¹ B` for each probe's output covariance `C` and cross-covariance `B`, summed over axes.

    In-place Gaussian elimination, one output at a time, is cheaper than a solver call per probe.
    """
    probe_count, output_count, column_count = cross_covariances.shape
    reductions = np.zeros((probe_count, column_count), np.float32)
    for probe in range(probe_count):
        output_covariance, cross_covariance, reduction = (
            output_covariances[probe],
            cross_covariances[probe],
            reductions[probe],
        )
        for pivot in range(output_count):
            inverse = 1 / (np.float32(1) + max(output_covariance[pivot, pivot], np.float32(0)))
            for column in range(column_count):
                reduction[column] += inverse * cross_covariance[pivot, column] ** 2
            for row in range(pivot + 1, output_count):
                factor = np.float32(inverse * output_covariance[pivot, row])
                for column in range(output_count):
                    output_covariance[row, column] -= factor * output_covariance[pivot, column]
                for column in range(column_count):
                    cross_covariance[row, column] -= factor * cross_covariance[pivot, column]
    return reductions[:, 0::3] + reductions[:, 1::3] + reductions[:, 2::3]


def compute_precision_gain_per_cost(belief: Belief, probes: ProbeSet, direction_weights: Array) -> Array:
    """Return each probe's gain in inverse squared error, divided by its cost in motion and time, (probes,).

    Precision is additive over probes and error reduction is not, so this greedy choice has no bias toward small probes.
    """
    mean, before, after = predict_response_variances(belief, probes)
    scales = compute_error_scales(mean, probes, belief.is_extended)

    def compute_precision(variances: Array) -> Array:
        errors = np.einsum("...ja,ja->...j", np.sqrt(variances + 1e-12), 1 / scales)
        worst = np.mean(errors**_SOFT_MAXIMUM_ORDER, axis=-1) ** (1 / _SOFT_MAXIMUM_ORDER)
        return (
            (1 - WORST_DIRECTION_WEIGHT) * errors @ direction_weights + WORST_DIRECTION_WEIGHT * worst
        ) ** -2

    return (compute_precision(after) - compute_precision(before)) / (
        probes.cost_m + TIME_COST * probes.duration_s
    )


def compute_brake_probability(belief: Belief, probes: ProbeSet) -> Array:
    """Return the probability that each probe exceeds a limit by enough to trigger the brake, (probes,)."""
    gain_x, gain_y, gain_yaw, speed_limit, yaw_rate_limit = np.exp(belief.particles[: layout.DELAY_S])
    directions, direction_indices = probes.find_distinct_directions(symmetric=True)
    vx, vy, wz = np.moveaxis(probes.peaks[directions], -1, 0)[..., None]
    too_fast = (gain_x * vx) ** 2 + (gain_y * vy) ** 2 > (BRAKE_RATIO * speed_limit) ** 2
    probabilities = (too_fast | (gain_yaw * wz > BRAKE_RATIO * yaw_rate_limit)) @ belief.weights
    return np.repeat(probabilities[direction_indices], HOLD_COUNT)
