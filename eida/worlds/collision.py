"""Clearance between a robot's footprint and cylinders, or the solid cells of a grid."""

import math
from typing import Any, NamedTuple

import numpy as np

from eida.compute.kernels import portable, widen_integer, wrap_scalar_angle
from eida.geometry import Array
from eida.platforms.platform import Footprint
from eida.worlds.grid import OccupancyGrid, get_cell_distance
from eida.worlds.lidar import select_nearby_cylinders

MAX_CLEARANCE_M = 0.5
_SWEEP_STEP_M = 0.02


class CollisionShape(NamedTuple):
    """A footprint for kernels: a rectangle, inflated by `rounding_radius`. In metres, in the body frame."""

    center_x: float
    half_length: float
    half_width: float
    rounding_radius: float
    outer_radius: float


def build_collision_shape(footprint: Footprint) -> CollisionShape:
    rounding, swing = footprint.corner_radius, footprint.leg_swing
    half_length, half_width = footprint.length / 2 - rounding, footprint.width / 2 - rounding
    return CollisionShape(
        footprint.center_x, half_length, half_width, rounding + swing, footprint.outer_radius + swing
    )


@portable
def compute_cylinder_clearance(
    centres: Array, radius: float, shape: CollisionShape, x: float, y: float, yaw: float
) -> float:
    """Return the clearance to the nearest cylinder, in metres: at most `MAX_CLEARANCE_M`, negative in collision."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    nearby = select_nearby_cylinders(centres, y, shape.outer_radius + radius + MAX_CLEARANCE_M)
    nearest_squared = (MAX_CLEARANCE_M + shape.rounding_radius + radius) ** 2
    for index in range(len(nearby)):
        dx, dy = nearby[index, 0] - x, nearby[index, 1] - y
        squared = _compute_squared_box_distance(
            cos * dx + sin * dy - shape.center_x, cos * dy - sin * dx, shape.half_length, shape.half_width
        )
        nearest_squared = min(nearest_squared, squared)
    return math.sqrt(nearest_squared) - shape.rounding_radius - radius


@portable
def compute_disc_clearance(
    shape: CollisionShape, pose: Any, disc_x: float, disc_y: float, disc_radius: float
) -> float:
    """Return the clearance from the footprint at `pose` to one disc, in metres; negative in collision."""
    cos, sin, dx, dy = math.cos(pose[2]), math.sin(pose[2]), disc_x - pose[0], disc_y - pose[1]
    squared = _compute_squared_box_distance(
        cos * dx + sin * dy - shape.center_x, cos * dy - sin * dx, shape.half_length, shape.half_width
    )
    return math.sqrt(squared) - shape.rounding_radius - disc_radius


@portable
def compute_grid_clearance(
    grid: OccupancyGrid, shape: CollisionShape, x: float, y: float, yaw: float
) -> float:
    """Return the clearance to the nearest solid cell, in metres: at most `MAX_CLEARANCE_M`, negative in collision."""
    if not len(grid.distances):
        return MAX_CLEARANCE_M
    if get_cell_distance(grid, x, y) == 0:
        return -grid.cell_m
    cos, sin, half_cell = math.cos(yaw), math.sin(yaw), grid.cell_m / 2
    reach = int((shape.outer_radius + MAX_CLEARANCE_M) / grid.cell_m) + 1
    center_column, center_row = int((x - grid.origin_x) / grid.cell_m), int((y - grid.origin_y) / grid.cell_m)
    center_x, center_y = x + cos * shape.center_x, y + sin * shape.center_x
    nearest, (rows, columns) = MAX_CLEARANCE_M + shape.rounding_radius, grid.distances.shape
    for row in range(max(center_row - reach, 0), min(center_row + reach + 1, rows)):
        column, dy = max(center_column - reach, 0), grid.origin_y + (row + 0.5) * grid.cell_m - center_y
        while column < min(center_column + reach + 1, columns):
            free = widen_integer(grid.distances[row, column])
            if free == 0:
                dx = grid.origin_x + (column + 0.5) * grid.cell_m - center_x
                squared = _compute_squared_box_distance(
                    cos * dx + sin * dy, cos * dy - sin * dx, shape.half_length, shape.half_width
                )
                if squared < (nearest + 1.42 * half_cell) ** 2:
                    nearest = min(nearest, _compute_cell_distance(shape, cos, sin, dx, dy, half_cell))
            column += max(free, 1)
    return nearest - shape.rounding_radius if nearest > 0 else -shape.rounding_radius - half_cell


@portable
def _compute_cell_distance(
    shape: CollisionShape, cos: float, sin: float, dx: float, dy: float, half_cell: float
) -> float:
    """Return the distance from the shape's rectangle to the cell at `dx, dy`. It is attained at a corner of either."""
    squared = np.inf
    for side_x in (-1.0, 1.0):
        for side_y in (-1.0, 1.0):
            x, y = dx + side_x * half_cell, dy + side_y * half_cell
            from_cell_corner = _compute_squared_box_distance(
                cos * x + sin * y, cos * y - sin * x, shape.half_length, shape.half_width
            )
            x, y = side_x * shape.half_length, side_y * shape.half_width
            from_shape_corner = _compute_squared_box_distance(
                cos * x - sin * y - dx, sin * x + cos * y - dy, half_cell, half_cell
            )
            squared = min(squared, from_cell_corner, from_shape_corner)
    return math.sqrt(squared)


@portable
def _compute_squared_box_distance(x: float, y: float, half_length: float, half_width: float) -> float:
    return max(abs(x) - half_length, 0.0) ** 2 + max(abs(y) - half_width, 0.0) ** 2


@portable
def compute_static_clearance(
    centres: Array, radius: float, grid: OccupancyGrid, shape: CollisionShape, x: float, y: float, yaw: float
) -> float:
    """Return the clearance to the nearest cylinder or solid cell."""
    return min(
        compute_cylinder_clearance(centres, radius, shape, x, y, yaw),
        compute_grid_clearance(grid, shape, x, y, yaw),
    )


@portable
def compute_swept_clearance(
    centres: Array,
    radius: float,
    grid: OccupancyGrid,
    shape: CollisionShape,
    start_pose: Any,
    end_pose: Array,
) -> float:
    """Return the clearance at `end_pose`, or its minimum from `start_pose` on if a collision was possible."""
    dx, dy = end_pose[0] - start_pose[0], end_pose[1] - start_pose[1]
    yaw_change = wrap_scalar_angle(end_pose[2] - start_pose[2])
    travel_m = math.hypot(dx, dy) + abs(yaw_change) * shape.outer_radius
    min_clearance = compute_static_clearance(
        centres, radius, grid, shape, end_pose[0], end_pose[1], end_pose[2]
    )
    if min_clearance < travel_m:
        step_count = int(travel_m / _SWEEP_STEP_M) + 1
        for step in range(1, step_count):
            fraction = step / step_count
            x, y, yaw = (
                start_pose[0] + fraction * dx,
                start_pose[1] + fraction * dy,
                start_pose[2] + fraction * yaw_change,
            )
            min_clearance = min(
                min_clearance, compute_static_clearance(centres, radius, grid, shape, x, y, yaw)
            )
    return min_clearance
