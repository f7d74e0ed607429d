"""Expected information gain of candidate probes, as published."""

import numpy as np
import torch
from torch import Tensor

from eida.calibration import parameters as layout
from eida.calibration.belief import Belief
from eida.calibration.probes.probe_set import ProbeSet
from eida.calibration.rollout import predict_window_means
from eida.geometry import Array


def compute_information_gain(predictions: Tensor, weights: Tensor, precisions: Tensor) -> Tensor:
    """Return `½ log det(1 + R⁻¹C)`, an upper bound on each probe's expected information gain, in nats.

    Args:
        predictions: Stacked window means, (..., outputs, particles).
        weights: Particle weights that sum to one, (particles,).
        precisions: The inverse noise variance of each output, (..., outputs).
    """
    deviations = (predictions - (predictions @ weights)[..., None]).mul_(weights.sqrt())
    scales = precisions.sqrt()
    covariance = (deviations @ deviations.mT) * scales[..., None] * scales[..., None, :]
    cholesky_factor = torch.linalg.cholesky(torch.eye(covariance.shape[-1], dtype=torch.float64) + covariance)
    return cholesky_factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)


def compute_probe_information_gains(belief: Belief, probes: ProbeSet, saturation: bool = True) -> Array:
    """Return every probe's information gain, (probes,). Without `saturation`, the limits are ignored."""
    particles = belief.particles.copy()
    if not saturation:
        particles[[layout.LOG_SPEED_LIMIT, layout.LOG_YAW_RATE_LIMIT]] = np.log(layout.NO_LIMIT)
    directions, direction_indices = probes.find_distinct_directions(symmetric=not belief.is_extended)
    weights = torch.from_numpy(belief.weights).float()
    gains = []
    for commands, precisions, measurements in zip(
        probes.commands, probes.precisions, probes.planned_measurements, strict=False
    ):
        window_ends = measurements.window_ends[
            measurements.window_ends % measurements.window_ends[0] == 0
        ]  # Whole windows only.
        predictions = torch.from_numpy(predict_window_means(particles, commands[directions], window_ends))
        scaled_precisions = torch.from_numpy(
            precisions[directions, :, : len(window_ends)] / belief.noise_scales
        )
        gains.append(
            compute_information_gain(
                predictions.flatten(2, 3), weights, scaled_precisions.flatten(2, 3).float()
            )
        )
    return torch.stack(gains, dim=-1).numpy()[direction_indices].ravel()
