"""Importing this registers the four tasks with Gymnasium, as `Eida-B2-Stairs-v0` and so on."""

from functools import partial
from typing import Any

import gymnasium
import warp

from eida.robots.quadruped.body import BODY_NAMES
from eida.robots.quadruped.terrain import TERRAINS

# Nothing differentiates the simulation, and kernels compile much sooner without their adjoints.
warp.config.enable_backward = False


def format_task_id(body: str, terrain: str) -> str:
    return f"Eida-{body.title()}-{terrain.title()}-v0"


def default_cfg(body: str, terrain: str) -> Any:
    """Return the default `QuadrupedEnvCfg` of the task with this body and terrain."""
    from isaac_tasks.task import QuadrupedEnvCfg

    return QuadrupedEnvCfg(platform=body, terrain=terrain)


def make_task(env_cfg_entry_point: Any, cfg: Any = None, num_envs: int | None = None, **kwargs: Any) -> Any:
    """Create the task from `cfg`, as Isaac Lab's scripts pass it, or from its default configuration."""
    from isaac_tasks.task import QuadrupedEnv

    cfg = cfg or env_cfg_entry_point()
    cfg.scene.num_envs = num_envs or cfg.scene.num_envs
    return QuadrupedEnv(cfg, **kwargs)


for _body in BODY_NAMES:
    for _terrain in TERRAINS:
        gymnasium.register(
            format_task_id(_body, _terrain),
            entry_point=f"{__name__}:make_task",
            kwargs={"env_cfg_entry_point": partial(default_cfg, _body, _terrain)},
            disable_env_checker=True,
        )
