"""Compare calibration methods over many sessions, on the same hidden interfaces and noise."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from eida.calibration.loop import run_sessions
from eida.calibration.methods import METHODS
from eida.calibration.probes.probe_set import build_probe_set
from eida.calibration.session import Session
from eida.jobs.runner import Executor, JobContext, run_jobs
from eida.jobs.simulator_pool import SimulatorFactory
from eida.platforms import Platform
from eida.robots.interface import VelocityInterfaceWrapper, sample_interface
from eida.robots.model import ModelRobot
from eida.robots.robot import Robot
from eida.storage.files import write_atomically
from eida.studies.calibration.config import SessionBatch, StudyConfig
from eida.studies.calibration.curves import compute_session_curve
from eida.studies.calibration.steady_state_map import SteadyStateMap, measure_steady_state_map

# Creates a number of robots, without a velocity interface, on a terrain.
RobotBatchFactory = Callable[[int, str], Robot]


@dataclass(frozen=True)
class CalibrationStudy:
    """Stores each batch's curves in `checkpoint_directory` as it finishes, so that a rerun skips it.

    Attributes:
        robot_factory: None for the model robot, whose true response is known.
    """

    platform: Platform
    config: StudyConfig
    robot_factory: RobotBatchFactory | None
    seed: int
    checkpoint_directory: Path

    def run(self, executor: Executor, on_progress: Callable[[float, str], None]) -> None:
        """Run the unfinished jobs. `on_progress` receives the completed part of `config.robot_time_s`."""

        @cache
        def get_factory(robot_count: int, terrain: str) -> SimulatorFactory[Robot] | None:
            return self.robot_factory and SimulatorFactory(partial(self.robot_factory, robot_count, terrain))

        def report_map_progress(job: _MapJob, fraction: float) -> None:
            on_progress(0, f"measuring the gait, {job.file.stem.rpartition('_')[2]}: {fraction:.0%}")

        # In reverse order, so that the simulator left open is the one that the first batch needs.
        map_jobs = {
            terrain: _MapJob(
                self.platform,
                self.config.map_interfaces,
                factory,
                self.seed,
                self.get_steady_state_map_path(terrain),
            )
            for terrain in self.config.terrains[::-1]
            if (factory := get_factory(self.config.batch_size, terrain))
        }
        list(run_jobs(list(map_jobs.values()), executor, report_map_progress))
        gait_maps = {
            terrain: SteadyStateMap(pd.read_csv(job.file), build_probe_set(self.platform))
            for terrain, job in map_jobs.items()
        }
        jobs = [
            _BatchJob(
                self.platform,
                batch,
                get_factory(len(batch.session_indices), batch.terrain),
                gait_maps.get(batch.terrain),
                self.seed,
                self._get_batch_path(batch),
            )
            for batch in self.config.build_batches()
        ]
        done_s = {job: job.batch.robot_time_s if job.file.exists() else 0.0 for job in jobs}

        def report_batch_progress(job: _BatchJob, fraction: float) -> None:
            done_s[job] = fraction * job.batch.robot_time_s
            on_progress(sum(done_s.values()), f"{job.batch.method}, {job.batch.terrain}")

        with closing(run_jobs(jobs, executor, report_batch_progress)) as finished_jobs:
            for job in finished_jobs:
                report_batch_progress(job, 1)

    def load_curves(self) -> pd.DataFrame | None:
        """Return the curves of all finished batches, or None if there are none."""
        tables = [
            pd.read_parquet(path)
            for path in map(self._get_batch_path, self.config.build_batches())
            if path.exists()
        ]
        return pd.concat(tables, ignore_index=True) if tables else None

    def get_steady_state_map_path(self, terrain: str) -> Path:
        return self.checkpoint_directory / f"steady_map_{terrain}.csv"

    def _get_batch_path(self, batch: SessionBatch) -> Path:
        return self.checkpoint_directory / f"{batch}.parquet"


@dataclass(frozen=True)
class _MapJob:
    platform: Platform
    interface_count: int
    simulator_factory: SimulatorFactory[Robot]
    seed: int
    file: Path

    def __str__(self) -> str:
        return self.file.stem

    def run(self, file: Path, context: JobContext) -> None:
        with context.simulator_pool.acquire_simulator(self.simulator_factory) as robot:
            table = measure_steady_state_map(
                robot, self.platform, self.interface_count, self.seed, context.report_progress
            )
        with write_atomically(file) as temporary_path:
            table.to_csv(temporary_path, index=False, float_format="%.4f")


@dataclass(frozen=True, eq=False)
class _BatchJob:
    platform: Platform
    batch: SessionBatch
    simulator_factory: SimulatorFactory[Robot] | None
    gait_map: SteadyStateMap | None
    seed: int
    file: Path

    def __str__(self) -> str:
        return str(self.batch)

    def run(self, file: Path, context: JobContext) -> None:
        batch = self.batch
        interfaces, sessions = [], []
        for index in batch.session_indices:
            interface_rng, session_rng = np.random.default_rng([self.seed, index]).spawn(2)
            interfaces.append(sample_interface(self.platform, interface_rng))
            sessions.append(
                Session(self.platform, METHODS[batch.method], session_rng, batch.duration_s, obey_stop=False)
            )
        noise_seed = int(np.random.default_rng([self.seed, batch.session_indices[0], 1]).integers(2**31))
        with ExitStack() as stack:
            robot: Robot
            if self.simulator_factory is None:
                robot = ModelRobot(self.platform, interfaces, brake=True)
            else:
                body = stack.enter_context(context.simulator_pool.acquire_simulator(self.simulator_factory))
                robot = VelocityInterfaceWrapper(body, interfaces, brake=True)
            for readings, _ in stack.enter_context(closing(run_sessions(robot, sessions, noise_seed))):
                context.report_progress(min(readings.time_s / batch.duration_s, 1))
        curves = [
            compute_session_curve(session, interface, build_probe_set(self.platform), self.gait_map).assign(
                session=index
            )
            for index, session, interface in zip(batch.session_indices, sessions, interfaces, strict=True)
        ]
        table = pd.concat(curves).assign(method=batch.method, terrain=batch.terrain, seconds=batch.duration_s)
        with write_atomically(file) as temporary_path:
            table.to_parquet(temporary_path)
