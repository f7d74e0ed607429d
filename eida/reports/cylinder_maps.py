"""Draw trials in worlds of static cylinders, such as BARN's."""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure

from eida.platforms import Platform
from eida.reports.html import ReportSection
from eida.reports.plots import GREEN, GREY, OUTCOME_COLOURS, draw_footprint, draw_scale_bar
from eida.reports.trial_records import find_trial_slices
from eida.worlds.world import World

MAX_TRIALS_PER_WORLD = 10
MAP_LEGEND = (
    "Blue paths reached the green goal region, red ones ended in a collision and orange ones in a timeout. "
    "The robot's footprint is drawn to scale at the start, and where a trial failed."
)


def build_cylinder_sections(
    worlds: Sequence[World], trials: pd.DataFrame, paths: pd.DataFrame, platform: Platform
) -> list[ReportSection]:
    """Draw each of `worlds` with its first rows of `trials`, which is sorted worst first."""
    trials = trials[trials["world"].isin([world.name for world in worlds])]
    drawn = trials.groupby("world").head(MAX_TRIALS_PER_WORLD)[["world", "trial", "outcome"]]
    slices = find_trial_slices(paths)
    rows = np.r_[*(slices[key] for key in zip(drawn["world"], drawn["trial"], strict=True))]
    paths_by_world = dict(list(paths.iloc[rows].merge(drawn, on=["world", "trial"]).groupby("world")))
    failed = set(drawn["world"][drawn["outcome"] != "success"])
    note = f" Each world shows its {MAX_TRIALS_PER_WORLD} worst trials." if len(drawn) < len(trials) else ""
    return [
        ReportSection(
            title,
            MAP_LEGEND + note,
            [
                _plot_map_row(row, paths_by_world, platform, width)
                for row in batched(subset, width, strict=False)
            ],
        )
        for title, subset, width in (
            ("Worlds with a failure", [world for world in worlds if world.name in failed], 5),
            ("Worlds without a failure", [world for world in worlds if world.name not in failed], 10),
        )
        if subset
    ]


def draw_world(axes: Axes, world: World) -> None:
    """Draw the obstacles and the goal region of `world`, with a scale bar."""
    for centres, radius, colour in (
        (world.goal[None], world.goal_tolerance_m, GREEN + "30"),
        (world.centres, world.radius, GREY),
    ):
        axes.add_collection(
            EllipseCollection(
                2 * radius,
                2 * radius,
                0,
                units="xy",
                offsets=centres,
                offset_transform=axes.transData,
                facecolors=colour,
            )
        )
        axes.update_datalim([centres.min(axis=0) - radius, centres.max(axis=0) + radius])
    axes.autoscale_view()
    axes.set(aspect="equal", anchor="S")
    axes.set_axis_off()
    draw_scale_bar(axes)


def draw_trials(axes: Axes, world: World, paths: pd.DataFrame, platform: Platform) -> None:
    """Draw `world` with its rows of `NavigationEvaluation.paths`, which also have each trial's `outcome`."""
    draw_world(axes, world)
    draw_footprint(axes, platform.footprint, world.start)
    for (_, outcome), path in paths.groupby(["trial", "outcome"]):
        axes.plot(path["x"], path["y"], color=OUTCOME_COLOURS[outcome], linewidth=1)
        if outcome != "success":
            draw_footprint(
                axes, platform.footprint, path[["x", "y", "yaw"]].to_numpy()[-1], OUTCOME_COLOURS[outcome]
            )


def _plot_map_row(
    worlds: Sequence[World], paths: Mapping[Any, pd.DataFrame], platform: Platform, column_count: int
) -> Figure:
    figure = Figure((10, 29 / column_count))
    for index, world in enumerate(worlds):
        axes = figure.add_axes((index / column_count, 0.08, 0.96 / column_count, 0.9))
        draw_trials(axes, world, paths[world.name], platform)
        axes.text(0.5, -0.01, world.name, transform=axes.transAxes, ha="center", va="top", fontsize=8)
    return figure
