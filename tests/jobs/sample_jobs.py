"""Jobs that fail on purpose. As a script, it runs them on Ray: `sample_jobs.py --ray ADDRESS`."""

import json
import os
import sys
import traceback
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from eida.errors import SimulatorError
from eida.jobs.executors import create_executor
from eida.jobs.runner import run_jobs


@dataclass(frozen=True)
class FailingJob:
    """Fails in its first `failure_count` attempts: raises `error_type`, or without one, exits its process."""

    file: Path
    failure_count: int
    error_type: type[Exception] | None = None

    @property
    def attempt_count(self):
        attempts_path = self.file.with_suffix(".attempts")
        return attempts_path.stat().st_size if attempts_path.exists() else 0

    def run(self, file, context):
        with self.file.with_suffix(".attempts").open("a") as attempts:
            attempts.write("x")
        if self.attempt_count <= self.failure_count:
            self.fail_attempt()
        file.touch()

    def fail_attempt(self):
        if self.error_type is None:
            os._exit(9)
        raise self.error_type("The attempt failed.")


def run_sample_jobs(executor, directory):
    """Return what `run_jobs` does with a transient `SimulatorError` and with a programming error."""
    transient = FailingJob(directory / "transient", 2, SimulatorError)
    defective = FailingJob(directory / "defective", 2, ZeroDivisionError)
    outcome = {"is_transient_completed": list(run_jobs([transient], executor)) == [transient]}
    try:
        list(run_jobs([defective], executor))
    except Exception as error:
        outcome |= {"error": repr(error), "traceback": "".join(traceback.format_exception(error))}
    return outcome | {"attempt_counts": [transient.attempt_count, defective.attempt_count]}


if __name__ == "__main__":
    with closing(create_executor(ray_address=sys.argv[2])) as ray_executor:
        print(json.dumps(run_sample_jobs(ray_executor, Path.cwd())))
