"""Run resumable jobs concurrently, and retry those whose simulator fails."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple, Protocol

from eida.errors import EidaError, SimulatorError
from eida.jobs.simulator_pool import SimulatorPool

MAX_ATTEMPTS = 3
POLL_INTERVAL_S = 0.2
# Receives the completed fraction of a job, and raises `CancelledError` once the run is cancelled.
JobProgressCallback = Callable[[float], None]


class JobFailedError(EidaError):
    """At least one job raised `SimulatorError` in every attempt, and has no result."""


class JobContext(NamedTuple):
    """The resources that an executor provides to a job."""

    simulator_pool: SimulatorPool
    report_progress: JobProgressCallback


class Job(Protocol):
    """A unit of work that holds all its inputs, so that it can be pickled. It is complete once `file` exists."""

    @property
    def file(self) -> Path: ...

    def run(self, file: Path, context: JobContext, /) -> None:
        """Write `file` atomically, after any other outputs, which belong in the same directory."""


class Executor(Protocol):
    """Runs jobs in threads, in processes or on a cluster."""

    @property
    def worker_count(self) -> int:
        """The maximum number of concurrent jobs."""

    def run(self, job: Job, report_progress: JobProgressCallback) -> None:
        """Block until `job.file` exists on this machine.

        Re-raise the job's exception. Raise `SimulatorError` if the job's process or node is lost.
        """

    def close(self) -> None: ...


def run_jobs[AnyJob: Job](
    jobs: Sequence[AnyJob], executor: Executor, on_progress: Callable[[AnyJob, float], None] = lambda *_: None
) -> Generator[AnyJob]:
    """Run the jobs whose `file` does not exist, and yield each one as it completes.

    Only `SimulatorError` is retried. Any other exception, Ctrl-C or closing the generator cancels all jobs.

    Raises:
        JobFailedError: A job failed `MAX_ATTEMPTS` times. The other jobs complete first.
    """
    cancelled = threading.Event()

    def run_with_retries(job: AnyJob) -> SimulatorError | None:
        def report_progress(fraction: float) -> None:
            if cancelled.is_set():
                raise CancelledError
            on_progress(job, fraction)

        for _ in range(MAX_ATTEMPTS):
            report_progress(0.0)
            try:
                executor.run(job, report_progress)
            except SimulatorError as error:
                last_error = error
            else:
                return None
        return last_error

    failures: list[tuple[AnyJob, SimulatorError]] = []
    with ThreadPoolExecutor(executor.worker_count) as pool:
        try:
            futures = {pool.submit(run_with_retries, job): job for job in jobs if not job.file.exists()}
            for finished_count, future in enumerate(as_completed(futures), 1):
                if error := future.result():
                    failures.append((futures[future], error))
                    if len(failures) == finished_count == MAX_ATTEMPTS:
                        break  # No job has succeeded, so the simulator itself is broken.
                else:
                    yield futures[future]
        finally:
            cancelled.set()
    if failures:
        job, error = failures[0]
        raise JobFailedError(
            f"{job}: {error} It crashed {MAX_ATTEMPTS} times and has no result (failed jobs: {len(failures)}). "
            "Completed jobs are kept: run the same command again to resume."
        ) from error
