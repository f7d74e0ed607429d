"""The state of a batch of quadrupeds, in MuJoCo's layout for every simulator."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.robots.quadruped.body import Vector
from eida.robots.quadruped.vectors import Matrix, compute_rotation_matrix, multiply_matrix_vector, read_vector


class QuadrupedState(NamedTuple):
    """Generalised positions and velocities. Joints are in the order of `JOINT_NAMES`.

    Attributes:
        qpos: The trunk's position, its quaternion (w first) and the joint angles, (n, 19).
        qvel: The velocity of the trunk's origin in the world frame, its angular velocity in its own
            frame and the joint rates, (n, 18).
    """

    qpos: Array
    qvel: Array


def allocate_state(n: int) -> QuadrupedState:
    return QuadrupedState(np.zeros((n, 19)), np.zeros((n, 18)))


class TrunkState(NamedTuple):
    """One robot's trunk, in the world frame."""

    position: Vector
    axes: Matrix
    yaw: float
    velocity: Vector
    angular_velocity: Vector


@kernel
def compute_trunk_state(qpos: Array, qvel: Array) -> TrunkState:
    axes = compute_rotation_matrix(qpos[3], qpos[4], qpos[5], qpos[6])
    yaw = math.atan2(axes[0][1], axes[0][0])
    return TrunkState(
        read_vector(qpos, 0),
        axes,
        yaw,
        read_vector(qvel, 0),
        multiply_matrix_vector(axes, read_vector(qvel, 3)),
    )


@kernel
def compute_trunk_rotations(state: QuadrupedState) -> Array:
    """Return each trunk's rotation matrix from its own frame to the world frame, (n, 3, 3)."""
    matrices = np.empty((len(state.qpos), 3, 3))
    for robot, qpos in enumerate(state.qpos):
        for column, axis in enumerate(compute_rotation_matrix(qpos[3], qpos[4], qpos[5], qpos[6])):
            for row in range(3):
                matrices[robot, row, column] = axis[row]
    return matrices
