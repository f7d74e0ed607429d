"""Simulated leg odometry for a robot that reports only its ground-truth pose."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from eida.geometry import compose_poses, compute_relative_pose
from eida.platforms import Platform
from eida.robots.batch import convert_to_batch
from eida.robots.model import NOISE_WINDOW_S
from eida.robots.robot import Readings, Robot

# Standard deviations of the errors sampled at each reset: the relative scale of vx and vy, and rad/s.
SCALE_STD, GYRO_BIAS_STD = 0.02, 0.001
# The heading's random walk, in rad/√s.
GYRO_NOISE_DENSITY = 0.001


class OdometryDriftWrapper:
    """A `Robot` whose velocity estimate is biased and whose odometry drifts.

    Distance comes from the legs, with the platform's noise floor, and heading from a gyro.
    """

    def __init__(self, robot: Robot, platform: Platform) -> None:
        self.robot, self.n = robot, robot.n
        self.gyro_bias_std = GYRO_BIAS_STD
        leg_noise = platform.noise.floor * math.sqrt(NOISE_WINDOW_S)
        self._random_walk_std = np.array([leg_noise, leg_noise, GYRO_NOISE_DENSITY])
        self.reset(np.zeros((self.n, 3)), seed=0)

    def reset(self, poses: ArrayLike, seed: int) -> Readings:
        self._rng = np.random.default_rng([seed, 1])  # Independent of the wrapped robot's noise.
        self._scale = self._rng.normal(1, [SCALE_STD, SCALE_STD, 0], (self.n, 3))
        self._bias = self._rng.normal(0, [0, 0, self.gyro_bias_std], (self.n, 3))
        readings = self.robot.reset(convert_to_batch(poses, self.n, "poses"), seed)
        self._true_pose = self._odometry = readings.best_pose
        return readings

    def step(self, commands: ArrayLike, duration_s: float) -> Readings:
        readings = self.robot.step(convert_to_batch(commands, self.n, "commands"), duration_s)
        increment, self._true_pose = (
            compute_relative_pose(self._true_pose, readings.best_pose),
            readings.best_pose,
        )
        noise = self._random_walk_std * math.sqrt(duration_s) * self._rng.standard_normal((self.n, 3))
        self._odometry = compose_poses(
            self._odometry, self._scale * increment + self._bias * duration_s + noise
        )
        return replace(
            readings,
            twist_body=self._scale * readings.twist_body + self._bias,
            odometry_pose=self._odometry,
            reference_pose=self._true_pose,
        )

    def close(self) -> None:
        self.robot.close()
