"""Fit calibrated dynamics to the recording of a session, and reject a robot that no policy could drive."""

from dataclasses import dataclass

import numpy as np

from eida.adaptation.mcmc import McmcEnsemble
from eida.adaptation.resampling import ResampledSession
from eida.adaptation.residual import fit_residual
from eida.calibration import parameters as layout
from eida.calibration.calibrated_model import CalibratedModel
from eida.calibration.parameter_estimate import Interval, ParameterEstimate
from eida.calibration.response_monitor import TWIST_AXIS_NAMES
from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms import Platform
from eida.recordings.recording import Recording
from eida.safety.response_bounds import MAX_DELAY_S, MAX_LAG_S

_MOVE_COUNT = 250
_MIN_USABLE_FRACTION = _MIN_EXPLAINED_FRACTION = 0.5
_SMOOTHING_S = 0.5  # Averages out strides, and poses that update in jumps.
_MIN_LIMIT_EFFECT = (
    0.05  # A limit is identified if removing it changes some twist by this fraction of the largest.
)


@dataclass(frozen=True)
class AdaptationFit:
    """A model, and the data that it was fitted to.

    Attributes:
        held_out_predictions: The cross-validated outputs for each row of `resampled_session`, (rows, 6).
    """

    model: CalibratedModel
    resampled_session: ResampledSession
    held_out_predictions: Array

    def summarize_parameters(self) -> dict[str, Interval | None]:
        """Return each parameter's mean and 90% interval; None for an uncommanded axis or an unreached limit."""
        return {
            name: ParameterEstimate(
                float(values.mean()), *np.quantile(values, [0.05, 0.95]).tolist()
            ).interval
            if self._is_identified(row)
            else None
            for row, (name, values) in enumerate(
                layout.decode_grey_box_parameters(self.model.parameters).items()
            )
        }

    def _is_identified(self, row: int) -> bool:
        if row < layout.LOG_SPEED_LIMIT:
            return bool(self.resampled_session.commands[:, row].any())
        if row in (layout.DELAY_S, layout.LOG_LAG):
            return True
        unlimited = self.model.parameters.copy()
        unlimited[row] = np.log(layout.NO_LIMIT)
        twists = self.resampled_session.simulate_response(self.model.parameters).body_twist
        changes = np.abs(self.resampled_session.simulate_response(unlimited).body_twist - twists)
        relative_changes = changes / (np.abs(twists).max(axis=(0, 1)) + 1e-9)
        return bool(np.quantile(relative_changes.max(axis=(1, 2)), 0.05) > _MIN_LIMIT_EFFECT)


def fit_session(recording: Recording, platform: Platform, seed: int) -> AdaptationFit:
    """Fit the response model and its residual. Raise `EidaError` for a robot that cannot be driven safely."""
    session, rng = ResampledSession.from_recording(recording, platform.period_s), np.random.default_rng(seed)
    if session.usable_mask.mean() < _MIN_USABLE_FRACTION:
        raise EidaError(
            f"Most of the probing ({1 - session.usable_mask.mean():.0%}) was braked or interrupted. "
            "Clear the workspace, and probe again with --overwrite."
        )
    ensemble = McmcEnsemble(platform, rng)
    ensemble.advance_chains(session, _MOVE_COUNT)
    model, predictions = fit_residual(session, ensemble.parameters[:, ::2], platform, rng)
    if reason := _find_rejection_reason(model, session, predictions):
        raise EidaError(
            f"{reason} No policy could drive it safely, so none is trained. Once that is fixed, use --overwrite."
        )
    return AdaptationFit(model, session, predictions)


def _find_rejection_reason(
    model: CalibratedModel, session: ResampledSession, predictions: Array
) -> str | None:
    timing_s = np.median(layout.in_si_units(model.parameters)[layout.DELAY_S :], axis=1)
    for name, value_s, limit_s in zip(("delay", "lag"), timing_s, (MAX_DELAY_S, MAX_LAG_S), strict=True):
        if value_s > limit_s:
            return f"The robot's {name} is {value_s:.2f} s or more, past the limit of {limit_s} s."
    window = np.ones(max(round(_SMOOTHING_S / session.period_s), 1))
    for axis in model.platform.axes:
        measured, predicted = (
            np.convolve(outputs[session.usable_mask, axis], window)
            for outputs in (session.outputs, predictions)
        )
        if np.square(measured - predicted).sum() >= (1 - _MIN_EXPLAINED_FRACTION) * np.square(measured).sum():
            return (
                f"The robot's {TWIST_AXIS_NAMES[axis]} does not follow its commands, "
                f"or has a dead time over {layout.MAX_DELAY_S:g} s."
            )
    return None
