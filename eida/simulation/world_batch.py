"""Many worlds packed into flat arrays, each with its Navfn potential and its starting poses."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import get_num_threads

from eida.compute.kernels import inline_kernel, kernel, portable
from eida.errors import EidaError
from eida.geometry import Array
from eida.navigation.costmap import CELL_M, Costmap
from eida.navigation.navfn import (
    NEUTRAL_COST,
    descend_potential,
    find_nearest_cell_below,
    propagate_potential,
)
from eida.navigation.planner import FREE_CELL_SEARCH_RADIUS, find_nearest_free_cell
from eida.platforms import Platform
from eida.worlds.collision import CollisionShape, build_collision_shape, compute_static_clearance
from eida.worlds.grid import OccupancyGrid
from eida.worlds.world import World

STARTS_PER_WORLD = 64
_START_CLEARANCE_M = 0.06
_MIN_GRID_ROUTE_M = 7.0  # On a shorter route the robot would meet nobody.
_HEADING_STD = 0.6
_UNIFORM_HEADING_FRACTION = 0.3


class WorldKind(IntEnum):
    """Selects the moving obstacles of an episode: none, people, or discs."""

    CLUTTER = 0
    BUILDING = 1
    HALL = 2


# Plain integers, for kernels.
CLUTTER_KIND, HALL_KIND = int(WorldKind.CLUTTER), int(WorldKind.HALL)


class WorldBatch(NamedTuple):
    """World `w` has `centres[centre_offsets[w]:centre_offsets[w + 1]]`; `cell_offsets` indexes `potentials`.

    Each potential is propagated from the goal over the ground-truth map, so it gives the path from any pose.
    `starts` is (world_count, STARTS_PER_WORLD, 3), beginning with each world's own start. `reverse_world_indices[w]`
    is the world with the same obstacles and with start and goal swapped, or `w` if there is none.
    `grid_offsets` indexes `grid_distances`, and each row of `grid_frames` is a grid's origin and cell size. Episodes
    sample their world uniformly from `sampling_table`.
    """

    centres: Array
    centre_offsets: Array
    radii: Array
    goals: Array
    potentials: Array
    cell_offsets: Array
    column_counts: Array
    origins: Array
    starts: Array
    reverse_world_indices: Array
    grid_distances: Array
    grid_offsets: Array
    grid_column_counts: Array
    grid_frames: Array
    kinds: Array
    sampling_table: Array


def build_world_batch(platform: Platform, worlds: Sequence[World]) -> WorldBatch:
    rng, shape = np.random.default_rng(0), build_collision_shape(platform.footprint)
    with ThreadPoolExecutor(get_num_threads()) as pool:
        potentials, origins = zip(*pool.map(partial(_compute_potential, platform), worlds), strict=True)
    starts = [
        _sample_starts(world, potential, origin, shape, rng)
        for world, potential, origin in zip(worlds, potentials, origins, strict=True)
    ]
    return WorldBatch(
        centres=np.concatenate([world.centres for world in worlds]),
        centre_offsets=np.cumsum([0, *(len(world.centres) for world in worlds)]),
        radii=np.array([world.radius for world in worlds]),
        goals=np.array([world.goal for world in worlds]),
        potentials=np.concatenate([potential.ravel() for potential in potentials]),
        cell_offsets=np.cumsum([0, *(potential.size for potential in potentials)]),
        column_counts=np.array([potential.shape[1] for potential in potentials]),
        origins=np.array(origins),
        starts=np.array(starts),
        reverse_world_indices=np.arange(len(worlds)),
        grid_distances=np.concatenate([world.grid.distances.ravel() for world in worlds]),
        grid_offsets=np.cumsum([0, *(world.grid.distances.size for world in worlds)]),
        grid_column_counts=np.array([max(world.grid.distances.shape[1], 1) for world in worlds]),
        grid_frames=np.array([world.grid[1:] for world in worlds]),
        kinds=np.full(len(worlds), WorldKind.CLUTTER),
        sampling_table=np.arange(len(worlds)),
    )


def _compute_potential(platform: Platform, world: World) -> tuple[Array, Array]:
    """Return the world's potential and the origin of its map."""
    costmap = Costmap.from_world(platform.planner, world)
    costs = costmap.compute_costs()
    goal = find_nearest_free_cell(costmap, costs, world.goal)
    if min(goal) < 0:
        raise EidaError(f"World {world.name}: the goal is inside an obstacle.")
    return propagate_potential(costs, goal), costmap.origin


@inline_kernel
def get_obstacle_centres(batch: WorldBatch, world: int) -> Array:
    return batch.centres[batch.centre_offsets[world] : batch.centre_offsets[world + 1]]


@inline_kernel
def get_potential(batch: WorldBatch, world: int) -> Array:
    cells = batch.potentials[batch.cell_offsets[world] : batch.cell_offsets[world + 1]]
    return cells.reshape((len(cells) // batch.column_counts[world], batch.column_counts[world]))


@inline_kernel
def get_grid(batch: WorldBatch, world: int) -> OccupancyGrid:
    cells = batch.grid_distances[batch.grid_offsets[world] : batch.grid_offsets[world + 1]]
    column_count, frame = batch.grid_column_counts[world], batch.grid_frames[world]
    return OccupancyGrid(
        cells.reshape((len(cells) // column_count, column_count)), frame[0], frame[1], frame[2]
    )


@portable
def write_path(potential: Array, origin: Array, pose: Array, buffer: Array) -> int:
    """Write the path from `pose` to `buffer`, (point_count, 2), in metres, and return its number of points."""
    x, y = (pose[0] - origin[0]) / CELL_M, (pose[1] - origin[1]) / CELL_M
    start = find_nearest_cell_below(potential, np.inf, x, y, FREE_CELL_SEARCH_RADIUS)
    count = descend_potential(potential, start, buffer) if start[0] >= 0 else 0
    for point in range(count):
        buffer[point, 0] = origin[0] + CELL_M * buffer[point, 0]
        buffer[point, 1] = origin[1] + CELL_M * buffer[point, 1]
    return count


@portable
def compute_distance_to_goal(potential: Array, origin: Array, pose: Any) -> float:
    """Return the potential at `pose` in metres, extrapolated into the inflated zone; infinite off the map."""
    x, y = (pose[0] - origin[0]) / CELL_M, (pose[1] - origin[1]) / CELL_M
    min_distance, search_radius = np.inf, 3
    for row in range(max(round(y) - search_radius, 0), min(round(y) + search_radius + 1, potential.shape[0])):
        for column in range(
            max(round(x) - search_radius, 0), min(round(x) + search_radius + 1, potential.shape[1])
        ):
            cells = potential[row, column] / NEUTRAL_COST + math.sqrt((column - x) ** 2 + (row - y) ** 2)
            min_distance = min(min_distance, cells)
    return min_distance * CELL_M


def _sample_starts(
    world: World, potential: Array, origin: Array, shape: CollisionShape, rng: np.random.Generator
) -> Array:
    """Sample collision-free start poses, most of them roughly aligned with the path."""
    count, extent = 8 * STARTS_PER_WORLD, np.vstack([world.centres, world.start[:2]])
    if world.has_grid:
        extent = origin + CELL_M * np.array([(0, 0), potential.shape[::-1]])
    heading_offsets = np.where(
        rng.random(count) < _UNIFORM_HEADING_FRACTION,
        rng.uniform(-np.pi, np.pi, count),
        rng.normal(0, _HEADING_STD, count),
    )
    candidates = np.column_stack(
        [rng.uniform(extent.min(axis=0), extent.max(axis=0), (count, 2)), heading_offsets]
    )
    starts = np.tile(world.start, (STARTS_PER_WORLD, 1))
    _select_free_poses(
        candidates, world.centres, world.radius, world.grid, shape, potential, origin, starts[1:]
    )
    return starts


@kernel
def _select_free_poses(
    candidates: Array,
    centres: Array,
    radius: float,
    grid: OccupancyGrid,
    shape: CollisionShape,
    potential: Array,
    origin: Array,
    starts: Array,
) -> None:
    buffer, found_count = np.empty((20, 2)), 0
    min_distance_m = _MIN_GRID_ROUTE_M if len(grid.distances) else 0.0
    for pose in candidates:
        if (
            found_count == len(starts)
            or not min_distance_m <= compute_distance_to_goal(potential, origin, pose) < np.inf
        ):
            continue
        path = buffer[: write_path(potential, origin, pose, buffer)]
        yaw = pose[2] + math.atan2(path[-1, 1] - pose[1], path[-1, 0] - pose[0])
        if (
            len(path) == len(buffer)
            and compute_static_clearance(centres, radius, grid, shape, pose[0], pose[1], yaw)
            > _START_CLEARANCE_M
        ):
            starts[found_count] = pose[0], pose[1], yaw
            found_count += 1
