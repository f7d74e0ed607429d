"""The replay buffer: a ring of whole simulator steps, sampled as multi-step returns."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from eida.compute.devices import bind_kernel
from eida.compute.kernels import kernel, portable
from eida.geometry import Array
from eida.policy.losses import TransitionBatch
from eida.policy.recipes import SacSettings
from eida.simulation.simulator import SimulatorStep

_TERMINATED, _TRUNCATED = 1.0, 2.0


class ReplayBuffer:
    """Each entry of `ring_buffer`, (slot_count, robot_count, width), is an observation, action, reward and end flag.

    The next observation is that of the following slot, so none is stored twice. It is on the device of `batch`.
    With `reflection`, from `build_reflection`, every second row of a batch is reflected.
    """

    def __init__(
        self,
        capacity: int,
        robot_count: int,
        settings: SacSettings,
        batch: TransitionBatch,
        reflection: tuple[Array, Array] | None = None,
    ) -> None:
        self._return_steps = settings.return_steps
        width = batch.observations.shape[1] + batch.actions.shape[1] + 2
        # Left unwritten, so that a short run takes no more memory than it fills.
        self.ring_buffer = batch.returns.new_empty(max(capacity // robot_count, 2), robot_count, width)
        self.step_count = 0
        self._sample_indices = torch.zeros_like(batch.returns, dtype=torch.int64)
        identity = np.arange(width - 2), np.ones(width - 2, np.float32)
        columns, signs = (
            torch.as_tensor(np.stack(pair), device=batch.returns.device)
            for pair in zip(identity, reflection or identity, strict=True)
        )
        self._gather_batch = bind_kernel(
            gather_batch,
            settings.batch,
            self.ring_buffer,
            self._sample_indices,
            settings.return_steps,
            settings.discount,
            columns,
            signs,
            batch,
        )

    def add_step(self, observations: Tensor, actions: Tensor, step: SimulatorStep) -> None:
        end_flag = _TERMINATED * step.terminated + _TRUNCATED * step.truncated
        parts = observations, actions, step.rewards[:, None], end_flag[:, None]
        torch.cat(parts, dim=1, out=self.ring_buffer[self.step_count % len(self.ring_buffer)])
        self.step_count += 1

    def sample(self, generator: torch.Generator) -> None:
        """Fill the batch. The buffer must hold more than `return_steps` steps."""
        slot_count, robot_count, _ = self.ring_buffer.shape
        oldest, end = max(self.step_count - slot_count, 0), self.step_count - self._return_steps
        self._sample_indices.random_(oldest * robot_count, end * robot_count, generator=generator)
        self._gather_batch()


@kernel
def gather_batch(
    ring: Array,
    sample_indices: Array,
    return_steps: int,
    discount: float,
    columns: Array,
    signs: Array,
    batch: TransitionBatch,
) -> None:
    slot_count, robot_count, _ = ring.shape
    for row in prange(len(sample_indices)):
        step, robot = sample_indices[row] // robot_count, sample_indices[row] % robot_count
        first = ring[step % slot_count, robot]
        total, weight, entry = 0.0, 1.0, first
        for offset in range(1, return_steps + 1):
            # The step after a truncated one belongs to another episode, so the return ends before it. A
            # sample that is itself truncated becomes its own successor, which has a negligible effect.
            if entry[-1] == _TRUNCATED:
                break
            total += weight * entry[-2]
            if entry[-1] == _TERMINATED:
                weight = 0.0
                break
            weight *= discount
            entry = ring[(step + offset) % slot_count, robot]
        side, size = row % 2, batch.observations.shape[1]
        _copy_row(batch.observations[row], first, columns[side], signs[side])
        _copy_row(batch.actions[row], first, columns[side, size:], signs[side, size:])
        _copy_row(batch.next_observations[row], entry, columns[side], signs[side])
        batch.returns[row], batch.discounts[row] = total, weight


@portable
def _copy_row(row: Array | Tensor, source: Array, columns: Array, signs: Array) -> None:
    for column in range(len(row)):
        row[column] = signs[column] * source[columns[column]]
