"""Sample command sequences: the previous plan with smooth noise, and independent ones to escape local minima."""

import numpy as np

from eida.geometry import Array

_KNOT_COUNT = 7
_NOISE_FRACTION_RANGE = (0.03, 0.6)  # Of the velocity limits: small for gaps, large for free space.
_INDEPENDENT_FRACTION = 0.25
_SCALE_STD = 0.25
_REVERSE_FRACTION = 0.25  # The lidar may not cover the rear.


def sample_plans(plan: Array, count: int, limits: Array, rng: np.random.Generator) -> Array:
    """Return plans, (count, step_count, 3), within `limits`. The first is `plan`, and the second is all zero."""
    step_count, independent_count = len(plan), round(_INDEPENDENT_FRACTION * count)
    # Knots are denser at the start, since only that part is executed.
    knot_positions = (_KNOT_COUNT - 1) * np.linspace(0, 1, step_count) ** 0.7
    interpolation_weights = np.maximum(1 - np.abs(knot_positions[:, None] - np.arange(_KNOT_COUNT)), 0)
    log_min_noise, log_max_noise = np.log(_NOISE_FRACTION_RANGE)
    noise_scales = np.exp(rng.uniform(log_min_noise, log_max_noise, (count, 1, 3)))
    noise = interpolation_weights @ rng.standard_normal((count, _KNOT_COUNT, 3)) * noise_scales * limits
    plans = plan * rng.normal(1, _SCALE_STD, (count, 1, 1)) + noise
    plans[0], plans[1], plans[-independent_count:] = (
        plan,
        0,
        limits * _sample_two_segment_plans(independent_count, step_count, rng),
    )
    return plans.clip(-limits * [_REVERSE_FRACTION, 1, 1], limits)


def sample_evasive_plans(count: int, step_count: int, limits: Array, rng: np.random.Generator) -> Array:
    """Return plans of two constant arcs at any speed, (count, step_count, 3), for leaving an obstacle's path."""
    first, second = rng.uniform((-0.4, -1.2, -1.2), (1.3, 1.2, 1.2), (2, count, 1, 3))
    is_first = np.arange(step_count)[:, None] < rng.integers(2, max(step_count * 2 // 3, 3), (count, 1, 1))
    return limits * np.where(is_first, first, second).clip((-_REVERSE_FRACTION, -1, -1), 1)


def _sample_two_segment_plans(count: int, step_count: int, rng: np.random.Generator) -> Array:
    """Sample plans of two constant commands, as fractions of the limits. Most are slow; some rotate in place."""
    first, second = segments = rng.uniform(-1.2, 1.2, (2, count, 1, 3))
    segments[..., :2] *= rng.random((2, count, 1, 1)) ** 2
    segments[..., 0] = np.where(rng.random((2, count, 1)) < 0.6, np.abs(segments[..., 0]), segments[..., 0])
    return np.where(
        np.arange(step_count)[:, None] < rng.integers(1, step_count, (count, 1, 1)), first, second
    )
