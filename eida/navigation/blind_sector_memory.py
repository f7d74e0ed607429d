"""Obstacle points in the lidar's blind sectors, propagated by dead reckoning from earlier scans.

Without them, nearly all collisions of a trained policy are with an obstacle behind it, while turning in a dead end.
"""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import portable
from eida.geometry import Array
from eida.platforms.platform import LidarSettings

# More distant points are irrelevant, and degraded by dead reckoning error.
OBSTACLE_MEMORY_RANGE_M = 1.5


class SectorGeometry(NamedTuple):
    """The lidar's position, its sectors' unit directions, (sector_count, 2), and its blind arc. Body frame."""

    x: float
    y: float
    directions: Array
    blind_start_rad: float
    blind_span_rad: float


def build_sector_geometry(lidar: LidarSettings, sector_count: int) -> SectorGeometry:
    first_angle, span = lidar.yaw + lidar.angle_min, lidar.angle_max - lidar.angle_min
    center_angles = first_angle + span * (np.arange(sector_count) + 0.5) / sector_count
    return SectorGeometry(
        lidar.x,
        lidar.y,
        np.column_stack([np.cos(center_angles), np.sin(center_angles)]),
        first_angle + span,
        math.tau - span,
    )


@portable
def update_obstacle_memory(
    geometry: SectorGeometry,
    visible_ranges: Array,
    motion: tuple[float, float, float],
    points: Array,
    old_points: Array,
    ranges: Array,
) -> None:
    """Propagate the nearest point of each blind sector by one period.

    Args:
        geometry: The lidar's sectors.
        visible_ranges: The visible sectors' ranges before the period, (sector_count,).
        motion: The period's `(dx, dy, dyaw)`, by dead reckoning.
        points: Body-frame points, (blind_sector_count, 2), infinite where there is none. Updated in place.
        old_points: A temporary buffer with the shape of `points`.
        ranges: Output: the points' distances from the lidar, at most `OBSTACLE_MEMORY_RANGE_M`.
    """
    for index in range(len(points)):
        old_points[index, 0], old_points[index, 1] = points[index, 0], points[index, 1]
        points[index, 0], points[index, 1], ranges[index] = np.inf, np.inf, OBSTACLE_MEMORY_RANGE_M
    cos, sin = math.cos(motion[2]), math.sin(motion[2])
    for index in range(len(old_points) + len(visible_ranges)):
        sector = index - len(old_points)
        if sector < 0 and old_points[index, 0] < np.inf:
            x, y = old_points[index, 0], old_points[index, 1]
        elif sector >= 0 and 0 < visible_ranges[sector] < OBSTACLE_MEMORY_RANGE_M:
            x = geometry.x + visible_ranges[sector] * geometry.directions[sector, 0]
            y = geometry.y + visible_ranges[sector] * geometry.directions[sector, 1]
        else:
            continue
        x, y = cos * (x - motion[0]) + sin * (y - motion[1]), cos * (y - motion[1]) - sin * (x - motion[0])
        blind_angle = (math.atan2(y - geometry.y, x - geometry.x) - geometry.blind_start_rad) % math.tau
        if blind_angle < geometry.blind_span_rad:
            blind_index = min(int(blind_angle / geometry.blind_span_rad * len(points)), len(points) - 1)
            distance = math.hypot(x - geometry.x, y - geometry.y)
            if distance < ranges[blind_index]:
                ranges[blind_index], points[blind_index, 0], points[blind_index, 1] = distance, x, y
