"""RWM-U: a recurrent world model with an ensemble of heads, whose disagreement is a reward penalty."""

import torch
from torch import Tensor, nn

from eida.dynamics.dynamics import DynamicsOutput, Past
from eida.platforms import Platform

LAYER_COUNT, HIDDEN_SIZE = 2, 256
HEAD_COUNT, HEAD_HIDDEN_SIZE = 5, 128
_LOG_STD_RANGE = (-5.0, 1.0)


class RecurrentModel(nn.Module):
    """A GRU over observations: the last increment and the velocity estimate, (..., 3 + m), in units of `scale`.

    `m` is the number of command axes. Nothing is centred, so that zeros represent a robot at rest.
    """

    axes: Tensor
    velocity_limits: Tensor
    scale: Tensor
    bound: Tensor
    output_std: Tensor

    def __init__(self, platform: Platform) -> None:
        super().__init__()
        self.platform = platform
        self.register_buffer("axes", torch.tensor(platform.axes), persistent=False)
        self.register_buffer(
            "velocity_limits", torch.tensor(platform.velocity_limits[platform.axes]).float(), persistent=False
        )
        observation_size = 3 + len(self.axes)
        self.gru = nn.GRU(observation_size + len(self.axes), HIDDEN_SIZE, LAYER_COUNT, batch_first=True)
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.Linear(HIDDEN_SIZE, HEAD_HIDDEN_SIZE),
                nn.ReLU(),
                nn.Linear(HEAD_HIDDEN_SIZE, 2 * observation_size),
            )
            for _ in range(HEAD_COUNT)
        )
        for name in ("scale", "bound", "output_std"):
            self.register_buffer(name, torch.ones(observation_size))

    def build_observation(self, increments: Tensor, twists: Tensor) -> Tensor:
        return torch.cat([increments, twists[..., self.axes]], dim=-1) / self.scale

    def forward(
        self, observations: Tensor, commands: Tensor, hidden_state: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the next observations' mean and log std, (HEAD_COUNT, n, steps, 3 + m), and the new GRU state.

        Args:
            observations: (n, steps, 3 + m).
            commands: The command held after each observation, (n, steps, 3).
            hidden_state: The GRU's state, (LAYER_COUNT, n, HIDDEN_SIZE).
        """
        features, next_hidden_state = self.gru(
            torch.cat([observations, commands[..., self.axes] / self.velocity_limits], dim=-1), hidden_state
        )
        residuals, std_logits = torch.stack([head(features) for head in self.heads]).chunk(2, dim=-1)
        low, high = _LOG_STD_RANGE
        return observations + residuals, low + (high - low) * std_logits.sigmoid(), next_hidden_state

    def average_heads(self, means: Tensor) -> Tensor:
        """Return the observation to feed back, clamped so that it cannot diverge outside the training data."""
        return means.mean(dim=0).clamp(-self.bound, self.bound)


class RecurrentDynamics:
    """A `RecurrentModel` as a `Dynamics`. Its state is the last observation, then the hidden state."""

    variant_count = 1

    def __init__(self, model: RecurrentModel) -> None:
        self._model = model
        self.increment_std = model.output_std[:3]
        self.twist_std = model.output_std.new_zeros(3).index_copy_(0, model.axes, model.output_std[3:])
        self.reset(Past.at_rest(1, model.axes.device))

    @torch.no_grad()
    def reset(self, past: Past) -> None:
        model, hidden_state = (
            self._model,
            past.increment.new_zeros(LAYER_COUNT, len(past.increment), HIDDEN_SIZE),
        )
        if past.history is not None:
            increments, twists, commands = past.history.unbind(2)
            for step in range(increments.shape[1]):  # Step by step, to bound memory use with many robots.
                current = slice(step, step + 1)
                hidden_state = model(
                    model.build_observation(increments[:, current], twists[:, current]),
                    commands[:, current],
                    hidden_state,
                )[2]
        self._store_state(model.build_observation(past.increment, past.twist_body), hidden_state)

    @torch.no_grad()
    def step(self, commands: Tensor) -> DynamicsOutput:
        model = self._model
        observation, hidden_state = self.state.split([len(model.scale), LAYER_COUNT * HIDDEN_SIZE], dim=1)
        hidden_state = hidden_state.unflatten(1, (LAYER_COUNT, HIDDEN_SIZE)).transpose(0, 1).contiguous()
        means, _, hidden_state = model(observation[:, None], commands[:, None], hidden_state)
        observation = model.average_heads(means)[:, 0]
        self._store_state(observation, hidden_state)
        outputs = observation * model.scale
        twist = torch.zeros_like(commands).index_copy_(1, model.axes, outputs[:, 3:])
        return DynamicsOutput(
            outputs[:, :3], twist, model.platform.period_s * means.std(dim=0).sum(dim=(1, 2))
        )

    def _store_state(self, observation: Tensor, hidden_state: Tensor) -> None:
        self.state = torch.cat([observation, hidden_state.transpose(0, 1).flatten(1)], dim=1)
