import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from eida.errors import EidaError
from eida.platforms import load_platform
from eida.policy.exported import ExportedPolicy
from eida.policy.policy import Policy
from eida.policy.recipes import RECIPES
from eida.policy.sac import build_actor_network


def sample_observations(policy, count=2000):
    settings, rng = policy.recipe.task.observation, np.random.default_rng(0)
    observations = rng.uniform(-1, 1, (count, settings.compute_size(policy.platform))).astype(np.float32)
    observations[:, : settings.range_count] = rng.uniform(0.2, 4, (count, settings.range_count))
    return observations


@pytest.fixture(scope="module")
def exported_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "policy.onnx"
    ExportedPolicy.load("shipped").save(path)
    return path


def test_onnx_matches_torch_for_shipped_policy(exported_file):
    policy = Policy.load("shipped")
    observations = sample_observations(policy)
    commands = ExportedPolicy.load(exported_file).compute_commands(observations)
    assert np.ptp(commands[:, 2]) > 1
    np.testing.assert_allclose(commands, policy.compute_commands(observations), atol=1e-5, rtol=0)


def test_in_memory_export_matches_export_from_file(exported_file, tmp_path):
    Policy.load("shipped").export().save(str(tmp_path / "policy.onnx"))
    assert ExportedPolicy.load(str(tmp_path / "policy.onnx")).to_bytes() == exported_file.read_bytes()


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_export_is_valid_onnx_for_each_recipe_with_three_axes(tmp_path, recipe):
    platform, settings = load_platform("go2"), recipe.task.observation
    actor = build_actor_network(recipe.sac, settings.compute_size(platform), settings.range_count, 3)
    actor.initialise_parameters(torch.Generator().manual_seed(0))
    policy = Policy(platform, recipe, actor)
    policy.save(tmp_path)
    model = onnx.load_from_string(ExportedPolicy.load(tmp_path).to_bytes())
    onnx.checker.check_model(model, full_check=True)
    observations = sample_observations(policy, 50)
    (commands,) = ReferenceEvaluator(model).run(None, {"observations": observations})
    np.testing.assert_allclose(commands, policy.compute_commands(observations), atol=1e-5, rtol=0)


def test_graph_clips_infinite_range(exported_file):
    policy = ExportedPolicy.load(exported_file)
    at_max_range, infinite = sample_observations(policy, 5), sample_observations(policy, 5)
    at_max_range[:, :20], infinite[:, :20] = policy.recipe.task.observation.range_max, np.inf
    np.testing.assert_array_equal(policy.compute_commands(infinite), policy.compute_commands(at_max_range))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:5000],
        lambda data: data[:50_000] + bytes([data[50_000] ^ 64]) + data[50_001:],
        lambda data: b"hello, robot",
    ],
    ids=["empty", "truncated", "flipped bit", "text"],
)
def test_load_rejects_damaged_file(exported_file, tmp_path, damage):
    (tmp_path / "bad.onnx").write_bytes(damage(exported_file.read_bytes()))
    with pytest.raises(EidaError, match="damaged or not from"):
        ExportedPolicy.load(tmp_path / "bad.onnx")


def test_speed_cap_limits_policy_in_free_space(exported_file):
    def compute_speeds(speed_cap):
        navigator = ExportedPolicy.load(exported_file).navigator(speed_cap=speed_cap)
        inputs = np.full(720, np.inf), np.zeros(3), np.array([0.4, 0, 0]), np.array([5.0, 0])
        return [navigator.command(*inputs)[0] for _ in range(8)]

    assert max(compute_speeds(None)) > 0.8
    assert 0.35 < max(compute_speeds(0.4)) <= 0.4


def test_export_needs_no_torch_and_preserves_existing_file(tmp_path):
    program = "import sys; sys.modules['torch'] = None; from eida.cli import main; main()"

    def run_export(*options):
        command = [sys.executable, "-c", program, "export", "shipped", "--out", tmp_path / "p.onnx", *options]
        return subprocess.run(command, capture_output=True, text=True)

    (tmp_path / "p.onnx").write_text("existing content")
    assert "exists already" in run_export().stderr
    assert (tmp_path / "p.onnx").read_text() == "existing content"
    assert run_export("--overwrite").returncode == 0
    assert ExportedPolicy.load(tmp_path / "p.onnx").platform.name == "jackal"
