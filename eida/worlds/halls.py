"""Generate open halls, crossed by a crowd of discs that ignore the robot."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.generate import WorldPurpose
from eida.worlds.grid import OccupancyGrid, build_grid
from eida.worlds.moving_obstacles import ObstacleTracks

_LAYOUT_STREAM, _CROWD_STREAM = 101, 102  # Distinct from those of buildings and of cylinder worlds.
_CELL_M = 0.1
_SIDE_RANGE_M, _CROSSING_RANGE_M = (12.0, 25.0), (15.0, 25.0)
_DISC_COUNT_RANGE, _RADIUS_RANGE_M, _SPEED_RANGE = (5, 25), (0.25, 0.55), (0.4, 2.2)
_MAX_YAW_RATE, _TURN_PERIOD_RANGE_S = 0.4, (5.0, 30.0)  # Of each of two sinusoids.
_SAMPLE_PERIOD_S = 0.25
_START_CLEARANCE_M, _START_DURATION_S = 1.5, 3.0


class Hall(NamedTuple):
    """A walled rectangle from (0, 0) to `size_m`, with a start pose `(x, y, yaw)` and a goal `(x, y)`."""

    grid: OccupancyGrid
    size_m: Array
    start: Array
    goal: Array


def generate_hall(platform: Platform, purpose: WorldPurpose, number: int) -> Hall:
    """Generate a hall of 12 to 25 m a side with a crossing of 15 to 25 m, deterministically."""
    rng = np.random.default_rng([purpose, number, _LAYOUT_STREAM])
    margin_m = min(platform.footprint.outer_radius + 1, 4)
    while True:
        cell_counts = (rng.uniform(*_SIDE_RANGE_M, size=2) / _CELL_M).round().astype(int)
        size_m = _CELL_M * cell_counts
        start, goal = rng.uniform(margin_m, size_m - margin_m, size=(2, 2))
        if _CROSSING_RANGE_M[0] <= math.dist(start, goal) <= _CROSSING_RANGE_M[1]:
            break
    yaw = math.atan2(*(goal - start)[::-1]) + rng.uniform(-0.5, 0.5)
    grid = build_grid(np.zeros(cell_counts[::-1], bool), 0, 0, _CELL_M)
    return Hall(grid, size_m, np.append(start, yaw), goal)


def generate_crowd(hall: Hall, purpose: WorldPurpose, number: int, duration_s: float) -> ObstacleTracks:
    """Generate 5 to 25 discs, of which none is near the start at first. `duration_s` only extends the tracks."""
    rng = np.random.default_rng([purpose, number, _CROWD_STREAM])
    times_s = np.arange(0, max(duration_s, _START_DURATION_S) + 2 * _SAMPLE_PERIOD_S, _SAMPLE_PERIOD_S)
    disc_count = rng.integers(*_DISC_COUNT_RANGE, endpoint=True)
    tracks: list[Array] = []
    while len(tracks) < disc_count:
        radius = rng.uniform(*_RADIUS_RANGE_M)
        positions = radius + _sample_positions(hall.size_m - 2 * radius, times_s, rng)
        first_offsets = positions[times_s <= _START_DURATION_S] - hall.start[:2]
        if np.hypot(*first_offsets.T).min() > radius + _START_CLEARANCE_M:
            tracks.append(np.column_stack(np.broadcast_arrays(len(tracks), times_s, *positions.T, radius)))
    return ObstacleTracks.from_samples(*np.concatenate(tracks).T)


def _sample_positions(size_m: Array, times_s: Array, rng: Generator) -> Array:
    """Return a curving path at constant speed that reflects at the sides of (0, 0) to `size_m`, (time_count, 2)."""
    frequencies, phases = 2 * np.pi / rng.uniform(*_TURN_PERIOD_RANGE_S, size=2), rng.uniform(0, 2 * np.pi, 3)
    amplitudes = rng.uniform(0, _MAX_YAW_RATE, size=2) / frequencies
    headings = phases[2] + np.sin(times_s[:, None] * frequencies + phases[:2]) @ amplitudes
    steps = (
        rng.uniform(*_SPEED_RANGE) * _SAMPLE_PERIOD_S * np.column_stack([np.cos(headings), np.sin(headings)])
    )
    unbounded = rng.uniform(0, size_m) + steps.cumsum(axis=0)
    return size_m - np.abs(unbounded % (2 * size_m) - size_m)
