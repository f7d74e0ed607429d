"""An isolated ROS system on loopback: its environment, its master if it needs one, and peers."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from eida.jobs.worker_process import WorkerProcess
from tests.ros.installs import ensure_ros_installed

# The first `eida drive` compiles its kernels, which takes minutes on a busy machine.
TIMEOUT_S = 300


def wait_until(condition, description="the condition"):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, (
            f"timed out waiting for {description() if callable(description) else description}"
        )
        time.sleep(0.02)


class RosNetwork(ExitStack):
    """Every process that it starts is terminated on exit.

    Attributes:
        environment: The environment of a shell in which this ROS is sourced.
    """

    def __init__(self, version):
        super().__init__()
        self.version, self.python = version, ensure_ros_installed(version)
        self.eida_executable = Path(sys.executable).with_name("eida")
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        ros_prefixes = ("ROS_", "RMW_", "CYCLONEDDS", "FASTRTPS", "FASTDDS", "AMENT_")
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(ros_prefixes)
        }
        self.environment |= {
            "ROS_VERSION": str(version),
            "EIDA_ROS_PYTHON": str(self.python),
            "ROS_HOME": str(self.home),
        }
        self.environment |= self._reserve_domain() if version == 2 else self._start_master()

    def start_peer(self, name, sim_time=None):
        """Start a node of `peer.py`. On ROS 1, `sim_time` sets `/use_sim_time`."""
        process = WorkerProcess(name, self.python, Path(__file__).with_name("peer.py"), self.environment)
        self.callback(process.close, 5)
        process.call("start_node", name=name, sim_time=sim_time)
        return process

    def start_process(self, *arguments, cwd=None, stdin=subprocess.DEVNULL, **extra_environment):
        """Start a program in this network's environment."""
        process = CapturedProcess(arguments, cwd or self.home, self.environment | extra_environment, stdin)
        self.callback(process.terminate_process)
        return process

    def start_eida(self, *arguments, **options):
        return self.start_process(self.eida_executable, *arguments, **options)

    def _reserve_domain(self):
        for domain in range(60, 100):
            lock = FileLock(user_cache_path("eida") / f"test-ros-domain-{domain}.lock", timeout=0)
            try:
                self.enter_context(lock)
            except Timeout:
                continue
            return {"ROS_DOMAIN_ID": str(domain), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
        raise RuntimeError("every test domain is in use")

    def _start_master(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        root = self.python.parents[1] / "debian"
        extra_environment = {"ROS_MASTER_URI": f"http://127.0.0.1:{port}", "ROS_IP": "127.0.0.1"}
        extra_environment |= {"ROS_ETC_DIR": str(root / "etc/ros"), "ROS_ROOT": str(root / "usr/share/ros")}
        master = self.start_process(
            self.python, root / "usr/bin/rosmaster", "--core", "-p", port, **extra_environment
        )

        def is_master_online():
            assert master.process.poll() is None, master.output
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_master_online, "the master")
        return extra_environment


class CapturedProcess:
    """A subprocess whose stdout and stderr accumulate in `output`."""

    def __init__(self, arguments, cwd, environment, stdin):
        self.output, self.cwd = "", cwd
        self.process = subprocess.Popen(
            list(map(str, arguments)),
            cwd=cwd,
            env=environment,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    def wait_for_output(self, text, count=1):
        wait_until(
            lambda: self.output.count(text) >= count or not self._reader.is_alive(), lambda: self.output
        )
        assert self.output.count(text) >= count, self.output

    def wait_for_exit(self, timeout_s=2 * TIMEOUT_S):
        """Return the exit status."""
        self.process.wait(timeout_s)
        self._reader.join()
        return self.process.returncode

    def terminate_process(self):
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()

    def _read_output(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line
