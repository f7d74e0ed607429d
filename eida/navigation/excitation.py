"""Random excitation commands for data collection, as a `Navigator` that ignores its sensors."""

import numpy as np

from eida.geometry import Array
from eida.platforms import Platform

_HOLD_S = (0.1, 2.5)
_STOP_PROBABILITY = 0.1
_RAMP_PROBABILITY = 0.3


class ExcitationNavigator:
    """Steps and ramps across the velocity limits, with reversals and stops. It needs obstacle-free space."""

    def __init__(self, platform: Platform, seed: int) -> None:
        self.period_s = platform.period_s
        self._velocity_limits = platform.velocity_limits
        self._seed = seed
        self.reset()

    def reset(self) -> None:
        self._rng = np.random.default_rng(self._seed)
        self._target = np.zeros(3)
        self._queue = [self._target] * round(0.6 / self.period_s)

    def command(self, scan: Array, odometry_pose: Array, twist_body: Array, goal: Array) -> Array:
        if not self._queue:
            self._queue = self._sample_segment()
        return self._queue.pop(0)

    def _sample_segment(self) -> list[Array]:
        rng, previous = self._rng, self._target
        step_count = max(1, round(np.exp(rng.uniform(*np.log(_HOLD_S))) / self.period_s))
        # Clipping puts some commands at the limits, where policies spend much of their time.
        fractions = np.clip(rng.uniform(-1.15, 1.15, 3), -1, 1) * (rng.random(3) > 0.15)
        self._target = self._velocity_limits * fractions * (rng.random() > _STOP_PROBABILITY)
        if rng.random() < _RAMP_PROBABILITY:
            return list(np.linspace(previous, self._target, step_count + 1)[1:])
        return [self._target] * step_count
