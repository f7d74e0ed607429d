"""Turn a robot that has just started and faces away from its route."""

import math

import numpy as np

from eida.geometry import Array, wrap_angle
from eida.platforms import Platform
from eida.safety.collision_monitor import CollisionMonitor

_BLOCKED_S, _TIMEOUT_S = 0.5, 20.0
_BLOCKED_FRACTION, _MIN_YAW_RATE = 0.3, 0.3
# After this turn the lidar has observed all directions.
_TURN_RAD = math.pi / 2
_GEAR_CHANGE_S = 0.5
# Fractions of the slow twist, in order of preference: `(speed, yaw rate)`.
_CANDIDATES = np.array(
    [
        (0, 1),
        (1, 0.5),
        (0.5, 0.5),
        (0, 0.5),
        (1, 0),
        (0.3, 0.2),
        (0.3, 0),
        (0.1, 0.1),
        (0, 0.2),
        (0.1, 0),
        (0, 0.08),
    ]
)
_MIN_CLEARANCE_DIFFERENCE_M = 0.04


class StartUpTurn:
    """A multi-point turn, for when the collision monitor keeps blocking the navigator's turns near the start.

    At start-up the space behind the robot is unobserved and its response is unknown. Only motion changes either, so
    this selects any safe command that continues the turn, where the navigator and the recovery would stand still.
    """

    def __init__(self, platform: Platform, monitor: CollisionMonitor, slow_twist: Array) -> None:
        self._monitor, self._period_s, self._slow_twist = monitor, platform.period_s, slow_twist
        self._radius_m = platform.footprint.outer_radius
        self._start_position: Array | None = None
        self._is_near_start = True
        self.reset()

    def reset(self) -> None:
        self._blocked_s = self._remaining_s = 0.0

    def record_limit(self, requested: Array, limited: Array, pose: Array) -> None:
        """Record how the monitor limited a command, and activate if it keeps blocking turns."""
        if self._start_position is None:
            self._start_position = pose[:2]
        self._is_near_start &= math.dist(pose[:2], self._start_position) < self._radius_m
        if not self._is_near_start or self._remaining_s > 0:
            return
        is_blocked = abs(requested[2]) > max(_MIN_YAW_RATE, abs(limited[2]) / _BLOCKED_FRACTION)
        self._blocked_s = max(self._blocked_s + self._period_s * (1 if is_blocked else -0.5), 0)
        if self._blocked_s >= _BLOCKED_S:
            self._requested_direction = math.copysign(1, requested[2])
            self._direction, self._start_yaw = self._select_direction(), pose[2]
            self._blocked_s, self._remaining_s, self._gear, self._stopped_s = 0.0, _TIMEOUT_S, 1, 0.0

    def compute_command(self, pose: Array, requested: Array) -> Array | None:
        """Return the next command while active, otherwise None. `requested` is the navigator's command."""
        if self._remaining_s <= 0:
            return None
        self._remaining_s -= self._period_s
        self._is_near_start &= self._remaining_s > 0  # After a timeout, the recovery takes over.
        is_aligned = requested[0] > 0 and requested[2] * self._requested_direction < _MIN_YAW_RATE
        if is_aligned or abs(wrap_angle(pose[2] - self._start_yaw)) > _TURN_RAD:
            self._remaining_s = 0.0
            return None
        candidates = np.insert(_CANDIDATES * (self._gear, self._direction), 1, 0, axis=1) * self._slow_twist
        command = self._monitor.find_first_safe(candidates)
        self._stopped_s = 0.0 if command.any() else self._stopped_s + self._period_s
        if self._stopped_s > _GEAR_CHANGE_S:
            self._gear, self._stopped_s = -self._gear, 0.0
        return command

    def _select_direction(self) -> float:
        """Return 1 for left or -1 for right: away from a near wall, otherwise as the navigator requested."""
        pose_changes = self._radius_m * np.array([(0.5, 0.25, 0.0), (0.5, -0.25, 0.0)])
        left_m, right_m = self._monitor.compute_min_clearances(pose_changes).clip(max=self._radius_m / 2)
        if abs(left_m - right_m) > _MIN_CLEARANCE_DIFFERENCE_M:
            return math.copysign(1, left_m - right_m)
        return self._requested_direction
