"""Crop a world's occupancy grid to a small palette image."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from eida.geometry import Array
from eida.reports.plots import ORANGE
from eida.worlds.grid import OccupancyGrid
from eida.worlds.world import World

# By palette index. An unmapped obstacle is one that the prior map lacks.
MAP_COLOURS = {"free": "#ffffff", "solid": "#b4bac4", "unmapped": ORANGE}


class MapRaster(NamedTuple):
    """An image whose top row has the largest y, and its corners `(x, y)` in the world frame."""

    image: Image.Image
    lower: Array
    upper: Array


def find_cell_window(grid: OccupancyGrid, lower: Array, upper: Array) -> tuple[slice, slice]:
    """Return the rows and columns of the cells that overlap the rectangle from `lower` to `upper`, in metres."""
    origin, size = (grid.origin_x, grid.origin_y), grid.distances.shape[::-1]
    first = np.floor((lower - origin) / grid.cell_m).clip(0, size).astype(int)
    last = np.ceil((upper - origin) / grid.cell_m).clip(0, size).astype(int)
    return slice(first[1], last[1]), slice(first[0], last[0])


def find_free_bounds(grid: OccupancyGrid) -> Array:
    """Return the lower and upper corners of the free cells, (2, 2). A real map is mostly unknown space."""
    indices = [np.flatnonzero(grid.distances.max(axis=axis))[[0, -1]] for axis in (0, 1)]
    return (np.transpose(indices) + np.array([[0], [1]])) * grid.cell_m + (grid.origin_x, grid.origin_y)


def rasterize_map(world: World, lower: Array, upper: Array, max_side_pixels: int) -> MapRaster | None:
    """Return the cells from `lower` to `upper`, or None without any. Downsampling keeps every solid cell."""
    grid = world.grid
    rows, columns = find_cell_window(grid, lower, upper)
    distances = grid.distances[rows, columns]
    if not distances.size:
        return None
    block_size = math.ceil(max(distances.shape) / max_side_pixels)
    indices = _find_solid_blocks(distances, block_size).astype(np.uint8)
    if world.prior_map is not None and world.prior_map is not grid:
        prior_distances = _resample_window(world.prior_map, grid, rows, columns)
        indices += indices & ~_find_solid_blocks(prior_distances, block_size)
    image = Image.fromarray(indices[::-1])
    image.putpalette([value for colour in MAP_COLOURS.values() for value in ImageColor.getrgb(colour)])
    corner = np.array([columns.start, rows.start]) * grid.cell_m + (grid.origin_x, grid.origin_y)
    return MapRaster(image, corner, corner + np.array(image.size) * block_size * grid.cell_m)


def _find_solid_blocks(distances: Array, block_size: int) -> Array:
    for _ in range(2):
        pooled = distances[::block_size].copy()
        for offset in range(1, block_size):
            lines = distances[offset::block_size]
            np.minimum(pooled[: len(lines)], lines, out=pooled[: len(lines)])
        distances = pooled.T
    return distances == 0


def _resample_window(source: OccupancyGrid, grid: OccupancyGrid, rows: slice, columns: slice) -> Array:
    """Return the distances of `source` at the centres of the cells `rows, columns` of `grid`."""
    if source[1:] == grid[1:] and source.distances.shape == grid.distances.shape:
        return source.distances[rows, columns]
    distances = source.distances
    offsets_m = grid.origin_y - source.origin_y, grid.origin_x - source.origin_x
    for axis, (window, offset_m) in enumerate(zip((rows, columns), offsets_m, strict=True)):
        centres_m = (np.arange(window.start, window.stop) + 0.5) * grid.cell_m + offset_m
        distances = distances.take((centres_m // source.cell_m).astype(int), axis, mode="clip")
    return distances
