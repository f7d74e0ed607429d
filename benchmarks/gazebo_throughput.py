"""Simulated seconds per wall-clock second: eida's evaluation, against one Gazebo on BARN's own files."""

import os
import re
import tempfile
import time
from functools import partial
from importlib.resources import files
from pathlib import Path

import jinja2

from eida import RobotConfig
from eida.backends.factory import create_trial_environment
from eida.evaluation.trials import evaluate_trials
from eida.jobs.worker_process import WorkerProcess
from eida.workflows.navigator_factory import load_policy
from eida.worlds.barn import START_POSE, fetch_barn_files, load_barn_world
from gazebo_eval.install import build_gazebo_environment, ensure_gazebo_installed

WORLD_INDICES = (0, 75, 150, 225)
TRIAL_COUNT = 5
BASELINE_DURATION_S = 5


def measure_baseline_rate() -> float:
    """Measure physics alone with the Jackal rolling: no sensors, navigator or throttling, and excluding loading."""
    template = jinja2.Template(files("gazebo_eval").joinpath("world.sdf.jinja").read_text())
    jackal = re.search(
        r'<model name="jackal">.*</model>', template.render(pose=START_POSE, colliders=[]), re.DOTALL
    )[0]
    physics = '<plugin filename="gz-sim-physics-system" name="gz::sim::systems::Physics"/>'
    prefix, wall_s = ensure_gazebo_installed(), 0.0
    script = Path(__file__).with_name("_gazebo_baseline.py")
    worker = WorkerProcess("Gazebo", prefix / "bin/python", script, build_gazebo_environment(prefix))
    try:
        for index in WORLD_INDICES:
            sdf = fetch_barn_files(index)[0].read_text().replace("</world>", f"{physics}{jackal}</world>")
            sdf = sdf.replace("<real_time_factor>1<", "<real_time_factor>0<")
            wall_s += worker.call("measure_wall_time", sdf=sdf, step_count=1000 * BASELINE_DURATION_S)[
                "wall_s"
            ]
    finally:
        worker.close()
    return len(WORLD_INDICES) * BASELINE_DURATION_S / wall_s


def measure_evaluation_rate(worker_count: int) -> float:
    """Measure everything: starting Gazebo, loading, contacts, IMU, scans, Navfn, the policy and storage."""
    policy, _ = load_policy("shipped", None)
    create_environment = partial(create_trial_environment, RobotConfig("gazebo"), policy.platform)
    worlds = [load_barn_world(index) for index in WORLD_INDICES]
    with tempfile.TemporaryDirectory() as directory:
        started = time.perf_counter()
        evaluation = evaluate_trials(
            policy.navigator,
            create_environment,
            policy.platform,
            worlds,
            TRIAL_COUNT,
            0,
            Path(directory),
            worker_count,
        )
        return evaluation.paths.groupby(["world", "trial"])["t"].max().sum() / (time.perf_counter() - started)


def main() -> None:
    baseline_rate = measure_baseline_rate()
    print(f"one Gazebo on BARN's files  {baseline_rate:5.2f} simulated s/s")
    for worker_count in sorted({1, os.process_cpu_count() or 1}):
        rate = measure_evaluation_rate(worker_count)
        print(
            f"eida, {worker_count} worker(s)           {rate:5.2f} simulated s/s  {rate / baseline_rate:.1f}×"
        )


if __name__ == "__main__":
    main()
