"""Each workflow on the model robot, at its smallest size."""

import json
import logging

import numpy as np
import pytest
import torch

import eida
from eida.cli import app
from eida.dynamics.nominal import NominalDynamics
from eida.policy.exported import ExportedPolicy
from eida.policy.recipes import Recipe
from eida.robots.model import ModelRobot
from eida.workflows import demo

INTERFACE = eida.Interface(gain_x=0.6, gain_yaw=0.8, delay_s=0.1, lag_s=0.15)
ROBOT = eida.RobotConfig("model", INTERFACE)
SMALL_RECIPE = Recipe(worlds=5, random_transitions=1000, transitions=2048)
ONE_TRIAL = {"worlds": "generated:0:1", "trial_count": 1}


@pytest.fixture(scope="module")
def recording():
    return eida.collect_recording("jackal", ROBOT, duration_s=60)


@pytest.fixture
def short_fit(monkeypatch):
    monkeypatch.setattr("eida.dynamics.training.mlp_fitting.UPDATE_COUNT", 300)


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())


def test_objects_pass_from_recording_to_exported_policy(recording, jackal, tmp_path, short_fit):
    assert recording.duration_s == pytest.approx(60, abs=1.5)
    updates = []
    fit = eida.fit_dynamics(recording, jackal, on_progress=updates.append)
    horizon = fit.summary["horizons"][-1]
    assert fit.output_directory is None and horizon["position_rmse"] < horizon["nominal_position_rmse"]
    training = eida.train_policy(jackal, fit.model, recipe=SMALL_RECIPE, on_progress=updates.append)
    assert training.summary["transitions"] == 2048
    assert {update.stage: update.completed / update.total for update in updates} == {
        "Fitting": 1,
        "Training": 1,
    }
    exported = ExportedPolicy.load(eida.export_policy(training.policy, str(tmp_path / "rover.onnx")))
    observations = np.ones((1, SMALL_RECIPE.task.observation.compute_size(jackal)), np.float32)
    expected = training.policy.compute_commands(observations)
    assert exported.compute_commands(observations) == pytest.approx(expected, abs=1e-4)


def test_calibration_from_recording_is_exported_and_trained_on(recording, tmp_path):
    inspection = eida.inspect_logs(recording)
    assert inspection.recording.duration_s == pytest.approx(recording.duration_s)
    calibration = eida.calibrate_from_logs(inspection.recording, "jackal")
    assert calibration.command_for((0.3, 0, 0))[0] == pytest.approx(0.3 / INTERFACE.gain_x, rel=0.05)
    path = eida.export_controller_parameters(calibration, tmp_path / "nav2.yaml")
    assert "velocity_smoother" in path.read_text()
    policy = eida.train_policy("jackal", calibration, recipe=SMALL_RECIPE).policy
    assert policy.calibration == calibration.compute_response_bounds(policy.platform)


def test_train_policy_accepts_dynamics_instance(jackal):
    from_instance = eida.train_policy(jackal, NominalDynamics(jackal), recipe=SMALL_RECIPE).policy
    from_name = eida.train_policy(jackal, "nominal", recipe=SMALL_RECIPE).policy
    assert from_instance.export().to_bytes() == from_name.export().to_bytes()


def test_robot_instance_is_calibrated_then_evaluated_and_left_stopped(jackal):
    class TrackedRobot(ModelRobot):
        def step(self, commands, duration_s):
            self.last_commands = commands
            return super().step(commands, duration_s)

        def close(self):
            pytest.fail("the caller's robot was closed")

    robot = TrackedRobot(jackal, [INTERFACE])
    calibration = eida.calibrate_robot(jackal, robot, max_duration_s=20)
    assert calibration.predict([0.5, 0, 0])[0] == pytest.approx(0.3, rel=0.1)
    assert eida.evaluate_navigator("shipped", robot, **ONE_TRIAL).success_rate == 1
    assert not robot.last_commands.any()


def test_evaluate_navigator_accepts_factory_and_restores_torch_threads(steady):
    thread_count = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        result = eida.evaluate_navigator(lambda: steady(vx=0), "model", **ONE_TRIAL)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(thread_count)
    assert list(result.trials["outcome"]) == ["timeout"] and result.success_rate == result.collision_rate == 0
    assert np.ptp(result.paths["x"]) == 0


def test_adaptation_result_is_evaluated_on_its_model(monkeypatch):
    monkeypatch.setattr("eida.evaluation.success_prediction.PREDICTION_WORLD_COUNT", 1)
    result = eida.adapt_policy("jackal", ROBOT, duration_s=20, transition_count=512)
    assert result.calibration.parameters["gain_x"].mean == pytest.approx(INTERFACE.gain_x, rel=0.1)
    assert result.predicted_success_rate == 0 and result.policy.calibration is not None
    evaluation = eida.evaluate_navigator(
        "shipped", eida.RobotConfig("fitted", dynamics=result.model), **ONE_TRIAL
    )
    assert evaluation.success_rate == 1


def test_command_line_and_python_write_same_summaries(tmp_path, capsys):
    calibrate = "calibrate --platform jackal --robot model --max-seconds 5 --seed 3 --out"
    evaluate = "evaluate shipped --robot model --worlds generated:0:1 --trials 1 --seed 3 --out"
    for command in (calibrate, evaluate):
        app([*command.split(), str(tmp_path / command.split()[0])], standalone_mode=False)
    assert capsys.readouterr().out.count("Report: ") == 2
    calibration = eida.calibrate_robot("jackal", "model", max_duration_s=5, seed=3)
    assert calibration.summary == read_summary(tmp_path / "calibrate")
    evaluation = eida.evaluate_navigator(eida.Policy.load("shipped"), "model", seed=3, **ONE_TRIAL)
    expected = read_summary(tmp_path / "evaluate")
    del (
        expected["settings"]["policy"],
        evaluation.summary["settings"]["policy"],
    )  # The object is serialised anew.
    assert evaluation.summary == expected


def test_finished_run_is_loaded_from_output_directory(tmp_path, caplog):
    first = eida.collect_recording("jackal", ROBOT, duration_s=6, output_directory=str(tmp_path))
    with caplog.at_level(logging.INFO, "eida"):
        second = eida.collect_recording(
            "jackal",
            ROBOT,
            duration_s=6,
            output_directory=tmp_path,
            on_progress=lambda _: pytest.fail("repeated"),
        )
    assert second.table.equals(first.table) and "already holds" in caplog.text


def test_studies_return_their_tables():
    calibration = eida.run_calibration_study(
        "jackal", "model", session_count=2, max_duration_s=5, methods=["default"]
    )
    assert list(calibration.tables["sessions"]["method"]) == ["default", "default"]
    navigation = eida.run_navigation_study(robot="model", methods=["dwa"], **ONE_TRIAL)
    assert list(navigation.tables["trials"]["method"]) == ["dwa"]


def test_demo_writes_every_stage(tmp_path, monkeypatch, short_fit):
    for name, value in {"RECORDING_MINUTES": 1, "TRANSITION_COUNT": 512, "WORLDS": "generated:0:1"}.items():
        monkeypatch.setattr(demo, name, value)
    result = eida.run_demo(output_directory=tmp_path)
    assert result.output_directory == tmp_path and read_summary(tmp_path)["trials"] == len(result.trials) == 1
    assert len(list(tmp_path.glob("*/report.html"))) == 4


def test_generate_platform_returns_what_it_writes(tmp_path):
    values = {
        "diameter": 0.3,
        "max_vx": 1,
        "max_wz": 2,
        "lidar_fov_deg": 360,
        "lidar_x": 0,
        "lidar_yaw_deg": 0,
    }
    platform = eida.generate_platform(path=tmp_path / "disc.toml", **values)
    assert (
        platform
        == eida.load_platform(tmp_path / "disc.toml")
        == eida.generate_platform(name="disc", **values)
    )
    assert platform.velocity_limits.tolist() == [1, 0, 2]
    with pytest.raises(eida.EidaError, match="max_speed"):
        eida.generate_platform(max_speed=1, **values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eida.adapt_policy("jackal", "model", duration_s=1), "`duration_s` must be from 10"),
        (lambda: eida.adapt_policy("jackal", "model", excitation="best"), "`excitation` must be"),
        (lambda: eida.calibrate_robot("jackal", None), "Give a backend name"),
        (lambda: eida.collect_recording("jackal", "model", duration_s=float("nan")), "not nan"),
        (lambda: eida.fit_dynamics("a.bag", "jackal", recipe="best"), "`recipe` must be"),
        (lambda: eida.evaluate_navigator("shipped", "ros"), "needs a simulated robot"),
        (lambda: eida.evaluate_navigator("shipped", "model", speed_limit=1), "`speed_limit` has no effect"),
        (lambda: eida.export_policy("shipped", "policy.yaml"), r"ends in \.onnx"),
        (lambda: eida.run_calibration_study("jackal", "gazebo"), "simulates batches"),
        (lambda: eida.run_go2_bridge(heights_m=(1, 0)), "`heights_m` must rise"),
        (lambda: eida.drive_to_goal("shipped", "model", (1, 0)), "needs a RosConfig"),
    ],
)
def test_invalid_argument_is_rejected(call, message):
    with pytest.raises(eida.EidaError, match=message):
        call()
