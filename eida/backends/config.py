"""Descriptions of a simulated robot and of a robot that is reached through ROS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eida.robots.interface import Interface

# Takes a description of the robot's topics, limits and planned motion, and returns whether it may move.
MotionConfirmation = Callable[[str], bool]


@dataclass(frozen=True)
class RobotConfig:
    """A simulated robot. A field that the backend or the workflow would ignore raises `EidaError`.

    Attributes:
        backend: "model" (an ideal rigid body), "gazebo" (the Jackal), "mujoco" or "isaac" (a walking Go2 or B2),
            "fitted" (moves as `dynamics` predict), or a name given to `register_backend`.
        velocity_interface: Gains, limits, dead time and time constant between `cmd_vel` and the body, as an
            `Interface` or its TOML file. By default "model" samples one from the platform's prior with the
            workflow's seed, and other backends have none.
        terrain: "floor", or "stairs" to probe a legged robot on them.
        gait: A gait file for a legged robot. By default the built-in trot.
        asset: A legged robot's own model: MJCF for "mujoco", USD for "isaac".
        lidar: "exact" for 2D ray casting, or "gazebo" for Gazebo's rendered lidar.
        dynamics: The motion of the "fitted" backend: anything that `load_dynamics` accepts.
    """

    backend: str = "model"
    velocity_interface: Interface | str | Path | None = None
    terrain: str = "floor"
    gait: str | Path | None = None
    asset: str | Path | None = None
    lidar: str = "exact"
    dynamics: Any = None


@dataclass(frozen=True, kw_only=True)
class RosConfig:
    """A robot on ROS 2 or ROS 1. A topic that is None is the platform's, or else is discovered.

    Attributes:
        namespace: The robot's ROS namespace. By default `ROS_NAMESPACE`, or the root.
        remaps: Remappings as "FROM:=TO". One that matches no topic raises `EidaError`.
        launch_remaps: A launch file's remappings, which may also name other nodes' topics.
        sim_time: Whether to follow `/clock`. By default as the ROS system does.
        discovery_timeout_s: How long to wait for the robot's topics at the start.
        command_topic: The `Twist` or `TwistStamped` topic that the robot follows.
        odometry_topic: The robot's own estimate of its pose and twist.
        scan_topic: The `LaserScan` topic, or "none" to probe without a lidar.
        reference: A ground-truth pose: a topic, a tf frame, or "scans" for scan matching.
        deadman_topic: A `Bool` or `Joy` topic that must keep publishing true for the robot to move.
        deadman_button: The index of the dead-man button in that `Joy` message.
        stop_distance_m: The clearance that the footprint keeps from scanned obstacles. By default 0.15 m while
            probing or collecting, and 0.03 m while driving to goals.
        sensor_timeout_s: The robot stops when scans or odometry have been missing for this long.
        shadow: Compute and log commands, and publish none.
        shadow_log: The CSV file of shadow mode, which it implies. By default a new one under `runs/`.
    """

    namespace: str | None = None
    remaps: Sequence[str] = ()
    launch_remaps: Sequence[str] = ()
    sim_time: bool | None = None
    discovery_timeout_s: float = 15.0
    command_topic: str | None = None
    odometry_topic: str | None = None
    scan_topic: str | None = None
    reference: str | None = None
    deadman_topic: str | None = None
    deadman_button: int | None = None
    stop_distance_m: float | None = None
    sensor_timeout_s: float = 0.25
    shadow: bool = False
    shadow_log: str | Path | None = None
