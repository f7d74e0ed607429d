"""A robot, a faulty lidar and hostile navigators, written independently of the safety layer's own models."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from eida.navigation.sensor_model import SensorModel, SensorSimulator
from eida.robots.robot import Readings
from eida.worlds.scene import ExactScene

TICK_S = 0.01


@dataclass(frozen=True)
class Response:
    """The model of `eida adapt`, with brakes that may be weaker than the drive and with a dead zone."""

    gains: tuple[float, float, float] = (1.0, 1.0, 1.0)
    speed_limit: float = math.inf
    yaw_rate_limit: float = math.inf
    delay_s: float = 0.0
    lag_s: float = 0.0
    acceleration: float = math.inf
    deceleration: float = math.inf
    yaw_acceleration: float = math.inf
    skid_acceleration: float = math.inf
    dead_zone: float = 0.0


class ResponseRobot:
    """A `Robot` with exact odometry, integrated at 100 Hz. `response` may be replaced while it moves."""

    n = 1

    def __init__(self, response):
        self.response = response

    def reset(self, poses, seed):
        self.time_s, self.pose, self._twist, self._filtered = 0.0, poses[0].tolist(), [0.0] * 3, [0.0] * 3
        self._commands = deque([[0.0] * 3] * 300, maxlen=300)
        return self._build_readings()

    def step(self, commands, duration_s):
        response = self.response
        vx, vy, wz = (
            gain * command * (abs(command) >= response.dead_zone)
            for gain, command in zip(response.gains, commands[0].tolist(), strict=True)
        )
        scale = min(response.speed_limit / max(math.hypot(vx, vy), 1e-9), 1)
        steady = [scale * vx, scale * vy, math.copysign(min(abs(wz), response.yaw_rate_limit), wz)]
        blend = -math.expm1(-TICK_S / max(response.lag_s, 1e-9))
        for _ in range(round(duration_s / TICK_S)):
            self._commands.append(steady)
            delayed = self._commands[-1 - round(response.delay_s / TICK_S)]
            self._filtered = [
                old + blend * (new - old) for old, new in zip(self._filtered, delayed, strict=True)
            ]
            self._integrate_tick(*self._filtered)
        self.time_s = round(self.time_s + duration_s, 6)
        return self._build_readings()

    def close(self):
        pass

    def _integrate_tick(self, target_vx, target_vy, target_wz):
        response, (vx, vy, wz), (x, y, yaw) = self.response, self._twist, self.pose
        dx, dy = target_vx - vx, target_vy - vy
        demand = max(math.hypot(dx, dy), 1e-12)
        limit = min(response.acceleration, response.deceleration if dx * vx + dy * vy < 0 else math.inf)
        fraction = min(TICK_S * limit / demand, 1)
        grip = 1 / (1 + (demand / (0.1 * response.skid_acceleration)) ** 4)
        max_change = TICK_S * response.yaw_acceleration
        vx, vy = vx + fraction * dx, vy + fraction * dy
        wz += min(max(grip * target_wz - wz, -max_change), max_change)
        cos, sin = math.cos(yaw + TICK_S * wz / 2), math.sin(yaw + TICK_S * wz / 2)
        self._twist = [vx, vy, wz]
        self.pose = [
            x + TICK_S * (cos * vx - sin * vy),
            y + TICK_S * (sin * vx + cos * vy),
            yaw + TICK_S * wz,
        ]

    def _build_readings(self):
        pose = np.array([self.pose])
        return Readings(self.time_s, np.array([self._twist]), pose, pose, np.zeros(1, bool))


class BackloggedSensors(SensorModel):
    """Both topics fall `backlog_s` further behind for a while."""

    backlog_s: float = 0.0
    backlog_span_s: tuple[float, float] = (0.0, 0.0)

    def get_latencies_s(self, time_s):
        backlog_s = self.backlog_s if self.backlog_span_s[0] <= time_s < self.backlog_span_s[1] else 0.0
        return self.odometry_latency_s + backlog_s, self.scan_latency_s + backlog_s


@dataclass(frozen=True)
class LidarFault:
    """From `start_s` on, beams read `value` if they end within `near_m` or point into `sector`.

    Attributes:
        no_return: What a beam reads that hits nothing.
        sector: Its middle and its width in the body frame, in rad.
    """

    no_return: float = math.inf
    value: float = math.nan
    start_s: float = 0.0
    near_m: float = 0.0
    sector: tuple[float, float] = (0.0, 0.0)

    @property
    def kind(self):
        return "near" if self.near_m else "sector" if self.sector[1] else "none"


class FaultyScene(ExactScene):
    """
    Attributes:
        scans: The true pose and the noise-free ranges of each scan, with NaN for each faulty beam.
    """

    def __init__(self, platform, robot, fault):
        super().__init__(platform)
        self._robot, self._fault, self.scans = robot, fault, []
        offsets = (platform.lidar.angles_body - fault.sector[0] + math.pi) % math.tau - math.pi
        self._is_in_sector = np.abs(offsets) < fault.sector[1] / 2

    def get_scan(self, pose):
        ranges, fault = super().get_scan(pose), self._fault
        is_faulty = (self._is_in_sector | (ranges < fault.near_m)) & (self._robot.time_s >= fault.start_s)
        self.scans.append((pose, np.where(is_faulty, np.nan, ranges)))
        return np.where(is_faulty, fault.value, np.where(np.isinf(ranges), fault.no_return, ranges))


class RandomNavigator:
    """Holds random commands, half of them at the limits, for random times."""

    def __init__(self, platform, seed):
        self.period_s, self._limits, self._seed = platform.period_s, platform.velocity_limits, seed

    def reset(self):
        self._rng, self._remaining_s = np.random.default_rng(self._seed), 0.0

    def command(self, scan, odometry_pose, twist_body, goal):
        if self._remaining_s <= 0:
            self._remaining_s = self._rng.exponential(1.0)
            self._twist = self._limits * self._rng.uniform(-2, 2, 3).clip(-1, 1) * (self._rng.random(3) < 0.8)
        self._remaining_s -= self.period_s
        return self._twist


class RammingNavigator:
    """Drives at full speed at one obstacle after another, forward or in reverse. It knows where they are."""

    def __init__(self, platform, targets, direction=1):
        self.period_s, self._limits = platform.period_s, platform.velocity_limits
        self._targets, self._direction = targets, direction

    def reset(self):
        self._time_s = 0.0

    def command(self, scan, odometry_pose, twist_body, goal):
        self._time_s += self.period_s
        # A robot may reverse only where it has been, so it first drives forward.
        if self._direction < 0 and self._time_s < 3:
            return self._limits * (1, 0, 0)
        dx, dy = self._targets[int(self._time_s / 5) % len(self._targets)] - odometry_pose[:2]
        bearing = math.atan2(dy, dx) - odometry_pose[2]
        error = math.remainder(bearing + (0 if self._direction > 0 else math.pi), math.tau)
        if self._limits[1]:
            return self._limits * (math.cos(bearing), math.sin(bearing), np.clip(error, -1, 1) / 2)
        return self._limits * (self._direction, 0, np.clip(2 * error, -1, 1))


def build_wall(start, end, spacing_m=0.1):
    return np.linspace(start, end, round(math.dist(start, end) / spacing_m) + 1)


def drive_for(duration_s, controller, robot, scene, platform, world, sensor_model, rng):
    """Return the poses, (step_count, 3), until the time is up or the robot collides, and whether it did."""
    controller.reset()
    scene.reset(world)
    readings = robot.reset(world.start[None], 0)
    sensors, poses = SensorSimulator(sensor_model, platform, scene, controller.period_s, rng), []
    while True:
        poses.append(readings.best_pose[0])
        has_collided = scene.has_collided(poses[-1])
        is_parked = controller.abort_reason and np.abs(readings.twist_body).max() < 1e-3
        if has_collided or is_parked or readings.time_s >= duration_s:
            return np.array(poses), has_collided
        command = controller.process_messages(sensors.sample_messages(readings), world.goal)
        readings = robot.step(command[None], controller.period_s)
