"""An axis's dead zone from a log, by a grid search over its size in each direction."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from eida.calibration.dead_zones import DeadZoneKind, apply_dead_zone
from eida.calibration.offline.least_squares import LogFit
from eida.calibration.parameter_estimate import Interval
from eida.calibration.parameters import DIRECTION_SIGNS
from eida.geometry import Array
from eida.recordings.windows import LogWindows, is_significant

_MAX_WINDOWS = 2400
_SIZE_FRACTIONS = np.linspace(0, 0.8, 101)  # Of the axis's largest command.
_MIN_IGNORED_WINDOWS = 4
# Commands count as ignored if they give at most this fraction of the motion that the gain predicts.
_IGNORED_FRACTION = 0.3
_MAX_FRACTION_ERRORS = (0.08, 0.12)  # With one episode of such commands, and with more.
_CHI_SQUARE_90, _CORRELATED_WINDOWS = 2.71, 4
_SIZE_ERROR = 0.008  # Of the axis's largest command.


@dataclass(frozen=True)
class DeadZoneEstimate:
    """One axis's dead zone.

    Attributes:
        sizes: The interval for each of `DIRECTION_SIGNS` that has a dead zone, in command units.
    """

    kind: DeadZoneKind
    sizes: dict[str, Interval]

    def get_model_size(self, side: str) -> float:
        """Return the size to predict with. A threshold drops only commands that the log shows to be ignored."""
        if side not in self.sizes:
            return 0.0
        is_subtracted = self.kind is DeadZoneKind.SUBTRACTED
        return self.sizes[side]["mean"] if is_subtracted else (1 + 1e-6) * self.sizes[side]["low"]


@dataclass(frozen=True)
class _GridFit:
    """The best sizes of one kind.

    Attributes:
        responses: To each side's effective commands at each size, at a gain of 1, (2, window_count, size_count).
        costs: With the least-squares gain, by forward and reverse size, (size_count, size_count).
    """

    kind: DeadZoneKind
    sizes: Array
    measured: Array
    responses: Array
    costs: Array

    @property
    def best_indices(self) -> tuple[int, int]:
        """The forward and reverse size indices with the lowest cost; the smallest ones in a tie."""
        forward, reverse = np.argwhere(self.costs <= self.costs.min() + 1e-12 * self.costs.max())[0]
        return int(forward), int(reverse)

    @property
    def best_responses(self) -> Array:
        """The responses at the best sizes, (window_count, 2)."""
        return self.responses[[0, 1], :, list(self.best_indices)].T

    @property
    def gain(self) -> float:
        response = self.best_responses.sum(axis=1)
        return float(response @ self.measured / max(response @ response, 1e-300))

    @property
    def residuals(self) -> Array:
        return self.measured - self.gain * self.best_responses.sum(axis=1)

    def get_size_range(self, side: int) -> tuple[float, float]:
        """Return the smallest and the largest size within the 90% profile likelihood."""
        tolerance = (
            _CHI_SQUARE_90 * _CORRELATED_WINDOWS * np.mean(self.residuals**2) + 1e-12 * self.costs.max()
        )
        plausible = self.sizes[self.costs.min(axis=1 - side) <= self.costs.min() + tolerance]
        return float(plausible[0]), float(plausible[-1])


def estimate_dead_zone(windows: LogWindows, fit: LogFit, axis: int) -> DeadZoneEstimate | None:
    """Return the dead zone that the log shows on `axis`, if any.

    Args:
        windows: With the commands as logged.
        fit: Gives the dead time, the time constant, the outliers and which windows are at a limit.
    """
    is_limited = np.linalg.norm(fit.scaled_commands, axis=1, keepdims=True) > fit.limit
    # A fit without the dead zone may take the windows in which the robot stands for outliers.
    is_usable = fit.inlier_mask | (np.abs(windows.twists[:, axis]) < 0.1 * fit.peak_speed)
    is_usable &= fit.apply_delay_and_lag(is_limited.astype(float))[:, 0] < 0.02
    if is_usable.sum() < 5 * _MIN_IGNORED_WINDOWS:
        return None
    windows = windows.select_windows(is_usable).subsample_windows(_MAX_WINDOWS)
    threshold, at_rest, subtracted = (_search_sizes(windows, fit, axis, kind) for kind in DeadZoneKind)
    if at_rest.costs.min() < 0.9 * threshold.costs.min():
        threshold = at_rest
    estimate = _estimate_threshold(threshold, windows.commands[:, axis])
    if _is_subtracted(subtracted, threshold, bool(estimate), windows):
        return _estimate_subtracted_zone(subtracted) or estimate
    return estimate


def _search_sizes(windows: LogWindows, fit: LogFit, axis: int, kind: DeadZoneKind) -> _GridFit:
    commands, measured = windows.commands, windows.twists[:, axis]
    sizes = _SIZE_FRACTIONS * np.abs(commands[:, axis]).max()
    effective = apply_dead_zone(commands, axis, kind, sizes)
    forward, reverse = (
        windows.apply_delay_and_lag(effective * (sign * effective > 0), fit.delay_s, fit.lag_s)
        for sign in DIRECTION_SIGNS.values()
    )
    correlations = (measured @ forward)[:, None] + measured @ reverse
    energies = (
        np.square(forward).sum(axis=0)[:, None] + np.square(reverse).sum(axis=0) + 2 * forward.T @ reverse
    )
    costs = measured @ measured - correlations**2 / np.maximum(energies, 1e-9 * energies.max() + 1e-300)
    return _GridFit(kind, sizes, measured, np.array([forward, reverse]), costs)


def _estimate_threshold(grid: _GridFit, commands: Array) -> DeadZoneEstimate | None:
    """Bracket each threshold between the largest ignored command and the smallest followed one."""
    sizes = {}
    for side, (name, sign) in enumerate(DIRECTION_SIGNS.items()):
        magnitudes = sign * commands[sign * commands > 0]
        low, high = grid.get_size_range(side)
        best = grid.sizes[grid.best_indices[side]]
        if _is_ignored(grid, side) and (magnitudes > best).any():
            low = float(magnitudes[magnitudes <= (low or best)].max(initial=0))
            high = float(magnitudes[magnitudes > high].min(initial=magnitudes.max()))
            mean = float(magnitudes[magnitudes <= best].max() + magnitudes[magnitudes > best].min()) / 2
            sizes[name] = {"mean": mean, "low": low, "high": high}
    return DeadZoneEstimate(grid.kind, sizes) if sizes else None


def _is_ignored(grid: _GridFit, side: int) -> bool:
    """Return whether the commands within this side's best size give significantly less motion than predicted."""
    suppressed_motion = grid.gain * (grid.responses[side, :, 0] - grid.best_responses[:, side])
    # Before its first motion and after its last, the robot may simply not have been enabled.
    moving_counts = np.cumsum(np.abs(grid.measured) > 0.3 * np.abs(grid.measured).max())
    ignored_mask = (
        (np.abs(suppressed_motion) > 0.3 * np.abs(suppressed_motion).max())
        & (moving_counts > 0)
        & (moving_counts < moving_counts[-1])
    )
    # Commands in excluded parts of the log leave only the tail of their response in these windows.
    is_observed = np.abs(suppressed_motion).max() > 0.3 * abs(grid.gain) * grid.sizes[grid.best_indices[side]]
    if not is_observed or ignored_mask.sum() < _MIN_IGNORED_WINDOWS:
        return False
    # A real robot's error lasts as long as its command, so each episode of small commands is one measurement.
    episode_indices = np.unique(np.cumsum(~ignored_mask)[ignored_mask], return_inverse=True)[1]
    smoothed_error = np.sqrt(np.mean(uniform_filter1d(grid.residuals, _CORRELATED_WINDOWS) ** 2))
    suppressed_motion, residuals = suppressed_motion[ignored_mask], grid.residuals[ignored_mask]
    standard_error = smoothed_error / np.linalg.norm(
        np.bincount(episode_indices, suppressed_motion) / np.bincount(episode_indices)
    )
    fraction = residuals @ suppressed_motion / (suppressed_motion @ suppressed_motion)
    return bool(
        abs(fraction) < _IGNORED_FRACTION
        and standard_error < _MAX_FRACTION_ERRORS[int(episode_indices.any())]
    )


def _is_subtracted(
    subtracted: _GridFit, threshold: _GridFit, ignores_commands: bool, windows: LogWindows
) -> bool:
    """Return whether subtracting fits clearly better than a threshold does, even with a gain for each direction."""
    responses = threshold.best_responses
    gains = np.linalg.lstsq(responses, threshold.measured)[0]
    # Means over a second keep a model's error, and remove most of the pose's noise.
    threshold_costs, costs = (
        np.square(uniform_filter1d(residuals, _CORRELATED_WINDOWS))
        for residuals in (threshold.measured - responses @ gains, subtracted.residuals)
    )
    cost_reductions = threshold_costs - costs
    # With no command seen to be ignored, a response that is merely curved must not be classified as a dead zone.
    min_fraction = 0.25 if ignores_commands else 0.4
    return bool(cost_reductions.sum() > min_fraction * threshold_costs.sum()) and is_significant(
        cost_reductions, windows.spans_s[0], 1.5 if ignores_commands else 2.0
    )


def _estimate_subtracted_zone(grid: _GridFit) -> DeadZoneEstimate | None:
    sizes, min_error = {}, _SIZE_ERROR * grid.sizes[-1] / _SIZE_FRACTIONS[-1]
    for side, name in enumerate(DIRECTION_SIGNS):
        low, high = grid.get_size_range(side)
        # A side that never moves the robot bounds its dead zone from below only.
        if low > min_error and grid.best_responses[:, side].any():
            mean = float(grid.sizes[grid.best_indices[side]])
            sizes[name] = {"mean": mean, "low": float(low - min_error), "high": float(high + min_error)}
    return DeadZoneEstimate(grid.kind, sizes) if sizes else None
