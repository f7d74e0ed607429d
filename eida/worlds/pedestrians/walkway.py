"""The strip along a route that pedestrians walk in, and their distance from walls."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.worlds.collision import CollisionShape, compute_static_clearance
from eida.worlds.grid import OccupancyGrid
from eida.worlds.moving_obstacles import PERSON_RADIUS_M

SPACING_M = 0.1
_LANE_WALL_DISTANCE_M = PERSON_RADIUS_M + 0.05
_MAX_HALF_WIDTH_M = 1.5
_MAX_EXTENSION_M = 2.0
# Lanes converge on a door at this slope.
_MAX_LANE_SLOPE = 0.4
_TANGENT_HALF_WINDOW = 6


class Walls(NamedTuple):
    """A world's static obstacles, for kernels."""

    centres: Array
    radius: float
    grid: OccupancyGrid


class Walkway(NamedTuple):
    """A route sampled every `SPACING_M`, and extended straight past both ends where there is room.

    Attributes:
        points: Positions in metres, (point_count, 2).
        normals: Unit vectors to the left, (point_count, 2).
        widths: How far a lane may be to the left and to the right, in metres, (point_count, 2).
        start_index, goal_index: The route's ends.
    """

    points: Array
    normals: Array
    widths: Array
    start_index: int
    goal_index: int


def build_walkway(route: Array, walls: Walls) -> Walkway:
    """Build the walkway of `route`, (point_count, 2), which is at least `SPACING_M` long."""
    lengths_m = np.r_[0, np.hypot(*np.diff(route, axis=0).T).cumsum()]
    samples_m = np.arange(0, lengths_m[-1] + SPACING_M / 2, SPACING_M)
    points = np.column_stack([np.interp(samples_m, lengths_m, column) for column in route.T])
    tangents = _compute_tangents(points)
    before = _sample_free_line(walls, points[0], -tangents[0])[::-1]
    points = np.concatenate([before, points, _sample_free_line(walls, points[-1], tangents[-1])])
    normals = _compute_tangents(points)[:, ::-1] * [-1.0, 1.0]
    widths = np.array(
        [
            [measure_free_length(walls, point, side * normal, _MAX_HALF_WIDTH_M) for side in (1, -1)]
            for point, normal in zip(points, normals, strict=True)
        ]
    )
    ramp = _MAX_LANE_SLOPE * SPACING_M * np.arange(len(points))[:, None]
    for _ in range(2):
        widths = (np.minimum.accumulate(widths - ramp) + ramp)[::-1]
    return Walkway(points, normals, widths.copy(), len(before), len(before) + len(samples_m) - 1)


def _compute_tangents(points: Array) -> Array:
    padded = np.pad(points, ((_TANGENT_HALF_WINDOW,), (0,)), mode="edge")
    chords = padded[2 * _TANGENT_HALF_WINDOW :] - padded[: len(points)]
    return chords / np.maximum(np.hypot(*chords.T), 1e-9)[:, None]


def _sample_free_line(walls: Walls, origin: Array, direction: Array) -> Array:
    point_count = int(measure_free_length(walls, origin, direction, _MAX_EXTENSION_M) / SPACING_M)
    return origin + SPACING_M * np.arange(1, point_count + 1)[:, None] * direction


@kernel
def compute_wall_distance(walls: Walls, x: float, y: float) -> float:
    """Return the distance from a point to the nearest static obstacle, in metres: at most 0.5, negative inside."""
    point = CollisionShape(0.0, 0.0, 0.0, 0.0, 0.0)
    return compute_static_clearance(walls.centres, walls.radius, walls.grid, point, x, y, 0.0)


@kernel
def measure_free_length(walls: Walls, origin: Array, direction: Array, max_length_m: float) -> float:
    """Return how far a person can walk from `origin` along the unit vector `direction`, clear of walls."""
    length_m = 0.0
    while length_m < max_length_m:
        x, y = origin[0] + length_m * direction[0], origin[1] + length_m * direction[1]
        margin_m = compute_wall_distance(walls, x, y) - _LANE_WALL_DISTANCE_M
        if margin_m < 0:
            return length_m
        length_m += max(margin_m, 0.03)
    return max_length_m


@kernel
def compute_wall_normal(walls: Walls, x: float, y: float, distance_m: float) -> tuple[float, float]:
    """Return the unit vector away from the nearest wall, which is `distance_m` from `x, y`."""
    slope_x = compute_wall_distance(walls, x + 1e-4, y) - distance_m
    slope_y = compute_wall_distance(walls, x, y + 1e-4) - distance_m
    length = max(math.hypot(slope_x, slope_y), 1e-12)
    return slope_x / length, slope_y / length


@kernel
def compute_lane_point(walkway: Walkway, index: int, lane: float) -> tuple[float, float]:
    """Return the position at `index` in `lane`, which runs from 0 at the right edge to 1 at the left edge."""
    offset_m = lane * walkway.widths[index, 0] - (1 - lane) * walkway.widths[index, 1]
    return (
        walkway.points[index, 0] + offset_m * walkway.normals[index, 0],
        walkway.points[index, 1] + offset_m * walkway.normals[index, 1],
    )
