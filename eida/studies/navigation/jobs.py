"""Fit, train and evaluate every method of the navigation study, caching each distinct result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from eida.backends.trial_environment import TrialEnvironment
from eida.compute.devices import CPU
from eida.dynamics import fitted
from eida.errors import EidaError
from eida.evaluation.trials import NavigationEvaluation, TrialJob
from eida.evaluation.world_selection import hash_worlds
from eida.jobs.runner import Executor, Job, JobFailedError, run_jobs
from eida.jobs.simulator_pool import SimulatorFactory
from eida.navigation.classical import PLANNERS
from eida.navigation.navigator import Navigator
from eida.platforms import Platform
from eida.policy import policy_io
from eida.policy.policy import Policy
from eida.progress import ProgressCallback, bind_progress
from eida.recordings.recording import Recording
from eida.storage.files import hash_files, hash_settings
from eida.studies.navigation.learning_jobs import FitJob, TrainingJob
from eida.studies.navigation.methods import NavigationMethod
from eida.worlds.world import World


class StudyEntry(NamedTuple):
    """One policy or planner in one guidance mode: the smallest unit that enters a table."""

    method: NavigationMethod
    seed: int
    guided: bool

    def __str__(self) -> str:
        return f"{self.method.name}, seed {self.seed}, {'guided' if self.guided else 'unguided'}"


@dataclass(frozen=True)
class NavigationStudy:
    """Caches every fit, policy and trial in `cache_directory`, under a hash of all its inputs.

    A study with more seeds, worlds or methods therefore reuses them, and one with other settings does not.

    Attributes:
        recording, recording_hash: The data to fit, if any method needs a fit, and its content hash.
        environment_factory, environment_settings: The simulated robot, and the settings that identify it.
        seed: The first training seed, and the seed of the trials' noise.
        device: Where policies are trained. It affects only their random numbers, so it is in no hash.
        failures: The message of each stage's `JobFailedError`.
    """

    platform: Platform
    methods: Sequence[NavigationMethod]
    recording: Recording | None
    recording_hash: str | None
    worlds: Sequence[World]
    environment_factory: SimulatorFactory[TrialEnvironment]
    environment_settings: Mapping[str, Any]
    seed: int
    cache_directory: Path
    device: torch.device = CPU
    failures: list[str] = field(default_factory=list)

    def list_entries(self) -> list[StudyEntry]:
        return [
            StudyEntry(method, seed, guided)
            for method, seed in self._list_training_runs()
            for guided in method.guidance_modes
        ]

    def run(
        self,
        learning_executor: Executor,
        trial_executor: Executor,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        """Run all pending jobs. A job that keeps crashing blocks only its dependents, and is reported at the end."""
        fits = {
            file: FitJob(self.recording, self.platform, method.fit_recipe, seed, file)
            for method, seed in self._list_training_runs()
            if self.recording and method.fit_recipe and (file := self._get_fit_path(method, seed))
        }
        self._run_stage("Fitting", list(fits.values()), learning_executor, on_progress)
        trainings = [
            TrainingJob(self._load_model(method, seed), self.platform, method.recipe, seed, file, self.device)
            for method, seed in self._list_training_runs()
            if method.recipe and (file := self.get_policy_path(method, seed))
        ]
        self._run_stage("Training", trainings, learning_executor, on_progress)
        self._run_stage(
            "Evaluating",
            [job for entry in self.list_entries() for job in self._build_trial_jobs(entry)],
            trial_executor,
            on_progress,
        )
        if self.failures:
            raise EidaError(self.failures[0])

    def load_evaluations(self) -> dict[StudyEntry, NavigationEvaluation]:
        """Load the evaluation of each entry whose trials are all complete."""
        trials = {entry: self._build_trial_jobs(entry) for entry in self.list_entries()}
        return {
            entry: NavigationEvaluation.from_jobs(jobs)
            for entry, jobs in trials.items()
            if jobs and all(job.file.exists() for job in jobs)
        }

    def get_policy_path(self, method: NavigationMethod, seed: int) -> Path | None:
        """Return the policy's path, which may not exist yet; None for a planner, or while its fit is pending."""
        fit_path = self._get_fit_path(method, seed)
        if not method.recipe or (fit_path and not fit_path.exists()):
            return None
        inputs = [hash_files(fit_path) if fit_path else None, method.recipe.model_dump()]
        return self._get_cache_entry("policies", method.name, seed, inputs) / policy_io.FILE_NAME

    def _list_training_runs(self) -> list[tuple[NavigationMethod, int]]:
        """Return `(method, seed)` pairs ordered by seed, so that an interrupted study covers the most methods."""
        max_seed_count = max(method.seed_count for method in self.methods)
        return [
            (method, self.seed + seed_offset)
            for seed_offset in range(max_seed_count)
            for method in self.methods
            if seed_offset < method.seed_count
        ]

    def _get_fit_path(self, method: NavigationMethod, seed: int) -> Path | None:
        if not method.fit_recipe:
            return None
        return self._get_cache_entry("fits", method.fit_recipe, seed, self.recording_hash) / fitted.FILE_NAME

    def _load_model(self, method: NavigationMethod, seed: int) -> fitted.FittedModel | None:
        file = self._get_fit_path(method, seed)
        return fitted.load_model(file.parent) if file else None

    def _build_trial_jobs(self, entry: StudyEntry) -> list[TrialJob]:
        """Return the entry's trials; none until its policy is trained."""
        method, seed, guided = entry
        make_navigator: Callable[[], Navigator]
        if not method.recipe:
            make_navigator, navigator_id = partial(PLANNERS[method.name], self.platform), method.name
        elif (file := self.get_policy_path(method, seed)) and file.exists():
            make_navigator, navigator_id = (
                partial(Policy.load(file.parent).navigator, guided),
                hash_files(file),
            )
        else:
            return []
        name = f"{method.name}-{'guided' if guided else 'unguided'}"
        directory = self._get_cache_entry(
            "trials", name, seed, [navigator_id, self.environment_settings, self.seed]
        )
        return [
            TrialJob(
                make_navigator,
                self.environment_factory,
                self.platform,
                world,
                trial,
                self.seed,
                directory / hash_worlds([world]),
            )
            for world in self.worlds
            for trial in range(method.trial_count)
        ]

    def _get_cache_entry(self, kind: str, name: str, seed: int, inputs: Any) -> Path:
        key = hash_settings([self.platform.model_dump(exclude_defaults=True), inputs])
        return self.cache_directory / kind / f"{name}-seed{seed}-{key}"

    def _run_stage(
        self, stage: str, jobs: Sequence[Job], executor: Executor, on_progress: ProgressCallback | None
    ) -> None:
        report_progress = bind_progress(on_progress, stage, len(jobs))
        completed_count = sum(job.file.exists() for job in jobs)
        running_fractions: dict[Job, float] = {}

        def report_job_progress(job: Job, fraction: float) -> None:
            running_fractions[job] = fraction
            # Copied to a list, as other threads modify the dictionary.
            completed = completed_count + sum(list(running_fractions.values()))
            report_progress(completed, f"{completed_count:,} of {len(jobs):,} jobs complete")

        try:
            with closing(run_jobs(jobs, executor, report_job_progress)) as completed_jobs:
                for job in completed_jobs:
                    completed_count += 1
                    report_job_progress(job, 0.0)
                    del running_fractions[job]
        except JobFailedError as error:
            self.failures.append(str(error))
