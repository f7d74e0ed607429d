"""Keep a live robot that follows arbitrary commands within its workspace."""

import numpy as np

from eida.errors import SafetyStopError
from eida.geometry import Array, compose_poses, compute_relative_pose
from eida.ros.sensor_state import SensorState
from eida.safety.collision_monitor import CollisionMonitor, SafetyState
from eida.safety.geofence import LEFT_WORKSPACE_MESSAGE, Geofence

_RECENTERING_S = 3.0
_BLOCKED_SPEED_FRACTION = 0.3
_BOUNDARY_OFFSETS_M = np.arange(-5, 5, 0.05)[:, None]


class WorkspaceLimiter:
    """Presents the geofence's sides to the collision monitor as obstacles, and recentres a robot that it blocks.

    Args:
        period_s: The time between calls of `limit_command`.
    """

    def __init__(self, geofence: Geofence, collision_monitor: CollisionMonitor, period_s: float) -> None:
        self._geofence, self._collision_monitor = geofence, collision_monitor
        self._period_s, self._recentering_s = period_s, 0.0

    def limit_command(self, command: Array, scale: float, pose: Array, sensors: SensorState) -> Array:
        """Return a safe replacement for `scale * command`, (3,). `pose` is in the workspace frame."""
        if self._geofence.compute_clearance(pose.tolist()) < 0:
            raise SafetyStopError(LEFT_WORKSPACE_MESSAGE)
        recentering = (
            self._geofence.compute_recentering_command(pose.tolist()) if self._recentering_s > 0 else None
        )
        self._recentering_s = 0.0 if recentering is None else self._recentering_s - self._period_s
        requested = scale * (command if recentering is None else recentering)
        state = sensors.get_safety_state()
        boundary = self._sample_boundary(compose_poses(pose, compute_relative_pose(sensors.pose, state.pose)))
        self._collision_monitor.update(
            SafetyState(state.pose, np.vstack([state.points_body, boundary]), state.predict_travel)
        )
        limited, _ = self._collision_monitor.limit_command(requested)
        if recentering is None and np.hypot(*limited[:2]) < _BLOCKED_SPEED_FRACTION * np.hypot(
            *requested[:2]
        ):
            self._recentering_s = _RECENTERING_S
        return limited

    def _sample_boundary(self, pose: Array) -> Array:
        """Return points on the part of each side that is near `pose`, (points, 2), in the frame of `pose`."""
        normals, offsets = np.split(self._geofence.half_planes[:, None], [2], axis=-1)
        projections = pose[:2] + normals * (offsets - normals @ pose[:2, None])
        points = (projections + _BOUNDARY_OFFSETS_M * normals[..., ::-1] * (1, -1)).reshape(-1, 2)
        return compute_relative_pose(pose, np.column_stack([points, np.zeros(len(points))]))[:, :2]
