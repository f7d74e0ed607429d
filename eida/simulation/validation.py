"""Validate a policy on a fixed set of worlds that are held out of training."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from eida.dynamics.dynamics import Dynamics
from eida.platforms import Platform
from eida.simulation.simulator import Simulator
from eida.simulation.task import Task
from eida.simulation.training_worlds import generate_halls, generate_windows
from eida.simulation.world_batch import WorldKind, build_world_batch
from eida.worlds.generate import WorldPurpose, generate_world

VALIDATION_WORLD_COUNT = 200
_CLUTTERED_WORLDS_PER_CROWD_WORLD = 4


class PolicyValidator:
    """Runs one guided episode in each world, with a clean lidar, no speed cap and no collision margin.

    A task with moving obstacles is also validated in a quarter as many buildings, and as many halls.
    """

    def __init__(
        self,
        platform: Platform,
        dynamics: Dynamics,
        task: Task,
        max_world_count: int = VALIDATION_WORLD_COUNT,
    ) -> None:
        count, purpose = min(VALIDATION_WORLD_COUNT, max_world_count), WorldPurpose.VALIDATION
        crowd_count = -(-count // _CLUTTERED_WORLDS_PER_CROWD_WORLD)
        groups = (
            [generate_world(platform, purpose, number) for number in range(count)],
            generate_windows(platform, purpose, crowd_count if task.building_fraction else 0),
            generate_halls(platform, purpose, crowd_count if task.hall_fraction else 0),
        )
        self._kinds = np.repeat(list(WorldKind), [len(group) for group in groups])
        worlds = build_world_batch(platform, [world for group in groups for world in group])
        disabled = "margin", "unguided_share", "capped_share", "cheap_lidar_fraction", "turn_backs_per_s"
        self._simulator = Simulator(
            platform,
            dynamics,
            worlds._replace(kinds=self._kinds),
            task.model_copy(update=dict.fromkeys(disabled, 0.0)),
            len(self._kinds),
            in_order=True,
        )

    def score_policy(self, compute_actions: Callable[[Tensor], Tensor]) -> dict[str, float]:
        """Return the validation metrics of `compute_actions`, which maps observations to actions."""
        simulator = self._simulator
        simulator.reset(seed=0)
        running = torch.ones_like(simulator.buffers.reached)
        totals = simulator.observations.new_zeros(3, simulator.n)
        while running.any():
            step = simulator.step(compute_actions(simulator.observations))
            totals += torch.stack([step.reached, step.collided, running]) & running
            running &= ~step.ended
        reached, collided, step_counts = np.array(totals.tolist())
        is_static = self._kinds == WorldKind.CLUTTER
        metrics = {
            "validation_success_rate": float(reached[is_static].mean()),
            "validation_collision_rate": float(collided[is_static].mean()),
            "validation_episode_s": float(step_counts[is_static].mean()) * simulator.platform.period_s,
        }
        if not is_static.all():
            metrics["validation_crowd_success_rate"] = float(reached[~is_static].mean())
        return metrics
