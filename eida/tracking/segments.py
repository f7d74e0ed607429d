"""Split a sweep into convex segments, and describe their shapes."""

import math

import numpy as np

from eida.compute.kernels import kernel, portable
from eida.geometry import Array
from eida.tracking.circle_fit import compute_shape_error, fit_circle
from eida.tracking.sweep import Sweep

MAX_RANGE_M = 9.0
MIN_LEG_WIDTH_M, MAX_LEG_WIDTH_M, MAX_OBSTACLE_WIDTH_M = 0.085, 0.22, 1.5
MIN_DISC_RADIUS_M, MAX_DISC_RADIUS_M = 0.135, 0.7
SEGMENT = np.dtype(
    [
        # The beams are `start:stop`. Their edges lie half a beam beyond them.
        ("start", np.int64),
        ("stop", np.int64),
        ("start_bearing", float),
        ("stop_bearing", float),
        # The mean of the returns, its range, and the distance between the edges.
        ("x", float),
        ("y", float),
        ("range_m", float),
        ("width_m", float),
        # The length of the unbroken surface that the segment is part of.
        ("surface_width_m", float),
        # The fitted circle, unless `shape_error` is infinite.
        ("center_x", float),
        ("center_y", float),
        ("radius", float),
        ("center_variance", float),
        ("shape_error", float),
        ("is_disc", bool),
        # Whether the next beam passes behind the segment, so that this is the obstacle's own edge.
        ("is_start_silhouette", bool),
        ("is_stop_silhouette", bool),
        ("has_moved", bool),
        ("is_static", bool),
    ],
    align=True,
)
_MAX_BRIDGED_SPACINGS = 4.5
_MIN_DISC_POINT_COUNT, _MAX_SHAPE_ERROR = 5, 1.6


@portable
def is_connected(sweep: Sweep, beam: int) -> bool:
    """Return whether `beam` and the next one end on the same surface."""
    angle = sweep.bearings[beam + 1] - sweep.bearings[beam]
    near, far = (
        min(sweep.ranges[beam], sweep.ranges[beam + 1]),
        max(sweep.ranges[beam], sweep.ranges[beam + 1]),
    )
    return angle < _MAX_BRIDGED_SPACINGS * sweep.spacing and (
        far - near < 0.07 + 3.5 * sweep.noise_m + 3 * near * angle
    )


@kernel
def find_segments(sweep: Sweep, segments: Array) -> int:
    """Write the segments within `MAX_RANGE_M` to `segments`, (beam_count,), in order. Return their count."""
    beam_count, count, start = len(sweep.ranges), 0, 0
    is_boundary, hull = np.zeros(beam_count + 1, np.bool_), np.empty(beam_count, np.int64)
    xs, ys = _smooth_returns(sweep)
    for stop in range(1, beam_count + 1):
        if stop < beam_count and is_connected(sweep, stop - 1):
            continue
        is_boundary[stop], first = True, start
        surface_width_m = math.hypot(xs[stop - 1] - xs[start], ys[stop - 1] - ys[start])
        while first < stop:
            last = first + 1
            while not is_boundary[last]:
                last += 1
            vertex = _find_concave_vertex(xs, ys, first, last, 0.035 + 2.2 * sweep.noise_m, hull)
            if vertex >= 0:
                is_boundary[vertex] = True
                continue
            if (
                min(sweep.ranges[first], sweep.ranges[(first + last) // 2], sweep.ranges[last - 1])
                < MAX_RANGE_M
            ):
                _describe_segment(sweep, segments, count, first, last)
                segments[count].surface_width_m = surface_width_m
                count += 1
            first = last
        start = stop
    return count


@kernel
def _smooth_returns(sweep: Sweep) -> tuple[Array, Array]:
    """Return the returns of a noisy lidar averaged with their neighbours on the same surface."""
    xs, ys = sweep.xs.copy(), sweep.ys.copy()
    for beam in range(1, len(xs) - 1 if sweep.noise_m > 0.008 else 0):
        if is_connected(sweep, beam - 1) and is_connected(sweep, beam):
            xs[beam] = (sweep.xs[beam - 1] + sweep.xs[beam] + sweep.xs[beam + 1]) / 3
            ys[beam] = (sweep.ys[beam - 1] + sweep.ys[beam] + sweep.ys[beam + 1]) / 3
    return xs, ys


@portable
def _find_concave_vertex(xs: Array, ys: Array, start: int, stop: int, min_depth_m: float, hull: Array) -> int:
    """Return the beam that lies deepest behind the returns' convex hull, or -1 if none is `min_depth_m` deep."""
    size = 0
    for beam in range(start, stop):
        while size >= 2 and _compute_side(xs, ys, hull[size - 2], beam, hull[size - 1]) >= 0:
            size -= 1
        hull[size] = beam
        size += 1
    vertex = -1
    for edge in range(size - 1):
        first, last = hull[edge], hull[edge + 1]
        length_m = math.sqrt((xs[last] - xs[first]) ** 2 + (ys[last] - ys[first]) ** 2)
        for beam in range(first + 1, last):
            depth_m = _compute_side(xs, ys, first, last, beam) / length_m
            if depth_m > min_depth_m:
                vertex, min_depth_m = beam, depth_m
    return vertex


@portable
def _compute_side(xs: Array, ys: Array, first: int, last: int, beam: int) -> float:
    """Return a cross product that is positive if `beam` ends behind the chord from `first` to `last`."""
    return (xs[beam] - xs[first]) * (ys[last] - ys[first]) - (ys[beam] - ys[first]) * (xs[last] - xs[first])


@portable
def _describe_segment(sweep: Sweep, segments: Array, index: int, start: int, stop: int) -> None:
    segment, last = segments[index], stop - 1
    x = y = 0.0
    for beam in range(start, stop):
        x, y = x + sweep.xs[beam], y + sweep.ys[beam]
    segment.start, segment.stop, segment.x, segment.y = start, stop, x / (stop - start), y / (stop - start)
    segment.range_m = math.hypot(segment.x - sweep.x, segment.y - sweep.y)
    segment.is_start_silhouette, segment.start_bearing = _describe_edge(sweep, start, start - 1)
    segment.is_stop_silhouette, segment.stop_bearing = _describe_edge(sweep, last, stop)
    # Noise along the beams does not count as width.
    depth_m = max(abs(sweep.ranges[last] - sweep.ranges[start]) - 2 * sweep.noise_m, 0.0)
    half_angle = min((segment.stop_bearing - segment.start_bearing) / 2, math.pi / 2)
    across_m = 2 * math.sqrt(sweep.ranges[start] * sweep.ranges[last]) * math.sin(half_angle)
    segment.width_m = math.hypot(across_m, depth_m)
    segment.is_disc = segment.has_moved = segment.is_static = False
    segment.shape_error = np.inf


@portable
def _describe_edge(sweep: Sweep, beam: int, neighbor: int) -> tuple[bool, float]:
    """Return whether the edge between a segment's outermost `beam` and `neighbor` is a silhouette, and its bearing."""
    if 0 <= neighbor < len(sweep.ranges):
        angle = sweep.bearings[neighbor] - sweep.bearings[beam]
        if abs(angle) < _MAX_BRIDGED_SPACINGS * sweep.spacing:
            is_behind = sweep.ranges[neighbor] > sweep.ranges[beam]
            return is_behind and not is_connected(sweep, min(beam, neighbor)), sweep.bearings[
                beam
            ] + angle / 2
    return False, sweep.bearings[beam] + (neighbor - beam) * sweep.spacing / 2


@kernel
def fit_discs(sweep: Sweep, segments: Array) -> None:
    """Fit a circle to each segment that may be a leg or a disc, and set `is_disc` if it determines a disc."""
    owners = np.full(len(sweep.ranges), -1)
    for index in range(len(segments)):
        segment = segments[index]
        has_silhouette = segment.is_start_silhouette or segment.is_stop_silhouette
        if segment.stop - segment.start < _MIN_DISC_POINT_COUNT or not (
            (MIN_LEG_WIDTH_M if has_silhouette else MAX_LEG_WIDTH_M) < segment.width_m < MAX_OBSTACLE_WIDTH_M
        ):
            continue
        radius = segment.width_m / 2
        scale = 1 + 0.8 * radius / segment.range_m
        guess = (sweep.x + scale * (segment.x - sweep.x), sweep.y + scale * (segment.y - sweep.y), radius)
        x, y, radius, variance = fit_circle(sweep, segments, index, owners, guess, 0.5, 4.0)
        segment.center_x, segment.center_y, segment.radius, segment.center_variance = x, y, radius, variance
        segment.shape_error = compute_shape_error(sweep, segment.start, segment.stop, x, y, radius)
        segment.is_disc = (
            MIN_DISC_RADIUS_M < radius < MAX_DISC_RADIUS_M
            and segment.width_m > MAX_LEG_WIDTH_M
            and segment.shape_error < _MAX_SHAPE_ERROR
            and 0.9 * radius < segment.width_m < 2.4 * radius
            and variance < 0.06**2
            and math.hypot(x - sweep.x, y - sweep.y) > segment.range_m
        )
