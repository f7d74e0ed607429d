"""Construct a simulated robot from its `RobotConfig`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from eida.backends.config import RobotConfig
from eida.backends.registry import get_backend
from eida.backends.trial_environment import TrialEnvironment
from eida.errors import EidaError
from eida.platforms import Platform
from eida.robots.interface import Interface, VelocityInterfaceWrapper, sample_interface
from eida.robots.model import ModelRobot
from eida.robots.odometry import OdometryDriftWrapper
from eida.robots.robot import Robot
from eida.storage.files import hash_files, read_toml
from eida.worlds.scene import ExactScene

# The workflow probes the robot in an empty workspace, or drives it through worlds with obstacles.
RobotUsage = Literal["probing", "worlds"]


def validate_robot_config(config: RobotConfig, usage: RobotUsage) -> None:
    """Raise `EidaError` if the backend does not support `usage`, or would ignore a field of `config`."""
    backend, name = get_backend(config.backend), config.backend.lower()
    if not (backend.supports_probing if usage == "probing" else backend.supports_worlds):
        raise EidaError(
            f"`robot={name!r}` cannot {'be probed' if usage == 'probing' else 'drive through worlds'}."
        )
    if (config.gait or config.asset or config.terrain != "floor") and not backend.supports_legs:
        raise EidaError("`gait`, `asset` and stairs need legs: `robot='mujoco'` or `robot='isaac'`.")
    if usage == "worlds" and config.terrain != "floor":
        raise EidaError(f"`terrain={config.terrain!r}` has no effect in worlds, which are flat.")
    if config.lidar != "exact" and (config.lidar, name, usage) != ("gazebo", "gazebo", "worlds"):
        raise EidaError(
            f"`lidar={config.lidar!r}`: the only alternative to exact is gazebo, "
            "which needs `robot='gazebo'` and worlds to drive through."
        )
    if name == "fitted" and config.dynamics is None:
        raise EidaError("`robot='fitted'` needs `dynamics`: the result of `eida fit` or `eida adapt`.")
    if name == "fitted" and config.velocity_interface:
        raise EidaError(
            "`velocity_interface` has no effect with `robot='fitted'`, whose dynamics include it."
        )
    if name != "fitted" and config.dynamics is not None:
        raise EidaError(f"`dynamics` has no effect with `robot={name!r}`. It needs `robot='fitted'`.")


def load_or_sample_interface(config: RobotConfig, platform: Platform, seed: int) -> Interface | None:
    """Return the configured interface. Without one, the model robot's is sampled and other backends have none."""
    if isinstance(config.velocity_interface, str | Path):
        return read_toml(Path(config.velocity_interface), Interface)
    if config.velocity_interface is None and config.backend.lower() == "model":
        return sample_interface(platform, np.random.default_rng(seed))
    return config.velocity_interface


def hash_quadruped_files(config: RobotConfig, platform: Platform) -> list[str]:
    """Validate the terrain and the gait without starting a simulator, and return the hash of each named file."""
    if not get_backend(config.backend).supports_legs:
        return []
    from eida.robots.quadruped.gait_file import GaitFile
    from eida.robots.quadruped.locomotion_controller import LocomotionController

    gait = Path(config.gait) if config.gait else None
    LocomotionController(platform, 1, config.terrain, gait)
    weights = gait.parent / read_toml(gait, GaitFile).weights if gait else None
    return [hash_files(Path(path)) for path in (gait, weights, config.asset) if path]


def create_robot(
    config: RobotConfig,
    platform: Platform,
    seed: int = 0,
    *,
    robot_count: int = 1,
    interfaces: Sequence[Interface] | None = None,
) -> Robot:
    """Create a batch of robots to probe. Their velocity interfaces simulate the vendor's brake.

    Args:
        config: The backend and its options.
        platform: The robot's description.
        seed: Samples the model robot's interface if neither `config` nor `interfaces` gives one.
        robot_count: The size of the batch.
        interfaces: One for each robot, in place of `config.velocity_interface`.
    """
    validate_robot_config(config, "probing")
    if interfaces is None and (interface := load_or_sample_interface(config, platform, seed)):
        interfaces = [interface] * robot_count
    return _attach_interfaces(
        config, platform, _create_body(config, platform, robot_count), interfaces, brake=True
    )


def create_trial_environment(config: RobotConfig, platform: Platform, seed: int = 0) -> TrialEnvironment:
    """Create one robot and its scene, to drive through worlds. The vendor's brake is not simulated.

    `seed` samples the model robot's interface if `config` has none.
    """
    validate_robot_config(config, "worlds")
    backend, interface = get_backend(config.backend), load_or_sample_interface(config, platform, seed)
    body = _create_body(config, platform, 1)
    robot = _attach_interfaces(config, platform, body, [interface] if interface else None, brake=False)
    return TrialEnvironment(
        OdometryDriftWrapper(robot, platform) if backend.has_odometry_drift else robot,
        backend.create_scene(body, platform) if backend.create_scene else ExactScene(platform),
    )


def _create_body(config: RobotConfig, platform: Platform, robot_count: int) -> Robot:
    gait, asset = (Path(path) if path else None for path in (config.gait, config.asset))
    return get_backend(config.backend).create_body(
        replace(config, gait=gait, asset=asset), platform, robot_count
    )


def _attach_interfaces(
    config: RobotConfig, platform: Platform, body: Robot, interfaces: Sequence[Interface] | None, brake: bool
) -> Robot:
    if not interfaces:
        return body
    if config.backend.lower() == "model":
        # Its sensor noise scales with the command before the interface, so it wraps an ideal body itself.
        return ModelRobot(platform, interfaces, brake)
    return VelocityInterfaceWrapper(body, interfaces, brake)
