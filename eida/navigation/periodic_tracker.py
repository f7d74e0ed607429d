"""The tracker of a navigator that is given one unstamped scan per period, and no tracks."""

from eida.geometry import Array
from eida.navigation.input_validation import ScanValidator
from eida.platforms import Platform
from eida.tracking.tracker import ObstacleTracker


class PeriodicTracker:
    """An `ObstacleTracker` whose clock advances by the platform's period at each call."""

    def __init__(self, platform: Platform) -> None:
        self._tracker, self._validator = ObstacleTracker(platform), ScanValidator(platform.lidar)
        self._period_s, self._time_s = platform.period_s, 0.0

    def reset(self) -> None:
        self._tracker.reset()
        self._time_s = 0.0

    def update_tracks(self, scan: Array, odometry_pose: Array) -> Array:
        """Add `scan` if it is usable, and return the current tracks, (track_count, 5)."""
        self._time_s += self._period_s
        if self._validator.is_usable(scan):
            self._tracker.add_scan(self._time_s, scan, odometry_pose)
        return self._tracker.predict_tracks(self._time_s)
