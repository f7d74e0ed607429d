"""An occupancy grid built from scans and inflated into costs, as in ROS's `costmap_2d`."""

import itertools
import math

import numpy as np

from eida.compute.kernels import kernel
from eida.errors import EidaError
from eida.geometry import Array
from eida.navigation.navfn import BLOCKED_COST
from eida.platforms.platform import PlannerSettings
from eida.worlds.grid import OccupancyGrid
from eida.worlds.lidar import BeamTable, compute_lidar_origin
from eida.worlds.world import World

CELL_M = 0.05
MARK_RANGE_M = 2.5
CLEAR_RANGE_M = 3.0
MAX_AREA_M2 = 40_000
LETHAL_COST = 254
COST_DECAY_PER_M = 10.0


class Costmap:
    """A window around `points`, (count, 2), that starts empty: unseen space is free.

    Attributes:
        origin: The centre of cell (0, 0), in the frame of `points`.
        occupied: (rows, columns); rows run along y.
    """

    def __init__(self, planner: PlannerSettings, points: Array, margin_m: float) -> None:
        self.origin = points.min(axis=0) - margin_m
        width_m, height_m = points.max(axis=0) + margin_m - self.origin
        if not width_m * height_m <= MAX_AREA_M2:
            raise EidaError(
                f"A map of {width_m:.0f} × {height_m:.0f} m exceeds the limit of {MAX_AREA_M2:,} m². "
                "Choose a nearer goal."
            )
        self.occupied = np.zeros((math.ceil(height_m / CELL_M) + 1, math.ceil(width_m / CELL_M) + 1), bool)
        self.inscribed_radius, self._inflation_mask = planner.inscribed_radius, _build_inflation_mask(planner)

    @staticmethod
    def from_world(planner: PlannerSettings, world: World) -> Costmap:
        """Build the ground-truth map of `world`. It is for training and scoring, never for a navigator."""
        if world.has_grid:
            return Costmap._from_grid(planner, world.grid)
        costmap = Costmap(planner, np.vstack([world.centres, world.start[:2], world.goal]), margin_m=1.0)
        angles = np.linspace(0, 2 * np.pi, math.ceil(4 * np.pi * world.radius / CELL_M), endpoint=False)
        circle = world.radius * np.column_stack([np.cos(angles), np.sin(angles)])
        columns, rows = np.rint(costmap.to_cells(world.centres[:, None] + circle)).astype(int).T
        costmap.occupied[rows, columns] = True
        return costmap

    @staticmethod
    def _from_grid(planner: PlannerSettings, grid: OccupancyGrid) -> Costmap:
        corner, is_solid = np.array([grid.origin_x, grid.origin_y]), grid.distances == 0
        costmap = Costmap(
            planner, corner + grid.cell_m * np.array([(0, 0), is_solid.shape[::-1]]), CELL_M / 2
        )
        # Sample a finer grid at several points per cell, or a thin wall could fall between them.
        offsets = np.linspace(-0.5, 0.5, math.ceil(CELL_M / grid.cell_m - 1e-6) + 2)[1:-1]
        for offset in itertools.product(offsets, repeat=2):
            rows, columns = (
                np.clip((np.arange(count) - 0.5 + shift) * CELL_M / grid.cell_m, 0, size - 1).astype(int)
                for count, shift, size in zip(costmap.occupied.shape, offset, is_solid.shape, strict=True)
            )
            costmap.occupied |= is_solid[np.ix_(rows, columns)]
        return costmap

    def to_cells(self, points: Array) -> Array:
        return (points - self.origin) / CELL_M

    def to_metres(self, cells: Array) -> Array:
        return self.origin + cells * CELL_M

    def add_scan(self, beams: BeamTable, pose: Array, ranges: Array) -> None:
        """Clear the cells that the beams cross, then mark their end points. A NaN range is ignored."""
        _add_scan(self.occupied, self.origin, beams, pose, ranges)

    def recentre_window(self, point: Array) -> None:
        """Shift the window by whole cells to centre it on `point`. Cells that leave it are discarded."""
        rows, columns = self.occupied.shape
        shift = np.rint(self.to_cells(point)).astype(int) - (columns // 2, rows // 2)
        y, x = np.subtract(np.divmod(np.flatnonzero(self.occupied), columns), shift[::-1, None])
        is_inside = (y >= 0) & (y < rows) & (x >= 0) & (x < columns)
        self.occupied[:] = False
        self.occupied[y[is_inside], x[is_inside]] = True
        self.origin = self.to_metres(shift)

    def compute_costs(self) -> Array:
        """Return the inflated costs, (rows, columns), from 0 (free) to `LETHAL_COST` (occupied)."""
        return _inflate_obstacles(self.occupied, self._inflation_mask)


def _build_inflation_mask(planner: PlannerSettings) -> Array:
    """Return the costs around one occupied cell."""
    outer_m = max(planner.inflation_radius, planner.inscribed_radius)
    radius_cells = math.ceil(outer_m / CELL_M - 1e-6)
    offsets = np.arange(-radius_cells, radius_cells + 1)
    distance = CELL_M * np.hypot(offsets[:, None], offsets)
    clearance = np.maximum(distance - planner.inscribed_radius, 0)
    mask = np.where(distance <= outer_m + 1e-6, (BLOCKED_COST - 1) * np.exp(-COST_DECAY_PER_M * clearance), 0)
    mask[clearance == 0] = BLOCKED_COST
    mask[radius_cells, radius_cells] = LETHAL_COST
    return mask.astype(np.uint8)


@kernel
def _inflate_obstacles(occupied: Array, mask: Array) -> Array:
    rows, columns = occupied.shape
    size = len(mask)
    padded = np.zeros((rows + size, columns + size), np.uint8)
    for row in range(rows):
        for column in range(columns):
            if occupied[row, column]:
                for y in range(size):
                    costs, mask_row = padded[row + y, column : column + size], mask[y]
                    for x in range(size):
                        costs[x] = max(costs[x], mask_row[x])
    return padded[size // 2 : size // 2 + rows, size // 2 : size // 2 + columns].copy()


@kernel
def _add_scan(occupied: Array, origin: Array, beams: BeamTable, pose: Array, ranges: Array) -> None:
    x, y, heading = compute_lidar_origin(beams, pose)
    x, y = (x - origin[0]) / CELL_M, (y - origin[1]) / CELL_M
    angles = heading + beams.spacing * np.arange(len(ranges))
    cos, sin = np.cos(angles), np.sin(angles)
    for beam in range(len(ranges)):
        if ranges[beam] > 0:
            for step in range(int(min(ranges[beam], CLEAR_RANGE_M) / CELL_M)):
                _set_cell(occupied, x + step * cos[beam], y + step * sin[beam], False)
    for beam in range(len(ranges)):
        if 0 < ranges[beam] <= MARK_RANGE_M:
            _set_cell(
                occupied, x + ranges[beam] / CELL_M * cos[beam], y + ranges[beam] / CELL_M * sin[beam], True
            )


@kernel
def _set_cell(occupied: Array, x: float, y: float, value: bool) -> None:
    column, row = math.floor(x + 0.5), math.floor(y + 0.5)
    if 0 <= row < occupied.shape[0] and 0 <= column < occupied.shape[1]:
        occupied[row, column] = value
