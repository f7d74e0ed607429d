"""Train a policy in the 2D simulator, in rounds that can each be checkpointed."""

import copy
import math
import time
from collections.abc import Callable

import numpy as np
import torch

from eida.dynamics.dynamics import Dynamics
from eida.errors import EidaError
from eida.platforms import Platform
from eida.policy.policy import Policy
from eida.policy.recipes import Recipe
from eida.policy.replay import ReplayBuffer
from eida.policy.sac import Sac
from eida.policy.symmetry import build_reflection, is_symmetric
from eida.simulation.simulator import Simulator, SimulatorStep
from eida.simulation.training_worlds import generate_world_batch
from eida.simulation.validation import PolicyValidator
from eida.worlds.generate import WorldPurpose
from eida.worlds.grid import OccupancyGrid

_MIN_ROUND_COUNT = 4
_CURRICULUM_FRACTION, _ENTROPY_DECAY_FRACTION = 0.1, 0.3
_MIN_TRANSITIONS_PER_WORLD = 1000  # A short run would spend its time on worlds that it hardly visits.
_EARLY_TRANSITION_COUNT = 500_000
_CHECK_INTERVAL_STEPS = 32  # Copying a value to the host synchronises the GPU.


class Trainer:
    """Trains on the device of `dynamics`. Each round has its own random streams, so resuming is exact.

    Args:
        user_map: A map that half of the episodes in buildings take place in.

    Attributes:
        curve: One row per finished round: counts, training and validation metrics, and the elapsed time.
    """

    def __init__(
        self,
        platform: Platform,
        dynamics: Dynamics,
        recipe: Recipe,
        seed: int,
        round_transitions: int = 250_000,
        user_map: OccupancyGrid | None = None,
    ) -> None:
        self._clock_s = time.perf_counter()
        self._recipe, self._seed = recipe, seed
        task, action_count = recipe.task, len(platform.axes)
        size = task.observation.compute_size(platform)
        self.sac = Sac(
            recipe.sac, size, task.observation.range_count, action_count, seed, dynamics.state.device
        )
        is_reflected = recipe.reflect and is_symmetric(platform, dynamics)
        reflection = build_reflection(task.observation, platform) if is_reflected else None
        try:
            self.replay = ReplayBuffer(
                recipe.replay_capacity, recipe.robots, recipe.sac, self.sac.batch, reflection
            )
        except RuntimeError as error:  # torch raises this for a failed allocation.
            if "memory" not in str(error):
                raise
            raise EidaError(
                f"Not enough memory for replay_capacity = {recipe.replay_capacity:,} observations of {size:,} "
                "values. Lower it in the recipe."
            ) from error
        self.policy = Policy(platform, recipe, self.sac.average_actor)
        world_count = min(recipe.worlds, math.ceil(recipe.transitions / _MIN_TRANSITIONS_PER_WORLD))
        self.validator = PolicyValidator(platform, copy.copy(dynamics), task, world_count)
        worlds = generate_world_batch(platform, task, WorldPurpose.TRAINING, world_count, user_map)
        self.simulator = Simulator(platform, dynamics, worlds, task, recipe.robots)
        self.simulator.reset(seed)
        self.total_steps = math.ceil(recipe.transitions / recipe.robots)
        round_count = max(_MIN_ROUND_COUNT, round(recipe.transitions / round_transitions))
        self._round_steps = math.ceil(self.total_steps / round_count)
        self.curve: list[dict[str, float]] = []

    @property
    def finished(self) -> bool:
        return self.replay.step_count >= self.total_steps

    def train_round(self, on_progress: Callable[[float, str], None] = lambda *_: None) -> dict[str, float]:
        """Collect and learn for one round, validate, and return the row added to `curve`."""
        recipe, replay, sac = self._recipe, self.replay, self.sac
        seeds = np.random.default_rng([self._seed, len(self.curve)]).integers(2**62, size=2).tolist()
        self.simulator.generator.manual_seed(seeds[0])
        sac.generator.manual_seed(seeds[1])
        step_count, status = (
            min(self._round_steps, self.total_steps - replay.step_count),
            self._format_status(),
        )
        totals, squared_errors = sac.noise.new_zeros(len(SimulatorStep._fields)), []
        for count in range(1, step_count + 1):
            is_learning = replay.step_count > max(
                recipe.random_transitions / recipe.robots, recipe.sac.return_steps
            )
            totals += torch.stack(self._collect_transitions(is_learning)).sum(dim=1)
            if is_learning:
                self.run_updates()
            if count % _CHECK_INTERVAL_STEPS == 0 or count == step_count:
                if is_learning:
                    squared_errors.append(self._check_critic_error())
                on_progress(replay.step_count * recipe.robots, status)
        rewards, reached, collided, truncated = totals.tolist()
        episode_count = max(reached + collided + truncated, 1)
        row = {
            "transitions": replay.step_count * recipe.robots,
            "updates": sac.update_count,
            "training_success_rate": reached / episode_count,
            "training_collision_rate": collided / episode_count,
            "reward_per_step": rewards / (step_count * recipe.robots),
            "critic_rmse": math.sqrt(sum(squared_errors) / max(len(squared_errors), 1)),
            "entropy_weight": float(sac.log_entropy_weight.exp()),
            **self.validator.score_policy(self.policy.compute_actions),
        }
        started_s, self._clock_s = self._clock_s, time.perf_counter()
        row["wall_s"] = (self.curve[-1]["wall_s"] if self.curve else 0) + self._clock_s - started_s
        self.curve.append(row)
        return row

    def _collect_transitions(self, is_learning: bool) -> SimulatorStep:
        observations = self.simulator.observations.clone()
        if is_learning:
            actions = self.sac.sample_exploration_actions(observations)
        else:
            actions = observations.new_empty(self.simulator.buffers.actions.shape)
            actions.uniform_(-1, 1, generator=self.sac.generator)
        step = self.simulator.step(actions)
        remaining = max(1 - self.replay.step_count / (_CURRICULUM_FRACTION * self.total_steps), 0)
        refund = (
            remaining * (1 - self._recipe.initial_collision_fraction) * self._recipe.task.reward.collision
        )
        self.replay.add_step(
            observations, actions, step._replace(rewards=step.rewards + refund * step.collided)
        )
        self.simulator.restart_episodes(step.ended)
        return step

    def run_updates(self) -> None:
        """Run the gradient updates that follow one step of all robots."""
        recipe, sac = self._recipe, self.sac
        decay = (1 - recipe.final_learning_share) * self.replay.step_count / self.total_steps
        sac.learning_rate.fill_(recipe.sac.learning_rate * (1 - decay))
        if not recipe.sac.learn_entropy_weight:
            remaining = max(1 - self.replay.step_count / (_ENTROPY_DECAY_FRACTION * self.total_steps), 0)
            factor = 1 + remaining * (recipe.initial_entropy_factor - 1)
            sac.log_entropy_weight.fill_(math.log(factor * recipe.sac.entropy_weight))
        for _ in range(recipe.updates_per_step):
            self.replay.sample(sac.generator)
            sac.update()

    def _check_critic_error(self) -> float:
        """Return the critics' mean squared error in the last update. Raise `EidaError` if training diverged."""
        error = float(self.sac.squared_errors.sum())
        if not (math.isfinite(error) and self.sac.actor.flat_parameters.isfinite().all()):
            raise EidaError(
                f"Training diverged with sac.learning_rate = {self._recipe.sac.learning_rate:g}. "
                "Lower it, or the weights in task.reward."
            )
        return error

    def _format_status(self) -> str:
        if not self.curve:
            return ""
        success, transitions = (self.curve[-1][key] for key in ("validation_success_rate", "transitions"))
        is_early = success < 0.005 and transitions < _EARLY_TRANSITION_COUNT
        note = ", which is normal this early" if is_early else ""
        return f"(last validation: {success:.0%} of goals reached{note})"
