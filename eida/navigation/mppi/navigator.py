"""MPPI as a `Navigator`: roll out sampled command sequences on a model, and average them weighted by cost."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike

from eida.dynamics.dynamics import COMMAND_HISTORY_STEPS, Dynamics, Past
from eida.dynamics.gait_phase import advance_gait_counter
from eida.dynamics.history import RECURRENT_HISTORY_STEPS
from eida.geometry import Array, compute_relative_pose
from eida.navigation.input_validation import ScanValidator, convert_to_arrays
from eida.navigation.mppi.costs import compute_rollout_costs, resample_path
from eida.navigation.mppi.obstacles import ObstaclePointBuffer
from eida.navigation.mppi.sampling import sample_evasive_plans, sample_plans
from eida.navigation.mppi.track_costs import compute_track_costs
from eida.navigation.periodic_tracker import PeriodicTracker
from eida.navigation.planner import GlobalPlanner
from eida.platforms import Platform
from eida.tracking.tracks import RADIUS, VX, remove_moving_returns
from eida.worlds.collision import build_collision_shape
from eida.worlds.lidar import build_beam_table

ROLLOUT_COUNT = 192
_EVASIVE_ROLLOUT_COUNT = 128  # In addition, while a track moves.
HORIZON_S = 2.4
_TEMPERATURE_M = 0.03
_PROGRESS_DISTANCE_M, _STALL_TIME_SCALE_S = 0.3, 2.5


class Mppi:
    """A `Navigator` that follows Navfn's path by sampling-based model predictive control.

    Args:
        platform: The robot's description.
        dynamics: The model for rollouts; its most likely variant is used. The navigator overwrites its state, so
            use the instance for nothing else.
        seed: The seed of the sampling noise.
    """

    def __init__(self, platform: Platform, dynamics: Dynamics, seed: int = 0) -> None:
        self.period_s = platform.period_s
        self._platform, self._dynamics, self._seed = platform, dynamics, seed
        self._planner, self._shape = GlobalPlanner(platform), build_collision_shape(platform.footprint)
        self._validator, self._beams = ScanValidator(platform.lidar), build_beam_table(platform.lidar)
        self._tracker = PeriodicTracker(platform)
        self.reset()

    def reset(self) -> None:
        self._rng = np.random.default_rng(self._seed)
        self._planner.reset()
        self._tracker.reset()
        max_range_m = HORIZON_S * self._platform.velocity_limits[:2].max() + 2 * self._shape.outer_radius
        self._obstacles = ObstaclePointBuffer(self._platform.lidar, max_range_m)
        self._plan = np.zeros((round(HORIZON_S / self.period_s), 3))
        self._history, self._gait_counter = torch.zeros(1, RECURRENT_HISTORY_STEPS, 3, 3), torch.zeros(1)
        self._last_pose: Array | None = None
        self._progress_position, self._stalled_s = np.full(2, np.inf), 0.0

    def command(
        self, scan: ArrayLike, odometry_pose: ArrayLike, twist_body: ArrayLike, goal: ArrayLike
    ) -> Array:
        """Compute the next body twist; see `Navigator.command`."""
        scan, odometry_pose, twist_body, goal = convert_to_arrays(scan, odometry_pose, twist_body, goal)
        tracks = self._tracker.update_tracks(scan, odometry_pose)
        return self.command_with_tracks(scan, odometry_pose, twist_body, goal, tracks)

    def command_with_tracks(
        self, scan: ArrayLike, odometry_pose: ArrayLike, twist_body: ArrayLike, goal: ArrayLike, tracks: Array
    ) -> Array:
        """Compute the next body twist with the caller's `tracks`, (track_count, 5), in the odometry frame."""
        scan, odometry_pose, twist_body, goal = convert_to_arrays(scan, odometry_pose, twist_body, goal)
        is_usable = self._validator.is_usable(scan)
        path = self._planner.plan_path(scan, odometry_pose, goal, tracks) if is_usable else None
        # A beam that ends on a moving track is no static obstacle, but it still replaces the points stored on it.
        is_moving = np.isnan(remove_moving_returns(scan, self._beams, odometry_pose, tracks)) & (scan > 0)
        obstacles, past = (
            self._obstacles.update(np.where(is_moving, np.inf, scan), odometry_pose),
            self._build_past(odometry_pose, twist_body),
        )
        proximity_weight = self._update_proximity_weight(odometry_pose)
        if path is None:
            plan = np.zeros_like(self._plan)
        else:
            plans = sample_plans(self._plan, ROLLOUT_COUNT, self._platform.velocity_limits, self._rng)
            if tracks[:, VX:RADIUS].any():
                evasive_plans = sample_evasive_plans(
                    _EVASIVE_ROLLOUT_COUNT, len(self._plan), self._platform.velocity_limits, self._rng
                )
                plans = np.concatenate([plans, evasive_plans])
            increments, resampled_path = self._predict_increments(past, plans), resample_path(path)
            costs = compute_rollout_costs(
                increments,
                self.period_s,
                odometry_pose,
                resampled_path,
                obstacles,
                self._shape,
                proximity_weight,
            )
            if len(tracks):
                costs += compute_track_costs(
                    increments, self.period_s, odometry_pose, tracks, self._shape, proximity_weight
                )
            weights = np.exp((costs.min() - costs) / _TEMPERATURE_M)
            # A non-finite reading must not persist in the plan.
            plan = np.nan_to_num(np.tensordot(weights / weights.sum(), plans, axes=1))
        self._plan = np.vstack([plan[1:], plan[-1:]])
        self._update_history(past, plan[0])
        return plan[0]

    def _update_proximity_weight(self, pose: Array) -> float:
        """Return a weight that decays without progress, or the robot would wait forever before a narrow gap."""
        if math.dist(pose[:2], self._progress_position) > _PROGRESS_DISTANCE_M:
            self._progress_position, self._stalled_s = pose[:2].copy(), self._stalled_s / 3
        self._stalled_s = min(self._stalled_s + self.period_s, 3 * _STALL_TIME_SCALE_S)
        return 1 / (1 + (self._stalled_s / _STALL_TIME_SCALE_S) ** 2) ** 1.5

    def _build_past(self, pose: Array, twist_body: Array) -> Past:
        increment = compute_relative_pose(pose if self._last_pose is None else self._last_pose, pose)
        self._last_pose = pose.copy()
        twist, last_increment = torch.tensor(np.array([twist_body, increment])[:, None]).float()
        return Past(
            twist,
            self._history[:, -COMMAND_HISTORY_STEPS:, 2].flip(1),
            last_increment,
            self._history,
            self._gait_counter,
        )

    def _update_history(self, past: Past, command: Array) -> None:
        sent = torch.tensor(command[None]).float()
        latest = torch.stack([past.increment, past.twist_body, sent], dim=1)
        self._history = torch.cat([self._history[:, 1:], latest[:, None]], dim=1)
        self._gait_counter = advance_gait_counter(self._gait_counter, sent)

    def _predict_increments(self, past: Past, plans: Array) -> Array:
        """Return the predicted pose increments of each plan, (rollout_count, step_count, 3)."""
        dynamics = self._dynamics
        dynamics.reset(past)
        dynamics.state = dynamics.state.repeat(len(plans), 1)
        commands = torch.from_numpy(np.ascontiguousarray(plans.swapaxes(0, 1), np.float32))
        return torch.stack([dynamics.step(command).increment for command in commands], dim=1).numpy()
