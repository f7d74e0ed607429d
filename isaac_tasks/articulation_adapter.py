"""Transfer states and torques between an Isaac Lab articulation and a `LocomotionController`."""

import numpy as np
import torch
from isaaclab.assets import Articulation

from eida.errors import EidaError
from eida.geometry import Array
from eida.robots.quadruped.body import JOINT_NAMES
from eida.robots.quadruped.state import QuadrupedState, compute_trunk_rotations

# Isaac Lab puts a quaternion's w last.
W_FIRST, W_LAST = [0, 1, 2, 6, 3, 4, 5], [0, 1, 2, 4, 5, 6, 3]


class ArticulationAdapter:
    """Holds NumPy views of the simulator's buffers, so that a step allocates no tensors."""

    def __init__(self, robot: Articulation) -> None:
        if sorted(robot.joint_names) != sorted(JOINT_NAMES) or robot.is_fixed_base:
            raise EidaError(
                f"needs a free trunk and 12 hinges with Unitree's names, such as {JOINT_NAMES[0]}"
            )
        self._robot, data = robot, robot.data
        self._joint_indices = np.array([robot.joint_names.index(name) for name in JOINT_NAMES])
        self._inverse_joint_indices = np.argsort(self._joint_indices)
        self._pose, self._velocity = data.root_link_pose_w.torch.numpy(), data.root_com_vel_w.torch.numpy()
        self._angles, self._rates = data.joint_pos.torch.numpy(), data.joint_vel.torch.numpy()
        self._efforts = robot.actuators.target_command.effort.torch.numpy()
        self._trunk_center = data.body_com_pos_b.torch.numpy()[0, 0].astype(float)

    def read_state(self, state: QuadrupedState) -> None:
        """Fill `state`. Isaac Lab's velocities are the centre of mass's, and both in the world frame."""
        qpos, qvel = state
        qpos[:, :7], qpos[:, 7:] = self._pose[:, W_FIRST], self._angles[:, self._joint_indices]
        axes = compute_trunk_rotations(state)
        qvel[:, 3:6] = np.einsum("nij,ni->nj", axes, self._velocity[:, 3:])
        rotation_velocity = np.cross(qvel[:, 3:6], self._trunk_center)
        qvel[:, :3] = self._velocity[:, :3] - np.einsum("nij,nj->ni", axes, rotation_velocity)
        qvel[:, 6:] = self._rates[:, self._joint_indices]

    def apply_torques(self, torques: Array) -> None:
        self._efforts[:, self._joint_indices] = torques

    def write_rest_state(self, env_ids: torch.Tensor, qpos: Array) -> None:
        """Set the given environments' robots to rest at `qpos`, (len(env_ids), 19)."""
        pose = torch.tensor(qpos[:, W_LAST], dtype=torch.float32).contiguous()
        angles = torch.tensor(qpos[:, 7 + self._inverse_joint_indices], dtype=torch.float32).contiguous()
        robot = self._robot
        robot.write_root_link_pose_to_sim_index(root_pose=pose, env_ids=env_ids)
        robot.write_root_com_velocity_to_sim_index(root_velocity=torch.zeros(len(pose), 6), env_ids=env_ids)
        robot.write_joint_state_to_sim_index(
            position=angles, velocity=torch.zeros_like(angles), env_ids=env_ids
        )
