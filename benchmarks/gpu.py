"""The SAC update and the simulator against their baselines on one NVIDIA GPU. JAX needs its CUDA build."""

import os

import jax
import sbx
import stable_baselines3
import torch

from benchmarks.sac import build_baseline_update, build_eida_update, report_updates
from benchmarks.simulator import TASK, build_jaxnav_step
from benchmarks.timing import measure_seconds_per_call
from eida.compute.devices import open_device
from eida.policy.recipes import RECIPES
from eida.simulation.gymnasium_env import make_simulator

ROBOT_COUNTS = (256, 4096, 65_536)


def add_synchronisation(function):
    return lambda: (function(), torch.cuda.synchronize())


def build_eida_step(robot_count: int):
    simulator = make_simulator(robot_count, task=TASK, device="cuda")
    simulator.reset(0)
    actions = torch.rand(robot_count, 2, device="cuda") * 2 - 1
    return add_synchronisation(lambda: simulator.restart_episodes(simulator.step(actions).ended))


def compare_on_gpu(gpu: torch.device) -> None:
    for name, recipe in RECIPES.items():
        implementations = {
            "Stable-Baselines3": add_synchronisation(build_baseline_update(stable_baselines3, recipe, gpu)),
            "SBX": build_baseline_update(sbx, recipe, gpu),
            "eida": add_synchronisation(build_eida_update(recipe, gpu)),
        }
        report_updates(f"An update, {name:10}", recipe, implementations, round_s=0.3)
    for robot_count in ROBOT_COUNTS:
        implementations = {"JaxNav": build_jaxnav_step(robot_count), "eida": build_eida_step(robot_count)}
        for label, seconds in measure_seconds_per_call(implementations, round_s=0.2).items():
            print(f"{robot_count:6} robots  {label:7} {robot_count / seconds:12,.0f} steps/s", flush=True)


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the memory.
    device = open_device("cuda")
    print(torch.cuda.get_device_name(), "and, for JAX,", jax.devices("gpu")[0].device_kind)
    compare_on_gpu(device)
