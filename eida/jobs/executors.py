"""The thread and process executors, and the factory that selects an executor."""

import multiprocessing
import os
import pickle
import signal
import traceback
from contextlib import closing
from multiprocessing.connection import Connection

from eida.errors import SimulatorError
from eida.jobs.runner import POLL_INTERVAL_S, Executor, Job, JobContext, JobProgressCallback
from eida.jobs.simulator_pool import SimulatorPool


def create_executor(
    worker_count: int | None = None, ray_address: str | None = None, *, use_processes: bool = False
) -> Executor:
    """Return a Ray executor if `ray_address` is given, and otherwise a local one. The caller closes it.

    Args:
        worker_count: The number of concurrent local jobs. None means one per available CPU.
        ray_address: The `HOST:PORT` of a cluster's head node, or `auto`.
        use_processes: Run local jobs in processes instead of threads.
    """
    if ray_address is None:
        return ProcessExecutor(worker_count) if use_processes else ThreadExecutor(worker_count)
    from eida.jobs.ray_executor import RayExecutor  # Ray is an optional dependency.

    return RayExecutor(ray_address)


class ThreadExecutor:
    """The `Executor` for jobs that mostly wait for a simulator. Jobs reuse each other's simulators."""

    def __init__(self, worker_count: int | None = None) -> None:
        self.worker_count = worker_count or os.process_cpu_count() or 1
        self._simulator_pool = SimulatorPool()

    def run(self, job: Job, report_progress: JobProgressCallback) -> None:
        job.run(job.file, JobContext(self._simulator_pool, report_progress))

    def close(self) -> None:
        self._simulator_pool.close()


class ProcessExecutor:
    """The `Executor` for CPU-bound jobs. Each runs in a new process, so its memory is released when it ends."""

    def __init__(self, worker_count: int | None = None) -> None:
        self.worker_count = worker_count or os.process_cpu_count() or 1

    def run(self, job: Job, report_progress: JobProgressCallback) -> None:
        context = multiprocessing.get_context("spawn")
        connection, child_connection = context.Pipe(duplex=False)
        process = context.Process(target=_run_in_child_process, args=(job, child_connection), daemon=True)
        with child_connection:
            process.start()
        message: float | Exception | None = 0.0
        try:
            while isinstance(message, float):
                report_progress(message)
                message = connection.recv() if connection.poll(POLL_INTERVAL_S) else message
        except EOFError:
            message = SimulatorError("its process was terminated, possibly because memory ran out.")
        finally:
            process.kill()
            process.join()
            connection.close()
        if message is not None:
            raise message

    def close(self) -> None:
        """Do nothing: no process outlives its job."""


def _run_in_child_process(job: Job, connection: Connection) -> None:
    """Send progress fractions, then None or the job's exception. SIGPIPE ends this process if the parent exits."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        with closing(SimulatorPool()) as simulator_pool:
            job.run(job.file, JobContext(simulator_pool, lambda fraction: connection.send(float(fraction))))
    except Exception as error:
        connection.send(_make_picklable(error))
    else:
        connection.send(None)


def _make_picklable(error: Exception) -> Exception:
    """Return a copy of `error` with its traceback as a note, or a `RuntimeError` if it cannot be pickled."""
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note("In the job's process:\n" + "".join(traceback.format_exception(error)))
    return copy
