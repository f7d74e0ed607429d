"""A `Robot` that is simulated by a `Dynamics`, to test a navigator before running it on the real robot."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from eida.dynamics.dynamics import Dynamics, Past, reset_robots
from eida.errors import EidaError
from eida.geometry import compose_poses
from eida.platforms import Platform
from eida.robots.batch import convert_to_batch
from eida.robots.robot import Readings

_REST_SPEED = 0.03  # In m/s and rad/s.


class FittedRobot:
    """A single robot that samples a model variant at each reset, and adds the model's residuals as noise.

    Its odometry integrates the velocity estimate for distance, and uses the true heading, as with a gyro.
    """

    n = 1

    def __init__(self, dynamics: Dynamics, platform: Platform) -> None:
        self._dynamics, self._period_s = dynamics, platform.period_s
        self._noise_std = torch.stack([dynamics.increment_std, dynamics.twist_std]).numpy()

    def reset(self, poses: ArrayLike, seed: int) -> Readings:
        poses = convert_to_batch(poses, self.n, "poses")
        self._rng = np.random.default_rng(seed)
        self._dynamics.reset(Past.at_rest(1))
        reset_robots(self._dynamics, torch.ones(1, dtype=torch.bool), torch.Generator().manual_seed(seed))
        self._readings = Readings(0.0, np.zeros((1, 3)), poses, poses, np.zeros(1, bool))
        return self._readings

    def step(self, commands: ArrayLike, duration_s: float) -> Readings:
        commands = convert_to_batch(commands, self.n, "commands")
        if abs(duration_s - self._period_s) > 1e-6:
            raise EidaError(
                f"Fitted dynamics take a command every {self._period_s:g} s, not every {duration_s:g} s."
            )
        output, previous = self._dynamics.step(torch.from_numpy(commands.astype(np.float32))), self._readings
        noise = self._rng.standard_normal((2, 3)) * self._noise_std
        increment, twist = output.increment.numpy() + noise[0], output.twist_body.numpy() + noise[1]
        if not commands.any() and output.twist_body.abs().max() < _REST_SPEED:
            increment = twist = np.zeros((1, 3))  # Otherwise a waiting robot would drift into a wall.
        odometry_increment = np.hstack(
            [duration_s * (previous.twist_body + twist)[:, :2] / 2, increment[:, 2:]]
        )
        poses = (
            compose_poses(previous.odometry_pose, odometry_increment),
            compose_poses(previous.best_pose, increment),
        )
        self._readings = Readings(previous.time_s + duration_s, twist, *poses, previous.flagged)
        return self._readings

    def close(self) -> None:
        """Do nothing: it moves only during `step`."""
