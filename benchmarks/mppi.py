"""The time of one MPPI step on one core, including Navfn: `python -m benchmarks.mppi [DYNAMICS...]`.

Without directories it times the stored MLP, and the dynamics that `eida adapt` would fit to the model robot.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from eida.adaptation.fitting import fit_session
from eida.adaptation.session import create_adaptation_session
from eida.calibration.loop import record_session
from eida.dynamics.fitted import FittedModel, as_dynamics, load_model
from eida.dynamics.robot_adapter import FittedRobot
from eida.evaluation.world_selection import load_worlds
from eida.geometry import Array
from eida.navigation.mppi.navigator import Mppi
from eida.navigation.trial import run_trial
from eida.platforms import load_platform
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot
from eida.worlds.scene import ExactScene

STORED_DIRECTORY = Path(__file__).parent.parent / "tests/stored/v1"


def fit_adapted_model() -> FittedModel:
    platform = load_platform("jackal")
    robot = ModelRobot(platform, [Interface(gain_yaw=0.7, delay_s=0.2, lag_s=0.25)])
    session = create_adaptation_session(platform, np.random.default_rng(0), 60)
    recording = record_session(robot, session, 0)
    return fit_session(recording, platform, seed=0).model


def measure_step_times_ms(model: FittedModel) -> Array:
    """Return the CPU time of each step in three tight worlds, except the first, which loads the kernels."""
    platform, times_s = model.platform, []

    class TimedMppi(Mppi):
        def command(self, scan: Array, odometry_pose: Array, twist_body: Array, goal: Array) -> Array:
            started_s = time.process_time()
            command = super().command(scan, odometry_pose, twist_body, goal)
            times_s.append(time.process_time() - started_s)
            return command

    navigator, robot = TimedMppi(platform, as_dynamics(model)), FittedRobot(as_dynamics(model), platform)
    for world in load_worlds("tight:0:3", platform):
        run_trial(navigator, robot, ExactScene(platform), platform, world, seed=0, time_limit_s=15)
    return 1000 * np.array(times_s[1:])


def main() -> None:
    torch.set_num_threads(1)
    models = [load_model(Path(directory)) for directory in sys.argv[1:]]
    for model in models or [load_model(STORED_DIRECTORY), fit_adapted_model()]:
        median, p99, maximum = np.percentile(measure_step_times_ms(model), [50, 99, 100])
        print(
            f"{type(model).__name__:<16} median {median:.1f} ms, 99% {p99:.1f} ms, at most {maximum:.1f} ms"
        )


if __name__ == "__main__":
    main()
