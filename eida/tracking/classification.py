"""Decide from a track's measurements what shape it has, and whether it moves or is a standing person."""

import math

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.tracking.free_space import FREE, classify_point
from eida.tracking.measurement import MAX_PERSON_WIDTH_M, MIN_BOX_RADIUS_M, Measurement
from eida.tracking.segments import MIN_LEG_WIDTH_M
from eida.tracking.sweep import Sweep
from eida.tracking.track_filter import ANCHOR_COUNT
from eida.tracking.tracks import PERSON_RADIUS_M

_START_SPEED, _STOP_SPEED = 0.25, 0.15
_MIN_MOTION_SCORE, _STALE_MOTION_SCORE = 1.6, 0.4
_ANCHOR_LIFETIME_S = 1.0
_MIN_TRAVEL_M = 0.6  # A track that has covered this much is a person even when it stops.
_MAX_SCORE, _STANDING_SCORE = 8.0, 3.0
_MAX_BEAM_GAP_M, _MAX_STANDING_RADIUS_M, _MAX_STANDING_SHAPE_ERROR = 0.035, 0.58, 1.15
_MAX_LEG_WIDTH_M, _MAX_CLUTTERED_LEG_WIDTH_M, _ISOLATION_M = 0.19, 0.137, 1.2
_MAX_STANCE_M, _MAX_MERGED_LEGS_WIDTH_M, _MIN_STANDING_RADIUS_M = 0.45, 0.36, 0.145
# A precise lidar shows the corners of furniture, and allows a stricter test of roundness.
_MAX_LEG_SHAPE_ERROR, _PRECISE_SHAPE_ERROR, _PRECISE_NOISE_M = 1.4, 0.8, 0.006
_MERGING_NOISE_M = 0.012
_MIN_LEG_POINT_COUNT, _MIN_HIDDEN_LEG_WIDTH_M, _MIN_SINGLE_LEG_WIDTH_M = 5, 0.035, 0.09


@kernel
def update_shape(sweep: Sweep, segments: Array, tracks: Array, index: int, measurement: Measurement) -> None:
    """Update the track's radius. A change of shape moves its centre, which does not count as motion."""
    track, segment = tracks[index], segments[measurement.segment]
    was_disc, is_whole = track.disc_score > 0, segment.is_start_silhouette and segment.is_stop_silhouette
    if was_disc and not measurement.is_circle:
        track.disc_score -= 2
    elif segment.is_disc:
        track.disc_score = min(track.disc_score + 1, _MAX_SCORE)
    elif measurement.partner >= 0 or (is_whole and not (was_disc and track.disc_score > 3)):
        track.disc_score = max(track.disc_score - 1, -2.0 if track.measurement_count > 3 else 0.0)
    if track.disc_score <= 0:
        if was_disc:
            track.x, track.y = measurement.x, measurement.y
            track.position_variance += measurement.variance
        if segment.width_m > MAX_PERSON_WIDTH_M:
            track.radius = max(segment.width_m / 2, 0.98 * track.radius, MIN_BOX_RADIUS_M)
        elif is_whole or was_disc:
            track.radius = max(0.85 * track.radius, PERSON_RADIUS_M)
    elif not was_disc:
        track.x, track.y, track.radius = segment.center_x, segment.center_y, segment.radius
        track.radius_variance = segment.center_variance
        track.velocity_variance += 0.5**2
    elif segment.is_disc:
        gain = max(track.radius_variance / (track.radius_variance + segment.center_variance), 0.05)
        change_m = gain * (segment.radius - track.radius)
        fraction = change_m / max(math.hypot(track.x - sweep.x, track.y - sweep.y), track.radius)
        track.x += fraction * (track.x - sweep.x)
        track.y += fraction * (track.y - sweep.y)
        track.radius += change_m
        track.radius_variance *= 1 - gain
    track.width_m = segment.width_m
    if not (track.is_moving or segment.is_disc or (is_whole and segment.width_m > MIN_LEG_WIDTH_M)):
        # A track that stops on a fragment may have lost its obstacle.
        track.travel_m = 0.7 * min(track.travel_m, 2 * _MIN_TRAVEL_M)


@kernel
def update_anchors(
    sweep: Sweep, segments: Array, segment_index: int, tracks: Array, index: int, profiles: Array, newest: int
) -> bool:
    """Return whether the scan `profiles[newest]` sees through an anchor of the track, and renew the anchors if so."""
    track, segment, time_s = tracks[index], segments[segment_index], profiles[newest].time_s
    anchors, has_left = track.anchors, False
    is_expired = time_s - track.anchored_s > _ANCHOR_LIFETIME_S
    for anchor in range(0 if is_expired else ANCHOR_COUNT):
        has_left |= classify_point(profiles, newest, anchors[anchor, 0], anchors[anchor, 1]) == FREE
    if has_left or is_expired:
        # A single return may be missed by the next scan although its obstacle is still there.
        track.anchored_s = time_s if segment.stop - segment.start > 1 else -math.inf
        for anchor in range(ANCHOR_COUNT):
            beam = segment.start + (segment.stop - segment.start - 1) * anchor // (ANCHOR_COUNT - 1)
            anchors[anchor, 0], anchors[anchor, 1] = sweep.xs[beam], sweep.ys[beam]
    return has_left


@kernel
def vote_on_person(sweep: Sweep, segments: Array, index: int, partner: int) -> float:
    """Return a positive vote if the segments look like a standing person, and 0 if the view does not tell."""
    segment = segments[index]
    if segment.range_m * sweep.spacing > _MAX_BEAM_GAP_M:
        return 0.0
    # From the side, one leg hides the other.
    leg_vote = 1.0 if _is_round_leg(sweep, segments, index) else 0.0
    if partner >= 0:
        return _vote_on_legs(sweep, segments, index, partner) or leg_vote
    if leg_vote:
        return leg_vote
    is_whole = segment.is_start_silhouette and segment.is_stop_silhouette
    if segment.is_disc:
        # Noise hides the corners of a small box.
        is_resolved = (segment.stop - segment.start) * (segment.radius / sweep.noise_m) ** 2 > 2500
        max_error = _PRECISE_SHAPE_ERROR if sweep.noise_m < _PRECISE_NOISE_M else _MAX_STANDING_SHAPE_ERROR
        is_round = segment.shape_error < max_error and segment.width_m > 1.5 * segment.radius
        # So does a view of one corner.
        min_radius_m = _MIN_STANDING_RADIUS_M if is_whole else PERSON_RADIUS_M - 0.02
        return (
            1.0
            if is_round and is_resolved and min_radius_m < segment.radius < _MAX_STANDING_RADIUS_M
            else 0.0
        )
    if is_whole and segment.width_m > _MAX_MERGED_LEGS_WIDTH_M:
        return -2.0
    # Noise merges two legs. In the open, anything of that size is passed as a person.
    may_be_legs = is_whole and sweep.noise_m > _MERGING_NOISE_M and segment.width_m > _MIN_SINGLE_LEG_WIDTH_M
    return 1.0 if may_be_legs and _is_isolated(segments, index, index) else 0.0


@kernel
def _is_round_leg(sweep: Sweep, segments: Array, index: int) -> bool:
    """Return whether a precise lidar shows the whole of a cylinder that is as thick as a leg."""
    segment = segments[index]
    return (
        segment.shape_error < _PRECISE_SHAPE_ERROR
        and segment.shape_error * sweep.noise_m < _PRECISE_SHAPE_ERROR * _PRECISE_NOISE_M
        and segment.stop - segment.start >= _MIN_LEG_POINT_COUNT
        and _MIN_SINGLE_LEG_WIDTH_M < 2 * segment.radius < _MAX_CLUTTERED_LEG_WIDTH_M
        and segment.width_m > 1.5 * segment.radius
    )


@kernel
def _vote_on_legs(sweep: Sweep, segments: Array, index: int, partner: int) -> float:
    first, second = segments[index], segments[partner]
    measured_count, total_width_m, is_precise = 0, 0.0, sweep.noise_m < _PRECISE_NOISE_M
    max_error = _PRECISE_SHAPE_ERROR if is_precise else _MAX_LEG_SHAPE_ERROR
    for leg_index in (index, partner):
        leg = segments[leg_index]
        is_whole, has_circle = leg.is_start_silhouette and leg.is_stop_silhouette, leg.shape_error < math.inf
        if has_circle and is_precise:
            width_m = 2 * leg.radius
        elif is_whole and (leg.stop - leg.start >= _MIN_LEG_POINT_COUNT or leg.width_m < MIN_LEG_WIDTH_M):
            width_m = leg.width_m
        elif leg.width_m > _MIN_HIDDEN_LEG_WIDTH_M:
            continue
        else:
            return 0.0
        if width_m < MIN_LEG_WIDTH_M or (has_circle and leg.shape_error > max_error):
            return -1.0
        measured_count, total_width_m = measured_count + 1, total_width_m + width_m
    distance_m = math.hypot(first.x - second.x, first.y - second.y)
    if distance_m > _MAX_STANCE_M:
        return -1.0
    # One leg may hide part of the other, if they are as close as those of a person who stands.
    if measured_count == 0 or (measured_count == 1 and distance_m > 0.6 * _MAX_STANCE_M):
        return 0.0
    # Among clutter, posts are likelier than thick legs.
    max_width_m = _MAX_LEG_WIDTH_M if _is_isolated(segments, index, partner) else _MAX_CLUTTERED_LEG_WIDTH_M
    return measured_count / 2 * min(max((max_width_m - total_width_m / measured_count) / 0.01, -1.5), 1.0)


@kernel
def _is_isolated(segments: Array, index: int, partner: int) -> bool:
    """Return whether no other segment lies within `_ISOLATION_M` of the two."""
    x, y = (segments[index].x + segments[partner].x) / 2, (segments[index].y + segments[partner].y) / 2
    for other in range(len(segments)):
        distance_m = math.hypot(segments[other].x - x, segments[other].y - y) - segments[other].width_m / 2
        if other != index and other != partner and distance_m < _ISOLATION_M:
            return False
    return True


@kernel
def update_status(tracks: Array, index: int, person_vote: float, elapsed_s: float) -> None:
    """Update `is_moving` and `is_standing` after a measurement. Motion needs both speed and free-space evidence."""
    track = tracks[index]
    speed = math.hypot(track.vx, track.vy)
    track.person_score = min(max(track.person_score + person_vote, -_STANDING_SCORE), _MAX_SCORE)
    if track.is_moving:
        track.is_moving = speed > _STOP_SPEED and track.motion_score > _STALE_MOTION_SCORE
        track.travel_m += speed * elapsed_s if track.motion_score > 1 else 0.0
    elif speed > _START_SPEED:
        is_clear_disc = track.disc_score >= 2 and track.motion_score >= 1 and track.radius > PERSON_RADIUS_M
        track.is_moving = is_clear_disc or (
            track.measurement_count >= 3 and track.motion_score > _MIN_MOTION_SCORE
        )
    is_person = track.person_score >= (1 if track.is_standing else _STANDING_SCORE)
    is_person &= track.is_standing or speed < 2 * _START_SPEED
    track.is_standing = not track.is_moving and (is_person or track.travel_m > _MIN_TRAVEL_M)
