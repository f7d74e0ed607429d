"""Sensor rates, latency, noise, dropouts and bias between a simulated robot and its navigator."""

import bisect
import math
from typing import NamedTuple

import numpy as np
from pydantic import Field

from eida.geometry import Array, compose_poses, compute_relative_pose, wrap_angle
from eida.navigation.localizer import SimulatedLocalizer
from eida.platforms import Platform
from eida.robots.robot import Readings
from eida.storage.files import Settings
from eida.worlds.obstacle_simulator import ObstacleSimulator
from eida.worlds.scene import Scene

_MAX_ODOMETRY_PERIOD_S = 0.05
_TIME_TOLERANCE_S = 1e-6


class SensorModel(Settings):
    """Sensor imperfections for simulated trials; the contents of a `--sensor-model` file.

    The defaults add nothing to the platform's range noise and the simulator's odometry.

    Attributes:
        scan_rate_hz: The scan rate. By default, one scan per command.
        scan_latency_s: The time from a scan's measurement to its arrival.
        odometry_latency_s: The time from an odometry measurement to its arrival.
        range_noise_m: The standard deviation of each range. By default, the platform's `lidar.noise_std`.
        dropout_fraction: The probability that a beam reads NaN.
        gyro_bias: An offset of the odometry's yaw rate, in rad/s, which accumulates in its pose. It replaces the
            simulator's own, which is sampled at each reset.
    """

    scan_rate_hz: float | None = Field(None, ge=1, le=100)
    scan_latency_s: float = Field(0.0, ge=0, le=2)
    odometry_latency_s: float = Field(0.0, ge=0, le=2)
    range_noise_m: float | None = Field(None, ge=0, le=0.5)
    dropout_fraction: float = Field(0.0, ge=0, le=1)
    gyro_bias: float | None = Field(None, ge=-0.5, le=0.5)

    def get_latencies_s(self, time_s: float) -> tuple[float, float]:
        """Return the message latencies. Override this to make them vary with time.

        Args:
            time_s: The arrival time of the messages.

        Returns:
            The latency of the odometry and that of the scan, in seconds.
        """
        return self.odometry_latency_s, self.scan_latency_s


class OdometryMessage(NamedTuple):
    arrival_s: float
    stamp_s: float
    pose: Array
    twist_body: Array


class ScanMessage(NamedTuple):
    """`ranges`, (beam_count,), are at the platform's beam angles."""

    arrival_s: float
    stamp_s: float
    ranges: Array


class SensorMessages(NamedTuple):
    """The messages of the period that ends at `time_s`, oldest first. Only the newest scan is kept.

    `odometry_in_map`, (3,), is a localizer's pose of the odometry frame in the map frame; None without a map.
    """

    time_s: float
    odometry: list[OdometryMessage]
    scan: ScanMessage | None
    odometry_in_map: Array | None = None


class SensorSimulator:
    """Generates messages by interpolating the robot's readings. Earlier stamps use the first reading."""

    def __init__(
        self,
        model: SensorModel,
        platform: Platform,
        scene: Scene,
        period_s: float,
        rng: np.random.Generator,
        obstacles: ObstacleSimulator | None = None,
        localizer: SimulatedLocalizer | None = None,
    ) -> None:
        self._obstacles, self._localizer = obstacles, localizer
        self._model, self._scene, self._rng = model, scene, rng
        self._noise_std = platform.lidar.noise_std if model.range_noise_m is None else model.range_noise_m
        self._scan_period_s = 1 / model.scan_rate_hz if model.scan_rate_hz else period_s
        self._odometry_count = math.ceil(period_s / _MAX_ODOMETRY_PERIOD_S - _TIME_TOLERANCE_S)
        self._period_s, self._scan_index = period_s, -1
        self._odometry_stamp_s = self._scan_stamp_s = -math.inf
        self._unbiased_pose = np.zeros(3)
        self._times_s: list[float] = []
        self._states: list[Array] = []  # Each (3, 3): the true pose, the odometry's pose and its twist.

    def sample_messages(self, readings: Readings) -> SensorMessages:
        """Take the robot's readings, one period after the last, and return the messages that have arrived."""
        self._record_state(readings)
        time_s, odometry, scan = readings.time_s, [], None
        for index in reversed(range(self._odometry_count)):
            arrival_s = time_s - index * self._period_s / self._odometry_count
            stamp_s = arrival_s - self._model.get_latencies_s(arrival_s)[0]
            # While a backlog builds up, nothing arrives.
            if stamp_s > self._odometry_stamp_s + _TIME_TOLERANCE_S:
                _, pose, twist = self._interpolate_state(stamp_s)
                odometry.append(OdometryMessage(arrival_s, stamp_s, pose, twist))
                self._odometry_stamp_s = stamp_s
        scan_index = math.floor(time_s / self._scan_period_s + _TIME_TOLERANCE_S)
        arrival_s = min(scan_index * self._scan_period_s, time_s)
        stamp_s = arrival_s - self._model.get_latencies_s(arrival_s)[1]
        if scan_index > self._scan_index and stamp_s > self._scan_stamp_s + _TIME_TOLERANCE_S:
            scan = ScanMessage(arrival_s, stamp_s, self._measure_ranges(stamp_s))
            self._scan_stamp_s = stamp_s
        self._scan_index = scan_index
        odometry_in_map = (
            self._localizer.estimate_odometry_in_map(time_s, *self._states[-1][:2])
            if self._localizer
            else None
        )
        return SensorMessages(time_s, odometry, scan, odometry_in_map)

    def _record_state(self, readings: Readings) -> None:
        pose, twist, bias = readings.odometry_pose[0], readings.twist_body[0], self._model.gyro_bias or 0.0
        if bias and self._states:
            increment = compute_relative_pose(self._unbiased_pose, pose)
            increment[2] += bias * (readings.time_s - self._times_s[-1])
            self._unbiased_pose, pose = pose, compose_poses(self._states[-1][1], increment)
        else:
            self._unbiased_pose = pose
        self._times_s.append(readings.time_s)
        self._states.append(np.array([readings.best_pose[0], pose, twist + np.array([0, 0, bias])]))

    def _interpolate_state(self, time_s: float) -> Array:
        index = bisect.bisect_left(self._times_s, time_s - _TIME_TOLERANCE_S)
        if index == 0 or self._times_s[index] < time_s + _TIME_TOLERANCE_S:
            return self._states[index]
        before_s, after_s = self._times_s[index - 1 : index + 1]
        change = self._states[index] - self._states[index - 1]
        change[:2, 2] = wrap_angle(change[:2, 2])
        return self._states[index - 1] + change * (time_s - before_s) / (after_s - before_s)

    def _measure_ranges(self, stamp_s: float) -> Array:
        pose = self._interpolate_state(stamp_s)[0]
        ranges = self._scene.get_scan(pose)
        if self._obstacles:
            ranges = np.array(ranges, float)  # The scene may keep its array.
            self._obstacles.add_to_scan(max(stamp_s, self._times_s[0]), pose, ranges)
        ranges = ranges + self._rng.normal(0, self._noise_std, len(ranges))
        if self._model.dropout_fraction:
            ranges[self._rng.random(len(ranges)) < self._model.dropout_fraction] = np.nan
        return ranges
