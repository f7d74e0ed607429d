"""Build the worlds that have a grid: routes through a map, generated buildings and halls."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from eida.deployment.defaults import GOAL_TOLERANCE_M
from eida.errors import EidaError
from eida.evaluation.routes.boxes import add_box, copy_grid_on_write, sample_boxes
from eida.evaluation.routes.planning import measure_route_length, plan_route, resample_route
from eida.evaluation.routes.sampling import sample_routes
from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds import halls
from eida.worlds.buildings import generate_building
from eida.worlds.collision import build_collision_shape, compute_grid_clearance
from eida.worlds.generate import WorldPurpose
from eida.worlds.grid import OccupancyGrid, get_cell_distance
from eida.worlds.map_file import MapFile
from eida.worlds.world import GOAL_RADIUS_M, World

BUILDING, HALL = "building", "hall"
DEFAULT_GOAL_TOLERANCES_M = {BUILDING: GOAL_TOLERANCE_M, HALL: GOAL_RADIUS_M}
_BASE_TIME_LIMIT_S, _TIME_LIMIT_PER_TRAVEL_TIME = 60.0, 4.0
_DEFAULT_SPEED = 1.0
_ROUTE_STREAM, _BOX_STREAM = 200, 201
_GOAL_YAWS = np.linspace(-np.pi, np.pi, 24, endpoint=False)
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorldOptions:
    """The options of `evaluate_navigator` that change a world. None selects the default.

    Attributes:
        speed_limit: The deployed controller's, in m/s, on which the default time limit depends.
        seed: Seeds the boxes, and the routes that are sampled in a map.
    """

    prior_map: bool = True
    people_count: int = 0
    box_count: int = 0
    goal_tolerance_m: float | None = None
    time_limit_s: float | None = None
    speed_limit: float | None = None
    seed: int = 0


def build_map_worlds(
    map_file: MapFile, platform: Platform, routes: pd.DataFrame, routes_file: Path, options: WorldOptions
) -> list[World]:
    """Return a world for each row of `routes`, as `read_routes` gives them. They share the map's grid."""
    rows = [
        (f"{routes_file}, data row {index + 1}", values[:3], values[3:])
        for index, values in zip(routes.index, routes.to_numpy(), strict=True)
    ]
    for source, start, goal in rows:
        _validate_endpoint(map_file, platform, f"{source}: the start", start[:2], start[2:])
        _validate_endpoint(map_file, platform, f"{source}: the goal", goal, _GOAL_YAWS)
        _validate_separation(source, start, goal, options)
    worlds, planned_routes = [], {}
    for index, (source, start, goal) in enumerate(rows):
        if (key := (*start[:2], *goal)) not in planned_routes:
            planned_routes[key] = plan_route(map_file.grid, platform, start, goal)
        if (route := planned_routes[key]) is None:
            raise EidaError(
                f"{source}: the goal {_format_position(goal)} is unreachable from the start "
                f"{_format_position(start)}: {map_file.path} has no passage that is wide enough for {platform.name}."
            )
        worlds.append(_build_world(f"route-{index}", map_file.grid, start, route))
    return _apply_options(worlds, platform, options)


def sample_map_worlds(
    map_file: MapFile, platform: Platform, route_count: int, options: WorldOptions
) -> list[World]:
    """Return `route_count` worlds that share the map's grid. A larger count extends the same sequence."""
    rng = np.random.default_rng([options.seed, _ROUTE_STREAM])
    routes = islice(sample_routes(map_file.grid, platform, rng, str(map_file.path)), route_count)
    worlds = [_build_world(f"route-{index}", map_file.grid, *route) for index, route in enumerate(routes)]
    for world in worlds:
        _validate_separation(f"{map_file.path}, {world.name}", world.start, world.goal, options)
    return _apply_options(worlds, platform, options)


def generate_grid_world(
    platform: Platform, purpose: WorldPurpose, number: int, family: str, options: WorldOptions
) -> World:
    """Generate a world of the family `BUILDING` or `HALL`, deterministically from the arguments."""
    name = f"{family}-{number}"
    options = replace(options, goal_tolerance_m=options.goal_tolerance_m or DEFAULT_GOAL_TOLERANCES_M[family])
    if family == BUILDING:
        grid, rng = (
            generate_building(platform, purpose, number),
            np.random.default_rng([purpose, number, _ROUTE_STREAM]),
        )
        world = _build_world(name, grid, *next(sample_routes(grid, platform, rng, name)))
        return _apply_options([world], platform, options, number)[0]
    hall = halls.generate_hall(platform, purpose, number)
    world = _build_world(name, hall.grid, hall.start, resample_route(np.array([hall.start[:2], hall.goal])))
    [world] = _apply_options([world], platform, options, number)
    return replace(world, obstacle_tracks=halls.generate_crowd(hall, purpose, number, world.time_limit_s))


def _build_world(name: str, grid: OccupancyGrid, start: Array, route: Array) -> World:
    return World(
        name,
        np.empty((0, 2)),
        0.0,
        start,
        route[-1],
        measure_route_length(route),
        grid,
        prior_map=grid,
        route=route,
    )


def _apply_options(
    worlds: Sequence[World], platform: Platform, options: WorldOptions, first_index: int = 0
) -> list[World]:
    """Apply `options` to worlds that share one grid."""
    if options.box_count:
        grids = copy_grid_on_write(worlds[0].grid, len(worlds))
        worlds = [
            _add_boxes(world, grid, platform, options, index)
            for index, (world, grid) in enumerate(zip(worlds, grids, strict=True), first_index)
        ]
    return [
        replace(
            world,
            prior_map=world.prior_map if options.prior_map else None,
            people_count=options.people_count,
            goal_tolerance_m=options.goal_tolerance_m or GOAL_TOLERANCE_M,
            time_limit_s=options.time_limit_s or _compute_time_limit(world, platform, options),
        )
        for world in worlds
    ]


def _add_boxes(
    world: World, grid_copy: OccupancyGrid, platform: Platform, options: WorldOptions, index: int
) -> World:
    assert world.route is not None
    rng = np.random.default_rng([options.seed, index, _BOX_STREAM])
    boxes = sample_boxes(world.grid, platform, world.route, options.box_count, rng)
    if len(boxes) < options.box_count:
        _logger.warning(
            "%s stays passable with only %d of %d boxes.", world.name, len(boxes), options.box_count
        )
    for box in boxes:
        add_box(grid_copy, box)
    route = plan_route(grid_copy, platform, world.start, world.goal)
    assert route is not None  # `sample_boxes` has checked the connection.
    return replace(world, grid=grid_copy, route=route, reference_length_m=measure_route_length(route))


def _compute_time_limit(world: World, platform: Platform, options: WorldOptions) -> float:
    assert world.reference_length_m is not None
    speed = min(options.speed_limit or _DEFAULT_SPEED, platform.commands.max_vx)
    time_limit_s = _BASE_TIME_LIMIT_S + _TIME_LIMIT_PER_TRAVEL_TIME * world.reference_length_m / speed
    return time_limit_s if options.prior_map else 2 * time_limit_s


def _validate_endpoint(
    map_file: MapFile, platform: Platform, source: str, position: Array, yaws: Array
) -> None:
    """Raise `EidaError` unless the footprint at `position` is free of collision at one of `yaws`."""
    grid, shape, subject = (
        map_file.grid,
        build_collision_shape(platform.footprint),
        _format_position(position),
    )
    low = np.array([grid.origin_x, grid.origin_y]) + grid.cell_m
    high = low + grid.cell_m * (np.array(grid.distances.shape[::-1]) - 2)
    if (position < low).any() or (position >= high).any():
        raise EidaError(
            f"{source} {subject} is outside {map_file.path}, which spans {_format_position(low)} to "
            f"{_format_position(high)}. Give metres in the map frame."
        )
    if not get_cell_distance(grid, *position):
        raise EidaError(f"{source} {subject} is inside a wall or an unknown cell of {map_file.path}.")
    if not any(compute_grid_clearance(grid, shape, position[0], position[1], yaw) > 0 for yaw in yaws):
        raise EidaError(
            f"{source} {subject} puts the footprint of {platform.name} in collision with a wall or an unknown "
            f"cell of {map_file.path}."
        )


def _validate_separation(source: str, start: Array, goal: Array, options: WorldOptions) -> None:
    if math.dist(start[:2], goal) <= (tolerance_m := options.goal_tolerance_m or GOAL_TOLERANCE_M):
        raise EidaError(
            f"{source}: the start {_format_position(start)} is already within `goal_tolerance_m` "
            f"{tolerance_m:g} of the goal {_format_position(goal)}."
        )


def _format_position(position: Array) -> str:
    return f"({round(position[0], 6):.12g}, {round(position[1], 6):.12g})"
