"""A world's cylinders in MuJoCo: a fixed pool of colliders is moved onto those nearest to the robot."""

import mujoco
import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.worlds.lidar import select_nearby_cylinders
from eida.worlds.world import World

COLLIDER_COUNT = 12
# An upper bound on the distance from a B2's trunk origin to any of its parts.
REACH_M = 1.1
# Taller than either robot, so that its lidar detects them.
HEIGHT_M = 2.0
CONTACT_BIT = 1 << 30
_IDLE_HEIGHT_M = 100.0


def add_cylinders(spec: mujoco.MjSpec, radius: float, geoms: list[mujoco.MjsGeom]) -> None:
    """Add the colliders as the model's last geoms. They collide only with `geoms`."""
    for geom in geoms:
        geom.contype |= CONTACT_BIT
    for index in range(COLLIDER_COUNT):
        # Capsule contacts with spheres and capsules have a closed form. The robot cannot reach the caps.
        spec.worldbody.add_body(mocap=True, pos=get_idle_position(index)).add_geom(
            type=mujoco.mjtGeom.mjGEOM_CAPSULE,
            size=(radius, HEIGHT_M / 2, 0),
            contype=0,
            conaffinity=CONTACT_BIT,
        )


class CylinderColliders:
    """The colliders of `world`, in a model that `add_cylinders` prepared with the world's radius.

    `collider_count` includes the colliders of other pools, which precede these among the model's geoms.
    """

    def __init__(self, model: mujoco.MjModel, world: World, collider_count: int) -> None:
        self._radius, self._centres = world.radius, world.centres
        self._first_collider_index = model.ngeom - collider_count
        self._robot_geoms = slice(model.body_geomnum[0], self._first_collider_index)

    def update_positions(self, data: mujoco.MjData) -> None:
        """Move the colliders onto the nearest cylinders. The kinematics of `data` must be up to date."""
        geoms, collider_positions = data.geom_xpos[self._robot_geoms], data.mocap_pos[-COLLIDER_COUNT:]
        _position_colliders(self._centres, REACH_M + self._radius, data.qpos[1], geoms, collider_positions)

    def has_collided(self, data: mujoco.MjData) -> bool:
        """Return whether the last physics step had a contact with a collider of any pool."""
        return bool(data.ncon and data.contact.geom.max() >= self._first_collider_index)


@kernel
def _position_colliders(
    centres: Array, reach_m: float, trunk_y: float, geoms: Array, collider_positions: Array
) -> None:
    """Fill `collider_positions`, (COLLIDER_COUNT, 3), with the cylinders nearest to any position in `geoms`."""
    nearby = select_nearby_cylinders(centres, trunk_y, reach_m)
    squared_distances = np.full(len(nearby), np.inf)
    for index in range(len(nearby)):
        for geom in range(len(geoms)):
            dx, dy = nearby[index, 0] - geoms[geom, 0], nearby[index, 1] - geoms[geom, 1]
            squared_distances[index] = min(squared_distances[index], dx * dx + dy * dy)
    for index in range(len(collider_positions)):
        if index < len(nearby):
            nearest = squared_distances.argmin()
            squared_distances[nearest] = np.inf
            collider_positions[index] = nearby[nearest, 0], nearby[nearest, 1], HEIGHT_M / 2
        else:
            collider_positions[index] = get_idle_position(index)


@kernel
def get_idle_position(index: int) -> tuple[float, float, float]:
    """Return an unused collider's position: high and isolated, so that the broad phase pairs it with nothing."""
    return 10.0 * index, 10.0 * index, _IDLE_HEIGHT_M + 10.0 * index
