"""Bounds on one axis's response: the worst case or a calibration's, checked against the observed motion."""

import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from eida.geometry import Array
from eida.safety.response_bounds import MAX_DELAY_S, MAX_GAIN, MAX_LAG_S
from eida.safety.response_grid import (
    DELAY_STEPS,
    LAGS_S,
    SAMPLE_S,
    STEP_S,
    STEPS_PER_SAMPLE,
    AxisBounds,
    ResponseGrid,
    bound_steady_speed,
)

_WORST_CASE = (MAX_GAIN, MAX_DELAY_S, MAX_LAG_S)
_WHOLE_GRID = (1e6, STEP_S * (DELAY_STEPS[-1] + 1), 1.3 * LAGS_S[-1])
_RECENT_SAMPLE_COUNT = 25
_HELD_STEP_COUNT, _HELD_COMMAND_DECAY = 8, 0.995
_MEDIAN_SECOND_DIFFERENCE = 0.6745 * math.sqrt(6)  # Of unit Gaussian noise.
_BRAKING_WINDOWS = (1, 2, 4, 8)  # In samples. Longer ones average out more noise.
_IDENTIFYING_SAMPLE_COUNT, _VIOLATION_SAMPLE_COUNT = 30, 2
_VIOLATION_FLOOR_FACTOR, _VIOLATION_SPEED_FACTOR = 6.0, 1.1


class AxisSettings(NamedTuple):
    """One axis. Speeds are in m/s or rad/s.

    Attributes:
        noise_floor: The measurement noise that is assumed at least.
        min_deceleration, max_deceleration: The worst case, and the most that is ever relied on.
        gain, delay_s, lag_s, deceleration: A calibration's bounds, where it has them.
    """

    max_command: float
    noise_floor: float
    min_deceleration: float
    max_deceleration: float
    gain: float | None
    delay_s: float | None
    lag_s: float | None
    deceleration: float | None


class AxisEstimator:
    """Starts from the calibration, or the worst case where it has no bound, and narrows only those bounds.

    Motion that contradicts the bounds discards them, the calibration's included, and the estimate starts again.

    Attributes:
        bounds: On the gain, the dead time and the time constant.
        deceleration: A lower bound on braking.
    """

    def __init__(self, settings: AxisSettings) -> None:
        self._settings, self._grid = settings, ResponseGrid(settings.max_command, settings.noise_floor)
        self.saturations = self._grid.saturations
        self._calibrated = (settings.gain, settings.delay_s, settings.lag_s)
        self._limits = [
            worst if value is None else value
            for value, worst in zip(self._calibrated, _WORST_CASE, strict=True)
        ]
        self._speeds: deque[float] = deque(maxlen=_RECENT_SAMPLE_COUNT)
        self._fit_errors: deque[float] = deque(maxlen=_RECENT_SAMPLE_COUNT)
        # Upper bounds on the lag's state and on the speed, each forward and in reverse.
        self._lag_bounds, self._speed_bounds = [0.0, 0.0], [0.0, 0.0]
        self._noise_std, self._unanswered_s, self._violation_count = 0.0, 0.0, 0
        self.deceleration = settings.deceleration or settings.min_deceleration
        self._held_command, self._is_outdated = 0.0, True
        self.update_bounds()

    @property
    def has_identified_delay(self) -> bool:
        """Whether enough motion has been observed to put the dead time below the worst case."""
        return self._grid.sample_count > _IDENTIFYING_SAMPLE_COUNT and self.bounds.delay_s < MAX_DELAY_S

    def add_sample(self, commands: Array, speed: float, is_evidence: bool) -> None:
        """Process the mean `speed` over one sample, and the mean command in each step up to its end.

        Without `is_evidence`, the robot is idle or may have received other commands.
        """
        self._noise_std = self._estimate_noise()
        is_usable = is_evidence and not self._is_stalled(commands, speed)
        self._grid.step(commands, speed if is_usable else None)
        self._is_outdated |= is_usable
        if is_usable:
            self._held_command = max(_HELD_COMMAND_DECAY * self._held_command, _find_held_command(commands))
        self._speeds.append(speed)
        self._fit_errors.append(self._grid.noise_std)
        self._violation_count = self._violation_count + 1 if self._exceeds_bounds(commands, speed) else 0
        if self._violation_count >= _VIOLATION_SAMPLE_COUNT:
            self._grid.forget_samples()
            self._discard_gain()
            # A speed that is still rising says nothing against the timing or the brakes.
            if abs(speed) <= abs(self._speeds[-2]) + self._settings.noise_floor:
                self._discard_timing()
                self._discard_braking()
        elif is_evidence:
            self._observe_braking()

    def update_bounds(self) -> None:
        """Recompute `bounds` from the samples so far."""
        if not self._is_outdated:
            return
        bounds = self._grid.compute_bounds(*self._limits)
        if bounds is None:
            self._discard_gain()
            bounds = self._grid.compute_bounds(*self._limits)
        if bounds is None and self._discard_timing():
            self._discard_braking()
            bounds = self._grid.compute_bounds(*self._limits)
        bounds = bounds or self._grid.compute_bounds(*_WHOLE_GRID)
        # Only a robot that moves against its commands fits no response.
        bounds = bounds or AxisBounds(np.full(len(self.saturations), MAX_GAIN), MAX_DELAY_S, MAX_LAG_S)
        # A saturation may be an artefact of the grid, so it is not relied on beyond the commands that were held.
        held_command = max(self._held_command, self.saturations[-1])
        bounds.gains[0] = bound_steady_speed(held_command, bounds.gains, self.saturations) / held_command
        gain, delay_s, lag_s = self._calibrated
        self._is_outdated = False
        # Odometry can look more responsive than the body is, so a calibration's bounds are never narrowed.
        self.bounds = AxisBounds(
            np.maximum(bounds.gains, gain or 0.0),
            max(bounds.delay_s, delay_s or 0.0),
            max(bounds.lag_s, lag_s or 0.0),
        )

    def _is_stalled(self, commands: Array, speed: float) -> bool:
        """Return whether the axis has ignored its commands for longer than any dead time explains.

        A blocked or disabled robot would otherwise pass for one with a low gain.
        """
        if abs(speed) > 2 * self._settings.noise_floor + 2 * self._noise_std or not commands.any():
            self._unanswered_s = 0.0
        elif self._unanswered_s or commands[-STEPS_PER_SAMPLE:].any():
            self._unanswered_s += SAMPLE_S
        return self._unanswered_s > MAX_DELAY_S + SAMPLE_S / 2

    def _estimate_noise(self) -> float:
        """Return the speed's white noise from the median second difference, which a few steps do not raise."""
        speeds = list(self._speeds)
        differences = [abs(a - 2 * b + c) for a, b, c in zip(speeds, speeds[1:], speeds[2:], strict=False)]
        return statistics.median(differences) / _MEDIAN_SECOND_DIFFERENCE if differences else 0.0

    def _discard_gain(self) -> None:
        self._limits[0], self._is_outdated = max(self._limits[0], MAX_GAIN), True

    def _discard_timing(self) -> bool:
        """Return whether that widens the limits."""
        previous = self._limits
        self._limits = [max(pair) for pair in zip(previous, _WORST_CASE, strict=True)]
        return self._limits != previous

    def _discard_braking(self) -> None:
        self.deceleration = min(self.deceleration, self._settings.min_deceleration)

    def _exceeds_bounds(self, commands: Array, speed: float) -> bool:
        """Advance the fastest response that the bounds allow, and return whether `speed` is above it."""
        gains, delay_s, lag_s = self.bounds
        in_flight = commands[-(math.ceil(delay_s / STEP_S) + 2 * STEPS_PER_SAMPLE) :].tolist()
        decay, exceeds = math.exp(-SAMPLE_S / max(lag_s, 1e-3)), False
        # The least recent error of the fit, as a change in the response raises the newest.
        error_std = max(self._noise_std, min(self._fit_errors))
        tolerance = _VIOLATION_FLOOR_FACTOR * self._settings.noise_floor + 4 * error_std
        for side, (command, measured) in enumerate(((max(in_flight), speed), (-min(in_flight), -speed))):
            target = bound_steady_speed(command, gains, self.saturations)
            previous = self._speed_bounds[side]
            self._lag_bounds[side] = max(target, target + decay * (self._lag_bounds[side] - target))
            self._speed_bounds[side] = max(self._lag_bounds[side], previous - SAMPLE_S * self.deceleration)
            exceeds |= measured > _VIOLATION_SPEED_FACTOR * max(previous, target) + tolerance
        return exceeds

    def _observe_braking(self) -> None:
        """Raise `deceleration` to the steepest fall in speed. Pairs of samples make it robust to one outlier."""
        settings, speeds = self._settings, list(self._speeds)
        error_std = max(self._noise_std, *self._fit_errors)
        for window in _BRAKING_WINDOWS:
            if len(speeds) < window + 3:
                break
            sign = math.copysign(1, speeds[-window - 3])
            before = min(sign * speeds[-window - 3], sign * speeds[-window - 2])
            after = max(sign * speeds[-2], sign * speeds[-1], 0.0)
            observed = 0.9 * (before - after - 2 * error_std) / (window * SAMPLE_S)
            self.deceleration = max(
                self.deceleration, min(observed, settings.deceleration or settings.max_deceleration)
            )


def _find_held_command(commands: Array) -> float:
    """Return the magnitude that the oldest of `commands` kept in one direction, whose effect has shown by now."""
    oldest = commands[:_HELD_STEP_COUNT].tolist()
    return max(min(oldest), -max(oldest), 0.0)
