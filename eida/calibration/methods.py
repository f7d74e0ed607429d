"""The calibration methods by name. Each is an estimator, a probe selector and a prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eida.calibration.belief import PARTICLE_COUNT, BeliefEstimator
from eida.calibration.estimators.model_selection import DefaultEstimator
from eida.calibration.prior import bias_gain_prior, remove_prior_shrinkage
from eida.calibration.probes import selectors
from eida.calibration.probes.probe_set import PUBLISHED_PROBE_SHAPE, SHORT_PROBE_SHAPE, ProbeShape
from eida.errors import EidaError
from eida.platforms import Platform


def _create_published_filter(platform: Platform, rng: np.random.Generator) -> BeliefEstimator:
    from eida.calibration.baselines.particle_filter import PublishedFilter  # Only this estimator needs torch.

    return PublishedFilter(platform, rng)


def _bias_prior_at_random(platform: Platform, rng: np.random.Generator) -> Platform:
    return bias_gain_prior(platform, factor=float(rng.choice([3, 1 / 3])))


@dataclass(frozen=True)
class CalibrationMethod:
    """The components of a calibration session.

    Attributes:
        prior_transform: Returns the platform with the prior that the estimator starts from.
        probe_shape: Used with the simple model. The extended model always uses `PUBLISHED_PROBE_SHAPE`.
        can_stop: Whether the posterior is reliable enough to stop on convergence.
    """

    selector: Callable[[selectors.SelectorConfig], selectors.ProbeSelector]
    estimator: Callable[[Platform, np.random.Generator], BeliefEstimator] = DefaultEstimator
    prior_transform: Callable[[Platform, np.random.Generator], Platform] = lambda platform, rng: platform
    probe_shape: ProbeShape = SHORT_PROBE_SHAPE
    can_stop: bool = True


_PUBLISHED_METHOD = CalibrationMethod(
    partial(selectors.create_information_gain_selector, particle_count=PARTICLE_COUNT),
    _create_published_filter,
    probe_shape=PUBLISHED_PROBE_SHAPE,
    can_stop=False,
)
METHODS = {
    "default": CalibrationMethod(selectors.create_variance_reduction_selector),
    "published": _PUBLISHED_METHOD,
    "information": CalibrationMethod(selectors.create_information_gain_selector),
    "uniform": CalibrationMethod(selectors.create_uniform_selector),
    "random": CalibrationMethod(selectors.create_random_selector),
    "planner": CalibrationMethod(selectors.create_planner_selector),
    "gauge": CalibrationMethod(selectors.create_gauge_selector),
    "no_cost": CalibrationMethod(partial(selectors.create_information_gain_selector, per_metre=False)),
    "no_saturation": CalibrationMethod(partial(selectors.create_information_gain_selector, saturation=False)),
    "no_shrinkage": CalibrationMethod(
        selectors.create_information_gain_selector,
        prior_transform=lambda platform, rng: remove_prior_shrinkage(platform),
    ),
    "published_probes": CalibrationMethod(
        selectors.create_variance_reduction_selector, probe_shape=PUBLISHED_PROBE_SHAPE
    ),
    "default_misplaced": CalibrationMethod(
        selectors.create_variance_reduction_selector, prior_transform=_bias_prior_at_random
    ),
    "published_misplaced": replace(_PUBLISHED_METHOD, prior_transform=_bias_prior_at_random),
}


def get_calibration_method(name: str) -> CalibrationMethod:
    if name not in METHODS:
        raise EidaError(f"{name}: no such method. Give one of {', '.join(METHODS)}.")
    return METHODS[name]
