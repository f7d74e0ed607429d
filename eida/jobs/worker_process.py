"""The client side of a worker process that runs in a simulator's or ROS's own Python."""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from eida.errors import SimulatorError
from eida.jobs import worker_protocol

# The working directory is removed from `sys.path`, so that a user's files cannot shadow the simulator's modules.
_BOOTSTRAP = (
    "import sys; sys.path.pop(0); import runpy; runpy.run_path(sys.argv[1])['serve_requests'](*sys.argv[2:])"
)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


class WorkerProcess:
    """Runs the `Worker` class of `script`. Its methods take and return dictionaries of JSON values and arrays.

    The process never outlives this one. If it raises, dies or hangs, `call` raises `SimulatorError`.
    """

    def __init__(self, name: str, python: Path, script: Path, environment: Mapping[str, str]) -> None:
        self._name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, child_connection = Pipe()
        with child_connection:
            self._process = subprocess.Popen(
                [python, "-c", _BOOTSTRAP, worker_protocol.__file__, script, str(child_connection.fileno())],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[child_connection.fileno()],
                process_group=0,  # Ctrl-C reaches only eida, which can then still send a zero command.
            )

    def call(self, method: str, timeout_s: float = 120.0, **arguments: Any) -> dict[str, Any]:
        """Call the worker's `method` with `arguments`, and return its reply."""
        try:
            worker_protocol.send_message(self._connection, {"method": method, **arguments})
            if self._connection.poll(timeout_s):
                return worker_protocol.receive_message(self._connection)
            cause = f"did not reply to `{method}` within {timeout_s:g} s"
        except EOFError, OSError:
            cause = "stopped"
        raise SimulatorError(f"{self._name} {cause} ({self._read_last_log_line()}).")

    def close(self, grace_s: float = 0.0) -> None:
        """Terminate the process, after waiting up to `grace_s` for the worker's own `close`."""
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=grace_s)  # Closing its stdin requests the exit.
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()

    @property
    def has_exited_gracefully(self) -> bool:
        """Whether the process has exited without being killed by a signal, so that the worker's `close` has run."""
        return self._process.poll() in (0, 1)

    def _read_last_log_line(self) -> str:
        self._log.seek(0)
        lines = _COLOUR_CODE.sub("", self._log.read().decode(errors="replace")).strip().splitlines()
        return lines[-1][:300] if lines else "its log is empty"
