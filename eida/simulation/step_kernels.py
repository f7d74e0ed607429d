"""The simulator's kernels: per-robot functions, and the loops that distribute robots over threads."""

import math

import numpy as np
from numba import prange

from eida.compute.kernels import kernel, parallel_kernel, portable
from eida.navigation.blind_sector_memory import SectorGeometry
from eida.navigation.observation import (
    ObservationBuffers,
    ObservationLayout,
    observe_tracks,
    reset_observation,
    update_observation,
    write_guidance,
)
from eida.navigation.track_features import TrackLayout, add_tracks_to_scan
from eida.safety.speed_limit import limit_speed_in_place
from eida.simulation.crowd import (
    Crowd,
    advance_crowd,
    compute_crowd_clearance,
)
from eida.simulation.episode_start import begin_episode
from eida.simulation.random_numbers import seed_generator
from eida.simulation.sensing import add_crowd_to_scan, degrade_scan, update_tracks
from eida.simulation.state_buffers import RewardTerms, StateBuffers, TaskParameters
from eida.simulation.task import compute_progress_scale
from eida.simulation.world_batch import (
    CLUTTER_KIND,
    WorldBatch,
    compute_distance_to_goal,
    get_grid,
    get_obstacle_centres,
    get_potential,
    write_path,
)
from eida.worlds.collision import CollisionShape, compute_swept_clearance
from eida.worlds.grid import add_grid_to_scan
from eida.worlds.lidar import BeamTable, cast_scan


@kernel
def compute_commands(parameters: TaskParameters, state: StateBuffers) -> None:
    """Convert `state.actions` to `state.commands`."""
    for robot in prange(len(state.world)):
        actions, command = state.actions[robot], state.commands[robot]
        for index in range(len(actions)):
            # A diverging learner's NaN would otherwise become a pose, and then an index.
            actions[index] = 0.0 if math.isnan(actions[index]) else min(max(actions[index], -1.0), 1.0)
        for axis in range(3):
            total = parameters.command_offset[axis]
            for index in range(len(actions)):
                total += actions[index] * parameters.command_scale[index, axis]
            command[axis] = total
        if parameters.scales_speed:
            for axis in range(2):
                command[axis] *= min(state.speed_caps[robot] / parameters.max_speed, 1.0)
        limit_speed_in_place(command, state.speed_caps[robot] / parameters.speed_gain)


@parallel_kernel
def advance_robots(
    worlds: WorldBatch,
    parameters: TaskParameters,
    reward: RewardTerms,
    shape: CollisionShape,
    beams: BeamTable,
    layout: ObservationLayout,
    geometry: SectorGeometry,
    track_layout: TrackLayout,
    buffers: ObservationBuffers,
    state: StateBuffers,
) -> None:
    """Move every robot by its increment, then compute its observation, termination and reward."""
    for robot in prange(len(state.world)):
        seed_generator(state.generators[robot], state.uniforms[robot, 5])
        _apply_disturbances(worlds, parameters, state, robot)
        _update_pose(worlds, shape, state, robot)
        _update_crowd(worlds, parameters, shape, state, robot)
        _observe_world(worlds, parameters, beams, layout, geometry, track_layout, buffers, state, robot)
        _check_termination(worlds, parameters, state, robot)
        _compute_reward(parameters, reward, state, robot)


@kernel
def restart_robots(
    worlds: WorldBatch,
    parameters: TaskParameters,
    shape: CollisionShape,
    beams: BeamTable,
    layout: ObservationLayout,
    geometry: SectorGeometry,
    track_layout: TrackLayout,
    buffers: ObservationBuffers,
    state: StateBuffers,
) -> None:
    """Begin a new episode, at rest, for each robot in `state.restarting`."""
    for robot in prange(len(state.world)):
        if state.restarting[robot]:
            begin_episode(worlds, parameters, shape, state, robot)
            reset_observation(buffers, robot)
            _observe_world(worlds, parameters, beams, layout, geometry, track_layout, buffers, state, robot)


@portable
def _apply_disturbances(
    worlds: WorldBatch, parameters: TaskParameters, state: StateBuffers, robot: int
) -> None:
    for axis in range(3):
        state.increments[robot, axis] *= state.gains[robot, axis]
        state.increments[robot, axis] += parameters.noise_std[0, axis] * state.normals[robot, 0, axis]
        state.twists[robot, axis] += parameters.noise_std[1, axis] * state.normals[robot, 1, axis]
    if state.guided[robot] and state.uniforms[robot, 0] < parameters.goal_reversal_probability:
        state.world[robot] = worlds.reverse_world_indices[state.world[robot]]


@portable
def _update_pose(worlds: WorldBatch, shape: CollisionShape, state: StateBuffers, robot: int) -> None:
    world, pose, increment = state.world[robot], state.pose[robot], state.increments[robot]
    start_pose = pose[0], pose[1], pose[2]
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    pose[0] += cos * increment[0] - sin * increment[1]
    pose[1] += sin * increment[0] + cos * increment[1]
    pose[2] += increment[2]
    state.clearance[robot] = compute_swept_clearance(
        get_obstacle_centres(worlds, world),
        worlds.radii[world],
        get_grid(worlds, world),
        shape,
        start_pose,
        pose,
    )
    potential, origin = get_potential(worlds, world), worlds.origins[world]
    progress = compute_distance_to_goal(potential, origin, start_pose) - compute_distance_to_goal(
        potential, origin, pose
    )
    # Near obstacles the potential overstates distance, so progress is limited to the distance moved.
    distance = math.hypot(increment[0], increment[1])
    state.progress[robot] = min(max(progress, -distance), distance) if math.isfinite(progress) else -distance


@portable
def _update_crowd(
    worlds: WorldBatch, parameters: TaskParameters, shape: CollisionShape, state: StateBuffers, robot: int
) -> None:
    world, pose, period_s = state.world[robot], state.pose[robot], parameters.period_s
    state.crowd_clearance[robot] = np.inf
    if worlds.kinds[world] != CLUTTER_KIND:
        crowd = Crowd(state.discs[robot], state.routes[robot], state.generators[robot])
        advance_crowd(crowd, get_grid(worlds, world), shape, pose, period_s)
        speed = state.increments[robot, 0] / period_s
        state.crowd_clearance[robot] = compute_crowd_clearance(
            crowd.discs, shape, pose, speed * math.cos(pose[2]), speed * math.sin(pose[2]), period_s
        )


@portable
def _observe_world(
    worlds: WorldBatch,
    parameters: TaskParameters,
    beams: BeamTable,
    layout: ObservationLayout,
    geometry: SectorGeometry,
    track_layout: TrackLayout,
    buffers: ObservationBuffers,
    state: StateBuffers,
    robot: int,
) -> None:
    world, pose, path = state.world[robot], state.pose[robot], state.path[robot]
    scan, guidance = state.scan[robot], state.guidance[robot]
    grid, has_crowd = get_grid(worlds, world), worlds.kinds[world] != CLUTTER_KIND
    noise_std, latency, dropout_fraction = state.lidar_faults[robot]
    scan_pose, increment = state.scan_pose[robot], state.increments[robot]
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    scan_pose[0] = pose[0] - latency * (cos * increment[0] - sin * increment[1])
    scan_pose[1] = pose[1] - latency * (sin * increment[0] + cos * increment[1])
    scan_pose[2] = pose[2] - latency * increment[2]
    cast_scan(get_obstacle_centres(worlds, world), worlds.radii[world], beams, scan_pose, scan)
    add_grid_to_scan(grid, beams, scan_pose, scan)
    discs, tracks, generator, track_count = (
        state.discs[robot],
        state.tracks[robot],
        state.generators[robot],
        0,
    )
    if has_crowd:
        add_crowd_to_scan(discs, beams, scan_pose, scan)
        track_count = update_tracks(
            discs,
            grid,
            beams,
            pose,
            parameters.lidar_range_m,
            parameters.period_s,
            generator,
            state.estimates[robot],
            tracks,
        )
    if noise_std > 0:
        degrade_scan(scan, noise_std, dropout_fraction, generator)
    if layout.range_count > layout.tracks_start:
        add_tracks_to_scan(tracks[:track_count], beams, pose, scan)
    max_speed, observation = min(state.speed_caps[robot], parameters.max_speed), buffers.observations[robot]
    observe_tracks(
        layout, track_layout, tracks[:track_count], pose, state.twists[robot], max_speed, observation
    )
    potential = get_potential(worlds, world)
    point_count = write_path(potential, worlds.origins[world], pose, path) if state.guided[robot] else 0
    write_guidance(
        path[:point_count], pose, worlds.goals[world], parameters.lookaheads, parameters.whole_goal, guidance
    )
    update_observation(
        layout, geometry, buffers, robot, scan, guidance, state.twists[robot], state.commands[robot]
    )


@portable
def _check_termination(
    worlds: WorldBatch, parameters: TaskParameters, state: StateBuffers, robot: int
) -> None:
    pose, goal = state.pose[robot], worlds.goals[state.world[robot]]
    state.steps[robot] += 1
    collided = min(state.clearance[robot], state.crowd_clearance[robot]) < parameters.margin
    reached = math.hypot(goal[0] - pose[0], goal[1] - pose[1]) < parameters.goal_radius and not collided
    state.collided[robot], state.reached[robot] = collided, reached
    state.truncated[robot] = state.steps[robot] >= parameters.episode_steps and not (reached or collided)
    if state.steps[robot] % parameters.retry_pose_interval_steps == 0 and not collided:
        for axis in range(3):
            state.retry_poses[0, robot, axis] = state.retry_poses[1, robot, axis]
            state.retry_poses[1, robot, axis] = pose[axis]


@portable
def _compute_reward(parameters: TaskParameters, reward: RewardTerms, state: StateBuffers, robot: int) -> None:
    progress = (
        compute_progress_scale(parameters.reference_speed, parameters.max_speed, state.speed_caps[robot])
        * state.progress[robot]
    )
    closeness = max(1 - state.clearance[robot] / reward.comfortable_gap, 0.0)
    speed = math.hypot(state.increments[robot, 0], state.increments[robot, 1]) / parameters.period_s
    intrusion = max(1 - state.crowd_clearance[robot] / reward.personal_gap, 0.0) * (1 + 2 * speed) / 3
    action_change = 0.0
    for index in range(state.actions.shape[1]):
        action_change += abs(state.actions[robot, index] - state.last_actions[robot, index])
        state.last_actions[robot, index] = state.actions[robot, index]
    state.rewards[robot] = (
        reward.progress * min(progress, reward.rewarded_speed * parameters.period_s)
        + reward.goal * state.reached[robot]
        - reward.collision * state.collided[robot]
        - reward.roughness * action_change
        - parameters.period_s * (reward.time + reward.closeness * closeness + reward.intrusion * intrusion)
        - state.penalties[robot]
    )
