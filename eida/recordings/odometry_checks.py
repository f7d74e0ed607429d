"""Checks of the robot's own velocity estimate, against its commands and its pose."""

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.geometry import Array
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.pose_checks import compute_running_median
from eida.recordings.recording import COMMAND, TWIST
from eida.recordings.segments import SegmentedTrajectory

_MIN_ECHO_FRACTION = 0.8
_MAX_ECHO_LATENCY_S = 1.0
_STANDSTILL_SPEED = 0.01  # m/s or rad/s
_MIN_SPIKE_MAGNITUDE = 0.5
_DIFFERENCE_INTERVAL_S = 0.1


def remove_spikes(table: pd.DataFrame, diagnostics: LogDiagnostics) -> None:
    """Replace isolated twist outliers, far beyond any sustained velocity, by the running median."""
    twists = table[TWIST].to_numpy(copy=True)
    is_new_reading = (np.diff(np.nan_to_num(twists), axis=0, prepend=np.inf) != 0).any(axis=1) | ~table[
        "interpolated"
    ].to_numpy()
    medians = compute_running_median(twists[is_new_reading])
    deviations = np.nan_to_num(np.abs(twists[is_new_reading] - medians))
    thresholds = np.maximum(
        2 * np.nan_to_num(np.abs(medians)).max(axis=0), 8 * np.quantile(deviations, 0.9, axis=0)
    )
    spikes = deviations > np.maximum(thresholds, _MIN_SPIKE_MAGNITUDE)
    diagnostics.count_fault("twist_spikes", spikes.any(axis=1).sum())
    if spikes.any():
        table[TWIST] = np.where(spikes, medians, twists[is_new_reading])[np.cumsum(is_new_reading) - 1]


def find_echoed_axes(table: pd.DataFrame) -> list[int]:
    """Return the axes whose reported velocity is nearly always an exact copy of a recent command."""
    clock_s, echoed_axes = SegmentedTrajectory(table).clock_s, []
    for axis in range(3):
        commands, twists = table[COMMAND[axis]].to_numpy(), table[TWIST[axis]].to_numpy()
        moving = np.flatnonzero(np.abs(twists) > 1e-6)
        moving = moving[:: len(moving) // 500 + 1]
        start_rows = np.maximum(np.searchsorted(clock_s, clock_s[moving] - _MAX_ECHO_LATENCY_S) - 1, 0)
        is_copy = [
            np.abs(commands[start_row : row + 3] / twists[row] - 1).min() < 1e-5
            for start_row, row in zip(start_rows, moving, strict=True)
        ]
        if len(is_copy) >= 10 and np.mean(is_copy) > _MIN_ECHO_FRACTION:
            echoed_axes.append(axis)
    return echoed_axes


def is_speed_unsigned(table: pd.DataFrame) -> bool:
    """Return whether `vx` is a magnitude: never negative, and clearly positive under reverse commands."""
    commands, speeds = table["cmd_vx"], table["vx"]
    is_reversing = commands < -0.2 * commands.abs().max()
    forward_speeds = speeds[commands > 0.2 * commands.abs().max()]
    return bool(
        speeds.min() >= 0
        and is_reversing.sum() >= 10
        and speeds[is_reversing].median() > 0.3 * forward_speeds.median()
    )


def is_pose_integrated_twist(table: pd.DataFrame, axis: int, is_reference: bool) -> bool:
    """Return whether the pose is the integral of the reported twist on `axis`.

    A reference pose counts only if it matches too exactly to be a measurement, as a map frame that only offsets
    the odometry does.
    """
    trajectory, is_usable = SegmentedTrajectory(table), ~table["flagged"].to_numpy()
    pose_twists, twists = (
        trajectory.compute_mean_twists(0.25, 0.25)[is_usable, axis],
        table[[TWIST[axis]]].to_numpy(),
    )
    for shift_s in np.arange(-0.2, 0.21, 0.025):
        reported = trajectory.compute_window_means(twists, 0.25 + shift_s, 0.25 - shift_s)[is_usable, 0]
        residuals, moving = np.abs(pose_twists - reported), reported != 0
        if (
            moving.any()
            and np.median(residuals[moving] / np.abs(reported[moving])) < 0.002
            and residuals.sum() < 0.1 * np.abs(reported).sum()
        ) or (not is_reference and residuals.sum() < 0.03 * np.abs(reported).sum()):
            return True
    return False


def convert_to_body_frame(table: pd.DataFrame, diagnostics: LogDiagnostics) -> None:
    """Rotate a world-frame velocity into the body frame. The pose reveals the frame, or else the commands."""
    yaw = table["odometry_yaw"].fillna(table["yaw"]).to_numpy()
    reported = table["vx"].to_numpy() + 1j * table["vy"].to_numpy()
    if np.isnan(reported * yaw).all():
        return
    trajectory, is_usable = SegmentedTrajectory(table), ~table["flagged"].to_numpy()
    has_path = table["x"].notna().any()
    observed_twists = (
        trajectory.compute_mean_twists(0.25, 0.25)
        if has_path
        else trajectory.compute_window_means(table[COMMAND].to_numpy(), 0.5, 0)
    )
    is_usable &= ~trajectory.dilate_mask(~is_usable, 0.25, 0.25)
    observed = (observed_twists[:, 0] + 1j * observed_twists[:, 1])[is_usable]

    def compute_residual_cost(velocity: Array) -> float:
        """Return the squared error against the observed velocity under the best non-negative gain."""
        components = np.column_stack([velocity.real, velocity.imag])
        smoothed = (trajectory.compute_window_means(components, 0.25, 0.25) @ [1, 1j])[is_usable]
        gain = max(np.vdot(smoothed, observed).real, 0) / max(np.vdot(smoothed, smoothed).real, 1e-12)
        return float(np.square(np.abs(observed - gain * smoothed)).sum())

    rotated = reported * np.exp(-1j * yaw)
    if compute_residual_cost(rotated) < 0.6 * compute_residual_cost(reported):
        diagnostics.count_fault("world_frame_twist")
        table["vx"], table["vy"] = rotated.real, rotated.imag


def compare_with_pose(
    table: pd.DataFrame, axes: list[int], source: str, diagnostics: LogDiagnostics
) -> list[int]:
    """Return the `axes` whose reported twist is uncorrelated with the pose, or off by a factor of 10 or more.

    A yaw rate in degrees is converted. A pose in the wrong unit raises `EidaError`.
    """
    trajectory = SegmentedTrajectory(table)
    is_usable = ~trajectory.dilate_mask(table["flagged"].to_numpy(), 0.5, 0.5)
    pose_twists, reported = (
        trajectory.compute_mean_twists(0.5, 0.5)[is_usable],
        trajectory.compute_window_means(table[TWIST].to_numpy(), 0.5, 0.5)[is_usable],
    )
    inconsistent_axes = []
    for axis in axes:
        if not table[COMMAND[axis]].any() or is_usable.sum() < 20:
            continue
        pose_rms, reported_rms = (
            np.sqrt(np.mean(twists[:, axis] ** 2)) for twists in (pose_twists, reported)
        )
        correlation = np.mean(pose_twists[:, axis] * reported[:, axis]) / max(pose_rms * reported_rms, 1e-12)
        ratio = reported_rms / max(pose_rms, 1e-12)
        if correlation < 0.7:
            if pose_rms > 3 * _STANDSTILL_SPEED:
                inconsistent_axes.append(axis)
        elif axis == 2 and 35 < ratio < 90 and reported_rms > 2:
            diagnostics.count_fault("yaw_rate_in_degrees")
            table["wz"] = np.radians(table["wz"])
        elif not 0.1 < ratio < 10 and correlation > 0.9:
            commanded = trajectory.compute_window_means(table[[COMMAND[axis]]].to_numpy(), 0.5, 0.5)[
                is_usable
            ]
            if not _is_pose_scale_correct(axis, ratio, pose_rms / max(np.sqrt(np.mean(commanded**2)), 1e-12)):
                raise EidaError(
                    f"{source}: {TWIST[axis]} is {ratio:.3g} times the velocity derived from the pose. Give "
                    "metres, radians and seconds."
                )
            diagnostics.add_note(
                f"The reported {TWIST[axis]} is {ratio:.3g} times the velocity derived from the pose.",
                "twist_scale",
            )
            inconsistent_axes.append(axis)
    return inconsistent_axes


def _is_pose_scale_correct(axis: int, twist_per_pose: float, pose_gain: float) -> bool:
    """Return whether the pose has the correct scale, not the twist. Commands are assumed to be in SI units."""
    is_nearer_commands = abs(np.log(pose_gain)) < abs(np.log(pose_gain * twist_per_pose))
    if axis == 2:  # A heading has one other unit, so commands in a joystick's units need not agree.
        return bool(is_nearer_commands or not 35 < 1 / twist_per_pose < 90)
    return bool(is_nearer_commands and 0.1 < pose_gain < 10)


def difference_poses(table: pd.DataFrame, axes: list[int]) -> None:
    """Set the twist on `axes` to backward differences of the pose, so that it stays causal."""
    trajectory = SegmentedTrajectory(table)
    steps = (
        trajectory.increments
        * ~(table["flagged"] & table["flagged"].shift(fill_value=False)).to_numpy()[:, None]
    )
    table[[TWIST[axis] for axis in axes]] = trajectory.compute_mean_rates(steps, _DIFFERENCE_INTERVAL_S, 0)[
        :, axes
    ]
