"""Set-membership identification of one axis: which responses on a grid agree with the observed motion.

A response saturates, delays and lags the command, limits its rate of change, and scales the result by a gain.
Limits are in command units, so the speed is linear in the gain, which least squares gives in closed form.
"""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import finite_kernel
from eida.geometry import Array

STEP_S = 0.05
STEPS_PER_SAMPLE = 2
SAMPLE_S = STEP_S * STEPS_PER_SAMPLE
# The last two delays and the last lag are beyond the worst case, so that such a robot is recognised.
DELAY_STEPS = np.array([*range(13), 16, 20])
LAGS_S = np.array([0.001, 0.05, 0.1, 0.16, 0.25, 0.37, 0.54, 0.77, 1.1, 1.5, 2.5])
SATURATION_FRACTIONS = np.array([1.0, 0.62, 0.4, 0.25, 0.15, 0.09, 0.05, 0.025])
_UNLIMITED = 1e3
# Pairs of rate limits per second: while the speed rises, and while it falls.
_RATE_LIMITS = np.array(
    [(rate, rate) for rate in (_UNLIMITED, 6, 3, 1.6, 0.85, 0.45, 0.23, 0.12, 0.06)]
    + [(_UNLIMITED, rate) for rate in (2, 0.7, 0.25, 0.08)]
)
_FORGETTING_FACTOR = 1 - SAMPLE_S / 20.0
# A response is consistent if its squared error exceeds the best one's by no more than the sum of these terms.
_MIN_ERROR_FRACTION, _NOISE_SAMPLE_COUNT, _SIGNAL_FRACTION, _NOISE_FLOOR_SAMPLE_COUNT = 0.35, 40.0, 2e-3, 10.0
_DENORMAL_GUARD = np.float32(1e-9)


class AxisBounds(NamedTuple):
    """Upper bounds over a set of responses.

    Attributes:
        gains: The largest gain with each of `SATURATION_FRACTIONS`; 0 where no such response is consistent.
    """

    gains: Array
    delay_s: float
    lag_s: float


@finite_kernel
def bound_steady_speed(command: float, gains: Array, saturations: Array) -> float:
    """Return the highest steady speed that `AxisBounds.gains` allow, or 0 for a negative `command`."""
    speed = 0.0
    for index in range(len(gains) if command > 0 else 0):
        speed = max(speed, gains[index] * min(command, saturations[index]))
    return speed


class ResponseGrid:
    """Scores every response on the grid, with exponential forgetting.

    Args:
        max_command: The largest command magnitude on this axis.
        noise_floor: The measurement noise that is assumed at least, in the speed's unit.
    """

    def __init__(self, max_command: float, noise_floor: float) -> None:
        self.saturations, self._noise_floor = max_command * SATURATION_FRACTIONS, noise_floor
        delay_steps, lags_s, indices = (
            values.ravel()
            for values in np.meshgrid(DELAY_STEPS, LAGS_S, np.arange(len(self.saturations)), indexing="ij")
        )
        self._delay_steps, self._lags_s, self._saturation_indices = delay_steps, lags_s, indices
        decays = np.exp(-STEP_S / lags_s)
        # Rows: the saturation, and the lag's weight on its state at the end of a step and on average over it.
        self._filters = np.array(
            [self.saturations[indices], decays, lags_s / STEP_S * (1 - decays)], np.float32
        )
        self._max_changes = (STEP_S * _RATE_LIMITS).astype(np.float32)
        self._lag_states = np.zeros(len(indices), np.float32)
        # Rows: the predicted speed at unit gain, and the sums of its square and of its product with the measured one.
        self._table = np.zeros((3, len(_RATE_LIMITS), len(indices)), np.float32)
        self.forget_samples()

    def forget_samples(self) -> None:
        self._table[1:] = 0
        self._squared_speed_sum = self.sample_count = self._min_error = 0.0

    @property
    def noise_std(self) -> float:
        """The root mean square error of the best response."""
        return math.sqrt(self._min_error / max(self.sample_count, 1.0))

    def step(self, commands: Array, speed: float | None) -> None:
        """Advance by one sample.

        Args:
            commands: The mean command in each step, ending with this sample's; at least `DELAY_STEPS[-1] + 2`.
            speed: The measured mean over the sample, or None if it is no evidence.
        """
        weight, forgetting = (0.0, 1.0) if speed is None else (1.0, _FORGETTING_FACTOR)
        _advance_responses(
            commands.astype(np.float32),
            self._delay_steps,
            self._filters,
            self._max_changes,
            self._lag_states,
            self._table,
            np.float32(speed or 0.0),
            np.float32(weight),
            np.float32(forgetting),
        )
        if speed is not None:
            self._squared_speed_sum = forgetting * self._squared_speed_sum + speed**2
            self.sample_count = forgetting * self.sample_count + 1
            self._min_error = max(self._squared_speed_sum - _find_max_explained(self._table), 0.0)

    def compute_bounds(self, max_gain: float, max_delay_s: float, max_lag_s: float) -> AxisBounds | None:
        """Return the bounds of the consistent responses within these limits, or None if there is none."""
        tolerance = (
            self._min_error * max(_MIN_ERROR_FRACTION, _NOISE_SAMPLE_COUNT / max(self.sample_count, 1.0))
            + _SIGNAL_FRACTION * self._squared_speed_sum
            + _NOISE_FLOOR_SAMPLE_COUNT * self._noise_floor**2
        )
        min_explained = self._squared_speed_sum - self._min_error - tolerance
        gains = _find_max_gains(self._table, np.float32(min_explained), np.float32(max_gain))
        gains, delay_s, lag_s = _round_outward(gains, float(max_gain), float(max_delay_s), float(max_lag_s))
        return AxisBounds(gains, delay_s, lag_s) if lag_s >= 0 else None


@finite_kernel
def _round_outward(
    gains: Array, max_gain: float, max_delay_s: float, max_lag_s: float
) -> tuple[Array, float, float]:
    """Return the fields of `AxisBounds`, or a negative lag. The true response lies between grid values."""
    max_gains, delay_s, lag_s = np.zeros(len(SATURATION_FRACTIONS)), -1.0, -1.0
    for delay in range(len(DELAY_STEPS)):
        for lag in range(len(LAGS_S)):
            for saturation in range(len(max_gains)):
                gain = gains[(delay * len(LAGS_S) + lag) * len(max_gains) + saturation]
                if gain > 0:
                    max_gains[saturation] = max(max_gains[saturation], min(1.1 * gain, max_gain))
                    delay_s = STEP_S * (DELAY_STEPS[delay] + 0.5)
                    lag_s = max(lag_s, 1.2 * LAGS_S[lag] + 0.02)
            # A limit between two grid values admits the larger one.
            if LAGS_S[lag] >= max_lag_s - 1e-6:
                break
        if STEP_S * DELAY_STEPS[delay] >= max_delay_s - 1e-6:
            break
    return max_gains, min(delay_s, max_delay_s), min(lag_s, max_lag_s)


@finite_kernel
def _advance_responses(
    commands: Array,
    delay_steps: Array,
    filters: Array,
    max_changes: Array,
    lag_states: Array,
    table: Array,
    speed: np.float32,
    weight: np.float32,
    forgetting: np.float32,
) -> None:
    lag_means = np.empty((STEPS_PER_SAMPLE, len(lag_states)), np.float32)
    for step in range(STEPS_PER_SAMPLE):
        for index in range(len(lag_states)):
            command = commands[len(commands) - STEPS_PER_SAMPLE + step - delay_steps[index]]
            target = min(max(command, -filters[0, index]), filters[0, index]) + _DENORMAL_GUARD
            lag_means[step, index] = target + filters[2, index] * (lag_states[index] - target)
            lag_states[index] = target + filters[1, index] * (lag_states[index] - target)
    for row in range(len(max_changes)):
        rise, fall = max_changes[row, 0], max_changes[row, 1]
        speeds, squares, products = table[0, row], table[1, row], table[2, row]
        for index in range(len(speeds)):
            first = _limit_rate(speeds[index], lag_means[0, index], rise, fall)
            speeds[index] = _limit_rate(first, lag_means[1, index], rise, fall)
            predicted = weight * (first + speeds[index]) * np.float32(0.5)
            squares[index] = forgetting * squares[index] + predicted * predicted
            products[index] = forgetting * products[index] + predicted * speed


@finite_kernel
def _limit_rate(speed: float, target: float, rise: float, fall: float) -> float:
    max_change = fall if speed * (target - speed) < 0 and abs(speed) > 1e-6 else rise
    return speed + min(max(target - speed, -max_change), max_change)


@finite_kernel
def _find_max_explained(table: Array) -> float:
    """Return the largest part of the measured speeds' sum of squares that any response explains."""
    squares, products = table[1].ravel(), table[2].ravel()
    explained = np.empty(len(squares), np.float32)
    for index in range(len(squares)):
        product = max(products[index], np.float32(0))
        explained[index] = product * product / (squares[index] + _DENORMAL_GUARD)
    # Non-negative floats are ordered like their bit patterns, and an integer maximum is vectorised.
    bits, max_bits = explained.view(np.int32), np.zeros(1, np.int32)
    largest = np.int32(0)
    for index in range(len(bits)):
        largest = max(largest, bits[index])
    max_bits[0] = largest
    return float(max_bits.view(np.float32)[0])


@finite_kernel
def _find_max_gains(table: Array, min_explained: np.float32, max_gain: np.float32) -> Array:
    """Return, for each delay, lag and saturation, the largest consistent gain; 0 if none is below `max_gain`."""
    gains, zero = np.zeros(table.shape[2], np.float32), np.float32(0)
    for row in range(table.shape[1]):
        squares, products = table[1, row], table[2, row]
        for index in range(len(gains)):
            inverse = np.float32(1) / (squares[index] + _DENORMAL_GUARD)
            gain = products[index] * inverse
            slack = gain * products[index] - min_explained
            radius = np.sqrt(max(slack, zero) * inverse)
            is_consistent = (slack >= zero) & (gain - radius <= max_gain)
            gains[index] = max(gains[index], gain + radius if is_consistent else zero)
    return gains
