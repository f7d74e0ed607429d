"""Whether a later log still fits a model, and what has changed if not.

The log's gains and timing are compared with those that the same estimator finds in the model's simulated
response to the same commands, so that the estimator's bias cancels.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from eida.calibration.error_estimation import compute_ratio, compute_ratio_half_width
from eida.calibration.offline.identification import LogParameters, identify_parameters
from eida.calibration.offline.least_squares import LogFit
from eida.calibration.parameters import GAIN_NAMES
from eida.evaluation.reference_model import ReferenceModel
from eida.geometry import Array
from eida.recordings.coverage import compute_coverage
from eida.recordings.recording import COMMAND, POSE, TWIST, Recording
from eida.recordings.segments import SegmentedTrajectory

Verdict = Literal["fits", "changed", "cannot tell"]
# Smaller differences are no change, even if they are significant.
GAIN_TOLERANCE_FRACTION, DELAY_TOLERANCE_S, LIMIT_TOLERANCE_FRACTION = 0.08, 0.06, 0.1
# The allowed error combines a fraction of the motion, a multiple of the training error, and a floor in m/s or rad/s.
ERROR_TOLERANCE_FRACTION, _TRAINING_ERROR_FACTOR, _ERROR_FLOOR = 0.12, 2.0, 0.03
AVERAGING_WINDOW_S = 1.0
_RANGE_MARGIN_FRACTION, _SETTLING_S, _MAX_EXTRAPOLATED_FRACTION = 0.15, 1.5, 0.5
_MIN_DRIVEN_S, _BLOCK_COUNT = 3.0, 8
_AXES_BY_LIMIT = {"speed_limit": [0, 1], "yaw_rate_limit": [2]}


@dataclass(frozen=True)
class ModelValidationCheck:
    """One quantity's value in the model and in the log. For an error, `model` is the allowed maximum."""

    name: str
    verdict: Verdict
    model: float | None = None
    log: float | None = None
    why: str = ""

    def __str__(self) -> str:
        if self.model is None or self.log is None:
            return f"{self.name}: {self.why}"
        wording = "at most" if self.name.startswith("error") else "the model has"
        text = f"{self.name} is {self.log:.3g} ({wording} {self.model:.3g})"
        return f"{text}: {self.why}" if self.why else text


@dataclass(frozen=True)
class ModelValidationResult:
    """The result of `validate_reference_model`.

    Attributes:
        recording: The log, with the rows outside the model's command range flagged.
        expected: The same with the model's poses.
        extrapolated_fraction: The fraction of the driving time that is outside that range.
    """

    recording: Recording
    expected: Recording
    axes: list[int]
    checks: list[ModelValidationCheck]
    extrapolated_fraction: float

    def build_summary(self) -> dict[str, Any]:
        changed = [check for check in self.checks if check.verdict == "changed"]
        inconclusive = [check for check in self.checks if check.verdict == "cannot tell"]
        return {
            "verdict": "changed" if changed else "cannot tell" if inconclusive else "fits",
            "changed": [check.name for check in changed],
            "reasons": [str(check) for check in changed or inconclusive],
            "share_without_data": self.extrapolated_fraction,
            "checks": [asdict(check) for check in self.checks],
        }


def validate_reference_model(log: Recording, reference: ReferenceModel) -> ModelValidationResult:
    """Compare the gains, timing, limits and errors of `log` with the predictions of `reference`."""
    recording, extrapolated_fraction = _flag_extrapolation(log, reference.command_range)
    expected, platform = reference.simulate_recording(recording), reference.platform
    axes = platform.axes if platform else np.flatnonzero(reference.command_range.any(axis=0)).tolist()
    measured_axes = [axis for axis in axes if TWIST[axis] not in log.unmeasured]
    coverage, checks = compute_coverage(recording), []
    excited_axes = [axis for axis in measured_axes if coverage[TWIST[axis]].excited]
    if extrapolated_fraction > _MAX_EXTRAPOLATED_FRACTION:
        checks.append(
            ModelValidationCheck(
                "commands",
                "cannot tell",
                why=f"{extrapolated_fraction:.0%} of the driving is beyond the model's data",
            )
        )
    measured, predicted = _compute_driven_twists(recording, expected)
    if len(measured):
        logged, modelled = identify_parameters(recording), identify_parameters(expected)
        training_errors, typical_commands = (
            _compute_training_errors(reference),
            np.abs(reference.command_range).max(axis=0) / 2,
        )
        for axis in axes:
            # The model's relative error on its training data is expected on other data too.
            tolerance = float(
                np.hypot(
                    GAIN_TOLERANCE_FRACTION, training_errors[axis] / max(typical_commands[axis], _ERROR_FLOOR)
                )
            )
            gain = _check_gain(axis, logged, modelled, tolerance)
            if (
                gain.verdict == "cannot tell"
                and axis in excited_axes
                and _compute_rms(predicted)[axis] > 3 * _ERROR_FLOOR
            ):
                gain = _check_motion_ratio(gain.name, measured[:, axis], predicted[:, axis], tolerance)
            checks.append(gain)
        checks += _check_delays(logged, modelled, reference.has_identified_delay)
        checks += _check_limits(logged, modelled, measured, predicted)
        checks += _check_errors(measured, predicted, training_errors, measured_axes)
    elif not checks:
        checks.append(
            ModelValidationCheck(
                "commands", "cannot tell", why=f"the log has under {_MIN_DRIVEN_S:g} s of usable driving"
            )
        )
    return ModelValidationResult(recording, expected, axes, checks, extrapolated_fraction)


def _flag_extrapolation(log: Recording, command_range: Array) -> tuple[Recording, float]:
    table, trajectory = log.table, SegmentedTrajectory(log.table)
    commands, flagged = np.nan_to_num(table[COMMAND].to_numpy()), table["flagged"].to_numpy()
    margin = _RANGE_MARGIN_FRACTION * np.abs(command_range).max(axis=0) + _ERROR_FLOOR
    is_outside = ((commands < command_range[0] - margin) | (commands > command_range[1] + margin)).any(axis=1)
    driven_s = trajectory.row_durations_s * (commands.any(axis=1) & ~flagged)
    table = table.assign(flagged=flagged | trajectory.dilate_mask(is_outside, 0, _SETTLING_S))
    return replace(log, table=table), float(driven_s @ is_outside / max(driven_s.sum(), 1e-9))


def _compute_driven_twists(recording: Recording, expected: Recording) -> tuple[Array, Array]:
    """Return both recordings' mean twists around each usable driven row, (row_count, 3); none if there are few."""
    table, trajectory, half_s = recording.table, SegmentedTrajectory(recording.table), AVERAGING_WINDOW_S / 2
    is_invalid = table["flagged"].to_numpy() | table[POSE].isna().any(axis=1).to_numpy()
    rows = ~trajectory.dilate_mask(is_invalid, half_s, half_s) & np.nan_to_num(table[COMMAND].to_numpy()).any(
        axis=1
    )
    # The commands before a segment's start are unknown.
    rows &= (trajectory.clock_s - trajectory.start_s >= AVERAGING_WINDOW_S) & (
        trajectory.end_s - trajectory.clock_s >= half_s
    )
    rows &= trajectory.row_durations_s @ rows >= _MIN_DRIVEN_S
    return trajectory.compute_mean_twists(half_s, half_s)[rows], SegmentedTrajectory(
        expected.table
    ).compute_mean_twists(half_s, half_s)[rows]


def _classify_difference(
    name: str, model: float, log: float, tolerance: float, noise: float
) -> ModelValidationCheck:
    """Classify a difference. `tolerance` is the smallest that counts, and `noise` is half its 90% interval."""
    values, difference = (float(model), float(log)), abs(log - model)
    if difference > max(tolerance, 1.5 * noise):
        return ModelValidationCheck(name, "changed", *values)
    if difference + noise <= 2 * tolerance:
        return ModelValidationCheck(name, "fits", *values)
    return ModelValidationCheck(name, "cannot tell", *values, why=f"the log shows it only to ±{noise:.2g}")


def _get_axis_fit(axis: int, parameters: LogParameters) -> LogFit | None:
    return next((fit for fit in parameters.fits if axis in fit.axes), None)


def _check_gain(
    axis: int, logged: LogParameters, modelled: LogParameters, relative_tolerance: float
) -> ModelValidationCheck:
    name, fit, model_fit = GAIN_NAMES[axis], _get_axis_fit(axis, logged), _get_axis_fit(axis, modelled)
    if not (fit and model_fit) or name in logged.unidentified_reasons | modelled.unidentified_reasons:
        return ModelValidationCheck(
            name, "cannot tell", why=(modelled.unidentified_reasons | logged.unidentified_reasons)[name]
        )
    index = fit.axes.index(axis)
    gain = model_fit.gains[index]
    return _classify_difference(
        name, gain, fit.gains[index], relative_tolerance * abs(gain), fit.compute_half_width(name)
    )


def _check_motion_ratio(
    name: str, measured: Array, predicted: Array, relative_tolerance: float
) -> ModelValidationCheck:
    """Check the ratio of measured to predicted motion, for a robot that skids or saturates and so has no one gain."""
    blocks = np.arange(len(measured)) * _BLOCK_COUNT // len(measured)
    mask = np.ones(len(measured), bool)
    noise = compute_ratio_half_width(measured, predicted, mask, blocks)
    check = _classify_difference(name, 1, compute_ratio(measured, predicted, mask), relative_tolerance, noise)
    return replace(check, why=check.why or "as a fraction of the model's motion")


def _check_delays(
    logged: LogParameters, modelled: LogParameters, has_identified_delay: bool
) -> Iterator[ModelValidationCheck]:
    """Check the dead time plus the time constant, which a log determines far better than either."""
    for axis in (0, 2):
        name, fit, model_fit = (
            f"delay_{TWIST[axis]}_s",
            _get_axis_fit(axis, logged),
            _get_axis_fit(axis, modelled),
        )
        if fit and model_fit and has_identified_delay:
            tolerance_s = max(DELAY_TOLERANCE_S, GAIN_TOLERANCE_FRACTION * model_fit.response_s)
            noise_s = fit.compute_half_width("delay_s", "lag_s")
            yield _classify_difference(name, model_fit.response_s, fit.response_s, tolerance_s, noise_s)
        elif fit and model_fit:
            yield ModelValidationCheck(name, "cannot tell", why="the calibration did not identify it")


def _check_limits(
    logged: LogParameters, modelled: LogParameters, measured: Array, predicted: Array
) -> Iterator[ModelValidationCheck]:
    """Compare the peak speeds, wherever the log or the model reaches a limit."""
    for name, axes in _AXES_BY_LIMIT.items():
        if name in logged.identified | modelled.identified:
            model, log = (
                np.quantile(np.linalg.norm(twists[:, axes], axis=1), 0.98) for twists in (predicted, measured)
            )
            yield _classify_difference(name, model, log, LIMIT_TOLERANCE_FRACTION * model, 0)


def _compute_training_errors(reference: ReferenceModel) -> Array:
    if reference.training_recording is None:
        return reference.noise_std
    recording = reference.training_recording
    return _compute_rms(
        np.subtract(*_compute_driven_twists(recording, reference.simulate_recording(recording)))
    )


def _check_errors(
    measured: Array, predicted: Array, training_errors: Array, axes: list[int]
) -> Iterator[ModelValidationCheck]:
    """Check the RMS error per axis, which detects what no parameter describes, such as veering, slip or a stall."""
    allowed = np.sqrt(
        (ERROR_TOLERANCE_FRACTION * _compute_rms(predicted)) ** 2
        + (_TRAINING_ERROR_FACTOR * training_errors) ** 2
        + _ERROR_FLOOR**2
    )
    for axis, max_error, error in zip(
        axes, allowed[axes].tolist(), _compute_rms(measured - predicted)[axes].tolist(), strict=True
    ):
        yield ModelValidationCheck(
            f"error_{TWIST[axis]}", "changed" if error > max_error else "fits", max_error, error
        )


def _compute_rms(twists: Array) -> Array:
    return np.sqrt(np.square(twists).sum(axis=0) / max(len(twists), 1))
