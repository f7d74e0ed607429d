"""Detect a robot that ignores its commands, or moves against them."""

import numpy as np

from eida.calibration.measurements import Measurements, compute_motion_cost_m
from eida.calibration.rollout import STEP_S
from eida.platforms import Platform

TWIST_AXIS_NAMES = ("vx", "vy", "wz")
NO_MOTION_MESSAGE = (
    "the robot does not move. Check that it is standing, unobstructed, and receiving commands."
)
_MAX_IGNORED_MOTION_M = 4.0  # Commanded motion without any response.
_MIN_SIGNAL_TO_NOISE = 15.0  # At a gain of 1, before an axis can be declared unresponsive.
_MIN_GAIN = 0.05
_RESPONSE_Z_SCORE = 4.0


class ResponseMonitor:
    """A matched filter per axis: correlation over energy estimates the gain, and √energy is the correlation's noise.

    Args:
        max_delay_s: The filter is evaluated at every dead time up to this. Zero suffices for commands that are held
            longer than the robot's dead time; faster changes would make a delayed robot appear unresponsive.
    """

    def __init__(self, platform: Platform, max_delay_s: float = 0.0) -> None:
        self._platform, self._ignored_motion_m = platform, 0.0
        self._correlations, self._energy = np.zeros((round(max_delay_s / STEP_S) + 1, 3)), np.zeros(3)

    @property
    def unresponsive_axes(self) -> list[str]:
        """The axes that were commanded enough to show a response, and whose gain is below `_MIN_GAIN`."""
        is_unresponsive = (self._energy > _MIN_SIGNAL_TO_NOISE**2) & (
            self._correlations.max(axis=0) < _MIN_GAIN * self._energy
        )
        return [TWIST_AXIS_NAMES[axis] for axis in np.flatnonzero(is_unresponsive)]

    def detect_fault(self, segment: Measurements) -> str | None:
        """Accumulate a segment with one window per step, and return an error message if the robot is faulty."""
        template = segment.precisions * segment.commands
        twists = np.pad(segment.means, ((0, len(self._correlations)), (0, 0)))
        correlations = np.array(
            [
                (template * twists[delay:][: len(template)]).sum(axis=0)
                for delay in range(len(self._correlations))
            ]
        )
        energy = (template * segment.commands).sum(axis=0)
        self._correlations += correlations
        self._energy += energy
        peaks = self._correlations[np.abs(self._correlations).argmax(axis=0), range(3)]
        is_reversed = peaks < -np.maximum(2 * _RESPONSE_Z_SCORE * np.sqrt(self._energy), 0.3 * self._energy)
        if is_reversed.any():
            return (
                f"the robot moves against its {TWIST_AXIS_NAMES[is_reversed.argmax()]} command. "
                "Check the signs of cmd_vel and of the odometry."
            )
        if correlations.sum(axis=1).max() > _RESPONSE_Z_SCORE * np.sqrt(energy.sum()):
            self._ignored_motion_m = 0.0
        elif energy.any():
            self._ignored_motion_m += float(compute_motion_cost_m(self._platform, segment.commands))
        return NO_MOTION_MESSAGE if self._ignored_motion_m > _MAX_IGNORED_MOTION_M else None
