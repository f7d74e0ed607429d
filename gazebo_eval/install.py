"""Gazebo in an environment of its own, installed from conda-forge on first use. No conda is needed."""

import logging
import os
import shutil
import socket
import sys
import uuid
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from eida.errors import EidaError
from eida.robots.conda_forge import install_from_conda_forge

logger = logging.getLogger(__name__)

PACKAGES = (
    "python=3.11",
    "gz-sim=10",
    "gz-math-python",
    "gz-transport-python",
    "gz-msgs-python",
    "numpy",
    "mesa-llvmpipe",
    "gperftools",
    "sqlite>=3.45",  # The solver may otherwise pick an old one, whose library replaces the one GDAL needs.
)


def ensure_gazebo_installed() -> Path:
    """Return Gazebo's installation prefix, after installing it if necessary."""
    if sys.platform != "linux":
        raise EidaError("Gazebo needs Linux (on Windows, WSL 2). Here, use --robot model.")
    cache = user_cache_path("eida", ensure_exists=True)
    prefix = cache / "gazebo-10"
    marker, requested_packages = prefix / ".complete", "\n".join(PACKAGES)
    with FileLock(cache / "gazebo.lock"):
        if not marker.exists() or marker.read_text() != requested_packages:
            logger.warning("Installing Gazebo once, into %s: 0.8 GB to download, 3.2 GB on disk.", prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            install_from_conda_forge("Gazebo", PACKAGES, prefix)
            marker.write_text(requested_packages)
    return prefix


def build_gazebo_environment(prefix: Path) -> dict[str, str]:
    """Return the environment variables of one Gazebo process: isolated, on loopback, with software rendering.

    Nothing else is inherited, as a sourced ROS workspace would add its own Gazebo and Python.
    """
    message_port, service_port = _find_free_udp_ports()
    return {
        "HOME": str(prefix.parent),
        "PATH": f"{prefix / 'bin'}:{os.defpath}",
        "PYTHONNOUSERSITE": "1",
        "OPENBLAS_NUM_THREADS": "1",
        # Gazebo allocates so much in each step that a faster allocator makes it a seventh faster.
        "LD_PRELOAD": str(prefix / "lib/libtcmalloc_minimal.so"),
        "GZ_IP": "127.0.0.1",
        "GZ_PARTITION": uuid.uuid4().hex,
        # Instances that discover each other connect even across partitions, and retry a closed one indefinitely.
        "GZ_DISCOVERY_MSG_PORT": str(message_port),
        "GZ_DISCOVERY_SRV_PORT": str(service_port),
        "OGRE2_RESOURCE_PATH": str(prefix / "lib/OGRE-Next"),
        "EGL_PLATFORM": "surfaceless",
        "LIBGL_ALWAYS_SOFTWARE": "1",
        "__EGL_VENDOR_LIBRARY_DIRS": str(prefix / "share/glvnd/egl_vendor.d"),
    }


def _find_free_udp_ports() -> tuple[int, int]:
    with socket.socket(type=socket.SOCK_DGRAM) as first, socket.socket(type=socket.SOCK_DGRAM) as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        return first.getsockname()[1], second.getsockname()[1]
