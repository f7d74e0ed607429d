"""The command that takes a differential drive from its own bubble toward the next."""

import math

import numpy as np

from eida.geometry import Array, wrap_angle
from eida.navigation.eband.bubbles import Bubble
from eida.navigation.move_base.base_config import MobileBaseConfig

_MIN_VX, _MAX_VX = 0.1, 0.75
_MAX_WZ = 1.0
_TURN_GAIN = 4.0
_SPEED_PER_RADIUS = 2.0
_USABLE_RADIUS_FRACTION = 0.7
_SLOW_WITHIN_M = 0.75


def compute_steering_command(band: Array, base: MobileBaseConfig) -> Array:
    """Return `(vx, 0, wz)`: slower in a small bubble, and in place while not heading for the next bubble."""
    current, following = Bubble(*band[0]), Bubble(*band[1])
    dx, dy = following.x - current.x, following.y - current.y
    heading_error = wrap_angle(math.atan2(dy, dx) - current.yaw)
    wz = min(max(_TURN_GAIN * heading_error, -_MAX_WZ), _MAX_WZ)
    if abs(heading_error) > math.atan2(_USABLE_RADIUS_FRACTION * following.radius, math.hypot(dx, dy)):
        return np.array([0, 0, wz])
    max_vx = min(_MAX_VX, base.max_vx)
    if math.dist(band[0, :2], band[-1, :2]) < _SLOW_WITHIN_M:
        max_vx /= 2
    vx = max_vx * _SPEED_PER_RADIUS * _USABLE_RADIUS_FRACTION * current.radius * math.cos(heading_error)
    return np.array([max(vx, _MIN_VX), 0, wz])
