"""The planners' footprint and velocity limits for a platform."""

import math
from typing import NamedTuple

import numpy as np

from eida.geometry import Array
from eida.platforms import Platform

PERIOD_S = 0.05
# The challenge's padded footprint ends at ±0.31 m, this far past the Jackal's wheels.
_END_PADDING_M = 0.081
_MAX_WZ = 1.57
_LINEAR_ACCELERATION = 10.0
_YAW_ACCELERATION = 20.0


class MobileBaseConfig(NamedTuple):
    """A differential drive's limits, in SI units, and its padded footprint's `corners`, (4, 2)."""

    corners: Array
    max_vx: float
    max_wz: float
    linear_acceleration: float
    yaw_acceleration: float


def build_mobile_base_config(platform: Platform) -> MobileBaseConfig:
    """Return the challenge's limits, or the platform's where lower."""
    commands, footprint = platform.commands, platform.footprint
    # The Jackal's max_wz limits only its policies. Stored platforms have no key for the challenge's higher limit.
    is_challenge_robot = platform.name == "jackal" and math.isclose(commands.max_wz, math.pi / 3)
    half_sides = np.maximum(
        [footprint.length / 2 + _END_PADDING_M, footprint.width / 2], platform.planner.inscribed_radius
    )
    return MobileBaseConfig(
        half_sides * [[-1, -1], [-1, 1], [1, 1], [1, -1]] + [footprint.center_x, 0],
        commands.max_vx,
        _MAX_WZ if is_challenge_robot else min(_MAX_WZ, commands.max_wz),
        min(_LINEAR_ACCELERATION, commands.linear_acceleration),
        min(_YAW_ACCELERATION, commands.yaw_acceleration),
    )
