"""The route planner's map: square tiles that are allocated on first use, so that its cost is independent of its extent.

Kernels take positions in cells: cell `(x, y)` covers `x` to `x + 1` and `y` to `y + 1`, and either may be negative.
"""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import portable, widen_integer
from eida.geometry import Array
from eida.worlds.grid import OccupancyGrid

TILE_BITS = 5
TILE_SIDE = 1 << TILE_BITS
TILE_AREA = TILE_SIDE**2
MAX_TILE_COUNT = 8192
# The tile table wraps around, so positions that are this many tiles apart share a tile.
_TABLE_SIDE = 1024
# Clearance is computed up to this many cells. Proximity is the difference, so that a zeroed cell is open space.
MAX_CLEARANCE = 9
PROXIMITY_PER_CELL = 16
MAX_PROXIMITY = MAX_CLEARANCE * PROXIMITY_PER_CELL
# The log-odds at which the lidar adds an obstacle, and at which it removes one of the prior map.
OCCUPIED_LOG_ODDS, CLEARED_LOG_ODDS = 24, -40

_CELL_DTYPE = np.dtype(
    [
        ("path_cost", np.float32),  # This and the next two are valid if `search_id` is the current search's.
        ("parent_direction", np.uint8),
        ("is_closed", np.bool_),
        ("search_id", np.uint32),
        ("log_odds", np.int8),  # 0 if unobserved.
        ("is_prior_solid", np.bool_),
        ("prior_proximity", np.uint8),  # To the prior map's obstacles that the lidar has not removed.
        ("proximity", np.uint8),  # To all obstacles.
        ("penalty", np.uint8),
        ("is_on_route", np.bool_),
    ]
)
_TILE_DTYPE = np.dtype(
    [
        ("x", np.int64),  # Of the tile's first cell.
        ("y", np.int64),
        ("hit_time_s", np.float64),  # When the lidar last confirmed an obstacle in the tile.
        ("search_id", np.uint32),
        ("has_clearance", np.bool_),
        ("is_stale", np.bool_),  # Whether obstacles have changed since the clearances were computed.
    ]
)


class TileMap(NamedTuple):
    """The prior map, the lidar's changes to it, and the state of the search.

    Attributes:
        cells: `TILE_AREA` records per tile, in row-major order. Tile 0 stands for every unallocated tile.
        table: The tile index at each tile position.
        tile_count: The number of allocated tiles, (1,).
        prior: `OccupancyGrid.distances` of the prior map, whose origin is cell (0, 0); empty without one.
        prior_scale: The number of the prior map's cells along the side of one cell.
        squared_distances, obstacle_kinds: Temporary buffers of `update_clearances`.
    """

    cells: Array
    tiles: Array
    table: Array
    tile_count: Array
    prior: Array
    prior_scale: float
    squared_distances: Array
    obstacle_kinds: Array


def build_tile_map(prior_map: OccupancyGrid, cell_m: float) -> TileMap:
    """Build a map with no lidar data. The operating system commits its memory only as tiles are used."""
    return TileMap(
        np.zeros(MAX_TILE_COUNT * TILE_AREA, _CELL_DTYPE),
        np.zeros(MAX_TILE_COUNT, _TILE_DTYPE),
        np.zeros((_TABLE_SIDE, _TABLE_SIDE), np.uint16),
        np.ones(1, np.int64),
        np.require(prior_map.distances, np.uint8, ["C", "W"]),
        cell_m / prior_map.cell_m,
        np.zeros((2, TILE_SIDE, TILE_SIDE), np.float32),
        np.zeros((TILE_SIDE + 2 * MAX_CLEARANCE + 2,) * 2, np.uint8),
    )


@portable
def find_cell(table: Array, x: int, y: int) -> int:
    """Return the index of cell `(x, y)`. It is below `TILE_AREA` if the cell's tile is not allocated."""
    tile_index = widen_integer(
        table[(y >> TILE_BITS) & (_TABLE_SIDE - 1), (x >> TILE_BITS) & (_TABLE_SIDE - 1)]
    )
    return tile_index * TILE_AREA + (y & (TILE_SIDE - 1)) * TILE_SIDE + (x & (TILE_SIDE - 1))


@portable
def allocate_cell(tile_map: TileMap, x: int, y: int) -> int:
    """Return the index of cell `(x, y)`, allocating its tile. It is below `TILE_AREA` if the map is full."""
    index, tile_index = find_cell(tile_map.table, x, y), tile_map.tile_count[0]
    if index >= TILE_AREA or tile_index == MAX_TILE_COUNT:
        return index
    tile_map.table[(y >> TILE_BITS) & (_TABLE_SIDE - 1), (x >> TILE_BITS) & (_TABLE_SIDE - 1)] = tile_index
    tile_map.tile_count[0] += 1
    tile = tile_map.tiles[tile_index]
    tile.x, tile.y = x & -TILE_SIDE, y & -TILE_SIDE
    tile.is_stale = len(tile_map.prior) > 0
    tile.has_clearance = not tile.is_stale
    return tile_index * TILE_AREA + index


@portable
def get_clearance(tile_map: TileMap, x: float, y: float) -> float:
    """Return the stored clearance at a position, in cells; 0 where the prior map has not been read yet."""
    index = find_cell(tile_map.table, math.floor(x), math.floor(y))
    if len(tile_map.prior) and not tile_map.tiles[index // TILE_AREA].has_clearance:
        return 0.0
    return MAX_CLEARANCE - tile_map.cells[index].proximity / PROXIMITY_PER_CELL
