import json
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from eida import adapt_policy
from eida.adaptation.fitting import fit_session
from eida.adaptation.session import create_adaptation_session
from eida.calibration import parameters as layout
from eida.calibration.discrete_filter import (
    DiscreteResponse,
    DiscreteResponseModel,
    step_response_model,
)
from eida.calibration.loop import record_session
from eida.compute.devices import CPU, move_to_device
from eida.dynamics.dynamics import Past, reset_robots
from eida.dynamics.fitted import load_dynamics, save_model
from eida.dynamics.grey_box import LINEAR_TERM_COUNT, CalibratedDynamics, build_residual_features
from eida.errors import EidaError
from eida.geometry import compute_relative_pose
from eida.platforms import load_platform
from eida.policy.adaptation_recipe import build_adaptation_recipe
from eida.policy.recipes import Recipe
from eida.recordings.recording import COMMAND
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot

LIMITED_INTERFACE = Interface(
    gain_x=0.85, gain_yaw=0.55, speed_limit=1.2, yaw_rate_limit=0.5, delay_s=0.08, lag_s=0.4
)


def run_session(platform, interface, duration_s=60, seed=0):
    session = create_adaptation_session(platform, np.random.default_rng(seed), duration_s)
    with closing(ModelRobot(platform, [interface], brake=True)) as robot:
        return session, record_session(robot, session, seed)


@pytest.fixture(scope="module")
def recorded_session(jackal):
    return run_session(jackal, LIMITED_INTERFACE)


@pytest.fixture(scope="module")
def adaptation(jackal, recorded_session):
    return fit_session(recorded_session[1], jackal, seed=0)


@pytest.mark.parametrize("seed", range(3))
def test_discrete_response_matches_interface_at_100_hz(jackal, seed):
    rng = np.random.default_rng(seed)
    interface = LIMITED_INTERFACE.model_copy(
        update={"delay_s": rng.uniform(0, 0.5), "lag_s": rng.uniform(0.05, 0.5)}
    )
    parameters = np.r_[layout.encode_interface(interface), np.log([1e4, 1e4, 1e4])][:, None]
    commands = np.repeat(rng.uniform(-1, 1, (12, 3)) * jackal.velocity_limits, 5, axis=0)
    robot = ModelRobot(jackal, [interface])
    poses = np.array(
        [
            robot.reset(np.zeros((1, 3)), 0).best_pose[0],
            *(robot.step(command[None], 0.1).best_pose[0] for command in commands),
        ]
    )
    response_model = DiscreteResponseModel(parameters, 0.1)
    batch_twists = response_model.simulate_commands(commands[None]).body_twist[0]
    np.testing.assert_allclose(
        batch_twists[:, [0, 2]], 10 * compute_relative_pose(poses[:-1], poses[1:])[:, [0, 2]], atol=0.07
    )
    state, tables = (
        torch.from_numpy(response_model.create_rest_state(np.zeros(1))),
        move_to_device(response_model.tables, CPU),
    )
    stepwise_twists = [
        step_response_model(tables, state, command[None]).body_twist[0].numpy()
        for command in torch.tensor(commands).float()
    ]
    np.testing.assert_allclose(stepwise_twists, batch_twists, atol=1e-5)


def test_session_respects_duration_workspace_and_command_rate(recorded_session):
    session, recording = recorded_session
    commands = recording.table[COMMAND].to_numpy()
    assert 55 < recording.duration_s <= 60
    assert session.min_clearance_m > 0.3
    np.testing.assert_array_equal(commands[:-1:2], commands[1::2])
    assert np.abs(commands[:40]).max() <= 0.2 and not commands[-10:].any()
    assert (commands[:-1, 0] * commands[1:, 0] < -0.1).sum() >= 3


@pytest.mark.parametrize(("name", "seed"), [("jackal", 1), ("go2", 2)])
def test_adaptation_stays_in_workspace_with_high_gain_and_delay(name, seed):
    interface = Interface(gain_x=1.8, gain_y=1.8, gain_yaw=0.5, delay_s=0.4, lag_s=0.4)
    assert run_session(load_platform(name), interface, duration_s=40, seed=seed)[0].min_clearance_m > 0


def test_session_aborts_when_robot_stops_responding(jackal):
    class StallingRobot(ModelRobot):
        step_count = 0

        def step(self, commands, duration_s):
            self.step_count += 1
            return super().step(commands if self.step_count < 300 else np.zeros_like(commands), duration_s)

    session = create_adaptation_session(jackal, np.random.default_rng(0), 60)
    with pytest.raises(EidaError, match=r"after 2\d\.\d s: the robot does not move"):
        record_session(StallingRobot(jackal, [Interface()]), session, 0)


def test_fit_recovers_interface_from_one_minute(adaptation):
    estimates = adaptation.summarize_parameters()
    for name, expected in LIMITED_INTERFACE.model_dump(exclude={"gain_y"}).items():
        assert estimates[name]["mean"] == pytest.approx(expected, abs=0.03), name
    assert estimates["gain_y"] is None and estimates["skid_acceleration"] is None


def test_residual_vanishes_at_rest_and_far_from_data(adaptation):
    def build_features(speed):
        return build_residual_features(
            DiscreteResponse(*np.full((5, 1, 3), speed)), adaptation.model.centres, adaptation.model.widths
        )

    assert not build_features(0.0).any()
    assert (
        build_features(5.0)[:, LINEAR_TERM_COUNT:].max()
        < 1e-6
        < build_features(0.1)[:, LINEAR_TERM_COUNT:].max()
    )


def test_dynamics_sample_variant_per_episode_and_survive_saving(jackal, adaptation, tmp_path):
    def simulate_steady_state(dynamics):
        dynamics.reset(Past.at_rest(200))
        reset_robots(dynamics, torch.ones(200, dtype=torch.bool), torch.Generator().manual_seed(0))
        return [dynamics.step(torch.tensor([[1.0, 0, 0]] * 200)) for _ in range(30)][-1]

    save_model(adaptation.model, tmp_path)
    output = simulate_steady_state(load_dynamics(tmp_path, jackal))
    torch.testing.assert_close(output, simulate_steady_state(CalibratedDynamics(adaptation.model)))
    speeds = 10 * output.increment[:, 0]
    assert speeds.mean() == pytest.approx(0.85, abs=0.02) and len(speeds.unique()) > 30
    assert 0.015 < (output.twist_body[:, 0] / speeds).std() < 0.08
    randomised = 10 * simulate_steady_state(load_dynamics("randomised", jackal)).increment[:, 0]
    assert [randomised.min(), randomised.max()] == pytest.approx([0.5, 1.6], abs=0.06)


@pytest.mark.parametrize("gain", [0.5, 0.85, 1.8])
def test_recipe_scales_commands_to_same_true_speed_for_any_gain(adaptation, gain):
    parameters = adaptation.model.parameters.copy()
    parameters[layout.LOG_GAIN] += np.log(gain / LIMITED_INTERFACE.gain_x)
    task = build_adaptation_recipe(replace(adaptation.model, parameters=parameters)).task
    assert gain * task.top_speed == pytest.approx(1.1, abs=0.04)
    assert gain * task.reverse_speed == pytest.approx(Recipe().task.reverse_speed, rel=0.04)


@pytest.mark.parametrize(
    ("interface", "expected_message"),
    [
        ("gain_x = 0\ngain_yaw = 0", "does not move"),
        ("gain_yaw = 0", "wz"),
        ("delay_s = 0.8", "past the limit of 0.6 s"),
    ],
)
def test_adapt_trains_no_policy_for_undrivable_robot(eida, tmp_path, interface, expected_message):
    (tmp_path / "bad.toml").write_text(interface)
    result = eida(
        "adapt",
        "--platform",
        "jackal",
        "--robot",
        "model",
        "--interface",
        "bad.toml",
        "--seconds",
        30,
        "--out",
        "run",
    )
    assert result.returncode == 1 and expected_message in result.stderr.splitlines()[-1]
    assert not (tmp_path / "run/policy").exists() and (tmp_path / "run/recording.parquet").exists()


def test_adapt_resumes_without_reopening_robot(tmp_path, jackal, monkeypatch):
    def fail_to_open_robot(*_, **__):
        raise AssertionError("the robot was opened again")

    def raise_interruption(*_, **__):
        raise EidaError("interrupted")

    adapt = partial(
        adapt_policy, jackal, "model", duration_s=20, transition_count=512, output_directory=tmp_path
    )
    monkeypatch.setattr("eida.evaluation.success_prediction.PREDICTION_WORLD_COUNT", 3)
    with monkeypatch.context() as patch, pytest.raises(EidaError, match="interrupted"):
        patch.setattr("eida.workflows.adapt.run_training", raise_interruption)
        adapt()
    monkeypatch.setattr("eida.workflows.adapt.open_robot", fail_to_open_robot)
    adapt()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["robot_time_s"] <= 20 and summary["wall_s"] > 0
    # The policy is practically untrained after 512 transitions.
    assert summary["predicted_success_rate"] == 0 < summary["predicted_success_high"]
    assert (tmp_path / "policy/policy.safetensors").exists()
    assert "Where the model has no data" in (tmp_path / "report.html").read_text()
