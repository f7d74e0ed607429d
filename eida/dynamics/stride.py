"""Dynamics of a walking robot: the nominal model, plus a GRU residual of the commands and the gait phase."""

import math

import torch
from torch import Tensor, nn

from eida.dynamics.dynamics import DynamicsOutput, Past
from eida.dynamics.gait_phase import advance_gait_counter
from eida.dynamics.nominal import NominalDynamics
from eida.platforms import Platform

HARMONIC_COUNT = 4
ENCODER_SIZE, HIDDEN_STATE_SIZE = 96, 64
# Rescales the speed change within one period, which is small relative to the velocity limits.
_CHANGE_GAIN = 4.0


class StrideModel(nn.Module):
    """Predicts the nominal model's residuals in the increment and in the next estimate, (..., 6).

    Its outputs are not fed back, so its errors cannot compound.
    """

    velocity_limits: Tensor
    strides_per_period: Tensor
    scale: Tensor
    output_std: Tensor

    def __init__(self, platform: Platform) -> None:
        super().__init__()
        self.platform = platform
        self.register_buffer(
            "velocity_limits",
            torch.tensor(platform.velocity_limits).float().clamp(min=1e-3),
            persistent=False,
        )
        self.encoder = nn.Sequential(nn.Linear(9 + 2 * HARMONIC_COUNT, ENCODER_SIZE), nn.SiLU())
        self.gru = nn.GRU(ENCODER_SIZE, HIDDEN_STATE_SIZE, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(ENCODER_SIZE + HIDDEN_STATE_SIZE, ENCODER_SIZE), nn.SiLU(), nn.Linear(ENCODER_SIZE, 6)
        )
        for name, shape in (("strides_per_period", ()), ("scale", 6), ("output_std", 6)):
            self.register_buffer(name, torch.ones(shape))

    def build_features(
        self, commands: Tensor, start_twist: Tensor, end_twist: Tensor, period_counts: Tensor
    ) -> Tensor:
        """Return a period's features, from its commands and nominal twists, each (n, 3), and `period_counts`, (n,)."""
        harmonics = torch.arange(1, HARMONIC_COUNT + 1, device=period_counts.device)
        phases = math.tau * self.strides_per_period * period_counts[:, None] * harmonics
        twists = start_twist, _CHANGE_GAIN * (end_twist - start_twist), commands - end_twist
        return torch.cat(
            [*(twist / self.velocity_limits for twist in twists), phases.sin(), phases.cos()], dim=1
        )

    def forward(self, features: Tensor, hidden_state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the residuals in units of `scale`, (n, steps, 6), and the final state, (1, n, HIDDEN_STATE_SIZE)."""
        encoded = self.encoder(features)
        recurrent_features, next_hidden_state = self.gru(encoded, hidden_state)
        return self.head(torch.cat([encoded, recurrent_features], dim=2)), next_hidden_state


class StrideDynamics:
    """A `StrideModel` as a `Dynamics`. Its state is the nominal twist, the gait period count and the hidden state."""

    variant_count = 1

    def __init__(self, model: StrideModel) -> None:
        self._model, self._nominal = model, NominalDynamics(model.platform, model.velocity_limits.device)
        self.increment_std, self.twist_std = model.output_std.chunk(2)
        self.reset(Past.at_rest(1, model.velocity_limits.device))

    def reset(self, past: Past) -> None:
        self.state = past.commands.new_zeros(len(past.commands), 4 + HIDDEN_STATE_SIZE)
        if past.history is not None and past.gait_period_count is not None:
            commands = past.history[:, :, 2]
            for age in range(commands.shape[1], 0, -1):
                self.state[:, 3] = (past.gait_period_count - age).clamp(min=0)
                self.step(commands[:, -age])
            self.state[:, 3] = past.gait_period_count

    @torch.no_grad()
    def step(self, commands: Tensor) -> DynamicsOutput:
        model, start_twist, period_counts, hidden_state = (
            self._model,
            self.state[:, :3],
            self.state[:, 3],
            self.state[:, 4:],
        )
        self._nominal.state = start_twist
        nominal = self._nominal.step(commands)
        features = model.build_features(commands, start_twist, nominal.twist_body, period_counts)
        residuals, hidden_state = model(features[:, None], hidden_state[None].contiguous())
        self.state = torch.cat(
            [nominal.twist_body, advance_gait_counter(period_counts, commands)[:, None], hidden_state[0]],
            dim=1,
        )
        increment, twist = (model.scale * residuals[:, 0]).chunk(2, dim=1)
        return DynamicsOutput(nominal.increment + increment, nominal.twist_body + twist, nominal.penalty)
