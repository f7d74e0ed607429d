"""Detect a robot that stops under reverse commands, as one without rear sensors may by design."""

import numpy as np
import pandas as pd

from eida.geometry import Array
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.segments import SegmentedTrajectory

_STALLED_FRACTION = 0.25  # Of the expected speed.
_MIN_SPEED = 0.02  # m/s
_MIN_STALL_S, _LONG_STALL_S = 0.4, 1.5
_DEAD_TIME_S = 1.0
_SETTLING_S = 1.0


def flag_blocked_reverse(table: pd.DataFrame, diagnostics: LogDiagnostics) -> None:
    """Flag the reversals that stall, unless forward commands of the same magnitude stall too."""
    trajectory, commands, is_usable = (
        SegmentedTrajectory(table),
        table["cmd_vx"].to_numpy(),
        ~table["flagged"].to_numpy(),
    )
    speeds = trajectory.compute_mean_rates(trajectory.increments * is_usable[:, None], 0.25, 0.25)[:, 0]
    recent_commands = trajectory.compute_window_means(commands[:, None], 0.5, 0)[:, 0]
    is_driving = is_usable & (recent_commands > 0) & (commands > 0) & (speeds > _MIN_SPEED)
    if trajectory.row_durations_s @ is_driving < 1 or not (commands < 0).any():
        return
    gain = float(np.median(speeds[is_driving] / recent_commands[is_driving]))
    # Past a speed limit, a larger command is not expected to go faster.
    expected_speeds = np.minimum(gain * np.abs(recent_commands), np.quantile(speeds[is_driving], 0.9))
    is_slow = is_usable & (np.abs(speeds) < _STALLED_FRACTION * expected_speeds)
    is_reversing = (
        is_usable
        & (commands < 0)
        & (recent_commands < 0)
        & (speeds < -np.maximum(0.5 * expected_speeds, _MIN_SPEED))
    )
    is_followed = is_reversing if trajectory.row_durations_s @ is_reversing > 1 else is_driving
    # Standing still under smaller commands than these is a dead zone.
    is_effective = np.abs(commands) >= 0.99 * np.quantile(np.abs(commands[is_followed]), 0.25)

    def count_stalls(sign: int) -> tuple[int, float]:
        stalls = _find_stalls(
            trajectory, sign * commands > 0, sign * speeds > _MIN_SPEED, is_slow & is_effective
        )
        run_count = (_sum_over_runs(trajectory, sign * commands > 0, is_effective) > _DEAD_TIME_S).sum()
        return int(stalls.sum()), stalls.sum() / max(run_count, 1)

    (stall_count, reverse_fraction), (_, forward_fraction) = count_stalls(-1), count_stalls(1)
    if (stall_count < 2 and reverse_fraction < 1) or reverse_fraction <= 3 * forward_fraction:
        return
    stalls = _find_stalls(trajectory, commands < 0, speeds < -_MIN_SPEED, is_slow)
    distances_m = _sum_over_runs(trajectory, commands < 0, -speeds * is_usable)
    distance_m = max(float(np.quantile(distances_m[stalls], 0.9)), 0)
    starts, ends = trajectory.find_runs(commands < 0)
    diagnostics.count_fault(
        "blocked_reverse_s", _sum_over_runs(trajectory, commands < 0, np.ones(len(table)))[stalls].sum()
    )
    # A reversal shorter than commanded, or than the blocking distance, may have been blocked too.
    is_short = distances_m < 0.9 * _sum_over_runs(trajectory, commands < 0, expected_speeds)
    is_blocked = np.zeros(len(table), bool)
    is_blocked[commands < 0] = np.repeat(
        stalls | is_short | (distances_m <= 1.25 * distance_m), ends - starts
    )
    diagnostics.add_note(f"Reverse is blocked: the robot stops after about {distance_m:.2f} m of reversing.")
    table["flagged"] |= trajectory.dilate_mask(is_blocked, 0, _SETTLING_S)


def _sum_over_runs(trajectory: SegmentedTrajectory, in_run: Array, rates: Array) -> Array:
    """Return the time integral of `rates`, (rows,), over each run of the rows `in_run`."""
    starts, ends = trajectory.find_runs(in_run)
    integral = np.r_[0, np.cumsum(rates * trajectory.row_durations_s)]
    return integral[ends] - integral[starts]


def _find_stalls(trajectory: SegmentedTrajectory, in_run: Array, is_moving: Array, is_slow: Array) -> Array:
    """Return for each run of commands in one direction whether the robot stalled in it, (runs,)."""
    starts, ends = trajectory.find_runs(in_run)
    run_starts = np.zeros(len(in_run), int)
    run_starts[in_run] = np.repeat(starts, ends - starts)
    moving_s = np.cumsum(is_moving * trajectory.row_durations_s)
    has_moved = moving_s - moving_s[run_starts] > 0.2
    is_due = in_run & (has_moved | (trajectory.clock_s - trajectory.clock_s[run_starts] > _DEAD_TIME_S))
    stall_s = trajectory.compute_run_durations_s(is_due & is_slow)
    # The speed passes through zero where the direction changes, so a brief stall counts only at a run's end.
    before_ends = np.maximum(np.searchsorted(trajectory.clock_s, trajectory.clock_s[ends - 1] - 0.3), starts)
    return (stall_s[before_ends] > _MIN_STALL_S) | (
        _sum_over_runs(trajectory, in_run, stall_s > _LONG_STALL_S) > 0
    )
