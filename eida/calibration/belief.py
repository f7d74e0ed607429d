"""A posterior as weighted particles: the interface between estimators and probe selectors."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from eida.calibration import parameters as layout
from eida.calibration.accuracy import compute_directional_errors, compute_peak_responses
from eida.calibration.measurements import Measurements
from eida.calibration.probes.probe_set import ProbeSet
from eida.calibration.steady_state import predict_twists
from eida.geometry import Array

PARTICLE_COUNT = 512


@dataclass(frozen=True)
class Belief:
    """Particles, (row_count, particle_count), their weights, and each axis's noise variance over the platform's."""

    particles: Array
    weights: Array
    noise_scales: Array = field(default_factory=lambda: np.ones(3))

    @staticmethod
    def from_particles(particles: Array) -> Belief:
        """Build a belief with equal weights."""
        return Belief(particles, np.full(particles.shape[1], 1 / particles.shape[1]))

    @property
    def is_extended(self) -> bool:
        return len(self.particles) > layout.SIMPLE_ROW_COUNT

    @cached_property
    def estimate(self) -> Array:
        """The weighted mean, (row_count, 1)."""
        return self.particles @ self.weights[:, None]

    def predict(self, commands: Array) -> Array:
        """Return the estimate's steady-state twists for `commands`, (..., 3)."""
        return predict_twists(self.estimate, commands)

    def compute_quantile(self, values: Array, probability: float) -> Array:
        """Return the weighted quantile of `values`, (..., particle_count). NumPy's own is ten times slower."""
        order = np.argsort(values)
        reached = np.cumsum(self.weights[order], axis=-1) >= probability
        return np.where(reached, np.take_along_axis(values, order, axis=-1), np.inf).min(axis=-1)

    def interval(self, values: Array) -> tuple[Array, Array]:
        """Return the central 90% interval of `values`, (..., particle_count)."""
        return self.compute_quantile(values, 0.05), self.compute_quantile(values, 0.95)

    def subsample_particles(self, count: int) -> Belief:
        """Return at most `count` equally weighted particles."""
        if len(self.weights) <= count:
            return self
        indices = resample_systematically(self.weights, count, offset=0.5)
        return Belief(self.particles[:, indices], np.full(count, 1 / count), self.noise_scales)

    def compute_particle_errors(self, probes: ProbeSet) -> Array:
        """Return the estimate's error with each particle as ground truth, (direction_count, particle_count)."""
        estimated = compute_peak_responses(self.estimate, probes)[..., 0]
        return compute_directional_errors(
            compute_peak_responses(self.particles, probes), estimated, probes, self.is_extended
        )


class BeliefEstimator(Protocol):
    @property
    def belief(self) -> Belief: ...

    def update(self, new: Measurements, start_twist: Array, flagged: bool) -> None:
        """Condition on the next segment of measurements. `start_twist` was read just before it.

        If it was `flagged`, its windows from the flag on already have zero precision.
        """


def resample_systematically(weights: Array, count: int, offset: float) -> Array:
    """Return `count` particle indices by systematic resampling. `offset` is in [0, 1)."""
    return np.searchsorted(np.cumsum(weights)[:-1], (np.arange(count) + offset) / count)
