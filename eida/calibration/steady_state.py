"""The steady-state twist for a command, vectorised over particles.

The simple model scales a command and saturates it. The extended model then mixes the axes, differently for each
sign, and gates the result by a dead zone. The dead zone is an ellipsoid, because a legged robot that steps for one
axis follows small commands on the others too.
"""

import math

import numpy as np
from numba import prange

from eida.calibration import parameters as layout
from eida.calibration.parameters import EXTENDED_ROW_COUNT
from eida.compute.kernels import finite_kernel
from eida.compute.simd import (
    LANES,
    allocate_lane_buffer,
    inline_finite_kernel,
    run_particle_kernel,
    secondary_range,
)
from eida.geometry import Array

_FLOAT32_ONE = np.float32(1)  # A plain 1 would promote the arithmetic to float64.


def compute_steady_state(parameters: Array, commands: Array) -> Array:
    """Return body twists, (command_count, 3, particle_count), for `commands`, (command_count, 3)."""
    twists = np.empty((len(commands), 3, parameters.shape[1]), np.float32)
    return run_particle_kernel(
        write_steady_state, parameters, np.ascontiguousarray(commands, np.float32), twists
    )


def predict_twists(parameters: Array, commands: Array) -> Array:
    """Return the steady-state twists of one particle, (row_count, 1), for `commands`, (..., 3)."""
    return compute_steady_state(parameters, commands.reshape(-1, 3)).reshape(commands.shape).astype(float)


@finite_kernel
def write_steady_state(parameters: Array, commands: Array, twists: Array) -> None:
    row_count, particle_count = parameters.shape
    block, twist = allocate_lane_buffer(EXTENDED_ROW_COUNT), allocate_lane_buffer(3)
    for block_index in prange(-(-particle_count // LANES)):
        first_particle = block_index * LANES
        load_block(parameters, first_particle, block)
        for index in secondary_range(len(commands)):
            write_block_steady_state(
                block, row_count, commands[index, 0], commands[index, 1], commands[index, 2], twist
            )
            for axis in range(3):
                for lane in range(min(LANES, particle_count - first_particle)):
                    twists[index, axis, np.uint64(first_particle + lane)] = twist[axis, lane]


@inline_finite_kernel
def load_block(parameters: Array, first_particle: int, block: Array) -> None:
    """Fill `block` from `first_particle` on, with gains and limits in SI units and dead zones as reciprocals."""
    for index in range(len(parameters)):
        for lane in range(LANES):
            value = parameters[index, min(first_particle + lane, parameters.shape[1] - 1)]
            if index <= layout.LOG_YAW_RATE_LIMIT:
                value = math.exp(value)
            elif layout.LOG_DEAD_ZONE <= index < layout.MIXING:
                value = math.exp(-max(value, -6.0))
            block[index, lane] = value


@inline_finite_kernel
def write_block_steady_state(
    block: Array, row_count: int, vx: float, vy: float, wz: float, twist: Array
) -> None:
    """Write the block's steady-state twists for one command into `twist`, (3, LANES)."""
    for lane in range(LANES):
        x, y = block[layout.LOG_GAIN, lane] * vx, block[layout.LOG_GAIN + 1, lane] * vy
        speed_limit, yaw_rate_limit = (
            block[layout.LOG_SPEED_LIMIT, lane],
            block[layout.LOG_YAW_RATE_LIMIT, lane],
        )
        scale = speed_limit / max(math.sqrt(x * x + y * y), speed_limit)
        twist[0, lane], twist[1, lane] = scale * x, scale * y
        twist[2, lane] = min(max(block[layout.LOG_GAIN + 2, lane] * wz, -yaw_rate_limit), yaw_rate_limit)
    if row_count > layout.SIMPLE_ROW_COUNT:
        for lane in range(LANES):
            gate = _compute_gate(block, lane, vx, vy, wz)
            x, y, yaw = twist[0, lane], twist[1, lane], twist[2, lane]
            twist[0, lane] = gate * (x + _compute_mixing(block, lane, 0, x, y, yaw))
            twist[1, lane] = gate * (y + _compute_mixing(block, lane, 1, x, y, yaw))
            twist[2, lane] = gate * (yaw + _compute_mixing(block, lane, 2, x, y, yaw))


@inline_finite_kernel
def _compute_gate(block: Array, lane: int, vx: float, vy: float, wz: float) -> float:
    """Return a factor that rises from 0 to 1 as the command leaves the dead zone, and is 0.5 on its boundary."""
    squared_radius = (
        _compute_squared_ratio(block, lane, 0, vx)
        + _compute_squared_ratio(block, lane, 1, vy)
        + _compute_squared_ratio(block, lane, 2, wz)
    )
    fourth_power = squared_radius * squared_radius
    return _FLOAT32_ONE - _FLOAT32_ONE / (_FLOAT32_ONE + fourth_power * fourth_power)  # type: ignore[return-value]


@inline_finite_kernel
def _compute_squared_ratio(block: Array, lane: int, axis: int, command: float) -> float:
    forward, reverse = block[layout.LOG_DEAD_ZONE + axis, lane], block[layout.LOG_DEAD_ZONE + 3 + axis, lane]
    ratio = command * (forward if command > 0 else reverse)
    return ratio * ratio


@inline_finite_kernel
def _compute_mixing(block: Array, lane: int, axis: int, x: float, y: float, yaw: float) -> float:
    signed_row, unsigned_row = layout.MIXING + 3 * axis, layout.MIXING_BY_SIGN + 3 * axis
    signed = block[signed_row, lane] * x + block[signed_row + 1, lane] * y + block[signed_row + 2, lane] * yaw
    unsigned = (
        block[unsigned_row, lane] * abs(x)
        + block[unsigned_row + 1, lane] * abs(y)
        + block[unsigned_row + 2, lane] * abs(yaw)
    )
    return signed + unsigned + block[layout.DRIFT + axis, lane]
