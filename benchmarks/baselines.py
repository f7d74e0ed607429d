"""Stable-Baselines3's and SBX's SAC, configured with as many of a recipe's settings as they support."""

import jax
import sbx

from eida.policy.recipes import Recipe


def build_baseline_sac(library, envs, recipe: Recipe, learning_rate=None, device="cpu"):
    """Build `library.SAC`. Stable-Baselines3 cannot update its actor less often than its critics."""
    settings = recipe.sac
    return library.SAC(
        "MlpPolicy",
        envs,
        learning_rate=learning_rate or settings.learning_rate,
        buffer_size=recipe.replay_capacity,
        learning_starts=recipe.random_transitions,
        batch_size=settings.batch,
        tau=settings.target_rate,
        gamma=settings.discount,
        n_steps=settings.return_steps,
        gradient_steps=recipe.updates_per_step,
        ent_coef=f"auto_{settings.entropy_weight}"
        if settings.learn_entropy_weight
        else settings.entropy_weight,
        policy_kwargs={"net_arch": list(settings.hidden)},
        seed=0,
        device=device,
        **({"policy_delay": settings.actor_every} if library is sbx else {}),
    )


def synchronise_jax(model) -> None:
    """Wait for the work that JAX has queued."""
    if isinstance(model, sbx.SAC):
        jax.block_until_ready(model.policy.qf_state)
