"""The simulator as a Gymnasium `Env` and `VectorEnv`. Importing this registers `eida/Navigation-v0`."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from eida.compute.devices import open_device
from eida.dynamics.fitted import load_dynamics
from eida.geometry import Array
from eida.platforms import load_platform
from eida.simulation.simulator import Simulator
from eida.simulation.task import Task
from eida.simulation.training_worlds import generate_world_batch
from eida.worlds.generate import WorldPurpose

# Normalised velocities and goal distances in metres stay well within this bound.
_BOUND = 1000.0


def make_simulator(
    n: int,
    platform: str | Path = "jackal",
    dynamics: str | Path = "nominal",
    task: Task | None = None,
    worlds: int = 200,
    device: str = "cpu",
) -> Simulator:
    """Create a simulator. Every adapter accepts these options.

    Args:
        n: The number of robots.
        platform: A shipped platform's name, or a TOML file.
        dynamics: `nominal`, or an output directory of `eida fit`.
        task: The task; by default, that of `eida train`.
        worlds: The number of worlds to generate.
        device: `cpu` or `cuda`.
    """
    loaded_platform, task = load_platform(platform), task or Task()
    world_batch = generate_world_batch(loaded_platform, task, WorldPurpose.TRAINING, worlds)
    return Simulator(
        loaded_platform,
        load_dynamics(dynamics, loaded_platform, open_device(device)),
        world_batch,
        task,
        n,
    )


def build_spaces(simulator: Simulator) -> tuple[Box, Box]:
    """Return one robot's observation and action spaces."""
    observation = simulator.task.observation
    high = np.full(simulator.observations.shape[1], _BOUND, np.float32)
    low = -high
    low[: observation.range_count], high[: observation.sectors] = 0, observation.range_max
    return Box(low, high), Box(-1, 1, (len(simulator.platform.axes),), np.float32)


def step_simulator(simulator: Simulator, actions: Array) -> tuple[Array, ...]:
    """Step the simulator, and return copies of the rewards and the reached, collided and truncated flags."""
    if not np.isfinite(actions).all():
        raise ValueError("actions must be finite")
    step = simulator.step(torch.from_numpy(np.array(actions, np.float32)))  # torch rejects negative strides.
    return tuple(map(copy_to_numpy, step))


def copy_to_numpy(tensor: torch.Tensor) -> Array:
    return tensor.cpu().numpy().copy()


def _reset_simulator(env: NavigationEnv | NavigationVectorEnv) -> Array:
    env.simulator.reset(int(env.np_random.integers(2**62)))
    return copy_to_numpy(env.simulator.observations)


class NavigationEnv(gymnasium.Env[Array, Array]):
    """One robot; takes the options of `make_simulator`."""

    def __init__(self, render_mode: None = None, **options: Any) -> None:
        self.simulator = make_simulator(1, **options)
        self.observation_space, self.action_space = build_spaces(self.simulator)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return _reset_simulator(self)[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reward, reached, collided, truncated = (
            values.item() for values in step_simulator(self.simulator, np.reshape(action, (1, -1)))
        )
        info = {"is_success": reached, "collided": collided}
        return copy_to_numpy(self.simulator.observations)[0], reward, reached or collided, truncated, info


class NavigationVectorEnv(VectorEnv[Array, Array, Array]):
    """Many robots in one batch; takes the options of `make_simulator`.

    As is Gymnasium's default, a robot whose episode ended is reset by the next step, which ignores its action.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int = 1, **options: Any) -> None:
        self.num_envs = num_envs
        self.simulator = make_simulator(num_envs, **options)
        self.single_observation_space, self.single_action_space = build_spaces(self.simulator)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._ended[:] = False
        return _reset_simulator(self), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        rewards, reached, collided, truncated = outcomes = step_simulator(self.simulator, actions)
        self.simulator.restart_episodes(torch.from_numpy(self._ended))
        for outcome in outcomes:
            outcome[self._ended] = 0
        self._ended = reached | collided | truncated
        info_mask = np.ones(self.num_envs, bool)
        info = {"is_success": reached, "_is_success": info_mask, "collided": collided, "_collided": info_mask}
        return copy_to_numpy(self.simulator.observations), rewards, reached | collided, truncated, info


gymnasium.register(
    "eida/Navigation-v0",
    entry_point=f"{__name__}:NavigationEnv",
    vector_entry_point=f"{__name__}:NavigationVectorEnv",
)
