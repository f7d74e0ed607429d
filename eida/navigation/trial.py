"""One run of any navigator on any robot, under the BARN challenge's rules or a world's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from eida.geometry import Array
from eida.navigation.costmap import Costmap
from eida.navigation.localizer import SimulatedLocalizer
from eida.navigation.navigator import Navigator
from eida.navigation.obstacle_monitor import ObstacleLog, ObstacleMonitor
from eida.navigation.planner import plan_free_path
from eida.navigation.route.routed_navigator import RoutedNavigator
from eida.navigation.sensor_model import SensorMessages, SensorModel, SensorSimulator
from eida.platforms import Platform
from eida.recordings.recording import Recording, RecordingBuilder
from eida.robots.gyro import reset_without_gyro_bias
from eida.robots.robot import Robot
from eida.worlds.collision import build_collision_shape, compute_static_clearance
from eida.worlds.disc_contact import compute_disc_clearances
from eida.worlds.grid import OccupancyGrid
from eida.worlds.obstacle_simulator import ObstacleSimulator
from eida.worlds.scene import Scene
from eida.worlds.world import GOAL_RADIUS_M as GOAL_RADIUS_M
from eida.worlds.world import TIME_LIMIT_S as TIME_LIMIT_S
from eida.worlds.world import World

TIMER_START_DISTANCE_M = 0.1
REFERENCE_SPEED = 2.0
_MAX_EFFICIENCY_SPEED = 1.0
# After the controller ends its goal, the trial continues long enough to detect a collision while it decelerates.
_POST_TERMINATION_S = 10.0
START_OFFSET = np.array([0.05, 0.05, 0.05])
_MIN_START_CLEARANCE_M = 0.01
# Pedestrians and the localizer have their own random streams, so neither depends on the sensor model.
_PEDESTRIAN_STREAM, _LOCALIZER_STREAM = 1, 2

TrialOutcome = Literal["success", "collision", "timeout"]


@dataclass(frozen=True)
class TrialResult:
    """The result of `run_trial`.

    Attributes:
        outcome: `"success"`, `"collision"` or `"timeout"`. An aborted goal counts as a timeout.
        time_s: The time since the robot left its start.
        recording: The commands, velocity estimates and poses of every period.
        abort_reason: Why the controller aborted the goal, if it did.
        is_at_fault: Whether it collided with a static obstacle, or with a moving one while the touching point
            moved toward it at over 0.05 m/s.
        obstacle_log: The moving obstacles of every period and the clearance from them, if the world has any.
    """

    outcome: TrialOutcome
    time_s: float
    recording: Recording
    abort_reason: str | None = None
    is_at_fault: bool = False
    obstacle_log: ObstacleLog | None = None


@runtime_checkable
class Controller(Protocol):
    """Takes stamped sensor messages, where a `Navigator` takes only the newest values.

    One that stops for good at its goal also has `has_arrived`, so that a trial need not run to its timeout.
    """

    period_s: float
    abort_reason: str | None

    def reset(self, prior_map: OccupancyGrid | None = None) -> None:
        """Start a new goal. `prior_map` is passed only in a world with a grid."""

    def process_messages(self, messages: SensorMessages, goal: Array) -> Array:
        """Return the next body twist, (3,). `goal` is in the map frame with a localizer, else the odometry's."""


class _NavigatorAdapter:
    """Passes the newest messages to a navigator, regardless of their age, without a safety layer."""

    abort_reason: str | None = None

    def __init__(self, navigator: Navigator, platform: Platform) -> None:
        self._navigator, self._platform, self.period_s = navigator, platform, navigator.period_s

    def reset(self, prior_map: OccupancyGrid | None = None) -> None:
        self._navigator.reset()
        self._prior_map = prior_map
        self._routed_navigator: RoutedNavigator | None = None

    def process_messages(self, messages: SensorMessages, goal: Array) -> Array:
        if messages.scan:
            self._ranges = messages.scan.ranges
        if messages.odometry:
            self._odometry = messages.odometry[-1]
        arguments = self._ranges, self._odometry.pose, self._odometry.twist_body, goal
        if messages.odometry_in_map is None:
            command = self._navigator.command(*arguments)
        else:
            if self._routed_navigator is None:
                self._routed_navigator = RoutedNavigator(self._navigator, self._platform, self._prior_map)
                self._routed_navigator.reset()
            command = self._routed_navigator.command(*arguments, messages.odometry_in_map)
        return command if np.isfinite(command).all() else np.zeros(3)


def run_trial(
    navigator: Navigator | Controller,
    robot: Robot,
    scene: Scene,
    platform: Platform,
    world: World,
    seed: int,
    time_limit_s: float | None = None,
    on_step: Callable[[], None] = lambda: None,
    sensor_model: SensorModel | None = None,
) -> TrialResult:
    """Drive from the world's start until the robot is within the goal tolerance, collides or times out.

    The robot is not stopped on return: the caller must close it.

    Args:
        navigator: A navigator, or a controller that takes stamped messages. It is reset first. In a world with a
            grid, a navigator is given a route's waypoints as goals.
        robot: A backend with one robot. It is reset to the start pose.
        scene: The source of scans and collisions. It is reset to `world`.
        platform: The robot's description.
        world: The obstacles, the start pose and the goal.
        seed: The seed of the sensor noise, the pedestrians, the robot's reset and a start pose offset of up to
            0.05 m and 0.05 rad.
        time_limit_s: The timeout, by default the world's. The timer restarts once the robot is 0.1 m from its start.
        on_step: Called before every period. An exception that it raises ends the trial and propagates.
        sensor_model: Sensor latency, noise and dropouts. By default, only the platform's range noise.

    Returns:
        The outcome, the elapsed time and the recording.
    """
    rng, sensor_model = np.random.default_rng(seed), sensor_model or SensorModel()
    time_limit_s = world.time_limit_s if time_limit_s is None else time_limit_s
    controller = navigator if isinstance(navigator, Controller) else _NavigatorAdapter(navigator, platform)
    obstacles = monitor = localizer = None
    if world.has_grid:
        controller.reset(world.prior_map)
        localizer = SimulatedLocalizer(np.random.default_rng([seed, _LOCALIZER_STREAM]))
    else:
        controller.reset()
    scene.reset(world)
    if world.has_moving_obstacles:
        obstacles = ObstacleSimulator(world, platform, np.random.default_rng([seed, _PEDESTRIAN_STREAM]))
        monitor = ObstacleMonitor(obstacles, scene, platform)
    start = _sample_start_pose(world, platform, obstacles, rng)
    reset_robot = robot.reset if sensor_model.gyro_bias is None else partial(reset_without_gyro_bias, robot)
    readings = reset_robot(start[None], int(rng.integers(2**31)))
    sensors = SensorSimulator(sensor_model, platform, scene, controller.period_s, rng, obstacles, localizer)
    started_s: float | None = None
    terminated_for_s, builder = 0.0, RecordingBuilder()
    while True:
        on_step()
        pose, twist = readings.best_pose[0], readings.twist_body[0]
        if started_s is None and np.hypot(*(pose - start)[:2]) >= TIMER_START_DISTANCE_M:
            started_s = readings.time_s
        elapsed_s = (
            time_limit_s
            if terminated_for_s > _POST_TERMINATION_S
            else round(readings.time_s - (started_s or 0.0), 6)
        )
        has_collided = is_at_fault = bool(scene.has_collided(pose))
        if monitor:
            monitor.record_period(readings.time_s, pose)
            has_collided, is_at_fault = (
                has_collided or monitor.has_collided,
                is_at_fault or monitor.is_at_fault,
            )
        outcome = _determine_outcome(has_collided, elapsed_s >= time_limit_s, pose, world)
        command = (
            np.zeros(3)
            if outcome
            else controller.process_messages(sensors.sample_messages(readings), world.goal)
        )
        builder.append_row(readings.time_s, command, twist, pose, readings.flagged[0])
        has_arrived = getattr(controller, "has_arrived", False)
        if outcome:
            reason = controller.abort_reason
            if has_arrived and outcome == "timeout":
                reason = f"reported arrival {np.hypot(*(pose[:2] - world.goal)):.2f} m from the goal"
            log = monitor.build_log() if monitor else None
            return TrialResult(outcome, elapsed_s, builder.build(), reason, is_at_fault, log)
        terminated_for_s += controller.period_s if controller.abort_reason or has_arrived else 0.0
        if monitor:
            monitor.simulate_period(controller.period_s)
        readings = robot.step(command[None], controller.period_s)


def _sample_start_pose(
    world: World, platform: Platform, obstacles: ObstacleSimulator | None, rng: np.random.Generator
) -> Array:
    """Return the world's start with a random offset, or without one if that would touch an obstacle."""
    pose, shape = (
        world.start + START_OFFSET * rng.uniform(-1, 1, 3),
        build_collision_shape(platform.footprint),
    )
    clearance_m = compute_static_clearance(world.centres, world.radius, world.grid, shape, *pose)
    if obstacles:
        discs = obstacles.interpolate_discs(np.zeros(1))
        clearance_m = min(clearance_m, compute_disc_clearances(shape, pose[None], discs).min())
    return pose if clearance_m >= _MIN_START_CLEARANCE_M else world.start.copy()


def _determine_outcome(
    has_collided: bool, has_timed_out: bool, pose: Array, world: World
) -> TrialOutcome | None:
    if has_collided:
        return "collision"
    if has_timed_out:
        return "timeout"
    return "success" if np.hypot(*(pose[:2] - world.goal)) < world.goal_tolerance_m else None


def compute_optimal_time_s(world: World, platform: Platform) -> float:
    """Return the time at 2 m/s along BARN's reference path, the route, or Navfn's path on the ground-truth map."""
    if world.reference_length_m is not None:
        return world.reference_length_m / REFERENCE_SPEED
    path = world.route
    if path is None:
        path = plan_free_path(Costmap.from_world(platform.planner, world), world.start[:2], world.goal)
    if path is None:
        raise ValueError(f"World {world.name} has no path from its start to its goal.")
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum()) / REFERENCE_SPEED


def compute_efficiency(success: bool, time_s: float, route_length_m: float, speed_limit: float) -> float:
    """Return the route's time at `speed_limit` or 1 m/s, whichever is lower, over `time_s`: 0 to 1; 0 on failure."""
    optimal_s = route_length_m / min(speed_limit, _MAX_EFFICIENCY_SPEED)
    return success * (optimal_s / time_s if time_s > optimal_s else 1.0)


def compute_barn_score(success: bool, time_s: float, optimal_s: float) -> float:
    """Return the BARN score, from 0 to 0.5. A success within twice `optimal_s` scores 0.5."""
    return success * optimal_s / float(np.clip(time_s, 2 * optimal_s, 8 * optimal_s))
