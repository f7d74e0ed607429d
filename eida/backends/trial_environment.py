"""A robot and the scene that it drives through."""

from typing import NamedTuple

from eida.robots.robot import Robot
from eida.worlds.scene import Scene


class TrialEnvironment(NamedTuple):
    robot: Robot
    scene: Scene

    def close(self) -> None:
        self.robot.close()
