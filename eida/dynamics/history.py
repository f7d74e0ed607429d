"""The longer history that initialises a recurrent model's hidden state."""

import torch
from torch import Tensor

from eida.dynamics.windows import DynamicsSamples

RECURRENT_HISTORY_STEPS = 32


def build_history(samples: DynamicsSamples, rows: Tensor) -> Tensor:
    """Return the preceding increment, the estimate and the command of each period before `rows`, oldest first.

    The shape is (len(rows), RECURRENT_HISTORY_STEPS, 3, 3), with zeros before the start of a row's segment.
    """
    last_rows = torch.nonzero(samples.steps_left == 1)[:, 0]
    first_rows = torch.cat([torch.zeros(1).long(), last_rows + 1])[torch.searchsorted(last_rows, rows)]
    history_rows = rows[:, None] - torch.arange(RECURRENT_HISTORY_STEPS, 0, -1)
    is_in_segment, history_rows = history_rows > first_rows[:, None], history_rows.clamp(min=1)
    parts = samples.increments[history_rows - 1], samples.twists[history_rows], samples.commands[history_rows]
    return torch.stack(parts, dim=2) * is_in_segment[..., None, None]
