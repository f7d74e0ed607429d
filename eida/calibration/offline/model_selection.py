"""Decide which of a limit and dead zones a log shows, for the axes that share a limit."""

from dataclasses import replace

import numpy as np

from eida.calibration.dead_zones import DeadZones
from eida.calibration.offline.dead_zone_estimation import DeadZoneEstimate, estimate_dead_zone
from eida.calibration.offline.least_squares import LogFit
from eida.calibration.parameters import DIRECTION_SIGNS
from eida.recordings.windows import LogWindows

STATIONARY_SPEED = 0.01  # m/s or rad/s
MIN_DRIVEN_S = 1.0
_MIN_EXCESS_FACTOR = 1.1
_MIN_Z_SCORE = 2.0


def select_model(windows: LogWindows, axes: list[int]) -> tuple[LogFit, dict[int, DeadZoneEstimate]]:
    """Return the fit to the effective commands, and the dead zones by axis.

    The fit and the search for dead zones alternate, as a limit and a dead zone mask each other.
    """

    def fit_effective(zones: dict[int, DeadZoneEstimate]) -> tuple[LogFit, LogFit]:
        """Return the selected fit, and the best one with a limit."""
        linear = LogFit.from_windows(
            replace(windows, commands=combine_dead_zones(zones).compute_effective_commands(windows.commands)),
            axes,
        )
        limited = linear.fit_with_limit()
        return limited if _is_limit_significant(limited, linear) else linear, limited

    def search_zones(initial_fit: LogFit) -> dict[int, DeadZoneEstimate]:
        return {axis: zone for axis in axes if (zone := estimate_dead_zone(windows, initial_fit, axis))}

    fit, limited = fit_effective({})
    if dead_zones := search_zones(limited):
        fit = fit_effective(dead_zones)[0]
    # Search again with the better fit, and then without the largest commands, which may meet an unnoticed limit.
    for limit_fraction in (np.inf, 0.85) if dead_zones else (0.85,):
        min_cost_reduction = (0.01 * fit.peak_speed) ** 2 if limit_fraction < 1 else 0
        max_speed = np.linalg.norm(fit.scaled_commands, axis=1).max()
        initial_fit = replace(fit, limit=min(fit.limit, limit_fraction * max_speed))
        if (zones := search_zones(initial_fit)) != dead_zones:
            candidate = fit_effective(zones)[0]
            if np.mean(fit.residuals**2 - candidate.residuals**2) > min_cost_reduction:
                fit, dead_zones = candidate, zones
    return fit, dead_zones


def combine_dead_zones(estimates: dict[int, DeadZoneEstimate]) -> DeadZones:
    combined = DeadZones()
    for axis, zone in estimates.items():
        combined.kinds[axis] = zone.kind
        combined.sizes[:, axis] = [zone.get_model_size(side) for side in DIRECTION_SIGNS]
    return combined


def _is_limit_significant(limited: LogFit, linear: LogFit) -> bool:
    """Return whether commands clearly exceeded the limit, in several blocks of the log, with no increase in speed."""
    windows, limit = limited.windows, limited.limit
    if not np.isfinite(limit) or limit < 5 * STATIONARY_SPEED:
        return False
    unlimited = limited.apply_delay_and_lag(limited.scaled_commands)
    speeds = np.linalg.norm(unlimited, axis=1)
    saturated_mask = limited.inlier_mask & (speeds > _MIN_EXCESS_FACTOR * limit)
    if np.diff(windows.spans_s, axis=0)[0] @ saturated_mask < MIN_DRIVEN_S:
        return False
    # A gain that drifts, as on changing ground, can be low just where the commands were high.
    if (
        speeds[saturated_mask].max()
        < (_MIN_EXCESS_FACTOR + 2 * limited.compute_systematic_error(slice(None), after_windows=1)) * limit
    ):
        return False
    inlier_mask = limited.inlier_mask | linear.inlier_mask
    costs = [
        np.minimum(np.square(fit.residuals).sum(axis=1), fit.peak_speed**2) * inlier_mask
        for fit in (linear, limited)
    ]
    cost_reductions = np.bincount(linear.block_indices, costs[0] - costs[1])
    is_better = (
        cost_reductions.sum() > max(_MIN_Z_SCORE * np.linalg.norm(cost_reductions), 0.05 * costs[0].sum())
        or costs[1].sum() < 0.4 * costs[0].sum()
    )
    # A response that merely flattens still rises past the knee.
    excess = speeds[saturated_mask] - speeds[saturated_mask].mean()
    speed_residuals = np.linalg.norm(
        windows.twists[saturated_mask][:, limited.axes], axis=1
    ) - np.linalg.norm(limited.predictions[saturated_mask], axis=1)
    is_flat = excess.std() < 0.1 * limit or excess @ speed_residuals < 0.25 * excess @ excess
    return bool(is_better and is_flat and limited.compute_half_width("limit") < 0.15 * limit)
