"""What a simulated quadruped reports: its pose, a velocity estimate and whether it has fallen."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.platforms import Platform
from eida.robots.interface import TICK_S
from eida.robots.model import NOISE_WINDOW_S
from eida.robots.quadruped.body import QuadrupedBody
from eida.robots.quadruped.state import QuadrupedState, compute_trunk_state
from eida.robots.quadruped.terrain import StairTerrain, get_terrain_height
from eida.robots.quadruped.vectors import add_scaled, rotate_about_z
from eida.robots.robot import Readings

ESTIMATE_LAG_S = 0.02
FALL_TILT_THRESHOLD = math.radians(60)


class StateEstimator:
    """Reports exact poses, and the true twist plus the platform's noise floor, low-pass filtered."""

    def __init__(self, platform: Platform, body: QuadrupedBody, terrain: StairTerrain, n: int) -> None:
        noise = platform.noise
        self._noise_std = noise.floor * math.sqrt(NOISE_WINDOW_S / TICK_S) / noise.axis_weights
        self._terrain = terrain
        radius = body.trunk_half_size[2]
        self._trunk_capsule = body.tail_x + radius, body.nose_x - radius, radius
        self._estimate = np.zeros((n, 3))
        self.has_fallen = np.zeros(n, bool)
        self.set_seed(0)

    def set_seed(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def reset(self, robot_indices: Array) -> None:
        self._estimate[robot_indices] = 0
        self.has_fallen[robot_indices] = False

    def update(self, state: QuadrupedState) -> None:
        """Update the estimate with the state after another 10 ms."""
        twists = _compute_twists_and_detect_falls(self._terrain, self._trunk_capsule, *state, self.has_fallen)
        twists += self._noise_std * self._rng.standard_normal(twists.shape)
        self._estimate += -math.expm1(-TICK_S / ESTIMATE_LAG_S) * (twists - self._estimate)

    def get_readings(self, state: QuadrupedState, time_s: float) -> Readings:
        poses = _compute_poses(*state)
        return Readings(time_s, self._estimate.copy(), poses, poses, self.has_fallen.copy())


@kernel
def _compute_poses(qpos: Array, qvel: Array) -> Array:
    poses = np.empty((len(qpos), 3))
    for robot in range(len(qpos)):
        trunk = compute_trunk_state(qpos[robot], qvel[robot])
        poses[robot, 0], poses[robot, 1], poses[robot, 2] = trunk.position[0], trunk.position[1], trunk.yaw
    return poses


@kernel
def _compute_twists_and_detect_falls(
    terrain: StairTerrain,
    trunk_capsule: tuple[float, float, float],
    qpos: Array,
    qvel: Array,
    has_fallen: Array,
) -> Array:
    """Return twists in the yaw-aligned level frame, (n, 3). Set `has_fallen` where a trunk is tipped or grounded."""
    tail, nose, radius = trunk_capsule
    twists = np.empty((len(qpos), 3))
    for robot in range(len(qpos)):
        trunk = compute_trunk_state(qpos[robot], qvel[robot])
        vx, vy, _ = rotate_about_z(trunk.velocity, -trunk.yaw)
        twists[robot, 0], twists[robot, 1], twists[robot, 2] = vx, vy, trunk.angular_velocity[2]
        # With this comparison, a NaN state counts as a fall.
        is_upright = trunk.axes[2][2] > math.cos(FALL_TILT_THRESHOLD)
        for offset_x in (tail, 0.0, nose):
            x, _, z = add_scaled(trunk.position, trunk.axes[0], offset_x)
            is_upright = is_upright and z - get_terrain_height(terrain, x) > 1.1 * radius
        has_fallen[robot] |= not is_upright
    return twists
