"""Synchronise a run's time series on the log clock, the only one that unstamped commands have."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.geometry import Array
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.recording import POSE
from eida.recordings.streams import LogStreams, TimeSeries

_OFFSET_WINDOW_S = 10.0
_MAX_CLOCK_OFFSET_S = 0.5
_MAX_CLOCK_RATE_ERROR = 0.02
_STEP_S = 0.02
_TRANSPORT_LATENCY_S = 0.05


def remove_jitter(logged_s: Array, stamps_s: Array | None) -> Array:
    """Return times on the log clock with the spacing of `stamps_s`, which has no network jitter."""
    if stamps_s is None or not _has_valid_stamps(stamps_s):
        return logged_s
    window = int(_OFFSET_WINDOW_S * len(logged_s) / max(np.ptp(logged_s), _OFFSET_WINDOW_S)) | 1
    # A running median follows a clock that drifts or jumps.
    offsets = pd.Series(logged_s - stamps_s).rolling(window, center=True, min_periods=1).median().to_numpy()
    times = stamps_s + offsets
    return np.maximum.accumulate(np.where(np.abs(times - logged_s) < _OFFSET_WINDOW_S / 4, times, logged_s))


def compute_scan_latency(
    logged_s: Array, stamps_s: Array, sweep_s: float, odometry: TimeSeries | None
) -> float:
    """Return the time from a scan's first beam until it was logged, in s.

    The stamps show it if they are on the log's clock or the odometry's. Otherwise it is one sweep.
    """
    if not _has_valid_stamps(stamps_s):
        return sweep_s
    latency_s = float(np.median(logged_s - stamps_s))
    if -_TRANSPORT_LATENCY_S < latency_s < sweep_s + _TRANSPORT_LATENCY_S:
        return latency_s
    if odometry and odometry.stamps_s is not None and _has_valid_stamps(odometry.stamps_s):
        latency_s = float(np.median(np.interp(logged_s, odometry.time_s, odometry.stamps_s) - stamps_s))
        if -_TRANSPORT_LATENCY_S < latency_s < sweep_s + _MAX_CLOCK_OFFSET_S:
            return latency_s
    return sweep_s


def synchronize_streams(run: LogStreams, diagnostics: LogDiagnostics) -> LogStreams:
    commands, odometry, reference = run.commands, run.odometry, run.reference
    clock_source = next(
        (series for series in (odometry, reference) if series and _has_different_clock_rate(series)), None
    )
    if clock_source:
        diagnostics.count_fault("simulated_time")

    def synchronize_stream(stream: TimeSeries, use_stamps: bool = True) -> TimeSeries:
        time_s = _convert_to_stamp_clock(clock_source, stream.time_s) if clock_source else stream.time_s
        if use_stamps and stream.stamps_s is not None and _has_valid_stamps(stream.stamps_s):
            if abs(offset_s := float(np.median(stream.stamps_s - time_s))) > _MAX_CLOCK_OFFSET_S:
                text = (
                    f"The stamps of {stream.name} are offset by {offset_s:+.1f} s from the log clock. The log "
                    "clock is used."
                )
                diagnostics.add_note(text, "other_clock")
            time_s = remove_jitter(time_s, stream.stamps_s)
        return replace(stream, time_s=time_s)

    return replace(
        run,
        commands=synchronize_stream(commands, use_stamps=False),
        odometry=odometry and synchronize_stream(odometry),
        reference=reference and synchronize_stream(reference),
    )


def compute_overlap_s(first: Array, second: Array) -> float:
    return float(min(first[-1], second[-1]) - max(first[0], second[0]))


def align_trajectory(trajectory: TimeSeries, run: LogStreams, diagnostics: LogDiagnostics) -> TimeSeries:
    """Shift a trajectory from another file onto the run's clock, by cross-correlation with the odometry."""
    shift_s = _estimate_time_shift(trajectory, run.odometry) if run.odometry else None
    if shift_s is None and compute_overlap_s(trajectory.time_s, run.commands.time_s) <= 0:
        raise EidaError(
            f"{trajectory.name}: its times do not overlap those of {run.source}, and it does not "
            "correlate with any odometry there. Export it on the log's clock."
        )
    if not shift_s:
        return trajectory
    text = (
        f"{trajectory.name} is offset by {-shift_s:+.2f} s from the log clock, judged by the "
        "odometry, and was shifted onto it."
    )
    diagnostics.add_note(text, "other_clock")
    return replace(trajectory, time_s=trajectory.time_s + shift_s)


def _has_valid_stamps(stamps_s: Array) -> bool:
    """Return whether the stamps are set, with enough resolution to distinguish messages."""
    return len(stamps_s) > 2 and bool(np.isfinite(stamps_s).all() and np.mean(np.diff(stamps_s) > 0) > 0.9)


def _has_different_clock_rate(stream: TimeSeries) -> bool:
    if stream.stamps_s is None or not _has_valid_stamps(stream.stamps_s) or np.ptp(stream.time_s) < 5:
        return False
    sample_indices = np.linspace(0, len(stream.time_s) - 1, 8).astype(int)
    clock_rates = np.diff(stream.stamps_s[sample_indices]) / np.maximum(
        np.diff(stream.time_s[sample_indices]), 1e-9
    )
    return bool(clock_rates.min() > 0 and abs(np.median(clock_rates) - 1) > _MAX_CLOCK_RATE_ERROR)


def _convert_to_stamp_clock(clock_source: TimeSeries, time_s: Array) -> Array:
    """Map log times to the stamp clock of `clock_source`, extrapolating at the log clock's rate."""
    assert clock_source.stamps_s is not None
    extrapolated_s = time_s - np.clip(time_s, clock_source.time_s[0], clock_source.time_s[-1])
    return (
        np.interp(time_s, clock_source.time_s, np.maximum.accumulate(clock_source.stamps_s)) + extrapolated_s
    )


def _estimate_time_shift(trajectory: TimeSeries, odometry: TimeSeries) -> float | None:
    """Return the time shift of `trajectory` that best matches the odometry's speeds; None if none matches."""
    trajectory_rates, odometry_rates = _compute_speed_profile(trajectory), _compute_speed_profile(odometry)
    if trajectory_rates is None or odometry_rates is None:
        return None
    fft_size = len(odometry_rates[0]) + len(trajectory_rates[0])

    def cross_correlate(first: Array, second: Array) -> Array:
        return np.fft.irfft(np.fft.rfft(first, fft_size) * np.fft.rfft(second, fft_size).conj(), fft_size)

    odometry_ones, trajectory_ones = np.ones(len(odometry_rates[0])), np.ones(len(trajectory_rates[0]))
    counts = np.maximum(cross_correlate(odometry_ones, trajectory_ones), 1)
    odometry_sums, trajectory_sums = (
        cross_correlate(odometry_rates, trajectory_ones),
        cross_correlate(odometry_ones, trajectory_rates),
    )
    covariance = (
        cross_correlate(odometry_rates, trajectory_rates) - odometry_sums * trajectory_sums / counts
    ).sum(axis=0)
    odometry_variance = (cross_correlate(odometry_rates**2, trajectory_ones) - odometry_sums**2 / counts).sum(
        axis=0
    )
    trajectory_variance = (
        cross_correlate(odometry_ones, trajectory_rates**2) - trajectory_sums**2 / counts
    ).sum(axis=0)
    correlation = covariance / np.sqrt(np.maximum(odometry_variance * trajectory_variance, 1e-6))
    correlation[counts < 0.5 * min(len(odometry_rates[0]), len(trajectory_rates[0]))] = 0
    steps = np.arange(fft_size)
    shifts_s = (
        odometry.time_s[0]
        - trajectory.time_s[0]
        + _STEP_S * np.where(steps < len(odometry_rates[0]), steps, steps - fft_size)
    )
    if correlation.max() < 0.7:
        return None
    # Periodic motion matches at several shifts. Prefer zero among them.
    unshifted = correlation[np.abs(shifts_s) < 2 * _STEP_S]
    return (
        0.0 if unshifted.max(initial=0) > correlation.max() - 1e-3 else float(shifts_s[correlation.argmax()])
    )


def _compute_speed_profile(stream: TimeSeries) -> Array | None:
    """Return the frame-independent speed and yaw rate over 0.4 s, every `_STEP_S`, (2, step_count)."""
    names = POSE if stream.has_signals(*POSE) else ["vx", "wz"]
    if not stream.has_signals(*names):
        return None
    columns = np.array([stream.values[name] for name in names])
    is_finite = np.isfinite(columns).all(axis=0)
    time_s, columns = stream.time_s[is_finite], columns[:, is_finite]
    if names == POSE:
        columns[2] = np.unwrap(columns[2])
    else:
        columns = np.cumsum(columns * np.gradient(time_s), axis=1)
    grid = np.arange(stream.time_s[0], stream.time_s[-1], _STEP_S)
    displacements = np.array(
        [np.interp(grid + 0.2, time_s, column) - np.interp(grid - 0.2, time_s, column) for column in columns]
    )
    return (
        np.array([np.linalg.norm(displacements[:-1], axis=0), displacements[-1]]) / 0.4 if len(grid) else None
    )
