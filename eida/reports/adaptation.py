"""The report of `eida adapt`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eida.adaptation.fitting import AdaptationFit
from eida.calibration.discrete_filter import DiscreteResponseModel
from eida.dynamics.grey_box import OPERATING_POINT_LABELS, compute_operating_point
from eida.evaluation.success_prediction import SuccessPrediction
from eida.geometry import Array
from eida.recordings.ground_truth import get_ground_truth_metric
from eida.recordings.recording import Recording
from eida.reports import calibration, training
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.parameters import build_parameter_table, format_estimates
from eida.reports.plots import BLUE, ORANGE, RED, add_legend, plot_twists
from eida.storage.runs import REPORT, RunDirectory


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    return {
        "Predicted success": f"{summary['predicted_success_rate']:.0%}",
        "Driving outside the probed range": f"{summary['share_without_data']:.1%}",
        "Robot time": f"{summary['robot_time_s']:.1f} s",
        "Wall time": f"{summary['wall_s']:.0f} s",
        **get_ground_truth_metric(summary),
    }


def write_adaptation_report(
    run: RunDirectory,
    recording: Recording,
    fit: AdaptationFit,
    prediction: SuccessPrediction,
    training_summary: Mapping[str, Any],
    summary: Mapping[str, Any],
    inputs: ReportInputs,
) -> None:
    platform, session = fit.model.platform, fit.resampled_session
    response_model = DiscreteResponseModel(fit.model.parameters[:, :1], session.period_s)
    probed = compute_operating_point(response_model.simulate_commands(session.commands[None]))[0]
    probed_ranges = "; ".join(
        f"{name} from {low:.2f} to {high:.2f}"
        for name, low, high in zip(
            OPERATING_POINT_LABELS, probed.min(axis=0), probed.max(axis=0), strict=True
        )
        if high > low
    )
    sections = [
        *(ReportSection("Note", note) for note in recording.notes),
        ReportSection(
            "Predicted success",
            f"The policy drove the fitted model through {len(prediction.outcomes)} generated BARN-like worlds with "
            "a global path, each time with another parameter sample from the posterior. It reached the goal in "
            f"{summary['predicted_success_rate']:.0%} (90% interval {summary['predicted_success_low']:.0%} to "
            f"{summary['predicted_success_high']:.0%}) and collided in {summary['predicted_collision_rate']:.0%}. "
            "This holds for the probed surface and payload, and excludes effects that the model has no term for.",
        ),
        ReportSection(
            "Where the model has no data",
            f"The probes covered {probed_ranges} (m/s and rad/s; changes are per command period). Outside that "
            "range the model has no learned residual, only the parameters below. The policy spent "
            f"{summary['share_without_data']:.1%} of its time far from any probe.",
            [_plot_coverage(probed, prediction)],
        ),
        ReportSection(
            "Parameters",
            "Estimated from the poses. A limit that the probes never reached is not identified.",
            table=build_parameter_table(format_estimates(summary["parameters"])),
        ),
        ReportSection(
            "Probes and fit",
            "The model receives only the commands. Each segment is predicted with a residual fitted without it.",
            [
                plot_twists(
                    session.period_s * np.arange(len(session.commands)),
                    session.commands,
                    {"measured": session.outputs, "model": fit.held_out_predictions},
                    platform.axes,
                ),
                calibration.plot_path(platform, recording.table),
            ],
        ),
        ReportSection(
            "Training",
            table=pd.DataFrame([training.format_key_metrics(training_summary)]),
            link=f"policy/{REPORT}",
        ),
    ]
    write_report(run, f"Adapted policy for {platform.name}", format_key_metrics(summary), sections, inputs)


def _plot_coverage(probed: Array, prediction: SuccessPrediction) -> Figure:
    figure = Figure((9, 3.8), layout="constrained")
    layers = (
        (prediction.operating_points[~prediction.is_out_of_distribution], BLUE, 2, "policy"),
        (probed, ORANGE, 4, "probes"),
        (
            prediction.operating_points[prediction.is_out_of_distribution],
            RED,
            4,
            "policy, far from any probe",
        ),
    )
    for axes, (x, y) in zip(figure.subplots(1, 2), ((0, 2), (3, 4)), strict=True):
        for points, colour, size, label in layers:
            axes.plot(points[:, x], points[:, y], ".", color=colour, markersize=size, alpha=0.6, label=label)
        axes.set(xlabel=f"{OPERATING_POINT_LABELS[x]} (m/s)", ylabel=f"{OPERATING_POINT_LABELS[y]} (rad/s)")
    return add_legend(figure, axes)
