"""Compute one tile's distances to the obstacles of the prior map and of the lidar."""

import math

import numpy as np

from eida.compute.kernels import portable, widen_integer
from eida.geometry import Array
from eida.navigation.route.tiles import (
    CLEARED_LOG_ODDS,
    MAX_CLEARANCE,
    MAX_PROXIMITY,
    OCCUPIED_LOG_ODDS,
    PROXIMITY_PER_CELL,
    TILE_AREA,
    TILE_SIDE,
    TileMap,
    find_cell,
)

_FREE, _CLEARED, _PRIOR, _LIDAR = range(4)
_BORDER = MAX_CLEARANCE + 1
_EPSILON = 1e-6


@portable
def update_clearances(tile_map: TileMap, tile_index: int) -> None:
    """Recompute the proximities of a tile's cells."""
    tile, kinds, squared = tile_map.tiles[tile_index], tile_map.obstacle_kinds, tile_map.squared_distances
    prior, scale, first_x, first_y = tile_map.prior, tile_map.prior_scale, tile.x - _BORDER, tile.y - _BORDER
    for row in range(len(kinds)):
        for column in range(len(kinds)):
            x, y = first_x + column, first_y + row
            log_odds = tile_map.cells[find_cell(tile_map.table, x, y)].log_odds
            if len(prior) and _is_prior_solid(prior, scale, x, y):
                kinds[row, column] = _PRIOR if log_odds > CLEARED_LOG_ODDS else _CLEARED
            else:
                kinds[row, column] = _LIDAR if log_odds >= OCCUPIED_LOG_ODDS else _FREE
    for row in range(TILE_SIDE):
        for column in range(TILE_SIDE):
            kind = kinds[row + _BORDER, column + _BORDER]
            squared[0, row, column] = 0 if kind == _PRIOR else MAX_CLEARANCE**2
            squared[1, row, column] = MAX_CLEARANCE**2
    for row in range(1, len(kinds) - 1):
        for column in range(1, len(kinds) - 1):
            x, y = column - _BORDER, row - _BORDER
            if kinds[row, column] == _LIDAR:
                _add_box(squared[1], x, y, (0.5, 0.5, 0.5, 0.5))
            elif kinds[row, column] == _PRIOR and (
                kinds[row - 1, column] != _PRIOR
                or kinds[row + 1, column] != _PRIOR
                or kinds[row, column - 1] != _PRIOR
                or kinds[row, column + 1] != _PRIOR
            ):
                _add_box(squared[0], x, y, _find_solid_box(prior, scale, first_x + column, first_y + row))
    for row in range(TILE_SIDE):
        for column in range(TILE_SIDE):
            cell = tile_map.cells[tile_index * TILE_AREA + row * TILE_SIDE + column]
            cell.is_prior_solid = _CLEARED <= kinds[row + _BORDER, column + _BORDER] <= _PRIOR
            to_prior, to_any = squared[0, row, column], min(squared[0, row, column], squared[1, row, column])
            cell.prior_proximity = MAX_PROXIMITY - int(PROXIMITY_PER_CELL * math.sqrt(to_prior) + 0.5)
            cell.proximity = MAX_PROXIMITY - int(PROXIMITY_PER_CELL * math.sqrt(to_any) + 0.5)
    tile.is_stale, tile.has_clearance = False, True


@portable
def _get_prior_distance(prior: Array, column: int, row: int) -> int:
    is_inside = 0 <= row < prior.shape[0] and 0 <= column < prior.shape[1]
    return widen_integer(prior[row, column]) if is_inside else 0


@portable
def _is_prior_solid(prior: Array, scale: float, x: int, y: int) -> bool:
    """Return whether any solid cell of the prior map overlaps cell `(x, y)`."""
    distance = _get_prior_distance(prior, math.floor((x + 0.5) * scale), math.floor((y + 0.5) * scale))
    if distance == 0 or distance >= scale / 2 + 1:
        return distance == 0
    return _find_solid_box(prior, scale, x, y)[0] < 1


@portable
def _find_solid_box(prior: Array, scale: float, x: int, y: int) -> tuple[float, float, float, float]:
    """Return the bounds `(left, right, bottom, top)` of the solid part of cell `(x, y)`, from 0 to 1.

    They keep the prior map's resolution, which decides whether the robot fits through a door.
    """
    left, right, bottom, top = 1.0, 0.0, 1.0, 0.0
    for row in range(math.floor(y * scale + _EPSILON), math.ceil((y + 1) * scale - _EPSILON)):
        for column in range(math.floor(x * scale + _EPSILON), math.ceil((x + 1) * scale - _EPSILON)):
            if _get_prior_distance(prior, column, row) == 0:
                left, right = min(left, column / scale - x), max(right, (column + 1) / scale - x)
                bottom, top = min(bottom, row / scale - y), max(top, (row + 1) / scale - y)
    return max(left, 0.0), min(right, 1.0), max(bottom, 0.0), min(top, 1.0)


@portable
def _add_box(squared: Array, x: int, y: int, box: tuple[float, float, float, float]) -> None:
    """Lower `squared` to the squared distance from each cell's centre to a box in cell `(x, y)` of the tile."""
    left, right, bottom, top = box
    for row in range(max(y - MAX_CLEARANCE, 0), min(y + MAX_CLEARANCE + 1, TILE_SIDE)):
        dy = max(y + bottom - row - 0.5, row + 0.5 - y - top, 0.0)
        for column in range(max(x - MAX_CLEARANCE, 0), min(x + MAX_CLEARANCE + 1, TILE_SIDE)):
            dx = max(x + left - column - 0.5, column + 0.5 - x - right, 0.0)
            squared[row, column] = min(squared[row, column], np.float32(dx * dx + dy * dy))
