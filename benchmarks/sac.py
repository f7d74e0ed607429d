"""One SAC update, sampling included, against Stable-Baselines3's and SBX's, at both recipes' sizes."""

import sbx
import stable_baselines3
import torch

from benchmarks.baselines import build_baseline_sac, synchronise_jax
from benchmarks.timing import measure_seconds_per_call, run_per_core_count
from eida.compute.devices import CPU
from eida.dynamics.nominal import NominalDynamics
from eida.platforms import load_platform
from eida.policy.recipes import RECIPES, Recipe
from eida.policy.training import Trainer
from eida.simulation.sb3_env import NavigationVecEnv

PLATFORM = load_platform("jackal")
REPLAY_TRANSITION_COUNT = 10_000
LOWER_BOUND_LABEL = "eida's matrix products alone"


def build_eida_update(recipe: Recipe, device=CPU):
    short_recipe = recipe.model_copy(update={"transitions": 4 * REPLAY_TRANSITION_COUNT, "worlds": 10})
    trainer = Trainer(PLATFORM, NominalDynamics(PLATFORM, device), short_recipe, seed=0)
    trainer.train_round()
    return trainer.run_updates


def build_baseline_update(library, recipe: Recipe, device=CPU):
    envs = NavigationVecEnv(recipe.robots, task=recipe.task, worlds=10)
    model = build_baseline_sac(library, envs, recipe, device=device)
    model.learn(REPLAY_TRANSITION_COUNT + 2 * recipe.robots)
    return lambda: (model.train(recipe.updates_per_step, recipe.sac.batch), synchronise_jax(model))


def build_matrix_products(recipe: Recipe):
    """Return a function that runs only the wide layers' matrix products: a lower bound on the update time."""
    settings = recipe.sac
    width, layer_count = settings.hidden[0], len(settings.hidden) - 1
    # The critics' step takes five passes forward, two for weights' gradients and two back. The actor's takes
    # three forward, one for gradients, and one back through each of itself and the lower critic.
    input_product_count, hidden_product_count = (
        7 + 4 / settings.actor_every,
        (9 + 6 / settings.actor_every) * layer_count,
    )
    products = [
        (torch.randn(2, settings.batch, size), torch.randn(2, size, width), count)
        for size, count in (
            (recipe.task.observation.compute_size(PLATFORM), input_product_count),
            (width, hidden_product_count),
        )
    ]
    result = torch.empty(2, settings.batch, width)

    def multiply_matrices() -> None:
        for left, right, count in products:
            for _ in range(round(count * recipe.updates_per_step / 2)):
                torch.bmm(left, right, out=result)

    return multiply_matrices


def report_updates(label: str, recipe: Recipe, implementations, round_s: float) -> None:
    for name, seconds in (times := measure_seconds_per_call(implementations, round_s=round_s)).items():
        update_ms, ratio = 1000 * seconds / recipe.updates_per_step, seconds / times["eida"]
        print(f"{label} {name:29} {update_ms:6.2f} ms  {ratio:.2f} × eida's", flush=True)


def compare_updates(cores: int) -> None:
    for name, recipe in RECIPES.items():
        implementations = {
            "Stable-Baselines3": build_baseline_update(stable_baselines3, recipe),
            "SBX": build_baseline_update(sbx, recipe),
            "eida": build_eida_update(recipe),
            LOWER_BOUND_LABEL: build_matrix_products(recipe),
        }
        report_updates(f"{cores} core(s)  {name:10}", recipe, implementations, round_s=0.4)


if __name__ == "__main__":
    run_per_core_count("benchmarks.sac", compare_updates)
