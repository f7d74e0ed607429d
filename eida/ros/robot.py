"""A ROS robot as a `LiveRobot`, with the safety checks of `calibrate`, `adapt` and `collect`."""

import logging
import math
import time
from collections import deque

import numpy as np

from eida.errors import SafetyStopError, SimulatorError
from eida.geometry import Array, compose_poses, compute_relative_pose
from eida.platforms import Platform
from eida.recordings.message_types import SCAN_MATCHING_REFERENCE
from eida.recordings.scan_matching import ScanMatcher
from eida.recordings.scans import Scan
from eida.robots.robot import Readings
from eida.ros.pose_buffer import PoseBuffer
from eida.ros.sensor_state import SensorState, build_synthetic_sensor_state
from eida.ros.step_result import CommandChannel, StepResult, StopReason
from eida.safety.collision_monitor import CollisionMonitor
from eida.safety.response_bounds import ResponseBounds
from eida.tracking.tracks import NO_TRACKS

logger = logging.getLogger(__name__)

_PAUSE_STEP_S = 0.05
_RESUME_DELAY_S = 0.5
_PAUSE_TIMEOUT_S = 3.0
# A command later than the first value invalidates the step, if the robot was driven within the second.
_MAX_LATENESS_S, _COASTING_S = 0.04, 0.45
_MAX_INTERRUPTION_COUNT, _MIN_UNINTERRUPTED_S = 10, 0.8
_MAX_REST_TWIST = np.array([0.1, 0.1, 0.2])
_POSE_HISTORY_S = 60.0
# Probes grow from a low speed in a workspace that was confirmed clear, so these bounds apply until refuted.
_ASSUMED_RESPONSE = ResponseBounds(gains=(1.2, 1.2, 1.2), deceleration=1.5, yaw_deceleration=3.0)
_ZERO = np.zeros(3)
_STOP_HINTS = {
    "sensor": "Check that sensor and the network.",
    "competing_command": "Stop that node, or release the joystick.",
    "late": "The computer is too busy, or /clock ticks at under 50 Hz.",
    "clock": "Unpause the simulator.",
    "jump": "Run it again.",
    "broken": "Check the odometry.",
}


class RosRobot:
    """One live robot. It cannot be teleported: `reset` takes its current pose as the origin.

    A step that is interrupted, as by the dead-man switch or a short sensor dropout, waits until the cause has cleared
    and is flagged. A persistent or fatal cause raises `SafetyStopError`.

    Args:
        reference: The value of `Topics.reference`.
        first_scans: From the preflight check. Empty for a robot without a lidar, which then has no obstacle stop.
        stop_distance_m: The clearance to obstacles that the robot must be able to keep.
        common_age_s: The message age common to all sensors. It may be a clock offset, and counts as dead time.
    """

    n = 1

    def __init__(
        self,
        channel: CommandChannel,
        platform: Platform,
        reference: str | None,
        first_scans: list[Scan],
        stop_distance_m: float,
        common_age_s: float = 0.0,
    ) -> None:
        self._channel, self._reference, self._stop_distance_m = channel, reference, stop_distance_m
        self.sensor_state = SensorState(platform, first_scans, _ASSUMED_RESPONSE)
        self._common_age_s = common_age_s
        self._collision_monitor = CollisionMonitor(platform, stop_distance_m)
        self._pose_buffer = PoseBuffer() if reference else self.sensor_state.odometry_filter.pose_buffer
        self._scan_matcher = ScanMatcher() if reference == SCAN_MATCHING_REFERENCE else None
        self._step_ends_s: deque[float] = deque(maxlen=2000)
        self._last_motion_s, self._uninterrupted_s, self._interruption_count = -math.inf, 0.0, 0
        self._stop_error: SafetyStopError | None = None
        # Compile every kernel while the robot is stationary.
        self._collision_monitor.update(build_synthetic_sensor_state(platform).get_safety_state())
        self._collision_monitor.compute_min_clearances(np.zeros((1, 3)))

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats on how the robot's motion was measured."""
        if self._reference is None:
            note = (
                "No ground truth: motion was measured by the odometry's pose, "
                "which cannot show a wrong wheel radius or a slipping turn."
            )
        else:
            note = f"Motion was measured by {'matching scans' if self._scan_matcher else self._reference}."
        return (note, *self.sensor_state.odometry_filter.notes)

    def reset(self, poses: Array, seed: int) -> Readings:
        self._send_command(_ZERO, _RESUME_DELAY_S / 2)  # Discard the sensor backlog.
        self._wait_until_clear(StopReason("late", "it has not started"))
        self._start_s = self.sensor_state.time_s
        self._origin, self._odometry_origin = self._estimate_current_pose(), self.sensor_state.pose
        twist = self._pose_buffer.compute_twists(
            np.array([self._pose_buffer.last_time_s - _RESUME_DELAY_S / 2]), _RESUME_DELAY_S / 2
        )
        if (np.abs(twist) > _MAX_REST_TWIST).any():
            raise SafetyStopError(
                "the robot is moving already. Stop the node that commands it, and let it come to rest."
            )
        return self._build_readings(flagged=False)

    def step(self, commands: Array, duration_s: float) -> Readings:
        if self._stop_error:
            raise self._stop_error
        try:
            return self._step_with_checks(commands[0], duration_s)
        except (SafetyStopError, SimulatorError) as error:
            self._channel.close()
            self._stop_error = SafetyStopError(str(error))
            raise self._stop_error from error

    def close(self) -> None:
        self._channel.close()

    def get_smoothed_twists(self, step_count: int) -> Array:
        """Return the body twists at the ends of the last steps, (step_count, 3), from the poses around each.

        The reported twist is not used: it may be filtered, in the wrong frame or a copy of the command.
        """
        if self._reference is None and self.sensor_state.odometry_filter.is_open_loop:
            raise SafetyStopError(
                "the odometry only echoes the command, so it cannot show how the robot moves. "
                "Give --reference: a pose topic, a tf frame, or `scans`."
            )
        return self._pose_buffer.compute_twists(
            np.array(self._step_ends_s)[len(self._step_ends_s) - step_count :]
        )

    def interpolate_poses(self, times_s: Array) -> Array:
        """Return the poses at the times of recent readings, (times, 3); NaN beyond the last measured pose."""
        times_s = times_s - self._common_age_s
        poses = self._pose_buffer.interpolate_poses(self._start_s + times_s)
        is_in_future = self._start_s + times_s > self._pose_buffer.last_time_s
        poses[is_in_future] = np.nan
        return compute_relative_pose(self._origin, poses)

    def _step_with_checks(self, command: Array, duration_s: float) -> Readings:
        if not np.isfinite(command).all():
            raise SafetyStopError(f"the command {command} is not finite.")
        self._check_obstacle_clearance(command)
        result, stop_reason = self._send_command(command, duration_s)
        self._step_ends_s.append(result.sent_s + duration_s - self._common_age_s)
        if (
            not stop_reason
            and result.late_s > _MAX_LATENESS_S
            and result.sent_s - result.late_s - self._last_motion_s < _COASTING_S
        ):
            stop_reason = StopReason("late", f"a command was sent {1000 * result.late_s:.0f} ms late")
        if command.any():
            self._last_motion_s, self._uninterrupted_s = result.time_s, self._uninterrupted_s + duration_s
        if stop_reason:
            self._count_interruption(stop_reason)
            self._wait_until_clear(stop_reason)
        else:
            for pose_buffer in (self._pose_buffer, self.sensor_state.odometry_filter.pose_buffer):
                pose_buffer.discard_before(result.time_s - _POSE_HISTORY_S)
        return self._build_readings(flagged=stop_reason is not None)

    def _send_command(self, command: Array, duration_s: float) -> tuple[StepResult, StopReason | None]:
        result = self._channel.step(command, duration_s)
        self.sensor_state.update(result, command)
        stop_reason, reference_rows = self.sensor_state.stop_reason or result.stop_reason, result.reference
        if self._scan_matcher and result.scan and self.sensor_state.odometry_filter.pose_buffer:
            match = self._scan_matcher.update(
                result.scan[1], self.sensor_state.odometry_filter.estimate_pose(result.scan[0])
            )
            reference_rows = np.array([[result.scan[0], *match.pose]])
            if not match.constrained:
                stop_reason = stop_reason or StopReason(
                    "sensor", "the scans have too little in view to be matched"
                )
        if stop_reason and stop_reason.kind == "jump":
            self._pose_buffer.discard_before(math.inf, keep=0)
        elif self._pose_buffer.append_poses(reference_rows):
            stop_reason = StopReason("jump", "the reference pose jumped")
        return result, stop_reason or (
            None if self._pose_buffer else StopReason("sensor", "no reference pose has arrived")
        )

    def _check_obstacle_clearance(self, command: Array) -> None:
        if not (command.any() and self.sensor_state.lidar):
            return
        # The response is only assumed while probing, so no obstacle is relied on to move out of the way.
        self._collision_monitor.update(
            self.sensor_state.get_safety_state()._replace(
                observed_area=None, lost_bins=None, tracks=NO_TRACKS
            )
        )
        clearance_m = self._collision_monitor.compute_min_clearances(np.zeros((1, 3)))[0]
        if clearance_m < self._stop_distance_m or self._collision_monitor.find_hazard(command):
            raise SafetyStopError(
                f"something is too close: the nearest obstacle is {max(clearance_m, 0):.2f} m away, and the robot's "
                f"braking path may violate the stop distance of {self._stop_distance_m:g} m. "
                "Clear the workspace, or narrow [workspace] corners in the platform file."
            )

    def _count_interruption(self, stop_reason: StopReason) -> None:
        previous_count = self._interruption_count if self._uninterrupted_s < _MIN_UNINTERRUPTED_S else 0
        self._interruption_count = previous_count if stop_reason.kind == "deadman" else previous_count + 1
        self._uninterrupted_s = 0.0
        if self._interruption_count >= _MAX_INTERRUPTION_COUNT:
            raise SafetyStopError(
                f"{stop_reason.reason} ({_MAX_INTERRUPTION_COUNT} interruptions in a row). "
                + _STOP_HINTS[stop_reason.kind]
            )

    def _wait_until_clear(self, initial_reason: StopReason) -> None:
        """Command zero until there has been no stop reason for `_RESUME_DELAY_S`."""
        stop_reason: StopReason | None = initial_reason
        clear_s, start_s, logged_kind = 0.0, time.monotonic(), None
        while clear_s < _RESUME_DELAY_S:
            if stop_reason and (
                stop_reason.is_fatal
                or (stop_reason.kind != "deadman" and time.monotonic() - start_s > _PAUSE_TIMEOUT_S)
            ):
                raise SafetyStopError(f"{stop_reason.reason}. {_STOP_HINTS[stop_reason.kind]}")
            if stop_reason and stop_reason.kind not in ("late", logged_kind):
                logger.warning("Stopped: %s.", stop_reason.reason)
                logged_kind = stop_reason.kind
            _, stop_reason = self._send_command(_ZERO, _PAUSE_STEP_S)
            clear_s = 0.0 if stop_reason else clear_s + _PAUSE_STEP_S
            if stop_reason and stop_reason.kind == "deadman":
                start_s = time.monotonic()

    def _estimate_current_pose(self) -> Array:
        """Return the last measured pose, extrapolated to the present by the odometry."""
        last_s = self._pose_buffer.last_time_s
        odometry_increment = compute_relative_pose(
            self.sensor_state.odometry_filter.estimate_pose(last_s), self.sensor_state.pose
        )
        return compose_poses(self._pose_buffer.interpolate_poses(np.array([last_s]))[0], odometry_increment)

    def _build_readings(self, flagged: bool) -> Readings:
        return Readings(
            self.sensor_state.time_s - self._start_s,
            self.sensor_state.twist_body[None],
            compute_relative_pose(self._odometry_origin, self.sensor_state.pose)[None],
            compute_relative_pose(self._origin, self._estimate_current_pose())[None]
            if self._reference
            else None,
            np.array([flagged]),
        )
