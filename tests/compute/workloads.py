"""Workloads that use every GPU kernel, with the same random numbers on any device."""

from pathlib import Path

import numpy as np
import torch

from eida.calibration.estimators.gauss_newton import ExtendedPosterior
from eida.calibration.rollout import predict_window_means
from eida.calibration.steady_state import compute_steady_state
from eida.compute.simd import use_rollout_device
from eida.dynamics.dynamics import Past
from eida.dynamics.fitted import as_dynamics, load_model
from eida.dynamics.nominal import NominalDynamics
from eida.platforms import load_platform
from eida.policy.losses import TransitionBatch
from eida.policy.recipes import SacSettings
from eida.policy.replay import ReplayBuffer
from eida.simulation.simulator import Simulator
from eida.simulation.task import Task
from eida.simulation.training_worlds import generate_world_batch
from eida.worlds.generate import WorldPurpose

STORED_DIRECTORY = Path(__file__).parent.parent / "stored/v1"
ROBOT_COUNT, STEP_COUNT = 6, 14


def run_simulator(device):
    """Run episodes with collisions, truncations, goal reversals and restarts, and sample a replay batch."""
    platform, generator = load_platform("jackal"), torch.Generator().manual_seed(0)
    task = Task(
        episode_s=0.9,
        turn_backs_per_s=1,
        capped_share=0.3,
        cheap_lidar_fraction=0.3,
        margin=0.1,
        beams_per_sector=1,
    )
    worlds = generate_world_batch(platform, task, WorldPurpose.TRAINING, 1)
    simulator = Simulator(platform, NominalDynamics(platform, device), worlds, task, ROBOT_COUNT)
    state, settings = simulator.buffers, SacSettings(batch=16)

    def sample_random_numbers():
        state.uniforms.copy_(torch.rand(state.uniforms.shape, generator=generator))
        state.normals.copy_(torch.randn(state.normals.shape, generator=generator))

    simulator._sample_random_numbers = sample_random_numbers
    size = simulator.observations.shape[1]
    batch = TransitionBatch._make(
        torch.zeros(16, *shape, device=device) for shape in ([size], [2], [], [], [size])
    )
    replay = ReplayBuffer(1000, ROBOT_COUNT, settings, batch)
    simulator.reset()
    for _ in range(STEP_COUNT):
        observations = simulator.observations.clone()
        actions = (2.5 * torch.rand(ROBOT_COUNT, 2, generator=generator) - 1).to(device)
        step = simulator.step(actions)
        replay.add_step(observations, actions, step)
        simulator.restart_episodes(step.ended)
    replay._sample_indices.copy_(torch.randint(ROBOT_COUNT * (STEP_COUNT - 4), (16,), generator=generator))
    replay._gather_batch()
    return {"ring": replay.ring_buffer[:STEP_COUNT], "pose": state.pose, **batch._asdict()}


def run_calibrated_dynamics(device):
    dynamics = as_dynamics(load_model(STORED_DIRECTORY / "calibrated"), device)
    dynamics.reset(Past.at_rest(2, device)._replace(commands=torch.ones(2, 1, 3, device=device)))
    dynamics.state[:, 0] = torch.tensor([0, dynamics.variant_count - 1])
    commands = torch.tensor([[1.0, 0, 0.5], [-0.3, 0, -1]], device=device)
    return [dynamics.step(commands) for _ in range(4)][-1]._asdict()


def run_particle_kernels(device):
    """Run the particle kernels for the simple and extended models. A `device` of None uses NumPy arrays."""
    rng = np.random.default_rng(0)
    extended = ExtendedPosterior(load_platform("b2"), rng).belief.particles[:, :5]
    commands, results = rng.uniform(-1, 1, (2, 4, 3)).repeat(3, axis=1), {}
    with use_rollout_device(device):
        for name, parameters in (("simple", extended[:7]), ("extended", extended)):
            results[f"{name} steady"] = compute_steady_state(parameters, commands[0, ::3])
            results[f"{name} means"] = predict_window_means(parameters, commands, np.array([5, 12]))
    return {name: torch.from_numpy(values) for name, values in results.items()}


def run_all_workloads(device, rollout_device):
    return run_simulator(device) | run_calibrated_dynamics(device) | run_particle_kernels(rollout_device)


def assert_matches_cpu(results):
    expected = run_all_workloads(torch.device("cpu"), None)
    assert set(expected["ring"][..., -1].unique().tolist()) == {0, 1, 2}  # Running, terminated, truncated.
    torch.testing.assert_close(results, expected, rtol=1e-3, atol=1e-4, check_device=False)
