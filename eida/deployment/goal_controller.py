"""Drive to one goal with a navigator, the speed limit and the collision monitor. No I/O."""

import math
from contextlib import suppress

import numpy as np

from eida.deployment.forward_creep import ForwardCreep
from eida.deployment.recovery import RecoveryBehavior
from eida.deployment.sensor_snapshot import SensorSnapshot
from eida.deployment.start_up_turn import StartUpTurn
from eida.geometry import Array, compute_relative_pose, wrap_angle
from eida.navigation.navigator import Navigator
from eida.navigation.route.planner import RoutePlanner
from eida.navigation.route.routed_navigator import compute_navigator_command
from eida.platforms import Platform
from eida.ros.step_result import FailureKind
from eida.safety.collision_monitor import CollisionMonitor, Hazard
from eida.safety.speed_limit import limit_speed
from eida.tracking.tracks import WARM_UP_TRACKS
from eida.worlds.grid import OccupancyGrid

HEADING_TOLERANCE = 0.15
# Policies are trained to reach this distance from the goal. The final approach is a straight line.
_FINAL_APPROACH_M = 0.5
_SLOW_TWIST = np.array([0.2, 0.2, 0.6])
# The goal is aborted if the robot stays within the radius, or its distance to the goal does not fall, for this long.
_PROGRESS_RADIUS_M, _STUCK_TIMEOUT_S, _PROGRESS_TIMEOUT_S = 0.5, 30.0, 120.0
# While a tracked obstacle is this near, the robot may be waiting for a person, and the timeouts run more slowly.
_WAITING_RANGE_M, _WAITING_TIME_FACTOR = 2.5, 0.25
# A localizer's pose has an error, so the robot stays within a fraction of the tolerance for a time before it arrives.
# If an obstacle prevents that, the whole tolerance applies after the timeout.
_LOCALIZED_TOLERANCE_FRACTION, _LOCALIZED_HOLD_S, _LOCALIZED_TIMEOUT_S = 0.5, 1.0, 10.0
_TURN_TIMEOUT_S, _TURN_DRIFT_M = 30.0, 0.1
_RESTING_YAW_RATE = 0.05
_TOLERATED_GAIN, _GAIN_PRIOR_M = 1.2, 0.1
_HAZARD_DESCRIPTIONS: dict[Hazard | None, str] = {
    "obstacle": "an obstacle blocks it",
    "unobserved": "it would have to enter space that its lidar has not observed",
    "blind": "its lidar has no readings in the direction of travel",
    None: "its path is blocked, or it ignores commands",
}
_ZERO = np.zeros(3)


class GoalAbortedError(Exception):
    """The goal cannot be reached. The message gives the reason, and `kind` selects the Nav2 error code."""

    def __init__(self, message: str, kind: FailureKind) -> None:
        super().__init__(message)
        self.kind = kind


class GoalController:
    """Combine a navigator with the route planner, the final approach, heading alignment, recovery and the safety layer.

    Args:
        speed_cap: The limit on the robot's speed in m/s.
        applies_commands: False in shadow mode, where the robot's motion is unrelated to the commands.
        prior_map: The map to plan routes in. Without one, the planner builds a map from the scans.
        clear_prior_map: As in `RoutePlanner`.

    Attributes:
        odometry_in_map: The localizer's newest pose of the odometry frame in the map frame, which the caller sets.
            While it is None, the two frames are the same.
        has_arrived: Whether the robot has reached the goal. From then on the command is zero.
    """

    def __init__(
        self,
        platform: Platform,
        navigator: Navigator,
        speed_cap: float,
        stop_distance_m: float,
        goal_tolerance_m: float,
        applies_commands: bool = True,
        prior_map: OccupancyGrid | None = None,
        clear_prior_map: bool = False,
    ) -> None:
        self.platform, self._navigator = platform, navigator
        self._speed_cap, self._tolerance_m, self._applies_commands = (
            speed_cap,
            goal_tolerance_m,
            applies_commands,
        )
        self._monitor = CollisionMonitor(platform, stop_distance_m)
        self._slow_twist = np.minimum(_SLOW_TWIST, platform.velocity_limits)
        self._recovery = RecoveryBehavior(platform, self._monitor, self._slow_twist)
        self._creep = ForwardCreep(platform, self._monitor, self._slow_twist[0])
        self._start_up_turn = StartUpTurn(platform, self._monitor, self._slow_twist)
        self._commanded_m = self._traveled_m = _GAIN_PRIOR_M
        self.period_s = navigator.period_s
        self._planner = RoutePlanner(platform, self.period_s, prior_map, goal_tolerance_m, clear_prior_map)
        self.odometry_in_map: Array | None = None
        self.reset()

    def warm_up(self, snapshot: SensorSnapshot) -> None:
        """Run every code path once to compile its kernels, then reset."""
        RoutePlanner.warm_up(self.platform, WARM_UP_TRACKS)
        with_tracks = snapshot._replace(safety=snapshot.safety._replace(tracks=WARM_UP_TRACKS))
        with suppress(GoalAbortedError):
            for goal_x, inputs in ((2.0, snapshot), (2.0, with_tracks), (100.0, snapshot)):
                # As a point on a path, the goal reaches the navigator without a route.
                self.compute_command(inputs, np.array([goal_x, 0, 0]), remaining_path_m=1.0)
        self.clear_map()
        self._start_up_turn = StartUpTurn(self.platform, self._monitor, self._slow_twist)
        self._recovery.warm_up(with_tracks)
        self._commanded_m = self._traveled_m = _GAIN_PRIOR_M
        self.reset()

    def clear_map(self) -> None:
        """Discard what the scans have added to the route planner's map."""
        self._planner.reset()

    def reset(self) -> None:
        """Clear the state of the previous goal. The route planner keeps its map."""
        self._planner.reset_goal()
        self._follows_path, self._awaits_route, self._detour_count = False, False, 0
        self._within_tolerance_s = 0.0
        self._navigator.reset()
        self._recovery.reset()
        self._creep.reset()
        self._start_up_turn.reset()
        self._hazard: Hazard | None = None
        self.has_arrived, self._last_command, self._was_limited = False, _ZERO, False
        self._elapsed_s = self._turning_s = 0.0
        self._anchor_position, self._anchor_time_s = np.full(2, np.inf), 0.0
        self._min_distance_m, self._progress_time_s = math.inf, 0.0

    def compute_command(self, snapshot: SensorSnapshot, goal: Array, remaining_path_m: float = 0.0) -> Array:
        """Return the next body twist, (3,), or raise `GoalAbortedError`.

        Args:
            goal: `(x, y, yaw)` in the map frame. With a NaN yaw, any heading is accepted.
            remaining_path_m: If `goal` is a point on a path, the length of the path beyond it. No route is then
                planned until `reset`.
        """
        self._monitor.update(snapshot.safety)
        if self._applies_commands and self._last_command[:2].any():
            self._commanded_m += self.period_s * math.hypot(*self._last_command[:2])
            self._traveled_m += self.period_s * math.hypot(*snapshot.twist_body[:2])
        self._planner.update(snapshot.scan, snapshot.pose, snapshot.safety.tracks, self.odometry_in_map)
        self._follows_path, self._awaits_route = self._follows_path or remaining_path_m > 0, False
        goal_in_map, goal = goal[:2], self._planner.frame.pose_to_odometry(goal)
        distance_m = math.dist(snapshot.pose[:2], goal[:2]) + remaining_path_m
        self._within_tolerance_s += self.period_s * (distance_m < self._tolerance_m)
        # A turn in place may drift a little, but a robot that has coasted past the goal returns to it.
        if distance_m < self._get_arrival_radius_m() + (_TURN_DRIFT_M if self._turning_s else 0.0):
            requested = self._align_heading(snapshot, goal[2])
        elif self._follows_path:
            requested = self._approach_goal(snapshot, goal[:2], distance_m)
        else:
            requested = self._follow_route(snapshot, goal_in_map)
        if (
            self._applies_commands
            and not (self.has_arrived or self._awaits_route)
            and (creep_command := self._creep.compute_command(snapshot.pose)) is not None
        ):
            requested = creep_command
        self._last_command = self._limit_command(requested, snapshot)
        return self._last_command

    def describe_blockage(self) -> str | None:
        """Return why the route planner or the collision monitor made the last command zero, or None."""
        if self._awaits_route:
            return "there is no route to the goal yet"
        is_blocked = self._was_limited and not self._last_command.any()
        return f"the robot cannot move: {_HAZARD_DESCRIPTIONS[self._hazard]}" if is_blocked else None

    def _get_arrival_radius_m(self) -> float:
        is_reduced = self.odometry_in_map is not None and self._within_tolerance_s < _LOCALIZED_TIMEOUT_S
        return self._tolerance_m * (_LOCALIZED_TOLERANCE_FRACTION if is_reduced else 1.0)

    def _follow_route(self, snapshot: SensorSnapshot, goal_in_map: Array) -> Array:
        waypoint = self._planner.compute_waypoint(goal_in_map)
        if self._planner.failure_reason:
            raise GoalAbortedError(self._planner.failure_reason, "no_progress")
        if waypoint is None:
            self._awaits_route = True
            return _ZERO
        if self._planner.detour_count > self._detour_count:
            # Finding a dead end is progress, although the route becomes longer.
            self._detour_count, self._min_distance_m = self._planner.detour_count, math.inf
        return self._approach_goal(snapshot, waypoint, self._planner.remaining_m)

    def _approach_goal(self, snapshot: SensorSnapshot, goal: Array, distance_m: float) -> Array:
        """Return the command toward `goal`, a waypoint in the odometry frame, with `distance_m` left in all."""
        if self._applies_commands:
            self._check_progress(snapshot, distance_m)
        requested = np.asarray(
            compute_navigator_command(
                self._navigator,
                snapshot.scan,
                snapshot.pose,
                snapshot.twist_body,
                goal,
                snapshot.safety.tracks,
            ),
            float,
        )
        if requested.shape != (3,) or not np.isfinite(requested).all():
            raise GoalAbortedError(
                f"the navigator's command {requested} is not finite, or is not (vx, vy, wz)",
                "invalid_command",
            )
        if (
            self._applies_commands
            and (turn := self._start_up_turn.compute_command(snapshot.pose, requested)) is not None
        ):
            self._recovery.reset()
            self._creep.reset()
            return turn
        recovery_command = (
            self._recovery.compute_command(snapshot, goal, self._was_limited)
            if self._applies_commands
            else None
        )
        if recovery_command is not None:
            return recovery_command
        return (
            self._compute_final_approach(compute_relative_pose(snapshot.pose, np.append(goal, 0))[:2])
            if distance_m < _FINAL_APPROACH_M
            else requested
        )

    def _limit_command(self, requested: Array, snapshot: SensorSnapshot) -> Array:
        # The cap is on the robot's speed, so a robot with a high gain gets a lower command.
        speed_cap = self._speed_cap / max(self._traveled_m / self._commanded_m / _TOLERATED_GAIN, 1)
        limits = self.platform.velocity_limits
        requested = np.clip(limit_speed(requested, speed_cap), -limits, limits)
        command, hazard = self._monitor.limit_command(requested)
        self._was_limited, self._hazard = hazard is not None, hazard or self._hazard
        self._creep.record_limit(requested, command, hazard, snapshot.pose)
        self._start_up_turn.record_limit(requested, command, snapshot.pose)
        return command

    def _compute_final_approach(self, goal_body: Array) -> Array:
        # A holonomic robot steps straight to the goal, unless it has to face that way to observe it.
        if self._slow_twist[1] and self._hazard != "unobserved":
            return np.append(self._slow_twist[:2].min() * goal_body / np.hypot(*goal_body), 0)
        bearing = math.atan2(goal_body[1], goal_body[0])
        return self._slow_twist * (max(math.cos(bearing), 0) ** 4, 0, np.clip(3 * bearing, -1, 1))

    def _align_heading(self, snapshot: SensorSnapshot, yaw: float) -> Array:
        """Return the command that faces the goal's heading. The robot has arrived once it rests there."""
        self._turning_s += self.period_s
        error = wrap_angle(yaw - snapshot.pose[2])
        left, right = self._monitor.stopping_travel[2].tolist()
        is_at_rest = (
            abs(snapshot.twist_body[2]) < _RESTING_YAW_RATE or max(left, right) < HEADING_TOLERANCE / 2
        )
        if math.isnan(yaw) or self.has_arrived or (abs(error) < HEADING_TOLERANCE and is_at_rest):
            self.has_arrived |= self.odometry_in_map is None or self._turning_s >= _LOCALIZED_HOLD_S
            return _ZERO
        if self._turning_s > _TURN_TIMEOUT_S and self._applies_commands:
            raise GoalAbortedError(
                f"the robot is at the goal, but {abs(math.degrees(error)):.0f}° from its heading after "
                f"{_TURN_TIMEOUT_S:g} s: {_HAZARD_DESCRIPTIONS[self._hazard]}",
                "heading",
            )
        # Without another command the robot still turns by about half of its stopping bound.
        remaining = error - (left - right) / 2
        if abs(remaining) < HEADING_TOLERANCE / 2 or remaining * error < 0:
            return _ZERO
        # The lower bound keeps the command outside a dead zone.
        return self._slow_twist * (0, 0, math.copysign(np.clip(2 * abs(remaining), 0.5, 1), remaining))

    def _check_progress(self, snapshot: SensorSnapshot, distance_m: float) -> None:
        position = snapshot.pose[:2]
        is_waiting = (np.hypot(*(snapshot.safety.tracks[:, :2] - position).T) < _WAITING_RANGE_M).any()
        self._elapsed_s += self.period_s * (_WAITING_TIME_FACTOR if is_waiting else 1.0)
        if math.dist(position, self._anchor_position) > _PROGRESS_RADIUS_M:
            self._anchor_position, self._anchor_time_s, self._hazard = position, self._elapsed_s, None
        if distance_m < self._min_distance_m - 0.1:
            self._min_distance_m, self._progress_time_s = distance_m, self._elapsed_s
        if self._elapsed_s - self._anchor_time_s > _STUCK_TIMEOUT_S:
            raise GoalAbortedError(
                f"the robot has been stuck for {_STUCK_TIMEOUT_S:g} s: {_HAZARD_DESCRIPTIONS[self._hazard]}",
                "no_progress",
            )
        if self._elapsed_s - self._progress_time_s > _PROGRESS_TIMEOUT_S:
            raise GoalAbortedError(
                f"the distance to the goal has not decreased for {_PROGRESS_TIMEOUT_S:g} s", "no_progress"
            )
