"""Add boxes on and beside a route, which the prior map lacks."""

import mmap
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from eida.evaluation.routes.clearance import ClearanceWindow
from eida.evaluation.routes.planning import (
    compute_costs,
    compute_route_window,
    label_regions,
    measure_route_length,
)
from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.grid import OccupancyGrid, get_cell_distance

MAX_BOX_COUNT = 20
_SIDE_RANGE_M = 0.3, 0.6
_MAX_OFFSET_M = 0.5  # From the route to a box's centre.
_ENDPOINT_GAP_M = 0.6  # Beyond the robot's turning radius.
_MAX_DETOUR_M = 30.0
_ATTEMPTS_PER_BOX = 40


class Box(NamedTuple):
    """A rectangle. `center` and `half_sides` are (2,), in metres."""

    center: Array
    half_sides: Array
    yaw: float

    def measure_distances(self, x: Array, y: Array) -> Array:
        """Return the distances from positions to the box; 0 inside it."""
        dx, dy, cos, sin = x - self.center[0], y - self.center[1], np.cos(self.yaw), np.sin(self.yaw)
        return np.hypot(
            np.maximum(np.abs(cos * dx + sin * dy) - self.half_sides[0], 0),
            np.maximum(np.abs(cos * dy - sin * dx) - self.half_sides[1], 0),
        )


def sample_boxes(
    grid: OccupancyGrid, platform: Platform, route: Array, box_count: int, rng: Generator
) -> list[Box]:
    """Return up to `box_count` boxes that leave a route with the same clearance, by a detour if necessary."""
    start, goal = route[0], route[-1]
    window = compute_route_window(grid, platform, start, goal, measure_route_length(route) + _MAX_DETOUR_M)
    limits = window.limits

    def is_passable(clearance_mm: int) -> bool:
        costs = compute_costs(window, clearance_mm, start, goal)
        _, start_region, goal_region = label_regions(window, costs, start, goal)
        return start_region == goal_region

    clearance_mm = next(filter(is_passable, (limits.preferred, limits.inscribed)), limits.minimum)
    boxes: list[Box] = []
    for _ in range(_ATTEMPTS_PER_BOX * box_count):
        box = _sample_box(route, grid.cell_m, rng)
        if (
            not get_cell_distance(grid, *box.center)
            or box.measure_distances(*route[[0, -1]].T).min() < limits.turning / 1000 + _ENDPOINT_GAP_M
            or any(other.measure_distances(*box.center) < np.hypot(*box.half_sides) for other in boxes)
        ):
            continue
        square = window.select_square(box.center, np.hypot(*box.half_sides) + limits.turning / 1000)
        previous_clearances = window.clearances[square].copy()
        window.clearances[square] = np.minimum(
            previous_clearances, _measure_box_clearances(window, square, box)
        )
        if is_passable(clearance_mm):
            boxes.append(box)
        else:
            window.clearances[square] = previous_clearances
        if len(boxes) == box_count:
            break
    return boxes


def _sample_box(route: Array, cell_m: float, rng: Generator) -> Box:
    index = rng.integers(len(route) - 1)
    dx, dy = route[index + 1] - route[index]
    offset = rng.uniform(-_MAX_OFFSET_M, _MAX_OFFSET_M) * np.array([-dy, dx]) / np.hypot(dx, dy)
    # In a coarse grid, a box must still contain a cell's centre.
    half_sides = np.maximum(rng.uniform(*_SIDE_RANGE_M, size=2) / 2, 0.71 * cell_m)
    return Box(route[index] + offset, half_sides, rng.uniform(0, np.pi))


def _measure_box_clearances(window: ClearanceWindow, square: tuple[slice, slice], box: Box) -> Array:
    rows, columns = (
        np.arange(size)[part] for size, part in zip(window.clearances.shape, square, strict=True)
    )
    x, y = window.origin[0] + window.cell_m * columns, window.origin[1] + window.cell_m * rows
    return 1000 * box.measure_distances(x, y[:, None])


def add_box(grid: OccupancyGrid, box: Box) -> None:
    """Make solid the cells whose centres are in `box`, in place. Only the `distances` that change are written."""
    origin = np.array([grid.origin_x, grid.origin_y])
    center, span = (box.center - origin) // grid.cell_m, int(np.hypot(*box.half_sides) / grid.cell_m) + 256
    first_column, first_row = np.maximum(center - span, 0).astype(int)
    patch = grid.distances[first_row : int(center[1]) + span + 1, first_column : int(center[0]) + span + 1]
    x = grid.origin_x + grid.cell_m * (first_column + np.arange(patch.shape[1]) + 0.5)
    y = grid.origin_y + grid.cell_m * (first_row + np.arange(patch.shape[0]) + 0.5)
    distances = ndimage.distance_transform_cdt(box.measure_distances(x, y[:, None]) > 0, "chessboard")
    is_nearer = distances < patch
    patch[is_nearer] = distances[is_nearer]


def copy_grid_on_write(grid: OccupancyGrid, copy_count: int) -> list[OccupancyGrid]:
    """Return writable copies that share their unmodified memory pages, so that a copy of a large map is cheap."""
    with TemporaryFile() as file:
        file.write(grid.distances.data)
        file.flush()
        buffers = [
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY, trackfd=False) for _ in range(copy_count)
        ]
    return [
        grid._replace(distances=np.frombuffer(buffer, np.uint8).reshape(grid.distances.shape))
        for buffer in buffers
    ]
