"""The plausible range of each number in a user's platform file. A value outside it usually has the wrong unit."""

import math
from pathlib import Path
from typing import Any

from eida.errors import EidaError

_RADIANS = "radians, not degrees"
_FRACTION = "multiples of the command, such as 0.9"
_LOG_UNITS = "natural-log units, such as 0.2"
# The minimum and maximum non-zero magnitude, and the unit. `Platform` validates signs and zeros.
RANGES: dict[str, dict[str, tuple[float, float, str]]] = {
    "commands": {
        "max_vx": (0.01, 20, "m/s"),
        "max_vy": (0.01, 20, "m/s"),
        "max_wz": (0.01, 20, "radians a second, not degrees"),
        "linear_acceleration": (0.01, 1000, "m/s²"),
        "yaw_acceleration": (0.01, 1000, "rad/s²"),
        "timeout_s": (0.01, 30, "seconds"),
    },
    "footprint": {"length": (0.01, 5, "metres"), "width": (0.01, 5, "metres")},
    "lidar": {
        "angle_min": (0, 2 * math.tau, _RADIANS),
        "angle_max": (0, 2 * math.tau, _RADIANS),
        "yaw": (0, 6.3, _RADIANS),
        "range_min": (0, 5, "metres"),
        "range_max": (0.2, 1000, "metres"),
        "noise_std": (0, 0.5, "metres"),
    },
    "planner": {"inscribed_radius": (0.005, 3, "metres"), "inflation_radius": (0.005, 3, "metres")},
    "prior": {
        "log_gain_mean": (0, 3, _LOG_UNITS),
        "shared_gain_std": (0, 2, _LOG_UNITS),
        "axis_gain_std": (0.001, 2, _LOG_UNITS),
        "speed_limit_share": (0.01, 100, _FRACTION),
        "yaw_rate_limit_share": (0.01, 100, _FRACTION),
        "limit_std": (0.001, 2, _LOG_UNITS),
        "delay_s": (0, 5, "seconds"),
        "lag_s": (0, 5, "seconds"),
    },
    "noise": {"floor": (0.0001, 2, "m/s"), "share": (0, 2, _FRACTION), "yaw_lever": (0.01, 10, "metres")},
    "workspace": {"corners": (0, 500, "metres"), "margin": (0, 10, "metres")},
}


def validate_ranges(content: dict[str, Any], source: Path | str) -> None:
    """Validate the magnitudes in a raw platform file. Anything but a finite number is left to `Platform`."""
    for section, ranges in RANGES.items():
        fields = content.get(section)
        for key, (minimum, maximum, unit) in ranges.items():
            for value in _list_numbers(fields.get(key) if isinstance(fields, dict) else None):
                if maximum < abs(value) < math.inf or 0 < value < minimum:
                    excess = (
                        f"large (limit {maximum:g})" if abs(value) > maximum else f"small (limit {minimum:g})"
                    )
                    raise EidaError(
                        f"{source}: {section}.{key} = {value} is too {excess}. Give it in {unit}."
                    )


def _list_numbers(value: Any) -> list[float]:
    if isinstance(value, list | tuple):
        return [number for item in value for number in _list_numbers(item)]
    if isinstance(value, str):  # Validation accepts a number in quotes.
        try:
            return [float(value)]
        except ValueError:
            return []
    return [value] if isinstance(value, int | float) else []
