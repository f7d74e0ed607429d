"""Fit gains, a limit, a dead time and a time constant to a log, for the axes that share a limit. It uses no prior."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import least_squares

from eida.calibration.dead_zones import DeadZones
from eida.calibration.error_estimation import compute_jackknife_half_width
from eida.calibration.parameters import GAIN_NAMES
from eida.geometry import Array
from eida.recordings.windows import LogWindows

MAX_DELAY_S, MAX_LAG_S = 3.0, 4.0
_MIN_LAG_S = 0.002
_BLOCK_COUNT, _MIN_BLOCK_S = 16, 2.0
_SHARED_NAMES = ("delay_s", "lag_s", "limit")


def saturate_twists(twists: Array, speeds: Array, limits: Array | float) -> Array:
    """Scale down `twists`, (count, axis_count), where `speeds` exceed `limits`. Both broadcast against them."""
    return twists * np.minimum(1, limits / np.maximum(speeds, 1e-12))


@dataclass(frozen=True)
class LogFit:
    """A model of some axes, and its uncertainty given the log.

    Attributes:
        gains: One for each of `axes`.
        limit: Of the speed over `axes`, in m/s or rad/s. It is infinite in a model without one.
        inlier_mask: False for the windows that are gross outliers, (window_count,).
        dead_zones: Those that have been applied to the commands of `windows`.
    """

    windows: LogWindows
    axes: list[int]
    gains: Array
    delay_s: float
    lag_s: float
    limit: float
    inlier_mask: Array
    dead_zones: DeadZones = field(default_factory=DeadZones)

    @staticmethod
    def from_windows(windows: LogWindows, axes: list[int]) -> LogFit:
        """Return the best model without a limit."""
        commands, twists = windows.commands[:, axes], windows.twists[:, axes]
        starts = []
        for time_s in np.geomspace(0.05, 3, 9) / 2:
            filtered = windows.apply_delay_and_lag(commands, time_s, time_s)
            gains = (filtered * twists).sum(axis=0) / np.maximum(np.square(filtered).sum(axis=0), 1e-30)
            starts.append(LogFit(windows, axes, gains, time_s, time_s, np.inf, np.ones(len(twists), bool)))
        return _refit_best_start(starts)

    def fit_with_limit(self) -> LogFit:
        """Return the best model with a limit, or this model if no command can reach one."""
        max_speed = np.linalg.norm(self.scaled_commands, axis=1).max()
        starts = [
            replace(self, gains=factor * self.gains, limit=fraction * self.peak_speed)
            for factor in (1.05, 1.3, 1.8, 3.0)
            for fraction in (0.8, 0.9, 1.0)
            if factor * max_speed > fraction * self.peak_speed
        ]
        return _refit_best_start(starts) if starts else self

    def refit_without_outliers(self) -> LogFit:
        """Find the gross outliers with a robust fit, then fit the other windows by ordinary least squares."""
        robust = replace(self, inlier_mask=np.ones_like(self.inlier_mask))._minimize_loss("cauchy")
        errors = np.linalg.norm(robust.residuals, axis=1)
        median_error = np.median(errors[self.driven_mask]) if self.driven_mask.any() else 0
        speeds = np.linalg.norm([robust.predictions, self.windows.twists[:, self.axes]], axis=2).max(axis=0)
        # Mild nonlinearity gives errors of a fraction of the speed; a push or a blockage, of all of it.
        threshold = np.maximum(
            max(7 * median_error, 0.4 * self.peak_speed), np.minimum(0.6 * speeds, 20 * median_error)
        )
        # A late pose stamp makes one window slow and the next fast, which is no outlier.
        smoothed_errors = np.linalg.norm(uniform_filter1d(robust.residuals, 5, axis=0), axis=1)
        inlier_mask = (errors <= threshold) | (smoothed_errors <= 0.4 * threshold)
        return replace(robust, inlier_mask=inlier_mask)._minimize_loss("linear")

    @property
    def response_s(self) -> float:
        """The dead time plus the time constant, which a log determines better than either."""
        return self.delay_s + self.lag_s

    @property
    def scaled_commands(self) -> Array:
        """Each command times its gain, (command_count, axis_count)."""
        return self.gains * self.windows.commands[:, self.axes]

    @cached_property
    def predictions(self) -> Array:
        twists = self.scaled_commands
        speeds = np.linalg.norm(twists, axis=1, keepdims=True)
        return self.apply_delay_and_lag(saturate_twists(twists, speeds, self.limit))

    def apply_delay_and_lag(self, targets: Array) -> Array:
        """Return the window means of `targets`, one row per command, after this model's dead time and lag."""
        return self.windows.apply_delay_and_lag(targets, self.delay_s, self.lag_s)

    @property
    def residuals(self) -> Array:
        return self.windows.twists[:, self.axes] - self.predictions

    @cached_property
    def driven_mask(self) -> Array:
        """The windows in which these axes were commanded to move."""
        speeds = np.linalg.norm(self.predictions, axis=1)
        return speeds > 0.05 * speeds.max()

    @cached_property
    def peak_speed(self) -> float:
        """The 95th percentile of the measured speed in the driven windows."""
        speeds = np.linalg.norm(self.windows.twists[self.driven_mask][:, self.axes], axis=1)
        return max(float(np.quantile(speeds, 0.95)) if len(speeds) else 0, 1e-3)

    @cached_property
    def block_indices(self) -> Array:
        """Each window's block. Errors are treated as correlated within a block, and independent between blocks."""
        starts_s, ends_s = self.windows.spans_s
        driven_s = (ends_s - starts_s) @ self.driven_mask
        length_s = max(_MIN_BLOCK_S, 3 * self.response_s, driven_s / _BLOCK_COUNT)
        return np.unique(np.floor(starts_s / length_s), return_inverse=True)[1]

    def compute_half_width(self, *names: str) -> float:
        """Return half the 90% interval of a sum of parameters: of `GAIN_NAMES`, `delay_s`, `lag_s` or `limit`.

        The block jackknife accounts for correlated noise, and for model error that varies along the log.
        """
        information, scores, total = self._linearisation
        weights = np.array([name in names for name in self._free_parameters], float)
        shifts = np.linalg.solve(total - information, scores[..., None])[..., 0] @ weights
        covariances = np.linalg.solve(total, weights)
        contributions = np.einsum("i,bij,j->b", covariances, information, covariances)
        return compute_jackknife_half_width(shifts, contributions, float(weights @ covariances))

    def compute_systematic_error(self, indices: list[int] | slice, after_windows: int) -> float:
        """Return the model error on these of `axes`, as a fraction of the motion.

        It is the part of the residuals that is still correlated `after_windows` later, which noise is not.
        """
        mask = (self.inlier_mask & self.driven_mask)[:, None]
        residuals, predicted = mask * self.residuals[:, indices], mask * self.predictions[:, indices]
        later = uniform_filter1d(residuals, after_windows | 1, axis=0, mode="constant")[after_windows:]
        products = (residuals[: len(later)] * later).sum(axis=1)
        significant_part = max(products.sum() - 2 * np.linalg.norm(products), 0)
        return float(np.sqrt(significant_part / (np.square(predicted).sum() + 1e-300)))

    @cached_property
    def _linearisation(self) -> tuple[Array, Array, Array]:
        """Each block's information matrix and score for the free parameters, and the total information."""
        values, scales = np.transpose([*self._free_parameters.values()])
        jacobian = np.stack(
            [
                self._replace_values(values + step).predictions - self.predictions
                for step in np.diag(1e-2 * scales)
            ],
            axis=-1,
        )
        residuals = self.residuals * self.inlier_mask[:, None]
        noise = max(
            np.sqrt(np.mean(residuals[self.driven_mask] ** 2)) if self.driven_mask.any() else 0,
            0.005 * self.peak_speed,
        )
        jacobian *= self.inlier_mask[:, None, None] / (1e-2 * scales * noise)
        block_starts = np.flatnonzero(np.diff(self.block_indices, prepend=-1))
        information = np.add.reduceat(jacobian.mT @ jacobian, block_starts)
        scores = np.add.reduceat(np.einsum("wai,wa->wi", jacobian, residuals / noise), block_starts)
        # The ridge gives an unobservable parameter a wide interval, rather than a singular matrix.
        return information, scores, information.sum(axis=0) + np.diag((30 * scales) ** -2)

    @property
    def _free_parameters(self) -> dict[str, tuple[float, float]]:
        """Each free parameter's value and characteristic scale."""
        scales = self.peak_speed / np.abs(self.windows.commands[:, self.axes]).max(axis=0)
        free = {GAIN_NAMES[axis]: (self.gains[index], scales[index]) for index, axis in enumerate(self.axes)}
        free |= {"delay_s": (self.delay_s, 0.3), "lag_s": (self.lag_s, 0.3)}
        return free | {"limit": (self.limit, self.peak_speed)} if np.isfinite(self.limit) else free

    def _replace_values(self, values: Array) -> LogFit:
        """Return this model with `values` in the order of `_free_parameters`."""
        shared = dict(zip(_SHARED_NAMES, values[len(self.axes) :], strict=False))
        return replace(self, gains=values[: len(self.axes)], **shared)

    def _minimize_loss(self, loss: str) -> LogFit:
        values, scales = np.transpose([*self._free_parameters.values()])
        ranges = {"delay_s": (0, MAX_DELAY_S), "lag_s": (_MIN_LAG_S, MAX_LAG_S), "limit": (1e-4, np.inf)}
        low, high = (
            np.transpose([ranges.get(name, (-np.inf, np.inf)) for name in self._free_parameters]) / scales
        )

        def compute_residuals(scaled: Array) -> Array:
            residuals = self._replace_values(scaled * scales).residuals[self.inlier_mask]
            # A weak penalty keeps unobservable parameters at their starting values.
            return np.r_[residuals.ravel() / self.peak_speed, 1e-3 * (scaled - values / scales)]

        start = np.clip(values / scales, low, high)
        solution = least_squares(
            compute_residuals, start, bounds=(low, high), loss=loss, f_scale=0.2, ftol=1e-5, max_nfev=40
        )
        return self._replace_values(solution.x * scales)


def _refit_best_start(starts: list[LogFit]) -> LogFit:
    return min(starts, key=lambda start: np.abs(start.residuals).sum()).refit_without_outliers()
