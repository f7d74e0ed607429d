"""Files that users stored must open in every later release. Never rewrite those under `stored/`."""

from pathlib import Path

import numpy as np
import pytest
import torch

from eida.calibration.response_map import ResponseMap
from eida.calibration.result import Calibration
from eida.dynamics.fitted import load_dynamics
from eida.platforms import load_platform
from eida.policy.exported import ExportedPolicy
from eida.policy.policy import Policy
from eida.recordings.logs import read_logs

V1 = Path(__file__).parent / "stored/v1"


def test_version_1_recording_loads_unchanged():
    row = read_logs([V1]).table.iloc[19]
    assert row[["t", "cmd_vx", "wz", "x"]].tolist() == pytest.approx(
        [1.9, -1.3545, -0.4395, 0.2158], abs=1e-4
    )


def test_version_1_mlp_dynamics_predict_unchanged(jackal):
    dynamics = load_dynamics(V1, jackal)
    for _ in range(20):
        output = dynamics.step(torch.tensor([[1.0, 0, 1.0]]))
    assert output.increment[0].tolist() == pytest.approx([0.0995, -0.0113, 0.1364], abs=2e-4)
    assert output.twist_body[0].tolist() == pytest.approx([0.9887, 0, 1.3732], abs=2e-4)


def test_version_1_policy_commands_are_unchanged():
    navigator = Policy.load(V1).navigator(guided=False)
    inputs = np.linspace(0.6, 3, 720), np.zeros(3), np.array([0.5, 0, 0.1]), np.array([1.0, 4])
    commands = [navigator.command(*inputs) for _ in range(3)]
    np.testing.assert_allclose(
        commands, [[0.194, 0, 1.0129], [-0.0242, 0, 1.0266], [-0.0574, 0, 1.0274]], atol=3e-4
    )


def test_version_1_onnx_commands_are_unchanged():
    navigator = ExportedPolicy.load(V1 / "policy.onnx").navigator(guided=False)
    inputs = np.linspace(0.6, 3, 720), np.zeros(3), np.array([0.5, 0, 0.1]), np.array([1.0, 4])
    assert [navigator.command(*inputs) for _ in range(12)][-1] == pytest.approx(
        [-0.2346, 0, 1.0421], abs=3e-4
    )


@pytest.mark.parametrize(
    ("kind", "name", "increment"),
    [("calibrated", "jackal", [0.0701, -0.0038, 0.0362]), ("stride", "go2", [0.0982, 0.0044, 0.0972])],
)
def test_version_1_calibrated_and_stride_dynamics_predict_unchanged(kind, name, increment):
    dynamics = load_dynamics(V1 / kind, load_platform(name))
    outputs = [dynamics.step(torch.tensor([[1.0, 0, 1.0]])) for _ in range(6)]
    assert outputs[-1].increment[0].tolist() == pytest.approx(increment, abs=2e-4)


def test_version_1_response_map_predicts_unchanged():
    assert ResponseMap.load(V1 / "response").predict([0.5, 0, 0.3]) == pytest.approx(
        [0.5149, 0, 0.4637], abs=2e-4
    )


def test_version_1_response_map_loads_as_invertible_calibration():
    command = Calibration.load(V1 / "response").command_for([0.5149, 0, 0.4637])
    assert command == pytest.approx([0.5, 0, 0.3], abs=1e-3)


@pytest.mark.parametrize(
    ("tracks", "expected"), [([], [0.8889, 0, 0.967]), ([2.5, 0.3, -1, 0, 0.25], [0.9775, 0, -1.0277])]
)
def test_version_1_policy_with_tracks_commands_are_unchanged(tracks, expected):
    navigator = Policy.load(V1 / "tracks").navigator(guided=False, speed_cap=1.0)
    inputs = np.linspace(1.6, 3, 720), np.zeros(3), np.array([0.5, 0, 0.1]), np.array([4.0, 1])
    commands = [navigator.command_with_tracks(*inputs, np.reshape(tracks, (-1, 5))) for _ in range(3)]
    assert commands[-1] == pytest.approx(expected, abs=3e-4)
