"""The model robot: ideal kinematics behind a velocity interface, with a noisy velocity estimate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from eida.geometry import Array, compose_poses, integrate_twist
from eida.platforms import Platform
from eida.robots.batch import convert_to_batch
from eida.robots.interface import Interface, VelocityInterfaceWrapper
from eida.robots.robot import Readings

NOISE_WINDOW_S = 0.25


class IdealRobot:
    """A `Robot` that moves exactly as commanded and reports its motion without noise."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.reset(np.zeros((n, 3)), seed=0)

    def reset(self, poses: ArrayLike, seed: int) -> Readings:
        self._time_s, self._poses = 0.0, convert_to_batch(poses, self.n, "poses").astype(float)
        return self._build_readings(np.zeros((self.n, 3)))

    def step(self, commands: ArrayLike, duration_s: float) -> Readings:
        commands = convert_to_batch(commands, self.n, "commands")
        self._time_s += duration_s
        self._poses = compose_poses(self._poses, integrate_twist(commands, duration_s))
        return self._build_readings(commands)

    def close(self) -> None:
        """Do nothing: it moves only during `step`."""

    def _build_readings(self, twists: Array) -> Readings:
        return Readings(self._time_s, twists, self._poses, self._poses, np.zeros(self.n, bool))


class ModelRobot:
    """A `Robot` with one robot per interface. Poses are exact; the velocity estimate has the platform's noise.

    Args:
        platform: Gives the noise of the velocity estimate.
        interfaces: Each robot's ground-truth velocity interface.
        brake: Whether to simulate the vendor's brake, which zeroes a command far above a limit.
    """

    def __init__(self, platform: Platform, interfaces: Sequence[Interface], brake: bool = False) -> None:
        self.n = len(interfaces)
        self._robot = VelocityInterfaceWrapper(IdealRobot(self.n), interfaces, brake)
        self._noise = platform.noise
        self._axis_weights = platform.noise.axis_weights
        self._rng = np.random.default_rng(0)

    def reset(self, poses: ArrayLike, seed: int) -> Readings:
        self._rng = np.random.default_rng(seed)
        return self._robot.reset(poses, seed)

    def step(self, commands: ArrayLike, duration_s: float) -> Readings:
        commands = convert_to_batch(commands, self.n, "commands")
        readings = self._robot.step(commands, duration_s)
        command_norm = np.linalg.norm(self._axis_weights * commands, axis=1, keepdims=True)
        # White noise, scaled so that a window's mean has the platform's standard deviation for any `duration_s`.
        std = np.hypot(self._noise.floor, self._noise.share * command_norm) * np.sqrt(
            NOISE_WINDOW_S / duration_s
        )
        noise = self._rng.standard_normal((self.n, 3)) * std / self._axis_weights
        return replace(readings, twist_body=readings.twist_body + noise)

    def close(self) -> None:
        self._robot.close()
