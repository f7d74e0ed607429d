"""A table's contiguous segments, and the motion derived from its poses."""

from functools import cached_property

import numpy as np
import pandas as pd

from eida.geometry import Array, wrap_angle
from eida.recordings.recording import POSE

_MIN_GAP_S, _MIN_GAP_PERIODS = 0.5, 4
# The separation of consecutive segments on the common clock.
SEGMENT_SEPARATION_S = 10.0


def find_time_gaps(time_s: Array) -> Array:
    """Return a mask of the time steps that are gaps in the log, (time_count − 1,)."""
    steps = np.diff(time_s)
    median_step_s = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    return steps > max(_MIN_GAP_S, _MIN_GAP_PERIODS * median_step_s)


class SegmentedTrajectory:
    """The contiguous segments of a table, concatenated on one clock.

    Attributes:
        is_contiguous: Whether each row follows the previous one in the same group without a gap, (row_count,).
        time_steps_s: The time since the previous row, or 0 at the start of a segment.
        clock_s: An increasing time, on which segments are `SEGMENT_SEPARATION_S` apart.
        segment_indices: The segment of each row.
        start_s, end_s: The bounds of each row's segment on that clock.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table
        time_s, groups = table["t"].to_numpy(), pd.factorize(table["group"])[0]
        self.is_contiguous = np.r_[False, (np.diff(groups) == 0) & ~find_time_gaps(time_s)]
        self.time_steps_s = np.where(self.is_contiguous, np.diff(time_s, prepend=0), 0)
        self.clock_s = np.cumsum(np.where(self.is_contiguous, self.time_steps_s, SEGMENT_SEPARATION_S))
        self.segment_indices = np.cumsum(~self.is_contiguous) - 1
        self.start_s = self.clock_s[~self.is_contiguous][self.segment_indices]
        self.end_s = self.clock_s[np.r_[~self.is_contiguous[1:], True]][self.segment_indices]

    @cached_property
    def increments(self) -> Array:
        """The integral of the body twist since the previous row, (row_count, 3)."""
        poses = self._table[POSE].to_numpy()
        displacements = np.diff(poses, axis=0, prepend=poses[:1])
        turn = wrap_angle(displacements[:, 2])
        # In the frame at half the rotation, the chord is parallel to the body velocity.
        chord = (
            (displacements[:, 0] + 1j * displacements[:, 1])
            * np.exp(-1j * (poses[:, 2] - turn / 2))
            / np.sinc(turn / (2 * np.pi))
        )
        return np.nan_to_num(np.column_stack([chord.real, chord.imag, turn])) * self.is_contiguous[:, None]

    @property
    def row_durations_s(self) -> Array:
        """The duration of each row, (row_count,)."""
        return np.r_[self.time_steps_s[1:], 0]

    def compute_mean_twists(self, before_s: float, after_s: float) -> Array:
        """Return the mean body twist from `before_s` before each row to `after_s` after it, (row_count, 3)."""
        return self.compute_mean_rates(self.increments, before_s, after_s)

    def compute_window_means(self, values: Array, before_s: float, after_s: float) -> Array:
        """Return the moving average of `values`, (row_count, k), under a zero-order hold."""
        return self.compute_mean_rates(
            np.roll(np.nan_to_num(values), 1, axis=0) * self.time_steps_s[:, None], before_s, after_s
        )

    def compute_mean_rates(self, steps: Array, before_s: float, after_s: float) -> Array:
        """Return the mean rate per second of the increments `steps`, (row_count, k), around each row."""
        first_s, last_s = (
            np.maximum(self.clock_s - before_s, self.start_s),
            np.minimum(self.clock_s + after_s, self.end_s),
        )
        sums = [
            np.interp(last_s, self.clock_s, total) - np.interp(first_s, self.clock_s, total)
            for total in np.cumsum(steps, axis=0).T
        ]
        return np.column_stack(sums) / np.maximum(last_s - first_s, 1e-9)[:, None]

    def find_runs(self, mask: Array) -> tuple[Array, Array]:
        """Return the start index and the exclusive end index of each run of true rows in `mask`."""
        continues = mask & np.roll(mask, 1) & self.is_contiguous
        return np.flatnonzero(mask & ~continues), np.flatnonzero(mask & ~np.r_[continues[1:], False]) + 1

    def compute_run_durations_s(self, mask: Array) -> Array:
        """Return the duration of the run that each true row of `mask` belongs to; 0 for the other rows."""
        starts, ends = self.find_runs(mask)
        elapsed_s, durations_s = np.r_[0, np.cumsum(self.row_durations_s)], np.zeros(len(mask))
        durations_s[mask] = np.repeat(elapsed_s[ends] - elapsed_s[starts], ends - starts)
        return durations_s

    def dilate_mask(self, mask: Array, before_s: float, after_s: float) -> Array:
        """Return a mask of the rows from `before_s` before a true row of `mask` to `after_s` after it."""
        masked_times_s = self.clock_s[mask]
        return np.searchsorted(masked_times_s, self.clock_s + before_s, "right") > np.searchsorted(
            masked_times_s, self.clock_s - after_s
        )
