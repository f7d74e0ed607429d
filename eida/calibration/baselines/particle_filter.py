"""The published particle filter: reweight once per probe, resample, and jitter."""

import numpy as np
import torch

from eida.calibration import parameters as layout
from eida.calibration.belief import PARTICLE_COUNT, Belief, resample_systematically
from eida.calibration.measurements import WINDOW_STEPS, Measurements
from eida.calibration.prior import build_published_prior
from eida.calibration.rollout import STEP_S
from eida.geometry import Array
from eida.platforms import Platform

JITTER_FRACTION = 0.01  # Of the particles' covariance.


class PublishedFilter:
    def __init__(self, platform: Platform, rng: np.random.Generator) -> None:
        prior = build_published_prior(platform)
        self._rng = rng
        self._lag_s = np.exp(prior.log_lag)
        self._particles = torch.from_numpy(prior.sample(PARTICLE_COUNT, rng))
        self._log_weights = torch.zeros(PARTICLE_COUNT, dtype=torch.float64)
        self.belief = Belief.from_particles(self._particles.numpy())

    def update(self, segment: Measurements, start_twist: Array, flagged: bool) -> None:
        if flagged:
            return
        segment = segment.average_windows().mask_after_step(
            len(segment.commands) // WINDOW_STEPS * WINDOW_STEPS
        )
        # The lag is linear, so starting at the measured twist adds its decay to a rollout from rest.
        steps = segment.window_ends[:, None] - np.arange(WINDOW_STEPS)
        decay = np.exp(-STEP_S * steps / self._lag_s).mean(axis=1)
        predictions = segment.predict_means(self._particles.numpy()) + np.outer(decay, start_twist)[..., None]
        self._log_weights = self._log_weights + torch.from_numpy(segment.compute_log_likelihood(predictions))
        weights = self._log_weights.softmax(0)
        if 1 / weights.square().sum() < PARTICLE_COUNT / 2:
            self._resample_particles(weights)
        self.belief = Belief(self._particles.numpy(), self._log_weights.softmax(0).numpy())

    def _resample_particles(self, weights: torch.Tensor) -> None:
        particles = self._particles[
            :, resample_systematically(weights.numpy(), PARTICLE_COUNT, self._rng.random())
        ]
        jittered_rows = particles[: layout.LOG_LAG]
        variances, axes = torch.linalg.eigh(
            JITTER_FRACTION * torch.cov(self._particles[: layout.LOG_LAG], aweights=weights, correction=0)
        )
        jittered_rows += (
            axes
            * variances.clamp(min=0).sqrt()
            @ torch.from_numpy(self._rng.standard_normal(jittered_rows.shape))
        )
        self._particles, self._log_weights = particles, torch.zeros_like(self._log_weights)
