"""Dynamics with one component replaced by a simpler one, for the ablation study."""

import torch
from torch import Tensor

from eida.dynamics.dynamics import Dynamics, DynamicsOutput, Past
from eida.dynamics.nominal import NominalDynamics
from eida.platforms import Platform


def create_ablated_dynamics(model: Dynamics, platform: Platform, motion: str, feedback: str) -> Dynamics:
    """Return `model` with the sources of `motion` and `feedback` that `Task` defines."""
    return model if motion == feedback == "model" else _AblatedDynamics(model, platform, motion, feedback)


class _AblatedDynamics:
    """Steps `model` and the nominal model in parallel. `model` keeps receiving its own velocity estimate."""

    def __init__(self, model: Dynamics, platform: Platform, motion: str, feedback: str) -> None:
        self._parts = model, NominalDynamics(platform, model.state.device)
        self.variant_count = model.variant_count
        self._motion_index, self._feedback_index = int(motion == "nominal"), int(feedback == "command")
        self._rate_hz = platform.commands.rate_hz if feedback == "pose" else None
        self.increment_std = self._parts[self._motion_index].increment_std
        self.twist_std = (
            self._rate_hz * self.increment_std
            if self._rate_hz
            else self._parts[self._feedback_index].twist_std
        )
        self.reset(Past.at_rest(1, model.state.device))

    def reset(self, past: Past) -> None:
        for part in self._parts:
            part.reset(past)
        self.state = torch.cat([part.state for part in self._parts], dim=1)

    def step(self, commands: Tensor) -> DynamicsOutput:
        model, nominal = self._parts
        model.state, nominal.state = self.state.split([model.state.shape[1], nominal.state.shape[1]], dim=1)
        outputs = model.step(commands), nominal.step(commands)
        self.state = torch.cat([model.state, nominal.state], dim=1)
        motion_output = outputs[self._motion_index]
        twist = (
            self._rate_hz * motion_output.increment
            if self._rate_hz
            else outputs[self._feedback_index].twist_body
        )
        return motion_output._replace(twist_body=twist)
