"""Obstacle points for rollouts: the current scan's, plus earlier ones in directions that it does not cover."""

import numpy as np

from eida.geometry import Array
from eida.platforms.platform import LidarSettings
from eida.worlds.lidar import build_beam_table, compute_lidar_origin

_SPACING_M = 0.025


class ObstaclePointBuffer:
    """Poses and points are in the odometry frame. Points beyond `max_range_m` of the lidar are discarded."""

    def __init__(self, lidar: LidarSettings, max_range_m: float) -> None:
        self._beams, self._range_min, self._max_range_m = (
            build_beam_table(lidar),
            lidar.range_min,
            max_range_m,
        )
        self._points = np.empty(0, complex)

    def update(self, scan: Array, pose: Array) -> Array:
        """Add a scan and return all points, (count, 2), sorted by y. A NaN range is ignored."""
        beams = self._beams
        x, y, heading = compute_lidar_origin(beams, pose)
        offsets = (self._points - complex(x, y)) * np.exp(-1j * heading)
        beam = np.rint(np.angle(offsets) % (2 * np.pi) / beams.spacing).astype(int)
        # A current reading replaces the stored points on its beam, so that drift does not smear them.
        is_observed = (np.append(scan, 0)[np.minimum(beam, len(scan))] > 0) & (abs(offsets) > self._range_min)
        hits = (scan > 0) & (scan < self._max_range_m)
        new_points = complex(x, y) + np.exp(1j * heading) * scan[hits] * (beams.cos + 1j * beams.sin)[hits]
        points = np.concatenate([new_points, self._points[~is_observed & (abs(offsets) < self._max_range_m)]])
        self._points = points[np.unique(np.rint(points / _SPACING_M), return_index=True)[1]]
        ordered = self._points[np.argsort(self._points.imag)]
        return np.column_stack([ordered.real, ordered.imag])
