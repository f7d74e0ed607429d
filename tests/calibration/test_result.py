"""`Calibration` for its three sources, and the dynamics that it converts into."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

from eida import Calibration, RobotConfig, calibrate_from_logs, calibrate_robot, train_policy
from eida.adaptation.fitting import fit_session
from eida.adaptation.session import create_adaptation_session
from eida.calibration.loop import record_session
from eida.calibration.parameters import decode_grey_box_parameters
from eida.dynamics.fitted import as_dynamics, hash_dynamics, load_dynamics, resolve_model, save_model
from eida.errors import EidaError
from eida.navigation.excitation import ExcitationNavigator
from eida.platforms import load_platform
from eida.policy.adaptation_recipe import compute_response_bounds, resolve_response_bounds
from eida.recordings.recording import Recording
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot

INTERFACE = Interface(gain_x=0.8, gain_yaw=0.6, delay_s=0.15, lag_s=0.2)
V1 = Path(__file__).parents[1] / "stored/v1"
SOURCES = ["probed", "log", "adapted"]


def record_log(platform):
    robot, navigator = ModelRobot(platform, [INTERFACE]), ExcitationNavigator(platform, 0)
    readings, rows = robot.reset(np.zeros((1, 3)), 0), []
    for _ in range(450):
        command = 0.6 * navigator.command(None, None, None, None)
        rows.append((readings.time_s, command, readings.twist_body[0], readings.best_pose[0], False))
        readings = robot.step(command[None], 0.1)
    return Recording.from_arrays(*map(np.array, zip(*rows, strict=True)))


def build_calibration(platform=None, kinematics=None, **intervals):
    """Build a calibration from `(mean, low, high)` per parameter."""
    parameters = {
        name: dict(zip(("mean", "low", "high"), values, strict=True)) for name, values in intervals.items()
    }
    return Calibration(platform, None, None, {"parameters": parameters, "kinematics": kinematics})


@pytest.fixture(scope="module")
def directories(jackal, tmp_path_factory):
    """One output directory per source. That of adaptation has no policy."""
    root = tmp_path_factory.mktemp("calibrations")
    calibrate_robot(jackal, RobotConfig("model", INTERFACE), output_directory=root / "probed")
    calibrate_from_logs(record_log(jackal), output_directory=root / "log")
    session = create_adaptation_session(jackal, np.random.default_rng(0), 30)
    with closing(ModelRobot(jackal, [INTERFACE])) as robot:
        fit = fit_session(record_session(robot, session, 0, root / "recording.parquet"), jackal, seed=0)
    save_model(fit.model, root / "adapted/dynamics")
    summary = {"command": "adapt", "settings": {}, "parameters": fit.summarize_parameters()}
    (root / "adapted/summary.json").write_text(json.dumps(summary))
    return {source: root / source for source in SOURCES}


@pytest.mark.parametrize("source", SOURCES)
def test_parameters_and_prediction_match_the_interface(directories, source):
    calibration = Calibration.load(str(directories[source]))
    gain, lateral_gain = calibration.parameters["gain_yaw"], calibration.parameters["gain_y"]
    assert gain.is_identified and gain.low < gain.mean < gain.high
    assert gain.mean == pytest.approx(0.6, abs=0.06)  # Probing stops at an interval of about ±0.04.
    assert lateral_gain.unidentified_reason and np.isnan(lateral_gain.mean)
    assert calibration.predict([0.5, 0, -0.5]) == pytest.approx([0.4, 0, -0.3], abs=0.03)


@pytest.mark.parametrize("source", SOURCES)
def test_command_for_inverts_predict(directories, source):
    calibration, twists = Calibration.load(directories[source]), np.array([[0.4, 0, -0.3], [-0.2, 0, 0.1]])
    commands = calibration.command_for(twists)
    assert calibration.predict(commands) == pytest.approx(twists, abs=1e-3)
    assert commands == pytest.approx(twists / [0.8, 1, 0.6], abs=0.06)


def test_command_for_stays_in_logged_range(directories):
    calibration = Calibration.load(directories["log"])
    max_vx = calibration.posterior.max_commands[0]
    assert calibration.command_for([9, 1, 0]) == pytest.approx([max_vx, 0, 0], abs=0.05)


@pytest.mark.parametrize("source", SOURCES)
def test_loaded_calibration_is_saved_without_its_directory(directories, source, tmp_path):
    calibration = Calibration.load(shutil.copytree(directories[source], tmp_path / "first"))
    shutil.rmtree(tmp_path / "first")
    calibration.save(tmp_path / "second")
    reloaded = Calibration.load(tmp_path / "second")
    assert (reloaded.parameters, reloaded.platform) == (calibration.parameters, calibration.platform)
    assert (reloaded.predict([0.5, 0, 0.3]) == calibration.predict([0.5, 0, 0.3])).all()
    assert hash_dynamics(calibration) == hash_dynamics(directories[source])


def test_belief_without_summary_has_parameters(directories, jackal):
    stored = Calibration.load(directories["probed"])
    assert Calibration(jackal, "floor", stored.posterior).parameters["gain_x"] == stored.parameters["gain_x"]


def test_summary_loads_without_torch_pandas_or_scipy(directories):
    script = (
        "import sys; sys.modules.update(torch=None, pandas=None, scipy=None)\n"
        "from eida.calibration.result import Calibration\n"
        "for path in sys.argv[1:]: print(Calibration.load(path, summary_only=True).parameters['gain_x'].mean)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *directories.values()], text=True)
    assert list(map(float, output.split())) == pytest.approx([0.8] * 3, rel=0.07)
    with pytest.raises(EidaError, match="summary_only"):
        Calibration.load(directories["log"], summary_only=True).predict([0.1, 0, 0])


@pytest.mark.parametrize("source", SOURCES)
def test_dynamics_reach_the_calibrated_steady_state(directories, source, jackal):
    dynamics = load_dynamics(directories[source], jackal)
    twists = [dynamics.step(torch.tensor([[0.5, 0, -0.5]])).twist_body[0].tolist() for _ in range(30)]
    assert twists[0] == pytest.approx([0, 0, 0], abs=0.05)
    assert twists[-1] == pytest.approx([0.4, 0, -0.3], abs=0.03)


def test_variants_span_intervals_and_prior_fills_the_rest(jackal):
    calibration = build_calibration(gain_x=(0.8, 0.7, 1.0), speed_limit=(1.0, 0.99, 1.01))
    model = resolve_model(calibration, jackal)
    values = decode_grey_box_parameters(model.parameters)
    assert values["gain_x"][0] == pytest.approx(0.8)
    assert np.quantile(values["gain_x"], [0.05, 0.95]) == pytest.approx([0.7, 1.0], abs=0.04)
    assert values["speed_limit"] == pytest.approx(1.0, abs=0.03)
    assert values["yaw_rate_limit"].min() > 100
    assert np.quantile(values["delay_s"], [0, 1]) == pytest.approx(jackal.prior.delay_s, abs=0.02)
    assert values["acceleration"] == pytest.approx(jackal.commands.linear_acceleration)
    bounds = resolve_response_bounds(calibration, model)
    assert bounds.gains[0] >= 1.0
    assert (bounds.gains[2], bounds.delay_s, bounds.lag_s, bounds.deceleration) == (None,) * 4


def test_response_bounds_come_only_from_measured_models(directories, jackal):
    for source in ("nominal", "randomised", V1):
        assert resolve_response_bounds(source, resolve_model(source, jackal)) is None
    model = resolve_model(directories["adapted"], jackal)
    assert resolve_response_bounds(directories["adapted"], model) == compute_response_bounds(model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kinematics": "car_like"}, "car-like"),
        ({"platform": load_platform("go2")}, "is of go2, not of jackal"),
        ({"gain_yaw": (-1, -1.1, -0.9)}, "positive gains.*'gain_yaw': -1"),
        ({"delay_s": (1.5, 1.4, 1.6)}, "delay_s is 1.50"),
    ],
)
def test_dynamics_reject_unsupported_calibration(jackal, arguments, message):
    with pytest.raises(EidaError, match=message):
        load_dynamics(build_calibration(gain_x=(1, 0.9, 1.1), **arguments), jackal)


def test_as_dynamics_needs_a_platform(directories):
    assert as_dynamics(Calibration.load(directories["probed"])).variant_count > 1
    with pytest.raises(EidaError, match="names no platform"):
        as_dynamics(Calibration.load(directories["log"]))


def test_policy_trained_on_log_calibration_carries_its_bounds(directories, jackal):
    policy = train_policy(jackal, directories["log"], transition_count=512).policy
    assert policy.recipe.task.speed_gain == pytest.approx(0.8, rel=0.05)
    assert 0.8 < policy.calibration.gains[0] < 1.0 and 0.15 < policy.calibration.delay_s < 0.35
    assert policy.calibration.deceleration is None
