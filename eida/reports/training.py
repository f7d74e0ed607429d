"""The report of `eida train`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from eida.platforms import Platform
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.plots import BLUE, GREY, add_legend
from eida.storage.runs import RunDirectory

_PANELS = {
    "success rate": {"validation": "validation_success_rate", "training": "training_success_rate"},
    "collision rate": {"validation": "validation_collision_rate", "training": "training_collision_rate"},
    "episode length (s)": {"validation": "validation_episode_s"},
    "reward per step": {"training": "reward_per_step"},
}
_COLUMN_LABELS = {
    "transitions": "Transitions",
    "updates": "Gradient updates",
    "training_success_rate": "Training success rate",
    "training_collision_rate": "Training collision rate",
    "reward_per_step": "Reward per step",
    "critic_rmse": "Critic RMSE",
    "entropy_weight": "Entropy weight",
    "validation_success_rate": "Validation success rate",
    "validation_collision_rate": "Validation collision rate",
    "validation_episode_s": "Validation episode length (s)",
    "validation_crowd_success_rate": "Validation success rate among people",
    "wall_s": "Wall time (s)",
}


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    crowd_rate = summary.get("validation_crowd_success_rate")
    return {
        "Validation success": f"{summary['validation_success_rate']:.1%}",
        **({} if crowd_rate is None else {"Among people": f"{crowd_rate:.1%}"}),
        "Transitions": f"{summary['transitions']:,}",
        "Gradient updates": f"{summary['updates']:,}",
        "Wall time": f"{summary['wall_s']:.0f} s",
    }


def write_training_report(
    run: RunDirectory, platform: Platform, summary: Mapping[str, Any], inputs: ReportInputs
) -> None:
    curve = pd.DataFrame(summary["curve"])
    sections = [
        ReportSection(
            "Learning curves",
            "Both curves come from the 2D simulator with the training dynamics, so test the policy with eida "
            "evaluate. Validation uses a global path and no exploration noise, in held-out generated worlds. "
            "Training explores, starts at random poses, and counts a near miss as a collision.",
            [_plot_curves(curve)],
        ),
        ReportSection(
            "Rounds", "Rates are fractions of the episodes.", table=curve.rename(columns=_COLUMN_LABELS)
        ),
    ]
    write_report(run, f"Policy for {platform.name}", format_key_metrics(summary), sections, inputs)


def _plot_curves(curve: pd.DataFrame) -> Figure:
    figure = Figure((9, 5.5), layout="constrained")
    for axes, (label, columns) in zip(figure.subplots(2, 2, sharex=True).flat, _PANELS.items(), strict=True):
        for name, column in columns.items():
            colour = BLUE if name == "validation" else GREY
            axes.plot(curve["transitions"] / 1e6, curve[column], ".-", color=colour, label=name)
        axes.set(ylabel=label)
    figure.supxlabel("transitions (millions)", fontsize="medium")
    return add_legend(figure, figure.axes[0])
