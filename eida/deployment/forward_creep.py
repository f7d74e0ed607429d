"""Drive a short distance forward, so that a turn sweeps only space that the lidar has observed."""

import math

import numpy as np

from eida.geometry import Array
from eida.platforms import Platform
from eida.safety.collision_monitor import CollisionMonitor, Hazard

_BLOCKED_S, _TIMEOUT_S = 0.4, 4.0
_BLOCKED_FRACTION = 0.3


class ForwardCreep:
    """At start-up the space behind the robot, which its rear corners sweep in a turn, is unobserved."""

    def __init__(self, platform: Platform, monitor: CollisionMonitor, speed: float) -> None:
        self._monitor, self._period_s, self._forward = monitor, platform.period_s, np.array([speed, 0.0, 0.0])
        self._distance_m = platform.footprint.outer_radius / 3
        self.reset()

    def reset(self) -> None:
        self._blocked_s, self._remaining_s, self._start = 0.0, 0.0, np.zeros(2)

    def record_limit(self, requested: Array, limited: Array, hazard: Hazard | None, pose: Array) -> None:
        """Record how the monitor limited a command, and activate if unobserved space keeps blocking turns."""
        is_blocked = hazard == "unobserved" and abs(limited[2]) < _BLOCKED_FRACTION * abs(requested[2])
        self._blocked_s = (
            self._blocked_s + self._period_s if is_blocked else max(self._blocked_s - self._period_s / 2, 0)
        )
        if self._blocked_s >= _BLOCKED_S:
            self._blocked_s, self._remaining_s, self._start = 0.0, _TIMEOUT_S, pose[:2]

    def compute_command(self, pose: Array) -> Array | None:
        """Return the forward command while active, otherwise None."""
        if self._remaining_s <= 0:
            return None
        self._remaining_s -= self._period_s
        # The robot coasts on after the last command.
        if math.dist(pose[:2], self._start) + self._monitor.stopping_travel[0, 0] / 4 > self._distance_m:
            self._remaining_s = 0.0
        return self._forward
