"""Commands, and the means of the measured twist over short windows."""

from dataclasses import dataclass, replace

import numpy as np

from eida.calibration.rollout import STEP_S, predict_window_means
from eida.compute.kernels import finite_kernel
from eida.geometry import Array
from eida.platforms import Platform
from eida.robots.model import NOISE_WINDOW_S

WINDOW_STEPS = round(NOISE_WINDOW_S / STEP_S)  # Long enough to smooth out a stride.


def compute_motion_cost_m(platform: Platform, commands: Array) -> Array:
    """Return the commanded motion `∫ ‖W u‖ dt` of `commands`, (..., steps, 3), with the axis weights `W`."""
    return STEP_S * np.linalg.norm(platform.noise.axis_weights * commands, axis=-1).sum(axis=-1)


@dataclass(frozen=True)
class Measurements:
    """One segment of driving.

    Attributes:
        commands: One per step, (steps, 3).
        window_ends: The step count at the end of each window, (windows,). Windows are contiguous.
        means: Each window's mean body twist, (windows, 3).
        precisions: The inverse noise variance of each mean, (windows, 3); zero for a masked window.
    """

    commands: Array
    window_ends: Array
    means: Array
    precisions: Array

    @staticmethod
    def from_steps(platform: Platform, commands: Array, twists_body: Array) -> Measurements:
        """Build one window per step from commands and the twists read after each, both (steps, 3)."""
        weights, noise = platform.noise.axis_weights, platform.noise
        command_norms_squared = np.square(weights * commands).sum(axis=1, keepdims=True)
        variances = (noise.floor**2 + noise.share**2 * command_norms_squared) * WINDOW_STEPS
        return Measurements(commands, np.arange(len(commands)) + 1, twists_body, weights**2 / variances)

    @staticmethod
    def create_empty() -> Measurements:
        return Measurements(np.zeros((0, 3)), np.zeros(0, int), np.zeros((0, 3)), np.zeros((0, 3)))

    def average_windows(self, window_steps: int = WINDOW_STEPS) -> Measurements:
        """Average single steps over windows of `window_steps`. The last window may be shorter."""
        starts = np.arange(0, len(self.commands), window_steps)
        ends = np.minimum(starts + window_steps, len(self.commands))
        lengths = (ends - starts)[:, None]
        with np.errstate(divide="ignore"):
            variances = np.add.reduceat(1 / self.precisions, starts) / lengths**2
        return Measurements(self.commands, ends, np.add.reduceat(self.means, starts) / lengths, 1 / variances)

    def concatenate_with(self, following: Measurements) -> Measurements:
        return Measurements(
            np.concatenate([self.commands, following.commands]),
            np.concatenate([self.window_ends, len(self.commands) + following.window_ends]),
            np.concatenate([self.means, following.means]),
            np.concatenate([self.precisions, following.precisions]),
        )

    def get_warm_up_segment(self, window_count: int) -> Measurements:
        """Return the last `window_count` windows, masked: they only initialise the state of a rollout."""
        first_window = max(len(self.window_ends) - window_count, 0)
        skipped_steps = self.window_ends[first_window - 1] if first_window else 0
        means = self.means[first_window:]
        return Measurements(
            self.commands[skipped_steps:], self.window_ends[first_window:] - skipped_steps, means, 0 * means
        )

    def mask_after_step(self, step_count: int) -> Measurements:
        """Return a copy with zero precision in the windows that end after `step_count`."""
        return replace(self, precisions=self.precisions * (self.window_ends <= step_count)[:, None])

    def predict_means(self, parameters: Array) -> Array:
        """Return each particle's predicted window means, (windows, 3, particles)."""
        return predict_window_means(parameters, self.commands, self.window_ends)

    def compute_log_likelihood(self, predictions: Array) -> Array:
        """Return the Gaussian log likelihood, (particles,), up to a term that depends only on the precisions."""
        return _sum_log_likelihood(predictions, self.means, self.precisions)


@finite_kernel
def _sum_log_likelihood(predictions: Array, means: Array, precisions: Array) -> Array:
    total = np.zeros(predictions.shape[2])
    for window in range(len(means)):
        for axis in range(3):
            mean, half_precision = means[window, axis], precisions[window, axis] / 2
            for particle in range(len(total)):
                total[particle] -= half_precision * (predictions[window, axis, particle] - mean) ** 2
    return total
