"""A continuous session, resampled to one row per command period."""

from dataclasses import dataclass

import numpy as np

from eida.calibration.discrete_filter import DiscreteResponse, DiscreteResponseModel
from eida.dynamics.windows import resample_rows
from eida.geometry import Array
from eida.recordings.recording import COMMAND, POSE, TWIST, Recording

_MASK_AFTER_FLAG_S = 1.5


@dataclass(frozen=True)
class ResampledSession:
    """A session that starts at rest.

    Attributes:
        commands: (rows, 3).
        outputs: The pose increment divided by `period_s`, then the estimated twist, (rows, 6).
        usable_mask: False during and shortly after a brake, a stop or a fall, (rows,).
    """

    period_s: float
    commands: Array
    outputs: Array
    usable_mask: Array

    @staticmethod
    def from_recording(recording: Recording, period_s: float) -> ResampledSession:
        table = recording.table
        values = table[["t", *COMMAND, *TWIST, *POSE]].to_numpy(float)
        _, commands, increments, estimates = resample_rows(values, period_s).swapaxes(0, 1)
        ends_s = values[0, 0] + period_s * np.arange(1, len(commands) + 1)
        since_flag_s = ends_s[:, None] + period_s - values[table["flagged"].to_numpy(), 0]
        is_masked = ((since_flag_s > 0) & (since_flag_s < _MASK_AFTER_FLAG_S)).any(axis=1)
        return ResampledSession(period_s, commands, np.hstack([increments / period_s, estimates]), ~is_masked)

    def simulate_response(self, parameters: Array) -> DiscreteResponse:
        """Return the response to `commands` for each column of `parameters`; its fields are (columns, rows, 3)."""
        return DiscreteResponseModel(parameters, self.period_s).simulate_commands(self.commands[None])
