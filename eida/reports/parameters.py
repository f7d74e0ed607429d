"""Calibration parameters as text: their estimates and their meanings."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

# A regular expression for the parameter's name, and a description that refers to its groups.
_DESCRIPTIONS = {
    r"gain_(x|y|yaw)": r"Steady-state \1 velocity per unit of command. 1 is ideal.",
    r"gain_(x|y|yaw)_(\w+)": r"Steady-state \1 velocity per unit of command, in the \2 direction.",
    r"(\w+)_per_(\w+)_(\w+)": r"Coupling: \1 velocity per unit of \3 \2 command. 0 is ideal.",
    r"dead_zone_(\w+)_(\w+)": r"Dead zone: the largest \2 \1 command that causes no motion, in command units.",
    r"lag_(\w+)_s": r"Time constant of the \1 axis (s).",
    "speed_limit": "Linear velocity limit: the speed at which the robot saturates (m/s).",
    "yaw_rate_limit": "Angular velocity limit: the yaw rate at which the robot saturates (rad/s).",
    "delay_s": "Dead time between a command and the start of the response (s).",
    "lag_s": "Time constant of the first-order response that follows the dead time (s).",
    r"delay \+ lag": "Dead time plus time constant: the time to 63% of a step response (s).",
    "acceleration": "Linear acceleration limit of the body (m/s²).",
    "yaw_acceleration": "Angular acceleration limit of the body (rad/s²).",
    "skid_acceleration": "Linear acceleration at which wheel slip halves the yaw rate (m/s²).",
    "command_timeout_s": "Time after which the robot discards a command that is not repeated (s).",
    "min_turning_radius_m": "Turning radius of a car-like robot at full steering lock (m).",
    "kinematics": "Differential drive, holonomic or car-like.",
}


def format_interval(interval: Mapping[str, float] | None) -> str:
    """Format a summary's `mean`, `low` and `high`. None is a parameter that is not identified."""
    if not interval:
        return "not identified"
    # Commands in a joystick's units can make a gain tiny.
    style = ".3g" if 0 < abs(interval["high"]) < 0.02 else ".3f"
    return f"{interval['mean']:{style}} ({interval['low']:{style}} to {interval['high']:{style}})"


def format_estimates(parameters: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the name and the formatted interval of each of `parameters`."""
    return [(name, format_interval(interval)) for name, interval in parameters.items()]


def describe_parameter(name: str) -> str:
    """Return the meaning and unit of the parameter `name`, in one line."""
    matches = ((re.fullmatch(pattern, name), text) for pattern, text in _DESCRIPTIONS.items())
    return next((match.expand(text) for match, text in matches if match), "")


def build_parameter_table(
    estimates: Iterable[tuple[str, str]], heading: str = "Mean (90% interval)"
) -> pd.DataFrame:
    """Tabulate pairs of a parameter's name and its formatted estimate, with the parameter's meaning."""
    return pd.DataFrame(
        [(name, estimate, describe_parameter(name)) for name, estimate in estimates],
        columns=["Parameter", heading, "Meaning"],
    )
