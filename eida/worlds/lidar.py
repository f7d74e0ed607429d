"""Exact planar ray casting against cylinders."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import inline_kernel, portable
from eida.geometry import Array
from eida.platforms.platform import LidarSettings


class BeamTable(NamedTuple):
    """A lidar for kernels: its position in the body frame, and beam directions relative to the first beam."""

    x: float
    y: float
    first_angle_body: float
    spacing: float
    cos: Array
    sin: Array
    range_max: float


def build_beam_table(lidar: LidarSettings) -> BeamTable:
    angles = lidar.angles_body
    relative_angles = angles - angles[0]
    return BeamTable(
        lidar.x,
        lidar.y,
        angles[0],
        relative_angles[1],
        np.cos(relative_angles),
        np.sin(relative_angles),
        lidar.range_max,
    )


@inline_kernel
def select_nearby_cylinders(centres: Array, y: float, max_distance: float) -> Array:
    """Return the rows of `centres`, which is sorted by y, whose y is within `max_distance` of `y`."""
    return centres[_count_below(centres, y - max_distance) : _count_below(centres, y + max_distance)]


@portable
def _count_below(centres: Array, y: float) -> int:
    """Implement `searchsorted` on the y column, since CUDA kernels lack it."""
    low, high = 0, len(centres)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if centres[middle, 1] < y else (low, middle)
    return low


@portable
def compute_lidar_origin(beams: BeamTable, pose: Array) -> tuple[float, float, float]:
    """Return the lidar's position and its first beam's direction, in the parent frame of `pose`."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    x, y = pose[0] + cos * beams.x - sin * beams.y, pose[1] + sin * beams.x + cos * beams.y
    return x, y, pose[2] + beams.first_angle_body


@portable
def cast_scan(centres: Array, radius: float, beams: BeamTable, pose: Array, ranges: Array) -> None:
    """Write the scan from `pose` to `ranges`, (beam_count,), with infinity where nothing is within range.

    Each cylinder is projected onto the few beams that it covers, which is cheaper than tracing each ray.
    """
    x, y, heading = compute_lidar_origin(beams, pose)
    cos, sin = math.cos(heading), math.sin(heading)
    ranges[:] = np.inf
    nearby = select_nearby_cylinders(centres, y, beams.range_max + radius)
    for index in range(len(nearby)):
        dx, dy = nearby[index, 0] - x, nearby[index, 1] - y
        add_disc_to_scan(cos * dx + sin * dy, cos * dy - sin * dx, radius, beams, ranges)


@inline_kernel
def add_disc_to_scan(forward: float, left: float, radius: float, beams: BeamTable, ranges: Array) -> None:
    """Lower `ranges` to a disc, whose centre is given in the frame of the lidar's first beam."""
    tangent_squared = forward * forward + left * left - radius * radius
    if tangent_squared <= 0:
        ranges[:] = 0
    elif tangent_squared <= (beams.range_max + radius) ** 2:
        bearing, beams_per_radian = _approximate_bearing(forward, left), 1 / beams.spacing
        half_width = min(radius / math.sqrt(tangent_squared), math.pi / 2) + _BEARING_ERROR
        # A disc may straddle the first beam, so its bearing plus 2π is tested too.
        for centre in (bearing, bearing + 2 * math.pi):
            first = max(int(math.ceil((centre - half_width) * beams_per_radian)), 0)  # noqa: RUF046 (a float on CUDA)
            last = min(int(math.floor((centre + half_width) * beams_per_radian)), len(ranges) - 1)  # noqa: RUF046
            for beam in range(first, last + 1):
                projection = forward * beams.cos[beam] + left * beams.sin[beam]
                half_chord_squared = projection * projection - tangent_squared
                distance = projection - math.sqrt(abs(half_chord_squared))
                hit = (half_chord_squared >= 0) & (projection > 0) & (distance <= beams.range_max)
                ranges[beam] = min(ranges[beam], distance if hit else np.inf)


_BEARING_ERROR = 0.002


@portable
def _approximate_bearing(x: float, y: float) -> float:
    """Approximate `atan2(y, x)` to within `_BEARING_ERROR`. This only selects the beams to test."""
    slope = min(abs(x), abs(y)) / max(abs(x), abs(y))
    angle = slope * (math.pi / 4 + (1 - slope) * (0.2447 + 0.0663 * slope))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)
