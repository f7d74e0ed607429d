import json
import os
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from eida.errors import SimulatorError
from eida.jobs.executors import ProcessExecutor, ThreadExecutor, create_executor
from eida.jobs.runner import JobFailedError, run_jobs
from tests.jobs import sample_jobs
from tests.jobs.ray_cluster import run_on_ray_cluster
from tests.jobs.sample_jobs import FailingJob


@dataclass(frozen=True)
class SlowJob:
    file: Path

    def run(self, file, context):
        for _ in range(3000):
            context.report_progress(0.5)
            time.sleep(0.01)
        file.touch()


class UnpicklableError(Exception):
    def __reduce__(self):
        raise TypeError("cannot be pickled")


@pytest.mark.parametrize("executor_name", ["thread", "process", "ray"])
def test_only_simulator_errors_are_retried_and_others_keep_type_and_traceback(tmp_path, executor_name):
    if executor_name == "ray":
        output = run_on_ray_cluster([[sys.executable, sample_jobs.__file__]], tmp_path)
        outcome = json.loads(output.splitlines()[-1])
    else:
        with closing(create_executor(1, use_processes=executor_name == "process")) as executor:
            outcome = sample_jobs.run_sample_jobs(executor, tmp_path)
    assert outcome["is_transient_completed"]
    assert outcome["attempt_counts"] == [3, 1]
    assert outcome["error"] == "ZeroDivisionError('The attempt failed.')"
    assert "in fail_attempt" in outcome["traceback"]


def test_job_whose_process_dies_is_retried_and_then_reported(tmp_path):
    permanent, transient = FailingJob(tmp_path / "a", 99), FailingJob(tmp_path / "b", 1)
    with pytest.raises(JobFailedError, match=r"process was terminated.*crashed 3 times"):
        list(run_jobs([permanent, transient], ProcessExecutor(2)))
    assert (permanent.file.exists(), transient.file.exists()) == (False, True)
    assert (permanent.attempt_count, transient.attempt_count) == (3, 2)


def test_unpicklable_exception_is_raised_with_its_name_and_traceback(tmp_path):
    job = FailingJob(tmp_path / "a", 1, UnpicklableError)
    with pytest.raises(RuntimeError, match=r"(?s)UnpicklableError: The attempt failed.*in fail_attempt"):
        list(run_jobs([job], ProcessExecutor(1)))


def test_exception_cancels_running_jobs(tmp_path):
    slow = SlowJob(tmp_path / "slow")
    with pytest.raises(KeyError):
        list(run_jobs([slow, FailingJob(tmp_path / "a", 1, KeyError)], ThreadExecutor(2)))
    assert not slow.file.exists()


def test_completed_jobs_are_skipped(tmp_path):
    completed, pending = FailingJob(tmp_path / "a", 0), FailingJob(tmp_path / "b", 0)
    completed.file.touch()
    assert list(run_jobs([completed, pending], ThreadExecutor(1))) == [pending]
    assert completed.attempt_count == 0


def test_run_is_abandoned_if_the_first_three_jobs_all_fail(tmp_path):
    failing = [FailingJob(tmp_path / name, 99, SimulatorError) for name in "abc"]
    slow = SlowJob(tmp_path / "slow")
    with pytest.raises(JobFailedError, match="failed jobs: 3"):
        list(run_jobs([*failing, slow], ThreadExecutor(1)))
    assert not slow.file.exists()


def test_default_worker_count_is_the_available_cpu_count(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 7)
    assert create_executor().worker_count == create_executor(use_processes=True).worker_count == 7
    assert create_executor(2).worker_count == 2
