"""A B2 or a Go2 that walks in MuJoCo."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms import Platform
from eida.robots.batch import convert_to_batch
from eida.robots.interface import TICK_S
from eida.robots.quadruped.body import JOINT_NAMES
from eida.robots.quadruped.locomotion_controller import LocomotionController
from eida.robots.quadruped.terrain import HALF_EXTENT
from eida.robots.robot import Readings
from eida.worlds.disc_contact import DiscContact
from eida.worlds.obstacle_simulator import ObstacleSimulator
from eida.worlds.world import World

if TYPE_CHECKING:
    from eida.robots.quadruped.cylinders import CylinderColliders
    from eida.robots.quadruped.obstacle_colliders import ObstacleColliders

# Colliders need a positive size, also in a world without cylinders or discs.
_UNUSED_RADIUS_M = 0.1
_FLOOR_MARGIN_M = 5.0


class MujocoRobot:
    """A `Robot` of `n` quadrupeds, each in a separate simulation. A fall stays flagged until the next reset.

    Args:
        platform: The `b2` or `go2` platform.
        n: The number of robots.
        terrain: `floor` or `stairs`.
        gait: A gait file to use instead of the built-in trot.
        asset: An MJCF file to use instead of the built-in body.

    Attributes:
        has_collided: Which robots have collided with a static obstacle since the last reset, (n,).
        disc_contacts: Each robot's first contact with a moving obstacle, or None.
    """

    def __init__(
        self,
        platform: Platform,
        n: int,
        terrain: str = "floor",
        gait: Path | None = None,
        asset: Path | None = None,
    ) -> None:
        self.n = n
        self.locomotion_controller = LocomotionController(platform, n, terrain, gait)
        try:
            import mujoco
        except ImportError as error:
            raise EidaError(
                'MuJoCo is not installed. In the eida directory, run: pip install ".[mujoco]"'
            ) from error
        self._mujoco, self._asset = mujoco, asset
        self._cylinders: CylinderColliders | None = None
        self._colliders: ObstacleColliders | None = None
        self._obstacles: ObstacleSimulator | None = None
        self._origin = np.zeros(3)  # Of MuJoCo's frame in the world frame, as `x, y, 0`.
        self._build_model(None, None)
        # The model's index of each column of `QuadrupedState`, as an asset may order its legs differently.
        self._qvel_indices = np.r_[:6, [self.model.joint(name).dofadr[0] for name in JOINT_NAMES]]
        self._qpos_indices = np.r_[:7, self._qvel_indices[6:] + 1]
        self._forces, self._qpos, self._qvel = np.zeros((n, 18)), np.zeros((n, 19)), np.zeros((n, 18))
        self.reset(np.zeros((n, 3)), seed=0)

    def load_world(self, world: World, obstacles: ObstacleSimulator | None = None) -> None:
        """Surround each robot with the cylinders and walls of `world`, and with `obstacles`. Call `reset` next."""
        from eida.robots.quadruped import cylinders, obstacle_colliders

        self._origin = _compute_floor_centre(world) if world.has_grid else np.zeros(3)
        (x, y), grid = self._origin[:2].tolist(), world.grid
        grid = grid._replace(origin_x=grid.origin_x - x, origin_y=grid.origin_y - y)
        world = replace(world, centres=world.centres - [x, y], grid=grid)
        obstacle_sizes, collider_count = None, cylinders.COLLIDER_COUNT
        if world.has_grid or obstacles:
            obstacle_sizes = world.grid.cell_m, obstacles.radius_range[1] if obstacles else _UNUSED_RADIUS_M
            collider_count += obstacle_colliders.WALL_COLLIDER_COUNT + obstacle_colliders.DISC_COLLIDER_COUNT
        if (sizes := (world.radius or _UNUSED_RADIUS_M, obstacle_sizes)) != self._collider_sizes:
            self._build_model(*sizes)
        self._cylinders = cylinders.CylinderColliders(self.model, world, collider_count)
        self._colliders = (
            obstacle_colliders.ObstacleColliders(self.model, world.grid) if obstacle_sizes else None
        )
        self._obstacles = obstacles

    def reset(self, poses: ArrayLike, seed: int) -> Readings:
        self._tick_count = 0
        self.has_collided = np.zeros(self.n, bool)
        self.disc_contacts: list[DiscContact | None] = [None] * self.n
        self.locomotion_controller.reset_to_standing(
            np.arange(self.n), convert_to_batch(poses, self.n, "poses") - self._origin
        )
        self.locomotion_controller.state_estimator.set_seed(seed)
        for data, qpos in zip(self.mj_data, self.locomotion_controller.state.qpos, strict=True):
            self._mujoco.mj_resetData(self.model, data)
            data.qpos[self._qpos_indices] = qpos
        if self._cylinders:
            for robot, data in enumerate(self.mj_data):
                self._mujoco.mj_kinematics(self.model, data)
                self._cylinders.update_positions(data)
                self._move_colliders(data, 0.0)
                self._mujoco.mj_fwdPosition(self.model, data)
                if self._cylinders.has_collided(data):
                    self._record_contact(robot, data)
        return self._get_readings()

    def step(self, commands: ArrayLike, duration_s: float) -> Readings:
        commands = convert_to_batch(commands, self.n, "commands")
        controller = self.locomotion_controller
        for _ in range(round(duration_s / TICK_S)):
            for data in self.mj_data if self._colliders else ():
                self._move_colliders(data, (self._tick_count + 1) * TICK_S)
            for _ in range(controller.steps_per_tick):
                self._step_physics(controller.compute_torques(commands))
            controller.state_estimator.update(controller.state)
            self._tick_count += 1
        return self._get_readings()

    def close(self) -> None:
        """Do nothing: it moves only during `step`."""

    def _get_readings(self) -> Readings:
        controller = self.locomotion_controller
        readings = controller.state_estimator.get_readings(controller.state, self._tick_count * TICK_S)
        poses = readings.odometry_pose + self._origin
        return replace(readings, odometry_pose=poses, reference_pose=poses)

    def _move_colliders(self, data: Any, time_s: float) -> None:
        if self._colliders:
            self._collider_time_s = time_s
            discs = (
                self._obstacles.interpolate_discs(np.array([time_s]))[0]
                if self._obstacles
                else np.empty((0, 3))
            )
            self._colliders.update_positions(data, discs - self._origin)

    def _record_contact(self, robot: int, data: Any) -> None:
        """Classify the robot's first contact. `state` is still that before the physics step."""
        if self.has_collided[robot] or self.disc_contacts[robot]:
            return
        if self._colliders and data.contact.geom.max() in self._colliders.disc_geoms:
            state, rotation = self.locomotion_controller.state, data.xmat[1].reshape(3, 3)
            pose = np.append(state.qpos[robot, :2], np.arctan2(rotation[1, 0], rotation[0, 0]))
            velocity = np.append(state.qvel[robot, :2], rotation[2] @ state.qvel[robot, 3:6])
            self.disc_contacts[robot] = DiscContact(self._collider_time_s, pose + self._origin, velocity)
        else:
            self.has_collided[robot] = True

    def _build_model(self, cylinder_radius: float | None, obstacle_sizes: tuple[float, float] | None) -> None:
        from eida.robots.quadruped.mjcf import build_model

        controller, self._collider_sizes = self.locomotion_controller, (cylinder_radius, obstacle_sizes)
        self.model = build_model(
            controller.body, controller.terrain, controller.gait.step_s, self._asset, *self._collider_sizes
        )
        self.mj_data = [self._mujoco.MjData(self.model) for _ in range(self.n)]
        self._views = [(data, data.qfrc_applied, data.qpos, data.qvel) for data in self.mj_data]

    def _step_physics(self, torques: Array) -> None:
        self._forces[:, self._qvel_indices[6:]] = torques
        step, model, cylinders = self._mujoco.mj_step, self.model, self._cylinders
        for robot, (data, forces, qpos, qvel) in enumerate(self._views):
            forces[:] = self._forces[robot]
            step(model, data)
            if cylinders:
                if cylinders.has_collided(data):
                    self._record_contact(robot, data)
                cylinders.update_positions(data)
            self._qpos[robot], self._qvel[robot] = qpos, qvel
        self._qpos.take(self._qpos_indices, axis=1, out=self.locomotion_controller.state.qpos)
        self._qvel.take(self._qvel_indices, axis=1, out=self.locomotion_controller.state.qvel)


def _compute_floor_centre(world: World) -> Array:
    """Return the centre of the route's bounding box as `x, y, 0`. A map may lie anywhere, and the floor is finite."""
    points = np.vstack([world.start[:2], world.goal, world.goal if world.route is None else world.route])
    extent_m, max_extent_m = np.ptp(points, axis=0).max(), 2 * (HALF_EXTENT - _FLOOR_MARGIN_M)
    if extent_m > max_extent_m:
        raise EidaError(
            f"World {world.name}: its route spans {extent_m:.0f} m, past MuJoCo's limit of {max_extent_m:.0f} m."
        )
    return np.append((points.min(axis=0) + points.max(axis=0)) / 2, 0)
