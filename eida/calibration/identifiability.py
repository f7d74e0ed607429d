"""The parameters that a probing posterior identifies, with their intervals."""

import numpy as np

from eida.calibration import parameters as layout
from eida.calibration.belief import Belief
from eida.calibration.estimators.gauss_newton import ExtendedPosterior
from eida.calibration.parameter_estimate import Interval
from eida.calibration.prior import build_heavy_tailed_prior
from eida.geometry import Array
from eida.platforms import Platform

_MIN_SATURATION_PROBABILITY = 0.95
# A Gaussian cannot represent a one-sided bound, and puts an unreached limit at the edge of the data.
_GAUSSIAN_MARGIN = 1.15


def summarize_interface_parameters(
    belief: Belief, platform: Platform, commands: Array
) -> dict[str, Interval | None]:
    """Return the mean and 90% interval of each of `PARAMETER_NAMES`, given the `commands` that were sent.

    A parameter is None while its interval is more than half as wide as the prior's. So is a limit that the
    commands may not have reached.
    """
    values = layout.in_si_units(belief.particles)
    identified = _find_narrowed_rows(belief, platform)[: layout.SIMPLE_ROW_COUNT]
    identified[:3] &= commands.any(axis=0)
    scaled_commands = np.unique(np.abs(commands), axis=0)[..., None] * values[:3]
    peak_speeds = np.array(
        [
            np.hypot(scaled_commands[:, 0], scaled_commands[:, 1]).max(axis=0),
            scaled_commands[:, 2].max(axis=0),
        ]
    )
    limits = [layout.LOG_SPEED_LIMIT, layout.LOG_YAW_RATE_LIMIT]
    margin = _GAUSSIAN_MARGIN if belief.is_extended else 1
    identified[limits] &= (
        peak_speeds > margin * values[limits]
    ) @ belief.weights > _MIN_SATURATION_PROBABILITY
    # A limit cannot be distinguished from an unidentified gain.
    identified[limits] &= [identified[:2].any(), identified[2]]
    return {
        name: _compute_interval(belief, samples) if is_identified else None
        for name, samples, is_identified in zip(layout.PARAMETER_NAMES, values, identified, strict=True)
    }


def summarize_extended_parameters(belief: Belief, platform: Platform) -> dict[str, Interval | None]:
    """Return the extended model's additional parameters for the platform's axes; none for the simple model."""
    if not belief.is_extended:
        return {}
    particles, narrowed, intervals = belief.particles, _find_narrowed_rows(belief, platform), {}

    def add_parameter(name: str, index: int, values: Array) -> None:
        intervals[name] = _compute_interval(belief, values) if narrowed[index] else None

    for axis in platform.axes:
        name = layout.AXIS_NAMES[axis]
        for direction, index in (
            ("forward", layout.LOG_DEAD_ZONE + axis),
            ("reverse", layout.LOG_DEAD_ZONE + 3 + axis),
        ):
            add_parameter(f"dead_zone_{name}_{direction}", index, np.exp(particles[index]))
        for source in platform.axes:
            signed_mixing, unsigned_mixing = particles[
                [layout.MIXING + 3 * axis + source, layout.MIXING_BY_SIGN + 3 * axis + source]
            ]
            gain = np.exp(particles[layout.LOG_GAIN + source])
            for direction, sign in layout.DIRECTION_SIGNS.items():
                label = layout.format_directional_gain_name(axis, source, direction)
                intervals[label] = _compute_interval(
                    belief, gain * ((source == axis) + signed_mixing + sign * unsigned_mixing)
                )
        if axis:
            index = layout.LOG_LAG_RATIO + axis - 1
            add_parameter(f"lag_{name}_s", index, np.exp(particles[layout.LOG_LAG] + particles[index]))
    return intervals


def _find_narrowed_rows(belief: Belief, platform: Platform) -> Array:
    """Return whether each row's interval is at most half as wide as under the model's own prior."""
    rng = np.random.default_rng(0)
    if belief.is_extended:
        prior = ExtendedPosterior(platform, rng).belief
    else:
        prior = Belief.from_particles(build_heavy_tailed_prior(platform).sample(4000, rng))
    width, prior_width = (
        np.ptp(distribution.interval(distribution.particles), axis=0) for distribution in (belief, prior)
    )
    return width <= prior_width / 2


def _compute_interval(belief: Belief, values: Array) -> Interval:
    low, high = belief.interval(values)
    return {"mean": float(values @ belief.weights), "low": float(low), "high": float(high)}
