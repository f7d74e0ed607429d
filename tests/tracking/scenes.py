"""Scans of discs by the closed form of a ray's intersection with a circle."""

import math

import numpy as np


def cast_discs(lidar, pose, discs):
    """Return the ranges of `lidar` on a body at `pose` to rows of `x, y, radius`."""
    discs = np.reshape(discs, (-1, 3))
    origin = complex(*pose[:2]) + complex(lidar.x, lidar.y) * np.exp(1j * pose[2])
    centers = (discs[:, 0] + 1j * discs[:, 1] - origin)[:, None] * np.exp(-1j * (pose[2] + lidar.angles_body))
    half_chords_squared = discs[:, 2:] ** 2 - centers.imag**2
    is_hit = (half_chords_squared >= 0) & (centers.real > 0)
    return np.where(is_hit, centers.real - np.sqrt(np.abs(half_chords_squared)), np.inf).min(
        axis=0, initial=np.inf
    )


def build_legs(x, y, heading, swing_m=0.0):
    offset = complex(swing_m, 0.1) * complex(math.cos(heading), math.sin(heading))
    return [(x + side * offset.real, y + side * offset.imag, 0.06) for side in (1, -1)]
