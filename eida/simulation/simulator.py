"""A batch of robots, each in its own generated world, moved by any `Dynamics`."""

from typing import NamedTuple

import torch
from torch import Tensor

from eida.compute.devices import bind_kernel, move_to_device
from eida.dynamics.ablation import create_ablated_dynamics
from eida.dynamics.dynamics import Dynamics, Past, reset_robots
from eida.errors import EidaError
from eida.navigation.observation import ObservationBuilder
from eida.platforms import Platform
from eida.simulation.state_buffers import (
    STATE_FIELDS_BY_KEY,
    RewardTerms,
    allocate_state_buffers,
    build_task_parameters,
)
from eida.simulation.step_kernels import advance_robots, compute_commands, restart_robots
from eida.simulation.task import Task
from eida.simulation.world_batch import WorldBatch
from eida.worlds.collision import build_collision_shape
from eida.worlds.lidar import build_beam_table

MAX_ROBOTS = 65_536


class SimulatorStep(NamedTuple):
    """One row per robot, valid until the next step. `truncated` is never set together with `terminated`."""

    rewards: Tensor
    reached: Tensor
    collided: Tensor
    truncated: Tensor

    @property
    def terminated(self) -> Tensor:
        return self.reached | self.collided

    @property
    def ended(self) -> Tensor:
        return self.terminated | self.truncated


class Simulator:
    """Steps `n` robots at the platform's command rate. The caller restarts those whose episode ended.

    It runs on the device of `dynamics` and overwrites its state, so each simulator needs its own instance.

    Args:
        in_order: Whether robot `i` always starts at the start pose of world `i`, as validation requires.

    Attributes:
        observations: The current observations, (n, size). They change in place.
    """

    def __init__(
        self,
        platform: Platform,
        dynamics: Dynamics,
        worlds: WorldBatch,
        task: Task,
        n: int,
        in_order: bool = False,
    ) -> None:
        if not 1 <= n <= MAX_ROBOTS:
            raise EidaError(f"The simulator takes 1 to {MAX_ROBOTS:,} environments, not {n:,}.")
        self.platform, self.task, self.n, self.device = platform, task, n, dynamics.state.device
        self.generator = torch.Generator(self.device)
        self.generator.seed()
        self._dynamics = dynamics = create_ablated_dynamics(dynamics, platform, task.motion, task.feedback)
        dynamics.reset(Past.at_rest(n, self.device))
        residual_std = torch.stack([dynamics.increment_std, dynamics.twist_std]).cpu().numpy()
        builder = ObservationBuilder(task.observation, platform, n)
        lidar_overrides = {
            "beams": task.observation.sectors * task.beams_per_sector,
            "range_max": builder.layout.range_max,
        }
        beams = move_to_device(
            build_beam_table(platform.lidar.model_copy(update=lidar_overrides)), self.device
        )
        parameters = move_to_device(
            build_task_parameters(platform, task, residual_std, in_order), self.device
        )
        reward = RewardTerms._make(map(float, task.reward.model_dump().values()))
        worlds, shape = move_to_device(worlds, self.device), build_collision_shape(platform.footprint)
        self.buffers = state = move_to_device(allocate_state_buffers(platform, task, n), self.device)
        self._observation_buffers = move_to_device(builder.buffers, self.device)
        self.observations: Tensor = self._observation_buffers.observations
        sensor_arguments = (
            beams,
            move_to_device(builder.layout, self.device),
            move_to_device(builder.sector_geometry, self.device),
            move_to_device(builder.track_layout, self.device),
            self._observation_buffers,
        )
        self._compute_commands = bind_kernel(compute_commands, n, parameters, state)
        self._advance_robots = bind_kernel(
            advance_robots, n, worlds, parameters, reward, shape, *sensor_arguments, state
        )
        self._restart_robots = bind_kernel(
            restart_robots, n, worlds, parameters, shape, *sensor_arguments, state
        )

    def reset(self, seed: int | None = None) -> None:
        """Restart every robot."""
        if seed is not None:
            self.generator.manual_seed(seed)
        self.buffers.guided.zero_()  # This prevents retries of failed episodes.
        self.restart_episodes(torch.ones_like(self.buffers.restarting))

    def restart_episodes(self, mask: Tensor) -> None:
        """Begin new episodes, at rest, where `mask`, (n,), is true."""
        self.buffers.restarting.copy_(mask)
        reset_robots(self._dynamics, self.buffers.restarting, self.generator)
        self._sample_random_numbers()
        self._restart_robots()

    def step(self, actions: Tensor) -> SimulatorStep:
        """Apply `actions` in [−1, 1], (n, action_count), for one period."""
        state = self.buffers
        state.actions.copy_(actions)
        self._compute_commands()
        output = self._dynamics.step(state.commands)
        for buffer, values in zip((state.increments, state.twists, state.penalties), output, strict=True):
            buffer.copy_(values)
        self._sample_random_numbers()
        self._advance_robots()
        return SimulatorStep(state.rewards, state.reached, state.collided, state.truncated)

    def get_state_tensors(self) -> dict[str, Tensor]:
        """Return all state except `generator`, by checkpoint key. Write into the tensors to restore it."""
        return {
            **{key: getattr(self.buffers, name) for key, name in STATE_FIELDS_BY_KEY.items()},
            "observations": self.observations,
            "blind_points": self._observation_buffers.blind_points,
            "crumbs": self._observation_buffers.visited_positions,
            "dynamics": self._dynamics.state,
        }

    def _sample_random_numbers(self) -> None:
        self.buffers.uniforms.uniform_(generator=self.generator)
        self.buffers.normals.normal_(generator=self.generator)
