"""Assign a sweep's segments to tracks, start tracks from the rest, and end those that are lost."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.tracking.circle_fit import is_on_circle
from eida.tracking.classification import update_anchors, update_shape, update_status, vote_on_person
from eida.tracking.free_space import BIN_COUNT, BIN_RAD, FREE, classify_point
from eida.tracking.measurement import (
    MAX_PERSON_WIDTH_M,
    Measurement,
    has_own_edge,
    is_leg_pair,
    is_unclaimed,
    locate_leg_pair,
    locate_segment,
    measure_track,
)
from eida.tracking.segments import MAX_OBSTACLE_WIDTH_M, MAX_RANGE_M
from eida.tracking.sweep import Sweep
from eida.tracking.track_filter import INITIAL_VELOCITY_VARIANCE, correct_state, hold_position
from eida.tracking.tracks import PERSON_RADIUS_M

# How long a track lasts without a measurement.
_TENTATIVE_TIMEOUT_S, _OCCLUDED_TIMEOUT_S, _OUT_OF_VIEW_TIMEOUT_S, _STANDING_TIMEOUT_S = 0.25, 1.2, 2.0, 20.0
_MAX_ABSENCE_COUNT = 3
_STANDING_MEMORY_RANGE_M = 3.0
_CONFIRMED_PRIORITY = 6.0
_FRAGMENT_MARGIN_M = 0.15


@kernel
def order_tracks(sweep: Sweep, segments: Array, owners: Array, tracks: Array) -> Array:
    """Return each track's priority for the segments, lowest first; +inf if it has no measurement."""
    costs = np.full(len(tracks), np.inf)
    for index in range(len(tracks)):
        track = tracks[index]
        if track.is_active:
            costs[index] = measure_track(sweep, segments, owners, tracks, index).cost
            costs[index] -= _CONFIRMED_PRIORITY if track.is_moving or track.is_standing else 0.0
    return costs


@kernel
def update_tracks(
    sweep: Sweep, segments: Array, owners: Array, tracks: Array, order: Array, profiles: Array, newest: int
) -> None:
    """Measure `tracks[order]` in turn, and write each track's index to `owners` for the beams that it claims."""
    time_s = profiles[newest].time_s
    for index in order:
        track, measurement = tracks[index], measure_track(sweep, segments, owners, tracks, index)
        if measurement.cost == np.inf:
            continue
        segment, elapsed_s = segments[measurement.segment], time_s - track.measured_s
        if not measurement.is_circle and max(segment.width_m, track.width_m) > MAX_PERSON_WIDTH_M:
            # The centre of a box's visible part jumps when a face comes into view.
            track.position_variance += (segment.width_m - track.width_m) ** 2
        correct_state(tracks, index, measurement.x, measurement.y, measurement.variance)
        _record_measurement(sweep, segments, owners, tracks, index, measurement, profiles, newest, elapsed_s)
        if segment.is_static and not (track.is_moving or track.is_standing or track.person_score > 0):
            track.is_active = False


@kernel
def _record_measurement(
    sweep: Sweep,
    segments: Array,
    owners: Array,
    tracks: Array,
    index: int,
    measurement: Measurement,
    profiles: Array,
    newest: int,
    elapsed_s: float,
) -> None:
    track, has_moved = tracks[index], False
    for claimed in (measurement.segment, measurement.partner):
        if claimed >= 0:
            segment = segments[claimed]
            has_moved |= segment.has_moved
            is_shared = measurement.is_circle and not segment.is_disc
            for beam in range(segment.start, segment.stop):
                if not is_shared or is_on_circle(sweep, beam, measurement.x, measurement.y, track.radius):
                    owners[beam] = index
    has_left = update_anchors(sweep, segments, measurement.segment, tracks, index, profiles, newest)
    track.motion_score += 1.0 if has_moved or has_left else 0.0
    track.measured_s, track.absence_count = profiles[newest].time_s, 0
    track.measurement_count += 1
    update_shape(sweep, segments, tracks, index, measurement)
    update_status(
        tracks, index, vote_on_person(sweep, segments, measurement.segment, measurement.partner), elapsed_s
    )


@kernel
def end_lost_tracks(tracks: Array, profiles: Array, newest: int) -> None:
    """Deactivate the tracks that have been unseen for too long, or that duplicate a better one."""
    profile = profiles[newest]
    for index in range(len(tracks)):
        track = tracks[index]
        unseen_s = profile.time_s - track.measured_s
        if not track.is_active or unseen_s == 0:
            continue
        dx, dy, timeout_s = track.x - profile.x, track.y - profile.y, _TENTATIVE_TIMEOUT_S
        x, y = track.x, track.y
        if track.is_standing:
            hold_position(tracks, index)
            # The centre of a pair of legs is free space.
            x, y = track.anchors[1, 0], track.anchors[1, 1]
            is_near = math.hypot(dx, dy) < _STANDING_MEMORY_RANGE_M
            timeout_s = _STANDING_TIMEOUT_S if is_near else _OCCLUDED_TIMEOUT_S
        elif track.is_moving:
            is_in_view = profile.ranges[math.floor(math.atan2(dy, dx) / BIN_RAD) % BIN_COUNT] > 0
            timeout_s = _OCCLUDED_TIMEOUT_S if is_in_view else _OUT_OF_VIEW_TIMEOUT_S
            # The velocity of a young track is too uncertain to extrapolate for long.
            timeout_s = min(timeout_s, 0.2 * track.measurement_count)
        track.absence_count += classify_point(profiles, newest, x, y) == FREE
        track.is_active = (
            math.hypot(dx, dy) < MAX_RANGE_M + 1
            and unseen_s < timeout_s
            and track.absence_count < _MAX_ABSENCE_COUNT
        )
    for index in range(len(tracks)):
        for other in range(index if tracks[index].is_active else 0):
            if tracks[other].is_active and _is_duplicate(tracks, index, other):
                tracks[
                    index if _rank_track(tracks, index) < _rank_track(tracks, other) else other
                ].is_active = False


@kernel
def _is_duplicate(tracks: Array, index: int, other: int) -> bool:
    first, second = tracks[index], tracks[other]
    are_discs = min(first.disc_score, second.disc_score) > 0
    max_distance_m = 0.12 if are_discs else max(first.radius, second.radius) + 0.08
    if (first.x - second.x) ** 2 + (first.y - second.y) ** 2 > max_distance_m**2:
        return False
    return (
        not (first.is_moving and second.is_moving)
        or math.hypot(first.vx - second.vx, first.vy - second.vy) < 0.8
    )


@kernel
def _rank_track(tracks: Array, index: int) -> float:
    track = tracks[index]
    is_confirmed = track.is_moving or track.is_standing
    return 30 * track.measured_s + 100 * is_confirmed + min(track.measurement_count, 10) + track.disc_score


@kernel
def claim_fragments(segments: Array, owners: Array, tracks: Array, time_s: float) -> None:
    """Give each moving track the remaining small segments on it, such as the returns at a grazing angle."""
    for index in range(len(segments)):
        segment = segments[index]
        if segment.is_static or segment.is_disc:
            continue
        for owner in range(len(tracks)):
            track = tracks[owner]
            if (
                track.is_active
                and track.is_moving
                and time_s - track.measured_s < 0.5
                and segment.width_m < 2 * track.radius + _FRAGMENT_MARGIN_M
                and math.hypot(segment.x - track.x, segment.y - track.y) < track.radius + _FRAGMENT_MARGIN_M
            ):
                for beam in range(segment.start, segment.stop):
                    owners[beam] = owner if owners[beam] < 0 else owners[beam]


@kernel
def start_tracks(
    sweep: Sweep, segments: Array, owners: Array, tracks: Array, order: Array, profiles: Array, newest: int
) -> None:
    """Start a tentative track from each unclaimed one of `segments[order]`, while `tracks` has an inactive row."""
    index = identifier = 0
    for track in tracks:
        identifier = max(identifier, track.identifier)
    for candidate in order:
        segment = segments[candidate]
        is_compact = segment.surface_width_m < MAX_OBSTACLE_WIDTH_M or segment.has_moved or segment.is_disc
        if not (
            is_compact
            and segment.width_m < MAX_OBSTACLE_WIDTH_M
            and has_own_edge(segments, candidate)
            and is_unclaimed(segments, owners, candidate)
        ):
            continue
        partner = _find_other_leg(segments, owners, candidate)
        if segment.is_static and vote_on_person(sweep, segments, candidate, partner) <= 0:
            continue
        while index < len(tracks) and tracks[index].is_active:
            index += 1
        if index == len(tracks):
            return
        if partner >= 0:
            x, y, variance = locate_leg_pair(sweep, segments, candidate, partner)
        else:
            x, y, variance = locate_segment(sweep, segments, candidate)
        track = tracks[index]
        track.x, track.y, track.radius = x, y, PERSON_RADIUS_M
        track.position_variance = segment.center_variance + 0.01**2 if segment.is_disc else variance
        track.velocity_variance, track.anchored_s = INITIAL_VELOCITY_VARIANCE, -math.inf
        track.vx = track.vy = track.covariance = track.travel_m = 0.0
        track.motion_score = track.disc_score = track.person_score = 0.0
        track.is_moving = track.is_standing = False
        identifier += 1
        track.is_active, track.measurement_count, track.identifier = True, 0, identifier
        measurement = Measurement(0.0, x, y, variance, candidate, partner, False)
        _record_measurement(sweep, segments, owners, tracks, index, measurement, profiles, newest, 0.0)


@kernel
def _find_other_leg(segments: Array, owners: Array, index: int) -> int:
    """Return the index of the nearest segment that forms a pair of legs with `segments[index]`, or -1."""
    segment, nearest, nearest_m = segments[index], -1, np.inf
    for partner in range(len(segments)):
        other = segments[partner]
        if other.is_static == segment.is_static and is_leg_pair(segments, owners, index, partner):
            distance_m = math.hypot(other.x - segment.x, other.y - segment.y)
            if distance_m < nearest_m:
                nearest, nearest_m = partner, distance_m
    return nearest
