"""A particle posterior of the simple model that avoids weight degeneracy.

A probe's likelihood is tempered in increments that keep the effective sample size above a threshold. After each
increment the particles are resampled, then moved by Metropolis steps on all the data so far.
"""

import numpy as np

from eida.calibration import parameters as layout
from eida.calibration.belief import PARTICLE_COUNT, Belief, resample_systematically
from eida.calibration.measurements import Measurements
from eida.calibration.prior import InterfacePrior
from eida.calibration.rollout import STEP_S
from eida.geometry import Array

_MIN_MOVED_FRACTION = 0.85  # Metropolis steps continue until this fraction of the particles has moved.
_MAX_SWEEPS = 8
# Steps that one update may roll out for each particle. This bounds its run time for any probe.
_MAX_ROLLOUT_STEPS = 60_000


class TemperedPosterior:
    """Sequential Monte Carlo with adaptive tempering.

    Attributes:
        measurements: All measurements so far.
        log_evidence: Of the data under the simple model, up to the likelihood's constant.
    """

    def __init__(self, prior: InterfacePrior, rng: np.random.Generator, count: int = PARTICLE_COUNT) -> None:
        self._prior, self._rng = prior, rng
        self._particles = prior.sample(count, rng)
        self._weights = np.full(count, 1 / count)
        self._old_log_likelihood = np.zeros(count)
        self._step_size = 1.0
        self.measurements = Measurements.create_empty()
        self.log_evidence = 0.0

    @property
    def belief(self) -> Belief:
        return Belief(self._particles, self._weights)

    def estimate_log_evidence(self, averaged: Measurements) -> float:
        """Return a tight lower bound on the evidence of the same data in longer windows."""
        divergence_from_prior = self._weights @ self._old_log_likelihood - self.log_evidence
        subsample = self.belief.subsample_particles(64)
        return (
            subsample.weights @ averaged.compute_log_likelihood(averaged.predict_means(subsample.particles))
            - divergence_from_prior
        )

    def update(self, new: Measurements) -> None:
        old, self.measurements = self.measurements, self.measurements.concatenate_with(new)
        memory_s = self._particles[layout.DELAY_S].max() + 8 * np.exp(self._particles[layout.LOG_LAG].max())
        recent = old.get_warm_up_segment(int(memory_s / STEP_S) + 10).concatenate_with(new)
        self._new_log_likelihood = recent.compute_log_likelihood(recent.predict_means(self._particles))
        temperature, sweeps_left = 0.0, max(_MAX_ROLLOUT_STEPS // len(self.measurements.commands), 2)
        while temperature < 1:
            increment = self._find_max_increment(1 - temperature) if sweeps_left > 0 else 1 - temperature
            self._weights, log_mean = self._reweight_particles(increment)
            self.log_evidence += log_mean
            temperature = min(temperature + increment + 1e-12, 1.0)
            if temperature < 1 or _compute_effective_fraction(self._weights) < 0.5:
                sweeps_left -= self._resample_and_move(old, new, temperature, min(sweeps_left, _MAX_SWEEPS))
        self._old_log_likelihood = self._old_log_likelihood + self._new_log_likelihood

    def _reweight_particles(self, increment: float) -> tuple[Array, float]:
        """Return the weights after a temperature increment, and the log of the mean incremental likelihood."""
        peak = self._new_log_likelihood[self._weights > 0].max()
        weights = self._weights * np.exp(increment * np.minimum(self._new_log_likelihood - peak, 0))
        return weights / weights.sum(), increment * peak + np.log(weights.sum())

    def _find_max_increment(self, remaining: float) -> float:
        increment = remaining
        while _compute_effective_fraction(self._reweight_particles(increment)[0]) < 0.35:
            increment *= 0.6
        return increment

    def _resample_and_move(
        self, old: Measurements, new: Measurements, temperature: float, max_sweeps: int
    ) -> int:
        """Resample, apply Metropolis moves, and return the number of sweeps over the data."""
        count, rng = len(self._weights), self._rng
        mean = self.belief.estimate
        covariance = np.cov(self._particles, aweights=self._weights, bias=True)
        cholesky_factor = np.linalg.cholesky(1.2 * covariance + 1e-10 * np.eye(layout.SIMPLE_ROW_COUNT))
        indices = resample_systematically(self._weights, count, rng.random())
        self._weights = np.full(count, 1 / count)
        particles = self._particles[:, indices]
        log_likelihoods = np.array([self._old_log_likelihood[indices], self._new_log_likelihood[indices]])
        whitened = np.linalg.solve(cholesky_factor, particles - mean)

        def compute_log_ratio(particles: Array, whitened: Array, log_likelihoods: Array) -> Array:
            """Return the log ratio of the target density to the proposal's invariant Gaussian."""
            log_target = (
                self._prior.compute_log_density(particles)
                + log_likelihoods[0]
                + temperature * log_likelihoods[1]
            )
            return log_target + np.square(whitened).sum(axis=0) / 2

        current, moved, sweep_count = (
            compute_log_ratio(particles, whitened, log_likelihoods),
            np.zeros(count, bool),
            0,
        )
        while sweep_count < 2 or (moved.mean() < _MIN_MOVED_FRACTION and sweep_count < max_sweeps):
            # A step size of 1 samples independently from the particles' Gaussian; a small one is a random walk.
            step_size = np.minimum(self._step_size * rng.uniform(0.5, 1.5, count), 1)
            proposed_whitened = np.sqrt(1 - step_size**2) * whitened + step_size * rng.standard_normal(
                whitened.shape
            )
            proposed = mean + cholesky_factor @ proposed_whitened
            predictions, split = self.measurements.predict_means(proposed), len(old.means)
            proposed_log_likelihoods = np.array(
                [
                    old.compute_log_likelihood(predictions[:split]),
                    new.compute_log_likelihood(predictions[split:]),
                ]
            )
            candidate = compute_log_ratio(proposed, proposed_whitened, proposed_log_likelihoods)
            accepted = -rng.standard_exponential(count) < candidate - current
            particles, whitened = (
                np.where(accepted, proposed, particles),
                np.where(accepted, proposed_whitened, whitened),
            )
            log_likelihoods, current = (
                np.where(accepted, proposed_log_likelihoods, log_likelihoods),
                np.where(accepted, candidate, current),
            )
            self._step_size = min(self._step_size * np.exp(2 * (accepted.mean() - 0.35)), 2.0)
            moved, sweep_count = moved | accepted, sweep_count + 1
        self._particles, (self._old_log_likelihood, self._new_log_likelihood) = particles, log_likelihoods
        return sweep_count


def _compute_effective_fraction(weights: Array) -> float:
    return 1 / (len(weights) * (weights @ weights))
