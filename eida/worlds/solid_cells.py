"""The solid cells around a robot, for simulators that move a few colliders onto them."""

import numpy as np

from eida.geometry import Array
from eida.worlds.grid import OccupancyGrid


def find_solid_cells(grid: OccupancyGrid, position: Array, reach_m: float) -> Array:
    """Return the centres, (cell_count, 2), of the solid cells that extend to within `reach_m` of `position`.

    Only a square window of the grid is read, and the cells in its corners are included.
    """
    origin = np.array([grid.origin_x, grid.origin_y])
    first, last = (
        np.floor((position - origin + offset_m) / grid.cell_m).astype(int) for offset_m in (-reach_m, reach_m)
    )
    first, stop = np.maximum(first, 0), np.maximum(last + 1, 0)
    indices = np.argwhere(grid.distances[first[1] : stop[1], first[0] : stop[0]] == 0)
    return origin + (first + indices[:, ::-1] + 0.5) * grid.cell_m
