"""Evaluate a navigator over many worlds. Each trial is stored as it finishes, so that a rerun resumes."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eida.backends.trial_environment import TrialEnvironment
from eida.evaluation.safety_metrics import compute_rate_interval, measure_clearance, measure_person_clearance
from eida.geometry import Array
from eida.jobs.executors import ThreadExecutor
from eida.jobs.runner import JobContext, run_jobs
from eida.jobs.simulator_pool import SimulatorFactory
from eida.navigation.navigator import Navigator
from eida.navigation.sensor_model import SensorModel
from eida.navigation.trial import (
    REFERENCE_SPEED,
    Controller,
    TrialOutcome,
    compute_barn_score,
    compute_efficiency,
    compute_optimal_time_s,
    run_trial,
)
from eida.platforms import Platform
from eida.recordings.recording import POSE
from eida.storage.files import Settings, write_atomically, write_text
from eida.storage.weights import load_weights, save_weights
from eida.worlds.world import World

TRIALS_FILE, PATHS_FILE, OBSTACLES_FILE, BARN_FILE = (
    "trials.csv",
    "paths.parquet",
    "obstacles.parquet",
    "out.txt",
)
OUTPUT_FILES = TRIALS_FILE, PATHS_FILE, OBSTACLES_FILE, BARN_FILE
# The columns of `ObstacleLog.discs`.
_DISC_DTYPES = {
    "t": np.float32,
    "obstacle": np.int32,
    **dict.fromkeys(("x", "y", "radius"), np.float32),
    **dict.fromkeys(("is_person", "is_standing"), bool),
}
_EXTREME_METRICS = {
    "min_clearance_m": "min",
    "max_speed_near_obstacles": "max",
    "min_person_clearance_m": "min",
    "max_speed_near_people": "max",
    "min_standing_person_clearance_m": "min",
    "max_speed_near_standing_people": "max",
}


class _StoredTrial(Settings):
    world: str
    trial: int
    outcome: TrialOutcome
    time_s: float
    optimal_time_s: float
    score: float
    abort_reason: str | None = None
    is_at_fault: bool = True  # Earlier releases had only static obstacles.


@dataclass(frozen=True, eq=False)
class TrialJob:
    """One trial. Its noise depends only on `seed`, the world and `trial`, so it is the same for all navigators."""

    make_navigator: Callable[[], Navigator | Controller]
    environment_factory: SimulatorFactory[TrialEnvironment]
    platform: Platform
    world: World
    trial: int
    seed: int
    directory: Path
    sensor_model: SensorModel | None = None
    speed_cap: float | None = None

    def __str__(self) -> str:
        return f"World {self.world.name}, trial {self.trial}"

    @property
    def file(self) -> Path:
        return self.directory / f"{self.world.name}_{self.trial}.safetensors"

    def run(self, file: Path, context: JobContext) -> None:
        world, seed = self.world, zlib.crc32(f"{self.seed} {self.world.name} {self.trial}".encode())
        with context.simulator_pool.acquire_simulator(self.environment_factory) as environment:
            run = run_trial(
                self.make_navigator(),
                *environment,
                self.platform,
                world,
                seed,
                on_step=lambda: context.report_progress(0),
                sensor_model=self.sensor_model,
            )
        optimal_s = compute_optimal_time_s(world, self.platform)
        result = _StoredTrial(
            world=world.name,
            trial=self.trial,
            outcome=run.outcome,
            time_s=run.time_s,
            optimal_time_s=optimal_s,
            score=compute_barn_score(run.outcome == "success", run.time_s, optimal_s),
            abort_reason=run.abort_reason,
            is_at_fault=run.is_at_fault,
        )
        arrays = {"path": run.recording.table[["t", *POSE]].to_numpy(np.float32)}
        save_weights(file, result, arrays | (run.obstacle_log._asdict() if run.obstacle_log else {}))

    def has_failed(self) -> bool:
        return load_weights(self.file, _StoredTrial)[0].outcome != "success"


@dataclass(frozen=True)
class NavigationEvaluation:
    """The results of a navigator's trials over a set of worlds.

    Attributes:
        trials: One row per trial, with the columns `world`, `trial` (its index in the world), `outcome`
            (`success`, `collision` or `timeout`), `time_s`, `optimal_time_s`, `score` (BARN's, 0 to 0.5),
            `at_fault_collision`, `min_clearance_m`, `max_speed_near_obstacles` (m/s), `abort_reason`,
            `route_length_m`, `efficiency` (0 to 1), `min_person_clearance_m`, `max_speed_near_people`,
            `min_standing_person_clearance_m` and `max_speed_near_standing_people`. The last four count every moving
            obstacle as a person, and are NaN where they do not apply.
        paths: One row per command period, with the columns `world`, `trial`, `t` (s), the reference pose
            `x`, `y` (m) and `yaw` (rad) in the world frame, and `person_clearance_m`, the minimum since the
            previous row.
        obstacles: One row per moving obstacle that is present and command period, with the columns `world`,
            `trial`, `t`, `obstacle`, `x`, `y`, `radius`, `is_person` and `is_standing`.
    """

    trials: pd.DataFrame
    paths: pd.DataFrame
    obstacles: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["world", "trial", *_DISC_DTYPES])
    )

    @staticmethod
    def from_jobs(jobs: Sequence[TrialJob]) -> NavigationEvaluation:
        """Load the stored results of completed jobs.

        Args:
            jobs: The trials, in the order of the resulting rows. Each one's `file` must exist.

        Returns:
            The evaluation of those trials.
        """
        results, arrays = zip(*(load_weights(job.file, _StoredTrial) for job in jobs), strict=True)
        for stored in arrays:
            stored.setdefault("discs", np.empty((0, len(_DISC_DTYPES)), np.float32))
            stored.setdefault("clearances", np.full((len(stored["path"]), 2), np.nan, np.float32))
        trials = pd.DataFrame(
            [
                _build_row(job, result, stored["path"], stored["clearances"])
                for job, result, stored in zip(jobs, results, arrays, strict=True)
            ]
        )
        paths = _concatenate_rows(trials, [stored["path"] for stored in arrays], ["t", *POSE])
        paths["person_clearance_m"] = np.concatenate([stored["clearances"][:, 0] for stored in arrays])
        obstacles = _concatenate_rows(trials, [stored["discs"] for stored in arrays], list(_DISC_DTYPES))
        return NavigationEvaluation(
            trials, paths, obstacles.astype(_DISC_DTYPES)[["world", "trial", *_DISC_DTYPES]]
        )

    def compute_metrics(self) -> dict[str, float | int | None]:
        """Aggregate the trials.

        Returns:
            `trials`, the trial count; `success_rate`, `collision_rate`, `timeout_rate` and
            `at_fault_collision_rate`, each with the `_low` and `_high` bounds of a 90% confidence interval; the mean
            `score` and `efficiency`; `success_time_s`, the mean time of the successes; and the extremes over all
            trials of the clearances and of the speeds near obstacles and people, under their names in `trials`. A
            metric with no applicable trial is None.
        """
        outcomes = self.trials["outcome"]
        times = self.trials["time_s"][outcomes == "success"]
        rates: dict[str, float] = {}
        events = {name: outcomes == name for name in ("success", "collision", "timeout")}
        for name, occurred in (events | {"at_fault_collision": self.trials["at_fault_collision"]}).items():
            low, high = compute_rate_interval(occurred, self.trials["world"])
            rates |= {
                f"{name}_rate": float(occurred.mean()),
                f"{name}_rate_low": low,
                f"{name}_rate_high": high,
            }
        extremes = self.trials.agg(_EXTREME_METRICS)
        return {
            "trials": len(outcomes),
            **rates,
            "score": float(self.trials["score"].mean()),
            "success_time_s": float(times.mean()) if len(times) else None,
            "efficiency": float(self.trials["efficiency"].mean()),
            **{name: None if pd.isna(extremes[name]) else float(extremes[name]) for name in _EXTREME_METRICS},
        }

    def save(self, directory: Path) -> None:
        """Write `trials.csv`, `paths.parquet`, `obstacles.parquet` and, in the BARN challenge's format, `out.txt`.

        Args:
            directory: The output directory, which is created if necessary. Files of these names are replaced.
        """
        write_text(directory / TRIALS_FILE, self.trials.to_csv(index=False, float_format="%.4f"))
        for name, table in ((PATHS_FILE, self.paths), (OBSTACLES_FILE, self.obstacles)):
            with write_atomically(directory / name) as temporary_path:
                table.to_parquet(temporary_path, index=False)
        lines = [
            f"{row.world} {row.outcome == 'success':d} {row.outcome == 'collision':d} "
            f"{row.outcome == 'timeout':d} {row.time_s:.4f} {row.score:.4f}\n"
            for row in self.trials.itertuples()
        ]
        write_text(directory / BARN_FILE, "".join(lines))


def _build_row(job: TrialJob, result: _StoredTrial, path: Array, clearances: Array) -> dict[str, Any]:
    has_collided, route_length_m = result.outcome == "collision", result.optimal_time_s * REFERENCE_SPEED
    speed_limit = min(job.platform.commands.max_vx, job.speed_cap or np.inf)
    return {
        **result.model_dump(exclude={"abort_reason", "is_at_fault"}),
        "at_fault_collision": has_collided and result.is_at_fault,
        **measure_clearance(path, job.world, job.platform, has_collided, clearances[:, 0]),
        "abort_reason": result.abort_reason,
        "route_length_m": route_length_m,
        "efficiency": compute_efficiency(
            result.outcome == "success", result.time_s, route_length_m, speed_limit
        ),
        **measure_person_clearance(path, clearances),
    }


def _concatenate_rows(trials: pd.DataFrame, arrays: list[Array], columns: list[str]) -> pd.DataFrame:
    """Join one array per trial into a table, with each row's `world` and `trial` as further columns."""
    row_counts = [len(array) for array in arrays]
    return pd.DataFrame(np.concatenate(arrays), columns=columns).assign(
        **{key: trials[key].repeat(row_counts).array for key in ("world", "trial")}
    )


def evaluate_trials(
    make_navigator: Callable[[], Navigator | Controller],
    create_environment: Callable[[], TrialEnvironment],
    platform: Platform,
    worlds: Sequence[World],
    trial_count: int,
    seed: int,
    trial_directory: Path,
    worker_count: int | None,
    on_progress: Callable[[float, str], None] = lambda *_: None,
    sensor_model: SensorModel | None = None,
    speed_cap: float | None = None,
) -> NavigationEvaluation:
    """Run the trials that `trial_directory` does not contain yet. The result does not depend on `worker_count`.

    `speed_cap` is the navigator's own speed limit in m/s, if it has one. It affects only `efficiency`.
    """
    environment_factory = SimulatorFactory(create_environment)
    jobs = [
        TrialJob(
            make_navigator,
            environment_factory,
            platform,
            world,
            trial,
            seed,
            trial_directory,
            sensor_model,
            speed_cap,
        )
        for world in worlds
        for trial in range(trial_count)
    ]
    failure_flags = [job.has_failed() for job in jobs if job.file.exists()]
    with (
        closing(ThreadExecutor(worker_count)) as executor,
        closing(run_jobs(jobs, executor)) as completed_jobs,
    ):
        for job in completed_jobs:
            failure_flags.append(job.has_failed())
            on_progress(len(failure_flags), f"{len(failure_flags)} trials, {sum(failure_flags)} failed")
    return NavigationEvaluation.from_jobs(jobs)
