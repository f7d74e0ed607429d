"""Leg kinematics in the world frame, and the joint torques for a foot's acceleration and contact force."""

from typing import NamedTuple

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.robots.quadruped.body import LEG_SIGNS, Vector
from eida.robots.quadruped.kinematics import compute_forward_kinematics
from eida.robots.quadruped.lumped_model import LumpedModel
from eida.robots.quadruped.state import TrunkState
from eida.robots.quadruped.vectors import (
    add_scaled,
    clip_norm,
    cross,
    multiply_elementwise,
    multiply_matrix_vector,
    multiply_transpose_vector,
    read_vector,
    scale_vector,
    solve_linear_system,
)

GRAVITY = 9.81
# The motors' approximate limit, in rad/s².
MAX_JOINT_ACCELERATION = 1500.0


class PointState(NamedTuple):
    """A point's position and velocity in the world frame."""

    position: Vector
    velocity: Vector


@kernel
def transform_point_to_world(trunk: TrunkState, point: Vector, velocity_body: Vector) -> PointState:
    """Return the world-frame state of a point whose position and velocity are given in the trunk's frame."""
    offset = multiply_matrix_vector(trunk.axes, point)
    velocity = add_scaled(
        add_scaled(trunk.velocity, cross(trunk.angular_velocity, offset)),
        multiply_matrix_vector(trunk.axes, velocity_body),
    )
    return PointState(add_scaled(trunk.position, offset), velocity)


@kernel
def get_hip_offset(body: LumpedModel, leg: int) -> Vector:
    front, left = LEG_SIGNS[leg]
    return front * body.hip[0], left * body.hip[1], body.hip[2]


@kernel
def compute_foot_state(
    body: LumpedModel, trunk: TrunkState, qpos: Array, qvel: Array, leg: int
) -> PointState:
    foot, jacobian = compute_forward_kinematics(
        body.foot_chain, LEG_SIGNS[leg][1], read_vector(qpos, 7 + 3 * leg)
    )
    return transform_point_to_world(
        trunk,
        add_scaled(get_hip_offset(body, leg), foot),
        multiply_matrix_vector(jacobian, read_vector(qvel, 6 + 3 * leg)),
    )


@kernel
def compute_center_of_mass(body: LumpedModel, trunk: TrunkState, qpos: Array, qvel: Array) -> PointState:
    moment, momentum = body.trunk_moment, (0.0, 0.0, 0.0)
    for leg in range(4):
        center, jacobian = compute_forward_kinematics(
            body.mass_chain, LEG_SIGNS[leg][1], read_vector(qpos, 7 + 3 * leg)
        )
        moment = add_scaled(moment, center, body.leg_mass)
        momentum = add_scaled(
            momentum, multiply_matrix_vector(jacobian, read_vector(qvel, 6 + 3 * leg)), body.leg_mass
        )
    return transform_point_to_world(
        trunk, scale_vector(moment, 1 / body.mass), scale_vector(momentum, 1 / body.mass)
    )


@kernel
def compute_leg_inverse_dynamics(
    body: LumpedModel, trunk: TrunkState, qpos: Array, qvel: Array, leg: int, acceleration: Vector
) -> tuple[Vector, Vector, Vector]:
    """Compute the inverse dynamics of an unloaded leg, for its foot's `acceleration` in the world frame.

    Returns:
        The joint torques, then the world-frame force and moment about the trunk's origin that the
        trunk applies to the leg.
    """
    side_sign, angles, rates = (
        LEG_SIGNS[leg][1],
        read_vector(qpos, 7 + 3 * leg),
        read_vector(qvel, 6 + 3 * leg),
    )
    _, jacobian = compute_forward_kinematics(body.foot_chain, side_sign, angles)
    # The velocity-product term dJ/dt · dq/dt, by a finite difference of the Jacobian.
    time_step_s = 1e-3
    _, next_jacobian = compute_forward_kinematics(
        body.foot_chain, side_sign, add_scaled(angles, rates, time_step_s)
    )
    bias_acceleration = scale_vector(
        add_scaled(
            multiply_matrix_vector(next_jacobian, rates), multiply_matrix_vector(jacobian, rates), -1.0
        ),
        1 / time_step_s,
    )
    acceleration = multiply_transpose_vector(trunk.axes, acceleration)
    joint_accelerations = clip_norm(
        solve_linear_system(jacobian, add_scaled(acceleration, bias_acceleration, -1.0)),
        MAX_JOINT_ACCELERATION,
    )

    center, center_jacobian = compute_forward_kinematics(body.mass_chain, side_sign, angles)
    weight = multiply_transpose_vector(trunk.axes, (0.0, 0.0, body.leg_mass * GRAVITY))
    torques = add_scaled(
        multiply_transpose_vector(center_jacobian, weight),
        multiply_elementwise(body.link_inertia, joint_accelerations),
    )
    torques = add_scaled(torques, multiply_transpose_vector(jacobian, acceleration), body.foot_mass)

    force = scale_vector(multiply_matrix_vector(center_jacobian, joint_accelerations), body.leg_mass)
    about_hip = (torques[0], torques[1], 0.0)
    moment = add_scaled(cross(get_hip_offset(body, leg), force), about_hip)
    moment = add_scaled(moment, cross(center, weight), -1.0)
    torques = add_scaled(
        add_scaled(torques, joint_accelerations, body.joint_armature), rates, body.joint_damping
    )
    return torques, multiply_matrix_vector(trunk.axes, force), multiply_matrix_vector(trunk.axes, moment)


@kernel
def compute_support_torques(
    body: LumpedModel, trunk: TrunkState, qpos: Array, leg: int, contact_force: Vector
) -> Vector:
    """Return the joint torques that produce the ground reaction `contact_force`, given in the world frame."""
    _, jacobian = compute_forward_kinematics(
        body.foot_chain, LEG_SIGNS[leg][1], read_vector(qpos, 7 + 3 * leg)
    )
    return scale_vector(
        multiply_transpose_vector(jacobian, multiply_transpose_vector(trunk.axes, contact_force)), -1.0
    )
