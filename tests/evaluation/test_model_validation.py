import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from eida import RobotConfig, calibrate_from_logs, calibrate_robot, inspect_logs
from eida.adaptation.fitting import fit_session
from eida.adaptation.session import create_adaptation_session
from eida.calibration.loop import record_session
from eida.dynamics.fitted import save_model
from eida.errors import EidaError
from eida.evaluation.model_validation import validate_reference_model
from eida.evaluation.reference_model import ReferenceModel
from eida.navigation.excitation import ExcitationNavigator
from eida.recordings.logs import read_logs
from eida.recordings.recording import Recording
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot

ROBOT = Interface(gain_x=0.85, gain_yaw=0.7, speed_limit=1.2, delay_s=0.15, lag_s=0.2)
ROOT = Path(__file__).parents[2]


def record_log(platform, seed=0, scale=(0.8, 1, 1), veer=0.0, duration_s=45, **changes):
    """Record a log of the model robot, with 5 mm and 5 mrad of noise on its pose."""
    robot, navigator = (
        ModelRobot(platform, [ROBOT.model_copy(update=changes)]),
        ExcitationNavigator(platform, seed),
    )
    readings, rows = robot.reset(np.zeros((1, 3)), seed), []
    for _ in range(10 * duration_s):
        command = navigator.command(None, None, None, None) * scale
        rows.append((readings.time_s, command, readings.twist_body[0], readings.best_pose[0], False))
        readings = robot.step((command + np.array([0, 0, veer * command[0]]))[None], 0.1)
    times, commands, twists, poses, flags = map(np.array, zip(*rows, strict=True))
    poses += np.random.default_rng(seed).normal(0, 0.005, poses.shape)
    return Recording.from_arrays(times, commands, twists, poses, flags)


@pytest.fixture(scope="module")
def adaptation_directory(jackal, tmp_path_factory):
    """The output directory of `eida adapt`, without a policy."""
    directory, session = (
        tmp_path_factory.mktemp("adapt"),
        create_adaptation_session(jackal, np.random.default_rng(0), 45),
    )
    with closing(ModelRobot(jackal, [ROBOT])) as robot:
        recording = record_session(robot, session, 0, directory / "recording.parquet")
    save_model(fit_session(recording, jackal, seed=0).model, directory / "dynamics")
    return directory


@pytest.fixture(scope="module")
def validate_log(adaptation_directory):
    reference = ReferenceModel.load(adaptation_directory)
    return lambda log: validate_reference_model(log, reference).build_summary()


@pytest.mark.parametrize("seed", range(5))
def test_unchanged_robot_fits(jackal, validate_log, seed):
    results = validate_log(record_log(jackal, seed, scale=(0.6, 1, 1)))
    assert results["verdict"] == "fits", results["reasons"]


@pytest.mark.parametrize(
    ("changes", "expected_names"),
    [
        ({"gain_x": 0.72}, {"gain_x"}),
        ({"gain_yaw": 0.8}, {"gain_yaw"}),
        ({"delay_s": 0.25}, {"delay_vx_s", "delay_wz_s"}),
        ({"delay_s": 0.05}, {"delay_vx_s", "delay_wz_s"}),
        ({"speed_limit": 0.8}, {"speed_limit"}),
        ({"yaw_rate_limit": 0.45}, {"yaw_rate_limit"}),
    ],
)
def test_validation_reports_only_the_changed_parameter(jackal, validate_log, changes, expected_names):
    results = validate_log(record_log(jackal, 7, scale=(0.6, 1, 1), **changes))
    assert results["verdict"] == "changed"
    assert {name for name in results["changed"] if not name.startswith("error")} == expected_names


def test_veering_is_detected_on_uncommanded_axis(jackal, validate_log):
    assert validate_log(record_log(jackal, scale=(0.6, 0, 0), veer=0.3))["changed"] == ["error_wz"]


def test_yaw_gain_is_inconclusive_without_turns(jackal, validate_log):
    results = validate_log(record_log(jackal, scale=(0.6, 0, 0), gain_yaw=0.3))
    assert (results["verdict"], results["reasons"]) == ("cannot tell", ["gain_yaw: never commanded"])


@pytest.mark.parametrize("scale", [(0, 0, 0), (6, 0, 6)])
def test_validation_is_inconclusive_without_commands_in_range(jackal, validate_log, scale):
    results = validate_log(record_log(jackal, scale=scale, duration_s=20))
    assert results["verdict"] == "cannot tell" and results["reasons"][0].startswith("commands")


def test_fitted_model_accepts_own_recording_and_rejects_another_robot(jackal):
    reference = ReferenceModel.load(ROOT / "tests/stored/v1")
    table = read_logs([ROOT / "data/jackal"]).table
    assert validate_reference_model(Recording(table[-1500:]), reference).build_summary()["verdict"] == "fits"
    assert "delay_vx_s" in validate_reference_model(record_log(jackal), reference).build_summary()["changed"]


@pytest.mark.parametrize("probed", [True, False])
def test_inspect_validates_against_calibration(jackal, tmp_path, probed, caplog):
    caplog.set_level("INFO", "eida")
    if probed:
        calibrate_robot("jackal", RobotConfig("model", ROBOT), output_directory=tmp_path / "calibration")
    else:
        record_log(jackal).save(tmp_path / "calibration.parquet")
        calibrate_from_logs([tmp_path / "calibration.parquet"], output_directory=tmp_path / "calibration")
    for name, gain, verdict in (("same", 0.7, "fits"), ("other", 0.5, "changed")):
        record_log(jackal, 1, scale=(0.4, 1, 0.5), gain_yaw=gain).save(tmp_path / f"{name}.parquet")
        inspect_logs(
            [tmp_path / f"{name}.parquet"],
            reference_model=tmp_path / "calibration",
            output_directory=tmp_path / name,
        )
        assert json.loads((tmp_path / name / "summary.json").read_text())["against"]["verdict"] == verdict
    assert "The log no longer fits the model. gain_yaw is 0.5" in caplog.text
    assert "The log no longer fits the model" in (tmp_path / "other/report.html").read_text()


def test_reference_model_rejects_directory_without_model(tmp_path):
    with pytest.raises(EidaError, match="no fitted dynamics or calibration"):
        ReferenceModel.load(tmp_path)
