"""Detect a car-like robot: its yaw rate is coupled to its speed, so it cannot turn in place."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eida.geometry import Array
from eida.recordings.car_like import build_car_like_error
from eida.recordings.recording import Recording
from eida.recordings.windows import LogWindows, is_significant

STEERING_COMMAND_NOTE = "The commands are a speed and a steering angle, and cmd_wz holds the steering angle."
_MAX_WINDOWS = 2400
_MIN_RADIUS_M = 0.1  # A tighter turn is a turn in place.
_MIN_YAW_RATE = 0.03  # rad/s
_MIN_SPEED = 0.03  # m/s
_MIN_WINDOWS = 4
_SETTLING_WINDOWS = 4
_RESPONSE_TIMES_S = (0.05, 0.15, 0.3, 0.5, 0.8, 1.3, 2.0)
_SATURATION_RATIO = 1.15
_RELATIVE_RADIUS_ERROR = 0.025


@dataclass(frozen=True)
class SteeringEstimate:
    """The turning radii of a car-like robot, estimated from a log.

    Attributes:
        tightest_turn_radius_m: The smallest radius that it drove; None if it hardly turned.
        min_turning_radius_m: `mean`, `low` and `high`; None unless it was commanded to turn tighter and did not.
    """

    tightest_turn_radius_m: float | None = None
    min_turning_radius_m: dict[str, float] | None = None


class _YawModel(NamedTuple):
    """A yaw rate proportional to `regressor`, (windows,), and the windows in which the steering is at its limit."""

    regressor: Array
    saturated: Array


def require_turning_in_place(recording: Recording, source: str | Path) -> None:
    """Raise `EidaError` if the recording's robot is car-like. `source` names the log in the message."""
    if detect_steering(recording):
        raise build_car_like_error(source)


def detect_steering(recording: Recording) -> SteeringEstimate | None:
    """Return None unless the robot is car-like.

    A robot is car-like if its commands are steering angles by their message type, or if it never turns in
    place and a model whose yaw rate depends on the speed fits far better than every model whose does not.
    """
    is_declared = STEERING_COMMAND_NOTE in recording.notes
    windows = LogWindows.from_recording(recording).subsample_windows(_MAX_WINDOWS)
    declared_estimate = SteeringEstimate() if is_declared else None
    if (
        len(windows.twists) < 5 * _MIN_WINDOWS
        or not windows.commands[:, 2].any()
        or "wz" in recording.unmeasured
    ):
        return declared_estimate
    if not is_declared and _is_turning_in_place(windows):
        return None
    windows = windows.select_windows(~_find_disabled_windows(windows))
    speeds, _, yaw_rates = windows.twists.T
    if min((np.abs(speeds) > _MIN_SPEED).sum(), (np.abs(yaw_rates) > _MIN_YAW_RATE).sum()) < _MIN_WINDOWS:
        return declared_estimate
    responses = [
        windows.apply_delay_and_lag(windows.commands[:, [2]], response_s / 2, response_s / 2)[:, 0]
        for response_s in _RESPONSE_TIMES_S
    ]

    def compute_costs(regressor: Array) -> Array:
        gain = regressor @ yaw_rates / max(regressor @ regressor, 1e-30)
        return np.square(yaw_rates - gain * regressor)

    differential_costs = min(
        (
            compute_costs(regressor)
            for response in responses
            for regressor in _list_differential_regressors(response)
        ),
        key=np.sum,
    )
    model = min(
        (candidate for response in responses for candidate in _list_car_like_models(response, speeds)),
        key=lambda candidate: compute_costs(candidate.regressor).sum(),
    )
    cost_reductions, energy = differential_costs - compute_costs(model.regressor), yaw_rates @ yaw_rates
    # Subtract the noise that is independent between windows, which neither model can explain.
    differential_misfit = differential_costs.sum() - np.median(np.square(np.diff(yaw_rates))) * len(yaw_rates)
    is_car_like = (
        cost_reductions.sum() > max(0.5 * differential_misfit, 0.02 * energy)
        and is_significant(cost_reductions, windows.spans_s[0], 1.5)
        and (differential_costs - cost_reductions).sum() < 0.5 * energy
    )
    return _measure_turns(windows, model.saturated) if is_car_like or is_declared else None


def _is_turning_in_place(windows: LogWindows) -> bool:
    """Return whether the robot sustains commanded turns with a radius below `_MIN_RADIUS_M`."""
    speeds, _, yaw_rates = windows.twists.T
    threshold = max(0.3 * np.quantile(np.abs(yaw_rates), 0.98), _MIN_YAW_RATE)
    is_commanded = np.abs(windows.apply_delay_and_lag(windows.commands[:, [2]], 0.1, 0.3)[:, 0]) > 0
    is_tight = (np.abs(yaw_rates) > threshold) & (np.abs(speeds) < _MIN_RADIUS_M * np.abs(yaw_rates))
    is_sustained = (
        np.abs(np.convolve(np.sign(yaw_rates) * (is_tight & is_commanded), np.ones(3), "same")) == 3
    )
    return bool(is_sustained.sum() >= max(2, 0.01 * len(speeds)))


def _find_disabled_windows(windows: LogWindows) -> Array:
    """Return a mask of the standstills with ignored speed commands, which give no information on steering."""
    speeds, _, yaw_rates = np.abs(windows.twists.T)
    is_still = (speeds < max(0.1 * np.quantile(speeds, 0.95), _MIN_SPEED / 2)) & (
        yaw_rates < max(0.1 * np.quantile(yaw_rates, 0.95), _MIN_YAW_RATE)
    )
    commanded = windows.apply_delay_and_lag(np.abs(windows.commands[:, [0]]), 0, 0.01)[:, 0]
    labels = np.cumsum(~is_still)
    ignored_counts = np.bincount(labels, is_still & (commanded > 0.3 * commanded.max()))
    return is_still & (ignored_counts[labels] >= 6)


def _list_differential_regressors(response: Array) -> Iterator[Array]:
    """Yield `response` under each of a grid of saturation limits and dead zones."""
    magnitudes = np.abs(response)
    for level in np.linspace(0, magnitudes.max(), 16):
        limited = response.clip(-level, level)
        yield from (limited, response - limited, response * (magnitudes > level))


def _list_car_like_models(response: Array, speeds: Array) -> Iterator[_YawModel]:
    magnitudes, largest = np.abs(response), np.abs(response).max()
    # The command is a steering angle. Some drivers mirror it in reverse, so that its sign is the yaw rate's.
    for limit in np.linspace(0.1, 1, 19) * largest:
        angles, saturated = response.clip(-limit, limit), magnitudes > _SATURATION_RATIO * limit
        for curvatures in (angles, np.tan(angles)) if limit < 1.2 else (angles,):
            yield from (_YawModel(speed * curvatures, saturated) for speed in (speeds, np.abs(speeds)))
    # The command is a yaw rate, which the controller follows as far as the steering reaches.
    for ratio in np.geomspace(0.1, 30, 60) * largest / np.abs(speeds).max():
        limits = ratio * np.abs(speeds)
        yield _YawModel(response.clip(-limits, limits), magnitudes > _SATURATION_RATIO * limits)


def _measure_turns(windows: LogWindows, saturated: Array) -> SteeringEstimate:
    """Estimate the radii from the windows with enough speed and a constant direction."""
    speeds, _, yaw_rates = windows.twists.T
    kernel = np.ones(3)
    is_driving = np.abs(speeds) > max(0.15 * np.quantile(np.abs(speeds), 0.98), _MIN_SPEED)
    is_steady = np.abs(np.convolve(np.sign(speeds) * is_driving, kernel, "same")) == 3
    is_steady &= np.abs(np.convolve(np.sign(yaw_rates), kernel, "same")) == 3
    if is_steady.sum() < _MIN_WINDOWS:
        return SteeringEstimate()
    curvatures = np.abs(
        np.convolve(yaw_rates, kernel, "same") / np.convolve(np.abs(speeds) + 1e-12, kernel, "same")
    )
    # The steering needs time to reach its limit, and starts anew when the direction of the turn changes.
    turn_signs = np.sign(yaw_rates * speeds) * (saturated & is_driving)
    at_limit = is_steady & (
        np.abs(np.convolve(turn_signs, np.ones(_SETTLING_WINDOWS))[: len(speeds)]) == _SETTLING_WINDOWS
    )
    if at_limit.sum() < _MIN_WINDOWS:
        return SteeringEstimate(float(1 / np.sort(curvatures[is_steady])[-_MIN_WINDOWS // 2]))
    limit_speeds, limit_yaw_rates = np.abs(speeds[at_limit]), np.abs(yaw_rates[at_limit])
    radius_m = float(limit_speeds @ limit_speeds / (limit_speeds @ limit_yaw_rates))
    relative_errors = (
        (radius_m * limit_yaw_rates - limit_speeds) * limit_speeds / (limit_speeds @ limit_speeds)
    )
    # The errors of the windows in one turn are correlated, so they are summed per turn.
    turn_errors = np.bincount(np.cumsum(~at_limit)[at_limit], relative_errors)
    half_width_m = radius_m * float(np.hypot(2 * np.linalg.norm(turn_errors), _RELATIVE_RADIUS_ERROR))
    return SteeringEstimate(
        radius_m, {"mean": radius_m, "low": radius_m - half_width_m, "high": radius_m + half_width_m}
    )
