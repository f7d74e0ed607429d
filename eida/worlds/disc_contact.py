"""Contacts between a robot's footprint and moving discs, and whether the robot is at fault."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel, portable
from eida.geometry import Array
from eida.worlds.collision import CollisionShape, compute_disc_clearance

AT_FAULT_SPEED = 0.05


class DiscContact(NamedTuple):
    """The robot's state when it first touches a moving disc, before any contact force acts.

    Attributes:
        time_s: The time since the reset.
        pose: `(x, y, yaw)` in the world frame.
        velocity: The rate of change of `pose`, in m/s and rad/s.
    """

    time_s: float
    pose: Array
    velocity: Array


@kernel
def compute_disc_clearances(shape: CollisionShape, poses: Array, discs: Array) -> Array:
    """Return the clearances in metres, (time_count, disc_count), with infinity for an absent disc.

    Args:
        poses: (time_count, 3).
        discs: `x, y, radius`, (time_count, disc_count, 3), with NaN for an absent disc.
    """
    clearances = np.full(discs.shape[:2], np.inf)
    for step in range(discs.shape[0]):
        for index in range(discs.shape[1]):
            x, y, radius = discs[step, index]
            if not math.isnan(x):
                clearances[step, index] = compute_disc_clearance(shape, poses[step], x, y, radius)
    return clearances


@portable
def compute_footprint_normal(shape: CollisionShape, pose: Array, x: float, y: float) -> tuple[float, float]:
    """Return the world-frame unit vector toward `x, y` from the footprint's nearest point, or from its centre."""
    cos, sin, dx, dy = math.cos(pose[2]), math.sin(pose[2]), x - pose[0], y - pose[1]
    forward, left = cos * dx + sin * dy - shape.center_x, cos * dy - sin * dx
    if abs(forward) > shape.half_length or abs(left) > shape.half_width:
        forward = math.copysign(max(abs(forward) - shape.half_length, 0.0), forward)
        left = math.copysign(max(abs(left) - shape.half_width, 0.0), left)
    length = max(math.hypot(forward, left), 1e-12)
    return (cos * forward - sin * left) / length, (sin * forward + cos * left) / length


def is_robot_at_fault(shape: CollisionShape, contact: DiscContact, discs: Array, is_standing: Array) -> bool:
    """Return whether the nearest disc is standing, or the robot's touching point moves toward it.

    Args:
        discs: `x, y, radius` at the time of `contact`, (disc_count, 3), with NaN for an absent disc.
        is_standing: Whether each disc never moves, (disc_count,).
    """
    nearest = compute_disc_clearances(shape, contact.pose[None], discs[None]).argmin()
    normal_x, normal_y = compute_footprint_normal(shape, contact.pose, *discs[nearest, :2])
    # All points on the normal's line have the same velocity along it, so the disc's centre serves as the lever arm.
    (dx, dy), (vx, vy, yaw_rate) = discs[nearest, :2] - contact.pose[:2], contact.velocity
    approach_speed = (vx - yaw_rate * dy) * normal_x + (vy + yaw_rate * dx) * normal_y
    return bool(is_standing[nearest] or approach_speed > AT_FAULT_SPEED)
