"""A grid's walls and moving discs in MuJoCo: fixed pools of colliders are moved onto those nearest to the robot."""

import mujoco
import numpy as np

from eida.geometry import Array
from eida.robots.quadruped.cylinders import CONTACT_BIT, HEIGHT_M, REACH_M, get_idle_position
from eida.worlds.grid import OccupancyGrid
from eida.worlds.solid_cells import find_solid_cells

WALL_COLLIDER_COUNT, DISC_COLLIDER_COUNT = 16, 4
# The idle positions below this index are the cylinder colliders'.
_FIRST_IDLE_INDEX = 100


def add_obstacle_colliders(spec: mujoco.MjSpec, cell_m: float, max_disc_radius: float) -> None:
    """Add a box per wall collider, and then a capsule per disc collider."""
    box = mujoco.mjtGeom.mjGEOM_BOX, (cell_m / 2, cell_m / 2, HEIGHT_M / 2)
    capsule = mujoco.mjtGeom.mjGEOM_CAPSULE, (max_disc_radius, HEIGHT_M / 2, 0)
    for index, (geom_type, size) in enumerate([box] * WALL_COLLIDER_COUNT + [capsule] * DISC_COLLIDER_COUNT):
        spec.worldbody.add_body(mocap=True, pos=get_idle_position(_FIRST_IDLE_INDEX + index)).add_geom(
            name=f"obstacle_collider_{index}", type=geom_type, size=size, contype=0, conaffinity=CONTACT_BIT
        )


class ObstacleColliders:
    """The colliders of a model that `add_obstacle_colliders` prepared.

    Attributes:
        disc_geoms: The geom indices of the disc colliders.
    """

    def __init__(self, model: mujoco.MjModel, grid: OccupancyGrid) -> None:
        first_geom = model.geom("obstacle_collider_0")
        first_mocap = model.body_mocapid[first_geom.bodyid[0]]
        count = WALL_COLLIDER_COUNT + DISC_COLLIDER_COUNT
        self._model, self._grid = model, grid
        self._robot_geoms = slice(model.body_geomnum[0], first_geom.id)
        self._mocaps = slice(first_mocap, first_mocap + count)
        self._idle_positions = np.array(
            [get_idle_position(_FIRST_IDLE_INDEX + index) for index in range(count)]
        )
        self.disc_geoms = range(first_geom.id + WALL_COLLIDER_COUNT, first_geom.id + count)

    def update_positions(self, data: mujoco.MjData, discs: Array) -> None:
        """Move the colliders onto the nearest cells and `discs`, rows of `x, y, radius` with NaN while absent."""
        positions = data.mocap_pos[self._mocaps]
        positions[:] = self._idle_positions
        cells = find_solid_cells(self._grid, data.qpos[:2], REACH_M)
        discs = discs[np.hypot(*(discs[:, :2] - data.qpos[:2]).T) < REACH_M + discs[:, 2]]
        if not len(cells) + len(discs):
            return
        distances = self._compute_distances(data, np.concatenate([cells, discs[:, :2]]))
        discs = discs[np.argsort(distances[len(cells) :] - discs[:, 2])[:DISC_COLLIDER_COUNT]]
        cells = cells[np.argsort(distances[: len(cells)])[:WALL_COLLIDER_COUNT]]
        for pool, centres in ((positions, cells), (positions[WALL_COLLIDER_COUNT:], discs[:, :2])):
            pool[: len(centres), :2], pool[: len(centres), 2] = centres, HEIGHT_M / 2
        # The bounding volumes, compiled for the largest radius, stay valid.
        self._model.geom_size[self.disc_geoms[: len(discs)], 0] = discs[:, 2]

    def _compute_distances(self, data: mujoco.MjData, points: Array) -> Array:
        """Return each point's horizontal distance to the nearest geom's bounding rectangle in the trunk's axes."""
        forward_x, forward_y = data.xmat[1, [0, 3]]
        axes = np.array([[forward_x, forward_y], [-forward_y, forward_x]])
        rotations = axes @ data.geom_xmat[self._robot_geoms].reshape(-1, 3, 3)[:, :2]
        half_sizes = (np.abs(rotations) @ self._model.geom_aabb[self._robot_geoms, 3:, None])[..., 0]
        offsets = (points @ axes.T)[:, None] - data.geom_xpos[self._robot_geoms, :2] @ axes.T
        return np.linalg.norm(np.maximum(np.abs(offsets) - half_sizes, 0), axis=2).min(axis=1)
