"""Operations on paths, (point_count, 2), and on discs in the tile map. Lengths are in cells."""

import math

from eida.compute.kernels import portable
from eida.geometry import Array
from eida.navigation.route.tiles import (
    MAX_CLEARANCE,
    TILE_AREA,
    TileMap,
    allocate_cell,
    find_cell,
    get_clearance,
)

_MIN_STRAIGHT_POINTS = 8
_MAX_PENALTY = 255


@portable
def is_segment_clear(
    tile_map: TileMap,
    start_x: float,
    start_y: float,
    end_x: float,
    end_y: float,
    clearance: float,
    skipped: float,
) -> bool:
    """Return whether the segment, beyond a length `skipped`, has at least `clearance` and no penalty."""
    dx, dy = end_x - start_x, end_y - start_y
    step_count = int(math.hypot(dx, dy)) + 1
    for step in range(1 + int(skipped), step_count + 1):
        x, y = start_x + dx * step / step_count, start_y + dy * step / step_count
        cell = tile_map.cells[find_cell(tile_map.table, math.floor(x), math.floor(y))]
        if cell.penalty or get_clearance(tile_map, x, y) < clearance:
            return False
    return True


@portable
def straighten_path(tile_map: TileMap, path: Array) -> None:
    """Replace the parts of `path` in open space with straight lines, since A* moves in only eight directions."""
    first = 0
    while first < len(path) - _MIN_STRAIGHT_POINTS:
        span = len(path) - 1 - first
        while span >= _MIN_STRAIGHT_POINTS and not is_segment_clear(
            tile_map,
            path[first, 0],
            path[first, 1],
            path[first + span, 0],
            path[first + span, 1],
            MAX_CLEARANCE - 1.0,
            0.0,
        ):
            span //= 2
        for step in range(1, span if span >= _MIN_STRAIGHT_POINTS else 0):
            for axis in range(2):
                path[first + step, axis] = (
                    path[first, axis] + (path[first + span, axis] - path[first, axis]) * step / span
                )
        first += span


@portable
def mark_route(tile_map: TileMap, path: Array, is_on_route: bool) -> None:
    for index in range(len(path)):
        cell_index = find_cell(tile_map.table, math.floor(path[index, 0]), math.floor(path[index, 1]))
        tile_map.cells[cell_index].is_on_route = is_on_route and cell_index >= TILE_AREA


@portable
def write_penalties(tile_map: TileMap, discs: Array, is_added: bool) -> None:
    """Add the penalties of `discs`, rows of `(x, y, radius, cost at the centre)`, or else zero them."""
    for disc in range(len(discs)):
        centre_x, centre_y, radius, cost = discs[disc, 0], discs[disc, 1], discs[disc, 2], discs[disc, 3]
        for y in range(math.floor(centre_y - radius), math.ceil(centre_y + radius)):
            for x in range(math.floor(centre_x - radius), math.ceil(centre_x + radius)):
                depth = 1 - math.sqrt((x + 0.5 - centre_x) ** 2 + (y + 0.5 - centre_y) ** 2) / radius
                index = allocate_cell(tile_map, x, y)
                if depth > 0 and index >= TILE_AREA:
                    cell = tile_map.cells[index]
                    cell.penalty = (
                        min(cell.penalty + math.ceil(cost * depth), _MAX_PENALTY) if is_added else 0
                    )
