"""Record a simulated robot under excitation and, if there is a policy, while it drives through generated worlds."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eida.backends.trial_environment import TrialEnvironment
from eida.dynamics.windows import FAMILY_WEIGHTS
from eida.errors import EidaError
from eida.jobs.executors import ThreadExecutor
from eida.jobs.runner import JobContext, run_jobs
from eida.jobs.simulator_pool import SimulatorFactory
from eida.navigation.excitation import ExcitationNavigator
from eida.navigation.navigator import Navigator
from eida.navigation.trial import run_trial
from eida.platforms import Platform
from eida.recordings.recording import Recording
from eida.recordings.tables import read_table
from eida.worlds.generate import WorldPurpose, generate_world
from eida.worlds.world import World

RUN_DURATION_S = 15.0
_MAX_JOB_DURATION_S = 60.0
_EMPTY_WORLD = World("open", np.empty((0, 2)), radius=0.1, start=np.zeros(3), goal=np.array([1e6, 0]))


@dataclass(frozen=True, eq=False)
class _CollectionJob:
    """Up to a minute of one family's runs. Without `make_navigator`, they are excitation in an empty world."""

    make_navigator: Callable[[], Navigator] | None
    environment_factory: SimulatorFactory[TrialEnvironment]
    platform: Platform
    family: str
    duration_s: float
    seed: tuple[int, ...]
    file: Path

    def __str__(self) -> str:
        return self.file.stem

    def run(self, file: Path, context: JobContext) -> None:
        platform, rng = self.platform, np.random.default_rng(self.seed)
        runs: list[Recording] = []
        while (remaining_s := self.duration_s - sum(run.duration_s for run in runs)) > platform.period_s:
            seed = int(rng.integers(2**31))
            navigator = self.make_navigator() if self.make_navigator else ExcitationNavigator(platform, seed)
            world = (
                generate_world(platform, WorldPurpose.RECORDING, seed)
                if self.make_navigator
                else _EMPTY_WORLD
            )
            with context.simulator_pool.acquire_simulator(self.environment_factory) as (robot, scene):
                time_limit_s = min(RUN_DURATION_S, remaining_s)
                trial = run_trial(
                    navigator,
                    robot,
                    scene,
                    platform,
                    world,
                    seed,
                    time_limit_s,
                    lambda: context.report_progress(0),
                )
            if len(trial.recording.table) == 1:
                raise EidaError(
                    f"{platform.name} collides with a wall at its start pose. Worlds are scaled by "
                    f"planner.inscribed_radius = {platform.planner.inscribed_radius:g}, which is too small for the "
                    "footprint. Increase it in the platform file."
                )
            table = trial.recording.table.assign(group=f"{self}-{len(runs)}", family=self.family)
            # Contact forces affect the step that ends in a collision.
            table.loc[table.index[-1], "flagged"] |= trial.outcome == "collision"
            runs.append(Recording(table[table["t"] <= remaining_s + platform.period_s / 2]))
        Recording.concatenate_recordings(runs).save(file)


def collect_simulated_recording(
    make_navigator: Callable[[], Navigator] | None,
    create_environment: Callable[[], TrialEnvironment],
    platform: Platform,
    duration_s: float,
    seed: int,
    checkpoint_directory: Path,
    worker_count: int | None,
    on_progress: Callable[[float, str], None] = lambda *_: None,
) -> Recording:
    """Record about `duration_s`, split between the families by `FAMILY_WEIGHTS`. Each run is a group.

    A rerun skips the jobs stored in `checkpoint_directory`. `on_progress` receives the recorded time.
    """
    fractions = FAMILY_WEIGHTS if make_navigator else {"excitation": 1.0}
    factory, jobs = SimulatorFactory(create_environment), []
    for family_index, (family, fraction) in enumerate(fractions.items()):
        job_count = math.ceil(fraction * duration_s / _MAX_JOB_DURATION_S)
        jobs += [
            _CollectionJob(
                make_navigator if family == "policy" else None,
                factory,
                platform,
                family,
                fraction * duration_s / job_count,
                (seed, family_index, index),
                checkpoint_directory / f"{family}-{index}.parquet",
            )
            for index in range(job_count)
        ]
    recorded_s = duration_s - sum(job.duration_s for job in jobs if not job.file.exists())
    with (
        closing(ThreadExecutor(worker_count)) as executor,
        closing(run_jobs(jobs, executor)) as finished_jobs,
    ):
        for job in finished_jobs:
            recorded_s += job.duration_s
            on_progress(recorded_s, f"{recorded_s / 60:.1f} min")
    return Recording.concatenate_recordings([read_table(job.file) for job in jobs])
