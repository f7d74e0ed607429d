"""Tracked obstacles, as the tracker gives them to navigators and to the safety layer.

Tracks are a float64 array, (track_count, 5), of discs: `x, y, vx, vy, radius`, in m and m/s, in the odometry frame.
Each is an obstacle that moves, or a standing person, whose velocity is exactly zero.
"""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.worlds.lidar import BeamTable, compute_lidar_origin
from eida.worlds.moving_obstacles import PERSON_RADIUS_M as PERSON_RADIUS_M

X, Y, VX, VY, RADIUS = range(5)
NO_TRACKS = np.empty((0, 5))
# A standing and a walking person, which make a navigator compile its kernels for tracks before the robot moves.
WARM_UP_TRACKS = np.array([(3.0, -2.0, 0.0, 0.0, PERSON_RADIUS_M), (3.0, 3.0, 0.5, 0.0, PERSON_RADIUS_M)])
# A swinging leg, and the error of a track's position, reach this far beyond its radius.
_MEMBERSHIP_MARGIN_M = 0.2


@kernel
def is_on_moving_track(tracks: Array, x: float, y: float) -> bool:
    """Return whether the point `x, y` belongs to a track that moves."""
    for track in tracks:
        reach_m = track[RADIUS] + _MEMBERSHIP_MARGIN_M
        if (track[VX] != 0 or track[VY] != 0) and (x - track[X]) ** 2 + (y - track[Y]) ** 2 < reach_m**2:
            return True
    return False


@kernel
def remove_moving_returns(scan: Array, beams: BeamTable, pose: Array, tracks: Array) -> Array:
    """Return a copy of `scan`, (beam_count,), with NaN for each return on a moving track, for building maps."""
    x, y, heading = compute_lidar_origin(beams, pose)
    static_scan = scan.copy()
    for beam in range(len(scan) if len(tracks) else 0):
        angle = heading + beam * beams.spacing
        if is_on_moving_track(tracks, x + scan[beam] * math.cos(angle), y + scan[beam] * math.sin(angle)):
            static_scan[beam] = np.nan
    return static_scan
