"""The entry point in ROS's Python. It imports `eida` by path, without exposing the packages beside it."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[3]))
importlib.import_module("eida")
sys.path.pop(0)

from eida.ros.node.middleware import (  # noqa: E402
    NodeError,
    open_middleware,
)


class Worker:
    """Forward requests to one node, and return a `NodeError` as a response."""

    _node: Any = None

    def dispatch_request(self, request: str, **arguments: Any) -> dict[str, Any] | None:
        try:
            return (
                self._start_node(**arguments)
                if request == "start"
                else getattr(self._node, request)(**arguments)
            )
        except NodeError as error:
            return {"error_message": str(error)}

    def close(self) -> None:
        if self._node:
            self._node.close()

    def _start_node(self, node_class: str, version: int, name: str, namespace: str) -> dict[str, Any]:
        module, _, class_name = node_class.rpartition(".")
        node_type = getattr(importlib.import_module(f"eida.ros.node.{module}"), class_name)
        self._node = node_type(open_middleware(version, name, namespace))
        return {}
