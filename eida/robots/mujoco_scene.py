"""The `Scene` of a quadruped that walks in MuJoCo."""

from eida.geometry import Array
from eida.platforms import Platform
from eida.robots.mujoco import MujocoRobot
from eida.worlds.disc_contact import DiscContact
from eida.worlds.obstacle_simulator import ObstacleSimulator
from eida.worlds.scene import ExactScene
from eida.worlds.world import World


class MujocoScene(ExactScene):
    """A `Scene` that uses MuJoCo's contacts; a fall counts as a collision. Scans are exact, level ray casts."""

    def __init__(self, robot: MujocoRobot, platform: Platform) -> None:
        self._robot = robot
        super().__init__(platform)

    def reset(self, world: World) -> None:
        self._robot.load_world(world)
        super().reset(world)

    def add_moving_obstacles(self, obstacles: ObstacleSimulator) -> None:
        self._robot.load_world(self._world, obstacles)

    def get_disc_contact(self) -> DiscContact | None:
        return self._robot.disc_contacts[0]

    def has_collided(self, pose: Array) -> bool:
        return bool(
            self._robot.has_collided[0] or self._robot.locomotion_controller.state_estimator.has_fallen[0]
        )
