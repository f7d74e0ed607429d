"""The report of `eida calibrate --from-log`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eida.calibration.offline.identification import LogParameters
from eida.recordings.ground_truth import get_ground_truth_metric
from eida.recordings.logs import LoadedLogs
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.logs import build_log_sections, build_timeline_section, format_source_lines, plot_timeline
from eida.reports.parameters import build_parameter_table, format_estimates, format_interval
from eida.reports.plots import AXIS_LABELS, BLUE, ORANGE, add_legend
from eida.storage.runs import RunDirectory


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    identified_count = sum(interval is not None for interval in summary["parameters"].values())
    return {
        "Log": f"{summary['time_s']:.1f} s",
        "Usable": f"{summary['usable_s']:.1f} s",
        "Identified": f"{identified_count} of {len(summary['parameters'])} parameters",
        **get_ground_truth_metric(summary),
    }


def format_summary(summary: Mapping[str, Any]) -> str:
    estimates = (f"{name:<23} {estimate}" for name, estimate in _format_all_estimates(summary))
    return "\n".join([*format_source_lines(summary), *estimates])


def write_log_calibration_report(
    run: RunDirectory,
    logs: LoadedLogs,
    parameters: LogParameters,
    summary: Mapping[str, Any],
    inputs: ReportInputs,
) -> None:
    windows, axis_indices = parameters.fits[0].windows, [axis for fit in parameters.fits for axis in fit.axes]
    predictions = np.zeros_like(windows.twists)
    predictions[:, axis_indices] = np.hstack([fit.predictions for fit in parameters.fits])
    sections = [
        ReportSection("Parameters", table=build_parameter_table(_format_all_estimates(summary))),
        *build_log_sections(summary),
        build_timeline_section(
            summary, plot_timeline(logs.recording, axis_indices, (windows.spans_s.mean(axis=0), predictions))
        ),
        ReportSection(
            "Velocity against command",
            "The fitted dead time and time constant are applied to the commands.",
            [_plot_response(parameters)],
        ),
        ReportSection(
            "Extended model", table=build_parameter_table(format_estimates(summary["extended_parameters"]))
        ),
        ReportSection(
            "What to record next",
            "Holding these commands would improve the response map most.",
            table=pd.DataFrame(
                summary["next_commands"], columns=[f"Commanded {label}" for label in AXIS_LABELS]
            ),
        ),
    ]
    write_report(run, "Calibration from a log", format_key_metrics(summary), sections, inputs)


def _format_all_estimates(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    # The summary of a run from an earlier version may lack the keys that are read with `get`.
    optional = {
        **{
            name: size for name, size in summary.get("extended_parameters", {}).items() if "dead_zone" in name
        },
        **{name: summary.get(name) for name in ("command_timeout_s", "min_turning_radius_m")},
    }
    rows = [
        *(
            (
                name,
                format_interval(interval)
                if interval
                else f"not identified: {summary['not_identified'][name]}",
            )
            for name, interval in summary["parameters"].items()
        ),
        *(
            ("delay + lag", f"{estimate} on {axes}")
            for axes, estimate in format_estimates(summary["response_s"])
        ),
        *((name, format_interval(interval)) for name, interval in optional.items() if interval),
    ]
    if (radius_m := summary.get("tightest_turn_radius_m")) and not summary["min_turning_radius_m"]:
        rows.append(
            ("min_turning_radius_m", f"at most {radius_m:.3f}, the radius of the log's tightest turn")
        )
    return [*rows, ("kinematics", summary.get("kinematics") or "not identified: the log shows no turning")]


def _plot_response(parameters: LogParameters) -> Figure:
    panels = [(fit, index, axis) for fit in parameters.fits for index, axis in enumerate(fit.axes)]
    figure = Figure((3.3 * len(panels), 3.4))
    figure.subplots_adjust(0.75 / figure.get_figwidth(), 0.15, 0.98, 0.9, wspace=0.35)
    for axes, (fit, index, axis) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        rows = np.flatnonzero(fit.inlier_mask)[:: len(fit.inlier_mask) // 3000 + 1]
        commands = fit.apply_delay_and_lag(fit.windows.commands[:, [axis]])[rows, 0]
        axes.plot(
            commands,
            fit.windows.twists[rows, axis],
            ".",
            color=BLUE,
            markersize=3,
            alpha=0.3,
            label="measured",
        )
        axes.plot(commands, fit.predictions[rows, index], ".", color=ORANGE, markersize=2, label="model")
        axes.set(xlabel=f"commanded {AXIS_LABELS[axis]}", ylabel=f"measured {AXIS_LABELS[axis]}")
    return add_legend(figure, axes, marker_scale=4)
