"""Run by Isaac Lab's Python: steps a registered task as its user would, and saves what happened."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import torch

from eida.robots.interface import Interface
from isaac_tasks.registry import default_cfg
from isaac_tasks.usd import write_body

directory = Path(sys.argv[1])
cfg = default_cfg("go2", "floor")
cfg.interfaces = [Interface(gain_x=0.5), Interface(speed_limit=0.7), Interface(speed_limit=0.3), Interface()]
env = gymnasium.make("Eida-Go2-Floor-v0", cfg=cfg, num_envs=4)
env.reset(seed=0)
observations, ended = [], []
for step in range(30):
    if step == 20:
        upside_down = torch.tensor([[0, 0, 0.5, 1, 0, 0, 0.0]])
        robot = env.unwrapped.scene["robot"]
        robot.write_root_link_pose_to_sim_index(
            root_pose=upside_down, env_ids=torch.tensor([3], dtype=torch.int32)
        )
    observation, _, terminated, _, _ = env.step(torch.tensor([[0.9, 0, 0]] * 4))
    observations.append(observation["policy"].numpy().copy())
    ended.append(terminated.numpy().copy())
tasks = [name for name in gymnasium.registry if name.startswith("Eida-")]
np.savez(directory / "run.npz", observations=observations, ended=ended, tasks=tasks)
write_body(env.unwrapped.locomotion_controller.body, directory / "go2.usda")
env.close()
