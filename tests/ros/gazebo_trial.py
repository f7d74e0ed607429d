"""One run of the Gazebo Jackal under `eida drive`, with its defaults, scored by BARN's rules."""

import math
from contextlib import closing
from typing import NamedTuple

import numpy as np

from eida.geometry import compute_relative_pose
from eida.navigation.trial import GOAL_RADIUS_M, TIME_LIMIT_S, TIMER_START_DISTANCE_M
from gazebo_eval.jackal import GazeboJackal, GazeboScene
from tests.ros.fake_robot import TICK_S, FakeRobot, FakeRobotConfig


class GazeboTrialResult(NamedTuple):
    outcome: str
    time_s: float


def run_gazebo_trial(network, platform, world, policy="shipped"):
    """The goal is given in the odometry's frame, so the robot has its drift and no map, as in BARN."""
    goal = compute_relative_pose(world.start, np.append(world.goal, 0))
    with closing(GazeboJackal(platform)) as jackal:
        simulation, config = (
            (jackal, GazeboScene(jackal)),
            FakeRobotConfig(stamped=network.version == 2, muted_topics={"tf"}),
        )
        with FakeRobot(network, platform, world, simulation=simulation, config=config) as robot:
            program = network.start_eida(
                "drive", policy, "--yes", f"--goal={goal[0]},{goal[1]}", "--goal-frame", "odom"
            )
            try:
                return _wait_for_outcome(robot, program, world)
            finally:
                program.terminate_process()


def _wait_for_outcome(robot, program, world):
    program.wait_for_output("Driving.")
    start_index = len(robot.path)
    has_moved = False
    while True:
        robot.run_for(TICK_S)
        if not has_moved and math.dist(robot.pose[:2], world.start[:2]) >= TIMER_START_DISTANCE_M:
            has_moved, start_index = True, len(robot.path)
        time_s = TICK_S * (len(robot.path) - start_index)
        if robot.has_collided:
            return GazeboTrialResult("collision", time_s)
        if math.dist(robot.pose[:2], world.goal) < GOAL_RADIUS_M:
            return GazeboTrialResult("success", time_s)
        if time_s >= TIME_LIMIT_S:
            return GazeboTrialResult("timeout", time_s)
        if program.process.poll() is not None:
            return GazeboTrialResult(program.output.splitlines()[-1], time_s)
