"""The parameter layout of the velocity interface models. Parameter arrays are (row_count, particle_count).

The simple model is the first `SIMPLE_ROW_COUNT` rows, and the extended model adds the rows named below. The
grey-box model appends body accelerations to the simple model. Those are accessed by name, never by row index.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from eida.errors import EidaError
from eida.geometry import Array

if TYPE_CHECKING:
    from eida.robots.interface import Interface

LOG_GAIN = 0  # One row each for x, y and yaw.
LOG_SPEED_LIMIT = 3
LOG_YAW_RATE_LIMIT = 4
DELAY_S = 5
LOG_LAG = 6
SIMPLE_ROW_COUNT = 7

LOG_LAG_RATIO = 7  # The time constants of y and of yaw, each divided by that of x.
LOG_DEAD_ZONE = 9  # Forward x, y, yaw, then reverse; in command units.
MIXING = 15  # 3 × 3, output by input. With the identity added, it multiplies the saturated twist.
MIXING_BY_SIGN = 24  # The same for the twist's absolute values: its diagonal is the gain asymmetry.
DRIFT = 33  # A constant twist offset that applies outside the dead zone.
EXTENDED_ROW_COUNT = 36

MAX_DELAY_S = 1.0
MIN_LAG_S = 0.005
NO_LIMIT = 1e3

AXIS_NAMES = ("x", "y", "yaw")
DIRECTION_SIGNS = {"forward": 1, "reverse": -1}
GAIN_NAMES = ("gain_x", "gain_y", "gain_yaw")
PARAMETER_NAMES = (*GAIN_NAMES, "speed_limit", "yaw_rate_limit", "delay_s", "lag_s")
# At `skid_acceleration` half the yaw rate is lost, as tyres that accelerate the robot cannot also steer it.
GREY_BOX_PARAMETER_NAMES = (*PARAMETER_NAMES, "acceleration", "yaw_acceleration", "skid_acceleration")


def encode_interface(interface: Interface) -> Array:
    """Return the simple model's parameters, (SIMPLE_ROW_COUNT,), for an interface with positive gains."""
    limits = [interface.speed_limit or NO_LIMIT, interface.yaw_rate_limit or NO_LIMIT]
    logs = np.log([interface.gain_x, interface.gain_y, interface.gain_yaw, *limits])
    return np.array([*logs, interface.delay_s, np.log(max(interface.lag_s, MIN_LAG_S))])


def in_si_units(parameters: Array) -> Array:
    """Convert the simple model's rows to SI units, in the order of `PARAMETER_NAMES`."""
    values = np.exp(parameters[:SIMPLE_ROW_COUNT])
    values[DELAY_S] = np.clip(parameters[DELAY_S], 0, MAX_DELAY_S)
    return values


def encode_grey_box_parameters(values: Mapping[str, ArrayLike]) -> Array:
    """Stack SI values, each a scalar or (variant_count,), as rows. A limit that is omitted is `NO_LIMIT`."""
    rows = [
        values[name] if name == "delay_s" else np.log(values.get(name, NO_LIMIT))
        for name in GREY_BOX_PARAMETER_NAMES
    ]
    return np.array(np.broadcast_arrays(*rows))


def decode_grey_box_parameters(parameters: Array) -> dict[str, Array]:
    """Return the SI values, (variant_count,), of each of `GREY_BOX_PARAMETER_NAMES`."""
    values = [*in_si_units(parameters), *np.exp(parameters[SIMPLE_ROW_COUNT:])]
    return dict(zip(GREY_BOX_PARAMETER_NAMES, values, strict=True))


def format_directional_gain_name(axis: int, source_axis: int, direction: str) -> str:
    """Return the summary key of the motion on `axis` per unit command on `source_axis`."""
    prefix = GAIN_NAMES[axis] if source_axis == axis else f"{AXIS_NAMES[axis]}_per_{AXIS_NAMES[source_axis]}"
    return f"{prefix}_{direction}"


def validate_twists(values: ArrayLike) -> Array:
    """Return commands or twists as a float array, (..., 3). Raise `EidaError` for any other input."""
    twists = np.asarray(values, float)
    if twists.shape[-1:] != (3,) or not np.isfinite(twists).all():
        raise EidaError(f"A twist is three finite numbers, (vx, vy, wz); got {twists.tolist()!r:.60}.")
    return twists
