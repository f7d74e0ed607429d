"""The state of one track, and its constant-velocity Kalman filter."""

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array

ANCHOR_COUNT = 3
TRACK = np.dtype(
    [
        *((name, float) for name in ("x", "y", "vx", "vy", "radius")),
        # Both axes have the same covariance of position and velocity.
        *(
            (name, float)
            for name in ("position_variance", "covariance", "velocity_variance", "radius_variance")
        ),
        # The width of the last segment, the time of the last measurement, and the distance covered while moving.
        *((name, float) for name in ("width_m", "measured_s", "travel_m")),
        # Decaying count of free-space violations, and votes on the shape. A positive `disc_score` selects a circle.
        *((name, float) for name in ("motion_score", "disc_score", "person_score")),
        # Earlier returns on the obstacle. If a scan sees through one, the obstacle has moved away.
        ("anchors", float, (ANCHOR_COUNT, 2)),
        ("anchored_s", float),
        ("identifier", np.int64),
        ("measurement_count", np.int64),
        # The number of consecutive scans that saw free space at the predicted position.
        ("absence_count", np.int64),
        *((name, bool) for name in ("is_active", "is_moving", "is_standing")),
    ],
    align=True,
)
INITIAL_VELOCITY_VARIANCE = 1.3**2
_ACCELERATION_DENSITY = 0.5  # In m²/s³.
_STANDING_POSITION_VARIANCE, _STANDING_VELOCITY_VARIANCE = 0.1**2, 0.4**2


@kernel
def predict_states(tracks: Array, elapsed_s: float) -> None:
    for track in tracks:
        if not track.is_active:
            continue
        track.x += elapsed_s * track.vx
        track.y += elapsed_s * track.vy
        noise = _ACCELERATION_DENSITY * elapsed_s
        track.position_variance += elapsed_s * (
            2 * track.covariance + elapsed_s * (track.velocity_variance + noise / 3)
        )
        track.covariance += elapsed_s * (track.velocity_variance + noise / 2)
        track.velocity_variance += noise
        track.motion_score *= 0.25**elapsed_s


@kernel
def correct_state(tracks: Array, index: int, x: float, y: float, variance: float) -> None:
    """Update `tracks[index]` with a measured position."""
    track = tracks[index]
    total_variance, error_x, error_y = track.position_variance + variance, x - track.x, y - track.y
    position_gain, velocity_gain = track.position_variance / total_variance, track.covariance / total_variance
    track.x += position_gain * error_x
    track.y += position_gain * error_y
    track.vx += velocity_gain * error_x
    track.vy += velocity_gain * error_y
    track.velocity_variance -= velocity_gain * track.covariance
    track.covariance *= 1 - position_gain
    track.position_variance *= 1 - position_gain


@kernel
def hold_position(tracks: Array, index: int) -> None:
    """Keep an unseen standing track where it is."""
    track = tracks[index]
    track.vx = track.vy = track.covariance = 0.0
    track.position_variance, track.velocity_variance = (
        _STANDING_POSITION_VARIANCE,
        _STANDING_VELOCITY_VARIANCE,
    )
