"""A simulated localizer, such as AMCL or an online SLAM, with a slowly varying error and occasional jumps."""

import math

import numpy as np

from eida.geometry import Array, compose_poses, compute_relative_pose

UPDATE_PERIOD_S = 0.2
# Of `x, y, yaw`, in m and rad.
ERROR_STD = np.array([0.03, 0.03, 0.01])
_ERROR_CORRELATION_S = 10.0
_MEAN_JUMP_INTERVAL_S = 30.0
_JUMP_M, _JUMP_RAD = 0.15, 0.04
_JUMP_SCALE_RANGE, _JUMP_DURATION_RANGE_S = (0.5, 1.5), (1.0, 3.0)


class SimulatedLocalizer:
    """Adds a Gauss-Markov error, and Poisson-timed jumps that decay linearly, to the robot's true pose."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._update_count = rng, 0
        self._drift = ERROR_STD * rng.standard_normal(3)
        self._jump, self._jump_remaining_s = np.zeros(3), 0.0
        self._odometry_in_map = np.zeros(3)

    def estimate_odometry_in_map(self, time_s: float, true_pose: Array, odometry_pose: Array) -> Array:
        """Return the odometry frame's pose in the map frame, (3,), which is constant between updates."""
        while self._update_count * UPDATE_PERIOD_S <= time_s + 1e-6:
            self._update_count += 1
            self._advance_error()
            estimated_pose = true_pose + self._drift + self._jump
            self._odometry_in_map = compose_poses(
                estimated_pose, compute_relative_pose(odometry_pose, np.zeros(3))
            )
        return self._odometry_in_map

    def _advance_error(self) -> None:
        rng, correlation = self._rng, math.exp(-UPDATE_PERIOD_S / _ERROR_CORRELATION_S)
        innovation = ERROR_STD * math.sqrt(1 - correlation**2) * rng.standard_normal(3)
        self._drift = correlation * self._drift + innovation
        self._jump *= 1 - UPDATE_PERIOD_S / max(self._jump_remaining_s, UPDATE_PERIOD_S)
        self._jump_remaining_s -= UPDATE_PERIOD_S
        if rng.random() < UPDATE_PERIOD_S / _MEAN_JUMP_INTERVAL_S:
            angle, yaw = rng.uniform(0, math.tau), rng.choice([-_JUMP_RAD, _JUMP_RAD])
            jump = np.array([_JUMP_M * math.cos(angle), _JUMP_M * math.sin(angle), yaw])
            self._jump += rng.uniform(*_JUMP_SCALE_RANGE) * jump
            self._jump_remaining_s = rng.uniform(*_JUMP_DURATION_RANGE_S)
