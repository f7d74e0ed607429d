"""Decide when a calibration session has probed enough."""

import math
import time
from dataclasses import dataclass, field

from eida.calibration.accuracy import TARGET_RELATIVE_ERROR
from eida.calibration.belief import Belief
from eida.calibration.probes.probe_set import ProbeSet
from eida.geometry import Array

STOP_CONFIDENCE = 0.9  # The posterior probability of an error below `TARGET_RELATIVE_ERROR` at convergence.


@dataclass(frozen=True)
class CalibrationCheckpoint:
    """The state of a session after a probe.

    Attributes:
        estimate: The posterior mean of the parameters, (rows, 1).
        predicted_error: The `STOP_CONFIDENCE` quantile of the mean relative error over directions.
        compute_s: The processor time of this update and of the selection before it.
    """

    time_s: float
    motion_m: float
    estimate: Array
    predicted_error: float
    compute_s: float


@dataclass
class StopCriterion:
    """Met after `max_s` or, with `obey_stop`, once the predicted error is below `TARGET_RELATIVE_ERROR`.

    Attributes:
        can_converge: Whether the estimator's posterior is reliable enough to test for convergence.
        history: A checkpoint before the first probe and after each.
        convergence: The checkpoint and the belief at which the error was first below the target.
    """

    max_s: float
    can_converge: bool
    obey_stop: bool
    history: list[CalibrationCheckpoint] = field(default_factory=list)
    convergence: tuple[CalibrationCheckpoint, Belief] | None = None

    @property
    def is_met(self) -> bool:
        return self.history[-1].time_s >= self.max_s or (self.obey_stop and self.convergence is not None)

    def add_checkpoint(
        self, belief: Belief, probes: ProbeSet, time_s: float, motion_m: float, compute_s: float
    ) -> None:
        """Predict the error of `belief` at the peaks of `probes`, and test for convergence."""
        start_s, error = time.thread_time(), math.nan
        if self.obey_stop or (self.can_converge and not self.convergence):
            sample = belief.subsample_particles(256)
            error = float(
                sample.compute_quantile(sample.compute_particle_errors(probes).mean(axis=0), STOP_CONFIDENCE)
            )
        compute_s += time.thread_time() - start_s
        self.history.append(CalibrationCheckpoint(time_s, motion_m, belief.estimate, error, compute_s))
        if self.can_converge and not self.convergence and time_s > 0 and error < TARGET_RELATIVE_ERROR:
            self.convergence = self.history[-1], belief

    def get_progress(self) -> tuple[float, str]:
        """Return the completed fraction at the last checkpoint, and a status line with the predicted error."""
        last = self.history[-1]
        # Precision grows about linearly with time, so this fraction advances evenly.
        by_error = (TARGET_RELATIVE_ERROR / max(last.predicted_error, 1e-9)) ** 2 if self.can_converge else 0
        return (
            1.0 if self.is_met else min(max(by_error, last.time_s / self.max_s), 0.99),
            f"error under {last.predicted_error:.1%} after {last.time_s:.1f} s and {last.motion_m:.1f} m",
        )
