"""One scan as the tracker's kernels read it: the beams that have a reading, counter-clockwise."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array

_MIN_NOISE_M, _NOISE_RANGE_M = 0.002, 10.0
# The lower quartile of the magnitude of a second difference of unit Gaussian noise. The median would mostly measure the
# roughness of distant walls.
_QUARTILE_SECOND_DIFFERENCE = 0.3186 * math.sqrt(6)
_MIN_NOISE_SAMPLE_COUNT, _NOISE_BIN_COUNT, _NOISE_BIN_M = 8, 400, 0.001
_MIN_CLEAR_RUN = 5


class Sweep(NamedTuple):
    """Positions and bearings are in the odometry frame. The arrays are (beam_count,).

    Attributes:
        x, y: The lidar's position.
        spacing: The angle between adjacent beams, in rad.
        noise_m: The standard deviation of a range.
        bearings: Increasing, and not wrapped.
        ranges: +inf for a beam without a return.
        xs, ys: Where each beam ends; not finite without a return.
    """

    x: float
    y: float
    spacing: float
    noise_m: float
    bearings: Array
    ranges: Array
    xs: Array
    ys: Array


def build_sweep(x: float, y: float, bearings: Array, ranges: Array, spacing: float) -> tuple[Sweep, Array]:
    """Return the sweep of beams at increasing `bearings`, and the index in `ranges` of each of its beams."""
    columns, indices, noise_m = _select_beams(x, y, bearings, ranges, spacing)
    return Sweep(x, y, spacing, noise_m, *columns[:, : len(indices)]), indices


@kernel
def _select_beams(
    x: float, y: float, bearings: Array, ranges: Array, spacing: float
) -> tuple[Array, Array, float]:
    """Return the arrays of a `Sweep` as the leading part of four rows, the beams' indices, and the noise."""
    beam_count, start, count = len(ranges), 0, 0
    # A full circle starts at its longest range, so that its ends split no nearby obstacle.
    for beam in range(beam_count if beam_count * spacing > math.tau - 2 * spacing else 0):
        start = beam if ranges[beam] > ranges[start] or math.isnan(ranges[start]) else start
    columns, indices = np.empty((4, beam_count)), np.empty(beam_count, np.int64)
    for offset in range(start, start + beam_count):
        beam = offset if offset < beam_count else offset - beam_count
        if ranges[beam] > 0:
            bearing, distance = bearings[beam] + (math.tau if beam < start else 0.0), ranges[beam]
            columns[0, count], columns[1, count], indices[count] = bearing, distance, beam
            columns[2, count], columns[3, count] = (
                x + distance * math.cos(bearing),
                y + distance * math.sin(bearing),
            )
            count += 1
    return columns, indices[:count], estimate_range_noise(columns[1, :count])


@kernel
def estimate_range_noise(ranges: Array) -> float:
    """Return the standard deviation of the ranges in m, from their second differences along surfaces."""
    histogram, count = np.zeros(_NOISE_BIN_COUNT, np.int64), 0
    for beam in range(1, len(ranges) - 1):
        difference = abs(ranges[beam - 1] - 2 * ranges[beam] + ranges[beam + 1])
        if ranges[beam] < _NOISE_RANGE_M and difference < _NOISE_BIN_COUNT * _NOISE_BIN_M:
            histogram[min(int(difference / _NOISE_BIN_M), _NOISE_BIN_COUNT - 1)] += 1
            count += 1
    quartile_bin = below_count = 0
    while count >= _MIN_NOISE_SAMPLE_COUNT and 4 * (below_count + histogram[quartile_bin]) < count:
        quartile_bin, below_count = quartile_bin + 1, below_count + histogram[quartile_bin]
    return max((quartile_bin + 0.5) * _NOISE_BIN_M / _QUARTILE_SECOND_DIFFERENCE, _MIN_NOISE_M)


@kernel
def convert_to_polar(
    offsets: Array, ranges: Array, directions: Array, is_invalid: Array
) -> tuple[Array, Array]:
    """Return the bearings and ranges, counter-clockwise, of beams that end at `offsets`, (beam_count, 2).

    Args:
        ranges: Finite for a return, +inf for none and NaN for no reading.
        directions: The beams' approximate bearings, not wrapped; decreasing for a clockwise sweep.
        is_invalid: Whether the driver gave no valid range. A short run of these is a dropout, not free space.
    """
    beam_count, run_length = len(ranges), 0
    bearings, distances = np.empty(beam_count), np.empty(beam_count)
    for index in range(beam_count):
        beam = index if directions[-1] >= directions[0] else beam_count - 1 - index
        dx, dy = offsets[beam, 0], offsets[beam, 1]
        bearing = math.atan2(dy, dx)
        bearing += math.tau * math.floor((directions[beam] - bearing) / math.tau + 0.5)
        bearings[index] = max(bearing, bearings[index - 1]) if index else bearing
        distances[index] = math.sqrt(dx * dx + dy * dy) if math.isfinite(ranges[beam]) else ranges[beam]
        for dropout in range(
            index - run_length, index if run_length < _MIN_CLEAR_RUN and not is_invalid[beam] else 0
        ):
            distances[dropout] = np.nan
        run_length = run_length + 1 if is_invalid[beam] else 0
    return bearings, distances
