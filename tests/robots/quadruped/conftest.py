import os
from pathlib import Path

import pytest

from eida.geometry import compute_relative_pose

GAIT_FILE_TEMPLATE = """
weights = "{weights}"
layers = {layers}
legs = ["FR", "FL", "RR", "RL"]
inputs = [
    {{ term = "angular_velocity", scale = 0.25 }},
    {{ term = "projected_gravity" }},
    {{ term = "command" }},
    {{ term = "joint_position" }},
    {{ term = "joint_velocity", scale = 0.05 }},
    {{ term = "last_action" }},
]
default_angles = [0.0, 0.8, -1.5]
action_scale = [0.125, 0.25, 0.25]
kp = {kp}
kd = {kd}
"""


@pytest.fixture
def gait_file(tmp_path):
    """Writes a gait file in the layout of rl_sar's robot_lab policies."""

    def write_gait_file(weights, layers=("first", "second"), kp=160, kd=5):
        path = tmp_path / "gait.toml"
        path.write_text(GAIT_FILE_TEMPLATE.format(weights=weights, layers=list(layers), kp=kp, kd=kd))
        return path

    return write_gait_file


@pytest.fixture
def third_party_gait(gait_file):
    """The gait file of a body's policy from rl_sar."""
    if not (directory := os.environ.get("EIDA_GAIT_DIR")):
        pytest.skip("EIDA_GAIT_DIR does not name a directory with b2_policy.npz and go2_policy.npz")

    def write_gait_file(body):
        kp, kd = {"b2": (160, 5), "go2": (20, 0.5)}[body]
        layers = [f"actor.{index}" for index in (0, 2, 4, 6)]
        return gait_file(Path(directory).resolve() / f"{body}_policy.npz", layers, kp, kd)

    return write_gait_file


@pytest.fixture
def mean_twist():
    """Return a function that measures the mean ground-truth twists over `seconds`, after `settle_s`."""

    def measure_mean_twist(robot, commands, settle_s=1.5, seconds=2.0):
        pose, travelled = robot.step(commands, settle_s).reference_pose, 0
        for _ in range(round(seconds / 0.02)):
            previous_pose, pose = pose, robot.step(commands, 0.02).reference_pose
            travelled = travelled + compute_relative_pose(previous_pose, pose)
        return travelled / seconds

    return measure_mean_twist
