"""The estimated state of a live robot and its surroundings at the end of each step."""

import math
from collections import deque
from functools import partial

import numpy as np

from eida.geometry import Array
from eida.platforms import Platform
from eida.recordings.scans import Scan
from eida.ros.lidar import LidarState
from eida.ros.odometry_filter import OdometryFilter
from eida.ros.step_result import StepResult, StopReason
from eida.safety.collision_monitor import SafetyState
from eida.safety.response_bounds import ResponseBounds
from eida.safety.response_grid import SAMPLE_S
from eida.safety.stopping_predictor import StoppingPredictor

# A scan waits for odometry that reaches this near to its end, as an extrapolated pose would misplace it permanently.
_MAX_SCAN_LEAD_S = 0.03
_MAX_WAITING_SCAN_COUNT = 100
_MAX_SAMPLE_BACKLOG = 30


class SensorState:
    """Fuse each step's odometry and scan, and estimate the robot's response to commands.

    Args:
        first_scans: Scans from before the robot moves; empty for a robot without a lidar.
        calibration: Bounds on the robot's response, which are checked against its motion.
        applies_commands: False in shadow mode, where the robot's motion is unrelated to the commands.

    Attributes:
        lidar: None for a robot without one.
        pose: The odometry's pose at `time_s`.
        stop_reason: Why the robot had to stop in the last step, or must now. The state is valid only if it is None.
    """

    def __init__(
        self,
        platform: Platform,
        first_scans: list[Scan],
        calibration: ResponseBounds | None = None,
        applies_commands: bool = True,
    ) -> None:
        self.odometry_filter, self._applies_commands = OdometryFilter(), applies_commands
        self.lidar = LidarState(platform, first_scans) if first_scans else None
        self.predictor = StoppingPredictor(platform, calibration or ResponseBounds())
        self.time_s, self.pose = 0.0, np.zeros(3)
        self.stop_reason: StopReason | None = None
        self._waiting_scans: deque[tuple[float, Scan]] = deque(maxlen=_MAX_WAITING_SCAN_COUNT)
        self._sampled_s = math.nan

    @property
    def twist_body(self) -> Array:
        return self.odometry_filter.twist_body

    def get_safety_state(self) -> SafetyState:
        """Return the input of a `CollisionMonitor`. It is valid while `stop_reason` is None."""
        lidar, pose = self.lidar, self.odometry_filter.pose_buffer.last_pose
        # Some drivers reverse the order of the beams, so a beam's time is known only to within the sweep.
        sweep_duration_s = lidar.scan.sweep_duration_s if lidar and lidar.scan else 0.0
        predict_travel = partial(self.predictor.predict_travel, self.time_s, extra_delay_s=sweep_duration_s)
        if lidar is None:
            return SafetyState(pose, np.empty((0, 2)), predict_travel)
        return SafetyState(
            pose,
            lidar.get_obstacle_points(pose),
            predict_travel,
            lidar.observed_space.area,
            lidar.lost_bins,
            lidar.tracker.predict_tracks(self.odometry_filter.pose_buffer.last_time_s),
            lidar.find_tracked_points(),
            self.predictor.estimate_motion(self.time_s),
        )

    def update(self, result: StepResult, command: Array) -> None:
        """Process the result of a step that executed `command`."""
        self.time_s = result.time_s
        if math.isfinite(result.sent_s):
            self.predictor.record_command(
                result.sent_s, command, was_interrupted=result.stop_reason is not None
            )
        if result.stop_reason and result.stop_reason.kind == "jump":
            self.odometry_filter.pose_buffer.discard_before(np.inf, keep=0)
            self.stop_reason = result.stop_reason
        else:
            self.stop_reason = self.odometry_filter.update(result.odometry, command) or result.stop_reason
        if self.stop_reason and self.stop_reason.kind == "late":
            self.stop_reason = None  # The data is valid, and `result` reports the lateness.
        if self.stop_reason and self.stop_reason.kind == "jump":
            self._sampled_s = math.nan
            self._waiting_scans.clear()
            if self.lidar:
                self.lidar.clear_history()
        elif result.scan:
            self._waiting_scans.append(result.scan)
        if not self.odometry_filter.pose_buffer:
            self.stop_reason = self.stop_reason or StopReason("sensor", "no odometry has arrived")
            return
        self.pose = self.odometry_filter.estimate_pose(result.time_s)
        self._measure_response()
        if self.lidar:
            self._process_scans(self.lidar)
            if reason := self.lidar.describe_blindness():
                self.stop_reason = self.stop_reason or StopReason("sensor", reason)

    def _measure_response(self) -> None:
        """Give the predictor twists from the poses, as a reported twist may be filtered or noisy."""
        pose_buffer = self.odometry_filter.pose_buffer
        last_s = pose_buffer.last_time_s
        if not 0 <= last_s - self._sampled_s + 1e-6 <= _MAX_SAMPLE_BACKLOG * SAMPLE_S:
            self._sampled_s = last_s
        sample_count = int((last_s - self._sampled_s) / SAMPLE_S + 1e-6)
        end_times_s = self._sampled_s + SAMPLE_S * np.arange(1, sample_count + 1)
        self._sampled_s += SAMPLE_S * sample_count
        twists = pose_buffer.compute_twists(np.append(end_times_s, last_s) - SAMPLE_S / 2, SAMPLE_S / 2)
        if self._applies_commands:
            self.predictor.add_samples(end_times_s, twists[:-1])
        self.predictor.set_twist(last_s, twists[-1])

    def _process_scans(self, lidar: LidarState) -> None:
        pose_buffer = self.odometry_filter.pose_buffer
        while self._waiting_scans:
            time_s, scan = self._waiting_scans[0]
            times_s = time_s + scan.sweep_duration_s * np.array([-0.5, 0, 0.5])
            if times_s[-1] > pose_buffer.last_time_s + _MAX_SCAN_LEAD_S:
                return
            self._waiting_scans.popleft()
            lidar.update(scan, pose_buffer.extrapolate_poses(times_s), time_s)


def build_synthetic_sensor_state(platform: Platform) -> SensorState:
    """Return the state of a stationary robot among obstacles, for compiling the kernels before any motion."""
    scan = Scan(np.full(360, 2 * platform.footprint.outer_radius + 1), -math.pi, math.tau / 360, 0.0, 100.0)
    sensor_state = SensorState(platform, [scan])
    for time_s in (0.0, SAMPLE_S, 2 * SAMPLE_S):
        odometry = np.array([[time_s, *np.zeros(6)]])
        sensor_state.update(
            StepResult(time_s, time_s, 0.0, odometry, np.empty((0, 4)), (time_s, scan)), np.full(3, 0.01)
        )
    return sensor_state
