"""The kernels that start one robot's episode: its world, pose, speed cap, lidar faults and crowd."""

import numpy as np

from eida.compute.kernels import portable
from eida.navigation.costmap import CELL_M
from eida.simulation.crowd import (
    ROUTE_SPACING_M,
    Crowd,
    populate_building,
    populate_hall,
)
from eida.simulation.random_numbers import sample_event, sample_uniform, seed_generator
from eida.simulation.state_buffers import StateBuffers, TaskParameters
from eida.simulation.world_batch import (
    CLUTTER_KIND,
    HALL_KIND,
    WorldBatch,
    get_grid,
    get_potential,
    write_path,
)
from eida.worlds.collision import CollisionShape

_MAX_RANGE_NOISE_M, _MAX_LATENCY_S, _MAX_DROPOUT_FRACTION = 0.04, 0.2, 0.15
# In a building, a goal behind walls cannot be found without a path, so fewer episodes lack one.
_UNGUIDED_FACTOR = 0.3


@portable
def begin_episode(
    worlds: WorldBatch, parameters: TaskParameters, shape: CollisionShape, state: StateBuffers, robot: int
) -> None:
    seed_generator(state.generators[robot], state.uniforms[robot, 5])
    _reset_robot(worlds, parameters, state, robot)
    _sample_lidar_faults(parameters, state, robot)
    _sample_crowd(worlds, shape, state, robot)


@portable
def _reset_robot(worlds: WorldBatch, parameters: TaskParameters, state: StateBuffers, robot: int) -> None:
    # Failures are rare, and the states that precede them are the most informative.
    failed = state.collided[robot] or state.truncated[robot]
    failed = failed and state.crowd_clearance[robot] >= parameters.margin  # A crowd is not restored.
    if not (failed and state.guided[robot] and state.uniforms[robot, 0] < parameters.retry_fraction):
        _sample_episode(worlds, parameters, state, robot)
    for axis in range(3):
        state.pose[robot, axis] = state.retry_poses[1, robot, axis] = state.retry_poses[0, robot, axis]
        state.gains[robot, axis] = 1 + parameters.gain_std * state.normals[robot, 0, axis // 2]
        state.twists[robot, axis] = state.commands[robot, axis] = state.increments[robot, axis] = 0
    state.steps[robot] = 0
    state.last_actions[robot, :] = 0


@portable
def _sample_episode(worlds: WorldBatch, parameters: TaskParameters, state: StateBuffers, robot: int) -> None:
    _, world_sample, start_sample, guidance_sample, is_capped_sample, cap_sample = state.uniforms[robot]
    world_count, start_count, _ = worlds.starts.shape
    sampled_world = worlds.sampling_table[int(world_sample * len(worlds.sampling_table))]
    world = robot % world_count if parameters.in_order else sampled_world
    start = 0 if parameters.in_order else int(start_sample * start_count)
    for axis in range(3):
        state.retry_poses[0, robot, axis] = worlds.starts[world, start, axis]
    state.world[robot] = world
    state.guided[robot] = guidance_sample >= parameters.unguided_fraction * (
        1.0 if worlds.kinds[world] == CLUTTER_KIND else _UNGUIDED_FACTOR
    )
    low, high = parameters.speed_caps
    state.speed_caps[robot] = (
        low + cap_sample * (high - low) if is_capped_sample < parameters.speed_limited_fraction else np.inf
    )


@portable
def _sample_lidar_faults(parameters: TaskParameters, state: StateBuffers, robot: int) -> None:
    generator, faults = state.generators[robot], state.lidar_faults[robot]
    faults[:] = 0
    if sample_event(generator, parameters.cheap_lidar_fraction):
        faults[0] = sample_uniform(generator, 0.0, _MAX_RANGE_NOISE_M)
        faults[1] = sample_uniform(generator, 0.0, _MAX_LATENCY_S / parameters.period_s)
        faults[2] = sample_uniform(generator, 0.0, _MAX_DROPOUT_FRACTION)


@portable
def _sample_crowd(worlds: WorldBatch, shape: CollisionShape, state: StateBuffers, robot: int) -> None:
    world, pose = state.world[robot], state.pose[robot]
    if worlds.kinds[world] == CLUTTER_KIND:
        return
    crowd, grid = (
        Crowd(state.discs[robot], state.routes[robot], state.generators[robot]),
        get_grid(worlds, world),
    )
    crowd.discs[:, :] = 0
    state.estimates[robot, :, :] = 0
    if worlds.kinds[world] == HALL_KIND:
        populate_hall(crowd, grid, pose)
        return
    potential, origin, route, count = get_potential(worlds, world), worlds.origins[world], crowd.route, 1
    path = state.path[robot, : int(2 * ROUTE_SPACING_M / CELL_M) + 1]
    route[0, 0], route[0, 1] = pose[0], pose[1]
    for point in range(1, len(route)):
        is_complete = count == point and write_path(potential, origin, route[point - 1], path) == len(path)
        for axis in range(2):
            route[point, axis] = path[-1, axis] if is_complete else route[point - 1, axis]
        count += is_complete
    populate_building(crowd, count, grid, shape, pose)
