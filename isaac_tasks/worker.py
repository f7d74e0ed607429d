"""The worker in Isaac Lab's own Python: one task with `bare=True`, stepped by `IsaacRobot`'s requests."""

import sys
from pathlib import Path
from typing import Any

# Appended, so that eida is importable but this environment's libraries take precedence.
sys.path.append(str(Path(__file__).parents[1]))

import gymnasium
import torch

from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms import Platform
from isaac_tasks.registry import default_cfg, format_task_id


class Worker:
    def start(
        self, platform: Any, n: int, terrain: str, gait: str | None, asset: str | None
    ) -> dict[str, Any]:
        torch.set_num_threads(1)
        name = platform["name"].lower()
        cfg = default_cfg(name, terrain)
        cfg.platform, cfg.gait, cfg.asset = Platform.model_validate(platform), gait, asset
        cfg.bare, cfg.period_s = True, 0.01
        try:
            self._task: Any = gymnasium.make(format_task_id(name, terrain), cfg=cfg, num_envs=n).unwrapped
        except Exception as error:  # Isaac Lab raises many exception types for an invalid asset.
            if not asset and not isinstance(error, EidaError):
                raise
            cause = " ".join(str(error).split())[:200].rstrip(".")
            return {"error": f"{asset}: Isaac Lab cannot use it ({cause})." if asset else str(error)}
        # One step compiles the kernels now, within the long start timeout.
        self._task.reset()
        self._task.step(torch.zeros(n, 3))
        return {}

    def reset(self, poses: Array, seed: int) -> dict[str, Any]:
        self._task.start_poses = poses
        self._task.reset()
        self._task.locomotion_controller.state_estimator.set_seed(seed)
        return self._get_readings()

    def step(self, commands: Array, tick_count: int) -> dict[str, Any]:
        actions = torch.from_numpy(commands)
        for _ in range(tick_count):
            self._task.step(actions)
        return self._get_readings()

    def _get_readings(self) -> dict[str, Any]:
        return vars(self._task.get_readings())
