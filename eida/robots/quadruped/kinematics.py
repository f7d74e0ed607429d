"""Forward and inverse kinematics of a leg, in the trunk's frame translated to the hip."""

import math

from eida.compute.kernels import kernel
from eida.robots.quadruped.body import Vector
from eida.robots.quadruped.vectors import Matrix


@kernel
def compute_forward_kinematics(chain: Vector, side_sign: float, angles: Vector) -> tuple[Vector, Matrix]:
    """Return the end point of `chain` (lateral offset, thigh length, calf length) and its Jacobian.

    `side_sign` is 1 for a left leg and −1 for a right one.
    """
    lateral_offset, thigh, calf = side_sign * chain[0], chain[1], chain[2]
    cos, sin = math.cos(angles[0]), math.sin(angles[0])
    calf_x, calf_z = -calf * math.sin(angles[1] + angles[2]), -calf * math.cos(angles[1] + angles[2])
    x, z = calf_x - thigh * math.sin(angles[1]), calf_z - thigh * math.cos(angles[1])
    point = x, lateral_offset * cos - z * sin, lateral_offset * sin + z * cos
    return point, ((0.0, -point[2], point[1]), (z, x * sin, -x * cos), (calf_z, calf_x * sin, -calf_x * cos))


def solve_inverse_kinematics(chain: Vector, side_sign: float, foot: Vector) -> Vector:
    """Return the joint angles, knee pointing back, that bring the end of `chain` closest to `foot`."""
    lateral_offset, thigh, calf = side_sign * chain[0], chain[1], chain[2]
    x, y, z = foot
    drop = math.sqrt(max(y**2 + z**2 - lateral_offset**2, 0))
    cos_knee = (x**2 + drop**2 - thigh**2 - calf**2) / (2 * thigh * calf)
    knee_angle = -math.acos(min(max(cos_knee, -1), 1))
    thigh_angle = math.atan2(-x, drop) - math.atan2(
        calf * math.sin(knee_angle), thigh + calf * math.cos(knee_angle)
    )
    return math.atan2(y, -z) - math.atan2(lateral_offset, drop), thigh_angle, knee_angle
