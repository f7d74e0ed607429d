"""A training robot's scans and tracks of a crowd, and the faults of a cheap lidar.

Tracks are the ground truth with a tracker's errors: occlusion, a delay before confirmation, lag, noise and coasting.
"""

import math

import numpy as np

from eida.compute.kernels import portable
from eida.geometry import Array
from eida.simulation.random_numbers import sample_event, sample_noise
from eida.tracking.tracks import PERSON_RADIUS_M, RADIUS, VX, VY, X, Y
from eida.worlds.grid import OccupancyGrid, cast_ray
from eida.worlds.lidar import BeamTable, add_disc_to_scan, compute_lidar_origin

# An estimate's columns after those of a track.
SEEN_S, UNSEEN_S, ESTIMATE_COLUMN_COUNT = range(5, 8)
_TRACKING_RANGE_M, _CONFIRMATION_S, _COASTING_S, _VELOCITY_LAG_S = 8.0, 0.35, 1.2, 0.25
_POSITION_STD_M, _VELOCITY_STD, _RADIUS_STD_M = 0.03, 0.2, 0.02
_LEG_RADIUS_M, _LEG_OFFSET_M = 0.06, 0.1


@portable
def add_crowd_to_scan(discs: Array, beams: BeamTable, pose: Array, ranges: Array) -> None:
    """Lower `ranges` to the discs. A person is seen as two legs."""
    x, y, heading = compute_lidar_origin(beams, pose)
    cos, sin = math.cos(heading), math.sin(heading)
    for index in range(len(discs)):
        disc = discs[index]
        is_person = disc[RADIUS] == PERSON_RADIUS_M
        for part in range(2 if is_person else int(disc[RADIUS] > 0)):
            # The legs' offset varies with the position, as it would with the stride.
            offset_m, phase = (2 * part - 1) * _LEG_OFFSET_M if is_person else 0.0, 4 * (disc[X] + disc[Y])
            dx, dy = disc[X] + offset_m * math.cos(phase) - x, disc[Y] + offset_m * math.sin(phase) - y
            radius = _LEG_RADIUS_M if is_person else disc[RADIUS]
            add_disc_to_scan(cos * dx + sin * dy, cos * dy - sin * dx, radius, beams, ranges)


@portable
def degrade_scan(ranges: Array, noise_std: float, dropout_fraction: float, generator: Array) -> None:
    for beam in range(len(ranges)):
        is_lost = sample_event(generator, dropout_fraction)
        ranges[beam] = np.nan if is_lost else ranges[beam] + sample_noise(generator, noise_std)


@portable
def update_tracks(
    discs: Array,
    grid: OccupancyGrid,
    beams: BeamTable,
    pose: Array,
    range_m: float,
    period_s: float,
    generator: Array,
    estimates: Array,
    tracks: Array,
) -> int:
    """Advance each disc's row of `estimates`, copy the confirmed ones to `tracks`, and return their count.

    `range_m` is the lidar's own range; that of `beams` is clipped to the observation's.
    """
    count = 0
    for index in range(len(discs)):
        disc, estimate = discs[index], estimates[index]
        if disc[RADIUS] == 0:
            continue
        if _is_visible(discs, index, grid, beams, pose, range_m):
            _measure_disc(disc, estimate, period_s, generator)
        else:
            estimate[X] += estimate[VX] * period_s
            estimate[Y] += estimate[VY] * period_s
            estimate[UNSEEN_S] += period_s
            if estimate[UNSEEN_S] > _COASTING_S:
                estimate[SEEN_S] = 0.0
        if estimate[SEEN_S] > _CONFIRMATION_S:
            for column in range(tracks.shape[1]):
                tracks[count, column] = estimate[column]
            count += 1
    return count


@portable
def _measure_disc(disc: Array, estimate: Array, period_s: float, generator: Array) -> None:
    weight = min(period_s / _VELOCITY_LAG_S, 1.0) if estimate[SEEN_S] > 0 else 1.0
    is_moving = disc[VX] != 0 or disc[VY] != 0
    for axis in range(2):
        estimate[X + axis] = disc[X + axis] + sample_noise(generator, _POSITION_STD_M)
        velocity = disc[VX + axis] + (sample_noise(generator, _VELOCITY_STD) if is_moving else 0.0)
        estimate[VX + axis] += weight * (velocity - estimate[VX + axis])
    estimate[RADIUS] = disc[RADIUS] + sample_noise(generator, _RADIUS_STD_M)
    estimate[SEEN_S], estimate[UNSEEN_S] = estimate[SEEN_S] + period_s, 0.0


@portable
def _is_visible(
    discs: Array, index: int, grid: OccupancyGrid, beams: BeamTable, pose: Array, range_m: float
) -> bool:
    """Return whether the lidar has a line of sight to the disc's centre."""
    x, y, heading = compute_lidar_origin(beams, pose)
    dx, dy = discs[index, X] - x, discs[index, Y] - y
    distance = math.sqrt(dx * dx + dy * dy) + 1e-9
    if distance > min(range_m, _TRACKING_RANGE_M):
        return False
    if (math.atan2(dy, dx) - heading) % math.tau > beams.spacing * len(beams.cos):
        return False
    dx, dy = dx / distance, dy / distance
    for other in range(len(discs)):
        other_x, other_y = discs[other, X] - x, discs[other, Y] - y
        if abs(other_y * dx - other_x * dy) < 0.7 * discs[other, RADIUS] and (
            0 < other_x * dx + other_y * dy < distance - discs[index, RADIUS]
        ):
            return False
    return cast_ray(grid, x, y, dx, dy, distance - discs[index, RADIUS]) == np.inf
