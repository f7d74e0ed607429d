"""Slow or stop a command that could take the footprint too near an obstacle, or into unobserved space."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from eida.geometry import Array
from eida.platforms import Platform
from eida.safety.footprint_distance import (
    compute_clearances,
    compute_min_clearances,
    sample_outline,
    sort_by_distance,
)
from eida.safety.observed_space import ObservedArea
from eida.safety.range_profile import BIN_COUNT, BIN_RAD
from eida.safety.swept_area import compute_reach, compute_swept_clearances, compute_unobserved_depths
from eida.safety.track_clearance import MotionEstimate
from eida.safety.track_monitor import TrackMonitor, compile_track_kernels, convert_tracks_to_body
from eida.tracking.tracks import NO_TRACKS
from eida.worlds.collision import build_collision_shape

# With more of its beams lost than this, a lidar is blind: altogether, or in the direction of travel.
MAX_LOST_FRACTION = 0.8
_TRAVEL_CONE_BINS = np.arange(-BIN_COUNT // 8, BIN_COUNT // 8 + 1)
_CONTACT_M = 0.02  # A point this far inside the footprint is not noise.
_TOLERANCE_M = 1e-5
_MAX_UNOBSERVED_DEPTH_M = 0.1
_OUTLINE_SPACING_M = 0.06
# Factors on a command, in order of preference: the same arc more slowly, then its rotation or translation alone.
_ARC, _ROTATION, _TRANSLATION = np.array([(1.0, 1, 1), (0, 0, 1), (1, 1, 0)])
_SCALES = np.array(
    [
        *(fraction * _ARC for fraction in (0.8, 0.6, 0.45, 0.3, 0.2)),
        *(fraction * part for fraction in (0.7, 0.25) for part in (_ROTATION, _TRANSLATION)),
        *(fraction * part for fraction in (0.1, 0.03) for part in (_ARC, _ROTATION, _TRANSLATION)),
    ]
)

# To evade a moving obstacle: fractions of the requested translation, and changes of yaw rate as fractions of its limit.
_EVASIONS = np.array(
    [(speed, turn) for speed in (1, 0.7, 0.4, 0.15, 0) for turn in (0, 0.4, -0.4, 1, -1, 2, -2)]
)
_EVASION_TURN_WEIGHT, _REVERSAL_WEIGHT = 0.35, 1.5
_MAX_EVASION_TEST_COUNT = 12
_AT_REST = MotionEstimate(np.zeros(3), np.zeros(3), np.ones((3, 1)), np.full((3, 1), np.inf), 0.1, 0.2, 1.5)

Hazard = Literal["obstacle", "unobserved", "blind"]


class SafetyState(NamedTuple):
    """What is known at the time of the newest odometry.

    Attributes:
        pose: The body's, in the odometry's frame.
        points_body: The obstacles in the frame of `pose`, (point_count, 2).
        predict_travel: `StoppingPredictor.predict_travel` for commands that would be sent now.
        observed_area: None if the robot may enter space that it has not observed.
        lost_bins: 1 where the lidar should have a reading and has none, 0 where it has one, NaN out of view.
        tracks: Moving obstacles and standing people at the time of `pose`, in the odometry frame, (track_count, 5).
        is_tracked: Whether a moving track stands for each of `points_body`, (point_count,); None if for none.
        motion: The robot's twist and response, for the timing of its paths.
    """

    pose: Array
    points_body: Array
    predict_travel: Callable[[Array], Array]
    observed_area: ObservedArea | None = None
    lost_bins: Array | None = None
    tracks: Array = NO_TRACKS
    is_tracked: Array | None = None
    motion: MotionEstimate = _AT_REST


class CollisionMonitor:
    """A command is safe if the robot could follow it for a period, be commanded to stop, and keep `margin_m`.

    Within the margin a command is safe if it comes no nearer than stopping would, so that the robot can leave a
    narrow gap. Moving tracks are tested in time, and a command may also be safe because holding it clears them all.
    Call `update` before the other methods, in every period.
    """

    def __init__(self, platform: Platform, margin_m: float) -> None:
        self._outline, self._margin_m = build_collision_shape(platform.footprint), margin_m
        self._outline_samples = sample_outline(self._outline, _OUTLINE_SPACING_M)
        self._max_yaw_rate = float(platform.velocity_limits[2])
        compile_track_kernels(self._outline, _AT_REST)

    def update(self, state: SafetyState) -> None:
        self._state = state
        self.stopping_travel = state.predict_travel(np.zeros((1, 3)))[0]
        self._track_monitor, static_points = None, state.points_body
        if len(state.tracks):
            tracks_body = convert_tracks_to_body(state.tracks, state.pose)
            self._track_monitor = TrackMonitor(
                self._outline, self._margin_m, tracks_body, state.motion, self.stopping_travel
            )
            if state.is_tracked is not None and state.is_tracked.any():
                static_points = static_points[~state.is_tracked]
        self._points, self._distances = sort_by_distance(static_points)
        self._required = np.full(len(self._points), self._margin_m - _TOLERANCE_M)
        count = self._count_points_in_reach(self.stopping_travel)
        points, stopping = self._points[:count], np.empty(count)
        compute_swept_clearances(
            self._outline, self.stopping_travel, points, np.full(count, -np.inf), stopping
        )
        # Once stopping itself would use up much of the margin, a command must not prolong the approach.
        current = np.minimum(compute_clearances(self._outline, points), self._margin_m)
        self._must_stop = bool(
            (stopping < np.maximum(current - self._margin_m / 2, -_CONTACT_M) - _TOLERANCE_M).any()
        )
        self._required[:count] = np.minimum(stopping, self._margin_m) - _TOLERANCE_M
        self._allowed_depths = np.full(len(self._outline_samples), np.inf)
        depths = np.zeros(len(self._outline_samples))
        self._stays_in_observed_space(self.stopping_travel, depths)
        self._allowed_depths = np.minimum(depths, _MAX_UNOBSERVED_DEPTH_M) + _TOLERANCE_M

    def compute_min_clearances(self, pose_changes: Array) -> Array:
        """Return the distance to the nearest obstacle in m after moving by each of `pose_changes`, (count, 3)."""
        points, distances = self._points, self._distances
        if len(points) < len(self._state.points_body):
            points, distances = sort_by_distance(self._state.points_body)
        return compute_min_clearances(self._outline, points, distances, pose_changes)

    def find_hazard(self, command: Array) -> Hazard | None:
        """Return why the body twist `command`, (3,), is not safe, or None if it is."""
        return self._find_hazard(command, self._state.predict_travel(command[None])[0])

    def find_first_safe(self, commands: Array) -> Array:
        """Return the first of `commands`, (count, 3), that is safe. Zero always is, and is the fallback."""
        if not self._must_stop:
            for command, travel in zip(commands, self._state.predict_travel(commands), strict=True):
                if not command.any() or self._find_hazard(command, travel) is None:
                    return command
        return np.zeros(3)

    def limit_command(self, command: Array) -> tuple[Array, Hazard | None]:
        """Return the safe command that is most like `command`, or zero, and why `command` itself is not safe."""
        if not command.any():
            return command, None
        tracks = self._track_monitor
        if tracks:
            command = self._slow_near_people(tracks, np.ascontiguousarray(command, float))
            if not command.any():
                return command, None
        hazard = self.find_hazard(command)
        if hazard is None and not (tracks and tracks.is_on_collision_course(command)):
            return command, None
        candidates = _SCALES * command
        candidates = candidates[candidates.any(axis=1)]
        if tracks is None or not tracks.has_moving_tracks:
            return self.find_first_safe(candidates), hazard
        # Slowing down for a wall may leave the robot in a moving obstacle's path.
        if hazard and tracks.compute_continuation_margin(command) > 0:
            limited = self.find_first_safe(candidates)
            if tracks.compute_continuation_margin(limited) > 0:
                return limited, hazard
        evasion = self._select_evasion(tracks, command, candidates)
        # A command that is not at fault is replaced only by one that avoids the contact.
        is_replaced = hazard or tracks.compute_continuation_margin(evasion) > 0
        return evasion if is_replaced else command, hazard

    def _slow_near_people(self, tracks: TrackMonitor, command: Array) -> Array:
        """Return `command` at a speed that suits the people nearby. This does not count as a hazard."""
        slowed = tracks.slow_near_walkers(command)
        # A robot that is leaving someone's path keeps its speed.
        if slowed is not command and tracks.compute_continuation_margin(slowed) < min(
            tracks.compute_continuation_margin(command), 0
        ):
            slowed = command
        if not tracks.is_too_fast_near_standing(slowed, self._state.predict_travel(slowed[None])[0]):
            return slowed
        passing = tracks.scale_to_passing_speed(slowed)
        candidates = np.array([*(fraction * slowed for fraction in (0.8, 0.6, 0.45, 0.3)), passing])
        for candidate, travel in zip(candidates, self._state.predict_travel(candidates), strict=True):
            is_fast_enough = math.hypot(*candidate[:2]) >= math.hypot(*passing[:2])
            if is_fast_enough and not tracks.is_too_fast_near_standing(candidate, travel):
                return candidate
        return slowed * _ROTATION

    def _select_evasion(self, tracks: TrackMonitor, command: Array, scaled_commands: Array) -> Array:
        """Return the command most like `command` that clears the moving tracks, or else the least harmful one."""
        if self._must_stop:
            return np.zeros(3)
        evasions = np.column_stack(
            [np.outer(_EVASIONS[:, 0], command[:2]), command[2] + self._max_yaw_rate * _EVASIONS[:, 1]]
        )
        evasions[:, 2] = evasions[:, 2].clip(-self._max_yaw_rate, self._max_yaw_rate)
        # Without a requested translation, the robot is not steered.
        rows = [*(evasions.tolist() if command[:2].any() else ()), *scaled_commands.tolist(), [0.0, 0.0, 0.0]]
        candidates = np.array(list(dict.fromkeys(map(tuple, rows))))
        travels = self._state.predict_travel(candidates)
        changes = np.hypot(*(candidates - command)[:, :2].T) / max(math.hypot(*command[:2]), _TOLERANCE_M)
        changes += _EVASION_TURN_WEIGHT * np.abs(candidates[:, 2] - command[2]) / self._max_yaw_rate
        # An evasion that alternates between left and right goes straight on.
        last_turn = self._state.motion.last_command[2] - command[2]
        reversals = np.maximum(-last_turn * (candidates[:, 2] - command[2]), 0) / self._max_yaw_rate**2
        costs = changes + _REVERSAL_WEIGHT * np.sqrt(reversals)
        ranks = [tracks.rank_command(*row) for row in zip(candidates, travels, costs.tolist(), strict=True)]
        failure_count = 0
        for index in sorted(range(len(ranks)), key=ranks.__getitem__):
            # The static test is slow, so after many failures only the slowest commands are tried.
            if failure_count > _MAX_EVASION_TEST_COUNT and changes[index] < 0.75:
                continue
            if (
                not candidates[index].any()
                or self._find_static_hazard(candidates[index], travels[index]) is None
            ):
                return candidates[index]
            failure_count += 1
        return np.zeros(3)

    def _find_hazard(self, command: Array, travel: Array) -> Hazard | None:
        tracks, command = self._track_monitor, np.ascontiguousarray(command, float)
        if (
            tracks
            and tracks.has_moving_tracks
            and tracks.compute_braking_margin(command, travel) < 0
            and tracks.compute_continuation_margin(command) < 0
        ):
            return "obstacle"
        return self._find_static_hazard(command, travel)

    def _find_static_hazard(self, command: Array, travel: Array) -> Hazard | None:
        tracks = self._track_monitor
        if tracks and (
            tracks.is_too_near_standing(travel) or tracks.is_too_fast_near_standing(command, travel)
        ):
            return "obstacle"

        count = self._count_points_in_reach(travel)
        if self._must_stop or not compute_swept_clearances(
            self._outline, travel, self._points[:count], self._required[:count], np.empty(count)
        ):
            return "obstacle"
        if self._is_blind_toward(command):
            return "blind"
        return (
            None
            if self._stays_in_observed_space(travel, np.empty(len(self._outline_samples)))
            else "unobserved"
        )

    def _count_points_in_reach(self, travel: Array) -> int:
        return int(self._distances.searchsorted(compute_reach(self._outline, travel) + self._margin_m))

    def _stays_in_observed_space(self, travel: Array, depths: Array) -> bool:
        pose, area = self._state.pose, self._state.observed_area
        return area is None or compute_unobserved_depths(
            self._outline, self._outline_samples, travel, pose, area, self._allowed_depths, depths
        )

    def _is_blind_toward(self, command: Array) -> bool:
        lost_bins = self._state.lost_bins
        if lost_bins is None or not (command[0] or command[1]):
            return False
        direction = round((self._state.pose[2] + math.atan2(command[1], command[0])) / BIN_RAD)
        cone = lost_bins.take(direction + _TRAVEL_CONE_BINS, mode="wrap")
        lost_count, read_count = np.count_nonzero(cone == 1), np.count_nonzero(cone == 0)
        # A direction that is mostly out of view is left to the test of observed space.
        in_view_count = lost_count + read_count
        return bool(2 * in_view_count > len(cone) and lost_count > MAX_LOST_FRACTION * in_view_count)
