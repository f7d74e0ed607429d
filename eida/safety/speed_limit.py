"""The limit on speed that an owner puts on top of a policy, in training and on the robot alike."""

import math

from eida.compute.kernels import portable
from eida.geometry import Array


@portable
def limit_speed_in_place(command: Array, speed_cap: float) -> None:
    """Slow a body twist, (3,), in place to at most `speed_cap` m/s.

    The yaw rate is slowed alike, which keeps the arc that the policy chose. Capping the speed alone tightens
    every turn into the obstacle that it was meant to go round.
    """
    speed = math.hypot(command[0], command[1])
    if speed > speed_cap:
        for axis in range(3):
            command[axis] *= speed_cap / speed


def limit_speed(command: Array, speed_cap: float) -> Array:
    slowed = command.astype(float)
    limit_speed_in_place(slowed, float(speed_cap))
    return slowed
