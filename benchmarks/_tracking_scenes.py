"""Scripted robot motion among scripted obstacles, with the scans and odometry that a tracker would get."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eida.geometry import Array, compose_poses
from eida.platforms import Platform
from eida.tracking.tracks import PERSON_RADIUS_M
from eida.worlds.buildings import generate_building
from eida.worlds.collision import build_collision_shape, compute_static_clearance
from eida.worlds.generate import WorldPurpose, generate_world
from eida.worlds.grid import NO_GRID, add_grid_to_scan
from eida.worlds.lidar import add_disc_to_scan, build_beam_table, cast_scan, compute_lidar_origin

STEP_S = 0.05
_MAX_SPEED, _MAX_YAW_RATE, _ACCELERATION, _YAW_ACCELERATION = 2.0, 1.4, 4.0, 8.0
_LEG_RADIUS_M, _LEG_OFFSET_M, _STRIDE_PERIOD_S = 0.06, 0.1, 1.1
_CART_HALF_SIZE_M = np.array([0.45, 0.3])
# For each kind of scene: the static world, and the obstacles' shape, count and range of speeds.
SCENES = {
    "discs": ("hall", "disc", 22, (0.4, 2.3)),
    "legs": ("building", "legs", 8, (0.5, 1.6)),
    "carts": ("building", "cart", 3, (0.4, 1.3)),
    "standing": ("building", "legs", 6, (0.0, 0.0)),
    "standing discs": ("building", "disc", 4, (0.0, 0.0)),
    "tight": ("tight", "disc", 0, (0.0, 0.0)),
    "barnlike": ("barnlike", "disc", 0, (0.0, 0.0)),
    "building": ("building", "disc", 0, (0.0, 0.0)),
}


class Sensors(NamedTuple):
    """With `skids`, the odometry reports the commanded speed, and 5% too much rotation."""

    scan_period_s: float = 0.1
    noise_m: float = 0.001
    dropout_fraction: float = 0.0
    latency_s: float = 0.0
    skids: bool = False


class Frame(NamedTuple):
    """One scan, with the ground truth at its measurement.

    Attributes:
        obstacles: Rows of `x, y, vx, vy, radius`, in the world frame.
        return_counts: The number of beams that end on each obstacle.
    """

    time_s: float
    scan: Array
    odometry_pose: Array
    true_pose: Array
    obstacles: Array
    return_counts: Array


class ScriptedScene:
    """Obstacles ignore the robot and each other. Discs also pass through walls; the others turn before them."""

    def __init__(self, platform: Platform, kind: str, number: int) -> None:
        self._rng = rng = np.random.default_rng([number, list(SCENES).index(kind)])
        self._beams, self._shape = build_beam_table(platform.lidar), build_collision_shape(platform.footprint)
        family, self._obstacle_shape, count, speed_range = SCENES[kind]
        self._grid, self._centres, self._radius = NO_GRID, np.empty((0, 2)), 0.075
        if family == "building":
            self._grid = generate_building(platform, WorldPurpose.VALIDATION, number)
            low, high = np.zeros(2), self._grid.cell_m * np.array(self._grid.distances.shape[::-1])
        elif family == "hall":
            side, edge = np.arange(-10, 10, 0.05), np.full(400, 10.0)
            walls = np.vstack([np.c_[side, -edge], np.c_[-edge, side], np.c_[side, edge]])
            self._centres, low, high = walls[walls[:, 1].argsort()], np.full(2, -5.0), np.full(2, 5.0)
        else:
            world = generate_world(platform, WorldPurpose.VALIDATION, number, family)
            self._centres, self._radius = world.centres, world.radius
            low, high = np.array([1.0, 3.0]), np.array([3.5, 9.0])
        self._pose = np.append(self._sample_position(low, high, 0.25), rng.uniform(-math.pi, math.pi))
        reach_m = 5.0 if family == "building" else 9.0
        positions = [
            self._sample_position(*np.add.outer([-reach_m, reach_m], self._pose[:2]), 0.2)
            for _ in range(count)
        ]
        self._positions, self._speeds = np.reshape(positions, (-1, 2)), rng.uniform(*speed_range, count)
        self._headings, self._phases = rng.uniform(0, math.tau, (2, count))
        self._turn_rates = rng.normal(0, 0.25, count) * (self._speeds > 0)
        self._radii = {
            "disc": rng.uniform(0.15, 0.6 if speed_range[1] else 0.55, count),
            "legs": np.full(count, PERSON_RADIUS_M),
            "cart": np.full(count, math.hypot(*_CART_HALF_SIZE_M)),
        }[self._obstacle_shape]

    def generate_frames(self, sensors: Sensors, duration_s: float) -> Iterator[Frame]:
        rng, twist, command = self._rng, np.zeros(2), np.zeros(2)
        odometry, pending = np.array([3.0, -2.0, 1.0]), []
        for step in range(round(duration_s / STEP_S)):
            if step % 20 == 0:
                target = np.array([rng.choice([0.5, 1, 1]) * _MAX_SPEED, rng.uniform(-1, 1) * _MAX_YAW_RATE])
            if step % 2 == 0:
                command = self._avoid_walls(target)
            limits = STEP_S * np.array([_ACCELERATION, _YAW_ACCELERATION])
            twist += (command - twist).clip(-limits, limits)
            self._pose = compose_poses(self._pose, STEP_S * np.array([twist[0], 0, twist[1]]))
            speed, yaw_rate = (command[0], 1.05 * twist[1]) if sensors.skids else twist
            odometry = compose_poses(odometry, STEP_S * np.array([speed, 0, yaw_rate]))
            self._move_obstacles()
            if step % round(sensors.scan_period_s / STEP_S) == 0:
                pending.append((step + round(sensors.latency_s / STEP_S), self._measure_frame(sensors)))
            if pending and pending[0][0] == step:
                yield pending.pop(0)[1]._replace(time_s=step * STEP_S, odometry_pose=odometry)

    def _compute_clearance(self, x: float, y: float, yaw: float = 0.0) -> float:
        return compute_static_clearance(self._centres, self._radius, self._grid, self._shape, x, y, yaw)

    def _sample_position(self, low: Array, high: Array, clearance_m: float) -> Array:
        while self._compute_clearance(*(position := self._rng.uniform(low, high))) < clearance_m:
            pass
        return position

    def _avoid_walls(self, target: Array) -> Array:
        for speed in target[0] * np.array([1, 0.5, 0.25]):
            ahead = [
                compose_poses(self._pose, np.array([speed * time_s, 0, 0])) for time_s in (0.2, 0.4, 0.6)
            ]
            if min(self._compute_clearance(*pose) for pose in ahead) > 0.03:
                return np.array([speed, target[1]])
        return np.array([0.0, _MAX_YAW_RATE])

    def _move_obstacles(self) -> None:
        directions = np.c_[np.cos(self._headings), np.sin(self._headings)]
        self._velocities = self._speeds[:, None] * directions
        for index in np.flatnonzero(self._speeds) if self._obstacle_shape != "disc" else ():
            position, direction = self._positions[index], directions[index]
            free_count = sum(
                np.cumprod(
                    [
                        self._compute_clearance(*position + ahead_m * direction) > 0.1
                        for ahead_m in (0.3, 0.6, 0.9)
                    ]
                )
            )
            self._velocities[index] *= free_count / 3
            self._headings[index] += STEP_S * 1.5 * (free_count < 3)
        self._positions = self._positions + STEP_S * self._velocities
        self._headings += STEP_S * self._turn_rates
        self._phases += math.tau * STEP_S / _STRIDE_PERIOD_S

    def _measure_frame(self, sensors: Sensors) -> Frame:
        layers = np.full((1 + len(self._positions), len(self._beams.cos)), np.inf)
        cast_scan(self._centres, self._radius, self._beams, self._pose, layers[0])
        add_grid_to_scan(self._grid, self._beams, self._pose, layers[0])
        x, y, heading = compute_lidar_origin(self._beams, self._pose)
        for index, ranges in enumerate(layers[1:]):
            center = (complex(*self._positions[index]) - complex(x, y)) * np.exp(-1j * heading)
            # An obstacle that overlaps the robot would hide everything.
            if abs(center) > self._radii[index] + 0.25:
                self._add_obstacle(index, center, np.exp(1j * (self._headings[index] - heading)), ranges)
        scan = layers.min(axis=0) + self._rng.normal(0, sensors.noise_m, layers.shape[1])
        scan[self._rng.random(len(scan)) < sensors.dropout_fraction] = np.nan
        return_counts = np.bincount(layers.argmin(axis=0), minlength=len(layers))[1:]
        obstacles = np.c_[self._positions, self._velocities, self._radii]
        return Frame(0.0, scan, self._pose, self._pose, obstacles, return_counts)

    def _add_obstacle(self, index: int, center: complex, direction: complex, ranges: Array) -> None:
        if self._obstacle_shape == "disc":
            add_disc_to_scan(center.real, center.imag, self._radii[index], self._beams, ranges)
        elif self._obstacle_shape == "legs":
            # At the peak of its backward swing, a leg is at rest on the floor.
            amplitude_m = math.hypot(*self._velocities[index]) * _STRIDE_PERIOD_S / math.tau
            offset = direction * complex(amplitude_m * math.sin(self._phases[index]), _LEG_OFFSET_M)
            for leg in (center + offset, center - offset):
                add_disc_to_scan(leg.real, leg.imag, _LEG_RADIUS_M, self._beams, ranges)
        else:
            rays, origin = (self._beams.cos + 1j * self._beams.sin) / direction, -center / direction
            limits = np.array([-_CART_HALF_SIZE_M, _CART_HALF_SIZE_M]) - (origin.real, origin.imag)
            crossings = limits[:, :, None] / np.array([rays.real, rays.imag])
            entry, leave = crossings.min(axis=0).max(axis=0), crossings.max(axis=0).min(axis=0)
            ranges[:] = np.where((entry < leave) & (entry > 0), entry, np.inf)
