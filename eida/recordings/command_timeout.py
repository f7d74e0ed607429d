"""Estimate a robot's command timeout from how it stops between infrequent commands."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eida.geometry import Array
from eida.recordings.recording import COMMAND, Recording
from eida.recordings.segments import SegmentedTrajectory
from eida.recordings.streams import LogStreams
from eida.recordings.windows import TWIST_AXIS_WEIGHTS, LogWindows, is_significant

_MIN_TIMEOUT_S, _MAX_TIMEOUT_S = 0.08, 5.0
_SLOW_PERIOD_S = 0.15
_MIN_SLOW_COMMANDS = 5
_WINDOW_S = 0.1
_MAX_WINDOWS = 2400
# A command counts as expired if at least this long remains from its timeout to the next one.
_MIN_EXPIRED_S = 0.03
_MIN_HALF_WIDTH_S = 0.005


def has_slow_commands(run: LogStreams) -> bool:
    """Return whether enough non-zero commands are followed by a gap in which they could expire."""
    if run.is_sampled or not run.commands.values:
        return False
    is_moving = np.nan_to_num(list(run.commands.values.values())).any(axis=0)
    return bool((np.diff(run.commands.time_s)[is_moving[:-1]] > _SLOW_PERIOD_S).sum() >= _MIN_SLOW_COMMANDS)


def estimate_command_timeout(table: pd.DataFrame, message_s: Array) -> dict[str, float] | None:
    """Return the timeout's `mean`, `low` and `high` in seconds, or None if no command is seen to expire.

    The start of each pulse of motion shows the dead time, and its end the dead time plus the timeout.

    Args:
        table: One run's corrected rows, with commands held.
        message_s: When each command message was logged, on the clock of the table's `t`, (messages,).
    """
    windows = _build_message_windows(table, message_s)
    periods_s = np.diff(windows.change_s)[windows.commands[:-1].any(axis=1)]
    if len(windows.twists) < 20 or (periods_s > _SLOW_PERIOD_S).sum() < _MIN_SLOW_COMMANDS:
        return None
    longest_s = min(np.sort(periods_s)[-_MIN_SLOW_COMMANDS] - _MIN_EXPIRED_S, _MAX_TIMEOUT_S)
    # An infinite timeout would collapse the bounds of the fit, and this one is never reached either.
    unreached_s = 2 * periods_s.max()
    held_fit, _ = _fit_pulses(windows, np.array([unreached_s, 2 * unreached_s]))
    expiring_fit, jacobian = _fit_pulses(windows, np.geomspace(_MIN_TIMEOUT_S, longest_s, 12))
    held_costs, costs = (
        np.square(_compute_residuals(windows, *parameters)).sum(axis=1)
        for parameters in (held_fit, expiring_fit)
    )
    timeout_s = float(expiring_fit[0])
    is_better = costs.sum() < 0.3 * held_costs.sum() or (
        costs.sum() < 0.95 * held_costs.sum() and is_significant(held_costs - costs, windows.spans_s[0])
    )
    if not is_better or timeout_s > 0.999 * longest_s:
        return None
    variance = np.linalg.pinv(jacobian.T @ jacobian)[0, 0] * costs.mean()
    half_width_s = float(np.hypot(1.645 * np.sqrt(variance), _MIN_HALF_WIDTH_S))
    return {
        "mean": timeout_s,
        "low": max(timeout_s - half_width_s, 0),
        "high": float(min(timeout_s + half_width_s, longest_s)),
    }


def _build_message_windows(table: pd.DataFrame, message_s: Array) -> LogWindows:
    """Return windows whose commands have a row for each message, repeats included."""
    time_s, clock_s = table["t"].to_numpy(), SegmentedTrajectory(table).clock_s
    message_s = message_s[(message_s >= time_s[0]) & (message_s < time_s[-1])]
    rows = np.searchsorted(time_s, message_s + 1e-4) - 1
    change_s = np.r_[0, np.maximum.accumulate(clock_s[rows] + np.minimum(message_s - time_s[rows], 0.5))]
    commands = np.vstack([np.zeros(3), table[COMMAND].to_numpy()[rows]])
    windows = replace(
        LogWindows.from_recording(Recording(table), _WINDOW_S), change_s=change_s, commands=commands
    )
    return windows.subsample_windows(_MAX_WINDOWS)


def _compute_residuals(windows: LogWindows, timeout_s: float, delay_s: float, lag_s: float) -> Array:
    """Return the twist residuals under the least-squares gains, (window_count, 3), in m/s."""
    expiry_s = np.minimum(windows.change_s + timeout_s, np.r_[windows.change_s[1:], np.inf])
    pulses = replace(windows, change_s=np.column_stack([windows.change_s, expiry_s]).ravel())
    targets = np.stack([windows.commands, 0 * windows.commands], axis=1).reshape(-1, 3)
    response = pulses.apply_delay_and_lag(targets, delay_s, lag_s)
    gains = (response * windows.twists).sum(axis=0) / np.maximum(np.square(response).sum(axis=0), 1e-30)
    return (windows.twists - gains * response) * TWIST_AXIS_WEIGHTS * windows.commands.any(axis=0)


def _fit_pulses(windows: LogWindows, timeouts_s: Array) -> tuple[Array, Array]:
    """Return the best timeout within the range of `timeouts_s`, dead time and time constant, and the Jacobian."""
    from scipy.optimize import least_squares  # Most logs are read without SciPy.

    def compute_flat_residuals(values: Array) -> Array:
        return _compute_residuals(windows, *values).ravel()

    starts = [
        np.array([timeout_s, delay_s, lag_s])
        for timeout_s in np.sqrt(timeouts_s[1:] * timeouts_s[:-1])
        for delay_s, lag_s in ((0.04, 0.05), (0.1, 0.2), (0.25, 0.1), (0.45, 0.15), (0.7, 0.2), (0.3, 0.7))
    ]
    start = min(starts, key=lambda values: np.square(compute_flat_residuals(values)).sum())
    bounds = ([timeouts_s[0], 0, 0.002], [timeouts_s[-1], 3, 4])
    fit = least_squares(compute_flat_residuals, start, bounds=bounds, ftol=1e-5, max_nfev=30)
    return fit.x, fit.jac
