"""The report of `eida fit`."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from matplotlib.figure import Figure

from eida.dynamics.dynamics import Dynamics
from eida.dynamics.nominal import NominalDynamics
from eida.dynamics.prediction import compute_horizon_steps, compute_recorded_poses, predict_poses
from eida.dynamics.windows import DynamicsSamples
from eida.platforms import Platform
from eida.recordings.ground_truth import get_ground_truth_metric
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.plots import BLUE, GREY, ORANGE, add_legend, draw_footprint
from eida.storage.runs import RunDirectory

_UNITS = {"position": "m", "yaw": "rad"}
_COLUMN_LABELS = {
    "seconds": "Horizon (s)",
    "position_rmse": "Position RMSE (m)",
    "yaw_rmse": "Yaw RMSE (rad)",
    "nominal_position_rmse": "Nominal model's position RMSE (m)",
    "nominal_yaw_rmse": "Nominal model's yaw RMSE (rad)",
}
_ERROR_SECTIONS = {
    "horizons": (
        "Prediction error",
        "The error of open-loop predictions against the recorded poses, on runs held out of training. The nominal "
        "model follows the commands within the acceleration limits of the platform file.",
    ),
    "policy_horizons": (
        "Prediction error while a policy drove",
        "These commands resemble those that the deployed robot receives.",
    ),
}


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    last = summary["horizons"][-1]
    return {
        **{
            f"{name.capitalize()} RMSE at {last['seconds']:g} s": (
                f"{last[f'{name}_rmse']:.3f} {unit} (nominal {last[f'nominal_{name}_rmse']:.3f})"
            )
            for name, unit in _UNITS.items()
        },
        "Samples": f"{summary['train_samples']:,} training, {summary['validation_samples']:,} validation",
        **get_ground_truth_metric(summary),
    }


def write_fit_report(
    run: RunDirectory,
    platform: Platform,
    dynamics: Dynamics,
    validation: DynamicsSamples,
    curve: Sequence[Mapping[str, float]],
    summary: Mapping[str, Any],
    inputs: ReportInputs,
) -> None:
    tables = {key: pd.DataFrame(summary[key]) for key in _ERROR_SECTIONS if summary[key]}
    sections = [
        *(ReportSection("Note", note) for note in summary["notes"]),
        *(
            ReportSection(*_ERROR_SECTIONS[key], [_plot_errors(table)], table.rename(columns=_COLUMN_LABELS))
            for key, table in tables.items()
        ),
        ReportSection(
            "Example predictions",
            "Evenly spaced validation windows, in the frame of each window's first pose.",
            [_plot_examples(platform, dynamics, validation)],
        ),
        ReportSection(
            "Learning curve",
            "Errors are normalised one-step mean squared errors. The saved model is the one that did best on "
            "validation, so a later rise does not affect it.",
            [_plot_learning_curve(pd.DataFrame(curve))],
        ),
    ]
    write_report(run, f"Fitted dynamics of {platform.name}", format_key_metrics(summary), sections, inputs)


def _plot_errors(table: pd.DataFrame) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    for axes, (name, unit) in zip(figure.subplots(1, 2), _UNITS.items(), strict=True):
        axes.plot(table["seconds"], table[f"nominal_{name}_rmse"], "o-", color=ORANGE, label="nominal")
        axes.plot(table["seconds"], table[f"{name}_rmse"], "o-", color=BLUE, label="fitted")
        axes.set(xlabel="horizon (s)", ylabel=f"{name} RMSE ({unit})", ylim=(0, None))
    return add_legend(figure, axes)


def _plot_examples(platform: Platform, dynamics: Dynamics, samples: DynamicsSamples) -> Figure:
    step_count = compute_horizon_steps(samples, platform)[-1]
    starts = samples.find_start_indices(step_count)
    starts = starts[torch.linspace(0, len(starts) - 1, 4).long()]
    lines = [
        (compute_recorded_poses(samples, starts, step_count), GREY, 5, "recorded"),
        (predict_poses(NominalDynamics(platform), samples, starts, step_count), ORANGE, 1.5, "nominal"),
        (predict_poses(dynamics, samples, starts, step_count), BLUE, 1.5, "fitted"),
    ]
    figure = Figure((10, 3), layout="constrained")
    for window, axes in enumerate(figure.subplots(1, len(starts))):
        for poses, colour, width, label in lines:
            axes.plot(
                *poses[window, :, :2].T, color=colour, linewidth=width, alpha=1 - width / 8, label=label
            )
        draw_footprint(axes, platform.footprint)
        axes.set(xlabel="x (m)", ylabel="" if window else "y (m)", aspect="equal", adjustable="datalim")
    return add_legend(figure, axes)


def _plot_learning_curve(curve: pd.DataFrame) -> Figure:
    figure = Figure((7, 3.4), layout="constrained")
    axes = figure.subplots()
    for column, colour in zip(curve.columns.drop("update"), (GREY, BLUE, ORANGE), strict=False):
        axes.plot(curve["update"], curve[column], color=colour, label=column.replace("_", " "))
    axes.set(xlabel="gradient update", yscale="log")
    return add_legend(figure, axes)
