"""The collision monitor's tests against tracks: moving obstacles in time, and the speed near people."""

import math

import numpy as np

from eida.geometry import Array
from eida.safety.footprint_distance import compute_clearances
from eida.safety.swept_area import compute_swept_clearances
from eida.safety.track_clearance import (
    MotionEstimate,
    bound_speed,
    compute_braking_clearance,
    compute_continuation_clearance,
)
from eida.tracking.tracks import RADIUS, VX, X
from eida.worlds.collision import CollisionShape

# Within this clearance of a standing person, the robot is slower than `PASSING_SPEED`.
PERSONAL_SPACE_M, PASSING_SPEED = 0.3, 0.25
_TRACKING_ERROR_M, _TOLERANCE_M = 0.05, 1e-5
_PASSING_TARGET_SPEED, _PASSING_MEASURED_SPEED = 0.22, 0.24
_MAX_PERSON_RADIUS_M = 0.3
# A person may also slow down to this fraction of their velocity.
_HESITATION_FRACTION = 0.4
# Toward a walking person within the range, the speed is at most the base plus the clearance per second.
_WALKING_RANGE_M, _WALKING_BASE_SPEED = 1.0, 0.4
# A command is tested as if held for this long. An evasion that only postpones the contact fails the longer test.
CONTINUATION_S, _EVASION_HORIZON_S, _POSTPONEMENT_COST = 1.5, 2.5, 2.0
_MAX_RANGE_M = 8.0
_SUFFICIENT_MARGIN_M, _CHANGE_COST_M = 0.3, 0.05


class TrackMonitor:
    """Tests commands against the tracks of one period.

    Args:
        tracks_body: The tracks in the body frame, (track_count, 5).
        stopping_travel: The travel bounds of a zero command, (3, 2).

    Attributes:
        has_moving_tracks: Whether any track in range moves.
    """

    def __init__(
        self,
        outline: CollisionShape,
        margin_m: float,
        tracks_body: Array,
        motion: MotionEstimate,
        stopping_travel: Array,
    ) -> None:
        self._outline, self._motion, self._margin_m = outline, motion, margin_m + _TRACKING_ERROR_M
        tracks = tracks_body[np.hypot(*tracks_body[:, X:VX].T) < _MAX_RANGE_M]
        is_moving = tracks[:, VX:RADIUS].any(axis=1)
        self._walkers = tracks[is_moving & (tracks[:, RADIUS] <= _MAX_PERSON_RADIUS_M)]
        hesitating = self._walkers * (1, 1, _HESITATION_FRACTION, _HESITATION_FRACTION, 1)
        self._moving, self.has_moving_tracks = (
            np.vstack([tracks[is_moving], hesitating]),
            bool(is_moving.any()),
        )
        self._standing_centers, self._standing_radii = (
            tracks[~is_moving, X:VX].copy(),
            tracks[~is_moving, RADIUS],
        )
        # As for a point: within the margin, a command may come no nearer than stopping would.
        self._required_m = np.minimum(self._sweep_standing(stopping_travel), self._margin_m) - _TOLERANCE_M

    def is_too_near_standing(self, travel: Array) -> bool:
        return bool((self._sweep_standing(travel) < self._required_m).any())

    def is_too_fast_near_standing(self, command: Array, travel: Array) -> bool:
        """Return whether the robot could be within `PERSONAL_SPACE_M` of a standing person at over `PASSING_SPEED`."""
        if not len(self._standing_radii) or not command[:2].any():
            return False
        # A robot that is still too fast must brake in full, as it would only approach the slow command's speed.
        is_slow = math.hypot(*self._motion.twist_body[:2]) < _PASSING_MEASURED_SPEED and (
            self._bound_speed(command) <= _PASSING_TARGET_SPEED + _TOLERANCE_M
        )
        return not is_slow and self._sweep_standing(travel).min() < PERSONAL_SPACE_M + _TRACKING_ERROR_M

    def scale_to_passing_speed(self, command: Array) -> Array:
        """Return `command` with its translation slow enough to pass a standing person."""
        # The bound saturates, so one division may not suffice.
        while (speed := self._bound_speed(command)) > _PASSING_TARGET_SPEED:
            fraction = 0.97 * _PASSING_TARGET_SPEED / speed
            command = command * (fraction, fraction, 1.0)
        return command

    def slow_near_walkers(self, command: Array) -> Array:
        """Return `command`, slowed on the same arc if it moves toward a walking person nearby."""
        ahead = self._walkers[self._walkers[:, X:VX] @ command[:2] > 0]
        if not len(ahead):
            return command
        clearance_m = (compute_clearances(self._outline, ahead[:, X:VX].copy()) - ahead[:, RADIUS]).min()
        max_speed, speed = _WALKING_BASE_SPEED + max(clearance_m, 0.0), math.hypot(*command[:2])
        return (
            command * (max_speed / speed) if clearance_m < _WALKING_RANGE_M and speed > max_speed else command
        )

    def compute_braking_margin(self, command: Array, travel: Array) -> float:
        """Return a positive distance if the robot can stop after `command` without moving into a moving track."""
        return (
            compute_braking_clearance(self._outline, self._moving, self._motion, command, travel)
            - self._margin_m
        )

    def compute_continuation_margin(self, command: Array, horizon_s: float = CONTINUATION_S) -> float:
        """Return a positive distance if holding `command` keeps clear of every moving track."""
        return (
            compute_continuation_clearance(self._outline, self._moving, self._motion, command, horizon_s)
            - self._margin_m
        )

    def is_on_collision_course(self, command: Array) -> bool:
        """Return whether a moving track would hit the robot both if it held `command` and if it stopped."""
        return (
            self.has_moving_tracks
            and bool(command[:2].any())
            and self.compute_continuation_margin(command) < -self._margin_m
            and self.compute_continuation_margin(np.zeros(3)) < 0
        )

    def rank_command(self, command: Array, travel: Array, change: float) -> tuple[int, float]:
        """Return a sort key, lowest first, for a replacement that differs from the requested command by `change`.

        Commands that clear every track come first, then those that are not at fault, then those that only use up
        the margin. If contact is unavoidable, the slowest is best.
        """
        continuation_m = self.compute_continuation_margin(command)
        if continuation_m > 0:
            later_m = self.compute_continuation_margin(command, _EVASION_HORIZON_S)
            return 0, change - min(continuation_m, _SUFFICIENT_MARGIN_M) - _POSTPONEMENT_COST * min(
                later_m, 0.0
            )
        braking_m = self.compute_braking_margin(command, travel)
        if braking_m > 0:
            return 1, _CHANGE_COST_M * change - continuation_m
        if continuation_m > -self._margin_m:
            return 2, _CHANGE_COST_M * change - continuation_m - braking_m
        return 3, math.hypot(*command[:2]) + abs(command[2]) * self._outline.outer_radius

    def _bound_speed(self, command: Array) -> float:
        return math.hypot(*(bound_speed(self._motion, axis, abs(command[axis])) for axis in range(2)))

    def _sweep_standing(self, travel: Array) -> Array:
        """Return the clearance from the area that `travel` sweeps to each standing track's disc."""
        clearances = np.empty(len(self._standing_radii))
        if len(clearances):
            required = np.full(len(clearances), -np.inf)
            compute_swept_clearances(self._outline, travel, self._standing_centers, required, clearances)
        return clearances - self._standing_radii


def compile_track_kernels(outline: CollisionShape, motion: MotionEstimate) -> None:
    """Run each test once, so that nothing is compiled when the first person appears in front of a moving robot."""
    command, travel = np.array([1.0, 0.0, 0.0]), np.zeros((3, 2))
    monitor = TrackMonitor(outline, 0.0, np.array([(2.0, 0, 1, 0, 0.2), (2.0, 0, 0, 0, 0.2)]), motion, travel)
    monitor.compute_braking_margin(command, travel)
    monitor.compute_continuation_margin(command)
    monitor.scale_to_passing_speed(monitor.slow_near_walkers(command))


def convert_tracks_to_body(tracks: Array, pose: Array) -> Array:
    """Return `tracks`, which are in the parent frame of `pose`, in the frame of `pose`."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    rotation = np.array([(cos, -sin), (sin, cos)])
    return np.column_stack(
        [(tracks[:, X:VX] - pose[:2]) @ rotation, tracks[:, VX:RADIUS] @ rotation, tracks[:, RADIUS]]
    )
