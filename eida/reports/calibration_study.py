"""The CSV files, TensorBoard curves and report of `eida study calibration`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from eida.calibration.accuracy import TARGET_RELATIVE_ERROR
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.plots import BLUE, GREY, ORANGE
from eida.reports.tensorboard import TENSORBOARD_DIRECTORY, write_events
from eida.storage.files import write_text
from eida.storage.runs import RunDirectory
from eida.studies.calibration.config import PRIMARY_METHODS
from eida.studies.calibration.jobs import CalibrationStudy

OUTPUT_FILES = (
    "sessions.csv",
    "methods.csv",
    "comparisons.csv",
    "error_against_motion.csv",
    "steady_map_floor.csv",
    "steady_map_stairs.csv",
    TENSORBOARD_DIRECTORY,
)
# By summary key: the column's label and the number format.
_COLUMNS = {
    "time_s": ("Robot time (s)", ".1f"),
    "motion_m": ("Commanded motion (m)", ".1f"),
    "worst_error": ("Worst direction's error", ".1%"),
    "median_error": ("Median error", ".1%"),
    "worst_error_at_10_m": ("Worst error after 10 m", ".1%"),
    "final_worst_error": ("Final worst error", ".1%"),
}
_LEGGED_COLUMNS = {
    "floor_error": ("Error lower bound", ".1%"),
    "final_mean_error": ("Final mean error", ".1%"),
    "near_floor": ("Sessions within 2 points of the bound", ".0%"),
    "near_floor_time_s": ("Time to get within 2 points (s)", ".0f"),
}


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    methods = summary["methods"]
    return {
        name: f"{methods[name]['reached']:.0%} of sessions reached {TARGET_RELATIVE_ERROR:.0%} error; "
        f"final error in the worst direction {methods[name]['final_worst_error']['mean']:.1%}"
        for name in [name for name in PRIMARY_METHODS if name in methods] or list(methods)[:2]
    }


def write_calibration_study_report(
    run: RunDirectory,
    study: CalibrationStudy,
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    inputs: ReportInputs,
) -> None:
    """Write `tables` under their file names, the curves and the report. Write nothing if there are no tables."""
    if not tables:
        return
    for name, table in tables.items():
        write_text(run.directory / name, table.to_csv(index=False, float_format="%.4g"))
    for path in map(study.get_steady_state_map_path, study.config.terrains):
        if path.exists():
            write_text(run.directory / path.name, path.read_text())
    curves = tables["error_against_motion.csv"]
    wide = curves.pivot(index="motion_m", columns="method")
    wide.columns = [f"{error}/{method}" for error, method in wide.columns]
    write_events(
        run.directory,
        "calibration",
        [row.dropna().to_dict() for _, row in wide.reset_index().iterrows()],
        "motion_m",
    )
    planned_count = sum(len(batch.session_indices) for batch in study.config.build_batches())
    sections = [
        ReportSection(
            "Methods",
            f"{summary['scope']} {summary['sessions']} of {planned_count} sessions have run. Time, motion and the "
            f"first two errors are taken where the mean error settles below {TARGET_RELATIVE_ERROR:.0%}, or else "
            "at the end. Values are means with 95% bootstrap intervals.",
            table=_build_method_table(summary["methods"], _COLUMNS),
        ),
        ReportSection("Error against commanded motion", "Means over the sessions.", [_plot_errors(curves)]),
        *(
            ReportSection(
                f"Terrain: {terrain}",
                "The lower bound is the smallest mean error that the method's model can have on this gait.",
                table=_build_method_table(methods, _LEGGED_COLUMNS),
            )
            for terrain, methods in summary["terrains"].items()
            if study.robot_factory
        ),
        *(
            ReportSection(
                f"Relative to {reference}",
                "Ratios of means over the same sessions, truncated to equal duration, with paired 95% intervals.",
                table=_build_ratio_table(ratios),
            )
            for reference, ratios in tables["comparisons.csv"].groupby("reference")
        ),
    ]
    write_report(
        run, f"Calibration study of {study.platform.name}", format_key_metrics(summary), sections, inputs
    )


def _build_method_table(
    methods: Mapping[str, Mapping[str, Any]], columns: Mapping[str, tuple[str, str]]
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Method": name,
            "Sessions": f"{metrics['sessions']} × {metrics['seconds']:g} s",
            "Without a fall": f"{metrics['upright']:.0%}",
            f"Reached {TARGET_RELATIVE_ERROR:.0%} error": f"{metrics['reached']:.0%}",
            **{label: _format_cell(metrics[key], style) for key, (label, style) in columns.items()},
        }
        for name, metrics in methods.items()
    )


def _format_cell(interval: Mapping[str, float] | None, style: str) -> str:
    return "{mean:{0}} ({low:{0}}–{high:{0}})".format(style, **interval) if interval else "–"


def _build_ratio_table(ratios: pd.DataFrame) -> pd.DataFrame:
    cells = ratios.assign(
        cell=[f"{row.ratio:.2f} ({row.low:.2f}–{row.high:.2f})" for row in ratios.itertuples()]
    )
    table = cells.pivot(index="method", columns="measure", values="cell").reindex(cells["method"].unique())
    labels = {key: label.split(" (")[0] for key, (label, _) in _COLUMNS.items() if key in table}
    return table[list(labels)].rename(columns=labels).rename_axis(index="Method", columns=None).reset_index()


def _plot_errors(curves: pd.DataFrame) -> Figure:
    figure = Figure((10, 4.5), layout="constrained")
    colours = iter([*colormaps["Dark2"](range(8)), *colormaps["Set2"](range(8))])
    panels = dict(zip(("mean_error", "worst_error"), figure.subplots(1, 2), strict=True))
    for method, curve in curves[curves["motion_m"] > 0].groupby("method", sort=False):
        primary_colour = dict(zip(PRIMARY_METHODS, (BLUE, ORANGE), strict=True)).get(method)
        style = {"color": primary_colour or next(colours), "linewidth": 2.5 if primary_colour else 1}
        for name, axes in panels.items():
            axes.loglog(curve["motion_m"], curve[name], label=method, **style)
    panels["mean_error"].axhline(TARGET_RELATIVE_ERROR, color=GREY, linestyle=":")
    for name, axes in panels.items():
        axes.set(xlabel="commanded motion (m)", ylabel=name.replace("_", " ") + " over directions")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 3, 5, 7)),
            major_formatter=PercentFormatter(1, decimals=1),
            minor_formatter="",
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
