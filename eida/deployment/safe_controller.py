"""The controller of `eida drive` for any middleware: scans, odometry and a goal or path in, a safe twist out."""

import math
import reprlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eida.calibration.result import Calibration
from eida.deployment.control_loop import ControlLoop, warm_up_controller
from eida.deployment.defaults import GOAL_TOLERANCE_M, SPEED_CAP, STOP_DISTANCE_M
from eida.deployment.goal_controller import GoalController
from eida.deployment.path_tracker import PathTracker
from eida.errors import EidaError
from eida.geometry import Array, compose_poses
from eida.navigation.navigator import Navigator
from eida.navigation.observation import ObservationSettings
from eida.platforms import Platform, load_platform
from eida.policy.exported import ExportedPolicy
from eida.recordings.scans import LidarMount, Scan
from eida.ros.config import SENSOR_TIMEOUT_S
from eida.ros.node.clock import ManualClock, NodeClock
from eida.ros.node.sensors import SensorBuffer
from eida.ros.preflight import PREFLIGHT_MESSAGE_COUNT, check_rate, estimate_rate_hz
from eida.ros.sensor_state import SensorState
from eida.ros.step_result import ResolvedGoal, StepResult, decode_step_result
from eida.safety.response_bounds import ResponseBounds
from eida.safety.stopping_predictor import MAX_OVERRUN_S
from eida.worlds.grid import OccupancyGrid

if TYPE_CHECKING:
    from eida.policy.policy import Policy

# Many drivers are off by one beam in `angle_max`.
_ANGLE_MAX_TOLERANCE_BEAMS = 2
_SOURCES = {"odometry": "add_odometry", "scan": "add_scan"}


class LaserScan(NamedTuple):
    """One sweep of a planar lidar, with the fields of `sensor_msgs/LaserScan`. Any number of beams works.

    Attributes:
        stamp_s: The time of the first beam in s. With 0, the time of arrival is used.
        ranges: Distances in m, (beam_count,). As in REP 117, +inf is no return, -inf is too close to measure,
            and NaN, 0 and values outside `range_min` to `range_max` are no reading.
        angle_min: The direction of the first beam in the lidar's frame, in rad, counter-clockwise from its x axis.
        angle_increment: The angle from one beam to the next in rad; negative for a clockwise sweep.
        range_min: The shortest valid range in m.
        range_max: The longest valid range in m.
        time_increment: The time from one beam to the next in s, or 0 if unknown.
        angle_max: The direction of the last beam in rad. If given, it is checked against the number of beams.
    """

    stamp_s: float
    ranges: ArrayLike
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    time_increment: float = 0.0
    angle_max: float | None = None


class ControlOutput(NamedTuple):
    """The result of one control period.

    Attributes:
        twist: The body twist `(vx, vy, wz)` in m/s and rad/s to command until the next period, (3,). It is zero
            unless `state` is "driving".
        state: "idle" without a goal; "driving"; "stopped" while the goal is kept but motion is not safe; "arrived"
            or "aborted" from the end of a goal until the next one is set.
        reason: Why the state is "stopped" or "aborted", otherwise None.
    """

    twist: Array
    state: Literal["idle", "driving", "stopped", "arrived", "aborted"]
    reason: str | None = None


class SafeController:
    """Drive to a goal or along a path with the safety layer of `eida drive`, without ROS.

    Pass each message to `add_odometry` or `add_scan` as it arrives, and send the twist of `compute_command` to the
    robot once per `period_s`. The methods may be called from different threads. Timestamp handling, the collision
    monitor and the recovery behaviour are those of `eida drive`. The robot's driver still needs a command timeout,
    because the controller cannot stop a robot once it is no longer called.

    Args:
        policy: "shipped", the path of an exported policy or of a training directory (neither needs torch), a policy
            object, or any `Navigator`.
        platform: A platform, its name or its file. A `Navigator` needs one; a policy has its own.
        speed_limit: The limit on the robot's speed in m/s.
        stop_distance_m: The clearance that the footprint keeps from obstacles.
        goal_tolerance_m: The distance within which a goal is reached.
        calibration: The output directory of `eida calibrate` or `eida adapt`, a `Calibration`, or
            `ResponseBounds`. The default is the policy's own. Without any, the worst case is assumed until the
            robot's response has been observed.
        lidar_mount: The lidar's `(x, y, yaw)` in the body frame in m and rad, or a `LidarMount`, which can also be
            upside down. The default is the platform's.
        sensor_timeout_s: The robot stops when no new scan or odometry has arrived for this long.
        prior_map: The path of a map_server YAML file, or an `OccupancyGrid`, to plan routes in. It implies
            `use_localizer`. Without one, the controller builds a map from the scans.
        clear_prior_map: Whether routes may cross the prior map's obstacles that the lidar sees through, such as a
            door that has been opened. Never enable it if the map marks glass, stairs or keep-out zones.
        use_localizer: Whether goals and paths are in the map frame instead of the odometry frame. Pass the
            localizer's output to `add_localization`.
        localizer_timeout_s: The robot stops when no localization has arrived for this long.
        clock: A function that returns the current time in s. The default is the system clock. Stamps may be on
            another clock, whose offset is estimated.
        preflight: Whether to compile the kernels now, which takes a few minutes the first time, and to check the
            rate and the field of view of the first five scans before moving. Disable it only in simulation.

    Attributes:
        platform: The robot's description.
        period_s: The interval at which `compute_command` must be called.

    Raises:
        EidaError: If an argument is invalid, or the policy, platform, calibration or map cannot be loaded.
    """

    def __init__(
        self,
        policy: str | Path | Policy | ExportedPolicy | Navigator,
        platform: str | Path | Platform | None = None,
        *,
        speed_limit: float = SPEED_CAP,
        stop_distance_m: float = STOP_DISTANCE_M,
        goal_tolerance_m: float = GOAL_TOLERANCE_M,
        calibration: str | Path | Calibration | ResponseBounds | None = None,
        lidar_mount: Sequence[float] | Array | LidarMount | None = None,
        sensor_timeout_s: float = SENSOR_TIMEOUT_S,
        prior_map: str | Path | OccupancyGrid | None = None,
        clear_prior_map: bool = False,
        use_localizer: bool = False,
        localizer_timeout_s: float = 2.0,
        clock: Callable[[], float] | None = None,
        preflight: bool = True,
    ) -> None:
        speed_limit = _validate_number("speed_limit", speed_limit, 0.05, 20)
        policy = ExportedPolicy.load(policy) if isinstance(policy, str | Path) else policy
        navigator, self.platform, self._sector_count = _resolve_navigator(policy, platform, speed_limit)
        self.period_s, lidar = navigator.period_s, self.platform.lidar
        if isinstance(calibration, str | Path):
            calibration = Calibration.load(Path(calibration), summary_only=True)
        if isinstance(calibration, Calibration):
            calibration = calibration.compute_response_bounds(self.platform)
        self._calibration = calibration or getattr(policy, "calibration", None)
        if not isinstance(self._calibration, ResponseBounds | None):
            raise _build_input_error(
                "calibration", calibration, "a directory, a Calibration or ResponseBounds"
            )
        if not isinstance(lidar_mount, LidarMount):
            pose = (lidar.x, lidar.y, lidar.yaw) if lidar_mount is None else lidar_mount
            lidar_mount = LidarMount(*_validate_array("lidar_mount", pose, "(x, y, yaw)", (3,)).tolist())
        self._mount, self._preflight, self._read_clock = lidar_mount, preflight, clock
        self._sensor_timeout_s = _validate_number("sensor_timeout_s", sensor_timeout_s, 0.05, 2)
        self._clock = ManualClock(-math.inf) if clock else NodeClock(simulated=False)
        self._sensors = SensorBuffer(float, self._clock, _SOURCES, self._sensor_timeout_s)
        if isinstance(prior_map, str | Path):
            from eida.worlds.map_file import load_map  # Only a map file needs the image and YAML libraries.

            prior_map = load_map(prior_map)
        if not isinstance(prior_map, OccupancyGrid | None):
            raise _build_input_error("prior_map", prior_map, "a map_server YAML file or an OccupancyGrid")
        self._uses_localizer, self._localized_s = use_localizer or prior_map is not None, -math.inf
        self._localizer_timeout_s = _validate_number("localizer_timeout_s", localizer_timeout_s, 0.05, 60)
        self._goal_controller = GoalController(
            self.platform,
            navigator,
            speed_limit,
            _validate_number("stop_distance_m", stop_distance_m, 0, 2),
            _validate_number("goal_tolerance_m", goal_tolerance_m, 0.05, 10),
            prior_map=prior_map,
            clear_prior_map=clear_prior_map,
        )
        self._first_scans: deque[tuple[float, Scan]] = deque(
            maxlen=PREFLIGHT_MESSAGE_COUNT if preflight else 1
        )
        self._loop: ControlLoop | None = None
        self._lock = threading.Lock()
        self._odometry_pose: Array | None = None
        self._sent_s, self._jump_count, self._goal_id = math.nan, 0, 0
        self.cancel_goal()
        if preflight:
            warm_up_controller(self._goal_controller)

    def add_odometry(self, stamp_s: float, pose: ArrayLike, twist: ArrayLike) -> None:
        """Add an odometry message that has just arrived.

        Args:
            stamp_s: The time of the measurement in s. With 0, the time of arrival is used.
            pose: `(x, y, yaw)` in the odometry frame, in m and rad.
            twist: `(vx, vy, wz)` in the body frame, in m/s and rad/s.

        Raises:
            EidaError: If a value is not finite or has the wrong shape. The message is then ignored.
        """
        x, y, yaw = _validate_array("pose", pose, "(x, y, yaw)", (3,)).tolist()
        vx, vy, wz = _validate_array("twist", twist, "(vx, vy, wz)", (3,)).tolist()
        transform = (x, y, 0.0, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
        with self._lock:
            self._update_clock()
            self._sensors.add_odometry(_validate_number("stamp_s", stamp_s), transform, (vx, vy, wz))
            self._odometry_pose = np.array([x, y, yaw])

    def add_scan(self, scan: LaserScan) -> None:
        """Add a scan that has just arrived. Only the newest scan of each period is used.

        Args:
            scan: The scan. It is copied, so its `ranges` may be reused.

        Raises:
            EidaError: If a field other than `ranges` is not finite, or the fields contradict each other. The
                scan is then ignored.
        """
        message = _convert_scan(scan)
        with self._lock:
            self._update_clock()
            self._sensors.on_scan(message)

    def add_localization(self, odometry_in_map: ArrayLike) -> None:
        """Add the localizer's output that has just arrived.

        Args:
            odometry_in_map: The pose `(x, y, yaw)` of the odometry frame in the map frame, in m and rad. In ROS this
                is the transform from `map` to `odom`.

        Raises:
            EidaError: If the pose is not finite or has the wrong shape, or if the controller has neither
                `prior_map` nor `use_localizer`. The message is then ignored.
        """
        if not self._uses_localizer:
            raise EidaError("add_localization needs a SafeController with prior_map or use_localizer=True.")
        pose = _validate_array("odometry_in_map", odometry_in_map, "(x, y, yaw)", (3,))
        with self._lock:
            self._goal_controller.odometry_in_map, self._localized_s = pose, self._update_clock()

    def set_goal(self, goal: ArrayLike) -> None:
        """Replace the current goal or path with a goal.

        Args:
            goal: `(x, y)`, or `(x, y, yaw)` for a final heading, in m and rad. It is in the map frame with a
                localizer, and otherwise in the odometry frame.

        Raises:
            EidaError: If `goal` is not finite or has the wrong shape. The current goal is then kept.
        """
        self.set_path(_validate_array("goal", goal, "(x, y) or (x, y, yaw)", (2,), (3,))[None])

    def set_path(self, path: ArrayLike, lookahead_m: float = 2.0) -> None:
        """Replace the current goal or path with a path, which is followed from its first pose to its last.

        The navigator drives toward a point that moves along the path, so it avoids obstacles on the path, and cuts
        corners and loops that are smaller than `lookahead_m`.

        Args:
            path: Rows of `(x, y)` or `(x, y, yaw)` in the frame of `set_goal`, at any spacing. Only the last yaw
                is used.
            lookahead_m: How far from the robot that point is kept.

        Raises:
            EidaError: If `path` is empty, is not finite or has the wrong shape. The current goal is then kept.
        """
        poses = _validate_array("path", path, "rows of (x, y) or (x, y, yaw)", (None, 2), (None, 3))
        tracker = PathTracker(poses, _validate_number("lookahead_m", lookahead_m, 0.5, 10))
        with self._lock:
            self._tracker: PathTracker | None = tracker
            self._goal_id += 1

    def cancel_goal(self) -> None:
        """Drop the current goal or path, so that the next command is zero and the state is "idle"."""
        with self._lock:
            self._tracker, self._final_output = None, ControlOutput(np.zeros(3), "idle")

    def compute_command(self) -> ControlOutput:
        """Return the twist to command now, and the state. Call it once per `period_s`, also without a goal.

        The twist is zero until the first scans and odometry have arrived, while either or the localization is
        missing or too old, and when this call is more than 0.1 s late. After 2 s of that during a goal, or when the
        clock or the odometry jumps, the goal is aborted. So is a goal toward which the robot makes no progress, or to
        which the prior map has no route.

        Returns:
            The twist, the state and its reason.

        Raises:
            EidaError: If the first scans arrive too slowly or do not cover the platform's field of view. No twist
                other than zero has been returned by then.
        """
        with self._lock:
            result = self._collect_step_result()
            loop = self._loop = self._loop or self._start_control_loop(result)
            for termination in loop.update(result) if loop else ():
                if termination.goal_id == self._goal_id and self._tracker:
                    reason, self._tracker = termination.failure_reason, None
                    self._final_output = ControlOutput(
                        np.zeros(3), "aborted" if reason else "arrived", reason
                    )
            if self._tracker is None:
                return self._final_output._replace(twist=np.zeros(3))
            if loop is None:
                reason = result.stop_reason.reason if result.stop_reason else "waiting for the first scans"
                return ControlOutput(np.zeros(3), "stopped", reason)
            return ControlOutput(
                loop.command.copy(), "stopped" if loop.stop_reason else "driving", loop.stop_reason
            )

    def _update_clock(self) -> float:
        if self._read_clock:
            self._clock.set_time(_validate_number("clock()", self._read_clock()))
        return self._clock.get_time_s()

    def _get_position(self) -> Array:
        """Return the robot's position in the frame of the goals; infinite while it is unknown."""
        pose, odometry_in_map = self._odometry_pose, self._goal_controller.odometry_in_map
        if pose is None or (self._uses_localizer and odometry_in_map is None):
            return np.full(2, np.inf)
        return (pose if odometry_in_map is None else compose_poses(odometry_in_map, pose))[:2]

    def _collect_step_result(self) -> StepResult:
        """Build what the ROS node would report for the period that ends now."""
        now_s, goal = self._update_clock(), None
        stop_reason, interval_s = self._sensors.find_stop_reason(), now_s - self._sent_s
        if self._clock.jump_count != self._jump_count:
            stop_reason, self._localized_s = ("jump", "the clock jumped"), -math.inf
        elif interval_s > self.period_s + MAX_OVERRUN_S:
            # The collision monitor does not allow for a command that is held for this long.
            stop_reason = (
                "clock",
                f"compute_command was not called for {interval_s:.2f} s (period_s={self.period_s:g})",
            )
        if self._uses_localizer and now_s - self._localized_s > self._localizer_timeout_s:
            reason = f"no localization has arrived within localizer_timeout_s={self._localizer_timeout_s:g}"
            stop_reason = stop_reason or ("sensor", reason)
        if self._tracker:
            target, remaining_path_m = self._tracker.advance_target(self._get_position())
            goal = ResolvedGoal(self._goal_id, target, remaining_path_m=remaining_path_m)
        response = {
            "time_s": now_s,
            "sent_s": self._sent_s,
            "late_s": 0.0,
            "stop_reason": stop_reason,
            "goal": None,
        }
        self._sent_s, self._jump_count = now_s, self._clock.jump_count
        return replace(decode_step_result(response | self._sensors.drain_messages(), self._mount), goal=goal)

    def _start_control_loop(self, result: StepResult) -> ControlLoop | None:
        """Return the control loop once enough scans have arrived and have passed the checks."""
        if result.scan:
            self._first_scans.append(result.scan)
        if len(self._first_scans) != self._first_scans.maxlen:
            return None
        sensor_state = SensorState(self.platform, [scan for _, scan in self._first_scans], self._calibration)
        if self._preflight and sensor_state.lidar:
            check_rate(
                "scan", estimate_rate_hz([time_s for time_s, _ in self._first_scans]), self._sensor_timeout_s
            )
            sensor_state.lidar.check_sectors(self._sector_count)
        return ControlLoop(sensor_state, self._goal_controller)


def _resolve_navigator(policy: Any, platform: Any, speed_limit: float) -> tuple[Navigator, Platform, int]:
    """Return the navigator, the platform at the navigator's rate, and the sector count that the lidar must cover."""
    if hasattr(policy, "recipe"):
        if platform is not None:
            raise _build_input_error("platform", platform, "None with a policy, which has its own platform")
        return (
            policy.navigator(speed_cap=speed_limit),
            policy.platform,
            policy.recipe.task.observation.sectors,
        )
    if not all(hasattr(policy, name) for name in ("period_s", "reset", "command")):
        raise _build_input_error("policy", policy, '"shipped", a path, a policy object or a Navigator')
    if isinstance(platform, str | Path):
        platform = load_platform(platform)
    if not isinstance(platform, Platform):
        raise _build_input_error(
            "platform", platform, "a platform, its name or its file when policy is a Navigator"
        )
    rate_hz = round(1 / _validate_number("policy.period_s", policy.period_s, 0.001, 1), 9)
    commands = platform.commands.model_copy(update={"rate_hz": rate_hz})
    sector_count = min(ObservationSettings().sectors, platform.lidar.beams // 2)
    return policy, platform.model_copy(update={"commands": commands}), sector_count


def _convert_scan(scan: LaserScan) -> SimpleNamespace:
    """Validate `scan`, and return a copy in the layout of the ROS message."""
    if not isinstance(scan, LaserScan):
        raise _build_input_error("scan", scan, "a LaserScan")
    fields = {
        name: _validate_number(f"scan.{name}", getattr(scan, name))
        for name in ("stamp_s", "angle_min", "angle_increment", "range_min", "range_max", "time_increment")
    }
    ranges = _validate_array("scan.ranges", scan.ranges, "one range per beam", (None,), require_finite=False)
    message = SimpleNamespace(
        header=SimpleNamespace(stamp=fields["stamp_s"], frame_id="laser"), ranges=ranges, **fields
    )
    _validate_number("scan.range_min", message.range_min, 0, math.nextafter(message.range_max, 0))
    if not 0 < abs(message.angle_increment) * (len(ranges) - 1) < 1.1 * math.tau:
        expected = f"in rad and not 0, so that the {len(ranges)} beams span up to one turn"
        raise _build_input_error("scan.angle_increment", scan.angle_increment, expected)
    if scan.angle_max is not None:
        last_angle = message.angle_min + message.angle_increment * (len(ranges) - 1)
        tolerance = _ANGLE_MAX_TOLERANCE_BEAMS * abs(message.angle_increment)
        name = f"scan.angle_max of {len(ranges)} beams"
        _validate_number(name, scan.angle_max, last_angle - tolerance, last_angle + tolerance)
    return message


def _validate_array(
    name: str, value: Any, expected: str, *shapes: tuple[int | None, ...], require_finite: bool = True
) -> Array:
    """Return a float copy of `value`, which must have one of `shapes`. A leading None is any length above 0."""
    try:
        array = np.array(value, float)
    except TypeError, ValueError, OverflowError:
        array = np.empty(0)
    has_shape = array.shape in shapes or (array.ndim and (None, *array.shape[1:]) in shapes)
    if not (array.size and has_shape) or (require_finite and not np.isfinite(array).all()):
        raise _build_input_error(name, value, f"{expected}, finite" if require_finite else expected)
    return array


def _validate_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    is_finite_float = isinstance(value, float) and math.isfinite(value)  # This runs ten times per period.
    number = float(value if is_finite_float else _validate_array(name, value, "a number", ()))
    if not low <= number <= high:
        raise _build_input_error(name, value, f"from {low:g} to {high:g}")
    return number


def _build_input_error(name: str, value: Any, expected: str) -> EidaError:
    return EidaError(f"Invalid {name}: {' '.join(reprlib.repr(value).split())}. It must be {expected}.")
