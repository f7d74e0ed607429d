"""How far a robot can still travel and turn if it is given one more command and is then commanded to stop."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.platforms import Platform
from eida.safety import response_bounds as limits
from eida.safety.onset_timer import OnsetTimer
from eida.safety.response_bounds import ResponseBounds
from eida.safety.response_estimator import AxisEstimator, AxisSettings
from eida.safety.response_grid import DELAY_STEPS, STEP_S, STEPS_PER_SAMPLE, bound_steady_speed
from eida.safety.track_clearance import MotionEstimate

# How much longer than its period a command can stay in force if the control loop hangs.
MAX_OVERRUN_S = 0.1
_NOISE_FLOORS = (0.005, 0.005, 0.01)
_HISTORY_S = 8.0
_ESTIMATOR_STEP_COUNT = int(DELAY_STEPS[-1]) + 3 * STEPS_PER_SAMPLE
_IDLE_AFTER_S, _INTERRUPTED_FOR_S = 3.0, 1.0
_SETTLING_LAG_COUNT = 4
_REST_SPEED = 0.002
_SIDES = np.array([1.0, -1.0])


class StoppingPredictor:
    """Holds the commands in flight, the measured speeds and the bounds on each axis's response.

    Args:
        calibration: What is known of the response beforehand.

    Attributes:
        measured_s: The time of the newest measurement, from which travel is predicted.
    """

    def __init__(self, platform: Platform, calibration: ResponseBounds) -> None:
        self._hold_s, self._axes = platform.period_s + MAX_OVERRUN_S, platform.axes
        self._estimators = {axis: _build_estimator(platform, calibration, axis) for axis in self._axes}
        self._max_deceleration = min(limits.MAX_DECELERATION, platform.commands.linear_acceleration)
        self._commands = np.empty((0, 4))  # Rows of `sent_s, vx, vy, wz`.
        self._onset_timer = OnsetTimer()
        self._commanded_s = self._interrupted_s = -math.inf
        # Upper bounds on each axis's speed, forward and in reverse, (3, 2).
        self._speeds, self._twist_body = np.zeros((3, 2)), np.zeros(3)
        self.measured_s = math.nan
        self._update_bounds()

    def record_command(self, sent_s: float, command: Array, was_interrupted: bool = False) -> None:
        """Record a body twist, (3,). With `was_interrupted`, zeros may have replaced it before the next one."""
        times_s = self._commands[:, 0]
        # After the clock has jumped backwards, no earlier command can be placed in time.
        first = (
            len(times_s)
            if len(times_s) and sent_s < times_s[-1]
            else times_s.searchsorted(sent_s - _HISTORY_S)
        )
        self._commands = np.concatenate([self._commands[first:], [[sent_s, *command]]])
        if command.any():
            self._commanded_s = sent_s
            self._onset_timer.record_command(sent_s)
            self._interrupted_s = sent_s if was_interrupted else self._interrupted_s

    def add_samples(self, end_times_s: Array, twists_body: Array) -> None:
        """Check and narrow the bounds with the mean twists, (count, 3), of consecutive samples of `SAMPLE_S`."""
        for end_s, twist in zip(end_times_s.tolist(), twists_body.tolist(), strict=True):
            commands = _resample_commands(
                self._commands, end_s - STEP_S * _ESTIMATOR_STEP_COUNT, _ESTIMATOR_STEP_COUNT
            )
            is_evidence = self._interrupted_s + _INTERRUPTED_FOR_S < end_s < self._commanded_s + _IDLE_AFTER_S
            is_moving = any(abs(speed) > 2 * floor for speed, floor in zip(twist, _NOISE_FLOORS, strict=True))
            self._onset_timer.record_motion(end_s, is_moving)
            for axis, estimator in self._estimators.items():
                estimator.add_sample(commands[axis], twist[axis], is_evidence)
        if len(end_times_s):
            for estimator in self._estimators.values():
                estimator.update_bounds()
            self._update_bounds()

    def set_twist(self, time_s: float, twist_body: Array) -> None:
        """Set the measured twist, (3,), at the time of the newest pose."""
        elapsed_s = time_s - self.measured_s if time_s >= self.measured_s else math.inf
        speeds = np.maximum(twist_body[:, None] * _SIDES, 0)
        # Wheels can stop sooner than the body does.
        speeds[:2] = np.maximum(speeds[:2], self._speeds[:2] - elapsed_s * self._max_deceleration)
        self._speeds, self._twist_body, self.measured_s = speeds, np.array(twist_body, float), time_s

    def predict_travel(self, now_s: float, commands: Array, extra_delay_s: float = 0.0) -> Array:
        """Return upper bounds on the travel from `measured_s` until rest, for each of `commands`, (count, 3).

        Args:
            now_s: When the command would be sent. Zeros follow it after one period.
            extra_delay_s: Uncertainty in the time of the obstacles' measurement.

        Returns:
            Distances along x and y in m and the rotation in rad, each forward and in reverse, (count, 3, 2).
        """
        delays_s = self._delays_s + extra_delay_s
        past_count = math.ceil(min(self._memory_s + extra_delay_s, _HISTORY_S) / STEP_S)
        unmeasured_s = min(max(now_s - self.measured_s, 0.0), _HISTORY_S)
        unmeasured_count = math.ceil(unmeasured_s / STEP_S - 1e-6)
        count = past_count + unmeasured_count
        return _predict_travel(
            _resample_commands(self._commands, now_s - STEP_S * count, count),
            past_count,
            np.ascontiguousarray(commands, float),
            math.ceil(self._hold_s / STEP_S - 1e-6),
            self._speeds,
            self._gains,
            self._saturations,
            delays_s,
            self._lags_s,
            self._decelerations,
        )

    def estimate_motion(self, now_s: float) -> MotionEstimate:
        """Return the measured twist and the bounds. The dead time includes the measurement's age at `now_s`."""
        return MotionEstimate(
            self._twist_body,
            self._commands[-1, 1:].copy() if len(self._commands) else self._twist_body,
            self._gains,
            self._saturations,
            float(self._delays_s.max() + max(0.0, now_s - self.measured_s)),
            float(self._lags_s.max()),
            float(self._decelerations[:2].min()),
        )

    def get_bounds(self) -> ResponseBounds:
        """Return the bounds in use, with each axis's largest gain and the slowest axis's timing."""
        gain_x, gain_y, gain_yaw = (gain or None for gain in self._gains.max(axis=1).tolist())
        return ResponseBounds(
            gains=(gain_x, gain_y, gain_yaw),
            delay_s=self._delays_s.max(),
            lag_s=self._lags_s.max(),
            deceleration=self._decelerations[:2].min(),
            yaw_deceleration=self._decelerations[2],
        )

    def _update_bounds(self) -> None:
        # An axis that cannot be commanded may still slide, and brakes as x does.
        estimators = [self._estimators.get(axis, self._estimators[0]) for axis in range(3)]
        self._gains = np.array([estimator.bounds.gains for estimator in estimators], float)
        if 1 not in self._axes:
            self._gains[1] = 0.0
        self._saturations = np.array([estimator.saturations for estimator in estimators])
        # A start may also be late because the robot was disabled, or inside its dead zone.
        is_delay_known = any(estimator.has_identified_delay for estimator in estimators)
        min_delay_s = 0.0 if is_delay_known else self._onset_timer.get_min_delay_s()
        self._delays_s = np.array(
            [max(estimator.bounds.delay_s, min_delay_s) for estimator in estimators], float
        )
        self._lags_s = np.array([estimator.bounds.lag_s for estimator in estimators], float)
        self._memory_s = max(self._delays_s) + _SETTLING_LAG_COUNT * max(self._lags_s)
        self._decelerations = np.array([estimator.deceleration for estimator in estimators], float)


def _build_estimator(platform: Platform, calibration: ResponseBounds, axis: int) -> AxisEstimator:
    if axis == 2:
        worst_case, best_case = limits.MIN_YAW_DECELERATION, limits.MAX_YAW_DECELERATION
        nominal, calibrated = platform.commands.yaw_acceleration, calibration.yaw_deceleration
    else:
        worst_case, best_case = limits.MIN_DECELERATION, limits.MAX_DECELERATION
        nominal, calibrated = platform.commands.linear_acceleration, calibration.deceleration
    return AxisEstimator(
        AxisSettings(
            max_command=platform.velocity_limits[axis],
            noise_floor=_NOISE_FLOORS[axis],
            min_deceleration=min(worst_case, nominal),
            max_deceleration=min(best_case, nominal),
            gain=calibration.gains[axis],
            delay_s=calibration.delay_s,
            lag_s=calibration.lag_s,
            deceleration=calibrated and min(calibrated, best_case, nominal),
        )
    )


@kernel
def _resample_commands(table: Array, start_s: float, step_count: int) -> Array:
    """Return the mean command in each step, (3, step_count), from rows of `sent_s, vx, vy, wz`."""
    means = np.zeros((3, step_count))
    for row in range(len(table)):
        first = max((table[row, 0] - start_s) / STEP_S, 0.0)
        last = min((table[row + 1, 0] - start_s) / STEP_S if row + 1 < len(table) else np.inf, step_count)
        if last > first:
            for step in range(int(first), math.ceil(last)):
                overlap = min(last, step + 1.0) - max(first, step)
                for axis in range(3):
                    means[axis, step] += overlap * table[row, 1 + axis] if overlap > 1e-4 else 0.0
    return means


@kernel
def _predict_travel(
    history: Array,
    past_count: int,
    commands: Array,
    hold_count: int,
    speeds: Array,
    gains: Array,
    saturations: Array,
    delays_s: Array,
    lags_s: Array,
    decelerations: Array,
) -> Array:
    """Each direction counts only the commands that point its way, so no opposing command is relied on to brake."""
    travel, peaks = np.zeros((len(commands), 3, 2)), np.zeros((len(commands), 3, 2))
    step_count = history.shape[1]
    targets = np.empty(step_count + hold_count)
    for axis in range(3):
        for side in range(2):
            sign = 1.0 - 2 * side
            for step in range(step_count):
                targets[step] = bound_steady_speed(sign * history[axis, step], gains[axis], saturations[axis])
            steady_speeds = np.empty(len(commands))
            for index in range(len(commands)):
                steady_speeds[index] = bound_steady_speed(
                    sign * commands[index, axis], gains[axis], saturations[axis]
                )
                # Candidates have components in common, and each distinct one is simulated once.
                first = 0
                while steady_speeds[first] != steady_speeds[index]:
                    first += 1
                if first == index:
                    targets[step_count:] = steady_speeds[index]
                    # A long lag coasts furthest, and a short one reaches the highest speed to brake from.
                    for lag_s in (0.0, lags_s[axis] / 3, lags_s[axis]):
                        distance, peak = _simulate_stop(
                            targets,
                            past_count,
                            speeds[axis, side],
                            delays_s[axis],
                            lag_s,
                            decelerations[axis],
                        )
                        travel[index, axis, side] = max(travel[index, axis, side], distance)
                        peaks[index, axis, side] = max(peaks[index, axis, side], peak)
                travel[index, axis, side], peaks[index, axis, side] = (
                    travel[first, axis, side],
                    peaks[first, axis, side],
                )
    # x and y have one braking limit, so each takes longer to stop while the other is moving.
    for index in range(len(commands)):
        for axis in range(2):
            other_peak = peaks[index, 1 - axis].max()
            for side in range(2):
                peak = peaks[index, axis, side]
                travel[index, axis, side] += (
                    peak * (math.hypot(peak, other_peak) - peak) / (2 * decelerations[axis])
                )
    return travel


@kernel
def _simulate_stop(
    targets: Array, past_count: int, speed: float, delay_s: float, lag_s: float, deceleration: float
) -> tuple[float, float]:
    """Return the distance until rest, and the peak speed, from step `past_count` of the steady speeds `targets`."""
    decay = math.exp(-STEP_S / lag_s) if lag_s > 0 else 0.0
    delay_steps = int(delay_s / STEP_S + 1e-6)
    state = 0.0
    for step in range(past_count - delay_steps):
        state = targets[step] + decay * (state - targets[step])
    state, distance, peak = max(state, speed), 0.0, speed
    step = max(past_count - delay_steps, 0)
    # Below this speed, the lag's exponential decay is slower than the brakes.
    coasting_speed = max(deceleration * lag_s, _REST_SPEED)
    while step < len(targets) or speed > min(coasting_speed, max(state, _REST_SPEED)):
        target = targets[step] if step < len(targets) else 0.0
        mean = target + lag_s / STEP_S * (1 - decay) * (state - target)
        state = target + decay * (state - target)
        braked = max(speed - STEP_S * deceleration, 0.0)
        distance += STEP_S * max(mean, (speed + braked) / 2)
        speed, step = max(state, braked), step + 1
        peak = max(peak, speed)
    return distance + speed * lag_s + peak * max(delay_s - STEP_S * delay_steps, 0.0), peak
