"""A user's learned gait: a network that outputs joint targets, and a PD controller on each joint."""

from pathlib import Path

import numpy as np

from eida.errors import EidaError
from eida.geometry import Array
from eida.robots.quadruped.body import LEG_NAMES
from eida.robots.quadruped.gait_file import GaitFile
from eida.robots.quadruped.network import load_network
from eida.robots.quadruped.state import QuadrupedState, compute_trunk_rotations
from eida.storage.files import read_toml


class LearnedGait:
    """A `Gait` from a gait file. Its joint arrays are in the file's order of legs."""

    def __init__(self, path: Path, n: int) -> None:
        if not path.is_file():
            raise EidaError(f"{path}: no such gait file.")
        self._config = config = read_toml(path, GaitFile)
        self._network = load_network(path.parent / config.weights, config)
        self.step_s = config.physics_step_s
        self._joint_indices = np.array(
            [3 * LEG_NAMES.index(leg) + joint for leg in config.legs for joint in range(3)]
        )
        self._default_angles = np.resize(config.default_angles, 12)
        self._action_scale = np.resize(config.action_scale, 12)
        self._actions = np.zeros((n, 12))
        self._step_count = 0

    def reset(self, robot_indices: Array) -> None:
        self._actions[robot_indices] = 0
        if len(robot_indices) == len(self._actions):
            self._step_count = 0

    def compute_torques(self, state: QuadrupedState, commands: Array) -> Array:
        config = self._config
        offsets, rates = (
            state.qpos[:, 7 + self._joint_indices] - self._default_angles,
            state.qvel[:, 6 + self._joint_indices],
        )
        if self._step_count % config.steps_per_action == 0:
            actions = self._network(self._build_observation(state, commands, offsets, rates))
            self._actions = np.nan_to_num(actions).clip(-config.action_limit, config.action_limit)
        self._step_count += 1
        torques = np.empty_like(offsets)
        torques[:, self._joint_indices] = (
            config.kp * (self._action_scale * self._actions - offsets) - config.kd * rates
        )
        return torques

    def _build_observation(
        self, state: QuadrupedState, commands: Array, offsets: Array, rates: Array
    ) -> Array:
        axes = compute_trunk_rotations(state)
        terms = {
            "linear_velocity": np.einsum("nij,ni->nj", axes, state.qvel[:, :3]),
            "angular_velocity": state.qvel[:, 3:6],
            "projected_gravity": -axes[:, 2],
            "command": commands,
            "joint_position": offsets,
            "joint_velocity": rates,
            "last_action": self._actions,
        }
        return np.hstack([terms[item.term] * item.scale for item in self._config.inputs], dtype=np.float32)
