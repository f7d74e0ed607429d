"""The trot's reference motion, computed from the command, and its gait phase."""

import math
from typing import Any

import numpy as np

from eida.compute.kernels import kernel
from eida.robots.quadruped.body import Vector
from eida.robots.quadruped.leg_control import PointState
from eida.robots.quadruped.lumped_model import LumpedModel
from eida.robots.quadruped.state import TrunkState
from eida.robots.quadruped.terrain import StairTerrain, compute_ramp_height
from eida.robots.quadruped.vectors import (
    add_scaled,
    clamp_symmetric,
    clip_norm,
    cross,
    dot,
    read_vector,
    rotate_about_z,
    scale_vector,
)

STEP_S = 0.01
MAX_SPEED, MAX_YAW_RATE = 1.6, 2.0
# The command and the speed below which the robot stands, in m/s and rad/s.
STAND_COMMAND_THRESHOLD, STAND_SPEED_THRESHOLD = 0.015, 0.12
WALKING_LAG_GAIN, STANDING_LAG_GAIN = 1.0, 4.0
MAX_POSITION_LAG, MAX_YAW_LAG = 0.08, 0.15
STEADY_ACCELERATION = 0.1

# The trot's state for one robot.
GAIT_STATE_DTYPE = np.dtype(
    [
        ("twist", "f8", 3),  # The command, within the acceleration limits.
        ("lag", "f8", 3),  # The trunk's integrated tracking error: forward, left and yaw.
        ("footholds", "f8", (4, 3)),  # Each foot centre's touchdown target, in the world frame.
        ("levels", "i8", 4),  # The level on which each foot last stood.
        ("phase", "f8"),  # From 0 to 1 over a step.
        ("pair", "i8"),  # The swing diagonal, as the index of its front leg.
        ("walking", "?"),
    ],
    align=True,
)
# One robot's record of that type.
GaitState = Any


@kernel
def compute_feasible_command(
    body: LumpedModel, terrain: StairTerrain, trunk: TrunkState, command: Vector
) -> Vector:
    """Return `command` limited to the gait's maximum speeds on the local terrain."""
    velocity = clip_norm((command[0], command[1], 0.0), MAX_SPEED)
    x, lookahead_m = trunk.position[0], 2 * body.hip[0] + terrain.tread / 2
    if compute_ramp_height(terrain, x + lookahead_m) > compute_ramp_height(terrain, x - lookahead_m):
        climbing_speed = abs(rotate_about_z(velocity, trunk.yaw)[0])
        velocity = scale_vector(velocity, body.trot.stair_speed / max(climbing_speed, body.trot.stair_speed))
    return velocity[0], velocity[1], clamp_symmetric(command[2], MAX_YAW_RATE)


@kernel
def track_command(
    gait_state: GaitState, trunk: TrunkState, command: Vector, acceleration_limits: tuple[float, float]
) -> tuple[Vector, Vector]:
    """Ramp the reference twist toward `command`, and return the target world-frame velocity and acceleration.

    `acceleration_limits` are linear (m/s²) and yaw (rad/s²).
    """
    twist, lag = gait_state["twist"], gait_state["lag"]
    change = clip_norm((command[0] - twist[0], command[1] - twist[1], 0.0), acceleration_limits[0] * STEP_S)
    twist[0] += change[0]
    twist[1] += change[1]
    twist[2] += clamp_symmetric(command[2] - twist[2], acceleration_limits[1] * STEP_S)
    velocity = rotate_about_z((twist[0], twist[1], 0.0), trunk.yaw)
    acceleration = add_scaled(
        cross((0.0, 0.0, twist[2]), velocity), rotate_about_z(change, trunk.yaw), 1 / STEP_S
    )

    # Legs respond to a speed change one step late. Integrating that transient error would cause overshoot.
    steadiness = 1 / (1 + dot(change, change) / (STEADY_ACCELERATION * STEP_S) ** 2)
    error = rotate_about_z(add_scaled(velocity, trunk.velocity, -1.0), -trunk.yaw)
    position_lag = add_scaled(read_vector(lag, 0), error, steadiness * STEP_S)
    position_lag = clip_norm((position_lag[0], position_lag[1], 0.0), MAX_POSITION_LAG)
    lag[0], lag[1] = position_lag[0], position_lag[1]
    lag[2] = clamp_symmetric(lag[2] + (twist[2] - trunk.angular_velocity[2]) * STEP_S, MAX_YAW_LAG)
    gain = WALKING_LAG_GAIN if gait_state["walking"] else STANDING_LAG_GAIN
    return add_scaled(velocity, rotate_about_z(position_lag, trunk.yaw), gain), acceleration


@kernel
def advance_gait_phase(body: LumpedModel, gait_state: GaitState, center: PointState) -> None:
    """Advance the phase by `STEP_S`. At the end of a step, decide whether to walk or to stand."""
    if gait_state["walking"]:
        gait_state["phase"] += STEP_S / body.trot.step_s
        if gait_state["phase"] < 1 - 1e-9:
            return
        gait_state["pair"] = 1 - gait_state["pair"]
    twist = read_vector(gait_state["twist"], 0)
    speed = math.hypot(center.velocity[0], center.velocity[1])
    speed_threshold = STAND_SPEED_THRESHOLD if gait_state["walking"] else 3 * STAND_SPEED_THRESHOLD
    was_walking = gait_state["walking"]
    gait_state["phase"] = 0.0
    gait_state["walking"] = dot(twist, twist) > STAND_COMMAND_THRESHOLD**2 or speed > speed_threshold
    if was_walking != gait_state["walking"]:
        # Reset the integrated error, so that a standing trunk holds the position where it stopped.
        gait_state["lag"][:] = 0
