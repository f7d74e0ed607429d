"""The simulators that `RobotConfig.backend` can name. Each is imported only when a robot is created."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple

from eida.backends.config import RobotConfig
from eida.errors import EidaError
from eida.platforms import Platform
from eida.robots.model import IdealRobot
from eida.robots.robot import Robot
from eida.worlds.scene import Scene

BodyFactory = Callable[[RobotConfig, Platform, int], Robot]
SceneFactory = Callable[[Any, Platform], Scene]


class Backend(NamedTuple):
    """A registry entry. `register_backend` documents the fields."""

    create_body: BodyFactory
    create_scene: SceneFactory | None
    supports_probing: bool
    supports_worlds: bool
    supports_legs: bool
    supports_batches: bool
    has_odometry_drift: bool


_BACKENDS: dict[str, Backend] = {}


def register_backend(
    name: str,
    create_body: BodyFactory,
    *,
    create_scene: SceneFactory | None = None,
    supports_probing: bool = True,
    supports_worlds: bool = True,
    supports_legs: bool = False,
    supports_batches: bool = True,
    has_odometry_drift: bool = False,
) -> None:
    """Add a simulator, so that every workflow accepts `name` as its `robot`.

    On the command line, `--robot FILE.py:NAME` runs the file that makes this call, and selects the backend.

    Args:
        name: Identifies the backend in `RobotConfig` and in a run's settings. Letter case is ignored.
        create_body: `create_body(config, platform, robot_count)` returns a new `Robot` with `robot_count`
            bodies. eida puts `config.velocity_interface` in front of it, and closes it.
        create_scene: `create_scene(body, platform)` returns the `Scene` of that body. By default scans and
            collisions are computed in 2D from the robot's pose.
        supports_probing: Whether it can be calibrated and adapted to.
        supports_worlds: Whether it can drive through worlds, to be recorded or evaluated.
        supports_legs: Whether `create_body` uses `config.terrain`, `config.gait` and `config.asset`.
        supports_batches: Whether `robot_count` may exceed 1, as a calibration study needs.
        has_odometry_drift: Whether eida adds drift to the body's odometry in worlds.

    Raises:
        EidaError: If `name` is in use.
    """
    if name.lower() in (*_BACKENDS, "ros"):
        raise EidaError(f"A backend named {name!r} exists already. Choose another name.")
    _BACKENDS[name.lower()] = Backend(
        create_body,
        create_scene,
        supports_probing,
        supports_worlds,
        supports_legs,
        supports_batches,
        has_odometry_drift,
    )


def get_backend(name: str) -> Backend:
    if name.lower() not in _BACKENDS:
        raise EidaError(
            f"{name}: no such backend. Give one of {', '.join(_BACKENDS)}, or add it with `register_backend`."
        )
    return _BACKENDS[name.lower()]


def _build_quadruped_factory(class_path: str) -> BodyFactory:
    return lambda config, platform, robot_count: resolve_name(class_path)(
        platform, robot_count, config.terrain, config.gait, config.asset
    )


def _create_fitted_body(config: RobotConfig, platform: Platform, _robot_count: int) -> Robot:
    from eida.dynamics.fitted import load_dynamics
    from eida.dynamics.robot_adapter import FittedRobot

    return FittedRobot(load_dynamics(config.dynamics, platform), platform)


register_backend("model", lambda _config, _platform, robot_count: IdealRobot(robot_count))
register_backend("fitted", _create_fitted_body, supports_probing=False, supports_batches=False)
register_backend(
    "gazebo",
    lambda config, platform, _: resolve_name("gazebo_eval.jackal:GazeboJackal")(
        platform, config.lidar == "gazebo"
    ),
    create_scene=lambda body, _: resolve_name("gazebo_eval.jackal:GazeboScene")(body),
    supports_batches=False,
)
register_backend(
    "mujoco",
    _build_quadruped_factory("eida.robots.mujoco:MujocoRobot"),
    create_scene=lambda body, platform: resolve_name("eida.robots.mujoco_scene:MujocoScene")(body, platform),
    supports_legs=True,
    has_odometry_drift=True,
)
register_backend(
    "isaac",
    _build_quadruped_factory("isaac_tasks.robot:IsaacRobot"),
    supports_worlds=False,
    supports_legs=True,
)
