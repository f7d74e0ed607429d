"""Resolve a workflow's `robot` argument: a backend name, a configuration, or the caller's own `Robot`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eida.backends import factory
from eida.backends.config import MotionConfirmation, RobotConfig, RosConfig
from eida.backends.ros import RosConnector
from eida.backends.trial_environment import TrialEnvironment
from eida.errors import EidaError
from eida.platforms import Platform
from eida.robots.robot import Robot
from eida.worlds.scene import ExactScene

RobotLike = str | RobotConfig | RosConfig | Robot


class ResolvedRobot(NamedTuple):
    """A validated robot that has not been opened.

    Attributes:
        target: A configuration with its interface loaded, a ROS connector, or the caller's instance.
        settings: What distinguishes runs on this robot from runs on another.
        interface_file: An input that the run must not overwrite.
    """

    target: RobotConfig | RosConnector | Robot
    settings: dict[str, Any]
    interface_file: Path | None = None


class _BorrowedEnvironment(TrialEnvironment):
    def close(self) -> None:
        """Stop the caller's robot, and leave it open for the caller's next workflow."""
        self.robot.step(np.zeros((1, 3)), 0.1)


def parse_robot(robot: RobotLike) -> RobotConfig | RosConfig | Robot:
    """Replace a backend's name, or "ros", with its default configuration."""
    if isinstance(robot, str):
        return RosConfig() if robot.lower() == "ros" else RobotConfig(robot.lower())
    return replace(robot, backend=robot.backend.lower()) if isinstance(robot, RobotConfig) else robot


def resolve_robot(
    robot: RobotLike,
    platform: Platform,
    usage: factory.RobotUsage,
    seed: int,
    confirm_motion: MotionConfirmation | None = None,
) -> ResolvedRobot:
    """Validate `robot` and read its files, without starting a simulator or a ROS node."""
    robot = parse_robot(robot)
    if isinstance(robot, RosConfig):
        connector = RosConnector.from_config(robot, platform, confirm_motion)
        graph = connector.graph
        names = {"topics": graph.topics.model_dump(), "namespace": graph.namespace, "remaps": graph.remaps}
        return ResolvedRobot(connector, {"robot": "ros", **names})
    if not isinstance(robot, RobotConfig):
        if getattr(robot, "n", None) != 1:
            raise EidaError(
                f"`robot` is {robot!r:.60}. Give a backend name, a RobotConfig, a RosConfig, or a Robot with n=1."
            )
        return ResolvedRobot(robot, {"robot": f"{type(robot).__module__}.{type(robot).__qualname__}"})
    factory.validate_robot_config(robot, usage)
    interface = factory.load_or_sample_interface(robot, platform, seed)
    settings = {
        "robot": robot.backend,
        "files": factory.hash_quadruped_files(robot, platform),
        "interface": interface.model_dump() if interface else None,
    }
    if usage == "worlds" and not settings["files"]:
        del settings["files"]  # Stored runs in worlds have no such key, and must keep their hash.
    if robot.backend == "gazebo":
        settings["gyro_bias"] = "sampled"  # Trials of releases without it must not be resumed or reused.
    source = robot.velocity_interface
    interface_file = Path(source) if isinstance(source, str | Path) else None
    return ResolvedRobot(replace(robot, velocity_interface=interface), settings, interface_file)


def open_robot(robot: ResolvedRobot, platform: Platform, motion_plan: str) -> AbstractContextManager[Robot]:
    """Open the robot for probing. The operator of a ROS robot reads `motion_plan` before confirming."""
    if isinstance(robot.target, RosConnector):
        return robot.target.open_robot(motion_plan)
    if isinstance(robot.target, RobotConfig):
        return closing(factory.create_robot(robot.target, platform))
    return nullcontext(robot.target)


def prepare_environments(
    robot: ResolvedRobot, platform: Platform, worker_count: int | None
) -> tuple[Callable[[], TrialEnvironment], int | None]:
    """Return a factory of trial environments, and how many may run at once (None: one per CPU).

    A simulator is started once here, so that it is installed, or fails, before a run directory is claimed.
    """
    target = robot.target
    assert not isinstance(target, RosConnector)
    if isinstance(target, RobotConfig):
        factory.create_trial_environment(target, platform).close()
        return partial(factory.create_trial_environment, target, platform), worker_count
    if worker_count not in (None, 1):
        raise EidaError(
            f"`worker_count={worker_count}` needs a backend: a Robot instance runs one trial at a time."
        )
    return lambda: _BorrowedEnvironment(target, ExactScene(platform)), 1
