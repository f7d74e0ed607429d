"""Checks that the logged commands are what moved the robot."""

from itertools import product

import numpy as np
import pandas as pd

from eida.geometry import Array
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.recording import COMMAND
from eida.recordings.segments import SegmentedTrajectory
from eida.recordings.windows import TWIST_AXIS_WEIGHTS

_STANDSTILL_SPEED = 0.02  # m/s
# Upper bounds on a robot's dead time, and on its time constant when it coasts.
_MAX_DEAD_TIME_S, _MAX_TIME_CONSTANT_S = 1.0, 2.0
_MAX_OUTLIER_DURATION_S = 0.5
_MAX_SI_COMMAND = 25.0  # No command in SI units is this large.


def remove_stray_commands(table: pd.DataFrame, diagnostics: LogDiagnostics) -> None:
    """Replace outlier commands by their predecessors, and flag the next rows: the response is unknown."""
    trajectory, commands = SegmentedTrajectory(table), table[COMMAND].to_numpy()
    magnitudes = np.abs(commands)
    if not magnitudes.any():
        return
    overall_level = np.quantile(magnitudes.max(axis=1)[magnitudes.any(axis=1)], 0.9)
    is_outlier = np.zeros(commands.shape, bool)
    for axis, magnitude in enumerate(magnitudes.T):
        typical_level = (
            np.quantile(magnitude[magnitude > 0], 0.9)
            if trajectory.row_durations_s @ (magnitude > 0) > 2
            else overall_level
        )
        is_outlier[:, axis] = magnitude > max(10 * typical_level, _MAX_SI_COMMAND)
        is_large = (magnitude > 3 * typical_level) & ~is_outlier[:, axis]
        sustained_level = magnitude[
            trajectory.compute_run_durations_s(is_large) > _MAX_OUTLIER_DURATION_S
        ].max(initial=typical_level)
        is_outlier[:, axis] |= magnitude > max(3 * sustained_level, overall_level)
    if (rows := is_outlier.sum(axis=1) > 0).any():
        diagnostics.count_fault("stray_commands", len(trajectory.find_runs(rows)[0]))
        table[COMMAND] = pd.DataFrame(commands, table.index).mask(is_outlier).ffill().fillna(0).to_numpy()
        table["flagged"] |= trajectory.dilate_mask(rows, 0, 1.5)


def flag_command_mismatches(
    table: pd.DataFrame, diagnostics: LogDiagnostics, is_car_like: bool = False
) -> None:
    """Flag motion without a command, and standstill under a command that moves the robot at other times."""
    trajectory, commands, flagged = (
        SegmentedTrajectory(table),
        table[COMMAND].to_numpy(),
        table["flagged"].to_numpy(),
    )
    if is_car_like:  # Steering alone is not expected to move it.
        commands = commands * [1, 1, 0]
    twists = (
        trajectory.compute_mean_rates(trajectory.increments * ~flagged[:, None], 0.25, 0.25)
        * TWIST_AXIS_WEIGHTS
    )
    speeds = np.linalg.norm(twists, axis=1)
    axis_ranges = np.quantile(np.abs(commands), 0.99, axis=0)
    # Normalise each axis by its own range, because commands may be in any unit.
    fractions = commands / np.maximum(axis_ranges, 0.1 * axis_ranges.max() + 1e-12)
    is_idle, normalized_commands = (
        np.abs(fractions).max(axis=1) < 0.02,
        trajectory.compute_window_means(fractions, 0.5, 0.25),
    )
    if is_idle.all():
        return
    high_speed = np.quantile(speeds[~is_idle], 0.9)
    is_at_rest = is_idle & ~trajectory.dilate_mask(~is_idle, 0.25, 3 * _MAX_DEAD_TIME_S)
    noise = min(3 * np.quantile(speeds[is_at_rest], 0.25), 0.5 * high_speed) if is_at_rest.any() else 0
    is_uncommanded = (
        _find_uncommanded_motion(
            trajectory, speeds, is_idle, max(0.15 * high_speed, 1.5 * noise, _STANDSTILL_SPEED)
        )
        & ~flagged
    )
    is_still = speeds < max(0.05 * high_speed, noise)
    is_effective = _find_effective_commands(normalized_commands, twists, ~is_idle & ~is_still) & (
        high_speed > _STANDSTILL_SPEED
    )
    is_ignored = (
        trajectory.compute_run_durations_s(is_still & is_effective & ~flagged) > 1.5 * _MAX_DEAD_TIME_S
    )
    diagnostics.count_fault("uncommanded_motion_s", trajectory.row_durations_s[is_uncommanded].sum())
    diagnostics.count_fault("ignored_commands_s", trajectory.row_durations_s[is_ignored].sum())
    # Small commands in the same standstill were ignored for the same reason, not by a dead zone.
    standstills = np.cumsum(~is_still | ~trajectory.is_contiguous)
    is_ignored |= is_still & ~is_idle & np.isin(standstills, standstills[is_ignored])
    table["flagged"] = (
        flagged
        | trajectory.dilate_mask(is_uncommanded, 1.0, 1.0)
        | trajectory.dilate_mask(is_ignored, 0.75, 1.0)
    )


def _find_effective_commands(normalized_commands: Array, twists: Array, is_moving: Array) -> Array:
    """Return a mask of the rows whose command is large enough to move the robot, judged by its motion.

    Each axis and direction has its own threshold, as it may have its own dead zone.

    Args:
        normalized_commands: Commands as fractions of their axis's range, (rows, 3).
        twists: Measured twists, with the yaw rate weighted as a speed, (rows, 3).
    """
    is_effective = np.zeros(len(normalized_commands), bool)
    if not is_moving.any():
        return is_effective
    overall_level = np.quantile(np.abs(normalized_commands[is_moving]).max(axis=1), 0.2)
    is_prominent = np.abs(twists) > 0.3 * np.linalg.norm(twists, axis=1, keepdims=True)
    for axis, sign in product(range(3), (1, -1)):
        signed_commands = sign * normalized_commands[:, axis]
        followed_commands = signed_commands[is_moving & is_prominent[:, axis] & (signed_commands > 0.02)]
        threshold = (
            max(overall_level, np.quantile(followed_commands, 0.2))
            if len(followed_commands)
            else overall_level
        )
        is_effective |= signed_commands >= 0.99 * threshold
    return is_effective


def _find_uncommanded_motion(
    trajectory: SegmentedTrajectory, speeds: Array, is_idle: Array, speed_threshold: float
) -> Array:
    """Return a mask of the rows without a command whose speed exceeds what coasting explains."""
    is_uncommanded = np.zeros(len(is_idle), bool)
    for start, end in zip(*trajectory.find_runs(is_idle), strict=True):
        elapsed_s = trajectory.clock_s[start:end] - trajectory.clock_s[start]
        # A log may begin while the robot coasts, but not for long.
        initial_speed = speeds[start:end][
            elapsed_s <= _MAX_DEAD_TIME_S * trajectory.is_contiguous[start]
        ].max()
        coasting_speeds = initial_speed * np.exp(
            -np.maximum(elapsed_s - _MAX_DEAD_TIME_S, 0) / _MAX_TIME_CONSTANT_S
        )
        running_minimum = np.minimum.accumulate(
            np.where(elapsed_s > _MAX_DEAD_TIME_S, speeds[start:end], np.inf)
        )
        is_uncommanded[start:end] = speeds[start:end] > speed_threshold + np.minimum(
            coasting_speeds, running_minimum
        )
    return trajectory.compute_run_durations_s(is_uncommanded) > 0.2
