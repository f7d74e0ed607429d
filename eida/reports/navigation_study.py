"""The CSV files and report of `eida study navigation`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from eida.evaluation.trials import NavigationEvaluation
from eida.reports.cylinder_maps import MAP_LEGEND, draw_trials
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.plots import BLUE, ORANGE, add_legend
from eida.storage.files import write_text
from eida.storage.runs import RunDirectory
from eida.studies.navigation.jobs import NavigationStudy, StudyEntry
from eida.studies.navigation.methods import COMPARED_METHODS

OUTPUT_FILES = "trials.csv", "comparison.csv", "ablation.csv"
_DRAWN_WORLD_COUNT = 6
_GUIDANCE_LABELS = {True: "guided", False: "unguided"}
# The scale and the decimal places with which a metric is shown.
_PERCENT, _SCORE = (100, 1), (1, 3)


def format_scope(study: NavigationStudy) -> str:
    """Describe how many policies and trials `study` comprises."""
    policy_count = sum(method.seed_count for method in study.methods if method.recipe)
    trial_count = len(study.worlds) * sum(entry.method.trial_count for entry in study.list_entries())
    return (
        f"{policy_count} policies to train and {trial_count:,} trials to run, "
        f"except those cached in {study.cache_directory}."
    )


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    rows = summary["comparison"] or summary["ablation"]
    return {
        name: ", ".join(
            f"{row['success_rate']:.1%} {_GUIDANCE_LABELS[row['guided']]}"
            for row in rows
            if row["method"] == name
        )
        for name in (row["method"] for row in rows)
    }


def write_navigation_study_report(
    run: RunDirectory,
    study: NavigationStudy,
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    inputs: ReportInputs,
) -> None:
    """Write `tables` under their file names, and the report. Write nothing if there are no tables."""
    if not tables:
        return
    for name, table in tables.items():
        write_text(run.directory / name, table.to_csv(index=False, float_format="%.4f"))
    evaluations = study.load_evaluations()
    sections = [
        *(
            ReportSection(
                title,
                "A guided navigator is given a global path. ± is the standard deviation across training seeds. A "
                f"change is relative to {reference} in the same worlds, with a 95% bootstrap interval over worlds.",
                [bars(table)],
                readable(table),
            )
            for title, table, reference in (
                ("Comparison", tables["comparison.csv"], "the default"),
                ("Ablation", tables["ablation.csv"], "the published method"),
            )
            if len(table)
        ),
        *(
            ReportSection(
                f"Paths, {label}",
                f"The worlds with the lowest mean score, and each method's first seed. {MAP_LEGEND}",
                figures,
            )
            for guided, label in _GUIDANCE_LABELS.items()
            if (figures := _plot_hardest_worlds(study, evaluations, guided))
        ),
    ]
    if missing := [str(entry) for entry in study.list_entries() if entry not in evaluations]:
        text = (
            f"These evaluations are not in the tables yet: {'; '.join(missing)}. {' '.join(study.failures)}"
        )
        sections.insert(0, ReportSection("Unfinished", text))
    title = (
        f"Navigation methods on {study.platform.name} ({run.settings['robot']}) in {len(study.worlds)} worlds"
    )
    write_report(run, title, format_key_metrics(summary), sections, inputs)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Format a comparison or ablation table for display, with each mean and its spread in one cell."""
    return pd.DataFrame(
        {
            "Method": table["method"],
            "Training seeds": table["seeds"],
            "Trials": table["trials"],
            "Global path": table["guided"].map(_GUIDANCE_LABELS),
            "Success (%)": _format_means(table, "success_rate", *_PERCENT),
            "Collisions (%)": _format_means(table, "collision_rate", *_PERCENT),
            "Timeouts (%)": _format_means(table, "timeout_rate", *_PERCENT),
            "Score (of 0.5)": _format_means(table, "score", *_SCORE),
            "Change in success (points)": _format_changes(table, "success_rate", *_PERCENT),
            "Change in score": _format_changes(table, "score", *_SCORE),
        }
    )


def _format_means(table: pd.DataFrame, metric: str, scale: float, digits: int) -> list[str]:
    return [
        f"{mean:.{digits}f}" if pd.isna(std) else f"{mean:.{digits}f} ± {std:.{digits}f}"
        for mean, std in scale * table[[metric, f"{metric}_std"]].to_numpy(float)
    ]


def _format_changes(table: pd.DataFrame, metric: str, scale: float, digits: int) -> list[str]:
    columns = [f"{metric}_change_{key}" for key in ("mean", "low", "high")]
    return [
        "" if pd.isna(mean) else f"{mean:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"
        for mean, low, high in scale * table[columns].to_numpy(float)
    ]


def bars(table: pd.DataFrame) -> Figure:
    """Plot the success rates and scores of a comparison or ablation table as bar charts."""
    names = list(table["method"].unique())
    figure = Figure((9, 1.2 + 0.4 * len(names)), layout="constrained")
    for axes, (metric, maximum) in zip(
        figure.subplots(1, 2, sharey=True), (("success_rate", 1), ("score", 0.5)), strict=True
    ):
        for guided, rows in table.groupby("guided"):
            axes.barh(
                [names.index(name) + (-0.2 if guided else 0.2) for name in rows["method"]],
                rows[metric],
                0.4,
                xerr=rows[f"{metric}_std"].astype(float),
                color=BLUE if guided else ORANGE,
                label=_GUIDANCE_LABELS[bool(guided)],
            )
        axes.set(xlabel=metric.replace("_", " "), xlim=(0, maximum))
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    return add_legend(figure, axes)


def _plot_hardest_worlds(
    study: NavigationStudy, evaluations: Mapping[StudyEntry, NavigationEvaluation], guided: bool
) -> list[Figure]:
    paths = {
        entry.method.name: evaluation.paths.merge(evaluation.trials, on=["world", "trial"])
        for entry, evaluation in evaluations.items()
        if (entry.seed, entry.guided) == (study.seed, guided) and entry.method.name in COMPARED_METHODS
    }
    if not paths:
        return []
    trials = pd.concat(rows.drop_duplicates(["world", "trial"]) for rows in paths.values())
    scores, figures = trials.groupby("world")["score"].mean(), []
    for world in sorted(study.worlds, key=lambda world: scores[world.name])[:_DRAWN_WORLD_COUNT]:
        figures.append(figure := Figure((10, 4), layout="constrained"))
        figure.supylabel(f"world {world.name}")
        for index, (name, rows) in enumerate(paths.items(), 1):
            axes = figure.add_subplot(1, len(COMPARED_METHODS), index, title=name)
            draw_trials(axes, world, rows[rows["world"] == world.name], study.platform)
    return figures
