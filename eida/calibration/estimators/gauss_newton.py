"""A Gaussian posterior of the extended model, which has too many parameters for particles.

Each refit is a few Gauss-Newton steps on all the data. The Jacobian uses secants across the posterior's own
width, so a limit or a dead zone just outside the estimate's range still has a gradient.
"""

import numpy as np
from scipy.linalg import solve_triangular

from eida.calibration import parameters as layout
from eida.calibration.belief import Belief
from eida.calibration.error_estimation import estimate_autocorrelation_time
from eida.calibration.measurements import Measurements
from eida.calibration.prior import build_published_prior
from eida.geometry import Array
from eida.platforms import Platform

POSTERIOR_SAMPLE_COUNT = 256
_SECANT_SPAN = 1.0  # Secants span this many posterior standard deviations to either side.
_NOISE_PRIOR_WINDOWS = 8  # The platform's noise counts as this many windows of evidence.
# Each of these groups learns from the data how far it is shrunk toward the simple model.
_SHRINKAGE_GROUPS = (
    slice(layout.MIXING, layout.MIXING_BY_SIGN),
    slice(layout.MIXING_BY_SIGN, layout.DRIFT),
    slice(layout.DRIFT, None),
)
_SHRINKAGE_PRIOR = 0.02  # The initial shrinkage has the weight of this many well-determined parameters.
_STEP_LENGTHS = np.array([0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1])


def build_extended_prior(platform: Platform) -> tuple[Array, Array]:
    """Return the mean, (EXTENDED_ROW_COUNT,), and covariance: a wide simple model, with additions shrunk to zero."""
    simple, weights = build_published_prior(platform), platform.noise.axis_weights
    command_scales = np.where(platform.velocity_limits > 0, platform.velocity_limits, 1)
    stds = np.array([platform.prior.shared_gain_std, platform.prior.axis_gain_std])
    shared_std, axis_std = 0.6 * stds / np.linalg.norm(stds)
    mean, std = np.zeros((2, layout.EXTENDED_ROW_COUNT))
    mean[: layout.DELAY_S], std[: layout.DELAY_S] = simple.mean, [axis_std, axis_std, axis_std, 0.4, 0.4]
    mean[layout.DELAY_S], std[layout.DELAY_S] = simple.delay_ranges_s.mean(), 0.1
    mean[layout.LOG_LAG], std[layout.LOG_LAG] = simple.log_lag, 0.7
    std[layout.LOG_LAG_RATIO : layout.LOG_DEAD_ZONE] = 0.5
    mean[layout.LOG_DEAD_ZONE : layout.MIXING], std[layout.LOG_DEAD_ZONE : layout.MIXING] = (
        np.tile(np.log(0.15 * command_scales), 2),
        0.3,
    )
    unit_ratios = weights[None] / weights[:, None]
    # The mixing diagonal duplicates the gains, except for the ratio of y to x at the speed limit.
    std[layout.MIXING : layout.MIXING_BY_SIGN] = (
        0.08 * unit_ratios * (1 - np.diag([0.999, 0, 0.999]))
    ).ravel()
    std[layout.MIXING_BY_SIGN : layout.DRIFT] = (0.06 * unit_ratios).ravel()
    std[layout.DRIFT :] = 0.03 / weights
    covariance = np.diag(std**2)
    covariance[:3, :3] += shared_std**2
    # All dead zones are correlated, and an axis's two directions more strongly.
    dead_zones = slice(layout.LOG_DEAD_ZONE, layout.MIXING)
    covariance[dead_zones, dead_zones] += 0.7**2 + 0.4**2 * np.tile(np.eye(3), (2, 2))
    return mean, covariance


class ExtendedPosterior:
    """The fit, in coordinates where the prior, before any learned shrinkage, is a standard normal.

    Attributes:
        log_evidence: The Laplace approximation, up to the same constant as the simple model's.
    """

    def __init__(self, platform: Platform, rng: np.random.Generator) -> None:
        self._prior_mean, covariance = build_extended_prior(platform)
        self._prior_factor = np.linalg.cholesky(covariance)
        self._mean, self._covariance_factor = (
            np.zeros(layout.EXTENDED_ROW_COUNT),
            np.eye(layout.EXTENDED_ROW_COUNT),
        )
        self._noise_scales, self._autocorrelation_times = np.ones(3), np.ones(3)
        self._shrinkage = np.ones(layout.EXTENDED_ROW_COUNT)
        self._normal_samples = _sample_antithetic_normals(rng)
        self.log_evidence = -np.inf

    @property
    def belief(self) -> Belief:
        particles = self._unwhiten_parameters(
            self._mean[:, None] + self._covariance_factor @ self._normal_samples
        )
        return Belief(
            particles,
            np.full(POSTERIOR_SAMPLE_COUNT, 1 / POSTERIOR_SAMPLE_COUNT),
            self._noise_scales * self._autocorrelation_times,
        )

    def refit_posterior(self, measurements: Measurements, iterations: int) -> None:
        for _ in range(iterations):
            if self._take_step(measurements) < 0.5:
                break

    def _unwhiten_parameters(self, whitened: Array) -> Array:
        return self._prior_mean[:, None] + self._prior_factor @ whitened

    def _compute_residuals(self, measurements: Measurements, whitened: Array) -> Array:
        """Return residuals in units of the platform's noise, (window_count, 3, particle_count)."""
        residuals = measurements.predict_means(self._unwhiten_parameters(whitened)) - measurements.means[
            ..., None
        ].astype(np.float32)
        return residuals * np.sqrt(measurements.precisions[..., None], dtype=np.float32)

    def _take_step(self, measurements: Measurements) -> float:
        """Take one damped Gauss-Newton step, and return the increase of the log posterior."""
        offsets = _SECANT_SPAN * self._covariance_factor
        perturbed_residuals = self._compute_residuals(
            measurements, self._mean[:, None] + np.hstack([0 * offsets[:, :1], offsets, -offsets])
        )
        inverse_stds = (
            1 / np.sqrt(self._noise_scales * self._autocorrelation_times, dtype=np.float32)[:, None]
        )
        perturbed_residuals *= inverse_stds
        positive, negative = np.split(
            perturbed_residuals[..., 1:].reshape(-1, 2 * layout.EXTENDED_ROW_COUNT), 2, axis=1
        )
        secants, inverse_offsets = positive - negative, np.linalg.inv(2 * offsets)
        hessian = np.diag(self._shrinkage) + inverse_offsets.T @ (secants.T @ secants) @ inverse_offsets
        gradient = self._shrinkage * self._mean + inverse_offsets.T @ (
            secants.T @ perturbed_residuals[..., 0].ravel()
        )
        self._covariance_factor = solve_triangular(
            np.linalg.cholesky(hessian), np.eye(layout.EXTENDED_ROW_COUNT), lower=True
        ).T
        candidates = (
            self._mean[:, None]
            - (self._covariance_factor @ (self._covariance_factor.T @ gradient))[:, None] * _STEP_LENGTHS
        )
        residuals = self._compute_residuals(measurements, candidates)
        costs = (
            np.square(inverse_stds * residuals).sum(axis=(0, 1)) + self._shrinkage @ np.square(candidates)
        ) / 2
        best = np.argmin(costs)
        self._mean = candidates[:, best]
        self._update_noise(residuals[measurements.precisions[:, 0] > 0, :, best].astype(float))
        self._update_shrinkage()
        return costs[0] - costs[best]

    def _compute_determinedness(self) -> Array:
        """Return how far the data rather than the prior determine each parameter, from 0 to 1."""
        return 1 - self._shrinkage * np.square(self._covariance_factor).sum(axis=1)

    def _update_shrinkage(self) -> None:
        """Update each group's prior precision by MacKay's fixed-point iteration."""
        determinedness = self._compute_determinedness()
        for group in _SHRINKAGE_GROUPS:
            squared_norm = self._mean[group] @ self._mean[group]
            self._shrinkage[group] = (determinedness[group].sum() + _SHRINKAGE_PRIOR) / (
                squared_norm + _SHRINKAGE_PRIOR
            )

    def _update_noise(self, residuals: Array) -> None:
        """Set the noise and the evidence from the usable windows' residuals, (window_count, 3)."""
        effective_parameter_count = self._compute_determinedness().sum() / 3
        squares, window_count = np.square(residuals).sum(axis=0), len(residuals)
        self._noise_scales = (squares + _NOISE_PRIOR_WINDOWS) / (
            max(window_count - effective_parameter_count, 0) + _NOISE_PRIOR_WINDOWS
        )
        # Model error persists over several windows, which reduces the effective sample size.
        self._autocorrelation_times = estimate_autocorrelation_time(residuals, 0.8, _NOISE_PRIOR_WINDOWS)
        log_likelihood = -(squares / self._noise_scales + window_count * np.log(self._noise_scales)).sum() / 2
        noise_penalty = 1.5 * np.log1p(window_count / _NOISE_PRIOR_WINDOWS)
        log_prior = (np.log(self._shrinkage).sum() - self._shrinkage @ np.square(self._mean)) / 2
        self.log_evidence = (
            log_likelihood - noise_penalty + log_prior + np.log(np.diag(self._covariance_factor)).sum()
        )


def _sample_antithetic_normals(rng: np.random.Generator) -> Array:
    """Return antithetic samples, (EXTENDED_ROW_COUNT, POSTERIOR_SAMPLE_COUNT), with exactly unit covariance."""
    normal_samples = rng.standard_normal((POSTERIOR_SAMPLE_COUNT // 2, layout.EXTENDED_ROW_COUNT))
    half = np.linalg.qr(normal_samples).Q.T * np.sqrt(POSTERIOR_SAMPLE_COUNT / 2)
    return np.hstack([half, -half])
