"""The commands and the Python script of docs/guide.md, taken from the page and run in its order.

`ros2 bag record` alone is not run: the bag is written from a simulated robot, with the topics that it names.
`SHORTENING_OPTIONS` shortens training and evaluation. These tests therefore check that each step accepts the previous
one's output, that the robot's gains and lidar are identified, and that the policy crosses an empty room without torch.
They do not check how a fully trained policy performs among obstacles.
"""

import json
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from eida.platforms import load_platform
from eida.platforms.platform import LidarSettings
from eida.policy.exported import ExportedPolicy
from eida.robots.interface import Interface
from tests.recordings.synthetic import BagWriter, Run, draw_step_commands
from tests.ros.conftest import open_network
from tests.ros.fake_robot import FakeRobot
from tests.ros.network import wait_until

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/guide.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
RECORD, *COMMANDS = (shlex.split(line) for block in BLOCKS for line in block.splitlines())
WORKSTATION_COMMANDS = [arguments for arguments in COMMANDS if arguments[0] == "eida"]
*INSTALL, SHADOW, DRIVE = COMMANDS[len(WORKSTATION_COMMANDS) :]
SHORTENING_OPTIONS = {"train": ["--transitions", "300000"], "evaluate": ["--worlds", "generated:0:4"]}
TRUTH = Interface(gain_x=0.85, gain_yaw=0.7, delay_s=0.08, lag_s=0.15)
LIDAR = LidarSettings(
    beams=240, angle_min=2 - 239 * math.pi / 120, angle_max=2, range_max=20, x=0.1, yaw=math.pi
)
# A checkout that is on the path would stand in for the installed package.
NO_CHECKOUT = {"PYTHONPATH": ""}
# Runs the guide's script unchanged, with a shorter fit, training and evaluation, and prints its results.
SCRIPT_RUNNER = """
import json, runpy, eida
from eida.dynamics.training import mlp_fitting

def override_keywords(function, **overrides):
    return lambda *arguments, **keywords: function(*arguments, **keywords | overrides)

mlp_fitting.UPDATE_COUNT = 300
eida.train_policy = override_keywords(eida.train_policy, transition_count=5120)
eida.evaluate_navigator = override_keywords(eida.evaluate_navigator, worlds="generated:0:1")
names = runpy.run_path("guide.py", run_name="__main__")
twist, horizon = names["calibration"].predict([0.5, 0, 0]), names["fit"].summary["horizons"][-1]
print(json.dumps([eida.__file__, twist[0], horizon, len(names["evaluation"].trials)]))
"""


def run_command(arguments, directory, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | environment
    return subprocess.run(
        arguments, cwd=directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())


def write_bag(directory, duration_s):
    trajectory = Run.simulate(draw_step_commands(duration_s, limits=(0.8, 0, 1.5)), TRUTH)
    bag = (
        BagWriter("mcap")
        .add_commands(trajectory)
        .add_odometry(trajectory)
        .add_scans(trajectory, (LIDAR.x, 0, LIDAR.yaw))
    )
    for time_s, pose in zip(trajectory.time_s[::10], trajectory.poses[::10], strict=True):
        bag.add_transform(time_s, "odom", "base_link", pose)
    assert RECORD[:4] == ["ros2", "bag", "record", "-o"]
    assert {topic for _, topic, _ in bag.rows} == set(RECORD[5:])
    bag.write(directory / RECORD[4])


@pytest.fixture(scope="module")
def workstation(tmp_path_factory):
    """Return the directory in which the guide's commands turned the bag into a policy."""
    write_bag(directory := tmp_path_factory.mktemp("workstation"), 180)
    for arguments in WORKSTATION_COMMANDS:
        result = run_command([*arguments, *SHORTENING_OPTIONS.get(arguments[1], ())], directory)
        assert result.returncode == 0, f"{shlex.join(arguments)}\n{result.stdout}{result.stderr}"
    return directory


@pytest.fixture(scope="module")
def robot_computer(tmp_path_factory):
    """Return the directory on the robot's computer, with eida-drive installed from a clone that is then removed."""
    directory = tmp_path_factory.mktemp("robot_computer")
    for package in ("eida", "drive"):
        shutil.copytree(ROOT / package, directory / package, ignore=shutil.ignore_patterns("__pycache__"))
    for arguments in INSTALL:
        result = run_command(arguments, directory, **NO_CHECKOUT)
        assert result.returncode == 0, result.stderr
    for package in ("eida", "drive"):
        shutil.rmtree(directory / package)
    return directory


def test_guide_commands_recover_lidar_and_gains_and_train_policy(workstation):
    lidar = load_platform(workstation / "rover.toml").lidar
    assert lidar.model_dump() == pytest.approx(LIDAR.model_dump(), abs=1e-4)
    parameters = read_summary(workstation / "runs/calibration")["parameters"]
    assert [parameters[name]["mean"] for name in ("gain_x", "gain_yaw")] == pytest.approx(
        [0.85, 0.7], abs=0.02
    )
    errors = read_summary(workstation / "runs/dynamics")["horizons"][-1]
    assert errors["position_rmse"] < 0.3 * errors["nominal_position_rmse"]
    (trials_file,) = workstation.glob("runs/*/trials.csv")
    assert read_summary(trials_file.parent)["success_rate"] > 0


def test_guide_script_runs_from_built_wheel_outside_checkout(tmp_path):
    script = re.search(r"The same in Python\n.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1]
    assert len(script.splitlines()) < 20
    (tmp_path / "guide.py").write_text(script, encoding="utf-8")
    write_bag(tmp_path, 60)
    pip, site = [sys.executable, "-m", "pip"], tmp_path / "site"
    built = run_command([*pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT], tmp_path)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("dist/eida-*.whl")
    installed = run_command([*pip, "install", "--no-deps", "--target", site, wheel], tmp_path)
    assert installed.returncode == 0, installed.stderr
    result = run_command([sys.executable, "-c", SCRIPT_RUNNER], tmp_path, PYTHONPATH=str(site))
    assert result.returncode == 0, result.stderr
    script_line, runner_line = result.stdout.splitlines()  # The library itself prints nothing.
    package_file, speed, horizon, trial_count = json.loads(runner_line)
    assert Path(package_file).is_relative_to(site) and script_line and trial_count == 1
    assert speed == pytest.approx(0.5 * TRUTH.gain_x, abs=0.02)
    assert horizon["position_rmse"] < horizon["nominal_position_rmse"]
    assert ExportedPolicy.load(tmp_path / "rover.onnx").platform == load_platform(tmp_path / "rover.toml")


@pytest.mark.ros
def test_exported_policy_runs_in_shadow_mode_and_drives_without_torch(workstation, robot_computer):
    shutil.copy(workstation / "rover.onnx", robot_computer)
    with open_network(2) as network:
        true_platform = load_platform(workstation / "rover.toml").model_copy(update={"lidar": LIDAR})
        robot, log = (
            network.enter_context(FakeRobot(network, true_platform, interface=TRUTH)),
            robot_computer / "shadow.csv",
        )
        shadow = network.start_process(*SHADOW, cwd=robot_computer, **NO_CHECKOUT)
        shadow.wait_for_output("Driving.")
        wait_until(lambda: log.read_text().count("\n") > 20, lambda: shadow.output)
        shadow.process.send_signal(signal.SIGINT)
        shadow.wait_for_exit()
        assert pd.read_csv(log)["cmd_vx"].max() > 0.1 and not robot.commands

        controller_fd, terminal_fd = os.openpty()
        network.callback(os.close, controller_fd)
        network.callback(os.close, terminal_fd)
        os.write(controller_fd, b"y\n")
        drive = network.start_process(*DRIVE, cwd=robot_computer, stdin=terminal_fd, **NO_CHECKOUT)
        assert drive.wait_for_exit() == 0, drive.output
        robot.run_for(0.5)
        assert math.dist(robot.pose[:2], (2, 0)) < 0.3 and not robot.has_collided and not any(robot.command)


def test_drive_install_runs_its_commands_and_names_missing_dependencies(robot_computer):
    installed = {path.name for path in robot_computer.glob("*/lib/python*/site-packages/*")}
    assert "eida" in installed and not installed & {"torch", "pandas", "scipy", "matplotlib"}
    options = "--diameter 0.3 --max-vx 1 --max-wz 1 --lidar-fov-deg 360 --lidar-x 0 --lidar-yaw-deg 0"
    for command in ("export shipped --out shipped.onnx", f"platform new {options}"):
        result = run_command([DRIVE[0], *command.split()], robot_computer, **NO_CHECKOUT)
        assert result.returncode == 0, result.stderr
    for command in (
        "train --platform jackal --dynamics nominal",
        "inspect bag",
        "evaluate shipped",
        "calibrate --platform jackal --robot model",
    ):
        result = run_command([DRIVE[0], *command.split()], robot_computer, **NO_CHECKOUT)
        assert result.returncode == 1 and result.stderr.count("\n") == 1 and "pip install ." in result.stderr


def test_distributions_require_same_versions():
    full, small = (
        tomllib.loads((ROOT / name).read_text(encoding="utf-8"))["project"]
        for name in ("pyproject.toml", "drive/pyproject.toml")
    )
    assert set(small["dependencies"]) < set(full["dependencies"])
    assert all(small[key] == full[key] for key in ("requires-python", "scripts"))
