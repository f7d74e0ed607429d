"""The protocol between a motion model and the simulators and planners that use it."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from eida.compute.devices import CPU

COMMAND_HISTORY_STEPS = 5


class Past(NamedTuple):
    """The recent history from which a model starts `n` robots.

    Attributes:
        twist_body: The current velocity estimates, (n, 3).
        commands: The latest commands, newest first, (n, COMMAND_HISTORY_STEPS, 3).
        increment: The pose increment of the last period, (n, 3).
        history: An optional longer history for recurrent models, as `build_history` returns it.
        gait_period_count: With `history`, the number of periods since the last zero command, (n,).
    """

    twist_body: Tensor
    commands: Tensor
    increment: Tensor
    history: Tensor | None = None
    gait_period_count: Tensor | None = None

    @staticmethod
    def at_rest(n: int, device: torch.device = CPU) -> Past:
        """Return the history of `n` robots that have been standing still."""
        return Past(
            *(torch.zeros(n, *shape, device=device) for shape in ([3], [COMMAND_HISTORY_STEPS, 3], [3]))
        )


class DynamicsOutput(NamedTuple):
    """The result of one command period for `n` robots.

    Attributes:
        increment: `(dx, dy, dyaw)` in the frame of the previous pose, in m and rad, (n, 3).
        twist_body: The velocity estimate at the end of the period, in m/s and rad/s, (n, 3).
        penalty: The model's uncertainty, which training subtracts from the reward, (n,).
    """

    increment: Tensor
    twist_body: Tensor
    penalty: Tensor


class Dynamics(Protocol):
    """A batched model of how `n` robots respond to velocity commands, one command period at a time.

    Training simulates with it, and MPPI plans with it. `load_dynamics` returns one; implement this protocol to
    supply your own. The state, the inputs and the outputs are all on the model's torch device.

    Attributes:
        state: The complete state, (n, state_size). A row of zeros is a robot at rest. Callers may copy or replace it.
        variant_count: The number of posterior samples in the model. If it exceeds 1, `state[:, 0]` is the sample index.
        increment_std: The standard deviation of the unmodelled part of a pose increment, in m and rad, (3,).
        twist_std: The same for a velocity estimate, in m/s and rad/s, (3,).
    """

    state: Tensor
    variant_count: int
    increment_std: Tensor
    twist_std: Tensor

    def reset(self, past: Past) -> None:
        """Initialise `state` with one robot for each row of `past`.

        Args:
            past: The robots' recent history, such as `Past.at_rest(n)`.
        """

    def step(self, commands: Tensor) -> DynamicsOutput:
        """Advance `state` by one command period.

        Args:
            commands: The body twists `(vx, vy, wz)` to hold, in m/s and rad/s, (n, 3).

        Returns:
            The pose increments, the new velocity estimates and the uncertainty penalties.
        """


def reset_robots(dynamics: Dynamics, reset_mask: Tensor, generator: torch.Generator) -> None:
    """Reset the robots selected by `reset_mask`, (n,), to rest, each with a newly sampled variant."""
    dynamics.state.masked_fill_(reset_mask[:, None], 0)
    if dynamics.variant_count > 1:
        variant_indices = torch.randint(
            dynamics.variant_count, reset_mask.shape, generator=generator, device=reset_mask.device
        )
        dynamics.state[:, 0] += reset_mask * variant_indices
