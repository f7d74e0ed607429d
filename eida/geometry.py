"""Planar poses `(x, y, yaw)` and body twists `(vx, vy, wz)`, along an array's last axis."""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ArrayOrTensor = Any  # Deployment runs without torch, so `Tensor` cannot be named here.


def get_array_module(values: ArrayOrTensor) -> ModuleType:
    """Return NumPy or torch, whichever `values` belongs to."""
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def wrap_angle(angle: Any) -> Any:
    """Wrap an angle in radians to [−π, π). Accepts floats, arrays and tensors."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def compose_poses(pose: Array, increment: Array) -> Array:
    """Return the pose reached from `pose` by `increment`, which is in the frame of `pose`."""
    cos, sin = np.cos(pose[..., 2]), np.sin(pose[..., 2])
    x = pose[..., 0] + cos * increment[..., 0] - sin * increment[..., 1]
    y = pose[..., 1] + sin * increment[..., 0] + cos * increment[..., 1]
    return np.stack([x, y, wrap_angle(pose[..., 2] + increment[..., 2])], axis=-1)


def compute_relative_pose(origin: Array, pose: Array) -> Array:
    """Return `pose` in the frame of `origin`. This is the inverse of `compose_poses`."""
    cos, sin = np.cos(origin[..., 2]), np.sin(origin[..., 2])
    dx, dy = pose[..., 0] - origin[..., 0], pose[..., 1] - origin[..., 1]
    return np.stack(
        [cos * dx + sin * dy, cos * dy - sin * dx, wrap_angle(pose[..., 2] - origin[..., 2])], axis=-1
    )


def integrate_twist(twist_body: ArrayOrTensor, duration_s: float) -> ArrayOrTensor:
    """Return the pose increment of a constant twist, in the frame of the initial pose."""
    array_module = get_array_module(twist_body)
    yaw_change = twist_body[..., 2] * duration_s
    chord_s = duration_s * array_module.sinc(yaw_change / (2 * np.pi))
    cos, sin = chord_s * array_module.cos(yaw_change / 2), chord_s * array_module.sin(yaw_change / 2)
    vx, vy = twist_body[..., 0], twist_body[..., 1]
    return array_module.stack([cos * vx - sin * vy, sin * vx + cos * vy, yaw_change], axis=-1)
