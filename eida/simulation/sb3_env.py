"""The simulator as a Stable-Baselines3 `VecEnv`."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from eida.geometry import Array
from eida.simulation.gymnasium_env import build_spaces, copy_to_numpy, make_simulator, step_simulator


class NavigationVecEnv(VecEnv):
    """Many robots in one batch; takes the options of `make_simulator`. Ended episodes restart at once."""

    render_mode = None

    def __init__(self, num_envs: int = 1, **options: Any) -> None:
        self.simulator = make_simulator(num_envs, **options)
        super().__init__(num_envs, *build_spaces(self.simulator))

    def reset(self) -> Array:
        self.simulator.reset(self._seeds[0])
        self._reset_seeds()
        return copy_to_numpy(self.simulator.observations)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards, reached, collided, truncated = step_simulator(self.simulator, self._actions)
        ended, observations = reached | collided | truncated, self.simulator.observations.cpu().numpy()
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for robot in np.flatnonzero(ended).tolist():
            infos[robot] = {
                "terminal_observation": observations[robot].copy(),
                "TimeLimit.truncated": bool(truncated[robot]),
                "is_success": bool(reached[robot]),
                "collided": bool(collided[robot]),
            }
        self.simulator.restart_episodes(torch.from_numpy(ended))
        return copy_to_numpy(self.simulator.observations), rewards, ended, infos

    def close(self) -> None:
        """Do nothing, since there are no resources to release."""

    # This object represents all robots, so SB3's per-environment accessors return the same value for each.

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        result = getattr(self, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
