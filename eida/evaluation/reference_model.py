"""Predict a log's motion from its commands, with a fitted model or a calibration."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from eida.calibration import parameters as layout
from eida.calibration.belief import Belief
from eida.calibration.posterior_io import find_posterior_file
from eida.calibration.response_map import ResponseMap
from eida.calibration.result import Calibration
from eida.dynamics import fitted
from eida.dynamics.dynamics import Dynamics, Past
from eida.dynamics.mlp import MlpModel
from eida.errors import EidaError
from eida.geometry import Array, integrate_twist, wrap_angle
from eida.platforms import Platform
from eida.recordings.coverage import compute_coverage
from eida.recordings.logs import read_logs
from eida.recordings.recording import FILE_NAME, POSE, Recording
from eida.recordings.segments import SegmentedTrajectory
from eida.recordings.windows import LogWindows
from eida.storage.files import hash_files

# A long log is simulated as a batch of segments, each with a warm-up period.
_SEGMENT_S, _WARM_UP_S = 20.0, 6.0
_STEP_S = 0.05
_COMMAND_RANGE_STDS = 3.0  # The command range of a fit, in standard deviations.


@dataclass(frozen=True)
class ReferenceModel:
    """The model that a later log is validated against.

    Attributes:
        predict_increments: Returns the pose increments, (period_count, 3), between times on a log's clock.
        command_range: The lowest and the highest commands that the model was fitted to, (2, 3).
        training_recording: The recording that it was fitted to, if its directory has it.
        noise_std: Otherwise, the standard deviation of one period's unexplained twist, (3,).
    """

    predict_increments: Callable[[LogWindows, Array], Array]
    period_s: float
    platform: Platform | None
    command_range: Array
    training_recording: Recording | None
    noise_std: Array
    model_hash: str
    has_identified_delay: bool = True

    @staticmethod
    def load(directory: Path) -> ReferenceModel:
        """Read the output directory of `eida adapt`, `eida fit` or `eida calibrate`."""
        training_recording = read_logs([directory / FILE_NAME]) if (directory / FILE_NAME).is_file() else None
        if posterior_path := find_posterior_file(directory):
            return _build_from_calibration(
                Calibration.load(directory), training_recording, hash_files(posterior_path)
            )
        model = fitted.load_model(directory)
        dynamics, period_s = fitted.as_dynamics(model), model.platform.period_s
        return ReferenceModel(
            partial(_simulate_increments, dynamics, period_s),
            period_s,
            model.platform,
            _compute_command_range(training_recording)
            if training_recording
            else _estimate_command_range(model),
            training_recording,
            dynamics.increment_std.numpy() / period_s,
            fitted.hash_dynamics(directory.absolute()),
        )

    def simulate_recording(self, recording: Recording) -> Recording:
        """Return `recording` with the poses that the model predicts from its commands alone."""
        clock_s = SegmentedTrajectory(recording.table).clock_s
        times_s = self.period_s * np.arange(int(clock_s[-1] / self.period_s) + 2)
        dx, dy, yaw_increments = self.predict_increments(
            LogWindows.from_recording(recording), times_s
        ).T.astype(float)
        yaws = np.r_[0, np.cumsum(yaw_increments)]
        positions = np.r_[0, np.cumsum((dx + 1j * dy) * np.exp(1j * yaws[:-1]))]
        x, y, yaw = (np.interp(clock_s, times_s, values) for values in (positions.real, positions.imag, yaws))
        missing = np.where(recording.table[POSE].isna().any(axis=1), np.nan, 0)
        return replace(recording, table=recording.table.assign(x=x + missing, y=y, yaw=wrap_angle(yaw)))


def _build_from_calibration(
    calibration: Calibration, training_recording: Recording | None, model_hash: str
) -> ReferenceModel:
    if training_recording is None:
        raise EidaError(
            f"{calibration.source}: {FILE_NAME} is missing, so the calibration's command range is unknown. "
            "Use the output directory of `eida calibrate`."
        )
    posterior, command_range = calibration.posterior, _compute_command_range(training_recording)
    timing = np.array([calibration.get_estimate(name).mean for name in ("delay_s", "lag_s")])
    if isinstance(posterior, Belief):  # It has an estimate even where the summary reports none.
        timing = layout.in_si_units(posterior.estimate)[layout.DELAY_S :, 0]
    elif isinstance(posterior, ResponseMap):
        command_range = command_range.clip(-posterior.max_commands, posterior.max_commands)
    delay_s, lag_s = np.nan_to_num(timing)

    def predict_increments(windows: LogWindows, times_s: Array) -> Array:
        targets = calibration.predict(windows.commands.clip(*command_range))
        return integrate_twist(_compute_period_means(windows, targets, times_s, delay_s, lag_s), _STEP_S)

    has_identified_delay = bool(np.isfinite(timing).all())
    return ReferenceModel(
        predict_increments,
        _STEP_S,
        calibration.platform,
        command_range,
        training_recording,
        np.zeros(3),
        model_hash,
        has_identified_delay,
    )


def _simulate_increments(dynamics: Dynamics, period_s: float, windows: LogWindows, times_s: Array) -> Array:
    commands = _compute_period_means(windows, windows.commands, times_s).round(
        6
    )  # A gait distinguishes exact zeros.
    length, warm_up = round(_SEGMENT_S / period_s), round(_WARM_UP_S / period_s)
    padded = torch.from_numpy(np.pad(commands, ((warm_up, -len(commands) % length), (0, 0)))).float()
    segments = padded.unfold(0, warm_up + length, length)
    dynamics.reset(Past.at_rest(len(segments)))
    increments = torch.stack([dynamics.step(batch).increment for batch in segments.unbind(2)], dim=1)
    return increments[:, warm_up:].flatten(0, 1)[: len(commands)].numpy()


def _compute_period_means(
    windows: LogWindows, targets: Array, times_s: Array, delay_s: float = 0, lag_s: float = 0
) -> Array:
    """Return the means of `targets`, one row per logged command, between consecutive `times_s`."""
    spans_s = np.maximum(np.array([times_s[:-1], times_s[1:]]), windows.change_s[0] + delay_s + [[0], [1e-3]])
    return replace(windows, spans_s=spans_s).apply_delay_and_lag(targets, delay_s, max(lag_s, 1e-9))


def _compute_command_range(recording: Recording) -> Array:
    return np.array([(axis.low, axis.high) for axis in compute_coverage(recording).values()]).T


def _estimate_command_range(model: fitted.FittedModel) -> Array:
    """Return a fit's command range, (2, 3). It stores no recording, but an MLP's input scaling has the spread."""
    limits, axes = model.platform.velocity_limits, model.platform.axes
    command_range = np.array([-limits, limits])
    if isinstance(model, MlpModel):
        mean = model.feature_mean[: len(axes)].numpy()
        std = torch.linalg.pinv(model.whitening.double(), rtol=0).norm(dim=0)[: len(axes)].numpy()
        command_range[:, axes] = (
            np.minimum(mean - _COMMAND_RANGE_STDS * std, 0),
            np.maximum(mean + _COMMAND_RANGE_STDS * std, 0),
        )
    return command_range.clip(-limits, limits)
