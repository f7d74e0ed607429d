"""An MLP for the robot's pose increments, and an ARX model for its velocity estimate."""

import torch
from torch import Tensor, nn

from eida.dynamics.dynamics import COMMAND_HISTORY_STEPS, DynamicsOutput, Past
from eida.platforms import Platform

HIDDEN_SIZE = 256


class MlpModel(nn.Module):
    """One command period of a robot with `m` command axes, in physical units.

    Its state is the velocity estimate, the last increment and the past commands, (n, 6 m + 3). From the
    command and the state it predicts the increment and the next estimate, (n, 3 + m), as a linear map
    plus an MLP. The linear map's last `m` columns are the ARX model.
    """

    axes: Tensor
    linear: Tensor
    constant: Tensor
    feature_mean: Tensor
    whitening: Tensor
    mlp_scale: Tensor
    output_bound: Tensor
    output_std: Tensor

    def __init__(self, platform: Platform) -> None:
        super().__init__()
        self.platform = platform
        self.register_buffer("axes", torch.tensor(platform.axes), persistent=False)
        feature_count, output_count = len(self.axes) * (COMMAND_HISTORY_STEPS + 2) + 3, 3 + len(self.axes)
        self.mlp = nn.Sequential(
            nn.Linear(feature_count, HIDDEN_SIZE),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE),
            nn.SiLU(),
            nn.Linear(HIDDEN_SIZE, output_count),
        )
        self.register_buffer("linear", torch.zeros(feature_count, output_count))
        self.register_buffer("feature_mean", torch.zeros(feature_count))
        self.register_buffer("whitening", torch.zeros(feature_count, feature_count))
        for name in ("constant", "mlp_scale", "output_bound", "output_std"):
            self.register_buffer(name, torch.zeros(output_count))

    def build_state(self, past: Past) -> Tensor:
        commands = past.commands[..., self.axes].flatten(1)
        return torch.cat([past.twist_body[:, self.axes], past.increment, commands], dim=1)

    def build_features(self, state: Tensor, commands: Tensor) -> Tensor:
        return torch.cat([commands[:, self.axes], state], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        mlp_outputs = self.mlp((features - self.feature_mean) @ self.whitening)
        outputs = torch.addmm(self.constant, features, self.linear) + self.mlp_scale * mlp_outputs
        # Outputs are fed back, so they could otherwise diverge outside the training data.
        return outputs.clamp(-self.output_bound, self.output_bound)

    def step(self, state: Tensor, commands: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs after holding `commands`, (n, 3), and the next state."""
        features, axis_count = self.build_features(state, commands), len(self.axes)
        outputs = self(features)
        return outputs, torch.cat(
            [
                outputs[:, 3:],
                outputs[:, :3],
                features[:, :axis_count],
                state[:, axis_count + 3 : -axis_count],
            ],
            dim=1,
        )


class MlpDynamics:
    """A `MlpModel` as a `Dynamics`."""

    variant_count = 1

    def __init__(self, model: MlpModel) -> None:
        self._model = model
        self.increment_std = model.output_std[:3]
        self.twist_std = model.output_std.new_zeros(3).index_copy_(0, model.axes, model.output_std[3:])
        self.reset(Past.at_rest(1, model.axes.device))

    def reset(self, past: Past) -> None:
        self.state = self._model.build_state(past)

    @torch.no_grad()
    def step(self, commands: Tensor) -> DynamicsOutput:
        outputs, self.state = self._model.step(self.state, commands)
        twist = torch.zeros_like(commands).index_copy_(1, self._model.axes, outputs[:, 3:])
        return DynamicsOutput(outputs[:, :3], twist, commands.new_zeros(len(commands)))
