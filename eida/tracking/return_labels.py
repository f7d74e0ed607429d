"""What the tracker knows about each return of the newest scan, for the memory of obstacles."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.tracking.free_space import MIN_STATIC_AGE_S, OCCUPIED, classify_point, select_profiles
from eida.tracking.segments import MAX_OBSTACLE_WIDTH_M, is_connected
from eida.tracking.sweep import Sweep

# UNDECIDED: not yet known to be static. DISTANT: the same, on a small obstacle that is too far away to track.
# TRACKED: within the disc of a moving track, which stands for it.
STATIC, UNDECIDED, DISTANT, TRACKED = range(4)
NO_OWNER = -1
_RELIABLE_RANGE_M = 8.0
_MIN_TRACKED_SPEED, _DISC_MARGIN_M = 0.35, 0.12


class ReturnLabels(NamedTuple):
    """
    Attributes:
        time_s: The time of the scan.
        labels, owners: Each beam's label, and the identifier of its track or `NO_OWNER`, (beam_count,).
        moving_tracks: Rows of `x, y, vx, vy, radius, identifier`, without tracks that the scan saw through.
    """

    time_s: float
    labels: Array
    owners: Array
    moving_tracks: Array


@kernel
def label_beams(
    sweep: Sweep, segments: Array, owners: Array, tracks: Array, profiles: Array, time_s: float
) -> tuple[Array, Array]:
    """Return the label and the track's identifier for each beam of `sweep`. `owners` indexes `tracks`."""
    beam_count, start = len(owners), 0
    labels, identifiers = np.full(beam_count, STATIC), np.full(beam_count, NO_OWNER)
    oldest = select_profiles(profiles, time_s)[0]
    has_history = time_s - profiles[oldest].time_s > MIN_STATIC_AGE_S
    for segment in segments:
        for beam in range(segment.start, segment.stop):
            labels[beam] = STATIC if segment.is_static else UNDECIDED
    for stop in range(1, beam_count + 1):
        if stop < beam_count and is_connected(sweep, stop - 1):
            continue
        width_m = math.hypot(sweep.xs[stop - 1] - sweep.xs[start], sweep.ys[stop - 1] - sweep.ys[start])
        if _RELIABLE_RANGE_M < sweep.ranges[start] < np.inf and width_m < MAX_OBSTACLE_WIDTH_M:
            for beam in range(start, stop):
                was_there = classify_point(profiles, oldest, sweep.xs[beam], sweep.ys[beam]) == OCCUPIED
                labels[beam] = UNDECIDED if has_history and was_there else DISTANT
        start = stop
    for beam in range(beam_count):
        if owners[beam] >= 0:
            track = tracks[owners[beam]]
            identifiers[beam] = track.identifier
            if (
                track.is_active
                and track.is_moving
                and track.vx**2 + track.vy**2 > _MIN_TRACKED_SPEED**2
                and (sweep.xs[beam] - track.x) ** 2 + (sweep.ys[beam] - track.y) ** 2
                < (track.radius + _DISC_MARGIN_M) ** 2
            ):
                labels[beam] = TRACKED
    return labels, identifiers


@kernel
def collect_moving_tracks(states: Array) -> Array:
    """Return `ReturnLabels.moving_tracks`."""
    rows, count = np.empty((len(states), 6)), 0
    for state in states:
        if state.is_active and state.is_moving and state.absence_count == 0:
            for column, value in enumerate(
                (state.x, state.y, state.vx, state.vy, state.radius, 1.0 * state.identifier)
            ):
                rows[count, column] = value
            count += 1
    return rows[:count]
