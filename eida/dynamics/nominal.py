"""The nominal motion model: commands are tracked exactly, within the platform's acceleration limits."""

import torch
from torch import Tensor

from eida.compute.devices import CPU
from eida.dynamics.dynamics import DynamicsOutput, Past
from eida.geometry import integrate_twist
from eida.platforms import Platform


class NominalDynamics:
    """A `Dynamics` whose state, and velocity estimate, is its true velocity."""

    variant_count = 1

    def __init__(self, platform: Platform, device: torch.device = CPU) -> None:
        limits = platform.commands
        self._period_s = platform.period_s
        self._max_change = platform.period_s * torch.tensor(
            [limits.linear_acceleration, limits.linear_acceleration, limits.yaw_acceleration], device=device
        )
        self.increment_std = self.twist_std = torch.zeros(3, device=device)
        self.reset(Past.at_rest(1, device))

    def reset(self, past: Past) -> None:
        self.state = past.twist_body.clone()

    def step(self, commands: Tensor) -> DynamicsOutput:
        change = (commands - self.state).clamp(-self._max_change, self._max_change)
        # The velocity ramps at the limit, then holds for the rest of the period.
        mean_twist = self.state + change * (1 - change.abs() / (2 * self._max_change))
        self.state = self.state + change
        return DynamicsOutput(
            integrate_twist(mean_twist, self._period_s), self.state, commands.new_zeros(len(commands))
        )
