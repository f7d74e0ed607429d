"""The report of `eida demo`, which links those of its stages."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from eida.reports import evaluation, fit, recording, training
from eida.reports.html import ReportSection, write_report
from eida.reports.parameters import build_parameter_table
from eida.storage.runs import REPORT, RunDirectory

STAGES = ("recording", "dynamics", "policy", "evaluation")
RESULT_KEYS = ("trials", "success_rate", "collision_rate", "timeout_rate", "score")
_STAGE_SECTIONS = (
    (
        recording,
        "Record",
        "Steps and ramps drive a Jackal-sized model robot with a hidden velocity interface.",
    ),
    (fit, "Fit", "A dynamics model is fitted to that recording alone."),
    (training, "Train", "SAC learns to navigate in the 2D simulator, with the fitted dynamics."),
    (
        evaluation,
        "Evaluate",
        "The policy drives the model robot through generated worlds held out of training.",
    ),
)


def write_demo_report(run: RunDirectory, summaries: Sequence[Mapping[str, Any]]) -> None:
    """Write the report from the `summaries` of `STAGES`, in that order."""
    ground_truth = [
        (name, f"{value:.3f}") for name, value in summaries[0]["settings"]["interface"].items() if value
    ]
    sections = [
        *(
            ReportSection(
                title,
                text,
                table=pd.DataFrame([report.format_key_metrics(summary)]),
                link=f"{stage}/{REPORT}",
            )
            for stage, (report, title, text), summary in zip(STAGES, _STAGE_SECTIONS, summaries, strict=True)
        ),
        ReportSection(
            "Hidden velocity interface",
            "The ground truth. No stage had access to it.",
            table=build_parameter_table(ground_truth, "Value"),
        ),
    ]
    write_report(run, "eida demo", evaluation.format_key_metrics(summaries[-1]), sections, {})
