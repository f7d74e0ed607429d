"""Generate floor plans: corridors, rooms with doors, furniture and open halls."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.generate import WorldPurpose
from eida.worlds.grid import OccupancyGrid, build_grid

CELL_M = 0.05
_RANDOM_STREAM = 100  # Distinct from the index of every family of cylinder worlds.
# Lengths are in cells, for a robot of this inscribed radius. A larger robot gets larger cells.
_REFERENCE_RADIUS_M = 0.265
_BUILDING_SIDE, _CORRIDOR_WIDTH, _DOOR_WIDTH = (440, 800), (24, 56), (16, 24)
_MIN_ROOM_SIDE, _MIN_CORRIDOR_BLOCK, _WALL_WIDTH = 50, 240, 3
_HALL_PROBABILITY, _MAX_HALL_SIDE = 0.25, 320
_CELLS_PER_FURNITURE = 2500

Block = tuple[slice, slice]


def generate_building(platform: Platform, purpose: WorldPurpose, number: int) -> OccupancyGrid:
    """Generate a floor of 22 to 40 m a side, deterministically. Furniture may cut off some rooms."""
    rng = np.random.default_rng([purpose, number, _RANDOM_STREAM])
    rows, columns = rng.integers(*_BUILDING_SIDE, size=2)
    is_solid = np.zeros((rows, columns), bool)
    _divide_block(is_solid, (slice(0, rows), slice(0, columns)), rng)
    # As in a SLAM map, the walls are rough, and are not aligned with the grid.
    is_solid |= ndimage.binary_dilation(is_solid) & (rng.random(is_solid.shape) < rng.uniform(0, 0.15))
    is_solid = ndimage.rotate(is_solid, rng.uniform(-45, 45), order=0, cval=True)
    return build_grid(is_solid, 0, 0, compute_cell_m(platform))


def compute_cell_m(platform: Platform) -> float:
    """Return the side of a generated building's cells, which grows with a robot that is larger than the reference."""
    return CELL_M * max(platform.planner.inscribed_radius / _REFERENCE_RADIUS_M, 1)


def _divide_block(is_solid: Array, block: Block, rng: Generator) -> None:
    """Split a free block across its longer side, with a corridor or a wall, or else furnish it as one room."""
    area = is_solid[block]
    axis = int(area.shape[1] > area.shape[0])
    lines, length = area.T if axis else area, area.shape[axis]
    is_hall = length < _MAX_HALL_SIDE and rng.random() < _HALL_PROBABILITY
    if is_hall or length < rng.uniform(2.2, 3.5) * _MIN_ROOM_SIDE:
        _add_furniture(area, rng)
        return
    has_corridor = length > _MIN_CORRIDOR_BLOCK
    width = int(rng.integers(*_CORRIDOR_WIDTH)) + 2 * _WALL_WIDTH if has_corridor else _WALL_WIDTH
    first = int(rng.integers(_MIN_ROOM_SIDE, length - _MIN_ROOM_SIDE - width + 1))
    for start, stop in ((0, first), (first + width, length)):
        part = slice(block[axis].start + start, block[axis].start + stop)
        _divide_block(is_solid, (block[0], part) if axis else (part, block[1]), rng)
    for wall in {first, first + width - _WALL_WIDTH}:
        _add_wall(lines, wall, rng)


def _add_wall(lines: Array, first: int, rng: Generator) -> None:
    """Draw a wall along `lines` from the line `first`. It has doors, and is open where a corridor meets it."""
    wall, length = lines[first : first + _WALL_WIDTH], lines.shape[1]
    wall[:] = True
    for _ in range(1 + length // 110):
        width = int(rng.integers(*_DOOR_WIDTH))
        start = int(rng.integers(2, max(length - width - 2, 3)))
        # Furniture and partitions would block the doorway.
        lines[max(first - 18, 0) : first + _WALL_WIDTH + 18, start : start + width] = False
    for side in (first - 1, first + _WALL_WIDTH):
        for run in ndimage.find_objects(ndimage.label(~lines[side])[0]):
            if _CORRIDOR_WIDTH[0] <= run[0].stop - run[0].start < _MIN_ROOM_SIDE and rng.random() < 0.8:
                wall[:, run[0]] = False


def _add_furniture(area: Array, rng: Generator) -> None:
    """Add cabinets against the walls, free-standing boxes and pillars, and the legs of tables."""
    for _ in range(rng.poisson(rng.uniform(0, 2) * area.size / _CELLS_PER_FURNITURE)):
        kind, size = rng.choice(["cabinet", "box", "table"]), rng.integers(5, 30, size=2)
        corner = rng.integers(0, np.maximum(np.array(area.shape) - size, 1))
        if kind == "cabinet":
            axis = rng.integers(2)
            size[axis] = min(size[axis], 12)
            corner[axis] = rng.integers(2) * (area.shape[axis] - size[axis])
        elif kind == "box":
            size = np.maximum(size // 2, 4)
        item = area[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]]
        if kind == "table":
            item[:: len(item) - 1, :: item.shape[1] - 1] = True
        else:
            item[:] = True
