"""Signed distances from a robot's footprint to points in its body frame."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.worlds.collision import CollisionShape

_RING_M, _RING_COUNT = 0.02, 1000


@kernel
def compute_clearances(outline: CollisionShape, points_body: Array) -> Array:
    """Return each point's distance from the outline in m, (point_count,); negative inside it."""
    clearances = np.empty(len(points_body))
    for index in range(len(clearances)):
        clearances[index] = compute_clearance(outline, points_body[index, 0], points_body[index, 1])
    return clearances


@kernel
def compute_min_clearances(
    outline: CollisionShape, points_body: Array, distances: Array, poses: Array
) -> Array:
    """Return the least clearance at each of `poses`, (count, 3), from the results of `sort_by_distance`."""
    clearances = np.full(len(poses), np.inf)
    for index, (x, y, yaw) in enumerate(poses):
        cos, sin, reach_m = math.cos(yaw), math.sin(yaw), outline.outer_radius + math.hypot(x, y)
        for point in range(len(points_body)):
            if distances[point] - reach_m > clearances[index]:
                break
            dx, dy = points_body[point, 0] - x, points_body[point, 1] - y
            clearances[index] = min(
                clearances[index], compute_clearance(outline, cos * dx + sin * dy, cos * dy - sin * dx)
            )
    return clearances


@kernel
def sort_by_distance(points: Array) -> tuple[Array, Array]:
    """Return the points, (point_count, 2), in rings around the origin, and the inner radius of each one's ring."""
    rings, starts = np.empty(len(points), np.int64), np.zeros(_RING_COUNT + 1, np.int64)
    for index in range(len(points)):
        rings[index] = int(
            min(math.sqrt(points[index, 0] ** 2 + points[index, 1] ** 2) / _RING_M, _RING_COUNT - 1)
        )
        starts[rings[index] + 1] += 1
    for ring in range(_RING_COUNT):
        starts[ring + 1] += starts[ring]
    ordered, distances = np.empty((len(points), 2)), np.empty(len(points))
    for index in range(len(points)):
        ring = int(rings[index])
        position = starts[ring]
        ordered[position, 0], ordered[position, 1], distances[position] = (
            points[index, 0],
            points[index, 1],
            ring * _RING_M,
        )
        starts[ring] += 1
    return ordered, distances


@kernel
def compute_clearance(outline: CollisionShape, x: float, y: float) -> float:
    return (
        compute_box_distance(x - outline.center_x, y, outline.half_length, outline.half_width)
        - outline.rounding_radius
    )


@kernel
def compute_box_distance(x: float, y: float, half_length: float, half_width: float) -> float:
    """Return the signed distance from a box that is centred on the origin."""
    along, across = abs(x) - half_length, abs(y) - half_width
    return math.sqrt(max(along, 0.0) ** 2 + max(across, 0.0) ** 2) + min(max(along, across), 0.0)


def sample_outline(outline: CollisionShape, spacing_m: float) -> Array:
    """Return points on the outline, (point_count, 2), at most about `spacing_m` apart, with its corners."""
    corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (outline.half_length, outline.half_width)
    arc_angles = np.linspace(0, math.pi / 2, math.ceil(math.pi / 2 * outline.rounding_radius / spacing_m) + 1)
    vertices = np.vstack(
        [
            corner + outline.rounding_radius * np.column_stack([np.cos(angles), np.sin(angles)])
            for quadrant, corner in enumerate(corners)
            for angles in [arc_angles + quadrant * math.pi / 2]
        ]
    )
    edges = [
        np.linspace(start, end, math.ceil(math.dist(start, end) / spacing_m - 1e-6), endpoint=False)
        for start, end in zip(vertices, np.roll(vertices, -1, axis=0), strict=True)
    ]
    return np.vstack(edges) + np.array([outline.center_x, 0])
