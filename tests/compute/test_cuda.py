"""The CUDA path: checks that need no GPU, followed by those that do."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numba
import pytest
import torch
from safetensors.torch import load_file
from torch.fx.experimental.proxy_tensor import make_fx

from eida.compute import devices
from eida.dynamics.fitted import as_dynamics, load_model
from eida.dynamics.recurrent import RecurrentModel
from eida.policy import sac
from eida.policy.layers import convert_to_torch
from eida.policy.recipes import RECIPES
from eida.policy.training import Trainer
from tests.compute import workloads

KERNEL_COUNT = 7
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def train_briefly(model, recipe="default", device=devices.CPU, task=None, **changes):
    tiny = {"transitions": 640, "robots": 32, "random_transitions": 0, "worlds": 2, "updates_per_step": 2}
    recipe = RECIPES[recipe].model_copy(update=tiny | changes)
    recipe = recipe.model_copy(update={"task": recipe.task.model_copy(update=task or {"episode_s": 1.0})})
    trainer = Trainer(model.platform, as_dynamics(model, device), recipe, seed=0)
    while not trainer.finished:
        trainer.train_round()
    return trainer


def test_kernels_match_cpu_on_cuda_simulator(tmp_path):
    script, file = Path(__file__).with_name("cuda_simulator_script.py"), tmp_path / "results.safetensors"
    assert int(subprocess.check_output([sys.executable, script, file])) == KERNEL_COUNT
    workloads.assert_matches_cpu(load_file(file))


def test_every_kernel_compiles_to_ptx(monkeypatch):
    pytest.importorskip("numba_cuda")
    from numba import cuda
    from numba.cuda import dispatcher

    from eida.compute import cuda as eida_cuda

    compiled = {}

    def compile_only(kernel, *_):
        def launch_kernel(*arguments):
            if kernel not in compiled:
                types = tuple(map(numba.typeof, arguments))
                compiled[kernel] = cuda.compile_ptx(eida_cuda.convert_for_cuda(kernel), types, cc=(8, 0))[0]
            kernel(*arguments)

        return launch_kernel

    monkeypatch.setattr(
        dispatcher, "get_current_device", lambda: type("A100", (), {"compute_capability": (8, 0)})
    )
    monkeypatch.setattr(devices, "_needs_cuda", lambda _: True)
    monkeypatch.setattr(cuda, "as_cuda_array", lambda tensor, sync: tensor.numpy())
    monkeypatch.setattr(eida_cuda, "configure_kernel", compile_only)
    workloads.run_all_workloads(devices.CPU, devices.CPU)
    assert len(compiled) == KERNEL_COUNT
    assert all(".entry" in code and "%ctaid.x" in code and "NRT_" not in code for code in compiled.values())


@pytest.mark.parametrize("recipe", RECIPES)
def test_traced_update_matches_eager_update(monkeypatch, recipe):
    """Like CUDA graph capture, tracing freezes Python control flow and rejects reads of tensor values."""

    def wrap_in_traced_graph(function, _):
        graphs = []
        return lambda: graphs[0]() if graphs else graphs.append(make_fx(lambda: function())())

    model = load_model(workloads.STORED_DIRECTORY)
    monkeypatch.setattr(
        sac, "_bind_gradient_kernel", lambda kernel, *arguments: partial(convert_to_torch(kernel), *arguments)
    )
    eager = train_briefly(model, recipe).sac
    monkeypatch.setattr(sac, "wrap_in_cuda_graph", wrap_in_traced_graph)
    assert eager.update_count > 20
    torch.testing.assert_close(
        train_briefly(model, recipe).sac.get_state_tensors(), eager.get_state_tensors(), rtol=0, atol=0
    )


@pytest.mark.parametrize("kind", ["", "calibrated", "stride", "recurrent", "ablated"])
def test_training_creates_no_tensor_on_default_device(monkeypatch, jackal, kind):
    monkeypatch.setattr(
        sac, "_bind_gradient_kernel", lambda kernel, *arguments: partial(convert_to_torch(kernel), *arguments)
    )
    # `asarray` keeps its input's device unless a default device is set.
    monkeypatch.setattr(torch, "asarray", lambda values, dtype: values.to(dtype))
    directory = workloads.STORED_DIRECTORY / kind.replace("ablated", "")
    model = RecurrentModel(jackal) if kind == "recurrent" else load_model(directory)
    task = {"episode_s": 1.0, "feedback": "command" if kind == "ablated" else "model"}
    expected = train_briefly(model, task=task).sac.get_state_tensors()
    with torch.device("meta"):  # A tensor created on the default device now has no values.
        torch.testing.assert_close(
            train_briefly(model, task=task).sac.get_state_tensors(), expected, rtol=0, atol=0
        )


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize(
    "command",
    [
        "train --dynamics nominal",
        "fit log",
        "adapt --robot model",
        "calibrate --robot model",
        "study navigation",
    ],
)
def test_commands_reject_cuda_without_gpu_before_writing(eida, tmp_path, command):
    result = eida(*command.split(), "--platform", "jackal", "--device", "cuda")
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "no NVIDIA GPU" in result.stderr
    assert not (tmp_path / "runs").exists()


@requires_gpu
def test_kernels_match_cpu_on_gpu():
    gpu = torch.device("cuda")
    workloads.assert_matches_cpu(workloads.run_all_workloads(gpu, gpu))


@requires_gpu
def test_gpu_training_reaches_high_success_rate():
    model, task = load_model(workloads.STORED_DIRECTORY), {"episode_s": 25.0}
    sizes = {"transitions": 1_500_000, "robots": 256, "updates_per_step": 4, "worlds": 200}
    assert (
        train_briefly(model, "default", torch.device("cuda"), task, **sizes).curve[-1][
            "validation_success_rate"
        ]
        > 0.9
    )
