"""Resample the time series of one run into the rows of one table."""

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.geometry import Array
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.message_types import SCAN_TYPE
from eida.recordings.recording import COMMAND, POSE, TWIST
from eida.recordings.segments import find_time_gaps
from eida.recordings.streams import LogStreams, TimeSeries, find_topics_of_type

_FILL_PERIOD_S = 0.05
_TIME_TOLERANCE_S = 1e-4
_SETTLING_S = 1.0


def resample_streams(run: LogStreams, timeout_s: float | None, diagnostics: LogDiagnostics) -> pd.DataFrame:
    """Return a recording's columns, NaN where the log lacks one, and `odometry_yaw`, the odometry's heading.

    There is a row for each reading and each command change. Commands and twists use a zero-order hold, and the
    pose is interpolated.
    """
    source = run.reference or run.odometry
    if source is None or not len(source.time_s):
        has_scans = bool(find_topics_of_type(run.topics, SCAN_TYPE))
        hint = "Match its scans with --reference scans" if has_scans else "Record the odometry too"
        raise EidaError(f"{run.source}: it contains commands, but no odometry or pose. {hint}.")
    if not len(run.commands.time_s):
        raise EidaError(f"{run.source}: {run.commands.name} contains no finite command.")
    twist = (run.odometry or source).select_signals(TWIST).drop_incomplete_messages()
    pose = _drop_repeated_poses(source.select_signals(POSE).drop_incomplete_messages(), diagnostics)
    readings = [stream for stream in (pose, twist) if len(stream.time_s) > 1]
    command_s, commands, unknown_bounds_s = _build_command_schedule(
        run, timeout_s, source.time_s[-1], diagnostics
    )
    time_s = _build_row_times(readings, command_s, commands, run.is_sampled and not run.reference)
    if len(time_s) < 2:
        return pd.DataFrame()
    if command_s[0] > time_s[-1] or run.commands.time_s[-1] < time_s[0] - (time_s[-1] - time_s[0]):
        raise EidaError(
            f"{run.source}: the commands ({run.commands.name}) and the motion ({source.name}) do not overlap in "
            "time. Export both on one clock."
        )
    held_commands = np.vstack([np.zeros(3), commands])[np.searchsorted(command_s, time_s + _TIME_TOLERANCE_S)]
    columns = {"t": time_s, **dict(zip(COMMAND, held_commands.T, strict=True))}
    columns |= {name: _sample_and_hold(twist, name, time_s) for name in TWIST}
    columns |= {name: _interpolate_signal(pose, name, time_s) for name in POSE}
    odometry_yaw = (
        run.odometry.select_signals(["yaw"]).drop_incomplete_messages()
        if run.odometry and run.reference
        else None
    )
    flagged = np.searchsorted(unknown_bounds_s, time_s) % 2 == 1
    if source.flagged is not None:
        flagged |= np.interp(time_s, source.time_s, source.flagged) > 0
    last_reading_s = readings[0].time_s[np.searchsorted(readings[0].time_s, time_s + _TIME_TOLERANCE_S) - 1]
    return pd.DataFrame(
        {
            **columns,
            "group": run.group,
            "family": run.family,
            "flagged": flagged,
            "interpolated": np.abs(time_s - last_reading_s) > _TIME_TOLERANCE_S,
            "odometry_yaw": _interpolate_signal(odometry_yaw, "yaw", time_s) if odometry_yaw else np.nan,
        }
    )


def _drop_repeated_poses(pose: TimeSeries, diagnostics: LogDiagnostics) -> TimeSeries:
    """Drop the repeated poses that a logger writes between the updates of a slower pose source."""
    if len(pose.time_s) < 20:
        return pose
    is_changed = np.r_[True, np.diff(list(pose.values.values())).any(axis=0)]
    changes = np.flatnonzero(is_changed)
    if len(changes) < 10 or np.mean(np.diff(changes) > 1) < 0.2:
        return pose
    # A stationary robot repeats its pose too, so only the repeats just before a change are dropped.
    update_period_s = 1.25 * np.quantile(np.diff(pose.time_s[changes]), 0.75)
    next_change_s = np.r_[pose.time_s[changes], np.inf][np.cumsum(is_changed)]
    mask = is_changed | (next_change_s - pose.time_s > update_period_s)
    diagnostics.count_fault("held_poses", (~mask).sum())
    return pose.filter_messages(mask)


def _build_command_schedule(
    run: LogStreams, timeout_s: float | None, end_s: float, diagnostics: LogDiagnostics
) -> tuple[Array, Array, Array]:
    """Return the command times, the commands, and the alternating starts and ends of unknown intervals."""
    stream, time_s = run.commands, run.commands.time_s
    zeros = np.zeros(len(time_s))
    commands = (
        pd.DataFrame({name: stream.values.get(name, zeros) for name in TWIST}).ffill().fillna(0).to_numpy()
    )
    intervals_s = np.diff(time_s, append=max(end_s, time_s[-1]))
    is_moving = commands.any(axis=1)
    if run.is_sampled:
        return time_s, commands, np.zeros(0)
    if timeout_s is not None:
        expired = np.flatnonzero(is_moving & (intervals_s > timeout_s + _TIME_TOLERANCE_S))
        diagnostics.count_fault("lapsed_commands_s", (intervals_s[expired] - timeout_s).sum())
        stops_s = time_s[expired] + timeout_s
        return (
            np.insert(time_s, expired + 1, stops_s),
            np.insert(commands, expired + 1, 0, axis=0),
            np.zeros(0),
        )
    # A publisher that repeats commands expects a timeout, but the log does not show its length.
    is_streamed = is_moving[1:].any() and np.mean(~np.diff(commands, axis=0).any(axis=1)[is_moving[1:]]) > 0.5
    max_interval_s = max(0.5, 4 * float(np.median(intervals_s)))
    is_paused = is_moving & (intervals_s > max_interval_s) & is_streamed
    diagnostics.count_fault("silent_commands_s", intervals_s[is_paused].sum())
    spans = np.column_stack([time_s + max_interval_s / 2, time_s + intervals_s + _SETTLING_S])[is_paused]
    return time_s, commands, np.maximum.accumulate(spans.ravel())


def _build_row_times(
    readings: list[TimeSeries], command_s: Array, commands: Array, is_sampled: bool
) -> Array:
    if not readings:
        return np.zeros(0)
    changes_s = command_s if is_sampled else command_s[np.diff(commands, axis=0, prepend=0).any(axis=1)]
    parts = [*(stream.time_s for stream in readings), changes_s]
    for stream in [] if is_sampled else readings[:1]:
        # Evenly spaced filler rows distinguish a slow sensor's period from a gap in the log.
        intervals_s = np.diff(stream.time_s)
        fill_counts = (
            np.where(find_time_gaps(stream.time_s), 0, np.ceil(intervals_s / _FILL_PERIOD_S - 0.5) - 1)
            .clip(0)
            .astype(int)
        )
        interval_indices = np.repeat(np.arange(len(fill_counts)), fill_counts)
        fill_indices = (
            np.arange(len(interval_indices))
            - np.repeat(np.cumsum(fill_counts) - fill_counts, fill_counts)
            + 1
        )
        parts.append(
            stream.time_s[interval_indices]
            + intervals_s[interval_indices] * fill_indices / (fill_counts[interval_indices] + 1)
        )
    time_s = np.unique(np.concatenate(parts))
    for stream in readings:
        previous_indices = np.searchsorted(stream.time_s, time_s, side="right") - 1
        is_in_gap = np.r_[find_time_gaps(stream.time_s), True][previous_indices] & (
            time_s != stream.time_s[previous_indices]
        )
        time_s = time_s[~is_in_gap]
    return time_s[np.diff(time_s, prepend=-np.inf) > _TIME_TOLERANCE_S]


def _sample_and_hold(stream: TimeSeries, name: str, time_s: Array) -> Array | float:
    if name not in stream.values or len(stream.time_s) < 2:
        return np.nan
    return stream.values[name][np.searchsorted(stream.time_s, time_s + _TIME_TOLERANCE_S) - 1]


def _interpolate_signal(stream: TimeSeries, name: str, time_s: Array) -> Array | float:
    if name not in stream.values or len(stream.time_s) < 2:
        return np.nan
    values = stream.values[name]
    return np.interp(time_s, stream.time_s, _unwrap_yaw(values) if name == "yaw" else values)


def _unwrap_yaw(yaw: Array) -> Array:
    """Unwrap `yaw` in degrees or radians. The unit is determined later; a wrap is nearly a full turn in both."""
    if np.abs(np.diff(yaw)).max() > 300:
        return np.unwrap(yaw, period=360)
    return np.unwrap(yaw) if np.abs(yaw).max() < 2 * np.pi + 0.01 else yaw
