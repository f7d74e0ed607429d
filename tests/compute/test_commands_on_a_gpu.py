"""Every entry point that takes a device, on a real GPU."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from eida.dynamics.fitted import as_dynamics, load_model
from eida.policy.checkpoint import restore_checkpoint, save_checkpoint
from eida.policy.policy import FILE_NAME, Policy
from eida.policy.recipes import Recipe
from eida.policy.training import Trainer
from eida.simulation.gymnasium_env import NavigationVectorEnv
from eida.simulation.sb3_env import NavigationVecEnv
from tests.compute import workloads

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DATA_DIRECTORY = Path(__file__).parents[2] / "data"


@pytest.fixture
def run_on_device(eida, tmp_path):
    """A function that runs a command on `device` and returns its summary."""

    def run(*arguments, device="cuda", output_directory=None):
        output_directory = output_directory or device
        result = eida(*arguments, "--device", device, "--out", output_directory)
        assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
        return json.loads((tmp_path / output_directory / "summary.json").read_text())

    return run


@pytest.mark.parametrize(
    ("platform", "recipe"),
    [("jackal", "default"), ("jackal", "published"), ("jackal", "rwm-u"), ("go2", "default")],
)
def test_gpu_fit_beats_nominal_model(run_on_device, platform, recipe):
    longest = run_on_device("fit", DATA_DIRECTORY / platform, "--platform", platform, "--recipe", recipe)[
        "horizons"
    ][-1]
    assert longest["position_rmse"] < 0.8 * longest["nominal_position_rmse"]


def test_gpu_calibration_matches_cpu(run_on_device):
    arguments = (
        "calibrate",
        "--platform",
        "jackal",
        "--robot",
        "model",
        "--interface",
        DATA_DIRECTORY / "interfaces/sluggish.toml",
    )
    cpu_summary, gpu_summary = (run_on_device(*arguments, device=device) for device in ("cpu", "cuda"))
    assert gpu_summary["converged"] and gpu_summary["time_s"] == pytest.approx(cpu_summary["time_s"], rel=0.5)
    for name, estimate in cpu_summary["parameters"].items():
        assert gpu_summary["parameters"][name] == (estimate and pytest.approx(estimate, abs=0.05)), name


def test_gpu_adapt_writes_policy_that_loads_on_cpu(run_on_device, tmp_path):
    run_on_device(
        "adapt", "--platform", "jackal", "--robot", "model", "--seconds", 20, "--transitions", 30_000
    )
    assert Policy.load(tmp_path / "cuda").recipe.transitions == 30_000


def test_navigation_study_trains_on_gpu(run_on_device, tmp_path):
    options = "--method", "nominal", "--seeds", 1, "--transitions", 30_000, "--worlds", "generated:0:2"

    def train_actor(device, output_directory):
        run_on_device(
            "study",
            "navigation",
            "--robot",
            "model",
            *options,
            device=device,
            output_directory=output_directory,
        )
        (path,) = (tmp_path / output_directory).rglob(FILE_NAME)
        return Policy.load(path.parent).actor.flat_parameters

    # A seed gives another random stream on CUDA, so a job that fell back to the CPU would reproduce its weights.
    cpu_weights = train_actor("cpu", "cpu")
    assert torch.equal(train_actor("cpu", "cpu-again"), cpu_weights)
    assert not torch.allclose(train_actor("cuda", "cuda"), cpu_weights, atol=0.01)
    assert len((tmp_path / "cuda/trials.csv").read_text().splitlines()) == 1 + 2 * 2


@pytest.mark.parametrize("kind", ["", "calibrated", "stride"])
def test_resumed_gpu_training_matches_uninterrupted(tmp_path, kind):
    model = load_model(workloads.STORED_DIRECTORY / kind)
    recipe = Recipe(transitions=2560, robots=32, random_transitions=0, worlds=2)
    uninterrupted, resumed = (
        Trainer(model.platform, as_dynamics(model, torch.device("cuda")), recipe, seed=0) for _ in range(2)
    )
    uninterrupted.train_round()
    save_checkpoint(uninterrupted, tmp_path)
    restore_checkpoint(resumed, tmp_path)
    for trainer in (uninterrupted, resumed):
        trainer.train_round()
    torch.testing.assert_close(resumed.sac.get_state_tensors(), uninterrupted.sac.get_state_tensors())


@pytest.mark.parametrize("adapter", [NavigationVectorEnv, NavigationVecEnv])
def test_gpu_adapters_return_arrays_and_end_episodes(adapter):
    env = adapter(64, worlds=2, device="cuda")
    env.reset()
    steps = [env.step(np.tile([1.0, 0.0], (64, 1))) for _ in range(100)]
    assert all(isinstance(step[0], np.ndarray) and np.isfinite(step[0]).all() for step in steps)
    assert np.any([step[2] for step in steps], axis=0).mean() > 0.5  # Driving straight, most robots collide.
