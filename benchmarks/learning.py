"""Wall time to 95% validation success on the fitted Jackal: eida's static recipe against two baselines.

The baselines get the same settings, and two features that their SAC lacks: ranges as `1 / (range + β)`, with β fixed,
and a running average of the actor for validation. World generation is excluded; compilation and validation are not.
"""

import copy
import os
import time
from pathlib import Path

import jax
import numpy as np
import sbx
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from benchmarks.baselines import build_baseline_sac
from benchmarks.timing import run_per_core_count
from eida.dynamics.fitted import load_dynamics
from eida.platforms import load_platform
from eida.policy.recipes import STATIC_RECIPE
from eida.policy.training import Trainer
from eida.simulation.sb3_env import NavigationVecEnv
from eida.simulation.validation import PolicyValidator

DYNAMICS_DIRECTORY = Path("runs/jackal-seed0/dynamics")
PLATFORM, RECIPE = load_platform("jackal"), STATIC_RECIPE
TARGET_SUCCESS_RATE, VALIDATION_INTERVAL = 0.95, 100_000
TIMEOUT_FACTOR = 4  # A baseline's timeout, as a multiple of eida's time.
BETA_M = 0.25


def invert_ranges(observations: np.ndarray) -> np.ndarray:
    range_count = RECIPE.task.observation.range_count
    return np.concatenate(
        [1 / (observations[..., :range_count] + BETA_M), observations[..., range_count:]], axis=-1
    )


class InverseRangeWrapper(VecEnvWrapper):
    def reset(self):
        return invert_ranges(self.venv.reset())

    def step_wait(self):
        observations, rewards, ended, infos = self.venv.step_wait()
        for robot in np.flatnonzero(ended):
            infos[robot]["terminal_observation"] = invert_ranges(infos[robot]["terminal_observation"])
        return invert_ranges(observations), rewards, ended, infos


class ValidationCallback(BaseCallback):
    """Maintains and validates the averaged actor, and stops at the target success rate or the timeout."""

    def __init__(self, timeout_s: float) -> None:
        super().__init__()
        self.validation = PolicyValidator(PLATFORM, load_dynamics(DYNAMICS_DIRECTORY, PLATFORM), RECIPE.task)
        self.timeout_s, self.started_s, self.average, self.best_success_rate = (
            timeout_s,
            time.perf_counter(),
            None,
            0.0,
        )
        rate = 1 - (1 - RECIPE.sac.average_rate) ** (RECIPE.updates_per_step / RECIPE.sac.actor_every)
        self.blend = lambda old, new: jax.tree.map(lambda a, b: a + rate * (b - a), old, new)

    def _on_training_start(self) -> None:
        self.average = copy.deepcopy(self._get_weights())
        self.blend = jax.jit(self.blend) if isinstance(self.model, sbx.SAC) else self.blend

    def _on_step(self) -> bool:
        self.average = self.blend(self.average, self._get_weights())
        if self.num_timesteps % VALIDATION_INTERVAL >= RECIPE.robots:
            return True
        current_weights = copy.deepcopy(self._get_weights())
        self._set_weights(self.average)
        self.best_success_rate = max(
            self.best_success_rate,
            self.validation.score_policy(self._compute_actions)["validation_success_rate"],
        )
        self._set_weights(current_weights)
        return (
            self.best_success_rate < TARGET_SUCCESS_RATE
            and time.perf_counter() - self.started_s < self.timeout_s
        )

    def _compute_actions(self, observations: torch.Tensor) -> torch.Tensor:
        return torch.tensor(self.model.predict(invert_ranges(observations.numpy()), deterministic=True)[0])

    def _get_weights(self):
        policy = self.model.policy
        return (
            policy.actor_state.params if isinstance(self.model, sbx.SAC) else dict(policy.actor.state_dict())
        )

    def _set_weights(self, weights) -> None:
        policy = self.model.policy
        if isinstance(self.model, sbx.SAC):
            policy.actor_state = policy.actor_state.replace(params=weights)
        else:
            policy.actor.load_state_dict(weights)


def print_result(name: str, best_success_rate: float, transitions: int, started_s: float) -> float:
    elapsed_s = time.perf_counter() - started_s
    print(
        f"{name:18} {best_success_rate:.1%} after {transitions:9,} transitions and {elapsed_s:4.0f} s",
        flush=True,
    )
    return elapsed_s


def compare_learning(cores: int) -> None:
    print(f"{cores} core(s)")
    trainer = Trainer(PLATFORM, load_dynamics(DYNAMICS_DIRECTORY, PLATFORM), RECIPE, 0, VALIDATION_INTERVAL)
    started_s, row = time.perf_counter(), {"validation_success_rate": 0.0}
    while row["validation_success_rate"] < TARGET_SUCCESS_RATE and not trainer.finished:
        row = trainer.train_round()
    eida_s = print_result("eida", row["validation_success_rate"], row["transitions"], started_s)
    del trainer

    def compute_learning_rate(remaining: float) -> float:
        return RECIPE.sac.learning_rate * (1 - (1 - RECIPE.final_learning_share) * (1 - remaining))

    for name, library in (("SBX", sbx), ("Stable-Baselines3", stable_baselines3)):
        envs = InverseRangeWrapper(
            NavigationVecEnv(
                RECIPE.robots, dynamics=DYNAMICS_DIRECTORY, task=RECIPE.task, worlds=RECIPE.worlds
            )
        )
        model, callback = (
            build_baseline_sac(library, envs, RECIPE, compute_learning_rate),
            ValidationCallback(TIMEOUT_FACTOR * eida_s),
        )
        model.learn(RECIPE.transitions, callback)
        print_result(name, callback.best_success_rate, model.num_timesteps, callback.started_s)


if __name__ == "__main__":
    if not DYNAMICS_DIRECTORY.exists():
        raise SystemExit(f"It needs the fit in {DYNAMICS_DIRECTORY}: run `make train-policy` first.")
    run_per_core_count("benchmarks.learning", compare_learning, counts=[os.process_cpu_count()])
