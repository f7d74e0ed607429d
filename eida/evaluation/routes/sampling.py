"""Sample routes in the largest area of a grid that the robot fits in."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from eida.errors import EidaError
from eida.evaluation.routes.clearance import compute_clearance_window
from eida.evaluation.routes.planning import compute_costs, resample_route
from eida.geometry import Array
from eida.navigation.navfn import NEUTRAL_COST, descend_potential, propagate_potential
from eida.platforms import Platform
from eida.worlds.grid import OccupancyGrid

# Within 15 to 60 m, although Navfn's potential differs from the length by a few percent.
_MIN_LENGTH_M, _MAX_LENGTH_M = 16.0, 58.0
_MIN_AREA_SPAN_M = 1.0
_MIN_SEPARATION_M = 3.0  # Two rooms' cells may be far apart by route and still within the goal tolerance.


def sample_routes(
    grid: OccupancyGrid, platform: Platform, rng: Generator, source: str
) -> Iterator[tuple[Array, Array]]:
    """Yield start poses and their routes without end: 15 to 60 m long, or shorter if the area is too small.

    Args:
        source: The grid's name in error messages.
    """
    is_endpoint, origin, margin_mm = _find_endpoint_cells(grid, platform)
    cumulative_counts = is_endpoint.sum(axis=1).cumsum()
    error = EidaError(
        f"{source}: no area has a route of {_MIN_AREA_SPAN_M:g} m that keeps {margin_mm / 1000:.2f} m from "
        f"walls, as {platform.name} needs. Check the resolution, {grid.cell_m:g}, or give `routes_file`."
    )
    if not cumulative_counts[-1]:
        raise error
    while True:
        row = np.searchsorted(cumulative_counts, rng.integers(cumulative_counts[-1]), side="right")
        start = origin + grid.cell_m * np.array([rng.choice(np.flatnonzero(is_endpoint[row])), row])
        route = _sample_route(grid, platform, start, rng)
        if route is None:
            raise error
        yield np.append(route[0], rng.uniform(-np.pi, np.pi)), route


def _find_endpoint_cells(grid: OccupancyGrid, platform: Platform) -> tuple[Array, Array, int]:
    """Return the mask of the largest area's cells where the robot can turn, their origin, and the margin in mm.

    Smaller areas are mostly artefacts of mapping, such as rays through windows.
    """
    window = compute_clearance_window(grid, platform, np.zeros(2), np.inf)
    regions, region_count = ndimage.label(window.clearances >= window.limits.preferred)
    cell_counts = np.zeros(region_count + 1, int)
    for rows in np.array_split(regions, 32):  # `bincount` copies its input to int64.
        cell_counts += np.bincount(rows.ravel(), minlength=len(cell_counts))
    cell_counts[0] = 0
    is_endpoint = regions == cell_counts.argmax()
    is_endpoint &= window.clearances >= window.limits.turning
    return is_endpoint, window.origin, window.limits.preferred


def _sample_route(grid: OccupancyGrid, platform: Platform, start: Array, rng: Generator) -> Array | None:
    """Return a route from `start`, or from the area's periphery if no goal is far enough from `start`."""
    length_m = rng.uniform(_MIN_LENGTH_M, _MAX_LENGTH_M)
    for is_last_attempt in (False, True):
        window = compute_clearance_window(grid, platform, start, length_m)
        potential = propagate_potential(
            compute_costs(window, window.limits.preferred), window.find_cell(start)
        )
        lengths_m = potential * np.float32(grid.cell_m / NEUTRAL_COST)
        lengths_m[(lengths_m > length_m) | (window.clearances < window.limits.turning)] = -np.inf
        max_length_m = float(lengths_m.max())
        if is_last_attempt or max_length_m >= _MIN_LENGTH_M:
            break
        start = window.compute_positions(np.flip(rng.choice(np.argwhere(lengths_m >= 0.9 * max_length_m))))
    if max_length_m < _MIN_AREA_SPAN_M:
        return None
    if max_length_m < length_m - 1:
        length_m = rng.uniform(
            _MIN_LENGTH_M if max_length_m > _MIN_LENGTH_M else 0.6 * max_length_m, max_length_m
        )
    length_m = float(lengths_m.min(where=lengths_m >= min(length_m, max_length_m), initial=max_length_m))
    cells = np.argwhere((lengths_m <= length_m) & (lengths_m >= 0.97 * length_m))[:, ::-1]
    separations_m = np.hypot(*(window.compute_positions(cells) - start).T)
    column, row = rng.choice(cells[separations_m >= min(_MIN_SEPARATION_M, separations_m.max() / 2)])
    path = np.empty((math.ceil(8 * length_m / grid.cell_m) + 2, 2))
    point_count = descend_potential(potential, (int(column), int(row)), path)
    return resample_route(window.compute_positions(path[:point_count][::-1]))
