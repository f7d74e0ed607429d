"""Clearance between the robot's footprint and the boundary of its workspace."""

import math
from collections.abc import Sequence

import numpy as np

from eida.compute.kernels import finite_kernel
from eida.geometry import Array, compute_relative_pose
from eida.platforms import Platform

LEFT_WORKSPACE_MESSAGE = "the robot left the workspace. Bring it back, and increase [workspace] margin."
# Of the velocity limits: above most dead zones, and below the threshold of most vendor brakes.
_RECENTERING_FRACTION = 0.7


class Geofence:
    """The platform's workspace. Poses are `(x, y, yaw)` in the workspace frame, whose origin is the start pose.

    Attributes:
        half_planes: The outward normal and the offset of each side, (side_count, 3).
        center: The workspace's centre as a pose, (3,).
        margin_m: The clearance that planned motion must keep.
    """

    def __init__(self, platform: Platform) -> None:
        footprint = platform.footprint
        self.half_planes = platform.workspace.half_planes
        self.center = np.array([*np.mean(platform.workspace.corners, axis=0), 0])
        self.margin_m = platform.workspace.margin
        self._velocity_limits = platform.velocity_limits
        self._rectangle = np.array([footprint.center_x, footprint.length / 2, footprint.width / 2])
        free_radius_m = (
            self.half_planes[:, 2] - self.half_planes[:, :2] @ self.center[:2]
        ).min() - self.margin_m
        self._center_tolerance_m = float(np.clip((free_radius_m - footprint.outer_radius) / 2, 0.1, 0.75))

    def compute_clearance(self, pose: Sequence[float]) -> float:
        """Return the distance from the footprint to the nearest side, in m; negative outside the workspace."""
        x, y, yaw = pose
        return _compute_clearance(self.half_planes, self._rectangle, x, y, math.cos(yaw), math.sin(yaw))

    def compute_min_clearance(self, positions: Array, headings: Array) -> Array:
        """Return the minimum clearance along each path, (...), in m.

        Args:
            positions: `x + 1j * y`, (..., step_count), in m.
            headings: `exp(1j * yaw)`, (..., step_count).
        """
        paths = (np.asarray(array, complex).reshape(-1, array.shape[-1]) for array in (positions, headings))
        return _compute_min_clearances(self.half_planes, self._rectangle, *paths).reshape(
            positions.shape[:-1]
        )

    def compute_recentering_command(self, pose: Sequence[float]) -> Array | None:
        """Return a proportional command toward the centre, (3,), or None if the robot is there."""
        ahead, left, _ = compute_relative_pose(np.array(pose), self.center)
        if math.hypot(ahead, left) < self._center_tolerance_m:
            return None
        limits = _RECENTERING_FRACTION * self._velocity_limits
        if limits[1] > 0:
            command = 2 * np.array([ahead, left, 0])
            return command / max(1, np.linalg.norm(command[:2] / limits[:2]))
        # Drive forward or in reverse, whichever has the smaller heading error.
        heading_error = math.atan2(left * math.copysign(1, ahead), abs(ahead))
        return np.clip([ahead * math.cos(heading_error) ** 4, 0, 2 * heading_error], -limits, limits)


@finite_kernel
def _compute_clearance(
    half_planes: Array, rectangle: Array, x: float, y: float, cos: float, sin: float
) -> float:
    clearance = 1e9
    for side in range(len(half_planes)):
        normal_x, normal_y = half_planes[side, 0], half_planes[side, 1]
        along, across = normal_x * cos + normal_y * sin, normal_y * cos - normal_x * sin
        extent = rectangle[0] * along + rectangle[1] * abs(along) + rectangle[2] * abs(across)
        clearance = min(clearance, half_planes[side, 2] - normal_x * x - normal_y * y - extent)
    return clearance


@finite_kernel
def _compute_min_clearances(half_planes: Array, rectangle: Array, positions: Array, headings: Array) -> Array:
    minima = np.full(len(positions), 1e9)
    for path, step in np.ndindex(positions.shape):
        position, heading = complex(positions[path, step]), complex(headings[path, step])
        minima[path] = min(
            minima[path],
            _compute_clearance(
                half_planes, rectangle, position.real, position.imag, heading.real, heading.imag
            ),
        )
    return minima
