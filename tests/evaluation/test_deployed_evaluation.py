"""`eida evaluate --deployed`, sensor models, ONNX input and the safety metrics."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from eida.calibration.result import Calibration
from eida.dynamics.fitted import load_model
from eida.dynamics.nominal import NominalDynamics
from eida.errors import EidaError
from eida.evaluation.safety_metrics import compute_rate_interval, measure_clearance
from eida.navigation.classical import PLANNERS
from eida.navigation.mppi.navigator import Mppi
from eida.navigation.sensor_model import SensorModel, SensorSimulator
from eida.platforms import load_platform
from eida.policy.adaptation_recipe import compute_response_bounds
from eida.policy.exported import ExportedPolicy
from eida.policy.policy import SHIPPED, Policy
from eida.robots.model import IdealRobot
from eida.worlds.scene import ExactScene
from eida.worlds.world import World

V1 = Path(__file__).parents[1] / "stored/v1"
CYLINDER_AHEAD = World("post", [(5.0, 0.0)], 0.1, np.zeros(3), np.zeros(2))


def test_deployed_onnx_policy_succeeds_with_delayed_scans_within_the_speed_limit(eida, tmp_path):
    ExportedPolicy.load("shipped").save(tmp_path / "policy.onnx")
    (tmp_path / "prompt.toml").write_text("lag_s = 0.08")
    (tmp_path / "late.toml").write_text("scan_latency_s = 0.35\ndropout_fraction = 0.05")
    result = eida(
        *("evaluate", "policy.onnx", "--deployed", "--robot", "model", "--interface", "prompt.toml"),
        *("--sensor-model", "late.toml", "--worlds", "tight:0:4", "--trials", 1, "--out", "run"),
    )
    assert result.returncode == 0, result.stderr
    summary, trials = (
        json.loads((tmp_path / "run/summary.json").read_text()),
        pd.read_csv(tmp_path / "run/trials.csv"),
    )
    assert summary["success_rate"] == 1 and summary["at_fault_collision_rate"] == 0
    assert 0.5 < summary["success_rate_low"] < 1 and 0 < summary["collision_rate_high"] < 0.5
    assert 0.02 < summary["min_clearance_m"] == pytest.approx(trials["min_clearance_m"].min(), abs=1e-4)
    assert 0.1 < summary["max_speed_near_obstacles"] <= 0.501
    assert (
        "Minimum clearance" in result.stdout
        and "deployed at 0.5 m/s" in (tmp_path / "run/report.html").read_text()
    )


def sample_messages(platform, model, step_count=20, twist=(1.0, 0.0, 0.0)):
    robot, scene = IdealRobot(1), ExactScene(platform)
    scene.reset(CYLINDER_AHEAD)
    sensors = SensorSimulator(model, platform, scene, 0.1, np.random.default_rng(0))
    sensors.sample_messages(robot.reset(np.zeros((1, 3)), 0))
    return [sensors.sample_messages(robot.step(np.array([twist]), 0.1)) for _ in range(step_count)]


def test_delayed_messages_have_past_values_and_their_original_stamps(jackal):
    messages = sample_messages(
        jackal, SensorModel(scan_latency_s=0.35, odometry_latency_s=0.12, range_noise_m=0)
    )[-1]
    assert (messages.scan.stamp_s, messages.odometry[-1].stamp_s) == pytest.approx((1.65, 1.88))
    assert messages.scan.ranges.min() == pytest.approx(5 - 0.1 - jackal.lidar.x - 1.65, abs=1e-3)
    assert messages.odometry[-1].pose == pytest.approx([1.88, 0, 0])


def test_scan_rate_dropouts_and_gyro_bias_have_their_stated_values(jackal):
    steps = sample_messages(jackal, SensorModel(scan_rate_hz=4, dropout_fraction=0.3, gyro_bias=0.1))
    scans = [step.scan.ranges for step in steps if step.scan]
    assert len(scans) == 8 and np.isnan(scans).mean() == pytest.approx(0.3, abs=0.02)
    odometry = steps[-1].odometry[-1]
    assert odometry.twist_body[2] == pytest.approx(0.1)
    assert odometry.pose == pytest.approx([math.sin(0.2) / 0.1, (1 - math.cos(0.2)) / 0.1, 0.2], abs=0.011)


def test_rate_interval_is_wilsons_and_repeats_of_a_world_add_nothing():
    events, worlds = pd.Series([True] * 17 + [False] * 3), pd.Series(range(20))
    expected = binomtest(17, 20).proportion_ci(0.9, method="wilson")
    assert compute_rate_interval(events, worlds) == pytest.approx(tuple(expected))
    repeated = (pd.concat([series] * 3, ignore_index=True) for series in (events, worlds))
    assert compute_rate_interval(*repeated) == pytest.approx(tuple(expected))


def test_clearance_and_speed_of_a_straight_pass(jackal):
    times_s = np.arange(0, 10, 0.1)
    path = np.column_stack([times_s, 0.8 * times_s, np.full(100, 0.4), np.zeros(100)])
    assert measure_clearance(path, CYLINDER_AHEAD, jackal, has_collided=False) == pytest.approx(
        {"min_clearance_m": 0.4 - 0.1 - jackal.footprint.width / 2, "max_speed_near_obstacles": 0.8}
    )


@pytest.mark.parametrize("name", ["policy", "mppi", "dwa", "eband"])
def test_navigator_stops_on_a_scan_without_readings_and_rejects_a_wrong_beam_count(jackal, name):
    if name == "policy":
        navigator = ExportedPolicy.load("shipped").navigator()
    else:
        navigator = Mppi(jackal, NominalDynamics(jackal)) if name == "mppi" else PLANNERS[name](jackal)
    state, clear = (np.zeros(3), np.zeros(3), np.array([5.0, 0.0])), np.full(720, np.inf)
    assert [navigator.command(clear, *state) for _ in range(3)][-1][0] > 0
    blind_ahead = np.where(np.abs(jackal.lidar.angles_body) < 1.75, np.nan, clear)
    for scan in (np.full(720, np.nan), np.zeros(720), blind_ahead):
        assert not navigator.command(scan, *state).any()
    with pytest.raises(EidaError, match=r"\(360,\).*720 beams"):
        navigator.command(clear[:360], *state)


def test_calibration_is_stored_in_the_exported_onnx_file(tmp_path):
    model = load_model(V1 / "calibrated")
    bounds = compute_response_bounds(model)
    assert (
        bounds.gains[0] > np.exp(model.parameters[0]).mean() and bounds.delay_s > model.parameters[5].mean()
    )
    replace(Policy.load(SHIPPED), calibration=bounds).save(tmp_path)
    ExportedPolicy.load(tmp_path).save(tmp_path / "policy.onnx")
    assert ExportedPolicy.load(tmp_path / "policy.onnx").calibration == bounds
    assert ExportedPolicy.load(V1 / "policy.onnx").calibration is None


def write_summary(directory, command, **changes):
    parameters = {"delay_s": {"mean": 0.3, "low": 0.2, "high": 0.4}, "acceleration": None}
    settings = {"platform": load_platform("jackal").model_dump()}
    summary = {"command": command, "settings": settings, "parameters": parameters} | changes
    (directory / "summary.json").write_text(json.dumps(summary))


def test_version_1_adapt_directory_gives_its_policy_the_summarys_calibration(tmp_path):
    (tmp_path / "policy").mkdir()
    shutil.copy(V1 / "policy.safetensors", tmp_path / "policy")
    write_summary(tmp_path, "adapt")
    calibration = ExportedPolicy.load(tmp_path).calibration
    assert (calibration.delay_s, calibration.deceleration) == pytest.approx((0.43, 2.5))


def load_response_bounds(directory, platform):
    return Calibration.load(directory, summary_only=True).compute_response_bounds(platform)


def test_calibration_of_another_or_a_car_like_robot_is_rejected(jackal, tmp_path):
    write_summary(tmp_path, "calibrate")
    assert load_response_bounds(tmp_path, jackal).deceleration is None
    with pytest.raises(EidaError, match="is of jackal, not of go2"):
        load_response_bounds(tmp_path, load_platform("go2"))
    write_summary(tmp_path, "calibrate", kinematics="car_like")
    with pytest.raises(EidaError, match="car-like"):
        load_response_bounds(tmp_path, jackal)
