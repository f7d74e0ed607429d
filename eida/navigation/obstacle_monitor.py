"""Sweep a trial's moving obstacles against the robot's footprint, and record them."""

import math
from typing import NamedTuple

import numpy as np

from eida.geometry import Array, wrap_angle
from eida.platforms import Platform
from eida.worlds.collision import build_collision_shape
from eida.worlds.disc_contact import DiscContact, compute_disc_clearances, is_robot_at_fault
from eida.worlds.obstacle_simulator import ObstacleSimulator
from eida.worlds.scene import ContactScene, Scene

_SWEEP_STEP_S = 0.01


class ObstacleLog(NamedTuple):
    """A trial's moving obstacles.

    Attributes:
        discs: A row of `t, obstacle, x, y, radius, is_person, is_standing` per present obstacle and period.
        clearances: The minimum clearance during each period, from any obstacle and from any standing one, in
            metres, (period_count, 2). It is 0 in a contact, and NaN while there is no such obstacle.
    """

    discs: Array
    clearances: Array


class ObstacleMonitor:
    """Detects the first contact with a moving obstacle: a `ContactScene`'s own, or else an overlap in 2D.

    Attributes:
        has_collided: Whether there was a contact.
        is_at_fault: Whether the robot caused it.
    """

    def __init__(self, obstacles: ObstacleSimulator, scene: Scene, platform: Platform) -> None:
        self._obstacles, self._shape = obstacles, build_collision_shape(platform.footprint)
        self._contact_scene = scene if isinstance(scene, ContactScene) else None
        if self._contact_scene:
            self._contact_scene.add_moving_obstacles(obstacles)
        self.has_collided = self.is_at_fault = False
        self._time_s, self._pose, self._velocity = -math.inf, np.zeros(3), np.zeros(3)
        self._discs: list[Array] = []
        self._clearances: list[Array] = []

    def record_period(self, time_s: float, pose: Array) -> None:
        """Check and record the period that ends at `time_s`, with the robot at the true `pose`."""
        duration_s = time_s - self._time_s if self._discs else 0.0
        if duration_s:
            change = pose - self._pose
            self._velocity = np.array([*change[:2], wrap_angle(change[2])]) / duration_s
        self._time_s, self._pose = time_s, pose.copy()
        offsets_s = np.linspace(-duration_s, 0, round(duration_s / _SWEEP_STEP_S) + 1)
        poses = pose + offsets_s[:, None] * self._velocity
        discs = self._obstacles.interpolate_discs(time_s + offsets_s)
        clearances = compute_disc_clearances(self._shape, poses, discs)
        min_clearances, contact = clearances.min(axis=0), None
        if self._contact_scene:
            contact = self._contact_scene.get_disc_contact()
        elif min_clearances.min() < 0:
            step = (clearances < 0).any(axis=1).argmax()
            contact = DiscContact(time_s + offsets_s[step], poses[step], self._velocity)
        is_standing = self._obstacles.is_standing
        if contact:
            contact_discs = self._obstacles.interpolate_discs(np.array([contact.time_s]))[0]
            self.has_collided = True
            self.is_at_fault = is_robot_at_fault(self._shape, contact, contact_discs, is_standing)
            min_clearances[min_clearances.argmin()] = (
                0  # A simulator's body differs slightly from the footprint.
            )
        self._clearances.append(
            np.array([min_clearances.min(), min_clearances.min(initial=np.inf, where=is_standing)])
        )
        count = len(is_standing)
        rows = np.column_stack(
            [np.full(count, time_s), np.arange(count), discs[-1], self._obstacles.is_person, is_standing]
        )
        self._discs.append(rows[~np.isnan(discs[-1, :, 0])].astype(np.float32))

    def simulate_period(self, period_s: float) -> None:
        """Move the obstacles through the next period, before the robot does."""
        self._obstacles.simulate_until(self._time_s + period_s, self._time_s, self._pose, self._velocity)

    def build_log(self) -> ObstacleLog:
        clearances = np.maximum(self._clearances, 0).astype(np.float32)
        return ObstacleLog(np.concatenate(self._discs), np.where(np.isinf(clearances), np.nan, clearances))
