"""Record the commands of a path follower in generated worlds: the table that `planner` and `gauge` draw on."""

import numpy as np
import pandas as pd

from eida.calibration.probes.command_distribution import DEFAULT_COMMANDS_PATH
from eida.geometry import Array, compute_relative_pose
from eida.navigation.planner import GlobalPlanner
from eida.navigation.trial import run_trial
from eida.platforms import Platform, load_platform
from eida.recordings.recording import COMMAND
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot
from eida.worlds.generate import WorldPurpose, generate_world
from eida.worlds.scene import ExactScene

WORLDS, ROWS = 30, 1000
LOOK_AHEAD_M = 0.5


class PathFollower:
    """Steps toward a point on Navfn's path while it turns to face it, more slowly near obstacles."""

    def __init__(self, platform: Platform) -> None:
        self.period_s, self._box = platform.period_s, platform.velocity_limits
        self._planner = GlobalPlanner(platform)

    def reset(self) -> None:
        self._planner.reset()

    def command(self, scan: Array, odometry_pose: Array, twist_body: Array, goal: Array) -> Array:
        if (path := self._planner.plan_path(scan, odometry_pose, goal)) is None:
            return self._box * [0, 0, 0.5]
        far_enough = np.linalg.norm(path - odometry_pose[:2], axis=1) >= LOOK_AHEAD_M
        ahead, left, _ = compute_relative_pose(odometry_pose, np.r_[path[far_enough.argmax()], 0])
        bearing, speed = np.arctan2(left, ahead), self._box[0] * np.clip(scan.min(), 0.3, 1)
        return np.clip([speed * np.cos(bearing), speed * np.sin(bearing), 2 * bearing], -self._box, self._box)


def main() -> None:
    platform = load_platform("go2")
    robot, scene = ModelRobot(platform, [Interface(delay_s=0.1, lag_s=0.15)]), ExactScene(platform)
    worlds = [generate_world(platform, WorldPurpose.RECORDING, number) for number in range(WORLDS)]
    trials = [run_trial(PathFollower(platform), robot, scene, platform, world, 0, 30.0) for world in worlds]
    commands = pd.concat([trial.recording.table[COMMAND] for trial in trials]) / platform.velocity_limits
    with DEFAULT_COMMANDS_PATH.open("w") as file:
        file.write("# Shares of the command box. Made by: python -m benchmarks._planner_commands\n")
        commands.sample(ROWS, random_state=0).to_csv(file, index=False, float_format="%.2f")
    print(
        f"{len(commands)} commands; {sum(trial.outcome == 'success' for trial in trials)} of {WORLDS} arrived"
    )


if __name__ == "__main__":
    main()
