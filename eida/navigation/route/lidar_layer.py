"""Add scans to the route planner's map as log-odds. Lengths are in cells."""

import math

import numpy as np

from eida.compute.kernels import portable, widen_integer
from eida.geometry import Array
from eida.navigation.route.clearance import update_clearances
from eida.navigation.route.tiles import (
    CLEARED_LOG_ODDS,
    MAX_CLEARANCE,
    MAX_PROXIMITY,
    OCCUPIED_LOG_ODDS,
    PROXIMITY_PER_CELL,
    TILE_AREA,
    TileMap,
    allocate_cell,
)

# A scan's result for one cell. A higher value overrides a lower one.
_UNOBSERVED, _CROSSED, _CROSSED_DEEPLY, _BESIDE_HIT, _HIT = range(5)
# The heading's error displaces distant returns more, so they have half the weight.
_NEAR_RANGE = 30
_HIT_LOG_ODDS, _MISS_LOG_ODDS, _PRIOR_MISS_LOG_ODDS = 12, 8, 4
_MAX_LOG_ODDS, _FREE_LOG_ODDS = 48, -6
# A return is placed this far behind the surface, so that range noise does not narrow doors.
_HIT_DEPTH = 0.4
# A beam clears cells up to this distance from its end; those of the prior map only further from it, and near the lidar.
_MISS_MARGIN, _PRIOR_MISS_MARGIN, _PRIOR_MISS_RANGE = 1.0, 6.0, 45
# The prior map explains a return within this distance of it: the localizer's error in position and in heading.
_POSITION_TOLERANCE, _HEADING_TOLERANCE = 1.7, 0.04
_MAX_TILE_UPDATES = 2


@portable
def trace_scan(
    ranges: Array, x: float, y: float, heading: float, spacing: float, clears_prior: bool, window: Array
) -> None:
    """Write each cell's result to `window`, (side, side), for a lidar at `(x, y)` in its central cell.

    Args:
        ranges: (beam_count,); NaN for no reading. A negative range is a beam that is clear up to that distance.
        heading, spacing: The first beam's direction and the angle between beams, in rad.
        clears_prior: Whether beams count against the prior map's obstacles that they cross.
    """
    max_range = len(window) // 2 - 2
    for row in range(len(window)):
        for column in range(len(window)):
            window[row, column] = _UNOBSERVED
    for beam in range(len(ranges)):
        if math.isnan(ranges[beam]):
            continue
        cos, sin = math.cos(heading + beam * spacing), math.sin(heading + beam * spacing)
        # A beam that grazes a wall crosses the wall's cells, but its neighbour ends before them.
        free_range = abs(ranges[beam])
        for neighbour in range(max(beam - 1, 0), min(beam + 2, len(ranges))):
            if abs(ranges[neighbour]) < free_range:
                free_range = abs(ranges[neighbour])
        # A dark wall may give no return, so only a beam with one clears the prior map.
        deep_range = (
            min(free_range - _PRIOR_MISS_MARGIN, _PRIOR_MISS_RANGE)
            if clears_prior and ranges[beam] > 0
            else 0.0
        )
        # Near the lidar many beams cross each cell, so a beam starts where it is half a cell from a traced one.
        first_step = int(0.5 / (spacing * (beam & -beam))) if beam else 0
        for step in range(first_step, int(min(free_range - _MISS_MARGIN, max_range)) + 1):
            row, column = int(y + step * sin), int(x + step * cos)
            window[row, column] = max(
                window[row, column], np.uint8(_CROSSED_DEEPLY if step < deep_range else _CROSSED)
            )
        distance = ranges[beam] + _HIT_DEPTH
        if ranges[beam] > 0 and distance < max_range:
            row, column = int(y + distance * sin), int(x + distance * cos)
            if distance > _NEAR_RANGE:
                for near_row in range(row - 1, row + 2):
                    for near_column in range(column - 1, column + 2):
                        window[near_row, near_column] = max(
                            window[near_row, near_column], np.uint8(_BESIDE_HIT)
                        )
            window[row, column] = _HIT


@portable
def apply_window(tile_map: TileMap, window: Array, first_x: int, first_y: int, time_s: float) -> None:
    """Update the log-odds from the result of `trace_scan`, whose first element is cell `(first_x, first_y)`."""
    centre, update_count, has_prior = len(window) // 2, 0, len(tile_map.prior) > 0
    for row in range(len(window)):
        for column in range(len(window)):
            result = window[row, column]
            if result in (_UNOBSERVED, _BESIDE_HIT):
                continue
            x, y = first_x + column, first_y + row
            index = allocate_cell(tile_map, x, y)
            cell, tile = tile_map.cells[index], tile_map.tiles[index // TILE_AREA]
            if has_prior and tile.is_stale and update_count < _MAX_TILE_UPDATES:
                update_clearances(tile_map, index // TILE_AREA)
                update_count += 1
            if not tile.has_clearance:
                continue
            distance = math.sqrt((row - centre) ** 2 + (column - centre) ** 2)
            old, weight = widen_integer(cell.log_odds), 1.0 if distance < _NEAR_RANGE else 0.5
            if result == _HIT:
                prior_clearance = (MAX_PROXIMITY - widen_integer(cell.prior_proximity)) / PROXIMITY_PER_CELL
                is_explained = prior_clearance < _POSITION_TOLERANCE + _HEADING_TOLERANCE * distance
                if is_explained and not cell.is_prior_solid:
                    continue
                new = min(old + int(weight * _HIT_LOG_ODDS), 0 if cell.is_prior_solid else _MAX_LOG_ODDS)
                tile.hit_time_s = time_s
            elif cell.is_prior_solid:
                new = max(old - _PRIOR_MISS_LOG_ODDS, CLEARED_LOG_ODDS) if result == _CROSSED_DEEPLY else old
            else:
                new = max(old - int(weight * _MISS_LOG_ODDS), _FREE_LOG_ODDS)
            cell.log_odds = new
            threshold = CLEARED_LOG_ODDS + 1 if cell.is_prior_solid else OCCUPIED_LOG_ODDS
            if (old >= threshold) != (new >= threshold):
                _invalidate_clearances(tile_map, x, y)


@portable
def _invalidate_clearances(tile_map: TileMap, x: int, y: int) -> None:
    for near_y in (y - MAX_CLEARANCE, y + MAX_CLEARANCE):
        for near_x in (x - MAX_CLEARANCE, x + MAX_CLEARANCE):
            tile_index = allocate_cell(tile_map, near_x, near_y) // TILE_AREA
            tile_map.tiles[tile_index].is_stale = tile_index > 0
