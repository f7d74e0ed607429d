"""The report of `eida inspect`, and the sections that it shares with `eida calibrate --from-log`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eida.geometry import Array
from eida.platforms.platform import Footprint
from eida.recordings.ground_truth import get_ground_truth_metric, is_ground_truth_note
from eida.recordings.logs import LoadedLogs
from eida.recordings.recording import COMMAND, POSE, TWIST, Recording
from eida.recordings.segments import SegmentedTrajectory
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.plots import (
    AXIS_LABELS,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    add_legend,
    draw_footprint,
    draw_scale_bar,
)
from eida.storage.runs import RunDirectory

if TYPE_CHECKING:
    from eida.evaluation.model_validation import ModelValidationResult

_TIMELINE_DURATION_S, _SEGMENT_GAP_S, _MAX_POINTS = 150.0, 0.5, 4000
_VERDICTS = {
    "fits": "The log still fits the model",
    "changed": "The log no longer fits the model",
    "cannot tell": "Cannot tell whether the log fits the model",
}
_CHECK_LABELS = {"name": "Quantity", "verdict": "Verdict", "model": "Model", "log": "Log", "why": "Reason"}
_TOPIC_LABELS = {"name": "Topic", "type": "Message type", "count": "Messages"}
_COVERAGE_LABELS = {
    "excited": "Excited",
    "low": "Minimum command",
    "high": "Maximum command",
    "commanded_s": "Time commanded (s)",
    "changes": "Step changes",
}


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    return {
        "Log": f"{summary['duration_s']:.1f} s in {summary['groups']:,} run(s)",
        "Usable": f"{summary['usable_s']:.1f} s",
        "Axes excited": ", ".join(name for name, axis in summary["axes"].items() if axis["excited"])
        or "none",
        **get_ground_truth_metric(summary),
        **({"Model validation": summary["against"]["verdict"]} if "against" in summary else {}),
    }


def format_source_lines(summary: Mapping[str, Any]) -> list[str]:
    return [
        *(
            f"{role.capitalize() + ':':<11}{'; '.join(names[:4])}"
            for role, names in summary["used"].items()
            if names
        ),
        *(f"Note: {note}" for note in summary["notes"]),
    ]


def format_summary(summary: Mapping[str, Any]) -> str:
    topics = [
        f"{topic['name']}  ({topic['type']}; {topic['count']:,} messages)" for topic in summary["topics"]
    ]
    axes = [
        f"{name}: commanded from {axis['low']:.3g} to {axis['high']:.3g} for {axis['commanded_s']:.1f} s, "
        f"with {axis['changes']} step change(s)"
        if axis["commanded_s"]
        else f"{name}: never commanded"
        for name, axis in summary["axes"].items()
    ]
    verdict = [_format_verdict(summary["against"])] if "against" in summary else []
    return "\n".join([*topics, *format_source_lines(summary), *axes, *verdict])


def _format_verdict(validation: Mapping[str, Any]) -> str:
    return ". ".join(filter(None, [_VERDICTS[validation["verdict"]], "; ".join(validation["reasons"])])) + "."


def write_inspection_report(
    run: RunDirectory,
    logs: LoadedLogs,
    validation: ModelValidationResult | None,
    summary: Mapping[str, Any],
    inputs: ReportInputs,
) -> None:
    axis_indices = [axis for axis, name in enumerate(TWIST) if summary["axes"][name]["commanded_s"]] or [0, 2]
    coverage = pd.DataFrame(list(summary["axes"].values()), index=AXIS_LABELS).rename(
        columns=_COVERAGE_LABELS
    )
    footprint = Footprint(**platform["footprint"]) if (platform := run.settings.get("platform")) else None
    sections = [
        *([_build_validation_section(validation, summary["against"])] if validation else []),
        *build_log_sections(summary),
        ReportSection(
            "Command coverage",
            "An axis is excited if it is commanded for 2 s or more. Step changes are needed to identify the dead time.",
            table=coverage.reset_index(names="Axis"),
        ),
        build_timeline_section(summary, plot_timeline(logs.recording, axis_indices)),
        ReportSection(
            "Velocity against command, and path",
            "Velocities are means over 1 s; an ideal robot lies on the dotted line. The path starts at the green mark.",
            [_plot_scatter_and_path(logs.recording, axis_indices, footprint)],
        ),
    ]
    if summary["topics"]:
        sections.append(
            ReportSection("Topics", table=pd.DataFrame(summary["topics"]).rename(columns=_TOPIC_LABELS))
        )
    write_report(run, "Log inspection", format_key_metrics(summary), sections, inputs)


def _build_validation_section(validation: ModelValidationResult, summary: Mapping[str, Any]) -> ReportSection:
    model = SegmentedTrajectory(validation.expected.table)
    return ReportSection(
        "Model validation",
        f"{_format_verdict(summary)} The model receives only the log's commands. A delay is the dead time plus the "
        "time constant (s), and a limit is the highest velocity (m/s or rad/s). An error is the RMS difference of "
        f"1 s means, with its tolerance in the Model column. {summary['share_without_data']:.0%} of the driving is "
        "outside the range of the model's data, and is excluded.",
        [
            plot_timeline(
                validation.recording, validation.axes, (model.clock_s, model.compute_mean_twists(0.15, 0.15))
            )
        ],
        pd.DataFrame(summary["checks"]).rename(columns=_CHECK_LABELS),
    )


def build_log_sections(summary: Mapping[str, Any]) -> list[ReportSection]:
    """Return the sections that list a log's selected topics and its faults."""
    faults = [note for note in summary["notes"] if not is_ground_truth_note(note)]
    sources = [(role, "; ".join(names)) for role, names in summary["used"].items() if names]
    return [
        ReportSection(
            "Sources",
            " ".join(filter(is_ground_truth_note, summary["notes"])),
            table=pd.DataFrame(sources, columns=["Signal", "Topics or columns"]),
        ),
        ReportSection("Faults", table=pd.DataFrame({"Diagnosis": faults}))
        if faults
        else ReportSection("Faults", "None were found."),
    ]


def build_timeline_section(summary: Mapping[str, Any], timeline: Figure) -> ReportSection:
    """Return the section for a figure of `plot_timeline`."""
    text = "Runs are concatenated. The measured velocity is the change in pose over 0.3 s."
    if summary["duration_s"] > _TIMELINE_DURATION_S:
        text += f" The {_TIMELINE_DURATION_S:.0f} s with the most commanded motion are shown."
    return ReportSection("Command and velocity", text, [timeline])


def plot_timeline(
    recording: Recording, axis_indices: Sequence[int], model: tuple[Array, Array] | None = None
) -> Figure:
    """Plot commands and velocities against time.

    `model` holds times on `SegmentedTrajectory.clock_s`, and the twists predicted for them, (time_count, 3).
    """
    table, trajectory = recording.table, SegmentedTrajectory(recording.table)
    time_s = (
        np.cumsum(np.where(trajectory.is_contiguous, trajectory.time_steps_s, _SEGMENT_GAP_S))
        - _SEGMENT_GAP_S
    )
    commands, flagged = table[COMMAND].to_numpy(), table["flagged"].to_numpy()
    commanded_s = np.cumsum(trajectory.row_durations_s * (commands.any(axis=1) & ~flagged))
    commanded_ahead_s = np.interp(time_s + _TIMELINE_DURATION_S, time_s, commanded_s) - commanded_s
    first = int(np.argmax(commanded_ahead_s)) if time_s[-1] > _TIMELINE_DURATION_S else 0
    rows = np.arange(first, np.searchsorted(time_s, time_s[first] + _TIMELINE_DURATION_S))
    rows = rows[:: len(rows) // _MAX_POINTS + 1]
    measured, times_s = (
        trajectory.compute_mean_twists(0.15, 0.15)[rows],
        time_s[rows] + _mark_gaps(trajectory, rows),
    )
    figure = Figure((10, height := 0.6 + 1.9 * len(axis_indices)))
    figure.subplots_adjust(0.08, 0.5 / height, 0.99, 1 - 0.4 / height, hspace=0.1)
    panels = figure.subplots(len(axis_indices), sharex=True, squeeze=False)[:, 0]
    for axes, axis in zip(panels, axis_indices, strict=True):
        scaled_commands, scale_label = _scale_commands(commands[rows, axis], measured[:, axis])
        axes.step(times_s, scaled_commands, where="post", color=GREY, linewidth=1, label="command")
        axes.plot(times_s, measured[:, axis], color=BLUE, linewidth=1, label="measured")
        if model is None:
            odometry = table[TWIST[axis]].to_numpy()[rows]
            axes.plot(
                times_s, odometry, color=ORANGE, linewidth=0.6, alpha=0.7, zorder=1, label="odometry twist"
            )
        else:
            predicted = np.interp(trajectory.clock_s[rows], model[0], model[1][:, axis])
            axes.plot(times_s, np.where(flagged[rows], np.nan, predicted), color=ORANGE, label="model")
        band = {"transform": axes.get_xaxis_transform(), "color": RED, "alpha": 0.12, "linewidth": 0}
        axes.fill_between(time_s[rows], 0, 1, where=flagged[rows], label="excluded", **band)
        low, high = np.quantile(np.r_[measured[:, axis], scaled_commands], [0.002, 0.998])
        margin = 0.15 * (high - low) + 0.01
        axes.set(ylabel=AXIS_LABELS[axis] + scale_label, ylim=(low - margin, high + margin))
    axes.set(xlabel="time (s)")
    return add_legend(figure, axes)


def _mark_gaps(trajectory: SegmentedTrajectory, rows: Array) -> Array:
    """Return NaN for each of `rows` that starts a segment, and otherwise 0. Adding it interrupts a plotted line."""
    return np.where(np.diff(trajectory.segment_indices[rows], prepend=0) > 0, np.nan, 0)


def _scale_commands(commands: Array, velocities: Array) -> tuple[Array, str]:
    """Scale commands in a joystick's units to the order of `velocities`. Return them with an axis label suffix."""
    max_command, max_velocity = np.abs(commands).max(), np.quantile(np.abs(velocities), 0.99)
    if max_velocity < 0.05 or max_command < 10 * max_velocity:
        return commands, ""
    scale = 10 ** np.rint(np.log10(max_command / max_velocity))
    return commands / scale, f"\ncommand / {scale:g}"


def _plot_scatter_and_path(
    recording: Recording, axis_indices: Sequence[int], footprint: Footprint | None
) -> Figure:
    table, trajectory = recording.table, SegmentedTrajectory(recording.table)
    rows = np.flatnonzero(~trajectory.dilate_mask(table["flagged"].to_numpy(), 0.5, 0.5))
    rows = rows[:: len(rows) // _MAX_POINTS + 1]
    commands = trajectory.compute_window_means(table[COMMAND].to_numpy(), 0.5, 0.5)[rows]
    measured = trajectory.compute_mean_twists(0.5, 0.5)[rows]
    figure = Figure((10, 3.2))
    figure.subplots_adjust(0.08, 0.16, 0.99, 0.97, wspace=0.4)
    *panels, path_axes = figure.subplots(1, len(axis_indices) + 1)
    for axes, axis in zip(panels, axis_indices, strict=True):
        axes.plot(commands[:, axis], measured[:, axis], ".", color=BLUE, markersize=2, alpha=0.3)
        axes.axline((0, 0), slope=1, color=GREY, linestyle=":")
        axes.set(xlabel=f"commanded {AXIS_LABELS[axis]}", ylabel=f"measured {AXIS_LABELS[axis]}")
    rows = np.arange(0, len(table), len(table) // (5 * _MAX_POINTS) + 1)
    poses = table[POSE].to_numpy()[rows]
    path_axes.plot(
        *(poses[:, :2] - poses[0, :2] + _mark_gaps(trajectory, rows)[:, None]).T, color=BLUE, linewidth=1
    )
    path_axes.plot(0, 0, ".", color=GREEN)
    if footprint:
        draw_footprint(path_axes, footprint, (0, 0, poses[0, 2]))
    path_axes.set(xlabel="x from the start (m)", ylabel="y (m)", aspect="equal", adjustable="datalim")
    draw_scale_bar(path_axes)
    return figure
