"""Convert from the world frame to SVG coordinates, and render the SVG templates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from eida.geometry import Array
from eida.platforms.platform import Footprint
from eida.reports.contact_point import find_contact_point
from eida.reports.html import TEMPLATES
from eida.reports.map_raster import MAP_COLOURS, rasterize_map
from eida.reports.plots import BLUE, GREEN, OUTCOME_COLOURS
from eida.reports.trial_records import TrialRecord
from eida.worlds.world import World

_COLOURS = (
    MAP_COLOURS | OUTCOME_COLOURS | {"robot": BLUE, "goal": GREEN, "person": "#d6409f", "ink": "#1f2937"}
)
_MAX_POLYLINE_POINTS = 400
_MARGIN_M = 1.5


@dataclass(frozen=True)
class Canvas:
    """A rectangle of the world frame, from `lower` to `upper`, drawn at `scale` SVG units per metre."""

    lower: Array
    upper: Array
    scale: float

    @staticmethod
    def fit_points(points: Array, size: tuple[int, int]) -> Canvas:
        """Return the canvas of `size` units that is centred on `points`, (count, 2), and contains them."""
        lower, upper = points.min(axis=0) - _MARGIN_M, points.max(axis=0) + _MARGIN_M
        scale = min(size / (upper - lower))
        centre, half_size = (lower + upper) / 2, np.array(size) / scale / 2
        return Canvas(centre - half_size, centre + half_size, scale)

    def project_points(self, points: Array) -> Array:
        """Return SVG coordinates, (..., 2), whose y points down. Integers keep the files small."""
        offsets = (points[..., :2] - (self.lower[0], self.upper[1])) * (1, -1)
        return np.rint(offsets * self.scale).astype(int)

    def project_discs(self, discs: Array) -> Array:
        """Convert rows of `x, y, radius`."""
        return np.column_stack([self.project_points(discs), np.ceil(discs[:, 2] * self.scale).astype(int)])

    def format_polyline(self, points: Array, max_count: int = _MAX_POLYLINE_POINTS) -> str:
        return format_points(self.project_points(points[select_indices(len(points), max_count)]))


def select_indices(row_count: int, max_count: int) -> Array:
    """Return at most `max_count` indices, evenly spread, which include the first and the last."""
    return np.linspace(0, row_count - 1, min(row_count, max_count)).round().astype(int)


def format_points(points: Array, separator: str = " ") -> str:
    return separator.join(f"{x},{y}" for x, y in points.tolist())


def collect_route_points(record: TrialRecord) -> Array:
    """Return the points that a drawing of `record` must contain, (count, 2)."""
    world = record.world
    return np.vstack([record.poses[:, :2], world.goal, world.goal if world.route is None else world.route])


def build_map_layer(canvas: Canvas, world: World, max_side_pixels: int) -> dict[str, Any]:
    """Return the argument of the `draw_map` macro: the static obstacles of `world`."""
    layer: dict[str, Any] = {
        "has_grid": world.has_grid,
        "size": canvas.project_points(np.array([canvas.upper[0], canvas.lower[1]])),
        "cylinders": canvas.project_points(world.centres).tolist(),
        "cylinder_diameter": round(2 * world.radius * canvas.scale, 1),
    }
    if raster := rasterize_map(world, canvas.lower, canvas.upper, max_side_pixels):
        (left, bottom), (right, top) = canvas.project_points(np.array([raster.lower, raster.upper]))
        layer |= {"image": raster.image, "box": (left, top, right - left, bottom - top)}
        layer["has_unmapped"] = np.asarray(raster.image).max() == list(MAP_COLOURS).index("unmapped")
    return layer


def build_route_layer(canvas: Canvas, world: World) -> dict[str, Any]:
    """Return the argument of the `draw_route` macro: the start, the reference route and the goal region."""
    return {
        "start": canvas.project_points(world.start),
        "points": "" if world.route is None else canvas.format_polyline(world.route),
        "goal": canvas.project_discs(np.array([[*world.goal, world.goal_tolerance_m]]))[0],
    }


def project_contact_point(canvas: Canvas, record: TrialRecord, footprint: Footprint) -> list[int] | None:
    if record.result["outcome"] != "collision":
        return None
    return canvas.project_points(find_contact_point(record, footprint)).tolist()


def render_svg(template_name: str, **variables: Any) -> Markup:
    """Render a file of `templates/`. Text in `variables` is escaped."""
    return Markup(TEMPLATES.get_template(template_name).render(colours=_COLOURS, **variables))
