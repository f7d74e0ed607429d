"""The protocols of a robot that follows `cmd_vel`."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from eida.geometry import Array


@dataclass(frozen=True)
class Readings:
    """The state of `n` robots at one time.

    Attributes:
        time_s: The time since the last reset.
        twist_body: Each robot's own estimate of `(vx, vy, wz)`, (n, 3), in m/s and rad/s.
        odometry_pose: Its own estimate of `(x, y, yaw)`, (n, 3): the only pose that a navigator may use.
        reference_pose: Ground truth from a simulator, SLAM or motion capture, (n, 3), if there is any.
        flagged: Whether a brake or a fall affected the last step, (n,).
    """

    time_s: float
    twist_body: Array
    odometry_pose: Array
    reference_pose: Array | None
    flagged: Array

    @property
    def best_pose(self) -> Array:
        """The reference pose if there is one, otherwise the odometry's, (n, 3)."""
        return self.odometry_pose if self.reference_pose is None else self.reference_pose


class Robot(Protocol):
    """A batch of `n` robots that advance together."""

    @property
    def n(self) -> int: ...

    def reset(self, poses: Array, seed: int) -> Readings:
        """Put the robots at rest at `poses`, (n, 3), where the odometry starts too. `seed` sets the sensor noise."""

    def step(self, commands: Array, duration_s: float) -> Readings:
        """Hold the body twists `commands`, (n, 3), for `duration_s`, a multiple of 10 ms."""

    def close(self) -> None:
        """Command zero velocity and release the robot's resources."""


@runtime_checkable
class LiveRobot(Robot, Protocol):
    """One robot that runs in real time. Its gains are unknown, and its reported twist may be filtered or an echo."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats on how its motion was measured, which are stored with its recordings."""

    def get_smoothed_twists(self, step_count: int) -> Array:
        """Return the body twists at the ends of the last steps, (step_count, 3), from the poses around each."""
