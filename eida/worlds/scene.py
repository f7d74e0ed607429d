"""The interface between a trial and the obstacles around the robot."""

from typing import Protocol, runtime_checkable

import numpy as np

from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.collision import build_collision_shape, compute_swept_clearance
from eida.worlds.disc_contact import DiscContact
from eida.worlds.grid import add_grid_to_scan
from eida.worlds.lidar import build_beam_table, cast_scan
from eida.worlds.obstacle_simulator import ObstacleSimulator
from eida.worlds.world import World


class Scene(Protocol):
    """The obstacles around one robot: the source of its scans and its collisions.

    Implement this protocol to run trials in another simulator. Poses are ground truth, `(x, y, yaw)` in the world
    frame, in metres and radians. A scene needs only the static obstacles: the trial adds a world's moving ones to
    the scans, and checks them for collisions in 2D.
    """

    def reset(self, world: World) -> None:
        """Load a world. This is called before the robot is reset.

        Args:
            world: The obstacles, the start pose and the goal.
        """

    def get_scan(self, pose: Array) -> Array:
        """Return the noise-free scan of the platform's lidar.

        Args:
            pose: The robot's pose, (3,).

        Returns:
            Ranges in metres, (beam_count,), with infinity where nothing is within range.
        """

    def has_collided(self, pose: Array) -> bool:
        """Check for a collision since the previous call.

        Args:
            pose: The robot's current pose, (3,).

        Returns:
            Whether the footprint hit an obstacle between the previous call's pose and `pose`.
        """


@runtime_checkable
class ContactScene(Protocol):
    """The further methods of a `Scene` whose simulator has a body for each moving obstacle, and detects contacts."""

    def add_moving_obstacles(self, obstacles: ObstacleSimulator) -> None:
        """Simulate `obstacles` until the next `reset`. This is called after `reset`, before the robot is reset."""

    def get_disc_contact(self) -> DiscContact | None:
        """Return the first contact with a moving obstacle, if any. `has_collided` reports only static ones."""


class ExactScene:
    """A `Scene` that computes scans and collisions analytically, in 2D."""

    def __init__(self, platform: Platform) -> None:
        self._beams = build_beam_table(platform.lidar)
        self._shape = build_collision_shape(platform.footprint)

    def reset(self, world: World) -> None:
        self._world = world
        self._last_pose: Array | None = None

    def get_scan(self, pose: Array) -> Array:
        ranges = np.empty(len(self._beams.cos))
        cast_scan(self._world.centres, self._world.radius, self._beams, pose, ranges)
        add_grid_to_scan(self._world.grid, self._beams, pose, ranges)
        return ranges

    def has_collided(self, pose: Array) -> bool:
        previous_pose, self._last_pose = pose if self._last_pose is None else self._last_pose, pose.copy()
        return (
            compute_swept_clearance(
                self._world.centres, self._world.radius, self._world.grid, self._shape, previous_pose, pose
            )
            < 0
        )
