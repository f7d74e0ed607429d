"""How much a walking robot's 5 s motion depends on its gait phase, which is not among an MLP fit's features.

A recording's commands are replayed from several phases. The standard deviation of the end poses is a lower
bound on the error of any model that ignores the phase.
"""

from pathlib import Path

import numpy as np
import typer

from eida.dynamics.windows import COMMAND_HISTORY_STEPS, split_samples
from eida.geometry import Array, compute_relative_pose
from eida.platforms import Platform, load_platform
from eida.recordings.logs import read_logs
from eida.robots.interface import TICK_S
from eida.robots.mujoco import MujocoRobot

PHASE_COUNT = 6
HORIZON_S = 5.0
# Just enough to keep the trot stepping.
STEP_IN_PLACE_COMMAND = np.array([0.0, 0.0, 0.02])


def replay_commands(platform: Platform, commands: Array, phase: float) -> Array:
    """Return poses, (periods + 1, runs, 3), under `commands`, (periods, runs, 3), from stride fraction `phase`."""
    robot = MujocoRobot(platform, commands.shape[1])
    lead_s = 2 * robot.locomotion_controller.body.trot.step_s * (1 + phase)
    start = robot.step(np.tile(STEP_IN_PLACE_COMMAND, (robot.n, 1)), TICK_S * round(lead_s / TICK_S))
    return np.array(
        [start.best_pose, *(robot.step(command, platform.period_s).best_pose for command in commands)]
    )


def main(log: Path, platform: str = "go2", seed: int = 0) -> None:
    loaded_platform = load_platform(platform)
    _, held_out = split_samples(read_logs([log]), loaded_platform, seed)
    runs = np.split(held_out.commands.numpy(), np.flatnonzero(held_out.steps_left == 1)[:-1] + 1)
    lengths, steps = np.array([len(run) for run in runs]), round(HORIZON_S / loaded_platform.period_s)
    commands = np.stack([np.pad(run, ((0, lengths.max() - len(run)), (0, 0))) for run in runs], axis=1)
    poses = np.array(
        [replay_commands(loaded_platform, commands, index / PHASE_COUNT) for index in range(PHASE_COUNT)]
    )
    starts = np.arange(poses.shape[1] - steps)[:, None]
    ends = compute_relative_pose(poses[:, :-steps], poses[:, steps:])[
        :, (starts >= COMMAND_HISTORY_STEPS) & (starts + steps <= lengths)
    ]
    x, y, yaw = np.square(compute_relative_pose(ends[:1], ends).std(axis=0, ddof=1)).mean(axis=0)
    print(f"{ends.shape[1]} held-out windows spread by {np.sqrt(x + y):.3f} m and {np.sqrt(yaw):.3f} rad")


if __name__ == "__main__":
    typer.run(main)
