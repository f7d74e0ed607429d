"""The worlds that a task trains in: clutter, windows of buildings, and open halls."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from eida.errors import EidaError
from eida.platforms import Platform
from eida.simulation.task import Task
from eida.simulation.world_batch import WorldBatch, WorldKind, build_world_batch
from eida.worlds.buildings import CELL_M, compute_cell_m, generate_building
from eida.worlds.generate import WorldPurpose, generate_world
from eida.worlds.grid import OccupancyGrid, build_grid
from eida.worlds.world import World

_WINDOW_SIDE_M, _HALL_SIDES_M = 12.0, (12.0, 18.0)
_CORRIDOR_WIDTHS_M, _CORRIDOR_LENGTH_M = (1.5, 3.5), 16.0
_WINDOWS_PER_BUILDING, _CLUTTERED_WORLDS_PER_WINDOW, _CLUTTERED_WORLDS_PER_HALL = 10, 4, 60
# Beyond the planner's inscribed radius, so that its coarser grid connects the start and the goal too.
_ROUTE_MARGIN_M = 0.1
_MIN_DISTANCE_M, _MAX_ATTEMPT_COUNT, _ENDPOINT_CANDIDATE_COUNT = 2.0, 50, 6
_SAMPLING_TABLE_SIZE = 100_000


def generate_world_batch(
    platform: Platform, task: Task, purpose: WorldPurpose, count: int, user_map: OccupancyGrid | None = None
) -> WorldBatch:
    """Generate `count` cluttered worlds and fewer of the task's other kinds, then all with start and goal swapped.

    With `user_map`, every second window is cut from it instead of from a generated building.
    """
    window_count = -(-count // _CLUTTERED_WORLDS_PER_WINDOW) if task.building_fraction else 0
    hall_count = -(-count // _CLUTTERED_WORLDS_PER_HALL) if task.hall_fraction else 0
    worlds = [
        *(generate_world(platform, purpose, number) for number in range(count)),
        *generate_windows(platform, purpose, window_count, user_map),
        *generate_halls(platform, purpose, hall_count),
    ]
    kinds = np.tile(np.repeat(list(WorldKind), [count, window_count, hall_count]), 2)
    reversed_worlds = [
        replace(world, start=np.r_[world.goal, -world.start[2]], goal=world.start[:2]) for world in worlds
    ]
    batch = build_world_batch(platform, worlds + reversed_worlds)._replace(
        reverse_world_indices=np.roll(np.arange(2 * len(worlds)), len(worlds)), kinds=kinds
    )
    if not kinds.any():
        return batch
    fractions = np.array(
        [1 - task.building_fraction - task.hall_fraction, task.building_fraction, task.hall_fraction]
    )
    repeat_counts = np.rint(_SAMPLING_TABLE_SIZE * fractions[kinds] / np.bincount(kinds)[kinds]).astype(int)
    return batch._replace(sampling_table=np.repeat(np.arange(len(kinds)), repeat_counts))


def generate_windows(
    platform: Platform, purpose: WorldPurpose, count: int, user_map: OccupancyGrid | None = None
) -> list[World]:
    """Generate `count` parts of buildings, each with a start and a goal: square windows, and long corridors."""
    rng, windows = np.random.default_rng([purpose, WorldKind.BUILDING]), []
    for number in range(count):
        if number % _WINDOWS_PER_BUILDING == 0:
            building = generate_building(platform, purpose, number)
        if user_map is not None and number % 2 == 0:
            windows.append(_sample_window(platform, user_map, rng))
        elif number % 5 < 2:
            windows.append(_sample_corridor(platform, rng))
        else:
            windows.append(_sample_window(platform, building, rng))
    return windows


def generate_halls(platform: Platform, purpose: WorldPurpose, count: int) -> list[World]:
    """Generate `count` empty rectangles, each with a start and a goal on opposite sides."""
    rng, halls = np.random.default_rng([purpose, WorldKind.HALL]), []
    for _ in range(count):
        size_m, margin_m = rng.uniform(*_HALL_SIDES_M, size=2), 1 + platform.footprint.outer_radius
        grid = build_grid(np.zeros((size_m[::-1] / CELL_M).astype(int), bool), 0, 0, CELL_M)
        start_y, goal_y = rng.uniform(0.25, 0.75, size=2) * size_m[1]
        start, goal = np.array([margin_m, start_y, 0]), np.array([size_m[0] - margin_m, goal_y])
        halls.append(World("hall", np.empty((0, 2)), 0.0, start, goal, grid=grid))
    return halls


def _sample_corridor(platform: Platform, rng: Generator) -> World:
    """Sample a straight corridor with cabinets along its walls."""
    cell_m = compute_cell_m(platform)
    width, length = round(rng.uniform(*_CORRIDOR_WIDTHS_M) / CELL_M), round(_CORRIDOR_LENGTH_M / CELL_M)
    is_solid = np.zeros((width, length), bool)
    for first in rng.integers(length, size=rng.integers(5)):
        is_solid[:: rng.choice([1, -1])][: rng.integers(width // 4), first : first + rng.integers(5, 30)] = (
            True
        )
    start, goal = cell_m * np.array([(20, width / 2), (length - 20, width / 2)])
    grid = build_grid(is_solid, 0, 0, cell_m)
    return World("corridor", np.empty((0, 2)), 0.0, np.r_[start, 0], goal, grid=grid)


def _sample_window(platform: Platform, grid: OccupancyGrid, rng: Generator) -> World:
    half_side = round(_WINDOW_SIDE_M / grid.cell_m / 2)
    clearance_cells = (platform.planner.inscribed_radius + _ROUTE_MARGIN_M) / grid.cell_m
    stride = max(max(grid.distances.shape) // 200, 1)
    centers = stride * np.argwhere(grid.distances[::stride, ::stride] > clearance_cells)
    for _ in range(_MAX_ATTEMPT_COUNT if len(centers) else 0):
        center = centers[rng.integers(len(centers))]
        first, end = np.maximum(center - half_side, 0), center + half_side
        window = build_grid(grid.distances[first[0] : end[0], first[1] : end[1]] == 0, 0, 0, grid.cell_m)
        regions, _ = ndimage.label(ndimage.distance_transform_edt(window.distances) > clearance_cells + 0.5)
        cells = np.argwhere(regions == np.bincount(regions.ravel(), minlength=2)[1:].argmax() + 1)
        if not len(cells):
            continue
        points = (rng.choice(cells, _ENDPOINT_CANDIDATE_COUNT)[:, ::-1] - 0.5) * grid.cell_m
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        start, goal = points[list(np.unravel_index(distances.argmax(), distances.shape))]
        if distances.max() > _MIN_DISTANCE_M:
            return World(
                "building", np.empty((0, 2)), 0.0, np.r_[start, rng.uniform(-3, 3)], goal, grid=window
            )
    raise EidaError(
        f"The map has no free area of {_MIN_DISTANCE_M:g} m in length that {platform.name} fits in, with its "
        f"planner.inscribed_radius of {platform.planner.inscribed_radius:g} m."
    )
