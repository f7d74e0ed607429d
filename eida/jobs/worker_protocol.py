"""Remote calls with arrays between eida and a worker in a simulator's or ROS's own Python.

The worker runs this file by its path, so it may depend only on Python 3.8 and NumPy.
"""

from __future__ import annotations

import json
import os
import runpy
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

PROTOCOL_VERSION = 1
_CLOSE_TIMEOUT_S = 10.0


def send_message(connection: Connection, message: dict[str, Any]) -> None:
    """Send a dictionary of JSON values and arrays: one line of JSON, then the arrays' bytes."""
    arrays = {name: value for name, value in message.items() if isinstance(value, np.ndarray)}
    header = {
        "version": PROTOCOL_VERSION,
        "values": {name: value for name, value in message.items() if name not in arrays},
        "arrays": [(name, array.dtype.str, array.shape) for name, array in arrays.items()],
    }
    connection.send_bytes(
        b"".join([json.dumps(header).encode(), b"\n", *map(np.ndarray.tobytes, arrays.values())])
    )


def receive_message(connection: Connection) -> dict[str, Any]:
    line, _, payload = connection.recv_bytes().partition(b"\n")
    header = json.loads(line)
    if header["version"] != PROTOCOL_VERSION:
        raise ValueError(f"received protocol version {header['version']}, expected {PROTOCOL_VERSION}")
    message, offset = header["values"], 0
    for name, dtype, shape in header["arrays"]:
        array = np.ndarray(shape, dtype, payload, offset)
        message[name] = array.copy()
        offset += array.nbytes
    return message


def serve_requests(script: str, file_descriptor: str) -> None:
    """Dispatch requests to the methods of the `Worker` class in `script`, until the parent process exits.

    The worker's `close`, if it has one, runs on every exit path: parent exit, thread error or signal.
    """
    workers: list[Any] = []
    exit_lock = threading.Lock()

    def close_and_exit(status: int) -> None:
        # ROS 1's shutdown can block once its master is gone. Status 2 tells the parent that `close` did not finish.
        threading.Timer(_CLOSE_TIMEOUT_S, os._exit, [2]).start()
        with exit_lock:
            try:
                for worker in workers:
                    getattr(worker, "close", lambda: None)()
            finally:
                os._exit(status)  # A simulator's own shutdown can hang on its threads.

    def exit_with_parent() -> None:
        os.read(0, 1)  # Nothing is written to stdin, so this returns when the parent exits.
        close_and_exit(0)

    def exit_on_thread_error(failure: Any) -> None:
        traceback.print_exception(failure.exc_type, failure.exc_value, failure.exc_traceback)
        close_and_exit(1)

    def exit_on_signal(signal_number: int, _frame: Any) -> None:
        print(f"received {signal.Signals(signal_number).name}", file=sys.stderr, flush=True)
        # The interrupted thread may hold a lock that `close` needs.
        threading.Thread(target=close_and_exit, args=[1]).start()

    threading.excepthook = exit_on_thread_error
    threading.Thread(target=exit_with_parent, daemon=True).start()
    connection = Connection(int(file_descriptor))
    try:
        workers.append(runpy.run_path(script)["Worker"]())
        while True:
            arguments = receive_message(connection)
            reply = getattr(workers[0], arguments.pop("method"))(**arguments)
            if hasattr(workers[0], "close"):  # Reinstall after each call, as a library may replace them.
                for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    signal.signal(name, exit_on_signal)
            send_message(connection, reply or {})
    except Exception:
        traceback.print_exc()
    finally:
        close_and_exit(1)
