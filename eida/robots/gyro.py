"""Reset a simulated robot without the gyro bias that its simulator would sample."""

from typing import Any

from eida.geometry import Array
from eida.robots.robot import Readings, Robot


def reset_without_gyro_bias(robot: Robot, poses: Array, seed: int) -> Readings:
    """Reset `robot` while the `gyro_bias_std` of it, or of a robot that it wraps as `robot`, is 0."""
    owner: Any = robot
    while owner is not None and not hasattr(owner, "gyro_bias_std"):
        owner = getattr(owner, "robot", None)
    if owner is None:
        return robot.reset(poses, seed)
    bias_std, owner.gyro_bias_std = owner.gyro_bias_std, 0.0
    try:
        return robot.reset(poses, seed)
    finally:
        owner.gyro_bias_std = bias_std
