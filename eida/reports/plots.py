"""Colours and drawing functions that several reports use."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from matplotlib.transforms import Affine2D
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from eida.geometry import Array
from eida.platforms.platform import Footprint

BLUE, ORANGE, GREEN, RED, GREY = "#2166ac", "#e08214", "#1b7837", "#c51b2d", "#6b7280"
OUTCOME_COLOURS = {"success": BLUE, "collision": RED, "timeout": ORANGE}
AXIS_LABELS = ("vx (m/s)", "vy (m/s)", "wz (rad/s)")


def add_legend(figure: Figure, axes: Axes, marker_scale: float = 1) -> Figure:
    """Show the labels of `axes` in one row at the top of `figure`, and return the figure."""
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside upper center" if figure.get_constrained_layout() else "upper center",
        ncols=5,
        markerscale=marker_scale,
        frameon=False,
    )
    return figure


def plot_twists(
    times_s: Array, commands: Array, twists: dict[str, Array], axis_indices: Sequence[int]
) -> Figure:
    """Plot `commands` and up to two labelled `twists`, each (row_count, 3), in one panel per axis."""
    figure = Figure((10, 2 * len(axis_indices) + 0.5), layout="constrained")
    for axes, axis in zip(figure.subplots(len(axis_indices), sharex=True), axis_indices, strict=True):
        axes.step(times_s, commands[:, axis], where="post", color=GREY, linewidth=1, label="command")
        for (label, values), colour in zip(twists.items(), (BLUE, ORANGE), strict=False):
            axes.plot(times_s, values[:, axis], color=colour, linewidth=1, label=label)
        axes.set(ylabel=AXIS_LABELS[axis])
    axes.set(xlabel="time (s)")
    return add_legend(figure, axes)


def draw_footprint(
    axes: Axes, footprint: Footprint, pose: Sequence[float] | Array = (0, 0, 0), colour: str = GREEN
) -> None:
    """Draw the outline of `footprint` to scale at `pose`, `(x, y, yaw)` in the frame of `axes`."""
    axes.add_patch(
        FancyBboxPatch(
            (footprint.center_x - footprint.length / 2, -footprint.width / 2),
            footprint.length,
            footprint.width,
            boxstyle=f"round,pad=0,rounding_size={footprint.corner_radius}",
            transform=Affine2D().rotate(pose[2]).translate(pose[0], pose[1]) + axes.transData,
            fill=False,
            color=colour,
            zorder=3,
            label="footprint",
        )
    )


def draw_scale_bar(axes: Axes) -> None:
    """Draw a bar whose length is a power of ten metres, at most half as wide as the data. Call it last."""
    length_m = 10 ** np.floor(np.log10(max(axes.dataLim.width, 0.2) / 2))
    axes.add_artist(
        AnchoredSizeBar(
            axes.transData,
            length_m,
            f"{length_m:g} m",
            "upper left",
            borderpad=0.4,
            frameon=False,
            fontproperties={"size": 8},
        )
    )
