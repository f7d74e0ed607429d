"""The lumped-parameter model of a body that the trot plans with."""

import math
from typing import NamedTuple

import numpy as np

from eida.robots.quadruped.body import QuadrupedBody, TrotTuning, Vector
from eida.robots.quadruped.kinematics import compute_forward_kinematics, solve_inverse_kinematics


class LumpedModel(NamedTuple):
    """A rigid trunk, and legs that each are three inertias and a point mass at the foot.

    Attributes:
        inertia: Of the whole standing robot, about the trunk's axes.
        hip: The front-left hip, in the trunk's frame.
        foot_chain: The chain, as `compute_forward_kinematics` takes it, that ends at the foot's centre.
        mass_chain: The chain that ends at the leg's centre of mass.
        link_inertia: About each joint, excluding the foot's mass and the motor's armature.
        reach: From a hip to its foot, at the knee's maximum extension.
    """

    mass: float
    inertia: Vector
    trunk_moment: Vector
    hip: Vector
    foot_chain: Vector
    mass_chain: Vector
    leg_mass: float
    link_inertia: Vector
    joint_armature: float
    foot_mass: float
    foot_radius: float
    joint_damping: float
    reach: float
    trot: TrotTuning


def build_lumped_model(body: QuadrupedBody) -> LumpedModel:
    hip, thigh, calf = body.segments
    lateral_offset, thigh_length, calf_length = body.leg_chain
    leg_mass = hip.mass + thigh.mass + calf.mass
    mass_chain = (
        (
            hip.mass * hip.center[1]
            + thigh.mass * (lateral_offset + thigh.center[1])
            + calf.mass * lateral_offset
        )
        / leg_mass,
        (calf.mass * thigh_length - thigh.mass * thigh.center[2]) / leg_mass,
        -calf.mass * calf.center[2] / leg_mass,
    )
    standing_angles = solve_inverse_kinematics(
        body.leg_chain, 1.0, (0.0, lateral_offset, body.foot_radius - body.trot.height)
    )
    squared_offsets = np.add(hip.offset, compute_forward_kinematics(mass_chain, 1.0, standing_angles)[0]) ** 2
    inertia = body.trunk.inertia + 4 * (leg_mass * (squared_offsets.sum() - squared_offsets) + thigh.inertia)

    # The foot's point mass represents the calf's inertia about the knee; the calf's remaining mass is at the knee.
    foot_mass = (calf.inertia[1] + calf.mass * calf.center[2] ** 2) / calf_length**2
    pitch_inertia = (
        thigh.inertia[1] + thigh.mass * thigh.center[2] ** 2 + (calf.mass - foot_mass) * thigh_length**2
    )
    abduction_inertia = (
        hip.inertia[0] + pitch_inertia / 2 + thigh.mass * (lateral_offset + thigh.center[1]) ** 2
    )
    return LumpedModel(
        mass=body.trunk.mass + 4 * leg_mass,
        inertia=tuple(inertia.tolist()),
        trunk_moment=tuple(np.multiply(body.trunk.mass, body.trunk.center).tolist()),
        hip=hip.offset,
        foot_chain=body.leg_chain,
        mass_chain=mass_chain,
        leg_mass=leg_mass,
        link_inertia=(abduction_inertia, pitch_inertia, 0.0),
        joint_armature=body.joint_armature,
        foot_mass=foot_mass,
        reach=math.dist(
            (0, 0, 0), compute_forward_kinematics(body.leg_chain, 1.0, (0.0, 0.0, calf.range[1]))[0]
        ),
        foot_radius=body.foot_radius,
        joint_damping=body.joint_damping,
        trot=body.trot,
    )
