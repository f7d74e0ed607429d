"""The report of `eida calibrate --robot`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.ticker import PercentFormatter

from eida.calibration.accuracy import TARGET_RELATIVE_ERROR
from eida.calibration.result import Calibration
from eida.calibration.session import Session
from eida.platforms import Platform
from eida.recordings.ground_truth import get_ground_truth_metric
from eida.recordings.recording import Recording
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.parameters import build_parameter_table, format_estimates
from eida.reports.plots import BLUE, GREY, RED, add_legend, draw_footprint, draw_scale_bar
from eida.reports.recording import plot_response
from eida.storage.runs import RunDirectory

_MODEL_DESCRIPTIONS = {
    "simple": "Gains, velocity limits, a dead time and a time constant explain this robot's response.",
    "extended": "The extended model, with dead zones, coupling and learned noise, fits better than the simple one.",
}


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    return {
        "Robot time": f"{summary['time_s']:.1f} s",
        "Commanded motion": f"{summary['motion_m']:.1f} m",
        "Predicted error": f"{summary['predicted_error']:.1%}",
        "Model": summary["model"],
        "Stopped": "converged" if summary["converged"] else "at the time limit",
        **get_ground_truth_metric(summary),
    }


def format_parameters(summary: Mapping[str, Any]) -> str:
    return "\n".join(f"{name:<18} {estimate}" for name, estimate in format_estimates(summary["parameters"]))


def write_calibration_report(
    run: RunDirectory,
    calibration: Calibration,
    session: Session,
    recording: Recording,
    summary: Mapping[str, Any],
    inputs: ReportInputs,
) -> None:
    platform, table = session.platform, recording.table
    sections = [
        *(ReportSection("Note", note) for note in recording.notes),
        ReportSection(
            "Parameters",
            _MODEL_DESCRIPTIONS[summary["model"]],
            table=build_parameter_table(format_estimates(summary["parameters"])),
        ),
        ReportSection(
            "Predicted error",
            "The 90% posterior bound on the relative error of the predicted steady-state velocity. "
            "It excludes effects that the model has no term for. The dotted line is the target.",
            [_plot_errors(session, summary["predicted_error_by_direction"])],
        ),
        ReportSection("Path", figures=[plot_path(platform, table)]),
        ReportSection("Probes", "The first 30 s.", [plot_response(table[table["t"] <= 30], platform)]),
    ]
    if estimates := format_estimates(summary["extended_parameters"]):
        sections.append(ReportSection("Extended model", table=build_parameter_table(estimates)))
    title = f"Calibration of {platform.name} on the {calibration.terrain}"
    write_report(run, title, format_key_metrics(summary), sections, inputs)


def _plot_errors(session: Session, errors_by_direction: Mapping[str, float]) -> Figure:
    figure = Figure((10, 5), layout="constrained")
    history_axes, direction_axes = figure.subplots(1, 2)
    motions_m, errors = np.array([(record.motion_m, record.predicted_error) for record in session.history]).T
    history_axes.plot(motions_m, errors, ".-", color=BLUE)
    history_axes.axhline(TARGET_RELATIVE_ERROR, color=GREY, linestyle=":")
    history_axes.set(
        xlabel="commanded motion (m)",
        ylabel="mean error over directions",
        ylim=(0, min(1.05 * errors.max(), 1)),
    )
    history_axes.yaxis.set_major_formatter(PercentFormatter(1))
    direction_axes.barh(list(errors_by_direction)[::-1], list(errors_by_direction.values())[::-1], color=BLUE)
    direction_axes.set(xlabel="final error", ylabel="command direction")
    direction_axes.xaxis.set_major_formatter(PercentFormatter(1))
    direction_axes.tick_params(axis="y", labelsize=8)
    return figure


def plot_path(platform: Platform, table: pd.DataFrame) -> Figure:
    """Plot the path of a probing session in its workspace, with the footprint at the start pose."""
    figure = Figure((6, 5.5), layout="constrained")
    axes, flagged = figure.subplots(), table[table["flagged"]]
    axes.add_patch(Polygon(platform.workspace.corners, fill=False, color=GREY, label="workspace"))
    axes.plot(table["x"], table["y"], color=BLUE, label="path")
    axes.plot(flagged["x"], flagged["y"], ".", color=RED, label="braked")
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
    draw_footprint(axes, platform.footprint)
    draw_scale_bar(axes)
    return add_legend(figure, axes)
