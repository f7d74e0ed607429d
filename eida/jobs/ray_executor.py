"""An `Executor` on a Ray cluster. The nodes need eida installed, but no shared file system."""

import logging
import os
import socket
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from eida import __version__
from eida.errors import EidaError, SimulatorError
from eida.jobs.runner import POLL_INTERVAL_S, Job, JobContext, JobProgressCallback
from eida.jobs.simulator_pool import SimulatorPool
from eida.storage.files import write_atomically

try:
    import ray
except ImportError as error:
    raise EidaError(
        '`ray_address` needs Ray on this machine and on every node: pip install "eida[ray]".'
    ) from error

_CONNECT_TIMEOUT_S = 5
# Ray reuses a worker process for many jobs, and a simulator exits with the process that started it.
_NODE_SIMULATOR_POOL = SimulatorPool()


class RayExecutor:
    """Runs one job on each CPU that the cluster has at connection time."""

    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            if address != "auto":  # Ray itself would retry for minutes.
                head = urlsplit(address if "//" in address else f"//{address}")
                socket.create_connection((head.hostname, head.port or 0), _CONNECT_TIMEOUT_S).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError) as error:
            raise EidaError(
                f"`ray_address` {address}: cannot connect to a Ray cluster ({error}). "
                "Give the HOST:PORT that `ray start --head` printed."
            ) from error
        self.worker_count = max(int(ray.cluster_resources().get("CPU", 0)), 1)
        self._run_on_node = ray.remote(num_cpus=1, max_retries=0)(_run_on_node)

    def run(self, job: Job, report_progress: JobProgressCallback) -> None:
        task = self._run_on_node.remote(job, __version__)
        try:
            while not ray.wait([task], timeout=POLL_INTERVAL_S)[0]:
                report_progress(0)
            files = ray.get(task)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error  # Ray's wrapper carries the node's traceback.
        except ray.exceptions.RayError as error:
            raise SimulatorError(f"its Ray worker or node was lost ({type(error).__name__}).") from error
        except BaseException:
            ray.cancel(task, force=True)
            raise
        for name in sorted(files, key=lambda name: name == job.file.name):
            with write_atomically(job.file.with_name(name)) as temporary_path:
                temporary_path.write_bytes(files[name])

    def close(self) -> None:
        ray.shutdown()


def _run_on_node(job: Job, driver_version: str) -> dict[str, bytes]:
    """Run `job` in a temporary directory, and return the contents of its output files by name."""
    if driver_version != __version__:
        raise EidaError(
            f"A Ray node has eida {__version__}, but this machine has {driver_version}. Install one version on both."
        )
    with tempfile.TemporaryDirectory() as directory:
        job.run(Path(directory, job.file.name), JobContext(_NODE_SIMULATOR_POOL, lambda _: None))
        return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}
