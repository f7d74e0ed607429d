"""A calibration as YAML for Nav2 and `diff_drive_controller`. An unidentified parameter becomes a comment."""

import re
import textwrap
from typing import NamedTuple

import numpy as np

from eida.calibration.parameters import AXIS_NAMES, DIRECTION_SIGNS
from eida.calibration.result import Calibration
from eida.errors import EidaError
from eida.geometry import Array

_PREAMBLE = """\
# From `eida {command}`. Merge these into your own parameters; whatever is left out keeps your value.
# Limits are the most that the robot was seen to do. Keep lower ones that you have set for safety.
"""
_ODOMETRY_NOTE = "These scale the wheel odometry too. That is right if a gain comes from wheel size or skid."
_NO_GROUND_TRUTH = (
    "This calibration has no ground truth: its gains were measured against the wheel odometry itself, so wheel "
    "multipliers would corrupt the odometry. Calibrate again with --reference scans, or another independent pose."
)


class WheelMultipliers(NamedTuple):
    """Of `diff_drive_controller`, which turns its wheels at `(v ∓ w · separation / 2) / radius`."""

    left_radius: float
    right_radius: float
    separation: float

    def compensate_gains(self, gains: Array) -> WheelMultipliers:
        """Return multipliers for unit gains. Speed scales as 1 / radius, and yaw rate as separation / radius."""
        x, _, yaw = gains
        return WheelMultipliers(self.left_radius * x, self.right_radius * x, self.separation * x / yaw)


def format_ros1_parameters(calibration: Calibration, present: WheelMultipliers, controller: str) -> str:
    """Return the YAML that corrects the `present` multipliers of a ROS 1 `diff_drive_controller`."""
    calibration.validate_platform()
    return _PREAMBLE.format(command=calibration.summary["command"]) + _format_block(
        _validate_controller_name(controller), _format_multipliers(calibration, present, ros1=True)
    )


def format_ros2_parameters(
    calibration: Calibration, present: WheelMultipliers | None, controller: str
) -> str:
    """Return the YAML for ROS 2. With `present` multipliers, Nav2's values assume the corrected controller."""
    calibration.validate_platform()
    gains = np.abs([gain.mean for gain in calibration.gains])
    # Nav2 limits commands, so each motion is divided by the gain that the robot will have.
    final_gains = np.where(np.isnan(gains), np.nan, 1) if present else gains
    velocity_limits = calibration.platform.velocity_limits if calibration.platform else np.inf
    sizes = [
        _get_means(calibration, *(f"dead_zone_{axis}_{direction}" for axis in AXIS_NAMES))
        for direction in DIRECTION_SIGNS
    ]
    limits, accelerations, dead_zones = np.where(
        [True, _is_holonomic(calibration), True],
        [
            np.minimum(
                _get_means(calibration, "speed_limit", "speed_limit", "yaw_rate_limit") / final_gains,
                velocity_limits,
            ),
            _get_means(calibration, "acceleration", "acceleration", "yaw_acceleration") / final_gains,
            np.fmax(*sizes) * gains / final_gains,
        ],
        0,
    )
    follow_path = _format_comment("For MPPI:") + _format_mppi(limits, accelerations, dead_zones, calibration)
    follow_path += _format_comment("For DWB:") + _format_dwb(
        limits, accelerations, dead_zones, _is_holonomic(calibration)
    )
    nodes = {
        "velocity_smoother": _format_smoother(limits, accelerations, dead_zones),
        "controller_server": _format_block("FollowPath", follow_path),
    }
    if not _is_holonomic(calibration) or present:
        nodes[_validate_controller_name(controller)] = _format_multipliers(calibration, present, ros1=False)
    blocks = [_format_block(node, _format_block("ros__parameters", text)) for node, text in nodes.items()]
    if not _has_entries("".join(blocks)):
        raise EidaError(
            "This calibration identified no limit and no dead time, so Nav2 has nothing to take from it. "
            + (
                "For diff_drive_controller, give --multipliers."
                if calibration.has_ground_truth
                else _NO_GROUND_TRUTH
            )
        )
    return "\n".join([_PREAMBLE.format(command=calibration.summary["command"]), *blocks])


def _get_means(calibration: Calibration, *names: str) -> Array:
    """Return each parameter's mean, or NaN if it is not identified."""
    return np.array([calibration.get_estimate(name).mean for name in names])


def _is_holonomic(calibration: Calibration) -> bool:
    if calibration.platform:
        return calibration.platform.commands.max_vy > 0
    return calibration.get_estimate("gain_y").is_identified


def _format_smoother(limits: Array, accelerations: Array, dead_zones: Array) -> str:
    text = _format_entries(
        max_velocity=limits, min_velocity=-limits, max_accel=accelerations, max_decel=-accelerations
    )
    if np.isnan(dead_zones).any():
        return text + _format_entries(deadband_velocity=dead_zones)
    return text + _format_comment(
        f"deadband_velocity: {_format_number(dead_zones)} is left off: it zeroes each axis by itself, so it would also "
        "drop the gentle turns that the robot follows while it drives."
    )


def _format_mppi(limits: Array, accelerations: Array, dead_zones: Array, calibration: Calibration) -> str:
    (vx, vy, wz), (ax, ay, az), (delay_s,) = limits, accelerations, _get_means(calibration, "delay_s")
    text = _format_entries(vx_max=vx, wz_max=wz, ax_max=ax, ax_min=-ax, az_max=az)
    text += _format_entries(model_delay_vx=delay_s, model_delay_wz=delay_s)
    if _is_holonomic(calibration):
        text += _format_entries(vy_max=vy, ay_max=ay, ay_min=-ay, model_delay_vy=delay_s)
    return text + _format_block("VelocityDeadbandCritic", _format_entries(deadband_velocities=dead_zones))


def _format_dwb(limits: Array, accelerations: Array, dead_zones: Array, is_holonomic: bool) -> str:
    (vx, vy, wz), (ax, ay, az) = limits, accelerations
    text = _format_entries(max_vel_x=vx, max_vel_theta=wz, max_speed_xy=limits[:2].max())
    text += _format_entries(acc_lim_x=ax, decel_lim_x=-ax, acc_lim_theta=az, decel_lim_theta=-az)
    if is_holonomic:
        text += _format_entries(max_vel_y=vy, min_vel_y=-vy, acc_lim_y=ay, decel_lim_y=-ay)
    return text + _format_entries(min_speed_xy=dead_zones[:2].max(), min_speed_theta=dead_zones[2])


def _format_multipliers(calibration: Calibration, present: WheelMultipliers | None, ros1: bool) -> str:
    gains = np.array([gain.mean for gain in calibration.gains])
    if present is None and not calibration.has_ground_truth:
        return _format_comment(_NO_GROUND_TRUTH)
    if present is None:
        factors = WheelMultipliers(1, 1, 1).compensate_gains(gains)
        return _format_comment(
            f"For gains of 1, multiply both wheel radius multipliers by {_format_number(factors.left_radius)} and "
            f"wheel_separation_multiplier by {_format_number(factors.separation)}. Give yours with --multipliers to "
            "have that done, and Nav2's values above changed to match."
        )
    if _is_holonomic(calibration):
        raise EidaError(
            "This robot moves sideways, so it has no diff_drive_controller. Leave out --multipliers."
        )
    if not calibration.has_ground_truth:
        raise EidaError(f"--multipliers is refused. {_NO_GROUND_TRUTH}")
    if (gains <= 0).any() or np.isnan(gains).all():
        raise EidaError(
            f"Multipliers need a positive gain and no negative one; the gains are {_format_number(gains)}."
        )
    left, right, separation = present.compensate_gains(np.nan_to_num(gains, nan=1))
    text = _format_comment(
        f"In place of {_format_number(np.array(present))} (left, right, separation). {_ODOMETRY_NOTE}"
    )
    if np.isnan(gains[2]):
        text += _format_comment("gain_yaw was not identified, so these keep the turning as it is.")
    if np.isnan(gains[0]):
        left = right = np.nan
    # In ROS 1 the shared one, if it is set, overrides the two sides'.
    if ros1 and present.left_radius == present.right_radius:
        text += _format_entries(wheel_radius_multiplier=left)
    else:
        text += _format_entries(left_wheel_radius_multiplier=left, right_wheel_radius_multiplier=right)
    return text + _format_entries(wheel_separation_multiplier=separation)


def _validate_controller_name(controller: str) -> str:
    if not re.fullmatch(r"(/?[A-Za-z]\w*)(/[A-Za-z]\w*)*", controller, re.ASCII):
        raise EidaError(f"--controller {controller!r}: not a ROS name, such as jackal_velocity_controller.")
    return controller


def _format_entries(**values: float | Array) -> str:
    return "".join(
        f"# {name}: {_format_number(value)}  not identified\n"
        if np.isnan(value).any()
        else f"{name}: {_format_number(value)}\n"
        for name, value in values.items()
    )


def _format_number(value: float | Array) -> str:
    """Format with a decimal point and no exponent, as ROS 2 rejects an integer for a double parameter."""
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(_format_number, value))}]"
    return "?" if np.isnan(value) else np.format_float_positional(value + 0.0, 4, fractional=False, trim="0")


def _format_comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ") + "\n"


def _format_block(key: str, text: str) -> str:
    """Nest `text` under `key`. The key is commented out if it would be empty, which ROS 2 rejects."""
    return f"{'' if _has_entries(text) else '# '}{key}:\n{textwrap.indent(text, '  ')}"


def _has_entries(text: str) -> bool:
    return any(not line.lstrip().startswith("#") for line in text.splitlines())
