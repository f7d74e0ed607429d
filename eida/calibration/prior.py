"""Priors over the simple model's parameters."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from eida.calibration import parameters as layout
from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms import Platform

_GAUSSIAN_ROWS = [0, 1, 2, layout.LOG_SPEED_LIMIT, layout.LOG_YAW_RATE_LIMIT]


@dataclass(frozen=True)
class InterfacePrior:
    """A mixture of Gaussians over the log gains and log limits, with one each over the delay and log lag.

    Attributes:
        mean: Of the log gains and log limits, (5,).
        component_weights, cholesky_factors: Of each Gaussian, (component_count,) and (component_count, 5, 5).
        delay_weights, delay_ranges_s: The uniform components of the dead time, each with its lowest and highest.
        log_lag, lag_weights, lag_stds: Gaussian components with one mean. A standard deviation of zero fixes it.
    """

    mean: Array
    component_weights: Array
    cholesky_factors: Array
    delay_weights: Array
    delay_ranges_s: Array
    log_lag: float
    lag_weights: Array
    lag_stds: Array

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` particles, (SIMPLE_ROW_COUNT, count)."""
        factors = rng.choice(self.cholesky_factors, count, p=self.component_weights)
        logs = self.mean + np.einsum("nij,nj->ni", factors, rng.standard_normal((count, len(self.mean))))
        delays_s = rng.uniform(*rng.choice(self.delay_ranges_s, count, p=self.delay_weights).T)
        log_lags = rng.normal(self.log_lag, rng.choice(self.lag_stds, count, p=self.lag_weights))
        return np.vstack([logs.T, delays_s, log_lags])

    @cached_property
    def _whitening_matrices(self) -> Array:
        return np.linalg.inv(self.cholesky_factors)

    def compute_log_density(self, parameters: Array) -> Array:
        """Return the log density up to a constant, (particle_count,)."""
        whitened = self._whitening_matrices @ (parameters[_GAUSSIAN_ROWS] - self.mean[:, None])
        volumes = np.diagonal(self.cholesky_factors, axis1=1, axis2=2).prod(axis=1)
        logs = (self.component_weights / volumes) @ np.exp(-np.square(whitened).sum(axis=1) / 2)
        low, high = self.delay_ranges_s.T
        inside = (low[:, None] <= parameters[layout.DELAY_S]) & (parameters[layout.DELAY_S] <= high[:, None])
        delay = (self.delay_weights / (high - low)) @ inside
        lag_scores = (parameters[layout.LOG_LAG] - self.log_lag) / self.lag_stds[:, None]
        lag = (self.lag_weights / self.lag_stds) @ np.exp(-np.square(lag_scores) / 2)
        with np.errstate(divide="ignore"):
            return np.log(logs * delay * lag)


@cache
def build_published_prior(platform: Platform) -> InterfacePrior:
    """Return the platform's shrinkage prior, with the time constant fixed."""
    prior, commands, unit_weight = platform.prior, platform.commands, np.ones(1)
    if not prior.delay_s[0] < prior.delay_s[1] <= layout.MAX_DELAY_S:
        raise EidaError(
            f"{platform.name}: prior.delay_s is {list(prior.delay_s)}, but must rise, up to {layout.MAX_DELAY_S:g} s."
        )
    limits = [prior.speed_limit_share * commands.max_vx, prior.yaw_rate_limit_share * commands.max_wz]
    return InterfacePrior(
        mean=np.array([*[prior.log_gain_mean] * 3, *np.log(limits)]),
        component_weights=unit_weight,
        cholesky_factors=_compute_cholesky_factor(
            prior.shared_gain_std, prior.axis_gain_std, prior.limit_std
        )[None],
        delay_weights=unit_weight,
        delay_ranges_s=np.array([prior.delay_s]),
        log_lag=np.log(max(prior.lag_s, layout.MIN_LAG_S)),
        lag_weights=unit_weight,
        lag_stds=np.zeros(1),
    )


@cache
def build_heavy_tailed_prior(platform: Platform) -> InterfacePrior:
    """Return the platform's prior mixed with two wide components: for the shared gain, and for all parameters."""
    prior, narrow = platform.prior, build_published_prior(platform)
    wide_shared_gain = _compute_cholesky_factor(1.0, max(prior.axis_gain_std, 0.12), prior.limit_std)
    wide_all = _compute_cholesky_factor(0.6, 0.6, 0.8)
    return InterfacePrior(
        mean=narrow.mean,
        component_weights=np.array([0.9, 0.06, 0.04]),
        cholesky_factors=np.array([narrow.cholesky_factors[0], wide_shared_gain, wide_all]),
        delay_weights=np.array([0.95, 0.05]),
        delay_ranges_s=np.array([prior.delay_s, (0, layout.MAX_DELAY_S)]),
        log_lag=narrow.log_lag,
        lag_weights=np.array([0.75, 0.25]),
        lag_stds=np.array([0.1, 0.8]),
    )


def remove_prior_shrinkage(platform: Platform) -> Platform:
    """Return `platform` with the same marginal prior on each gain, and no correlation between the axes."""
    std = float(np.hypot(platform.prior.shared_gain_std, platform.prior.axis_gain_std))
    return _replace_prior(platform, shared_gain_std=0.0, axis_gain_std=std)


def bias_gain_prior(platform: Platform, factor: float) -> Platform:
    """Return `platform` with a narrow prior at `factor` times its gains."""
    mean = platform.prior.log_gain_mean + float(np.log(factor))
    return _replace_prior(platform, log_gain_mean=mean, shared_gain_std=0.05, axis_gain_std=0.05)


def _replace_prior(platform: Platform, **changes: float) -> Platform:
    return platform.model_copy(update={"prior": platform.prior.model_copy(update=changes)})


def _compute_cholesky_factor(shared_gain_std: float, axis_gain_std: float, limit_std: float) -> Array:
    covariance = np.diag([axis_gain_std**2] * 3 + [limit_std**2] * 2)
    covariance[:3, :3] += shared_gain_std**2
    return np.linalg.cholesky(covariance)
