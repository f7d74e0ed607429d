"""The global map that Navfn plans on, and the local one that rolls with the robot."""

import numpy as np

from eida.geometry import Array
from eida.navigation import navfn
from eida.navigation.costmap import CELL_M, Costmap
from eida.navigation.move_base.grid import CostGrid, clear_footprint, get_cell_index
from eida.platforms import Platform
from eida.worlds.lidar import build_beam_table

LOCAL_MAP_RADIUS_M = 5.0
# Keeps a path point that lies on a cell's corner in that cell, whatever the rounding.
_EPSILON_CELLS = 1e-6


class ObstacleMap:
    """A `Costmap` around `points`, updated like ROS's obstacle layer. `grid` holds its latest costs."""

    def __init__(self, platform: Platform, corners: Array, points: Array, margin_m: float) -> None:
        # Cell edges fall on multiples of the cell size, so that the two maps have the same cells.
        self._costmap = Costmap(platform.planner, (np.floor(points / CELL_M) + 0.5) * CELL_M, margin_m)
        self._beams = build_beam_table(platform.lidar)
        self._corners = corners
        self.clear_obstacles()

    def clear_obstacles(self) -> None:
        self._costmap.occupied[:] = False
        self.grid = self._create_grid(self._costmap.compute_costs())

    def update(self, scan: Array, pose: Array, rolling: bool = False) -> None:
        """Add a scan. A beam with no return clears nothing, and the padded footprint is cleared."""
        if rolling:
            self._costmap.recentre_window(pose[:2])
        self._costmap.add_scan(self._beams, pose, np.where(np.isfinite(scan), scan, np.nan))
        clear_footprint(self._create_grid(self.grid.costs), self._corners, pose, self._costmap.occupied)
        self.grid = self._create_grid(self._costmap.compute_costs())

    def plan_path(self, position: Array, goal: Array) -> Array | None:
        """Return Navfn's path, (point_count, 2), in metres, or None if there is none."""
        rows, columns = self.grid.costs.shape
        start, end = get_cell_index(self.grid, *position), get_cell_index(self.grid, *goal)
        if not (0 < start[0] < columns - 1 and 0 < start[1] < rows - 1):
            return None
        cells = navfn.plan_path(self.grid.costs, start, end)
        # `NavfnROS` measures from the cells' corners, so its paths lie half a cell low and to the left.
        return (
            None
            if cells is None
            else np.vstack([self._costmap.to_metres(cells - 0.5 + _EPSILON_CELLS), goal])
        )

    def _create_grid(self, costs: Array) -> CostGrid:
        x, y = self._costmap.origin - CELL_M / 2
        return CostGrid(costs, float(x), float(y))


def find_local_plan_slice(plan: Array, position: Array) -> slice:
    """Return the plan's first segment within the local map's radius, including the first point outside it."""
    is_near = np.hypot(*(plan - position).T) <= LOCAL_MAP_RADIUS_M
    if not is_near.any():
        return slice(0, 0)
    first = int(is_near.argmax())
    return slice(first, len(plan) if is_near[first:].all() else first + int(is_near[first:].argmin()) + 1)
