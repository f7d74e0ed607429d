"""The platform values detected in logs or on a live robot."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from eida.platform_generator.builder import SourcedValue
from eida.recordings.scans import LidarMount, Scan

if TYPE_CHECKING:
    from eida.recordings.lidar_mount import MountEstimate


@dataclass
class DetectedValues:
    """The input that `generate_platform_file` completes with overrides and prompts.

    Attributes:
        field_values: By dotted field name, such as `commands.max_vx`.
        scans: A sample of the scans on `scan_topic`. The field of view is derived once the footprint is known.
        has_rotated: Whether the robot rotated so far that every working beam should have had a return.
        mount_estimates: The lidar mount, estimated from the motion.
    """

    field_values: dict[str, SourcedValue] = field(default_factory=dict)
    scans: list[Scan] = field(default_factory=list)
    scan_topic: str = ""
    has_rotated: bool = False
    mount_estimates: list[MountEstimate] = field(default_factory=list)

    def add_mount(self, mount: LidarMount, source: str) -> None:
        for key, value in (("x", mount.x), ("y", mount.y), ("yaw", mount.yaw)):
            self.field_values[f"lidar.{key}"] = SourcedValue(round(value, 5) + 0.0, source)
