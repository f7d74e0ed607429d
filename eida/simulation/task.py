"""The training task: the command range, the episodes and the reward."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from eida.compute.kernels import portable
from eida.geometry import Array
from eida.navigation.observation import NO_TRACK_FEATURES, ObservationSettings
from eida.navigation.policy_navigator import LearnedNavigator
from eida.platforms import Platform
from eida.storage.bounds import STORED_FILE_CONTEXT, bound_value
from eida.storage.files import Settings

_RewardWeight = Annotated[float, bound_value(0, 10_000)]
_Speed = Annotated[float, bound_value(0.01, 1000)]


class Reward(Settings):
    """The weights of the reward terms.

    Attributes:
        progress: Reward per metre of progress along the shortest path to the goal.
        rewarded_speed: The progress reward saturates at this speed, in m/s.
        goal: Reward for reaching the goal.
        collision: Penalty for a collision.
        time: Penalty per second.
        roughness: Penalty per unit of change in the action.
        closeness: Penalty per second at zero clearance.
        comfortable_gap: The clearance at which the `closeness` penalty reaches zero, in metres.
        intrusion: Penalty per second at zero clearance to a person or a moving obstacle, at 1 m/s. It grows with speed.
        personal_gap: The clearance at which the `intrusion` penalty reaches zero, in metres.
    """

    progress: _RewardWeight = 3.0
    rewarded_speed: _Speed = 1.2
    goal: _RewardWeight = 8.0
    collision: _RewardWeight = 25.0
    time: _RewardWeight = 1.0
    roughness: _RewardWeight = 0.2
    closeness: _RewardWeight = 2.0
    comfortable_gap: Annotated[float, bound_value(0.001, 5)] = 0.15
    intrusion: _RewardWeight = 9.0
    personal_gap: Annotated[float, bound_value(0.001, 5)] = 0.5


class Task(Settings):
    """The command range, episodes and reward of training.

    Attributes:
        top_speed, reverse_speed: Further limits on the forward and reverse command, in m/s.
        speed_gain: The measured speed per commanded m/s, if known. Speed caps apply to the measured speed.
        margin: A clearance below this counts as a collision, in metres.
        goal_radius: The goal tolerance, in metres.
        episode_s: The duration at which episodes are truncated.
        allow_for_slowness: Whether the progress reward is scaled up for a robot whose top speed or speed cap is
            below `reward.rewarded_speed`; otherwise it would prefer waiting to a narrow gap. It also lengthens a
            slow platform's episodes.
        building_fraction: The fraction of episodes in buildings, with people.
        hall_fraction: The fraction of episodes in open halls, among discs that ignore the robot. The rest are in static
            clutter.
        cheap_lidar_fraction: The fraction of episodes with range noise, scan latency and dropouts.
        unguided_share: The fraction of episodes in static clutter that have no global path.
        capped_share: The fraction of episodes with a speed cap, sampled from the range `speed_caps`, in m/s.
        turn_backs_per_s: The rate at which a guided robot's goal is swapped with its start, which imitates
            replanning at a dead end.
        retry_share: The fraction of failed episodes that restart from shortly before the failure.
        residual_noise: Noise on the motion and the velocity estimate, in residual standard deviations of the fit.
        gain_std: The standard deviation of each episode's scale factors on translation and rotation.
        beams_per_sector: The number of simulated lidar beams per sector.
        motion: For ablations: whether the given dynamics or the nominal model moves the robot.
        feedback: For ablations: whether the policy observes the model's velocity estimate, the nominal model's
            velocity, or the pose increment over the period.
    """

    observation: ObservationSettings = ObservationSettings()
    reward: Reward = Reward()
    top_speed: _Speed = 1.6
    reverse_speed: Annotated[float, bound_value(0, 1000)] = 0.3
    speed_gain: Annotated[float, bound_value(0.01, 100)] = 1.0
    margin: Annotated[float, bound_value(0, 1)] = 0.02
    goal_radius: Annotated[float, bound_value(0.01, 5)] = 0.25
    episode_s: Annotated[float, bound_value(0.1, 600)] = 25.0
    allow_for_slowness: bool = True
    building_fraction: float = Field(0.3, ge=0, le=1)
    hall_fraction: float = Field(0.25, ge=0, le=1)
    cheap_lidar_fraction: float = Field(0.15, ge=0, le=1)
    unguided_share: float = Field(0.3, ge=0, le=1)
    capped_share: float = Field(0.3, ge=0, le=1)
    speed_caps: tuple[_Speed, _Speed] = (0.3, 1.4)
    turn_backs_per_s: Annotated[float, bound_value(0, 10)] = 0.06
    retry_share: float = Field(0.6, ge=0, lt=1)
    residual_noise: Annotated[float, bound_value(0, 100)] = 1.0
    gain_std: Annotated[float, bound_value(0, 1)] = 0.05
    beams_per_sector: Annotated[int, bound_value(1, 256)] = 4
    motion: Literal["model", "nominal"] = "model"
    feedback: Literal["model", "command", "pose"] = "model"

    @model_validator(mode="after")
    def _check_speed_caps_order(self, info: ValidationInfo) -> Self:
        if info.context != STORED_FILE_CONTEXT and self.speed_caps[0] > self.speed_caps[1]:
            raise ValueError(
                f"speed_caps must be the lower cap and then the higher, not {list(self.speed_caps)}"
            )
        return self

    @model_validator(mode="after")
    def _check_world_shares(self) -> Self:
        if self.building_fraction + self.hall_fraction > 1:
            raise ValueError(
                "building_fraction + hall_fraction must be at most 1, "
                f"not {self.building_fraction:g} + {self.hall_fraction:g}"
            )
        return self

    def compute_max_speed(self, platform: Platform) -> float:
        """Return the robot's speed at the highest forward command, in m/s."""
        return self.speed_gain * min(self.top_speed, platform.commands.max_vx)

    def compute_command_map(self, platform: Platform) -> tuple[Array, Array]:
        """Return the affine map from actions to body twists: its offset, (3,), and scale, (action_count, 3)."""
        high, low = platform.velocity_limits, -platform.velocity_limits
        high[0], low[0] = min(high[0], self.top_speed), max(low[0], -self.reverse_speed)
        return (high + low) / 2, np.diag((high - low) / 2)[platform.axes]

    def build_navigator(
        self,
        platform: Platform,
        compute_commands: Callable[[Array], Array],
        guided: bool,
        speed_cap: float | None,
    ) -> LearnedNavigator:
        """Wrap a policy trained on this task. `speed_cap` limits the robot's speed, not the command."""
        return LearnedNavigator(
            platform,
            self.observation,
            compute_commands,
            guided,
            None if speed_cap is None else speed_cap / self.speed_gain,
            min(self.compute_max_speed(platform), speed_cap or np.inf),
            self.compute_max_speed(platform),
        )


# For static clutter alone, which takes fewer transitions to learn.
STATIC_TASK = Task(
    observation=ObservationSettings(**NO_TRACK_FEATURES),
    reward=Reward(progress=2, roughness=0.1),
    top_speed=1.4,
    goal_radius=0.4,
    building_fraction=0,
    hall_fraction=0,
    cheap_lidar_fraction=0,
    capped_share=0.05,
    speed_caps=(0.2, 1.0),
)


@portable
def compute_progress_scale(reference_speed: float, max_speed: float, speed_cap: float) -> float:
    """Return the factor of `allow_for_slowness`: `reference_speed` over the attainable speed, at least 1."""
    return max(reference_speed / min(speed_cap, max_speed), 1.0)
