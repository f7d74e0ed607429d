"""Measure a track's position from the segments near its prediction: as a disc, a pair of legs or a box."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel, portable
from eida.geometry import Array
from eida.tracking.circle_fit import fit_circle, is_on_circle
from eida.tracking.segments import MAX_LEG_WIDTH_M, MAX_OBSTACLE_WIDTH_M, MIN_LEG_WIDTH_M
from eida.tracking.sweep import Sweep

MAX_PERSON_WIDTH_M, MIN_BOX_RADIUS_M = 0.48, 0.3
_MAX_STRIDE_M, _LEG_DEPTH_M = 0.75, 0.045
_MAX_GATE_M, _GATE_STD_COUNT = 1.0, 3.2
_WALKING_SPEED = 0.4
_CERTAIN_DISC_SCORE = 4
# The standard deviation of a position, by what is visible.
_DISC_STD_M, _LEG_PAIR_STD_M, _MERGED_LEGS_STD_M, _SINGLE_LEG_STD_M = 0.012, 0.035, 0.07, 0.16
_BOX_STD_M, _PARTIAL_VIEW_STD_M = 0.05, 0.25
_LEG_PAIR_BONUS, _MISSHAPEN_DISC_COST = 2.0, 4.0


class Measurement(NamedTuple):
    """
    Attributes:
        cost: Twice the negative log likelihood; +inf if no segment matches.
        segment, partner: The index of the segment, and that of the other leg or -1.
        is_circle: Whether the position is the centre of the track's circle, fitted to the segment.
    """

    cost: float
    x: float
    y: float
    variance: float
    segment: int
    partner: int
    is_circle: bool


@kernel
def measure_track(sweep: Sweep, segments: Array, owners: Array, tracks: Array, index: int) -> Measurement:
    """Return the most likely measurement of `tracks[index]` from the beams whose value in `owners` is negative."""
    track, best = tracks[index], Measurement(np.inf, 0.0, 0.0, 1.0, -1, -1, False)
    reach_m = min(0.3 + _GATE_STD_COUNT * math.sqrt(track.position_variance), _MAX_GATE_M) + track.radius
    is_walking = track.is_moving and math.hypot(track.vx, track.vy) > _WALKING_SPEED
    for candidate in range(len(segments)):
        segment = segments[candidate]
        if (segment.x - track.x) ** 2 + (segment.y - track.y) ** 2 > reach_m**2 or (
            is_walking and segment.is_static
        ):
            continue
        extra_cost = 0.0
        if track.disc_score > 0:
            measurement = _measure_disc(sweep, segments, owners, tracks, index, candidate)
            best = measurement if measurement.cost < best.cost else best
            if measurement.cost < np.inf or track.disc_score >= _CERTAIN_DISC_SCORE:
                continue
            extra_cost = _MISSHAPEN_DISC_COST
        is_visible = has_own_edge(segments, candidate) or (
            is_walking and segment.surface_width_m > segment.width_m
        )
        if (
            not (is_visible and is_unclaimed(segments, owners, candidate))
            or segment.width_m > MAX_OBSTACLE_WIDTH_M
        ):
            continue
        x, y, variance = locate_segment(sweep, segments, candidate)
        if _is_background(segments, candidate, tracks, index):
            continue
        is_box = track.radius >= MIN_BOX_RADIUS_M
        if extra_cost > 0 or (is_box and segment.width_m < MAX_PERSON_WIDTH_M):
            variance = _PARTIAL_VIEW_STD_M**2
        cost = _compute_cost(tracks, index, x, y, variance) + extra_cost
        best = Measurement(cost, x, y, variance, candidate, -1, False) if cost < best.cost else best
        for partner in range(0 if is_box or segment.width_m > MAX_LEG_WIDTH_M else len(segments)):
            if is_leg_pair(segments, owners, candidate, partner) and not (
                is_walking and segments[partner].is_static
            ):
                x, y, variance = locate_leg_pair(sweep, segments, candidate, partner)
                cost = _compute_cost(tracks, index, x, y, variance) + extra_cost - _LEG_PAIR_BONUS
                best = (
                    Measurement(cost, x, y, variance, candidate, partner, False) if cost < best.cost else best
                )
    return best


@portable
def _is_background(segments: Array, candidate: int, tracks: Array, index: int) -> bool:
    """Return whether a confirmed track would only jump on to static clutter by taking the segment."""
    track, segment = tracks[index], segments[candidate]
    if segment.has_moved or not (track.is_moving or track.is_standing):
        return False
    if segment.width_m > 2 * track.radius + 0.1:
        return track.radius < MIN_BOX_RADIUS_M
    if track.is_standing:
        return math.hypot(segment.x - track.x, segment.y - track.y) > track.radius + 0.1
    is_whole = segment.is_start_silhouette and segment.is_stop_silhouette
    is_uncertain = track.position_variance > _SINGLE_LEG_STD_M**2 or track.motion_score < 1
    return is_uncertain and not (is_whole and segment.width_m > MIN_LEG_WIDTH_M)


@kernel
def _compute_cost(tracks: Array, index: int, x: float, y: float, variance: float) -> float:
    track = tracks[index]
    # The additional variance admits a sudden turn.
    total_variance = track.position_variance + variance + 0.04**2
    squared = (x - track.x) ** 2 + (y - track.y) ** 2
    if squared > min(_GATE_STD_COUNT**2 * total_variance, _MAX_GATE_M**2):
        return np.inf
    return squared / total_variance + 2 * math.log(total_variance)


@kernel
def _measure_disc(
    sweep: Sweep, segments: Array, owners: Array, tracks: Array, index: int, candidate: int
) -> Measurement:
    track, segment = tracks[index], segments[candidate]
    is_same_circle = segment.is_disc and abs(segment.radius - track.radius) < 0.1
    circle = (
        (segment.center_x, segment.center_y, track.radius)
        if is_same_circle
        else (track.x, track.y, track.radius)
    )
    scale_m = 0.1 + 3 * math.sqrt(track.position_variance)
    x, y, _, variance = fit_circle(sweep, segments, candidate, owners, circle, 0.003, scale_m)
    unclaimed_count = inlier_count = 0
    for beam in range(segment.start, segment.stop):
        if owners[beam] < 0:
            unclaimed_count += 1
            inlier_count += is_on_circle(sweep, beam, x, y, track.radius)
    # Discs that overlap share a segment.
    min_fraction = 0.35 if track.is_moving and track.disc_score >= _CERTAIN_DISC_SCORE else 0.75
    variance += _DISC_STD_M**2 + (0.0 if is_same_circle else track.radius_variance + 0.02**2)
    cost = np.inf
    if inlier_count >= max(min_fraction * unclaimed_count, 3):
        # A long arc is better evidence than a fragment that fits any circle.
        cost = _compute_cost(tracks, index, x, y, variance) - math.log(inlier_count)
    return Measurement(cost, x, y, variance, candidate, -1, True)


@portable
def has_own_edge(segments: Array, index: int) -> bool:
    """Return whether a segment may be an obstacle, and not only the part of a wall that is visible through a gap."""
    segment = segments[index]
    return segment.is_start_silhouette or segment.is_stop_silhouette or segment.has_moved or segment.is_disc


@portable
def is_unclaimed(segments: Array, owners: Array, index: int) -> bool:
    segment, count = segments[index], 0
    for beam in range(segment.start, segment.stop):
        count += owners[beam] < 0
    return count > 0.7 * (segment.stop - segment.start)


@portable
def is_leg_pair(segments: Array, owners: Array, index: int, partner: int) -> bool:
    first, second = segments[index], segments[partner]
    return (
        index != partner
        and max(first.width_m, second.width_m) <= MAX_LEG_WIDTH_M
        and (first.x - second.x) ** 2 + (first.y - second.y) ** 2 < _MAX_STRIDE_M**2
        and has_own_edge(segments, partner)
        and is_unclaimed(segments, owners, partner)
    )


@kernel
def locate_leg_pair(sweep: Sweep, segments: Array, index: int, partner: int) -> tuple[float, float, float]:
    """Return the point between two legs, and its variance."""
    first, second = segments[index], segments[partner]
    x, y = _move_along_beam(sweep, (first.x + second.x) / 2, (first.y + second.y) / 2, _LEG_DEPTH_M)
    return x, y, _LEG_PAIR_STD_M**2 + sweep.noise_m**2 / 4


@kernel
def locate_segment(sweep: Sweep, segments: Array, index: int) -> tuple[float, float, float]:
    """Return the centre of an obstacle that is not a disc from one segment, and its variance."""
    segment = segments[index]
    is_whole = segment.is_start_silhouette and segment.is_stop_silhouette
    if segment.width_m <= MAX_PERSON_WIDTH_M:
        x, y = _move_along_beam(sweep, segment.x, segment.y, _LEG_DEPTH_M)
        is_merged = is_whole and segment.width_m > MAX_LEG_WIDTH_M
        return x, y, (_MERGED_LEGS_STD_M if is_merged else _SINGLE_LEG_STD_M) ** 2
    # The ends of two visible faces of a box are opposite corners.
    first, last = segment.start, segment.stop - 1
    x, y = (sweep.xs[first] + sweep.xs[last]) / 2, (sweep.ys[first] + sweep.ys[last]) / 2
    return x, y, (_BOX_STD_M if is_whole else _PARTIAL_VIEW_STD_M / 2) ** 2 + sweep.noise_m**2


@kernel
def _move_along_beam(sweep: Sweep, x: float, y: float, distance_m: float) -> tuple[float, float]:
    fraction = distance_m / (math.hypot(x - sweep.x, y - sweep.y) + 1e-9)
    return x + fraction * (x - sweep.x), y + fraction * (y - sweep.y)
