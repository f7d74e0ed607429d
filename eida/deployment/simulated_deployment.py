"""Run the deployed controller on a simulated robot's sensor messages, for `eida evaluate --deployed`."""

from contextlib import suppress

from eida.deployment.defaults import GOAL_TOLERANCE_M, SPEED_CAP, STOP_DISTANCE_M
from eida.deployment.safe_controller import LaserScan, SafeController
from eida.errors import EidaError
from eida.geometry import Array
from eida.navigation.navigator import Navigator
from eida.navigation.sensor_model import OdometryMessage, ScanMessage, SensorMessages
from eida.platforms import Platform
from eida.ros.config import SENSOR_TIMEOUT_S
from eida.ros.preflight import is_rate_sufficient
from eida.safety.response_bounds import ResponseBounds
from eida.storage.files import Settings
from eida.worlds.grid import OccupancyGrid

_EPOCH_S = 1000.0  # A stamp of zero would mean that a message has none.


class DriveSettings(Settings):
    """The options of `eida drive`, with its defaults."""

    speed_cap: float = SPEED_CAP
    stop_distance_m: float = STOP_DISTANCE_M
    goal_tolerance_m: float = GOAL_TOLERANCE_M
    calibration: ResponseBounds | None = None


def check_scan_rate(rate_hz: float | None) -> None:
    """Reject a scan rate that the preflight check of `eida drive` would reject."""
    if rate_hz and not is_rate_sufficient(rate_hz, SENSOR_TIMEOUT_S):
        raise EidaError(
            f"scan_rate_hz = {rate_hz:g} is too low for --deployed: `eida drive` stops the robot after "
            f"{SENSOR_TIMEOUT_S:g} s without a scan."
        )


class DeployedController:
    """A `SafeController` as the `Controller` of a trial, on the trial's clock. The goal is fixed until `reset`.

    Attributes:
        abort_reason: Why the goal was aborted, or None.
        has_arrived: Whether the controller has stopped at what it takes to be the goal.
    """

    def __init__(self, platform: Platform, navigator: Navigator, settings: DriveSettings) -> None:
        self._platform, self._navigator, self._settings = platform, navigator, settings
        self.period_s = navigator.period_s
        self.reset()

    def reset(self, prior_map: OccupancyGrid | None = None) -> None:
        self._controller: SafeController | None = None
        self.abort_reason: str | None = None
        self._time_s, self._prior_map, self.has_arrived = 0.0, prior_map, False

    def process_messages(self, messages: SensorMessages, goal: Array) -> Array:
        if self._controller is None:
            self._controller = SafeController(
                self._navigator,
                self._platform,
                speed_limit=self._settings.speed_cap,
                stop_distance_m=self._settings.stop_distance_m,
                goal_tolerance_m=self._settings.goal_tolerance_m,
                calibration=self._settings.calibration,
                prior_map=self._prior_map,
                use_localizer=messages.odometry_in_map is not None,
                clock=lambda: self._time_s,
                preflight=False,
            )
            self._controller.set_goal(goal)
        lidar = self._platform.lidar
        angle_increment = (lidar.angle_max - lidar.angle_min) / (lidar.beams - 1)
        arrivals: list[OdometryMessage | ScanMessage] = [*messages.odometry, *filter(None, [messages.scan])]
        for message in sorted(arrivals, key=lambda message: message.arrival_s):
            self._time_s, stamp_s = (
                max(_EPOCH_S + message.arrival_s, self._time_s),
                _EPOCH_S + message.stamp_s,
            )
            if isinstance(message, ScanMessage):
                self._controller.add_scan(
                    LaserScan(
                        stamp_s,
                        message.ranges,
                        lidar.angle_min,
                        angle_increment,
                        lidar.range_min,
                        lidar.range_max,
                    )
                )
            else:
                with suppress(
                    EidaError
                ):  # As in the ROS node, odometry that is not finite counts as missing.
                    self._controller.add_odometry(stamp_s, message.pose, message.twist_body)
        self._time_s = max(_EPOCH_S + messages.time_s, self._time_s)
        if messages.odometry_in_map is not None:
            with suppress(EidaError):
                self._controller.add_localization(messages.odometry_in_map)
        twist, state, reason = self._controller.compute_command()
        self.abort_reason = reason if state == "aborted" else None
        self.has_arrived = state == "arrived"
        return twist
