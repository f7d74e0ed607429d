"""Detect a pose that is the integral of the commands, even where rounding hides that in single readings."""

import numpy as np
import pandas as pd

from eida.geometry import Array
from eida.recordings.recording import POSE, Recording
from eida.recordings.windows import LogWindows, is_significant

_MAX_WINDOWS = 1200
_GAIN_TOLERANCE = 0.01
_COARSE_RESOLUTION = 0.004  # m or rad
_MAX_UNEXPLAINED_FRACTION = 0.15
# An echo may be published late, and is up to one period early if it integrates the newest command.
_LATENCIES_S = np.arange(-0.12, 0.5, 0.02)
_NO_LAG_S, _LAGS_S = 0.001, (0.03, 0.08, 0.2)


def find_integrated_axes(table: pd.DataFrame) -> list[int]:
    """Return the axes that follow their commands with unit gain and no lag, which no physical robot does."""
    windows = LogWindows.from_recording(Recording(table)).subsample_windows(_MAX_WINDOWS)
    if len(windows.twists) < 20:
        return []
    return [
        axis
        for axis, columns in enumerate((POSE[:2], POSE[:2], POSE[2:]))
        if _is_integrated(
            windows, axis, _is_coarsely_rounded(table[columns][~table["interpolated"]].to_numpy())
        )
    ]


def _is_coarsely_rounded(readings: Array) -> bool:
    steps = np.abs(np.diff(readings, axis=0))
    return bool(np.min(steps[steps > 1e-6], initial=np.inf) > _COARSE_RESOLUTION)


def _is_integrated(windows: LogWindows, axis: int, is_rounded: bool) -> bool:
    commands, measured = windows.commands[:, [axis]], windows.twists[:, axis]

    def compute_costs(latency_s: float, lag_s: float) -> Array:
        return np.square(measured - windows.apply_delay_and_lag(commands, latency_s, lag_s)[:, 0])

    def find_latency(lag_s: float, latencies_s: Array) -> float:
        best_s = min(latencies_s, key=lambda latency_s: compute_costs(latency_s, lag_s).sum())
        nearby_s = np.maximum(best_s + np.linspace(-0.01, 0.01, 5), latencies_s[0])
        return float(min(nearby_s, key=lambda latency_s: compute_costs(latency_s, lag_s).sum()))

    if not commands.any() or compute_costs(0.1, 0.1).sum() >= 0.5 * measured @ measured:
        return False
    echo = windows.apply_delay_and_lag(commands, find_latency(_NO_LAG_S, _LATENCIES_S), _NO_LAG_S)[:, 0]
    costs, energy = np.square(measured - echo), echo @ echo
    if (
        abs(measured @ echo - energy) > _GAIN_TOLERANCE * energy
        or costs.sum() > _MAX_UNEXPLAINED_FRACTION * energy
    ):
        return False
    causal_s = _LATENCIES_S[_LATENCIES_S > -1e-9]
    minimal_lag_costs, short_lag_costs, long_lag_costs = (
        compute_costs(find_latency(lag_s, causal_s), lag_s) for lag_s in _LAGS_S
    )
    if is_rounded:  # Rounding hides a short time constant, so the echo need only fit best.
        is_lag_free = costs.sum() < short_lag_costs.sum()
    else:
        is_lag_free = costs.sum() < 1.1 * minimal_lag_costs.sum() and is_significant(
            short_lag_costs - costs, windows.spans_s[0], 2.0
        )
    return bool(
        is_lag_free and is_significant(long_lag_costs - costs, windows.spans_s[0], 1.0 if is_rounded else 2.0)
    )
