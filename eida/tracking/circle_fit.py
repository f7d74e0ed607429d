"""Fit a circle to the returns of a segment and to its silhouette."""

import math

import numpy as np

from eida.compute.kernels import kernel, portable
from eida.geometry import Array
from eida.tracking.sweep import Sweep

_ITERATION_COUNT, _MAX_SAMPLE_COUNT = 6, 40
_MODEL_ERROR_M, _CENTER_PRIOR_M = 0.006, 0.5


@portable
def compute_inlier_margin(sweep: Sweep) -> float:
    """Return how far a return may lie from a circle's surface, in m."""
    return 0.02 + 2.2 * sweep.noise_m


@portable
def add_residual(system: Array, a: float, b: float, c: float, residual: float, weight: float) -> None:
    """Add one row with the gradient `a, b, c` to the augmented normal equations `system`, (3, 4)."""
    for row, gradient in enumerate((a, b, c)):
        for column, value in enumerate((a, b, c, -residual)):
            system[row, column] += weight * gradient * value


@kernel
def solve_system(system: Array) -> tuple[float, float, float]:
    """Solve the positive definite normal equations `system`, (3, 4), which are overwritten."""
    for pivot in range(3):
        for row in range(3):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(4):
                    system[row, column] -= factor * system[pivot, column]
    return system[0, 3] / system[0, 0], system[1, 3] / system[1, 1], system[2, 3] / system[2, 2]


@kernel
def fit_circle(
    sweep: Sweep,
    segments: Array,
    index: int,
    owners: Array,
    circle: tuple[float, float, float],
    radius_std: float,
    initial_scale_m: float,
) -> tuple[float, float, float, float]:
    """Return `x, y, radius` and the centre's variance, by robust Gauss-Newton iteration from `circle`.

    Args:
        owners: Only beams with a negative value are used, (beam_count,).
        radius_std: The uncertainty of `circle`'s radius, in m.
        initial_scale_m: The residual beyond which a return is an outlier in the first iteration.
    """
    segment, system = segments[index], np.empty((3, 4))
    x, y, radius = circle
    stride = 1 + (segment.stop - segment.start) // _MAX_SAMPLE_COUNT
    point_weight, variance = stride / (sweep.noise_m**2 + _MODEL_ERROR_M**2), 1.0
    edge_weight = 1 / ((segment.range_m * sweep.spacing) ** 2 / 6 + _MODEL_ERROR_M**2)
    for iteration in range(_ITERATION_COUNT):
        scale_m = max(initial_scale_m * 0.5**iteration, compute_inlier_margin(sweep))
        system[:] = 0.0
        add_residual(system, 1.0, 0.0, 0.0, x - circle[0], _CENTER_PRIOR_M**-2)
        add_residual(system, 0.0, 1.0, 0.0, y - circle[1], _CENTER_PRIOR_M**-2)
        add_residual(system, 0.0, 0.0, 1.0, radius - circle[2], radius_std**-2)
        for beam in range(segment.start, segment.stop, stride):
            if owners[beam] < 0:
                dx, dy = x - sweep.xs[beam], y - sweep.ys[beam]
                distance = math.sqrt(dx * dx + dy * dy) + 1e-9
                weight = point_weight / (1 + ((distance - radius) / scale_m) ** 2) ** 2
                add_residual(system, dx / distance, dy / distance, -1.0, distance - radius, weight)
        for is_silhouette, bearing, side in (
            (segment.is_start_silhouette, segment.start_bearing, 1.0),
            (segment.is_stop_silhouette, segment.stop_bearing, -1.0),
        ):
            if is_silhouette:
                normal_x, normal_y = -side * math.sin(bearing), side * math.cos(bearing)
                residual = normal_x * (x - sweep.x) + normal_y * (y - sweep.y) - radius
                weight = edge_weight / (1 + (residual / (scale_m + 0.03)) ** 2) ** 2
                add_residual(system, normal_x, normal_y, -1.0, residual, weight)
        variance = _compute_center_variance(system)
        step_x, step_y, step_radius = solve_system(system)
        x, y, radius = x + step_x, y + step_y, radius + step_radius
    return x, y, radius, variance


@kernel
def _compute_center_variance(system: Array) -> float:
    """Return the trace of the centre's covariance, with the radius marginalised."""
    xx = system[0, 0] - system[0, 2] ** 2 / system[2, 2]
    yy = system[1, 1] - system[1, 2] ** 2 / system[2, 2]
    xy = system[0, 1] - system[0, 2] * system[1, 2] / system[2, 2]
    return (xx + yy) / (xx * yy - xy * xy)


@portable
def is_on_circle(sweep: Sweep, beam: int, x: float, y: float, radius: float) -> bool:
    """Return whether a return lies on the side of the circle that faces the lidar."""
    dx, dy = sweep.xs[beam] - x, sweep.ys[beam] - y
    margin_m = compute_inlier_margin(sweep)
    depth_m = (dx * (sweep.xs[beam] - sweep.x) + dy * (sweep.ys[beam] - sweep.y)) / sweep.ranges[beam]
    return abs(math.sqrt(dx * dx + dy * dy) - radius) < margin_m and depth_m < margin_m


@kernel
def compute_shape_error(sweep: Sweep, start: int, stop: int, x: float, y: float, radius: float) -> float:
    """Return how far the returns deviate from the circle, in multiples of what noise would explain.

    Residuals are averaged in groups, so that a corner stands out from noise that is as large as it.
    """
    group_count, total = min(stop - start, 7), 0.0
    for group in range(group_count):
        first = start + (stop - start) * group // group_count
        last = start + (stop - start) * (group + 1) // group_count
        residual = 0.0
        for beam in range(first, last):
            residual += math.sqrt((sweep.xs[beam] - x) ** 2 + (sweep.ys[beam] - y) ** 2) - radius
        total += (residual / (last - first)) ** 2 / (sweep.noise_m**2 / (last - first) + 0.004**2)
    return math.sqrt(total / group_count)
