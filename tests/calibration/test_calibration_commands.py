import json
import sys

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from eida.calibration.methods import METHODS
from eida.calibration.result import Calibration
from eida.cli import main
from eida.platforms.platform import BUILTIN_PLATFORM_DIRECTORY

CALIBRATE = ["calibrate", "--platform", "b2", "--robot", "model"]
B2_TEXT = (BUILTIN_PLATFORM_DIRECTORY / "b2.toml").read_text()


@pytest.fixture
def run_eida(monkeypatch, tmp_path, capsys):
    """Return a function that runs eida in this process, where the kernels are loaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run_program(*arguments):
        monkeypatch.setattr(sys, "argv", ["eida", *map(str, arguments), "--out", "out"])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, capsys.readouterr()

    return run_program


def read_summary(tmp_path):
    return json.loads((tmp_path / "out/summary.json").read_text())


def test_calibrate_identifies_interface_and_writes_outputs(run_eida, tmp_path):
    truth = {
        "gain_x": 1.2,
        "gain_y": 0.7,
        "gain_yaw": 0.6,
        "speed_limit": 0.9,
        "delay_s": 0.15,
        "lag_s": 0.15,
    }
    (tmp_path / "truth.toml").write_text("\n".join(f"{name} = {value}" for name, value in truth.items()))
    code, output = run_eida(*CALIBRATE, "--interface", "truth.toml")
    assert code == 0 and "error under" in output.err and "not identified" in output.out
    results = read_summary(tmp_path)
    parameters = results["parameters"]
    assert parameters.pop("yaw_rate_limit") is None and results["converged"]
    for name, value in truth.items():
        assert (
            abs(parameters[name]["mean"] - value)
            < parameters[name]["high"] - parameters[name]["low"]
            < 0.5 * value
        )
    assert pd.read_parquet(tmp_path / "out/recording.parquet")["t"].max() == pytest.approx(results["time_s"])
    assert Calibration.load(tmp_path / "out").predict([0.5, 0, 0])[0] == pytest.approx(0.6, rel=0.08)
    assert (tmp_path / "out/report.html").read_text().count("data:image/png") == 3
    assert "already holds" in run_eida(*CALIBRATE, "--interface", "truth.toml")[1].out


def test_overwrite_keeps_calibration_when_robot_is_unreachable(run_eida, tmp_path, monkeypatch):
    assert run_eida(*CALIBRATE, "--max-seconds", 5)[0] == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setenv("EIDA_ROS_PYTHON", "false")
    code, output = run_eida("calibrate", "--platform", "b2", "--robot", "ros", "--yes", "--overwrite")
    assert code == 1 and "ROS" in output.err
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_calibrate_identifies_gains_of_quadruped(run_eida, tmp_path):
    pytest.importorskip("mujoco")
    (tmp_path / "truth.toml").write_text("gain_x = 0.6\ngain_yaw = 1.2\nlag_s = 0.15")
    arguments = ["--platform", "b2", "--robot", "mujoco", "--interface", "truth.toml", "--max-seconds", 30]
    assert run_eida("calibrate", *arguments)[0] == 0
    twist = Calibration.load(tmp_path / "out").predict([0.6, 0.3, -0.5])
    assert twist == pytest.approx([0.36, 0.3, -0.6], rel=0.15)


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["--interface", "file"], "gain_x = 'fast'", "gain_x"),
        (
            ["--platform", "file"],
            B2_TEXT + "[workspace]\ncorners = [[1, 1], [-1, 1], [-1, -1], [1, -1]]",
            "too small",
        ),
        (
            ["--platform", "file"],
            B2_TEXT + "[workspace]\ncorners = [[3, 3], [-3, -3], [-3, 3], [3, -3]]",
            "convex",
        ),
        (["--platform", "file"], B2_TEXT + "[prior]\ndelay_s = [0.1, 0.1]", "must rise"),
        (["--robot", "mujoco", "--gait", "file"], "weights = 3", "weights"),
        (["--planner-commands", "file"], "speed\n1", "cmd_vx"),
        (["--planner-commands", "file"], "cmd_vx,cmd_wz\n0,0", "no command but zero"),
        (["--selector", "best"], "", "no such method"),
        (["--terrain", "stairs"], "", "need legs"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(run_eida, tmp_path, arguments, text, message):
    (tmp_path / "file").write_text(text)
    code, output = run_eida(*CALIBRATE, *arguments)
    assert code == 1 and message in output.err and output.err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_small_study_runs_every_method(run_eida, tmp_path):
    code, output = run_eida(
        "study", "calibration", "--platform", "jackal", "--robot", "model", "--sessions", 2, "--seconds", 8
    )
    assert code == 0 and "A small study" in output.out
    methods, sessions = read_summary(tmp_path)["methods"], pd.read_csv(tmp_path / "out/sessions.csv")
    assert list(methods) == list(METHODS)
    for name, metrics in methods.items():
        rows = sessions[sessions["method"] == name]
        assert metrics["reached"] == rows["reached"].mean() and metrics["left_workspace"] == 0
        for key in ("time_s", "motion_m", "worst_error", "median_error"):
            assert metrics[key]["low"] <= metrics[key]["mean"] == pytest.approx(rows[key].mean(), rel=1e-3)
    curves = pd.read_csv(tmp_path / "out/error_against_motion.csv").query("method == 'default'")
    events = (
        EventAccumulator(str(tmp_path / "out/tensorboard")).Reload().Scalars("calibration/mean_error/default")
    )
    assert [event.value for event in events] == pytest.approx(list(curves["mean_error"]), rel=1e-3)
