"""The Gazebo Jackal as a `Robot`, and its surroundings as a `Scene`."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment
from numpy.typing import ArrayLike

from eida.errors import EidaError
from eida.geometry import Array, wrap_angle
from eida.jobs.worker_process import WorkerProcess
from eida.platforms import Platform
from eida.robots.batch import convert_to_batch
from eida.robots.robot import Readings
from eida.worlds.disc_contact import DiscContact
from eida.worlds.obstacle_simulator import ObstacleSimulator
from eida.worlds.scene import ExactScene
from eida.worlds.solid_cells import find_solid_cells
from eida.worlds.world import World
from gazebo_eval.install import build_gazebo_environment, ensure_gazebo_installed

COLLIDER_COUNT = 8
# These are chosen anew in every tick, by their distance from the chassis and the wheels, so a few suffice.
WALL_COLLIDER_COUNT, DISC_COLLIDER_COUNT = 3, 1
# That of the BARN challenge's gyro, in rad/s.
GYRO_BIAS_STD = 0.005
_GYRO_BIAS_STREAM = 2
# Upper bounds on the body's radius, in m, and on its speed, in m/s.
_BODY_RADIUS_M, _MAX_SPEED = 0.35, 2.5
_TICK_MS = 10
# The ground is centred on the multiple of this that is nearest to the start.
_GROUND_SPACING_M = 100
_SETTLE_PERIODS = 2
_OPEN_GROUND = World("open", np.empty((0, 2)), 0.075, np.zeros(3), np.zeros(2))
_TEMPLATE = Environment(autoescape=True).from_string(
    files(__package__).joinpath("world.sdf.jinja").read_text()
)


class GazeboJackal:
    """A `Robot`: one Jackal in a headless Gazebo of its own, on open ground until `world` is set.

    Args:
        platform: Gives the lidar and the command rate. The body and the drive are always the Jackal's.
        rendered_lidar: Whether Gazebo renders scans, which it does in software, with no screen or GPU.
        collider_count: How many of the nearest cylinders have collision geometry at a time.

    Attributes:
        obstacles: The moving obstacles, which take effect at the next reset as `world` does.
        gyro_bias_std: The standard deviation of the yaw rate's bias, which is sampled at each reset, in rad/s.
        has_collided: Whether the first contact since the reset was with a static obstacle.
        disc_contact: That contact, if it was with a moving one.
    """

    n = 1

    def __init__(
        self, platform: Platform, rendered_lidar: bool = False, collider_count: int = COLLIDER_COUNT
    ) -> None:
        if platform.commands.max_vy > 0:
            raise EidaError(f"Gazebo has only a Jackal, which cannot move sideways as {platform.name} does.")
        self.platform = platform
        self.rendered_lidar = rendered_lidar
        self.world = _OPEN_GROUND
        self.obstacles: ObstacleSimulator | None = None
        self.gyro_bias_std = GYRO_BIAS_STD
        self.has_collided = False
        self.disc_contact: DiscContact | None = None
        self._collider_count = collider_count
        self._prefix = ensure_gazebo_installed()
        self._process: WorkerProcess | None = None

    def reset(self, poses: ArrayLike, seed: int) -> Readings:
        poses = convert_to_batch(poses, self.n, "poses")
        if self.rendered_lidar:
            self.close()  # The renderer serves one world per process.
        # Sorted by distance, so that the colliders start on the nearest cylinders.
        centres = self.world.centres[np.argsort(np.hypot(*(self.world.centres - poses[0, :2]).T))]
        colliders = centres[: self._collider_count]
        # Idle colliders wait above the robot, apart from each other.
        idle_positions = [
            (0, 0, 10 + 2 * index) for index in range(WALL_COLLIDER_COUNT + DISC_COLLIDER_COUNT)
        ]
        pools = {
            "wall_idle_positions": idle_positions[:WALL_COLLIDER_COUNT] if self.world.has_grid else [],
            "disc_idle_positions": idle_positions[WALL_COLLIDER_COUNT:] if self.obstacles else [],
            "disc_radius": self.obstacles.radius_range[0] if self.obstacles else 0.0,
            "cell_m": self.world.grid.cell_m,
        }
        sdf = _TEMPLATE.render(
            **pools,
            ground_centre=[_GROUND_SPACING_M * round(value / _GROUND_SPACING_M) for value in poses[0, :2]],
            pose=poses[0].tolist(),
            centres=centres.tolist(),
            colliders=colliders.tolist(),
            radius=self.world.radius,
            lidar=self.platform.lidar if self.rendered_lidar else None,
            scan_rate_hz=self.platform.commands.rate_hz,
        )
        self._call_worker(
            "load",
            sdf=sdf,
            centres=centres,
            collider_count=len(colliders),
            pose=poses[0].astype(float),
            seed=seed,
            gyro_bias=np.random.default_rng([seed, _GYRO_BIAS_STREAM]).normal(0, self.gyro_bias_std),
            **pools,
        )
        settle_s = _SETTLE_PERIODS * self.platform.period_s
        self._time_ms = self._load_time_ms = -round(1000 * settle_s)
        self._position = poses[0, :2]
        return self.step(np.zeros((1, 3)), settle_s)

    def step(self, commands: ArrayLike, duration_s: float) -> Readings:
        commands = convert_to_batch(commands, self.n, "commands")
        duration_ms = round(1000 * duration_s)
        reply = self._call_worker(
            "step", command=commands[0, [0, 2]], duration_ms=duration_ms, **self._find_obstacles(duration_ms)
        )
        self._time_ms += duration_ms
        self.has_collided, self.disc_contact = reply["has_collided"], None
        if "disc_contact_ms" in reply:
            previous_pose, pose = reply["disc_contact_poses"]
            change = pose - previous_pose
            velocity = np.array([*change[:2], wrap_angle(change[2])]) * 1000 / _TICK_MS
            self.disc_contact = DiscContact(
                (self._load_time_ms + reply["disc_contact_ms"]) / 1000, pose, velocity
            )
        twist, odometry_pose, true_pose = reply["state"][:, None]
        self._position = true_pose[0, :2]
        return Readings(self._time_ms / 1000, twist, odometry_pose, true_pose, np.zeros(1, bool))

    def get_rendered_scan(self) -> Array:
        """Return the current scan. The time since the reset must be a multiple of the command period."""
        return self._call_worker("get_scan")["ranges"]

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def _find_obstacles(self, duration_ms: int) -> dict[str, Array]:
        """Return the solid cells, and the discs at the end of each tick, that the next step could reach."""
        reach_m, nearby = _BODY_RADIUS_M + _MAX_SPEED * duration_ms / 1000, {}
        if self.world.has_grid:
            nearby["cells"] = find_solid_cells(self.world.grid, self._position, reach_m)
        if self.obstacles and self._time_ms >= 0:
            times_ms = self._time_ms + np.arange(_TICK_MS, duration_ms + 1, _TICK_MS)
            discs = self.obstacles.interpolate_discs(times_ms / 1000)
            is_near = np.linalg.norm(discs[..., :2] - self._position, axis=2) < reach_m + discs[..., 2]
            nearby["discs"] = discs[:, is_near.any(axis=0)]
        return {name: np.ascontiguousarray(array) for name, array in nearby.items() if array.size}

    def _call_worker(self, method: str, **arguments: Any) -> dict[str, Any]:
        if self._process is None:
            script, environment = (
                Path(__file__).with_name("worker.py"),
                build_gazebo_environment(self._prefix),
            )
            self._process = WorkerProcess("Gazebo", self._prefix / "bin/python", script, environment)
        try:
            return self._process.call(method, **arguments)
        except BaseException:
            self.close()  # The next reset starts a fresh one.
            raise


class GazeboScene(ExactScene):
    """A `Scene` that uses Gazebo's contacts. Scans are rendered, or ray-cast exactly from Gazebo's pose."""

    def __init__(self, jackal: GazeboJackal) -> None:
        self._jackal = jackal
        super().__init__(jackal.platform)

    def reset(self, world: World) -> None:
        if self._jackal.rendered_lidar and (world.has_grid or world.has_moving_obstacles):
            raise EidaError(
                f"World {world.name} has a map or moving obstacles, which `lidar='gazebo'` does not render. "
                "Use `lidar='exact'`."
            )
        self._jackal.world, self._jackal.obstacles = world, None
        super().reset(world)

    def add_moving_obstacles(self, obstacles: ObstacleSimulator) -> None:
        self._jackal.obstacles = obstacles

    def get_disc_contact(self) -> DiscContact | None:
        return self._jackal.disc_contact

    def get_scan(self, pose: Array) -> Array:
        return self._jackal.get_rendered_scan() if self._jackal.rendered_lidar else super().get_scan(pose)

    def has_collided(self, pose: Array) -> bool:
        return self._jackal.has_collided
