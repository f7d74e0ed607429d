import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from eida.errors import EidaError
from eida.platforms import load_platform
from eida.robots.mujoco import MujocoRobot
from isaac_tasks import install
from isaac_tasks.robot import IsaacRobot

B2, GO2 = load_platform("b2"), load_platform("go2")


@pytest.fixture(scope="module")
def task_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("isaac")
    script = Path(__file__).with_name("isaac_task_script.py")
    environment = install.build_isaac_environment() | {"PYTHONPATH": str(Path(__file__).parents[3])}
    subprocess.run(
        [install.ensure_isaac_installed(), script, directory], env=environment, check=True, timeout=1200
    )
    return directory


@pytest.mark.isaac
def test_b2_walks_and_climbs_in_isaac_lab_as_in_mujoco():
    pytest.importorskip("mujoco")
    poses = np.array([[0, 0, 0], [-1, 0, 2.0], [-2, 1, -1.0], [1.3, 0, 0.5]])
    commands = np.array([[0.7, 0, 0], [0, 0.5, 0], [0.5, -0.3, 1.0], [0, 0, 0]])
    ends = []
    for robot_type in (IsaacRobot, MujocoRobot):
        with closing(robot_type(B2, 4, "stairs")) as robot:
            robot.step(commands, 0.3)
            assert robot.reset(poses, seed=0).reference_pose == pytest.approx(poses)
            ends.append(robot.step(commands, 4.0))
    isaac, mujoco = ends
    assert isaac.time_s == pytest.approx(4.0)
    assert not isaac.flagged.any()
    assert isaac.reference_pose[0, 0] > 2.4
    assert isaac.reference_pose == pytest.approx(mujoco.reference_pose, abs=0.06)


@pytest.mark.isaac
def test_each_environment_of_a_task_has_its_own_interface_brake_and_fall(task_run):
    task_output = np.load(task_run / "run.npz")
    assert set(task_output["tasks"]) == {
        f"Eida-{body}-{ground}-v0" for body in ("B2", "Go2") for ground in ("Floor", "Stairs")
    }
    x, braked = task_output["observations"][..., 3], task_output["observations"][..., 6]
    assert (x[19] - x[9])[[0, 1, 3]] == pytest.approx([0.45, 0.7, 0.9], abs=0.04)
    assert braked.any(axis=0).tolist() == [False, False, True, False]
    assert np.argwhere(task_output["ended"]).tolist() == [[20, 3]]
    assert x[20, 3] == 0
    assert x[29, 3] == pytest.approx(0.68, abs=0.06)


@pytest.mark.isaac
def test_custom_usd_and_gait_walk_in_isaac_lab(task_run, third_party_gait, mean_twist):
    with closing(IsaacRobot(GO2, 1, gait=third_party_gait("go2"), asset=task_run / "go2.usda")) as robot:
        assert mean_twist(robot, np.array([[0.8, 0, 0]]))[0, :2] == pytest.approx([0.8, 0], abs=0.2)


@pytest.mark.isaac
def test_invalid_usd_gives_a_one_line_error(tmp_path):
    (tmp_path / "empty.usda").write_text("#usda 1.0\n")
    with pytest.raises(EidaError, match=r"empty\.usda: Isaac Lab cannot use it") as raised:
        IsaacRobot(B2, 1, asset=tmp_path / "empty.usda")
    assert "\n" not in str(raised.value)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


def test_invalid_input_is_rejected_before_installation(empty_cache, tmp_path):
    for platform, arguments, cause in [
        (load_platform("jackal"), {}, "b2 or go2"),
        (B2, {"gait": tmp_path / "gait.toml"}, "no such gait file"),
        (B2, {"asset": tmp_path / "b2.xml"}, "MJCF is for MuJoCo"),
    ]:
        with pytest.raises(EidaError, match=cause):
            IsaacRobot(platform, 1, **arguments)
    assert not empty_cache.exists()


def test_install_is_logged_and_retried_until_it_succeeds(empty_cache, monkeypatch, caplog):
    commands, codes = [], iter([1, 0, 0])

    def run_pip(command, stdout, **_):
        commands.append(command)
        (install.get_environment_directory() / "bin").mkdir(parents=True, exist_ok=True)
        (install.get_environment_directory() / "bin" / "python").touch()
        print("ERROR: No space left on device", file=stdout, flush=True)
        return subprocess.CompletedProcess(command, next(codes))

    monkeypatch.setattr(install, "install_from_conda_forge", lambda *_: None)
    monkeypatch.setattr(install.subprocess, "run", run_pip)
    with pytest.raises(EidaError, match=r"did not install \(ERROR: No space left on device\)"):
        install.ensure_isaac_installed()
    assert install.ensure_isaac_installed() == install.ensure_isaac_installed()
    assert len(commands) == 3
    assert caplog.text.count("2 GB") == 2
