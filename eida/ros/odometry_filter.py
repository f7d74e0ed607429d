"""The odometry's pose and body twist, with the twist checked against the pose."""

import math
from collections import deque

import numpy as np

from eida.geometry import Array, compose_poses, integrate_twist, wrap_angle
from eida.ros.pose_buffer import PoseBuffer
from eida.ros.step_result import StopReason

_WINDOW_S = 0.1
_MAX_EXTRAPOLATION_S = 0.25
_SPIKE_THRESHOLD = 4.0  # In rad/s, from the pose's yaw rate.
_MIN_ECHO_SAMPLES, _MIN_ECHO_FRACTION = 8, 0.8
_OPEN_LOOP_TOLERANCE = 0.02
# The limit on the integral of the reported twist while the pose is constant, in m or rad.
_MAX_UNCONFIRMED_MOTION = 0.3
_AXES = ("vx", "vy", "wz")


class OdometryFilter:
    """Detect a twist that is in the world frame, echoes the command or spikes, and correct it.

    Attributes:
        twist_body: The newest estimate. Echoed axes and spikes are replaced with the derivative of the pose.
        spike_count: The number of yaw rates that were replaced.
    """

    def __init__(self) -> None:
        self.pose_buffer, self.twist_body, self.spike_count = PoseBuffer(), np.zeros(3), 0
        self._commands: deque[Array] = deque([np.zeros(3)], maxlen=12)
        self._body_frame_error = self._world_frame_error = 0.0
        (
            self._moving_counts,
            self._echo_counts,
            self._reported_sums,
            self._measured_sums,
            self._unconfirmed_motion,
        ) = np.zeros((5, 3))

    @property
    def in_world_frame(self) -> bool:
        return self._body_frame_error > 0.02 + 2 * self._world_frame_error

    @property
    def echoed_axes(self) -> Array:
        """Which axes of the reported twist are copies of the command, (3,)."""
        return (self._moving_counts >= _MIN_ECHO_SAMPLES) & (
            self._echo_counts > _MIN_ECHO_FRACTION * self._moving_counts
        )

    @property
    def is_open_loop(self) -> bool:
        """Whether, on some axis, the pose is also only the integral of the command."""
        agrees = (
            np.abs(self._measured_sums - self._reported_sums) < _OPEN_LOOP_TOLERANCE * self._reported_sums
        )
        return bool((self.echoed_axes & agrees).any())

    @property
    def notes(self) -> tuple[str, ...]:
        echoed_names = ", ".join(
            axis for axis, is_echoed in zip(_AXES, self.echoed_axes, strict=True) if is_echoed
        )
        conditions = {
            "The odometry's twist is in the world frame, and was converted.": self.in_world_frame,
            f"The odometry's {echoed_names} only echoes the command, so the pose's was used.": echoed_names,
            f"{self.spike_count} yaw-rate spikes were replaced by the pose's yaw rate.": self.spike_count,
        }
        return tuple(note for note, applies in conditions.items() if applies)

    def update(self, rows: Array, command: Array) -> StopReason | None:
        """Process the rows of `StepResult.odometry` that arrived during `command`, and return any fatal stop reason."""
        self._commands.append(command)
        if not len(rows):
            return None
        previous_s = self.pose_buffer.last_time_s if self.pose_buffer else rows[0, 0]
        if self.pose_buffer.append_poses(rows):
            return StopReason("jump", "the odometry's pose jumped")
        time_s, yaw, reported = rows[-1, 0], rows[-1, 3], rows[-1, 4:]
        measured = self.pose_buffer.compute_twists(np.array([time_s - _WINDOW_S / 2]), _WINDOW_S / 2)[0]
        (vx, vy, wz), cos, sin = reported.tolist(), math.cos(yaw), math.sin(yaw)
        rotated = np.array([cos * vx + sin * vy, cos * vy - sin * vx, wz])
        self._body_frame_error += math.dist(reported[:2], measured[:2]) ** 2
        self._world_frame_error += math.dist(rotated[:2], measured[:2]) ** 2
        self._count_echoes(reported, previous_s, time_s)
        twist = np.where(self.echoed_axes, measured, rotated if self.in_world_frame else reported)
        if abs(twist[2] - measured[2]) > _SPIKE_THRESHOLD:
            twist[2], self.spike_count = measured[2], self.spike_count + 1
        self.twist_body = twist
        motion = self._unconfirmed_motion + twist * min(time_s - previous_s, _WINDOW_S)
        self._unconfirmed_motion = np.zeros(3) if measured.any() else 0.98 * motion
        if np.abs(self._unconfirmed_motion).max() > _MAX_UNCONFIRMED_MOTION:
            return StopReason("broken", "the odometry's twist shows motion, but its pose is constant")
        return None

    def estimate_pose(self, time_s: float) -> Array:
        """Return the pose at `time_s`, extrapolated with the twist if the newest pose is older."""
        ahead_s = min(time_s - self.pose_buffer.last_time_s, _MAX_EXTRAPOLATION_S)
        x, y, yaw = self.pose_buffer.interpolate_poses(np.array([time_s]))[0].tolist()
        pose = np.array([x, y, wrap_angle(yaw)])
        return compose_poses(pose, integrate_twist(self.twist_body, ahead_s)) if ahead_s > 0 else pose

    def _count_echoes(self, reported: Array, previous_s: float, time_s: float) -> None:
        commands = np.array(self._commands)
        is_moving = (commands[-2:] != 0).all(axis=0) & (reported != 0)
        self._moving_counts += is_moving
        is_copy = np.abs(reported - commands) <= 1e-6 * np.abs(commands)
        self._echo_counts += is_moving & is_copy.any(axis=0)
        # A pose that integrates the twist matches it exactly while the command is constant.
        is_steady = is_moving & is_copy[-3:].all(axis=0)
        if time_s > previous_s and is_steady.any():
            half_s = (time_s - previous_s) / 2
            self._measured_sums += is_steady * np.abs(
                self.pose_buffer.compute_twists(np.array([previous_s + half_s]), half_s)[0]
            )
            self._reported_sums += is_steady * np.abs(reported)
