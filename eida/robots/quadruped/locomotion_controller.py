"""Simulator-independent control of a batch of quadrupeds: states in, joint torques out."""

from pathlib import Path
from typing import Protocol

import numpy as np

from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms import Platform
from eida.robots.interface import TICK_S
from eida.robots.quadruped.body import load_body
from eida.robots.quadruped.initial_pose import compute_standing_qpos
from eida.robots.quadruped.learned_gait import LearnedGait
from eida.robots.quadruped.lumped_model import build_lumped_model
from eida.robots.quadruped.state import QuadrupedState, allocate_state
from eida.robots.quadruped.state_estimator import StateEstimator
from eida.robots.quadruped.terrain import HALF_EXTENT, load_terrain
from eida.robots.quadruped.trot import TrotGait


class Gait(Protocol):
    """A low-level controller, which substitutes for the vendor's."""

    @property
    def step_s(self) -> float:
        """The physics step at which `compute_torques` must be called. It divides 10 ms."""

    def reset(self, robot_indices: Array) -> None:
        """Reset the controller state of the given robots."""

    def compute_torques(self, state: QuadrupedState, commands: Array) -> Array:
        """Return the joint torques, (n, 12), that track the body twists `commands`, (n, 3)."""


class LocomotionController:
    """The gait, state and state estimator of `n` quadrupeds. A simulator fills `state` and applies the torques."""

    def __init__(self, platform: Platform, n: int, terrain: str, gait: Path | None) -> None:
        self.body, self.terrain = load_body(platform), load_terrain(terrain)
        self.gait: Gait = LearnedGait(gait, n) if gait else TrotGait(platform, self.body, self.terrain, n)
        self.state_estimator = StateEstimator(platform, self.body, self.terrain, n)
        self.state = allocate_state(n)
        self.steps_per_tick = round(TICK_S / self.gait.step_s)
        self._lumped_model, self._torque_limits = build_lumped_model(self.body), self.body.torque_limits

    def reset_to_standing(self, robot_indices: Array, poses: Array) -> None:
        """Set the given robots' state to standing at `poses`, (len(robot_indices), 3)."""
        self.state.qpos[robot_indices] = [
            compute_standing_qpos(self._lumped_model, self.terrain, pose)
            for pose in validate_start_poses(poses)
        ]
        self.state.qvel[robot_indices] = 0
        self.gait.reset(robot_indices)
        self.state_estimator.reset(robot_indices)

    def compute_torques(self, commands: Array) -> Array:
        """Return the motor torques, (n, 12); zero after a fall. A non-finite command counts as zero."""
        commands = np.where(np.isfinite(commands).all(axis=1, keepdims=True), commands, 0.0)
        torques = self.gait.compute_torques(self.state, np.ascontiguousarray(commands, dtype=float))
        torques[self.state_estimator.has_fallen] = 0
        return torques.clip(-self._torque_limits, self._torque_limits)


def validate_start_poses(poses: Array) -> Array:
    """Return `poses` as floats, (n, 3). Raise `EidaError` unless all are on the terrain."""
    poses = np.asarray(poses, float)
    is_valid = np.isfinite(poses).all(axis=1) & (np.abs(poses[:, :2]) < HALF_EXTENT - 1).all(axis=1)
    if not is_valid.all():
        raise EidaError(
            f"The start pose {poses[~is_valid][0].tolist()} is off the terrain. "
            f"Give finite values with |x| and |y| below {HALF_EXTENT - 1:g} m."
        )
    return poses
