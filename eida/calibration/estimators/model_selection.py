"""The default estimator: the simple model, until the data favour the extended one."""

import numpy as np

from eida.calibration.estimators.gauss_newton import ExtendedPosterior
from eida.calibration.estimators.tempered_smc import TemperedPosterior
from eida.calibration.measurements import Measurements
from eida.calibration.prior import build_heavy_tailed_prior
from eida.geometry import Array
from eida.platforms import Platform

# Log Bayes factors for the extended model, in nats: to select it, and to stop updating the simple model.
_SELECTION_THRESHOLD, _DECISIVE_THRESHOLD = 3.0, 60.0


class DefaultEstimator:
    """Fits both models, and selects the one with the higher evidence.

    The simple model uses every sample. The extended model uses window means, which average out a stride.
    """

    def __init__(self, platform: Platform, rng: np.random.Generator) -> None:
        self._simple = TemperedPosterior(build_heavy_tailed_prior(platform), rng)
        self._extended = ExtendedPosterior(platform, rng)
        self._measurements = Measurements.create_empty()
        self._step_count_at_refit = 0
        self._log_bayes_factor = -np.inf
        self.belief = self._simple.belief

    def update(self, new: Measurements, start_twist: Array, flagged: bool) -> None:
        self._measurements = self._measurements.concatenate_with(new.average_windows())
        is_simple_active = self._log_bayes_factor < _DECISIVE_THRESHOLD
        if is_simple_active:
            self._simple.update(new)
        step_count = len(self._measurements.commands)
        # While its evidence is far lower, the extended model is refitted only after 20% more data.
        if self._measurements.precisions.any() and (
            self._log_bayes_factor > -10 or step_count > 1.2 * self._step_count_at_refit
        ):
            self._extended.refit_posterior(self._measurements, iterations=4)
            self._step_count_at_refit = step_count
            if is_simple_active:
                self._log_bayes_factor = self._extended.log_evidence - self._simple.estimate_log_evidence(
                    self._measurements
                )
        self.belief = (
            self._extended if self._log_bayes_factor > _SELECTION_THRESHOLD else self._simple
        ).belief
