"""The buffers and parameters of the simulator's kernels."""

import math
from collections import namedtuple
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from eida.geometry import Array
from eida.navigation.costmap import CELL_M
from eida.platforms import Platform
from eida.simulation.crowd import DISC_COLUMN_COUNT, MAX_DISC_COUNT, ROUTE_POINT_COUNT
from eida.simulation.sensing import ESTIMATE_COLUMN_COUNT
from eida.simulation.task import Reward, Task, compute_progress_scale
from eida.tracking.tracks import NO_TRACKS

_RETRY_POSE_INTERVAL_STEPS = 8

if TYPE_CHECKING:
    RewardTerms = Any
else:  # A `Reward` in a form that kernels accept.
    RewardTerms = namedtuple("RewardTerms", Reward.model_fields)


class StateBuffers(NamedTuple):
    """One row per robot: tensors, which a kernel receives as arrays. The fields up to `last_actions` are state.

    Attributes:
        retry_poses: Two earlier poses, the older first, (2, n, 3).
        gains: This episode's scale factors on the pose increment.
        lidar_faults: This episode's range noise in m, latency in periods and fraction of dropouts.
        discs, routes: As in `Crowd`.
        estimates: The tracker's estimate of each disc.
        increments, twists, penalties: The output of the dynamics in this step.
        uniforms, normals: Random numbers, resampled for each step and each restart.
        clearance, progress: The clearance in this step and the progress toward the goal, in metres.
        crowd_clearance: The clearance to moving obstacles and people in this step, in metres.
        path, tracks, scan_pose, generators: Temporary buffers.
    """

    world: Any
    pose: Any
    guided: Any
    steps: Any
    retry_poses: Any
    gains: Any
    speed_caps: Any
    lidar_faults: Any
    discs: Any
    routes: Any
    estimates: Any
    last_actions: Any
    actions: Any
    commands: Any
    increments: Any
    twists: Any
    penalties: Any
    uniforms: Any
    normals: Any
    clearance: Any
    crowd_clearance: Any
    progress: Any
    tracks: Any
    scan_pose: Any
    generators: Any
    scan: Any
    path: Any
    guidance: Any
    rewards: Any
    reached: Any
    collided: Any
    truncated: Any
    restarting: Any


# Checkpoints store `retry_poses` under the key "waymarks".
STATE_FIELDS_BY_KEY = {
    "waymarks" if name == "retry_poses" else name: name
    for name in StateBuffers._fields[: StateBuffers._fields.index("last_actions") + 1]
}


def allocate_state_buffers(platform: Platform, task: Task, n: int) -> StateBuffers:
    observation, action_count = task.observation, len(platform.axes)
    path_point_count = math.ceil(max(observation.lookaheads) / (CELL_M / 2)) + 4
    disc_count = MAX_DISC_COUNT if task.building_fraction or task.hall_fraction else 0

    def allocate_rows(*shape: int, dtype: type = float) -> Array:
        return np.zeros((n, *shape), dtype)

    return StateBuffers(
        world=allocate_rows(dtype=int),
        pose=allocate_rows(3),
        guided=allocate_rows(dtype=bool),
        steps=allocate_rows(dtype=int),
        retry_poses=np.zeros((2, n, 3)),
        gains=allocate_rows(3),
        speed_caps=allocate_rows(),
        lidar_faults=allocate_rows(3),
        discs=allocate_rows(disc_count, DISC_COLUMN_COUNT),
        routes=allocate_rows(ROUTE_POINT_COUNT if disc_count else 0, 2),
        estimates=allocate_rows(disc_count, ESTIMATE_COLUMN_COUNT),
        last_actions=allocate_rows(action_count),
        actions=allocate_rows(action_count),
        commands=allocate_rows(3, dtype=np.float32),
        increments=allocate_rows(3),
        twists=allocate_rows(3),
        penalties=allocate_rows(),
        uniforms=allocate_rows(6, dtype=np.float32),
        normals=allocate_rows(2, 3, dtype=np.float32),
        clearance=allocate_rows(),
        crowd_clearance=allocate_rows(),
        progress=allocate_rows(),
        tracks=allocate_rows(disc_count, NO_TRACKS.shape[1]),
        scan_pose=allocate_rows(3),
        generators=allocate_rows(1, dtype=int),
        scan=allocate_rows(observation.sectors * task.beams_per_sector),
        path=allocate_rows(path_point_count, 2),
        guidance=allocate_rows(observation.guidance_size),
        rewards=allocate_rows(dtype=np.float32),
        **{name: allocate_rows(dtype=bool) for name in ("reached", "collided", "truncated", "restarting")},
    )


class TaskParameters(NamedTuple):
    """A `Task` for one platform, in a form that kernels accept. Durations are in steps."""

    period_s: float
    command_offset: Array
    command_scale: Array
    speed_gain: float
    reference_speed: float
    max_speed: float
    noise_std: Array
    lookaheads: Array
    whole_goal: bool
    margin: float
    goal_radius: float
    episode_steps: int
    retry_pose_interval_steps: int
    goal_reversal_probability: float
    in_order: bool
    retry_fraction: float
    unguided_fraction: float
    speed_limited_fraction: float
    speed_caps: Array
    gain_std: float
    cheap_lidar_fraction: float
    scales_speed: bool
    lidar_range_m: float


def build_task_parameters(
    platform: Platform, task: Task, residual_std: Array, in_order: bool
) -> TaskParameters:
    """Build the parameters. `residual_std`, (2, 3), is that of the dynamics' increments and twists."""
    reference_speed = task.reward.rewarded_speed if task.allow_for_slowness else 0.0
    max_speed = task.compute_max_speed(platform)
    time_scale = compute_progress_scale(reference_speed, max_speed, math.inf)
    step_s = platform.period_s / time_scale  # The task's durations grow by `time_scale`.
    command_offset, command_scale = task.compute_command_map(platform)
    return TaskParameters(
        period_s=platform.period_s,
        command_offset=command_offset,
        command_scale=command_scale,
        speed_gain=float(task.speed_gain),
        reference_speed=float(reference_speed),
        max_speed=float(max_speed),
        noise_std=task.residual_noise * residual_std.astype(float),
        lookaheads=np.array(task.observation.lookaheads, float),
        whole_goal=task.observation.whole_goal,
        episode_steps=round(task.episode_s / step_s),
        retry_pose_interval_steps=round(_RETRY_POSE_INTERVAL_STEPS * time_scale),
        goal_reversal_probability=task.turn_backs_per_s * step_s,
        in_order=in_order,
        speed_caps=np.array(task.speed_caps, float),
        margin=float(task.margin),
        goal_radius=float(task.goal_radius),
        retry_fraction=float(task.retry_share),
        unguided_fraction=float(task.unguided_share),
        speed_limited_fraction=float(task.capped_share),
        gain_std=float(task.gain_std),
        cheap_lidar_fraction=float(task.cheap_lidar_fraction),
        scales_speed=task.observation.speed_limit,
        lidar_range_m=float(platform.lidar.range_max),
    )
