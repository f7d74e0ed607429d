"""Draw a trial on its map, and all routes of one map together, as SVG."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.colors import to_hex

from eida.platforms.platform import Footprint
from eida.reports import svg
from eida.reports.map_raster import find_free_bounds
from eida.reports.trial_records import TrialRecord

# Equal intervals from 0 to `max_speed`. The colour map's yellow end is illegible on white.
SPEED_COLOURS = [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 0.88, 8))]
_ROUTE_SIZE, _ROUTE_PIXELS, _ROUTE_POINTS = (1000, 800), 500, 300
_OVERVIEW_WIDTH, _OVERVIEW_PIXELS, _OVERVIEW_POINTS = 2400, 1600, 120


def render_route_map(record: TrialRecord, footprint: Footprint, max_speed: float) -> Markup:
    """Draw the path coloured by speed, with the robot and the moving obstacles at `record.critical_index`."""
    canvas = svg.Canvas.fit_points(svg.collect_route_points(record), _ROUTE_SIZE)
    indices = svg.select_indices(len(record.poses), _ROUTE_POINTS)
    points, pose = canvas.project_points(record.poses[indices]), record.poses[record.critical_index]
    # A segment that stands for several periods has their maximum speed.
    speeds = np.maximum.reduceat(record.speeds[1:], indices[:-1])
    levels = np.minimum(speeds / max_speed * len(SPEED_COLOURS), len(SPEED_COLOURS) - 1).astype(int)
    strokes: dict[str, str] = {}
    for first, last in pairwise([*np.flatnonzero(np.diff(levels, prepend=-1)), len(levels)]):
        colour = SPEED_COLOURS[levels[first]]
        strokes[colour] = strokes.get(colour, "") + "M" + svg.format_points(points[first : last + 1])
    return svg.render_svg(
        "route_map.svg",
        size=_ROUTE_SIZE,
        scale=canvas.scale,
        title=f"World {record.world.name}",
        map=svg.build_map_layer(canvas, record.world, _ROUTE_PIXELS),
        route=svg.build_route_layer(canvas, record.world),
        strokes=strokes,
        discs=canvas.project_discs(record.get_discs(record.critical_index)).tolist(),
        footprint=footprint,
        position=canvas.project_points(pose),
        heading=round(-np.degrees(pose[2])),
        contact=svg.project_contact_point(canvas, record, footprint),
    )


def render_overview(records: Sequence[TrialRecord], column_count: int) -> Markup:
    """Draw `records`, which share a map, on the whole of it. Earlier records are drawn on top.

    The drawing is sized for `1 / column_count` of the page's width.
    """
    world = records[0].world
    if len(records) > 1:  # The obstacles that the prior map lacks differ between routes.
        world = replace(world, grid=world.prior_map or world.grid)
    bounds = find_free_bounds(world.grid)
    width_m, height_m = bounds[1] - bounds[0]
    width = _OVERVIEW_WIDTH // column_count
    size = width, round(width * np.clip(height_m / width_m, 0.3, 0.8))
    canvas = svg.Canvas.fit_points(bounds, size)
    return svg.render_svg(
        "overview.svg",
        size=size,
        scale=canvas.scale,
        map=svg.build_map_layer(canvas, world, _OVERVIEW_PIXELS // column_count),
        trials=[
            {
                "name": record.world.name,
                "outcome": record.result["outcome"],
                "points": canvas.format_polyline(record.poses, _OVERVIEW_POINTS),
                "start": canvas.project_points(record.poses[0]),
                "end": canvas.project_points(record.poses[-1]),
            }
            for record in reversed(records)
        ],
    )


def render_legend(max_speed: float, has_people: bool, has_prior_map: bool) -> Markup:
    return svg.render_svg(
        "legend.svg",
        speed_colours=SPEED_COLOURS,
        max_speed=max_speed,
        has_people=has_people,
        has_prior_map=has_prior_map,
    )
