"""Generate random worlds for training and tuning, each traversable by the platform."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.world import World

ROW_COUNT, COLUMN_COUNT = 64, 30
# BARN's grid is 0.15 m for a planner's radius of 0.265 m; other robots get worlds to their scale.
_CELL_PER_INSCRIBED_RADIUS = 0.15 / 0.265
# The narrowest gap allowed, between cylinder centres. BARN's is 6 cells.
_GAP_CELLS = 5.3
_WIDE_GAP_CELLS = 6.5
# Lateral clearance in the narrowest gap, so that costmap discretisation does not close it for a small robot.
_GAP_CLEARANCE_M = 0.057

Cell = tuple[float, float]
GridLayout = tuple[Array, Cell, Cell]


class WorldPurpose(IntEnum):
    """Selects a random stream, so that no world is used for two purposes."""

    TRAINING = 0
    VALIDATION = 1
    RECORDING = 2
    EVALUATION = 3


def generate_world(
    platform: Platform, purpose: WorldPurpose, number: int, family: str = "generated"
) -> World:
    """Generate a world deterministically from the arguments. `family` is a key of `FAMILIES`."""
    rng = np.random.default_rng([purpose, number, list(FAMILIES).index(family)])
    samplers = FAMILIES[family]
    sample_layout = samplers[number % len(samplers)]
    occupied, start, goal = sample_layout(rng)
    while not _is_traversable(occupied, start, goal, _GAP_CELLS):
        occupied, start, goal = sample_layout(rng)
    inscribed_m = platform.planner.inscribed_radius
    cell_m = max(
        inscribed_m * _CELL_PER_INSCRIBED_RADIUS, 2 * (inscribed_m + _GAP_CLEARANCE_M) / (_GAP_CELLS - 1)
    )
    boundary = occupied & ~ndimage.binary_erosion(occupied)
    return World(
        name=f"{family}-{number}",
        centres=cell_m * np.argwhere(boundary)[:, ::-1],
        radius=cell_m / 2,
        start=np.array([cell_m * start[1], cell_m * start[0], np.pi / 2]),
        goal=cell_m * np.array(goal[::-1]),
    )


def _sample_tight_layout(rng: Generator) -> GridLayout:
    """Sample a BARN layout in which every route has a gap at least as narrow as BARN's narrowest."""
    while True:
        layout = _sample_barn_layout(rng, fill_range=(0.25, 0.33))
        if not _is_traversable(*layout, _WIDE_GAP_CELLS):
            return layout


def _sample_barn_layout(rng: Generator, fill_range: tuple[float, float] = (0.15, 0.32)) -> GridLayout:
    """Sample a BARN layout, by default from its whole range of densities."""
    occupied = _build_enclosure()
    occupied[34:] |= _sample_blobs(rng, 30, fill=rng.uniform(*fill_range))
    return occupied, (19.5, 14.5), (86, 14.5)


def _sample_cluttered_layout(rng: Generator) -> GridLayout:
    occupied = _build_enclosure()
    occupied[14:] |= _sample_blobs(rng, ROW_COUNT - 14, fill=rng.uniform(0.20, 0.30))
    return occupied, *_sample_start_and_goal(rng)


def _sample_posts_layout(rng: Generator) -> GridLayout:
    occupied = _build_enclosure()
    occupied[14:] |= rng.random((ROW_COUNT - 14, COLUMN_COUNT)) < rng.uniform(0.02, 0.06)
    return occupied, *_sample_start_and_goal(rng)


def _sample_rooms_layout(rng: Generator) -> GridLayout:
    """Sample cross walls with doors, side walls that form turns and dead ends, and scattered obstacles."""
    occupied = _build_enclosure()
    row = 14
    while row < ROW_COUNT:
        occupied[row] = True
        for _ in range(rng.integers(1, 3)):
            width = rng.integers(5, 9)
            door = rng.integers(1, COLUMN_COUNT - width)
            occupied[row, door : door + width] = False
        depth = int(rng.integers(8, 18))
        if rng.random() < 0.7:
            wall = row + rng.integers(0, 2) * rng.integers(6, 8)
            occupied[wall : wall + depth - rng.integers(0, 8), rng.integers(7, COLUMN_COUNT - 7)] = True
        row += depth
    occupied[14:] |= rng.random((ROW_COUNT - 14, COLUMN_COUNT)) < rng.uniform(0, 0.008)
    return occupied, *_sample_start_and_goal(rng)


def _build_enclosure() -> Array:
    """Return an occupancy grid with walls at both sides and the back."""
    occupied = np.zeros((ROW_COUNT, COLUMN_COUNT), bool)
    occupied[0] = occupied[:, 0] = occupied[:, -1] = True
    return occupied


def _sample_start_and_goal(rng: Generator) -> tuple[Cell, Cell]:
    return (7, rng.uniform(6, COLUMN_COUNT - 7)), (
        ROW_COUNT + rng.uniform(5, 14),
        rng.uniform(0, COLUMN_COUNT),
    )


def _sample_blobs(rng: Generator, row_count: int, fill: float) -> Array:
    """Sample noise and smooth it with a cellular automaton, in which the side walls count as occupied."""
    occupied = rng.random((row_count, COLUMN_COUNT)) < fill
    neighbourhood = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    for _ in range(rng.integers(2, 5)):
        occupied[:, 0] = occupied[:, -1] = True
        neighbours = ndimage.convolve(occupied.view(np.uint8), neighbourhood, mode="constant")
        occupied = (neighbours >= 5) | (occupied & (neighbours > 1))
    return occupied


def _is_traversable(occupied: Array, start: Cell, goal: Cell, gap_cells: float) -> bool:
    """Return whether a disc of diameter `gap_cells` can move from `start` to `goal`, on a half-cell grid."""
    regions, _ = ndimage.label(_compute_free_space(occupied, gap_cells))
    start_region, goal_region = (
        regions[min(round(2 * row), len(regions) - 1), round(2 * column)] for row, column in (start, goal)
    )
    return bool(start_region and start_region == goal_region)


@kernel
def _compute_free_space(occupied: Array, radius: float) -> Array:
    """Return where on the half-cell grid a disc of `radius` half cells covers no occupied cell's centre."""
    radius_cells = int(radius)
    is_free = np.ones((2 * ROW_COUNT + radius_cells + 1, 2 * COLUMN_COUNT + 1), np.bool_)
    for row, column in 2 * np.argwhere(occupied):
        for y in range(max(row - radius_cells, 0), row + radius_cells + 1):
            span = int(np.sqrt(radius**2 - (y - row) ** 2))
            is_free[y, max(column - span, 0) : column + span + 1] = False
    return is_free


FAMILIES: dict[str, list[Callable[[Generator], GridLayout]]] = {
    "generated": [
        _sample_cluttered_layout,
        _sample_rooms_layout,
        _sample_tight_layout,
        _sample_posts_layout,
        _sample_cluttered_layout,
    ],
    "tight": [_sample_tight_layout],
    "barnlike": [_sample_barn_layout],
}
