"""The candidate probes: a ramp up, a hold, a ramp down and a rest, in each direction and amplitude."""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from eida.calibration.measurements import WINDOW_STEPS, Measurements, compute_motion_cost_m
from eida.calibration.rollout import STEP_S
from eida.geometry import Array
from eida.platforms import Platform

AMPLITUDES = (0.25, 0.5, 0.75, 1.0)
REST_STEP_COUNT = round(0.3 / STEP_S)
HOLD_COUNT = 2


class ProbeShape(NamedTuple):
    """A raised-cosine ramp, one of two holds, and the reverse ramp. Selectors average over `window_steps`."""

    ramp_s: float
    hold_durations_s: tuple[float, float]
    window_steps: int

    @property
    def ramp(self) -> Array:
        step_count = round(self.ramp_s / STEP_S)
        return (1 - np.cos(np.pi * (np.arange(step_count) + 0.5) / step_count)) / 2

    def build_profiles(self) -> list[Array]:
        """Return, for each hold, the fraction of the peak command at each step, including the rest."""
        return [
            np.r_[self.ramp, np.ones(round(hold_s / STEP_S)), self.ramp[::-1], np.zeros(REST_STEP_COUNT)]
            for hold_s in self.hold_durations_s
        ]


PUBLISHED_PROBE_SHAPE = ProbeShape(0.4, (0.6, 1.2), WINDOW_STEPS)
# If the simple model explains the transients, a probe need not reach the steady state.
SHORT_PROBE_SHAPE = ProbeShape(0.1, (0.4, 0.9), window_steps=2)


@dataclass(frozen=True, eq=False)
class ProbeSet:
    """Every candidate of a platform. A probe's index runs over (directions, amplitudes, holds).

    Attributes:
        directions: Sign patterns, (directions, 3): 26, or 8 without a lateral command.
        peaks: The held commands, (directions, amplitudes, 3). Errors are scored at these too.
        unsigned_direction_indices: The direction with the same axes and no negative sign, (directions,).
        planned_measurements: Each probe's commands, windows and precisions, with zero means.
        commands, precisions: Those of `planned_measurements`, for each hold as (directions, amplitudes, ..., 3).
        profiles: `ProbeShape.build_profiles()`, padded with zeros to one length, (holds, steps).
        cost_m, duration_s: (probes,).
        weights: The axis weights, (3,).
    """

    directions: Array
    peaks: Array
    unsigned_direction_indices: Array
    planned_measurements: tuple[Measurements, ...]
    commands: tuple[Array, ...]
    precisions: tuple[Array, ...]
    profiles: Array
    cost_m: Array
    duration_s: Array
    weights: Array

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.directions), len(AMPLITUDES), HOLD_COUNT

    @property
    def peak_commands(self) -> Array:
        """The held command of each probe, (probes, 3)."""
        return np.repeat(self.peaks.reshape(-1, 3), HOLD_COUNT, axis=0)

    @property
    def velocity_limit_mask(self) -> Array:
        """Which velocity limits each probe reaches, (probes, 6): the three upper ones, then the lower ones."""
        peaks = np.hstack([self.peak_commands, -self.peak_commands])
        return (peaks == peaks.max(axis=0)) & (peaks > 0)

    def find_distinct_directions(self, symmetric: bool) -> tuple[Array, Array]:
        """Return the distinct directions, and each direction's index among them.

        A `symmetric` model is invariant to signs, so 7 directions represent all 26.
        """
        return np.unique(
            self.unsigned_direction_indices if symmetric else np.arange(len(self.unsigned_direction_indices)),
            return_inverse=True,
        )


@cache
def build_probe_set(platform: Platform, shape: ProbeShape = PUBLISHED_PROBE_SHAPE) -> ProbeSet:
    signs = [(1, 0, -1) if axis in platform.axes else (0,) for axis in range(3)]
    patterns = [pattern for pattern in itertools.product(*signs) if any(pattern)]
    directions = np.array(patterns)
    peaks = directions[:, None] * np.array(AMPLITUDES)[:, None] * platform.velocity_limits
    profiles = shape.build_profiles()
    commands = [np.outer(profile, peak) for peak in peaks.reshape(-1, 3) for profile in profiles]
    planned_measurements = tuple(
        Measurements.from_steps(platform, sequence, 0 * sequence).average_windows(shape.window_steps)
        for sequence in commands
    )

    def group_by_hold(arrays: list[Array]) -> tuple[Array, ...]:
        return tuple(
            np.reshape(arrays[hold::HOLD_COUNT], (*peaks.shape[:2], -1, 3)) for hold in range(HOLD_COUNT)
        )

    return ProbeSet(
        directions=directions,
        peaks=peaks,
        unsigned_direction_indices=np.array([patterns.index(tuple(np.abs(pattern))) for pattern in patterns]),
        planned_measurements=planned_measurements,
        commands=group_by_hold(commands),
        precisions=group_by_hold([plan.precisions for plan in planned_measurements]),
        profiles=np.array([np.pad(profile, (0, len(profiles[-1]) - len(profile))) for profile in profiles]),
        cost_m=np.array([compute_motion_cost_m(platform, sequence) for sequence in commands]),
        duration_s=np.array([STEP_S * len(sequence) for sequence in commands]),
        weights=platform.noise.axis_weights,
    )
