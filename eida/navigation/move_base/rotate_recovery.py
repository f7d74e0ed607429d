"""The recovery behaviour that rotates once in place, so that the lidar covers all directions."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array, wrap_angle
from eida.navigation.costmap import LETHAL_COST
from eida.navigation.move_base.base_config import MobileBaseConfig
from eida.navigation.move_base.grid import CostGrid, allocate_outline_buffer, compute_outline_cost

_TOLERANCE_RAD = 0.157
_CHECK_INTERVAL_RAD = 0.017


class RotateRecovery:
    def __init__(self, base: MobileBaseConfig, yaw: float) -> None:
        self._base = base
        self._yaw, self._remaining_rad = yaw, 2 * math.pi

    def compute_command(self, grid: CostGrid, pose: Array) -> Array | None:
        """Return the next twist, or None if the rotation is complete or its remainder would collide."""
        self._yaw, self._remaining_rad = pose[2], self._remaining_rad - wrap_angle(pose[2] - self._yaw)
        if self._remaining_rad <= _TOLERANCE_RAD or not _can_turn(
            grid, self._base.corners, pose, self._remaining_rad
        ):
            return None
        braking_wz = math.sqrt(2 * self._base.yaw_acceleration * self._remaining_rad)
        return np.array([0, 0, min(braking_wz, self._base.max_wz)])


@kernel
def _can_turn(grid: CostGrid, corners: Array, pose: Array, angle: float) -> bool:
    cells = allocate_outline_buffer(corners)
    for step in range(math.ceil(angle / _CHECK_INTERVAL_RAD)):
        if (
            compute_outline_cost(grid, corners, pose[0], pose[1], pose[2] + step * _CHECK_INTERVAL_RAD, cells)
            == LETHAL_COST
        ):
            return False
    return True
