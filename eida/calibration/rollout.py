"""Predict the window means of a robot's velocity estimate over a sequence of commands.

A command is held for one step, so the first-order lag has an exact discretisation. The lag is linear, so the dead
time can be applied after it: a delayed window is a difference of cumulative sums, read at an earlier step.
"""

import math

import numpy as np
from numba import prange

from eida.calibration import parameters as layout
from eida.calibration.parameters import EXTENDED_ROW_COUNT
from eida.calibration.steady_state import load_block, write_block_steady_state
from eida.compute.kernels import finite_kernel
from eida.compute.simd import (
    LANES,
    allocate_lane_buffer,
    inline_finite_kernel,
    run_particle_kernel,
    secondary_range,
)
from eida.geometry import Array

STEP_S = 0.05
_HISTORY_STEP_COUNT = 32  # Steps of cumulative sums to keep: a power of two above the longest delay.
_RING_BUFFER_ROW_COUNT = 3 * _HISTORY_STEP_COUNT


def predict_window_means(parameters: Array, commands: Array, window_ends: Array) -> Array:
    """Return the mean body twists, (..., window_count, 3, particle_count), of robots that start at rest.

    Args:
        parameters: (row_count, particle_count).
        commands: One for each step, (..., step_count, 3). The twist is read at the end of the step.
        window_ends: The number of steps done when each window ends, increasing, (window_count,).
    """
    sequences = np.ascontiguousarray(commands.reshape(-1, *commands.shape[-2:]), np.float32)
    particle_count, ends = parameters.shape[1], np.ascontiguousarray(window_ends, np.int64)
    padded = np.empty((len(sequences), len(ends), 3, -(-particle_count // LANES) * LANES), np.float32)
    means = run_particle_kernel(write_window_means, parameters, sequences, ends, padded)
    return means[..., :particle_count].reshape(*commands.shape[:-2], len(ends), 3, -1)


@finite_kernel
def write_window_means(parameters: Array, sequences: Array, window_ends: Array, means: Array) -> None:
    row_count, particle_count = parameters.shape
    block, smoothing, taps, totals = (
        allocate_lane_buffer(EXTENDED_ROW_COUNT),
        allocate_lane_buffer(3),
        allocate_lane_buffer(_RING_BUFFER_ROW_COUNT),
        allocate_lane_buffer(_RING_BUFFER_ROW_COUNT),
    )
    target, twist, total, previous_total, delayed = (
        allocate_lane_buffer(3),
        allocate_lane_buffer(3),
        allocate_lane_buffer(3),
        allocate_lane_buffer(3),
        allocate_lane_buffer(3),
    )
    for block_index in prange(-(-particle_count // LANES)):
        first_particle = block_index * LANES
        load_block(parameters, first_particle, block)
        min_steps_back, max_steps_back = _load_timing(block, row_count, smoothing, taps)
        for sequence in secondary_range(len(sequences)):
            commands = sequences[sequence]
            twist[:], previous_total[:], total[:], totals[:3], totals[-3 * max_steps_back :] = 0, 0, 0, 0, 0
            start = 0
            for window, end in enumerate(window_ends):
                for step in range(start, end):
                    if step == 0 or _has_command_changed(commands, step):
                        write_block_steady_state(
                            block, row_count, commands[step, 0], commands[step, 1], commands[step, 2], target
                        )
                    _step_lag(target, smoothing, twist, total, totals, step)
                _apply_delay(totals, taps, min_steps_back, max_steps_back, end, delayed)
                inverse_length = np.float32(1 / (end - start))
                for axis in range(3):
                    for lane in range(LANES):
                        mean = inverse_length * (delayed[axis, lane] - previous_total[axis, lane])
                        means[sequence, window, axis, np.uint64(first_particle + lane)] = mean
                        previous_total[axis, lane] = delayed[axis, lane]
                start = end


@inline_finite_kernel
def _step_lag(target: Array, smoothing: Array, twist: Array, total: Array, totals: Array, step: int) -> None:
    """Advance the lag by one step. `totals` is a ring buffer of the twist's cumulative sums."""
    slot = (step + 1) & (_HISTORY_STEP_COUNT - 1)
    for axis in range(3):
        for lane in range(LANES):
            twist[axis, lane] += smoothing[axis, lane] * (target[axis, lane] - twist[axis, lane])
            total[axis, lane] += twist[axis, lane]
            totals[3 * slot + axis, lane] = total[axis, lane]


@inline_finite_kernel
def _apply_delay(
    totals: Array, taps: Array, min_steps_back: int, max_steps_back: int, step: int, delayed: Array
) -> None:
    """Write each lane's cumulative sum at one dead time before `step` into `delayed`."""
    for axis in range(3):
        for lane in range(LANES):
            delayed[axis, lane] = 0
    for steps_back in range(min_steps_back, max_steps_back + 1):
        slot, tap = (step - steps_back) & (_HISTORY_STEP_COUNT - 1), steps_back & (_HISTORY_STEP_COUNT - 1)
        for axis in range(3):
            for lane in range(LANES):
                delayed[axis, lane] += taps[3 * tap + axis, lane] * totals[3 * slot + axis, lane]


@inline_finite_kernel
def _has_command_changed(commands: Array, step: int) -> bool:
    return (
        commands[step, 0] != commands[step - 1, 0]
        or commands[step, 1] != commands[step - 1, 1]
        or commands[step, 2] != commands[step - 1, 2]
    )


@inline_finite_kernel
def _load_timing(block: Array, row_count: int, smoothing: Array, taps: Array) -> tuple[int, int]:
    """Write each lag's smoothing factor, and each delay as weights on two past steps. Return those steps' range."""
    taps[:] = 0
    min_steps_back, max_steps_back = _HISTORY_STEP_COUNT, 0
    for lane in range(LANES):
        delay_steps = min(max(block[layout.DELAY_S, lane], 0.0), layout.MAX_DELAY_S) / STEP_S
        steps_back = int(delay_steps)
        min_steps_back, max_steps_back = min(min_steps_back, steps_back), max(max_steps_back, steps_back + 1)
        for axis in range(3):
            if axis == 0 or row_count > layout.SIMPLE_ROW_COUNT:
                log_ratio = block[layout.LOG_LAG_RATIO + axis - 1, lane] if axis > 0 else 0.0
                rate = STEP_S * math.exp(-block[layout.LOG_LAG, lane] - log_ratio)
                # Between two steps the twist follows the lag's exponential, not a line.
                step_smoothing = -math.expm1(-rate)
                newer_weight = -math.expm1(-rate * (steps_back + 1 - delay_steps)) / step_smoothing
            smoothing[axis, lane] = step_smoothing
            taps[3 * steps_back + axis, lane], taps[3 * steps_back + 3 + axis, lane] = (
                newer_weight,
                1 - newer_weight,
            )
    return min_steps_back, max_steps_back
