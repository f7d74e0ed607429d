"""Select the returns that scan matching may use, and apply its correction to the tracker's state."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.tracking.track_filter import ANCHOR_COUNT

_MARGIN_M = 0.3
# Clutter can pass for a smaller disc, or for a track that has moved less.
_MIN_MOBILE_RADIUS_M, _MIN_MOBILE_TRAVEL_M = 0.3, 0.15
_MAX_ANCHOR_ERROR_M = 0.03
# The odometry's error in a scan interval is up to this fraction of a recent change in the distance per interval.
_SLIP_FRACTION, _SLIP_TIME_CONSTANT_S = 0.6, 0.3


class SlipEstimator:
    """Bounds the odometry's error from changes in its velocity: wheels slip when they accelerate."""

    def __init__(self) -> None:
        self._position: complex | None = None
        self._velocity: complex | None = None
        self._velocity_change = 0.0

    def estimate_slip(self, x: float, y: float, elapsed_s: float) -> float:
        """Return the possible error, in m, of the lidar's translation to `x, y` in the last `elapsed_s`."""
        if self._position is not None and elapsed_s > 0:
            velocity = (complex(x, y) - self._position) / elapsed_s
            decayed = self._velocity_change * math.exp(-elapsed_s / _SLIP_TIME_CONSTANT_S)
            change = 0.0 if self._velocity is None else abs(velocity - self._velocity)
            self._velocity, self._velocity_change = velocity, max(change, decayed)
        self._position = complex(x, y)
        return _SLIP_FRACTION * self._velocity_change * elapsed_s


@kernel
def find_mobile_returns(segments: Array, tracks: Array, beam_count: int) -> Array:
    """Return whether each beam ends on a disc or near a moving track, (beam_count,)."""
    is_mobile = np.zeros(beam_count, np.bool_)
    for segment in segments:
        is_excluded = segment.is_disc and segment.radius > _MIN_MOBILE_RADIUS_M
        for track in tracks:
            if (
                track.is_active
                and track.is_moving
                and track.travel_m > _MIN_MOBILE_TRAVEL_M
                and segment.width_m < 2 * (track.radius + _MARGIN_M)
            ):
                squared = (segment.x - track.x) ** 2 + (segment.y - track.y) ** 2
                is_excluded |= squared < (track.radius + _MARGIN_M) ** 2
        for beam in range(segment.start, segment.stop):
            is_mobile[beam] = is_excluded
    return is_mobile


@kernel
def apply_correction(
    tracks: Array, profiles: Array, x: float, y: float, dx: float, dy: float, dyaw: float, error_m: float
) -> None:
    """Rotate tracks and profiles by `dyaw` about `x, y`, then translate them by `dx, dy`, to within `error_m`."""
    rotation, pivot, shift = complex(math.cos(dyaw), math.sin(dyaw)), complex(x, y), complex(dx, dy)
    offset = pivot + shift - rotation * pivot
    for profile in profiles:
        position = rotation * complex(profile.x, profile.y) + offset
        profile.x, profile.y, profile.yaw = position.real, position.imag, profile.yaw + dyaw
        profile.pose_error_m += error_m
    for track in tracks:
        position, velocity = (
            rotation * complex(track.x, track.y) + offset,
            rotation * complex(track.vx, track.vy),
        )
        track.x, track.y, track.vx, track.vy = position.real, position.imag, velocity.real, velocity.imag
        if error_m > _MAX_ANCHOR_ERROR_M and math.hypot(track.vx, track.vy) < 10 * error_m:
            track.anchored_s = -math.inf
        anchors = track.anchors
        for anchor in range(ANCHOR_COUNT):
            position = rotation * complex(anchors[anchor, 0], anchors[anchor, 1]) + offset
            anchors[anchor, 0], anchors[anchor, 1] = position.real, position.imag
