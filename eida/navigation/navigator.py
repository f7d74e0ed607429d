"""The interface of every local navigation method."""

from typing import Protocol

from eida.geometry import Array


class Navigator(Protocol):
    """Maps a scan, odometry and a goal to a velocity command, once per period.

    Policies, DWA, E-Band and MPPI implement this protocol. Implement it to evaluate your own planner. A navigator
    keeps state between calls and has no safety layer: it can command a collision.
    """

    @property
    def period_s(self) -> float:
        """The time between calls of `command`, in seconds."""

    def reset(self) -> None:
        """Clear all state of the previous run."""

    def command(self, scan: Array, odometry_pose: Array, twist_body: Array, goal: Array) -> Array:
        """Compute the next velocity command.

        eida's navigators accept lists and tuples as well as arrays. A custom navigator always receives arrays.

        Args:
            scan: Ranges in metres at the platform's beam angles, (beam_count,). Infinity means that nothing is
                within range, and NaN that the beam has no reading.
            odometry_pose: `(x, y, yaw)` in the odometry frame, in metres and radians.
            twist_body: The robot's velocity estimate `(vx, vy, wz)` in the body frame, in m/s and rad/s.
            goal: `(x, y)` in the odometry frame, in metres.

        Returns:
            The body twist `(vx, vy, wz)`, (3,). It is zero if over 80% of all beams, or of those within 45° of
            the heading, have no reading.

        Raises:
            EidaError: If the length of `scan` is not the platform's beam count.
        """
