"""The area that a footprint can sweep before it stops, tested against obstacles and against unobserved space.

Only bounds on the translation and on the rotation are known, not their timing. So the area is the union of paths
that translate part of the way, rotate by any angle within the bounds, and translate the rest of the way.
"""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.safety.footprint_distance import compute_box_distance, compute_clearance
from eida.safety.observed_space import ObservedArea, is_observed
from eida.worlds.collision import CollisionShape

_PIVOT_SPACING_M, _MAX_PIVOT_COUNT = 0.05, 12
_ARC_SPACING_M, _MAX_ANGLE_COUNT = 0.02, 32


@kernel
def compute_reach(outline: CollisionShape, travel: Array) -> float:
    """Return the radius around the body's origin that holds the swept area. `travel` is (3, 2)."""
    return outline.outer_radius + math.hypot(travel[0].max(), travel[1].max())


@kernel
def sample_paths(outline: CollisionShape, travel: Array) -> tuple[Array, Array, float]:
    """Return the pivots as rows of `x, y, remaining fraction`, the rotations, and the step between those."""
    reach_m = compute_reach(outline, travel)
    interval_count = min(math.ceil((reach_m - outline.outer_radius) / _PIVOT_SPACING_M), _MAX_PIVOT_COUNT)
    pivots, pivot_count = np.zeros((1 + 4 * interval_count, 3)), 1
    pivots[0, 2] = 1.0
    for interval in range(1, interval_count + 1):
        fraction = interval / interval_count
        for x_side in range(2):
            for y_side in range(2):
                # A box that is narrower than the spacing is represented by its larger side.
                if _is_distinct(travel[0], x_side) and _is_distinct(travel[1], y_side):
                    pivots[pivot_count, 0] = fraction * (1 - 2 * x_side) * travel[0, x_side]
                    pivots[pivot_count, 1] = fraction * (1 - 2 * y_side) * travel[1, y_side]
                    pivots[pivot_count, 2] = 1 - fraction
                    pivot_count += 1
    left, right = min(travel[2, 0], math.pi), min(travel[2, 1], math.pi)
    step = max(_ARC_SPACING_M / reach_m, (left + right) / _MAX_ANGLE_COUNT)
    left_count, right_count = math.ceil(left / step), math.ceil(right / step)
    angles = np.zeros(1 + left_count + right_count)
    for index in range(left_count):
        angles[1 + index] = left * (1 - index / left_count)
    for index in range(right_count):
        angles[1 + left_count + index] = -right * (1 - index / right_count)
    return pivots[:pivot_count], angles, step if len(angles) > 1 else 0.0


@kernel
def _is_distinct(extents: Array, side: int) -> bool:
    return side == int(extents[1] > extents[0]) or extents[side] > _ARC_SPACING_M / 4


@kernel
def compute_swept_clearances(
    outline: CollisionShape, travel: Array, points: Array, required: Array, clearances: Array
) -> bool:
    """Fill `clearances` with each point's distance from the swept area. Return False once one is below `required`.

    Args:
        points: In the body frame, (point_count, 2).
    """
    pivots, angles, angle_step = sample_paths(outline, travel)
    xs, ys = points[:, 0].copy(), points[:, 1].copy()
    clearances[:] = np.inf
    for pivot_x, pivot_y, remaining in pivots:
        # The rest of the translation stretches the footprint's box.
        center_x = outline.center_x + remaining * (travel[0, 0] - travel[0, 1]) / 2
        center_y = remaining * (travel[1, 0] - travel[1, 1]) / 2
        half_length = outline.half_length + remaining * (travel[0, 0] + travel[0, 1]) / 2
        half_width = outline.half_width + remaining * (travel[1, 0] + travel[1, 1]) / 2
        for angle in angles:
            cos, sin = math.cos(angle), math.sin(angle)
            for index in range(len(xs)):
                dx, dy = xs[index] - pivot_x, ys[index] - pivot_y
                distance = compute_box_distance(
                    cos * dx + sin * dy - center_x, cos * dy - sin * dx - center_y, half_length, half_width
                )
                # Where the count of angles is capped, the gaps between them count as swept.
                sampling_error = max(math.sqrt(dx * dx + dy * dy) * angle_step - 2 * _ARC_SPACING_M, 0.0) / 2
                clearances[index] = min(
                    clearances[index], distance - outline.rounding_radius - sampling_error
                )
            for index in range(len(xs)):
                if clearances[index] < required[index]:
                    return False
    return True


@kernel
def compute_unobserved_depths(
    outline: CollisionShape,
    samples: Array,
    travel: Array,
    pose: Array,
    area: ObservedArea,
    allowed: Array,
    depths: Array,
) -> bool:
    """Fill `depths` with how far each outline sample enters unobserved space. Return False once one is above `allowed`.

    Args:
        samples: Points on the outline, (sample_count, 2).
        pose: The body's pose in the frame of `area`. The footprint there counts as observed.
    """
    pivots, angles, _ = sample_paths(outline, travel)
    pose_cos, pose_sin = math.cos(pose[2]), math.sin(pose[2])
    depths[:] = 0.0
    for pivot_x, pivot_y, remaining in pivots:
        for angle in angles:
            cos, sin = math.cos(angle), math.sin(angle)
            for index in range(len(samples)):
                # Each sample leads the translation that points out of its own side of the footprint.
                x, y = samples[index, 0], samples[index, 1]
                y += remaining * (travel[1, 0] if y > 0 else -travel[1, 1])
                x += remaining * (travel[0, 0] if x > outline.center_x else -travel[0, 1])
                x, y = pivot_x + cos * x - sin * y, pivot_y + sin * x + cos * y
                if not is_observed(
                    area, pose[0] + pose_cos * x - pose_sin * y, pose[1] + pose_sin * x + pose_cos * y
                ):
                    depths[index] = max(depths[index], compute_clearance(outline, x, y))
                    if depths[index] > allowed[index]:
                        return False
    return True
