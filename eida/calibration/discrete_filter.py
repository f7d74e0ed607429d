"""The simple interface model in series with a traction-limited body, discretised at the command period.

Parameters have one row for each of `GREY_BOX_PARAMETER_NAMES`, and one column per variant.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange
from torch import Tensor

from eida.calibration import parameters as layout
from eida.calibration.steady_state import compute_steady_state, write_steady_state
from eida.compute.devices import bind_kernel
from eida.compute.kernels import kernel, portable
from eida.geometry import Array, ArrayOrTensor

_SETTLING_TIME_CONSTANTS = 4
_HISTORY_OFFSET = 7


class DiscreteResponse(NamedTuple):
    """Body twists in each period, (robot_count, period_count, 3), or in one, (robot_count, 3).

    Attributes:
        interface_mean, interface_end: The interface's output, averaged over the period and at its end.
        body_twist: `interface_mean` after the acceleration limits and skid.
        previous_interface_mean, previous_body_twist: Those of the previous period.
    """

    interface_mean: ArrayOrTensor
    interface_end: ArrayOrTensor
    body_twist: ArrayOrTensor
    previous_interface_mean: ArrayOrTensor
    previous_body_twist: ArrayOrTensor


class ResponseFilterTables(NamedTuple):
    """The variants' parameters in the form that the kernels take.

    Attributes:
        interfaces: The simple model's rows, (SIMPLE_ROW_COUNT, variant_count).
        filters: From past steady-state twists, newest first, to a period's mean and end, (variant_count, 2, tap_count).
        max_twist_changes: The body's three accelerations times the period, (variant_count, 3).
    """

    interfaces: ArrayOrTensor
    filters: ArrayOrTensor
    max_twist_changes: ArrayOrTensor


class DiscreteResponseModel:
    """A robot's state is its variant index, its last two twists, and the steady-state twists of past commands."""

    def __init__(self, parameters: Array, period_s: float) -> None:
        delays_s, lags_s = layout.in_si_units(parameters)[layout.DELAY_S :, :, None]
        self._tap_count = math.ceil((delays_s + _SETTLING_TIME_CONSTANTS * lags_s).max() / period_s) + 1
        elapsed_s = np.maximum(period_s * np.arange(self._tap_count + 1) - delays_s, 0)
        # The step response's mean over each period, and its value at each one's end.
        step_response = -np.expm1(-elapsed_s / lags_s)
        steps = np.stack(
            [np.diff(elapsed_s - lags_s * step_response) / period_s, step_response[:, 1:]], axis=1
        )
        steps[..., -1] = 1  # The last tap takes the truncated tail, so that the DC gain is exact.
        interfaces, max_changes = (
            parameters[: layout.SIMPLE_ROW_COUNT],
            period_s * np.exp(parameters[layout.SIMPLE_ROW_COUNT :].T),
        )
        tables = interfaces, np.diff(steps, prepend=0), max_changes
        self.tables = ResponseFilterTables(*(np.ascontiguousarray(table, float) for table in tables))

    def create_rest_state(self, variants: Array) -> Array:
        state = np.zeros((len(variants), _HISTORY_OFFSET + 3 * self._tap_count), np.float32)
        state[:, 0] = variants
        return state

    def simulate_commands(self, sequences: Array, state: Array | None = None) -> DiscreteResponse:
        """Simulate every variant on each of `sequences`, (sequence_count, period_count, 3), sequence-major.

        They start at rest, or from `state`, which has a row per variant and is updated if there is one sequence.
        """
        state = self.create_rest_state(np.arange(len(self.tables.filters))) if state is None else state
        steady = compute_steady_state(self.tables.interfaces, sequences.reshape(-1, 3)).reshape(
            *sequences.shape, -1
        )
        steady = np.ascontiguousarray(np.moveaxis(steady, -1, 1)).reshape(-1, *sequences.shape[1:])
        states = state if len(sequences) == 1 else np.tile(state, (len(sequences), 1))
        fields = np.empty((len(DiscreteResponse._fields), *steady.shape), np.float32)
        write_discrete_response(self.tables, states, steady, fields)
        return DiscreteResponse(*fields)


def step_response_model(tables: ResponseFilterTables, state: Tensor, commands: Tensor) -> DiscreteResponse:
    """Apply `commands`, (robot_count, 3), for one period. `state` is updated in place."""
    robot_count, variant_count = len(state), len(tables.filters)
    by_variant = state.new_empty(robot_count, 3, variant_count)
    fields = state.new_empty(len(DiscreteResponse._fields), robot_count, 1, 3)
    bind_kernel(
        write_steady_state,
        variant_count,
        tables.interfaces,
        commands.contiguous(),
        by_variant,
        secondary_count=robot_count,
    )()
    steady = by_variant.gather(2, state[:, :1, None].long().expand(-1, 3, -1)).view(robot_count, 1, 3)
    bind_kernel(write_discrete_response, robot_count, tables, state, steady, fields)()
    return DiscreteResponse(*fields[:, :, 0])


@kernel
def write_discrete_response(
    tables: ResponseFilterTables, states: Array, steady: Array, fields: Array
) -> None:
    """Fill `fields`, (5, robot_count, period_count, 3), from the steady-state twist of each period's command."""
    tap_count = tables.filters.shape[2]
    for robot in prange(len(states)):
        state = states[robot]
        variant, mean, body_twist = int(state[0]), state[1:4], state[4:7]
        for period in range(steady.shape[1]):
            for axis in range(3):
                history = state[_HISTORY_OFFSET + axis * tap_count : _HISTORY_OFFSET + (axis + 1) * tap_count]
                period_mean, period_end = _apply_filters(
                    tables.filters[variant], history, steady[robot, period, axis]
                )
                fields[3, robot, period, axis], fields[4, robot, period, axis] = mean[axis], body_twist[axis]
                fields[0, robot, period, axis] = mean[axis] = period_mean
                fields[1, robot, period, axis] = period_end
            _apply_traction_limits(tables.max_twist_changes[variant], mean, body_twist)
            for axis in range(3):
                fields[2, robot, period, axis] = body_twist[axis]


@portable
def _apply_filters(filters: Array, history: Array, newest: float) -> tuple[float, float]:
    """Push `newest` onto the front of `history`, and return the outputs of both filters."""
    period_mean = period_end = 0.0
    for tap in range(len(history)):
        period_mean, period_end = (
            period_mean + filters[0, tap] * newest,
            period_end + filters[1, tap] * newest,
        )
        history[tap], newest = newest, history[tap]
    return period_mean, period_end


@portable
def _apply_traction_limits(max_changes: Array, target: Array, twist: Array) -> None:
    dx, dy = target[0] - twist[0], target[1] - twist[1]
    demand = math.sqrt(dx * dx + dy * dy)
    fraction = max_changes[0] / max(demand, max_changes[0])
    twist[0], twist[1] = twist[0] + fraction * dx, twist[1] + fraction * dy
    yaw_traction = 1 / (1 + (demand / max_changes[2]) ** 4)
    twist[2] += min(max(yaw_traction * target[2] - twist[2], -max_changes[1]), max_changes[1])
