"""The robot factory, and a backend that a user registers from their own file."""

import json
import runpy

import numpy as np
import pytest

import eida
from eida.backends import registry
from eida.backends.factory import create_robot, create_trial_environment, validate_robot_config
from eida.cli import app

USER_BACKEND = """
import eida
from eida.robots.model import IdealRobot

class HalfSpeedRobot(IdealRobot):
    def step(self, commands, duration_s):
        return super().step(0.5 * commands, duration_s)

eida.register_backend("half", lambda config, platform, robot_count: HalfSpeedRobot(robot_count))
"""


@pytest.fixture
def backend_file(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_BACKENDS", dict(registry._BACKENDS))
    (tmp_path / "simulator.py").write_text(USER_BACKEND)
    return tmp_path / "simulator.py"


def hold_command(robot, vx, duration_s):
    robot.reset(np.zeros((robot.n, 3)), 0)
    return [robot.step(np.tile([vx, 0.0, 0.0], (robot.n, 1)), 0.1) for _ in range(round(10 * duration_s))]


def test_registered_backend_is_calibrated_behind_velocity_interface(backend_file):
    runpy.run_path(str(backend_file))
    calibration = eida.calibrate_robot(
        "jackal", eida.RobotConfig("Half", eida.Interface(gain_x=1.4)), max_duration_s=20
    )
    assert calibration.predict([0.5, 0, 0])[0] == pytest.approx(0.5 * 1.4 * 0.5, rel=0.1)


def test_command_line_selects_backend_from_file(backend_file, tmp_path):
    arguments = ["--platform", "jackal", "--robot", f"{backend_file}:half", "--minutes", "0.1"]
    app(["collect", *arguments, "--out", str(tmp_path / "run")], standalone_mode=False)
    assert json.loads((tmp_path / "run/summary.json").read_text())["settings"]["robot"] == "half"
    table = eida.read_logs(tmp_path / "run").table
    assert table["vx"].abs().max() == pytest.approx(0.5 * table["cmd_vx"].abs().max(), rel=0.1)


@pytest.mark.parametrize("name", ["model", "ROS"])
def test_register_backend_rejects_name_in_use(name):
    with pytest.raises(eida.EidaError, match="exists already"):
        eida.register_backend(name, lambda *_: None)


def test_vendor_brake_acts_while_probing_and_not_in_worlds(jackal):
    config = eida.RobotConfig("model", eida.Interface(speed_limit=0.5))
    assert any(readings.flagged[0] for readings in hold_command(create_robot(config, jackal), 1.5, 1))
    robot = create_trial_environment(config, jackal).robot
    assert not any(readings.flagged[0] for readings in hold_command(robot, 1.5, 1))


def test_model_robot_samples_interface_from_seed(jackal):
    first, repeated, other = (
        hold_command(create_robot(eida.RobotConfig(), jackal, seed), 0.3, 2)[-1].best_pose[0, 0]
        for seed in (0, 0, 1)
    )
    assert first == repeated != other


@pytest.mark.parametrize(
    ("config", "usage", "message"),
    [
        (eida.RobotConfig("tank"), "probing", "no such backend"),
        (eida.RobotConfig("isaac"), "worlds", "cannot drive through worlds"),
        (eida.RobotConfig("fitted", dynamics="nominal"), "probing", "cannot be probed"),
        (eida.RobotConfig("gazebo", gait="trot.toml"), "probing", "need legs"),
        (eida.RobotConfig("mujoco", terrain="stairs"), "worlds", "has no effect in worlds"),
        (eida.RobotConfig("model", lidar="gazebo"), "worlds", "needs `robot='gazebo'`"),
        (eida.RobotConfig("model", dynamics="nominal"), "worlds", "`dynamics` has no effect"),
        (eida.RobotConfig("fitted"), "worlds", "needs `dynamics`"),
        (
            eida.RobotConfig("fitted", eida.Interface(), dynamics="nominal"),
            "worlds",
            "`velocity_interface` has no",
        ),
    ],
)
def test_validate_robot_config_rejects_ignored_field(config, usage, message):
    with pytest.raises(eida.EidaError, match=message):
        validate_robot_config(config, usage)
