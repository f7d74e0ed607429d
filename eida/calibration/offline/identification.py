"""Identify a velocity interface's parameters from a log, with the reason for each that it does not identify."""

from dataclasses import dataclass, field, replace

import numpy as np

from eida.calibration.dead_zones import DeadZoneKind
from eida.calibration.offline.dead_zone_estimation import DeadZoneEstimate
from eida.calibration.offline.extended_parameters import estimate_directional_gains
from eida.calibration.offline.gain_estimation import estimate_steady_state_gain
from eida.calibration.offline.least_squares import MAX_DELAY_S, MAX_LAG_S, LogFit
from eida.calibration.offline.model_selection import (
    MIN_DRIVEN_S,
    STATIONARY_SPEED,
    combine_dead_zones,
    select_model,
)
from eida.calibration.parameter_estimate import Interval, ParameterEstimate
from eida.calibration.parameters import AXIS_NAMES, DIRECTION_SIGNS, GAIN_NAMES, PARAMETER_NAMES
from eida.geometry import Array
from eida.recordings.kinematics import SteeringEstimate, detect_steering
from eida.recordings.recording import TWIST, Recording
from eida.recordings.windows import LogWindows

_AXES_BY_LIMIT = {"speed_limit": (0, 1), "yaw_rate_limit": (2,)}
# No robot matches the model exactly, so no interval is narrower than these fractions of its value.
_MODEL_ERROR, _TIMING_ERROR = 0.015, 0.05
_MAX_GAIN_ERROR, _MAX_TIMING_ERROR = 0.5, 0.6
_PULSE_ERROR_PER_MISFIT, _MAX_PULSE_ERROR = 3.0, 0.15
_CAR_LIKE_REASON = "the robot is car-like, so its yaw rate depends on its speed, and no gain describes it"


@dataclass
class LogParameters:
    """The result of `identify_parameters`.

    Attributes:
        parameters: One estimate for each of `PARAMETER_NAMES`.
        response_s: The dead time plus the time constant, by the names of each fit's axes.
        fits: The underlying models.
        extended: Dead zones, gains per direction, couplings and the yaw's time constant; None if not identified.
        dead_zones: By axis, for those that have one.
        steering: None unless the robot is car-like.
    """

    parameters: dict[str, ParameterEstimate]
    response_s: dict[str, Interval] = field(default_factory=dict)
    fits: list[LogFit] = field(default_factory=list)
    extended: dict[str, Interval | None] = field(default_factory=dict)
    dead_zones: dict[int, DeadZoneEstimate] = field(default_factory=dict)
    steering: SteeringEstimate | None = None

    @property
    def kinematics(self) -> str | None:
        """`car_like`, `holonomic` or `differential`. None if the log shows neither turning nor sideways motion."""
        if self.steering:
            return "car_like"
        if "gain_y" in self.identified:
            return "holonomic"
        return "differential" if any(2 in fit.axes for fit in self.fits) else None

    @property
    def intervals_by_name(self) -> dict[str, Interval | None]:
        return {name: estimate.interval for name, estimate in self.parameters.items()}

    @property
    def identified(self) -> dict[str, Interval]:
        return {name: interval for name, interval in self.intervals_by_name.items() if interval}

    @property
    def unidentified_reasons(self) -> dict[str, str]:
        return {name: reason for name, (*_, reason) in self.parameters.items() if reason}

    @property
    def notes(self) -> list[str]:
        notes = [
            f"A gain and a lag fit this robot poorly. {GAIN_NAMES[axis]} is near the plain ratio for commands held "
            f"a second or more. The fitted model has {gain:.3g}, and the response map starts from that."
            for fit in self.fits
            for axis, gain in zip(fit.axes, fit.gains, strict=True)
            if abs(self.parameters[GAIN_NAMES[axis]].mean / gain - 1) > 0.1
        ]
        notes += [
            f"The dead zone is subtracted from {TWIST[axis]} commands, so {GAIN_NAMES[axis]} is the slope beyond it."
            for axis, zone in self.dead_zones.items()
            if zone.kind is DeadZoneKind.SUBTRACTED
        ]
        return notes + [
            f"{name} is negative: the command and the pose disagree on its sign."
            for name in GAIN_NAMES
            if self.parameters[name].mean < 0
        ]

    @property
    def interface_toml(self) -> str:
        """The identified parameters, as the TOML that `--interface` takes."""
        return "".join(f"{name} = {interval['mean']:.6g}\n" for name, interval in self.identified.items())

    @property
    def unidentified_gain_message(self) -> str:
        axes_by_reason: dict[str, list[str]] = {}
        for name, axis in zip(GAIN_NAMES, TWIST, strict=True):
            axes_by_reason.setdefault(self.unidentified_reasons.get(name, ""), []).append(axis)
        return " ".join(f"{', '.join(axes)}: {reason}." for reason, axes in axes_by_reason.items() if reason)


def identify_parameters(recording: Recording, command_timeout_s: Interval | None = None) -> LogParameters:
    """Estimate the parameters. The error of an estimated `command_timeout_s` widens the gains' intervals."""
    windows, timed_fits = LogWindows.from_recording(recording), []
    # Only the dead time and the time constant can keep this initial reason.
    untimed = ParameterEstimate(unidentified_reason="the log has too few changes of command to time")
    result = LogParameters(dict.fromkeys(PARAMETER_NAMES, untimed), steering=detect_steering(recording))
    for limit_name, group in _AXES_BY_LIMIT.items():
        reasons = {axis: _find_exclusion_reason(windows, recording, axis) for axis in group}
        if result.steering and 2 in group:
            reasons[2] = _CAR_LIKE_REASON
        result.parameters |= {
            GAIN_NAMES[axis]: ParameterEstimate(unidentified_reason=reason)
            for axis, reason in reasons.items()
            if reason
        }
        result.parameters[limit_name] = ParameterEstimate(unidentified_reason="its gain is not known")
        if not (axes := [axis for axis, reason in reasons.items() if not reason]):
            continue
        fit, dead_zones = select_model(windows, axes)
        for index, axis in enumerate(axes):
            input_error = _compute_input_error(fit, axis, dead_zones.get(axis), command_timeout_s)
            result.parameters[GAIN_NAMES[axis]] = _estimate_gain(fit, index, input_error)
        if not (np.isfinite(fit.limit) or any(GAIN_NAMES[axis] in result.identified for axis in axes)):
            continue
        result.parameters[limit_name] = _estimate_limit(fit, has_timeout=bool(command_timeout_s))
        result.fits.append(fit)
        result.dead_zones |= dead_zones
        if response_s := _estimate_response_time(fit):
            result.response_s[", ".join(TWIST[axis] for axis in axes)] = response_s
            timed_fits.append(fit)
    if timed_fits:
        result.parameters |= {name: _estimate_timing(timed_fits, name) for name in ("delay_s", "lag_s")}
    if result.dead_zones:  # The couplings and the response map take all axes' effective commands.
        combined = combine_dead_zones(result.dead_zones)
        windows = replace(windows, commands=combined.compute_effective_commands(windows.commands))
        result.fits = [replace(fit, windows=windows, dead_zones=combined) for fit in result.fits]
    result.extended = _collect_extended_parameters(result)
    return result


def _compute_input_error(
    fit: LogFit, axis: int, dead_zone: DeadZoneEstimate | None, timeout_s: Interval | None
) -> float:
    """Return the relative error that a gain inherits from an estimated timeout or subtracted dead zone."""
    errors = []
    if timeout_s:
        errors += [(timeout_s["high"] - timeout_s["mean"]) / timeout_s["mean"], _compute_pulse_error(fit)]
    if dead_zone and dead_zone.kind is DeadZoneKind.SUBTRACTED:
        half_width = max(size["high"] - size["low"] for size in dead_zone.sizes.values()) / 2
        magnitudes = np.abs(fit.apply_delay_and_lag(fit.windows.commands[:, [axis]]))
        errors.append(half_width * magnitudes.sum() / np.square(magnitudes).sum())
    return float(np.linalg.norm(errors))


def _compute_pulse_error(fit: LogFit) -> float:
    """Return the relative error of a steady-state value that is extrapolated from pulses of motion.

    It depends on the shape of the transient, which an acceleration limit changes. That shows as residuals beyond
    the noise at rest.
    """
    if not fit.driven_mask.any():
        return 0.0
    squares = np.square(fit.residuals).sum(axis=1)
    noise = np.mean(squares[~fit.driven_mask]) if (~fit.driven_mask).any() else 0
    excess = max(np.mean(squares[fit.driven_mask]) - noise, 0)
    return _PULSE_ERROR_PER_MISFIT * float(
        np.sqrt(excess / np.mean(np.square(fit.predictions[fit.driven_mask])))
    )


def _collect_extended_parameters(result: LogParameters) -> dict[str, Interval | None]:
    """Return the extended model's parameters, under the names that probing gives them, for the axes with a gain."""
    known_axes = [axis for axis, name in enumerate(GAIN_NAMES) if name in result.identified]
    extended: dict[str, Interval | None] = {}
    for fit in result.fits:
        for axis in (axis for axis in fit.axes if axis in known_axes):
            sizes = result.dead_zones[axis].sizes if axis in result.dead_zones else {}
            extended |= {
                f"dead_zone_{AXIS_NAMES[axis]}_{direction}": sizes.get(direction)
                for direction in DIRECTION_SIGNS
            }
            extended |= estimate_directional_gains(fit, axis, result.identified[GAIN_NAMES[axis]], known_axes)
            if axis:  # x and y share one fit, so the log gives y no time constant of its own.
                is_timed = axis == 2 and TWIST[axis] in result.response_s
                extended[f"lag_{AXIS_NAMES[axis]}_s"] = (
                    _estimate_timing([fit], "lag_s").interval if is_timed else None
                )
    return extended


def _find_exclusion_reason(windows: LogWindows, recording: Recording, axis: int) -> str | None:
    max_commands = np.abs(windows.commands).max(axis=0)
    if max_commands[axis] <= 1e-3 * max_commands.max():
        return "never commanded"
    if reason := recording.unmeasured.get(TWIST[axis]):
        return reason
    commanded_mask = (
        windows.apply_delay_and_lag(np.abs(windows.commands[:, [axis]]), 0, 0.01)[:, 0]
        > 0.05 * max_commands[axis]
    )
    return (
        "commanded for under a second of usable log"
        if np.diff(windows.spans_s, axis=0)[0] @ commanded_mask < MIN_DRIVEN_S
        else None
    )


def _estimate_gain(fit: LogFit, index: int, input_error: float) -> ParameterEstimate:
    """Estimate the gain of `fit.axes[index]`. `input_error` is the relative error of the commands."""
    gain, error, shortfall = estimate_steady_state_gain(fit, index)
    error = float(np.hypot(error, gain * input_error))
    max_speed = abs(gain) * np.abs(fit.windows.commands[:, fit.axes[index]]).max()
    if max_speed < STATIONARY_SPEED or (abs(gain) < error and max_speed < 3 * STATIONARY_SPEED):
        return ParameterEstimate(
            unidentified_reason="the robot did not move when commanded. "
            "It may not have been enabled, or the commands lie in its dead zone"
        )
    if error <= _MAX_GAIN_ERROR * abs(gain):
        estimate = ParameterEstimate.from_errors(gain, error, gain * _MODEL_ERROR)
        widened = ParameterEstimate.from_errors(gain, error, gain * _MODEL_ERROR, shortfall)
        return estimate._replace(high=widened.high) if shortfall > 0 else estimate._replace(low=widened.low)
    return ParameterEstimate(
        unidentified_reason="too few commands stayed under the limit"
        if np.isfinite(fit.limit)
        else "the motion follows the commands too loosely, or they were held too briefly"
    )


def _estimate_limit(fit: LogFit, has_timeout: bool) -> ParameterEstimate:
    if not np.isfinite(fit.limit):
        return ParameterEstimate(unidentified_reason="the robot never reached one")
    if has_timeout and _compute_pulse_error(fit) > _MAX_PULSE_ERROR:
        return ParameterEstimate(
            unidentified_reason="between command timeouts, it cannot be distinguished from an acceleration limit"
        )
    return ParameterEstimate.from_errors(fit.limit, fit.compute_half_width("limit"), _MODEL_ERROR * fit.limit)


def _estimate_response_time(fit: LogFit) -> Interval | None:
    noise_s = fit.compute_half_width("delay_s", "lag_s")
    is_at_bound = fit.delay_s > 0.99 * MAX_DELAY_S or fit.lag_s > 0.99 * MAX_LAG_S
    if is_at_bound or noise_s > max(_MAX_TIMING_ERROR * fit.response_s, 0.05):
        return None
    estimate = ParameterEstimate.from_errors(fit.response_s, noise_s, *_compute_timing_errors(fit))
    return _clip_estimate(estimate, np.inf).interval


def _estimate_timing(fits: list[LogFit], name: str) -> ParameterEstimate:
    """Pool `delay_s` or `lag_s` over `fits`. Where they disagree, the interval widens to cover each."""

    def compute_half_widths(*names: str) -> Array:
        return np.array(
            [np.linalg.norm([fit.compute_half_width(*names), *_compute_timing_errors(fit)]) for fit in fits]
        )

    values, half_widths = np.array([getattr(fit, name) for fit in fits]), compute_half_widths(name)
    # The same weights for both parameters keep their sum within the range of the fits' own sums.
    weights = np.array([half_width**-2 for half_width in compute_half_widths("delay_s", "lag_s")])
    mean = np.average(values, weights=weights)
    error = max(
        np.linalg.norm(weights * half_widths) / weights.sum(),
        np.average([np.linalg.norm(_compute_timing_errors(fit)) for fit in fits], weights=weights),
    )
    deviations = np.abs(values - mean)
    disagreement = np.where(deviations > half_widths / 2, deviations, 0).max()
    max_s = max(
        fit.response_s + fit.compute_half_width("delay_s", "lag_s") + sum(_compute_timing_errors(fit))
        for fit in fits
    )
    return _clip_estimate(ParameterEstimate.from_errors(mean, error, disagreement), max_s)


def _compute_timing_errors(fit: LogFit) -> tuple[float, float]:
    """Return the errors, in seconds, from a transient that is not first-order, and from the sampling period."""
    fraction = np.clip(4 * fit.compute_systematic_error(slice(None), after_windows=1), _TIMING_ERROR, 0.4)
    return fraction * fit.response_s, max(fit.windows.spacing_s / 2, 0.01)


def _clip_estimate(estimate: ParameterEstimate, max_value: float) -> ParameterEstimate:
    return ParameterEstimate(*np.clip(estimate[:3], 0, max_value).tolist())
