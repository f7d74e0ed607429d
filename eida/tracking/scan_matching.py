"""Correct the odometry's motion between two scans by matching their static surfaces.

Skidding wheels, and a scan that is older than its pose, would otherwise make every wall move.
"""

import math

import numpy as np

from eida.compute.kernels import kernel, portable
from eida.geometry import Array
from eida.tracking.circle_fit import add_residual, solve_system
from eida.tracking.segments import is_connected
from eida.tracking.sweep import Sweep

_X, _Y, _NORMAL_X, _NORMAL_Y = range(4)
_SAMPLE_SPACING_M, _SAMPLE_SPACING_RAD, _MAX_RANGE_M = 0.06, 0.02, 25.0
_MIN_SAMPLE_COUNT = 12
# A direction that fewer samples face is left to the odometry, as they may be one moving cart. Fewer suffice while
# the robot accelerates, when the odometry is least reliable.
_STEADY_MIN_SUPPORT, _SLIPPING_MIN_SUPPORT, _SLIPPING_M = 10.0, 2.0, 0.03
_MIN_INLIER_FRACTION, _RELIABLE_INLIER_FRACTION = 0.2, 0.4
_YAW_STEP, _YAW_STEP_COUNT = 0.02, 13
_SECTOR_COUNT, _SEARCH_HALF_WIDTH = 360, 5
_OUTLIER_SCALES_M = (0.4, 0.3, 0.2, 0.12, 0.08, 0.05, 0.03, 0.02)
_FINE_SCALE_M, _CONVERGED_STEP = 0.05, 0.01


@kernel
def sample_surfaces(sweep: Sweep, is_excluded: Array) -> Array:
    """Return evenly spaced means of the returns as rows of `x, y, normal_x, normal_y`, in order of bearing."""
    beam_count = len(sweep.ranges)
    means, surfaces = np.empty((beam_count, 2)), np.empty(beam_count, np.int64)
    count = surface = size = 0
    x = y = 0.0
    for beam in range(beam_count - 1):
        distance = sweep.ranges[beam]
        if is_excluded[beam] or distance > _MAX_RANGE_M:
            surface, size, x, y = surface + 1, 0, 0.0, 0.0
            continue
        size, x, y = size + 1, x + sweep.xs[beam], y + sweep.ys[beam]
        is_last = not is_connected(sweep, beam)
        if is_last or size * sweep.spacing > max(_SAMPLE_SPACING_M / distance, _SAMPLE_SPACING_RAD):
            means[count, 0], means[count, 1], surfaces[count] = x / size, y / size, surface
            count, surface, size, x, y = count + 1, surface + is_last, 0, 0.0, 0.0
    samples, sample_count = np.empty((count, 4)), 0
    for index in range(count):
        before = index - 1 if index > 0 and surfaces[index - 1] == surfaces[index] else index
        after = index + 1 if index + 1 < count and surfaces[index + 1] == surfaces[index] else index
        dx, dy = means[after, 0] - means[before, 0], means[after, 1] - means[before, 1]
        length_m = math.sqrt(dx * dx + dy * dy)
        if length_m > _SAMPLE_SPACING_M:
            for column, value in enumerate((means[index, 0], means[index, 1], -dy / length_m, dx / length_m)):
                samples[sample_count, column] = value
            sample_count += 1
    return samples[:sample_count]


@kernel
def match_surfaces(
    previous: Array, current: Array, x: float, y: float, noise_m: float, slip_m: float
) -> tuple[float, float, float, float]:
    """Return the motion `dx, dy, dyaw` about the lidar at `x, y` that moves the `previous` samples onto `current`.

    The fourth value is the part of `slip_m`, the odometry's possible error, that the samples cannot measure.
    """
    if min(len(previous), len(current)) < _MIN_SAMPLE_COUNT:
        return 0.0, 0.0, 0.0, slip_m
    min_support, support = _SLIPPING_MIN_SUPPORT if slip_m > _SLIPPING_M else _STEADY_MIN_SUPPORT, 0.0
    nearest_in_sector = _index_sectors(current, x, y)
    bearings = np.empty(len(previous))
    for index in range(len(previous)):
        bearings[index] = math.atan2(previous[index, _Y] - y, previous[index, _X] - x)
    dx, dy, dyaw = 0.0, 0.0, _search_rotation(previous, bearings, current, nearest_in_sector, x, y)
    system, inlier_count = np.empty((3, 4)), 0.0
    has_converged = False
    for scale_m in _OUTLIER_SCALES_M:
        if has_converged and scale_m > _FINE_SCALE_M:
            continue
        cos, sin = math.cos(dyaw), math.sin(dyaw)
        system[:], inlier_count = 0.0, 0.0
        for index in range(len(previous)):
            offset_x, offset_y = previous[index, _X] - x, previous[index, _Y] - y
            arm_x, arm_y = cos * offset_x - sin * offset_y, sin * offset_x + cos * offset_y
            point_x, point_y = x + dx + arm_x, y + dy + arm_y
            center = nearest_in_sector[_find_sector(bearings[index] + dyaw)]
            match, distance = _find_nearest_sample(current, center, point_x, point_y)
            normal_x, normal_y = current[match, _NORMAL_X], current[match, _NORMAL_Y]
            alignment = normal_x * previous[index, _NORMAL_X] + normal_y * previous[index, _NORMAL_Y]
            if distance < 0.1 + scale_m + 0.02 * (abs(arm_x) + abs(arm_y)) and alignment > 0.5:
                residual = normal_x * (point_x - current[match, _X]) + normal_y * (
                    point_y - current[match, _Y]
                )
                weight = 1 / (1 + (residual / (scale_m + noise_m)) ** 2) ** 2
                add_residual(
                    system, normal_x, normal_y, normal_y * arm_x - normal_x * arm_y, residual, weight
                )
                inlier_count += weight
        support = _add_odometry_prior(system, dx, dy, dyaw, min_support)
        step_x, step_y, step_yaw = solve_system(system)
        dx, dy, dyaw = dx + step_x, dy + step_y, dyaw + step_yaw
        has_converged = abs(step_x) + abs(step_y) + abs(step_yaw) < _CONVERGED_STEP
    if inlier_count < max(_MIN_INLIER_FRACTION * len(previous), 0.7 * _MIN_SAMPLE_COUNT):
        return 0.0, 0.0, 0.0, slip_m
    is_reliable = support > 2.5 * _SLIPPING_MIN_SUPPORT and inlier_count > _RELIABLE_INLIER_FRACTION * len(
        previous
    )
    return dx, dy, dyaw, 0.0 if is_reliable else slip_m


@kernel
def _add_odometry_prior(system: Array, dx: float, dy: float, dyaw: float, min_support: float) -> float:
    """Pull the correction toward zero in directions that few samples constrain. Return the least support."""
    xx, xy, yy = system[0, 0], system[0, 1], system[1, 1]
    angle, support = math.atan2(2 * xy, xx - yy) / 2, 0.0
    for direction in (angle, angle + math.pi / 2):
        cos, sin = math.cos(direction), math.sin(direction)
        support = max(xx * cos * cos + 2 * xy * cos * sin + yy * sin * sin, 0.1)
        add_residual(
            system, cos, sin, 0.0, cos * dx + sin * dy, 0.1 + min_support * (min_support / support) ** 4
        )
    add_residual(system, 0.0, 0.0, 1.0, dyaw, 0.3)
    return support


@kernel
def _find_sector(bearing: float) -> int:
    return math.floor(bearing * _SECTOR_COUNT / math.tau) % _SECTOR_COUNT


@kernel
def _index_sectors(samples: Array, x: float, y: float) -> Array:
    """Return the index of the sample whose bearing from `x, y` is nearest to each sector, (_SECTOR_COUNT,)."""
    indices, gaps = np.zeros(_SECTOR_COUNT, np.int64), np.full(_SECTOR_COUNT, _SECTOR_COUNT)
    for index in range(len(samples)):
        sector = _find_sector(math.atan2(samples[index, _Y] - y, samples[index, _X] - x))
        indices[sector], gaps[sector] = index, 0
    for direction in (1, -1):
        for step in range(2 * _SECTOR_COUNT):
            sector, source = direction * step % _SECTOR_COUNT, direction * (step - 1) % _SECTOR_COUNT
            if gaps[source] + 1 < gaps[sector]:
                indices[sector], gaps[sector] = indices[source], gaps[source] + 1
    return indices


@portable
def _find_nearest_sample(samples: Array, center: int, x: float, y: float) -> tuple[int, float]:
    nearest, nearest_squared = center, np.inf
    for index in range(
        max(center - _SEARCH_HALF_WIDTH, 0), min(center + _SEARCH_HALF_WIDTH + 1, len(samples))
    ):
        squared = (samples[index, _X] - x) ** 2 + (samples[index, _Y] - y) ** 2
        if squared < nearest_squared:
            nearest, nearest_squared = index, squared
    return nearest, math.sqrt(nearest_squared)


@kernel
def _search_rotation(
    previous: Array, bearings: Array, current: Array, nearest_in_sector: Array, x: float, y: float
) -> float:
    """Return the coarse rotation that brings most samples near a surface. Small rotations are preferred."""
    best_yaw, best_cost = 0.0, np.inf
    for step in range(-_YAW_STEP_COUNT, _YAW_STEP_COUNT + 1):
        yaw = step * _YAW_STEP
        cos, sin, cost = math.cos(yaw), math.sin(yaw), abs(yaw) * (0.015 * len(previous) + 2)
        for index in range(0, len(previous), 2):
            offset_x, offset_y = previous[index, _X] - x, previous[index, _Y] - y
            match = nearest_in_sector[_find_sector(bearings[index] + yaw)]
            error_x = x + cos * offset_x - sin * offset_y - current[match, _X]
            error_y = y + sin * offset_x + cos * offset_y - current[match, _Y]
            normal_error = error_x * current[match, _NORMAL_X] + error_y * current[match, _NORMAL_Y]
            cost += min(abs(normal_error) + 0.15 * (abs(error_x) + abs(error_y)), 0.3)
        if cost < best_cost:
            best_yaw, best_cost = yaw, cost
    return best_yaw
