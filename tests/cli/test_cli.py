import json
import subprocess
import sys

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from eida import __version__
from eida.navigation.trial import TIME_LIMIT_S
from eida.platforms.platform import BUILTIN_PLATFORM_DIRECTORY as PLATFORMS
from eida.policy.policy import FILE_NAME, SHIPPED

MODEL_ROBOT = ["--robot", "model", "--worlds", "generated:0:2", "--trials", "1"]


def test_help_imports_no_numerical_library():
    libraries = "{'torch', 'numba', 'pandas', 'numpy', 'matplotlib'}"
    script = (
        "import sys, eida.cli; eida.cli.app(['--help'], standalone_mode=False); "
        f"print({libraries} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_version_option_prints_package_version(eida):
    result = eida("--version")
    assert (result.returncode, result.stdout) == (0, f"eida {__version__}\n")


def test_collect_fit_train_evaluate_on_custom_platform(eida, tmp_path):
    name = "<script>alert(1)</script>"
    (tmp_path / "robot.toml").write_text(
        (PLATFORMS / "jackal.toml").read_text().replace('"jackal"', f'"{name}"')
    )
    (tmp_path / "slow.toml").write_text("gain_x = 0.6\ndelay_s = 0.1")
    (tmp_path / "small.toml").write_text("worlds = 5\nrandom_transitions = 1000")
    platform, interface = ["--platform", "robot.toml"], ["--interface", "slow.toml"]
    stages = {
        "log": ["collect", *platform, *interface, "--robot", "model", "--minutes", 1],
        "fit": ["fit", "log", *platform],
        "policy": ["train", *platform, "--dynamics", "fit", "--recipe", "small.toml", "--transitions", 5120],
        "score": ["evaluate", "policy", *interface, *MODEL_ROBOT, "--no-guidance"],
    }
    for directory, arguments in stages.items():
        result = eida(*arguments, "--out", directory)
        assert result.returncode == 0, result.stderr
        report = (tmp_path / directory / "report.html").read_text()
        assert "data:image/png" in report and "&lt;script&gt;" in report and "<script>" not in report
    log, fit, policy, score = (
        json.loads((tmp_path / directory / "summary.json").read_text()) for directory in stages
    )
    assert log["robot_time_s"] == pytest.approx(60, abs=1.5)
    assert fit["horizons"][-1]["position_rmse"] < 0.3 * fit["horizons"][-1]["nominal_position_rmse"]
    assert (policy["transitions"], score["trials"]) == (5120, 2)
    # A policy this short reaches no goal. The stored trajectories are independent evidence of each outcome.
    paths = pd.read_parquet(tmp_path / "score/paths.parquet")
    durations_s = paths.groupby("world")["t"].max()
    timeout_rate = (durations_s > TIME_LIMIT_S - 0.2).mean()
    assert len(durations_s) == 2 and score["score"] == 0
    assert [score[f"{name}_rate"] for name in ("success", "collision", "timeout")] == [
        0,
        1 - timeout_rate,
        timeout_rate,
    ]
    events = EventAccumulator(str(tmp_path / "policy/tensorboard")).Reload().Scalars("train/updates")
    assert [event.value for event in events] == [row["updates"] for row in policy["curve"]]

    recorded = (tmp_path / "log/recording.parquet").read_bytes()
    assert "cannot make again" in eida("inspect", "log", "--out", "log", "--overwrite").stderr
    assert (tmp_path / "log/recording.parquet").read_bytes() == recorded
    (tmp_path / "policy" / FILE_NAME).unlink()
    assert f"{FILE_NAME} is missing" in eida(*stages["policy"], "--out", "policy").stderr


def test_finished_run_is_replaced_only_with_overwrite(eida, tmp_path):
    arguments, summary = (
        ["evaluate", "shipped", *MODEL_ROBOT, "--out", "score"],
        tmp_path / "score/summary.json",
    )
    assert "the shipped policy" in eida(*arguments).stdout
    modified_ns = summary.stat().st_mtime_ns
    assert f"Success: {json.loads(summary.read_text())['success_rate']:.1%}" in eida(*arguments).stdout
    assert "other settings (interface, seed)" in eida(*arguments, "--seed", 1).stderr
    assert summary.stat().st_mtime_ns == modified_ns
    assert eida(*arguments, "--seed", 1, "--overwrite").returncode == 0
    assert json.loads(summary.read_text())["seed"] == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --platform husky --dynamics nominal", "no such platform"),
        ("train --platform jackal --dynamics nowhere", "no fitted dynamics"),
        ("train --platform jackal --dynamics nominal --transitions 0", "transitions"),
        ("fit nothing.csv --platform jackal", "no recording"),
        ("fit truncated/policy.parquet --platform jackal", "damaged"),
        ("evaluate truncated", "damaged"),
        ("evaluate shipped --platform go2", "is for jackal"),
        ("evaluate shipped --worlds 300", "no world 300"),
        ("evaluate shipped --interface nothing.toml", "nothing.toml: No such file"),
        ("evaluate shipped --trials 0", "--trials"),
        ("collect --platform go2 --robot gazebo --minutes 1", "only a Jackal"),
        ("collect --platform jackal --robot tank --minutes 1", "tank"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(eida, tmp_path, command, cause):
    (tmp_path / "truncated").mkdir()
    for name in (FILE_NAME, "policy.parquet"):
        (tmp_path / "truncated" / name).write_bytes((SHIPPED / FILE_NAME).read_bytes()[:5000])
    result = eida(*command.split())
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr
    assert not (tmp_path / "runs").exists()


def test_full_disk_prints_one_line_and_leaves_no_partial_file(eida, tmp_path):
    (tmp_path / ".policy.onnx.partial").symlink_to("/dev/full")
    result = eida("export", "shipped", "--out", "policy.onnx")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and "No space left" in result.stderr
    assert not list(tmp_path.iterdir())
