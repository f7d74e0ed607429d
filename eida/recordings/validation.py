"""Validate and repair a log's rows, and convert them to a recording."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.geometry import wrap_angle
from eida.recordings import command_checks, odometry_checks, pose_checks
from eida.recordings.blocked_reverse import flag_blocked_reverse
from eida.recordings.column_mapping import parse_column_name
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.ground_truth import is_external_source, is_independent_reference
from eida.recordings.integrated_echo import find_integrated_axes
from eida.recordings.kinematics import STEERING_COMMAND_NOTE, detect_steering
from eida.recordings.recording import POSE, TWIST, Recording
from eida.recordings.segments import SegmentedTrajectory
from eida.recordings.streams import LogStreams


def validate_rows(table: pd.DataFrame, run: LogStreams, diagnostics: LogDiagnostics) -> Recording:
    """Correct `table` in place and flag its invalid rows. It comes from `resample_streams` on runs like `run`."""
    unmeasured = correct_rows(table, run, diagnostics)
    ground_truth = get_ground_truth_name(run)
    if not ground_truth:
        integrated = [axis for axis in find_integrated_axes(table) if TWIST[axis] not in unmeasured]
        cause = "the odometry only echoes the command: its pose is the integral of the command"
        unmeasured |= _report_unmeasured_axes(integrated, cause, diagnostics)
    is_steered = any(topic.name == run.commands.name and topic.is_ackermann for topic in run.topics)
    notes = (STEERING_COMMAND_NOTE,) if is_steered else ()
    is_car_like = detect_steering(Recording(table, notes, unmeasured)) is not None
    flag_blocked_reverse(table, diagnostics)
    command_checks.flag_command_mismatches(table, diagnostics, is_car_like)
    table["yaw"] = table["yaw"].where(table["yaw"].abs() <= 3.2, wrap_angle(table["yaw"]))
    commanded = {name: cause for name, cause in unmeasured.items() if table[f"cmd_{name}"].any()}
    return Recording(table.drop(columns="odometry_yaw"), notes, commanded)


def get_ground_truth_name(run: LogStreams) -> str | None:
    """Return the name of the run's pose if that is independent of the wheel odometry."""
    odometry = run.odometry.name if run.odometry else ""
    if run.reference:
        name = run.reference.name
        return name if is_independent_reference(name, odometry) else None
    # A table has one time series, named after its columns, which contains its most accurate pose.
    names = [
        name
        for name in odometry.split(", ")
        if not ((column := parse_column_name(name)) and column.role in TWIST)
    ]
    return ", ".join(names) if any(map(is_external_source, names)) else None


def correct_rows(table: pd.DataFrame, run: LogStreams, diagnostics: LogDiagnostics) -> dict[str, str]:
    """Correct units, frames and outliers in place. Return the reason for each axis that is not measured."""
    source, has_reference = run.source, bool(run.reference)
    diagnostics.count_fault(
        "gaps", (~SegmentedTrajectory(table).is_contiguous).sum() - table["group"].nunique()
    )
    echoed_axes = odometry_checks.find_echoed_axes(table)
    command_checks.remove_stray_commands(table, diagnostics)
    odometry_checks.remove_spikes(table, diagnostics)
    _drop_constant_pose_columns(table)
    has_pose = bool(table[POSE].notna().any().all())
    pose_checks.normalize_heading(table, has_reference, diagnostics)
    if has_pose:
        pose_checks.flag_jumps(table, source, diagnostics)
    else:
        table[["x", "y"]] = float("nan")
    odometry_checks.convert_to_body_frame(table, diagnostics)
    if has_pose:
        return _correct_twists_from_pose(table, echoed_axes, source, has_reference, diagnostics)
    return _correct_pose_from_twists(table, echoed_axes, source, diagnostics)


def revalidate_recording(recording: Recording, diagnostics: LogDiagnostics) -> Recording:
    """Check the twists of a recording that eida collected. Its commands and flags are known to be correct."""
    if "interpolated" in recording.table:
        return recording
    table = recording.table.assign(interpolated=False, odometry_yaw=float("nan"))
    echoed_axes = odometry_checks.find_echoed_axes(table)
    odometry_checks.remove_spikes(table, diagnostics)
    odometry_checks.convert_to_body_frame(table, diagnostics)
    unmeasured = _replace_echoed_twists(table, echoed_axes, False, diagnostics)
    return replace(recording, table=table[recording.table.columns], unmeasured=unmeasured)


def _drop_constant_pose_columns(table: pd.DataFrame) -> None:
    """Set to NaN a pose that is constant while the twist shows motion: the driver fills in only the twist."""
    is_contiguous = SegmentedTrajectory(table).is_contiguous[1:]
    for pose_columns, twist_column in ((["x", "y"], "vx"), (["yaw"], "wz")):
        never_moves = not np.nan_to_num(np.diff(table[pose_columns].to_numpy(), axis=0))[is_contiguous].any()
        if never_moves and len(table) > 20 and table[twist_column].abs().quantile(0.9) > 0.05:
            table[pose_columns] = float("nan")


def _correct_twists_from_pose(
    table: pd.DataFrame, echoed_axes: list[int], source: str, has_reference: bool, diagnostics: LogDiagnostics
) -> dict[str, str]:
    if table["vx"].notna().any() and table["vy"].isna().all() and not table["cmd_vy"].any():
        table["vy"] = 0.0
    missing = [axis for axis, name in enumerate(TWIST) if table[name].isna().all()]
    inconsistent = odometry_checks.compare_with_pose(
        table, [axis for axis in (0, 2) if axis not in (*echoed_axes, *missing)], source, diagnostics
    )
    if 0 not in inconsistent and odometry_checks.is_speed_unsigned(table):
        inconsistent.append(0)
    _replace_with_pose_differences(
        table, missing, "The log has no estimate of {}", "no_estimate", diagnostics
    )
    _replace_with_pose_differences(
        table, inconsistent, "The estimate of {} does not match the pose", "unrelated_estimate", diagnostics
    )
    return _replace_echoed_twists(table, echoed_axes, has_reference, diagnostics)


def _replace_echoed_twists(
    table: pd.DataFrame, echoed_axes: list[int], has_reference: bool, diagnostics: LogDiagnostics
) -> dict[str, str]:
    """Replace echoed twists by differenced poses. Return the reason for each axis whose pose is an echo too."""
    integrated = [
        axis for axis in echoed_axes if odometry_checks.is_pose_integrated_twist(table, axis, has_reference)
    ]
    repairable = [axis for axis in echoed_axes if axis not in integrated]
    _replace_with_pose_differences(
        table, repairable, "The estimate of {} only echoes the command", "echoed_twist", diagnostics
    )
    return _report_unmeasured_axes(
        integrated, "the odometry only echoes the command, in both its twist and its pose", diagnostics
    )


def _replace_with_pose_differences(
    table: pd.DataFrame, axes: list[int], cause: str, fault: str, diagnostics: LogDiagnostics
) -> None:
    if axes:
        odometry_checks.difference_poses(table, axes)
        diagnostics.add_note(
            f"{cause.format(_format_axes(axes))}, so differenced poses replace it. A policy trained on them "
            "may not match what the robot's own estimator reports.",
            fault,
        )


def _report_unmeasured_axes(
    echoed_axes: list[int], cause: str, diagnostics: LogDiagnostics
) -> dict[str, str]:
    if echoed_axes:
        diagnostics.add_note(
            f"For {_format_axes(echoed_axes)}, {cause}. The motion is therefore not measured.", "echoed_twist"
        )
    return dict.fromkeys((TWIST[axis] for axis in echoed_axes), cause)


def _correct_pose_from_twists(
    table: pd.DataFrame, echoed_axes: list[int], source: str, diagnostics: LogDiagnostics
) -> dict[str, str]:
    twist_only_axes = [0, 1] if table["yaw"].notna().any() else [0, 1, 2]
    missing = [axis for axis, name in enumerate(TWIST) if table[name].isna().all()]
    if len(missing) == 3:
        missing_columns = "yaw" if 2 in twist_only_axes else "x and y"
        raise EidaError(
            f"{source}: no column {missing_columns} in its pose, and no velocity. Name one with --column NAME=COLUMN."
        )
    if odometry_checks.is_speed_unsigned(table):
        diagnostics.add_note(
            "The speed is unsigned, so the intervals with reverse commands are excluded.", "unsigned_speed"
        )
        table["flagged"] |= SegmentedTrajectory(table).dilate_mask(table["cmd_vx"].to_numpy() < 0, 0, 1.5)
    pose_checks.integrate_twists(table)
    odometry_checks.difference_poses(table, sorted({*missing, *echoed_axes}))
    diagnostics.add_note(
        "The log has no complete pose, so motion is measured by the robot's velocity estimate.", "no_pose"
    )
    unmeasured = {TWIST[axis]: "the log does not measure it" for axis in missing if axis in twist_only_axes}
    echoed_axes = [axis for axis in echoed_axes if axis in twist_only_axes]
    return unmeasured | _report_unmeasured_axes(
        echoed_axes, "the odometry only echoes the command, and there is no pose", diagnostics
    )


def _format_axes(axes: list[int]) -> str:
    return ", ".join(TWIST[axis] for axis in axes)
