"""The E-Band local planner: maintain a band from the robot along the plan, and follow it."""

import numpy as np

from eida.geometry import Array
from eida.navigation.eband.band import connect_band_to_pose, optimise_band
from eida.navigation.eband.steering import compute_steering_command
from eida.navigation.move_base.base_config import MobileBaseConfig
from eida.navigation.move_base.grid import CostGrid
from eida.navigation.move_base.maps import ObstacleMap, find_local_plan_slice

_ITERATION_COUNT = 3


class EBandPlanner:
    """A `LocalPlanner`."""

    goal_tolerance_m = 0.1

    def __init__(self, base: MobileBaseConfig) -> None:
        self._base = base
        self._lever_m = float(np.hypot(*base.corners.T).max())
        self._plan = self._band = np.empty((0, 4))
        self._band_end_index = 0

    def set_plan(self, plan: Array, local_map: ObstacleMap, pose: Array) -> None:
        """Create the band. As in ROS, a plan that the local map blocks clears that map until the next scan."""
        self._plan = np.hstack([plan, np.zeros((len(plan), 2))])  # Navfn's poses all face along x.
        local_slice = find_local_plan_slice(plan, pose[:2])
        band = optimise_band(local_map.grid, self._plan[local_slice], self._lever_m, 0)
        if not len(band):
            local_map.clear_obstacles()
            band = optimise_band(local_map.grid, self._plan[local_slice], self._lever_m, 0)
        relaxed = optimise_band(local_map.grid, band, self._lever_m, _ITERATION_COUNT)
        self._band, self._band_end_index = relaxed if len(relaxed) else band, local_slice.stop

    def compute_command(self, grid: CostGrid, pose: Array, twist_body: Array) -> Array | None:
        band = connect_band_to_pose(grid, self._band, pose)
        if not len(band):
            return None
        end_index = max(self._band_end_index, find_local_plan_slice(self._plan[:, :2], pose[:2]).stop)
        self._band, self._band_end_index = (
            np.vstack([band, self._plan[self._band_end_index : end_index]]),
            end_index,
        )
        band = optimise_band(grid, self._band, self._lever_m, _ITERATION_COUNT)
        if not len(band):
            return None
        self._band = band
        return compute_steering_command(band, self._base)
