import numpy as np
import pytest
import torch

from eida.dynamics.nominal import NominalDynamics
from eida.errors import EidaError
from eida.policy.checkpoint import restore_checkpoint, save_checkpoint
from eida.policy.policy import SHIPPED, Policy
from eida.policy.recipes import RECIPES, Recipe
from eida.policy.training import Trainer
from eida.storage.files import validate_settings

SMALL_RECIPE_SETTINGS = {
    "transitions": 6000,
    "robots": 32,
    "updates_per_step": 1,
    "random_transitions": 500,
    "worlds": 6,
}


def build_trainer(platform, recipe, seed=0):
    return Trainer(platform, NominalDynamics(platform), recipe, seed)


def finish_training(trainer):
    while not trainer.finished:
        trainer.train_round()
    return trainer.policy.actor.flat_parameters


@pytest.mark.parametrize("name", RECIPES)
def test_resumed_training_is_bit_identical_to_uninterrupted(jackal, tmp_path, name):
    recipe = RECIPES[name].model_copy(update={**SMALL_RECIPE_SETTINGS, "replay_capacity": 2000})
    recipe = recipe.model_copy(update={"task": recipe.task.model_copy(update={"episode_s": 3.0})})
    uninterrupted = build_trainer(jackal, recipe)
    for _ in range(3):
        uninterrupted.train_round()
        save_checkpoint(uninterrupted, tmp_path)
    resumed = build_trainer(jackal, recipe)
    restore_checkpoint(resumed, tmp_path)
    assert len(resumed.curve) == 3
    assert torch.equal(finish_training(resumed), finish_training(uninterrupted))


def test_checkpoint_keeps_stored_key_names(jackal):
    simulator = build_trainer(jackal, Recipe(**SMALL_RECIPE_SETTINGS)).simulator
    assert set(simulator.get_state_tensors()) == {
        *("world", "pose", "guided", "steps", "waymarks", "gains", "speed_caps", "last_actions"),
        *("observations", "blind_points", "crumbs", "dynamics"),
        *("lidar_faults", "discs", "routes", "estimates"),
    }


def test_progress_status_labels_validation_result(jackal):
    trainer, statuses = build_trainer(jackal, Recipe(**SMALL_RECIPE_SETTINGS)), []
    trainer.train_round()["validation_success_rate"] = 0.5
    trainer.train_round(lambda _, status: statuses.append(status))
    assert set(statuses) == {"(last validation: 50% of goals reached)"}


def iterate_numeric_settings(settings, path=()):
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from iterate_numeric_settings(value, (*path, name))
        elif not isinstance(value, bool | str):
            yield (*path, name), value


@pytest.mark.parametrize("extreme", [-1, 10**12])
def test_every_numeric_recipe_setting_is_bounded(extreme):
    for path, default in iterate_numeric_settings(Recipe().model_dump()):
        content = [extreme] * len(default) if isinstance(default, tuple) else extreme
        for name in reversed(path):
            content = {name: content}
        with pytest.raises(EidaError, match=r"\.".join(path)):
            validate_settings(Recipe, content, "recipe.toml")


def test_stored_policy_loads_with_settings_past_the_bounds(tmp_path):
    policy = Policy.load(SHIPPED)
    task = policy.recipe.task.model_copy(update={"episode_s": 1e6, "speed_caps": (1.0, 0.2)})
    recipe = policy.recipe.model_copy(update={"task": task})
    Policy(policy.platform, recipe, policy.actor).save(tmp_path)
    assert Policy.load(tmp_path).recipe == recipe


def test_training_is_deterministic_for_seed(jackal):
    first, repeated, other = (
        finish_training(build_trainer(jackal, Recipe(**SMALL_RECIPE_SETTINGS), seed)) for seed in (1, 1, 2)
    )
    assert torch.equal(first, repeated)
    assert not torch.equal(first, other)


def test_short_training_reaches_most_goals(jackal):
    sac = {"hidden": (64, 64), "batch": 128, "learning_rate": 2e-3, "average_rate": 0.05}
    # With the default task, the policy stands still for twice as long.
    task = {"retry_share": 0, "reward": {"collision": 5, "roughness": 0}}
    trainer = build_trainer(jackal, Recipe(transitions=250_000, worlds=60, sac=sac, task=task))
    finish_training(trainer)
    assert trainer.curve[-1]["validation_success_rate"] > 0.6


def test_saved_policy_computes_same_commands(tmp_path):
    policy = Policy.load(SHIPPED)
    policy.save(tmp_path)
    size = policy.recipe.task.observation.compute_size(policy.platform)
    observations = np.random.default_rng(0).uniform(0, 1, (50, size)).astype(np.float32)
    commands = Policy.load(tmp_path).compute_commands(observations)
    np.testing.assert_array_equal(commands, policy.compute_commands(observations))
    assert (np.abs(commands) <= policy.platform.velocity_limits).all()
