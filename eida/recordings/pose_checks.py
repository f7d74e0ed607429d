"""Checks of a log's pose: heading convention, jumps, and dead reckoning where it is missing."""

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.geometry import Array, integrate_twist
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.recording import COMMAND, POSE, TWIST
from eida.recordings.segments import SegmentedTrajectory

_DEGREE = np.pi / 180
_MAX_YAW_RATE = 6.0  # rad/s
_MAX_SPEED = 60.0  # m/s
_MAX_HEADING_OFFSET = np.radians(20)
_MIN_JUMP_SIZES = np.array([0.05, 0.05, 0.1])  # m, m, rad


def normalize_heading(table: pd.DataFrame, is_reference: bool, diagnostics: LogDiagnostics) -> None:
    """Convert yaw to the direction of the body's x axis, counter-clockwise in rad, judged by the path."""
    yaw, trajectory = table["yaw"].to_numpy(), SegmentedTrajectory(table)
    if np.isnan(yaw).all():
        return
    displacements = (
        np.nan_to_num(np.diff(table[POSE].to_numpy(), axis=0, prepend=np.nan))
        * trajectory.is_contiguous[:, None]
    )
    twists_world = trajectory.compute_mean_rates(displacements, 0.25, 0.25)
    commanded = trajectory.compute_window_means(table[COMMAND[:2]].to_numpy(), 0.5, 0) @ [1, 1j]
    heading_samples = (twists_world[:, :2] @ [1, 1j]) * np.exp(-1j * np.angle(commanded)) * (commanded != 0)
    # Clip the magnitudes, so that one pose jump cannot dominate.
    magnitudes = np.abs(heading_samples)
    heading_samples *= np.minimum(1, np.quantile(magnitudes, 0.95) / np.maximum(magnitudes, 1e-12))

    def compute_agreement(scale: float) -> complex:
        return complex(
            np.nansum(heading_samples * np.exp(-1j * scale * yaw)) / max(np.abs(heading_samples).sum(), 1e-9)
        )

    yaw_rates = np.abs(twists_world[:, 2])
    is_too_fast = np.nanmax(np.abs(yaw)) > 2 * np.pi and np.quantile(yaw_rates, 0.95) > _MAX_YAW_RATE
    default_scale = _DEGREE if is_too_fast else 1.0
    best_scale = max((1.0, _DEGREE, -1.0, -_DEGREE), key=lambda scale: abs(compute_agreement(scale)))
    scale = (
        best_scale
        if abs(compute_agreement(best_scale)) > max(abs(compute_agreement(default_scale)) + 0.2, 0.8)
        else default_scale
    )
    diagnostics.count_fault("yaw_in_degrees", abs(scale) == _DEGREE)
    diagnostics.count_fault("yaw_clockwise", scale < 0)
    # An offset of 180° more often means an inverted command, unless the pose is an external reference.
    offset = float(np.angle(compute_agreement(scale)))
    is_reversed = abs(offset) > np.pi - _MAX_HEADING_OFFSET and not (
        is_reference and (table["vx"] * table["cmd_vx"]).sum() > 0
    )
    if abs(compute_agreement(scale)) > 0.8 and abs(offset) > _MAX_HEADING_OFFSET and not is_reversed:
        text = (
            f"The pose's x axis is rotated by {-np.degrees(offset):+.0f} degrees from the robot's, and "
            "was aligned with it."
        )
        diagnostics.add_note(text, "askew_pose")
        table["yaw"] = scale * yaw + offset
    elif scale != 1:
        table["yaw"] = scale * yaw


def flag_jumps(table: pd.DataFrame, source: str, diagnostics: LogDiagnostics) -> None:
    """Flag the steps of a pose that was reset or relocalized."""
    trajectory = SegmentedTrajectory(table)
    reading_rows = np.flatnonzero(~table["interpolated"].to_numpy() | ~trajectory.is_contiguous)
    steps = np.diff(np.cumsum(trajectory.increments, axis=0)[reading_rows], axis=0)
    steps_s = np.diff(trajectory.clock_s[reading_rows])[:, None]
    if len(steps) < 10:
        return
    median_rates = compute_running_median(steps / steps_s)
    if (high_speed := np.quantile(np.hypot(*median_rates.T[:2]), 0.9)) > _MAX_SPEED:
        raise EidaError(
            f"{source}: x and y imply a frequent speed of {high_speed:.0f} m/s. Give metres and seconds."
        )
    deviations = np.abs(steps - median_rates * steps_s)
    max_rates = np.quantile(np.abs(median_rates), 0.99, axis=0)
    max_rates[:2] = max_rates[:2].max()
    thresholds = np.maximum(
        2 * max_rates * np.maximum(steps_s, 0.1), 8 * np.quantile(deviations, 0.9, axis=0)
    )
    jumps = np.flatnonzero((deviations > np.maximum(thresholds, _MIN_JUMP_SIZES)).any(axis=1))
    diagnostics.count_fault("pose_jumps", int((np.diff(jumps, prepend=-2) > 1).sum()))
    edges = np.zeros(len(table) + 1, int)
    np.add.at(edges, reading_rows[jumps], 1)
    np.add.at(edges, reading_rows[jumps + 1] + 1, -1)
    table["flagged"] |= np.cumsum(edges[:-1]) > 0


def integrate_twists(table: pd.DataFrame) -> None:
    """Fill in a missing pose by dead reckoning. An axis without a twist is treated as zero."""
    trajectory, twists = SegmentedTrajectory(table), table[TWIST].to_numpy(copy=True)
    # Readings are instantaneous, so integrate with the trapezoidal rule, not a zero-order hold.
    is_reading = ~table["interpolated"].to_numpy() | ~trajectory.is_contiguous
    twists = np.column_stack(
        [
            np.interp(trajectory.clock_s, trajectory.clock_s[is_reading], column[is_reading])
            for column in twists.T
        ]
    )
    displacements = np.nan_to_num(twists + np.roll(twists, 1, axis=0)) / 2 * trajectory.time_steps_s[:, None]
    if table["yaw"].notna().any():
        displacements[:, 2] = trajectory.increments[:, 2]
    steps = integrate_twist(displacements, 1.0)
    yaw = np.cumsum(steps[:, 2])
    position = np.cumsum((steps[:, 0] + 1j * steps[:, 1]) * np.exp(1j * (yaw - steps[:, 2])))
    table[POSE] = np.column_stack([position.real, position.imag, yaw])


def compute_running_median(values: Array, width: int = 7) -> Array:
    """Return the centred running median along the rows of `values`, (row_count, k)."""
    return pd.DataFrame(values).rolling(width, center=True, min_periods=1).median().to_numpy()
