"""Clearance in time between a robot's predicted paths and tracks that keep their velocity.

The clearances of paths are capped at `MAX_CLEARANCE_M`.
"""

import math
from typing import NamedTuple

from eida.compute.kernels import kernel, portable
from eida.geometry import Array
from eida.safety.footprint_distance import compute_clearance
from eida.safety.response_grid import bound_steady_speed
from eida.tracking.tracks import RADIUS, VX, VY, X, Y
from eida.worlds.collision import CollisionShape

MAX_CLEARANCE_M = 2.5
# The error of a track's predicted position grows at this rate, in m/s.
_ERROR_GROWTH = 0.08
_STEP_S, _MAX_BRAKING_S = 0.05, 4.0
# Contact is the robot's fault if its nearest point approaches the obstacle faster than this, in m/s.
_FAULT_SPEED = 0.03
# The robot may stop anywhere short of its travel bound.
_TRAVEL_FRACTIONS = (1.0, 0.7, 0.4)
_MIN_TRAVEL = 0.005
# The quickest response that is considered, and the slowest. The bounds apply between them.
_FAST_DELAY_S, _FAST_LAG_S, _FAST_ACCELERATION = 0.05, 0.08, 5.0
_SLOW_DELAY_S, _SLOW_LAG_S = 0.3, 0.4


class MotionEstimate(NamedTuple):
    """The robot's measured body twist and last command, (3,), and the bounds on its response.

    Attributes:
        gains, saturations: The arguments of `bound_steady_speed` for each axis, (3, saturation_count).
    """

    twist_body: Array
    last_command: Array
    gains: Array
    saturations: Array
    delay_s: float
    lag_s: float
    deceleration: float


@kernel
def bound_speed(motion: MotionEstimate, axis: int, command: float) -> float:
    """Return the highest steady speed on `axis` for `command`, or 0 for a negative one."""
    return bound_steady_speed(command, motion.gains[axis], motion.saturations[axis])


@portable
def compute_track_clearance(
    outline: CollisionShape,
    x: float,
    y: float,
    cos: float,
    sin: float,
    tracks: Array,
    index: int,
    time_s: float,
) -> float:
    """Return the clearance in m from the footprint at `x, y`, heading `cos, sin`, to a track after `time_s`."""
    dx = tracks[index, X] + time_s * tracks[index, VX] - x
    dy = tracks[index, Y] + time_s * tracks[index, VY] - y
    return compute_clearance(outline, cos * dx + sin * dy, cos * dy - sin * dx) - tracks[index, RADIUS]


@portable
def _is_within(
    outline: CollisionShape, x: float, y: float, tracks: Array, index: int, time_s: float, clearance_m: float
) -> bool:
    """Return False if a track is certainly further than `clearance_m` from the footprint at `x, y`."""
    dx = tracks[index, X] + time_s * tracks[index, VX] - x
    dy = tracks[index, Y] + time_s * tracks[index, VY] - y
    reach_m = outline.outer_radius + tracks[index, RADIUS] + _ERROR_GROWTH * time_s + clearance_m
    return dx * dx + dy * dy < reach_m * reach_m


@kernel
def compute_braking_clearance(
    outline: CollisionShape, tracks: Array, motion: MotionEstimate, command: Array, travel: Array
) -> float:
    """Return the least clearance from a track that the robot moves toward, until it has stopped after `command`.

    Args:
        tracks: In the body frame.
        travel: The bounds of `StoppingPredictor.predict_travel` for `command`, (3, 2).
    """
    clearance_m = MAX_CLEARANCE_M
    dy = travel[1, 0] - travel[1, 1]
    lateral_speed = max(abs(motion.twist_body[1]), bound_speed(motion, 1, abs(command[1])))
    for x_side in range(2):
        sign = 1.0 - 2 * x_side
        if x_side == 1 and travel[0, 1] < _MIN_TRAVEL:
            continue
        speed = max(sign * motion.twist_body[0], bound_speed(motion, 0, sign * command[0]))
        speed = max(math.hypot(speed, lateral_speed), 0.05)
        for fraction in _TRAVEL_FRACTIONS:
            for yaw in (travel[2, 0], -travel[2, 1]):
                dx = fraction * sign * travel[0, x_side]
                distance_m = math.hypot(dx, fraction * dy)
                duration_s = distance_m / speed + min(speed / (2 * motion.deceleration), distance_m / speed)
                duration_s = min(max(duration_s, 0.3), _MAX_BRAKING_S)
                braking_s = max(min(2 * (duration_s - distance_m / speed), duration_s), _STEP_S)
                path_m = _trace_stop(
                    outline, tracks, dx, fraction * dy, fraction * yaw, duration_s, braking_s
                )
                clearance_m = min(clearance_m, path_m)
    return clearance_m


@portable
def _trace_stop(
    outline: CollisionShape,
    tracks: Array,
    dx: float,
    dy: float,
    dyaw: float,
    duration_s: float,
    braking_s: float,
) -> float:
    """Follow an arc with the total body-frame motion `dx, dy, dyaw`, at a constant rate until the last `braking_s`."""
    step_count = math.ceil(duration_s / _STEP_S)
    step_s, clearance_m = duration_s / step_count, MAX_CLEARANCE_M
    x = y = yaw = 0.0
    cos, sin = 1.0, 0.0
    for step in range(step_count):
        fraction = (
            step_s * min((duration_s - (step + 0.5) * step_s) / braking_s, 1.0) / (duration_s - braking_s / 2)
        )
        last_x, last_y, last_cos, last_sin, time_s = x, y, cos, sin, (step + 1) * step_s
        yaw += fraction * dyaw
        cos, sin = math.cos(yaw), math.sin(yaw)
        x, y = x + fraction * (cos * dx - sin * dy), y + fraction * (sin * dx + cos * dy)
        for index in range(len(tracks)):
            if not _is_within(outline, x, y, tracks, index, time_s, max(clearance_m, 0.0)):
                continue
            after_m = compute_track_clearance(outline, x, y, cos, sin, tracks, index, time_s)
            if after_m - _ERROR_GROWTH * time_s < clearance_m:
                before_m = compute_track_clearance(
                    outline, last_x, last_y, last_cos, last_sin, tracks, index, time_s
                )
                if before_m - after_m > _FAULT_SPEED * step_s:
                    clearance_m = after_m - _ERROR_GROWTH * time_s
    return clearance_m


@kernel
def compute_continuation_clearance(
    outline: CollisionShape, tracks: Array, motion: MotionEstimate, command: Array, horizon_s: float
) -> float:
    """Return the least clearance from `tracks`, in the body frame, if `command` is held for `horizon_s`.

    A predicted overlap counts for more the sooner it occurs, so that the result also ranks unsafe commands.
    """
    clearance_m = MAX_CLEARANCE_M
    for delay_s, lag_s, acceleration in (
        (_FAST_DELAY_S, _FAST_LAG_S, _FAST_ACCELERATION),
        (
            min(motion.delay_s, _SLOW_DELAY_S),
            max(min(motion.lag_s, _SLOW_LAG_S), _FAST_LAG_S),
            max(motion.deceleration, 1.5),
        ),
    ):
        vx, vy, wz = motion.twist_body[0], motion.twist_body[1], motion.twist_body[2]
        x = y = yaw = 0.0
        blend, max_change = 1 - math.exp(-_STEP_S / lag_s), acceleration * _STEP_S
        for step in range(1, round(horizon_s / _STEP_S) + 1):
            time_s = step * _STEP_S
            target = command if time_s > delay_s else motion.last_command
            vx += min(max(blend * (target[0] - vx), -max_change), max_change)
            vy += min(max(blend * (target[1] - vy), -max_change), max_change)
            wz += blend * (target[2] - wz)
            yaw += _STEP_S * wz
            cos, sin = math.cos(yaw), math.sin(yaw)
            x, y = x + _STEP_S * (cos * vx - sin * vy), y + _STEP_S * (sin * vx + cos * vy)
            for index in range(len(tracks)):
                if not _is_within(outline, x, y, tracks, index, time_s, max(clearance_m, 0.0)):
                    continue
                track_m = (
                    compute_track_clearance(outline, x, y, cos, sin, tracks, index, time_s)
                    - _ERROR_GROWTH * time_s
                )
                clearance_m = min(clearance_m, track_m if track_m > 0 else track_m * (2 - time_s / horizon_s))
    return clearance_m
