"""The interface to ROS that `ros1` and `ros2` implement."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, Protocol

# How many unprocessed messages a subscription keeps. Older ones are dropped.
QUEUE_DEPTHS = {"newest": 1, "recent": 5, "any": 10}


class NodeError(Exception):
    """An error that the user can correct. The message is one line."""


class Middleware(Protocol):
    """One node. Topic names are absolute, and types are spelled `package/Name`."""

    def list_endpoints(self) -> list[tuple[str, str, str, bool]]:
        """Return the topic, type and node of each publisher (True) and subscriber (False) of other nodes."""

    def uses_sim_time(self) -> bool: ...

    def create_subscription(
        self, topic: str, message_type: str, callback: Callable[[Any], None], delivery: str = "any"
    ) -> None:
        """`delivery` is `reliable`, `latched`, or a key of `QUEUE_DEPTHS`, which accept best-effort publishers too."""

    def create_publisher(self, topic: str, message_type: str) -> Any: ...

    def count_subscribers(self, publisher: Any) -> int: ...

    def convert_stamp_to_seconds(self, stamp: Any) -> float: ...

    def set_stamp(self, header: Any, time_s: float) -> None: ...

    def close(self) -> None: ...


def open_middleware(version: int, name: str, namespace: str) -> Middleware:
    return getattr(importlib.import_module(f"{__package__}.ros{version}"), f"Ros{version}Node")(
        name, namespace
    )


def import_message_type(message_type: str) -> Any:
    package, name = message_type.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except ImportError as error:
        raise NodeError(
            f"ROS's Python has no {package} ({error}). Install it, or source its workspace."
        ) from error
