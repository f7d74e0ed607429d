"""Run a node in ROS's own Python, which is located from the sourced environment."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from eida.errors import EidaError
from eida.jobs.worker_process import WorkerProcess

_CLIENT_LIBRARIES = {2: "rclpy", 1: "rospy"}
_SCRIPT = Path(__file__).parent / "node/worker.py"
_SHUTDOWN_TIMEOUT_S = 5.0


def find_ros_python() -> tuple[Path, int]:
    """Return a Python that can import ROS's client library, and the version of that ROS."""
    configured_version = os.environ.get("ROS_VERSION", "")
    versions = [int(configured_version)] if configured_version in ("1", "2") else list(_CLIENT_LIBRARIES)
    last_error = "no Python was found"
    for python in _list_python_candidates():
        for version in versions:
            # rclpy loads its extension module, which is built for one Python version, only with `node`.
            script = f"import sys; sys.path.pop(0); import numpy, {'rclpy.node' if version == 2 else 'rospy'}"
            process = subprocess.run([python, "-c", script], capture_output=True, text=True, errors="replace")
            if process.returncode == 0:
                return Path(python), version
            last_error = f"{python}: {(process.stderr.strip().splitlines() or ['it failed'])[-1][:200]}"
    raise EidaError(
        f"No Python here has {' or '.join(_CLIENT_LIBRARIES[version] for version in versions)} ({last_error}). "
        "Source ROS's setup.bash, or set EIDA_ROS_PYTHON to the Python that has it."
    )


def _list_python_candidates() -> list[str]:
    if configured_python := os.environ.get("EIDA_ROS_PYTHON"):
        if not shutil.which(configured_python):
            raise EidaError(f"EIDA_ROS_PYTHON={configured_python}: no such program.")
        return [configured_python]
    # A sourced ROS 2 names its Python's version in the directories that it adds to PYTHONPATH.
    versioned_names = re.findall(r"python3\.\d+", os.environ.get("PYTHONPATH", ""))
    names = [
        *(f"/usr/bin/{name}" for name in versioned_names),
        *versioned_names,
        sys.executable,
        "/usr/bin/python3",
        "python3",
    ]
    return list(dict.fromkeys(path for name in names if (path := shutil.which(name))))


class NodeProcess:
    """A subprocess with an instance of `node_class` from `eida.ros.node`, such as `bridge_node.BridgeNode`."""

    def __init__(self, installation: tuple[Path, int], node_class: str, name: str, namespace: str) -> None:
        python, version = installation
        environment = os.environ | {"ROS_NAMESPACE": namespace, "OPENBLAS_NUM_THREADS": "1"}
        self._process = WorkerProcess(f"The ROS {version} node", python, _SCRIPT, environment)
        try:
            self.call("start", 60.0, node_class=node_class, version=version, name=name, namespace=namespace)
        except BaseException:
            self.close()
            raise

    def call(self, request: str, timeout_s: float = 20.0, **arguments: Any) -> dict[str, Any]:
        response = self._process.call("dispatch_request", timeout_s, request=request, **arguments)
        if "error_message" in response:
            raise EidaError(response["error_message"])
        return response

    def close(self, grace_s: float = _SHUTDOWN_TIMEOUT_S) -> bool:
        """End the process, and return whether it exited cleanly, in which case it has stopped the robot."""
        self._process.close(grace_s)
        return self._process.has_exited_gracefully
