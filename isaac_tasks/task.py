"""The Isaac Lab task: a quadruped whose action is a body twist, behind a simulated velocity interface."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from isaaclab.envs import DirectRLEnv, DirectRLEnvCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.utils import configclass

from eida.geometry import Array
from eida.platforms import Platform, load_platform
from eida.robots.interface import TICK_S, Interface, VelocityInterfaceWrapper, sample_interface
from eida.robots.model import IdealRobot
from eida.robots.quadruped.locomotion_controller import LocomotionController
from eida.robots.robot import Readings
from isaac_tasks.articulation_adapter import ArticulationAdapter
from isaac_tasks.physics import build_simulation_cfg
from isaac_tasks.scene import populate_scene


@configclass
class QuadrupedEnvCfg(DirectRLEnvCfg):
    """`sim`, `decimation` and the scene's contents follow from the fields below."""

    platform: str | Platform = "b2"
    terrain: str = "floor"
    gait: str | None = None
    asset: str | None = None
    period_s: float = 0.1
    # One per environment. By default each is drawn from the platform's prior with `seed`.
    interfaces: list[Interface] | None = None
    # Disables the velocity interface, its brake and automatic resets, for a caller that provides its own.
    bare: bool = False

    seed = 0
    episode_length_s = 240.0
    action_space = 3
    observation_space = 7
    scene: InteractiveSceneCfg = InteractiveSceneCfg(num_envs=16, env_spacing=0.0)


class QuadrupedEnv(DirectRLEnv):
    """Actions are `(vx, vy, wz)` in m/s and rad/s. A fall ends an episode.

    An observation is the velocity estimate, the pose `(x, y, yaw)` and whether the brake acted. The
    reward is minus the distance between the estimate and the action. Episodes begin at `start_poses`.
    """

    cfg: QuadrupedEnvCfg

    def __init__(self, cfg: QuadrupedEnvCfg, render_mode: str | None = None, **kwargs: Any) -> None:
        n = cfg.scene.num_envs
        platform = cfg.platform if isinstance(cfg.platform, Platform) else load_platform(cfg.platform)
        self.locomotion_controller = controller = LocomotionController(
            platform, n, cfg.terrain, Path(cfg.gait) if cfg.gait else None
        )
        self.start_poses = np.zeros((n, 3))
        rng = np.random.default_rng(cfg.seed)
        self.interfaces = cfg.interfaces or [sample_interface(platform, rng) for _ in range(n)]
        # An `IdealRobot` reports exactly its input, which here is the interface's output.
        self._interface_wrapper = (
            None if cfg.bare else VelocityInterfaceWrapper(IdealRobot(n), self.interfaces, brake=True)
        )
        self._has_braked = np.zeros(n, bool)
        self._twist_weights = platform.noise.axis_weights

        cfg.decimation = max(round(cfg.period_s / TICK_S), 1) * controller.steps_per_tick
        cfg.sim = build_simulation_cfg(controller.gait.step_s, cfg.decimation, is_builtin_body=not cfg.asset)
        with tempfile.TemporaryDirectory() as directory:
            populate_scene(cfg.scene, controller, cfg.asset, Path(directory))
            super().__init__(cfg, render_mode, **kwargs)
        self._articulation_adapter = ArticulationAdapter(self.scene["robot"])

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        if seed is not None:
            self.locomotion_controller.state_estimator.set_seed(seed)
        return super().reset(seed, options)

    def get_readings(self) -> Readings:
        """Return the `Readings` of all robots, with the first environment's time."""
        return self.locomotion_controller.state_estimator.get_readings(
            self.locomotion_controller.state, int(self.episode_length_buf[0]) * self.step_dt
        )

    def _pre_physics_step(self, actions: torch.Tensor) -> None:
        self._commands = self._twists = np.nan_to_num(
            actions.detach().numpy().astype(float), posinf=0, neginf=0
        )
        self._has_braked[:] = False
        self._physics_step_count = 0

    def _apply_action(self) -> None:
        if self._physics_step_count:
            self._update_quadruped_state()
        if (
            self._interface_wrapper
            and self._physics_step_count % self.locomotion_controller.steps_per_tick == 0
        ):
            output = self._interface_wrapper.step(self._commands, TICK_S)
            self._twists = output.twist_body
            self._has_braked |= output.flagged
        damping = self.locomotion_controller.body.joint_damping * self.locomotion_controller.state.qvel[:, 6:]
        self._articulation_adapter.apply_torques(
            self.locomotion_controller.compute_torques(self._twists) - damping
        )
        self._physics_step_count += 1

    def _update_quadruped_state(self) -> None:
        self._articulation_adapter.read_state(self.locomotion_controller.state)
        if self._physics_step_count % self.locomotion_controller.steps_per_tick == 0:
            self.locomotion_controller.state_estimator.update(self.locomotion_controller.state)

    def _get_dones(self) -> tuple[torch.Tensor, torch.Tensor]:
        self._update_quadruped_state()
        has_fallen = torch.from_numpy(self.locomotion_controller.state_estimator.has_fallen)
        return has_fallen, self.episode_length_buf >= self.max_episode_length

    def _get_rewards(self) -> torch.Tensor:
        errors = self._twist_weights * (self.get_readings().twist_body - self._commands)
        return _convert_to_tensor(-np.linalg.norm(errors, axis=1))

    def _get_observations(self) -> dict[str, torch.Tensor]:
        readings = self.get_readings()
        return {
            "policy": _convert_to_tensor(
                np.column_stack([readings.twist_body, readings.best_pose, self._has_braked])
            )
        }

    def _reset_envs_from_buffer(self) -> torch.Tensor | None:
        return None if self.cfg.bare else super()._reset_envs_from_buffer()

    def _reset_idx(self, env_ids: torch.Tensor) -> None:
        super()._reset_idx(env_ids)
        robot_indices = env_ids.numpy()
        self.locomotion_controller.reset_to_standing(robot_indices, self.start_poses[robot_indices])
        self._articulation_adapter.write_rest_state(
            env_ids, self.locomotion_controller.state.qpos[robot_indices]
        )
        self._has_braked[robot_indices] = False
        if self._interface_wrapper:
            self._interface_wrapper.reset_interface_state(robot_indices)


def _convert_to_tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.float32))
