"""The ROS topics of a platform."""

from eida.storage.files import Settings


class Topics(Settings):
    """Topic names. An omitted one is discovered, in a bag or live, if there is exactly one suitable candidate.

    Attributes:
        command: A `Twist` or `TwistStamped` topic.
        odometry: The robot's own estimate.
        scan: A `LaserScan` topic.
        reference: A more accurate pose than the odometry's: a topic, a tf frame, or `scans` for scan matching.
        deadman: A `Bool` or `Joy` topic that must stay active for a live robot to move. Never discovered.
    """

    command: str | None = None
    odometry: str | None = None
    scan: str | None = None
    reference: str | None = None
    deadman: str | None = None
