"""The configuration of the user's ROS graph: topics, namespace, remappings and clock."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from eida.errors import EidaError
from eida.platforms.topics import Topics

SENSOR_TIMEOUT_S = 0.25
_NAME_PATTERN = re.compile(r"(/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*)?/?", re.ASCII)


@dataclass(frozen=True)
class RosGraphConfig:
    """How to find and monitor a robot in a ROS graph.

    Attributes:
        topics: Topics that are not named are discovered.
        command_from_file: Whether the command topic comes from the platform file, not from an option.
        namespace: Relative names resolve against it, and discovery is limited to it.
        remaps: `(source, target)` pairs of names.
        sim_time: Whether to use `/clock`. With None, it is detected from the graph.
        sensor_timeout_s: The robot stops when a sensor has sent nothing for this long.
        deadman_button: The index of the dead-man button in a `Joy` message.
        discovery_timeout_s: How long to wait for the robot's topics and first messages.
    """

    topics: Topics = field(default_factory=Topics)
    command_from_file: bool = False
    namespace: str = "/"
    remaps: tuple[tuple[str, str], ...] = ()
    node_name: str = "eida"
    sim_time: bool | None = None
    sensor_timeout_s: float = SENSOR_TIMEOUT_S
    deadman_button: int | None = None
    discovery_timeout_s: float = 15.0

    def apply_remap_rules(self, namespace: str | None, rules: Sequence[str]) -> RosGraphConfig:
        """Return a copy with `namespace` and ROS's `FROM:=TO` rules, including `__ns`, `__node` and `__name`."""
        pairs = [rule.partition(":=")[::2] for rule in rules]
        if unpaired := [name for name, value in pairs if not (name and value)]:
            raise EidaError(f"{unpaired[0]}: not a remapping. Give FROM:=TO, as in scan:=/front/scan.")
        pairs = [(name.rpartition(":")[2], value) for name, value in pairs]  # ROS 2 may put `node:` in front.
        values_by_name = dict(pairs)
        namespace = namespace or values_by_name.get("__ns") or os.environ.get("ROS_NAMESPACE", "")
        return replace(
            self,
            namespace="/" + _validate_name(namespace).strip("/"),
            remaps=tuple((name, value) for name, value in pairs if not name.startswith("_")),
            node_name=_validate_name(
                values_by_name.get("__node") or values_by_name.get("__name") or self.node_name
            ),
        )

    def reject_unused_remaps(self, names: Sequence[str]) -> None:
        """Raise `EidaError` for a remapping whose source is none of `names`."""
        used_names = {self._make_absolute(name) for name in names}
        for source, target in self.remaps:
            if self._make_absolute(source) not in used_names:
                raise EidaError(
                    f"--remap {source}:={target} has no effect. The topics are {', '.join(names)}."
                )

    def resolve_name(self, name: str) -> str:
        """Return the absolute form of `name`, after remapping."""
        return self.find_remap_target(name) or self._make_absolute(name)

    def find_remap_target(self, name: str) -> str | None:
        rules = {self._make_absolute(old): self._make_absolute(new) for old, new in self.remaps}
        return rules.get(self._make_absolute(name))

    def _make_absolute(self, name: str) -> str:
        return (
            _validate_name(name)
            if name.startswith("/")
            else f"{self.namespace.rstrip('/')}/{_validate_name(name)}"
        ).rstrip("/")


def _validate_name(name: str) -> str:
    if not _NAME_PATTERN.fullmatch(name):
        raise EidaError(f"{name}: not a ROS name. Use letters, digits, _ and /.")
    return name
