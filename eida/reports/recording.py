"""The report of `eida collect`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from eida.platforms import Platform
from eida.recordings.recording import COMMAND, TWIST, Recording
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.plots import AXIS_LABELS, BLUE, ORANGE, add_legend, plot_twists
from eida.storage.runs import RunDirectory


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    return {"Robot time": f"{summary['robot_time_s'] / 60:.1f} min", "Runs": f"{summary['groups']:,}"}


def write_recording_report(
    run: RunDirectory,
    platform: Platform,
    recording: Recording,
    summary: Mapping[str, Any],
    inputs: ReportInputs,
) -> None:
    sections = [
        *(ReportSection("Note", note) for note in recording.notes),
        ReportSection(
            "Command coverage",
            "A fitted model is valid only for commands like these.",
            [_plot_coverage(recording.table)],
        ),
        *(
            ReportSection(
                f"First {family} run",
                figures=[plot_response(rows[rows["group"] == rows["group"].iloc[0]], platform)],
            )
            for family, rows in recording.table.groupby("family")
        ),
    ]
    write_report(run, f"Recording of {platform.name}", format_key_metrics(summary), sections, inputs)


def plot_response(rows: pd.DataFrame, platform: Platform) -> Figure:
    """Plot the commands and odometry twists in `rows` of a recording against time."""
    twists = {"odometry": rows[TWIST].to_numpy()}
    return plot_twists(rows["t"].to_numpy(), rows[COMMAND].to_numpy(), twists, platform.axes)


def _plot_coverage(table: pd.DataFrame) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes, sample = figure.subplots(), table.iloc[:: len(table) // 20_000 + 1]
    for (family, rows), colour in zip(sample.groupby("family"), (BLUE, ORANGE), strict=False):
        axes.plot(rows["cmd_vx"], rows["cmd_wz"], ".", color=colour, markersize=2, alpha=0.4, label=family)
    axes.set(xlabel=f"commanded {AXIS_LABELS[0]}", ylabel=f"commanded {AXIS_LABELS[2]}")
    return add_legend(figure, axes, marker_scale=5)
