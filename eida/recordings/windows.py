"""A recording as mean twists over short windows, and its commands under a dead time and a first-order lag."""

from dataclasses import dataclass, replace

import numpy as np

from eida.geometry import Array
from eida.recordings.recording import COMMAND, Recording
from eida.recordings.segments import SEGMENT_SEPARATION_S, SegmentedTrajectory

WINDOW_S = 0.25
# The command before a segment is unknown, so the start of a long enough segment is excluded.
_LEAD_IN_S, _LONG_SEGMENT_S = 1.0, 6.0
TWIST_AXIS_WEIGHTS = np.array([1, 1, 0.5])  # Makes a yaw rate comparable to a speed.
_SUBSAMPLE_BLOCK, _SUBSAMPLE_HISTORY_S = 120, 15.0
_ERROR_BLOCK_S = 2.0


@dataclass(frozen=True)
class LogWindows:
    """The windows of a recording. All times are on the clock of `SegmentedTrajectory`.

    Attributes:
        change_s, commands: The times of command changes, (change_count,), and the new commands, (change_count, 3).
        spans_s: Each window's start and end, (2, window_count). Both are times of pose readings.
        twists: Each window's mean body twist, (window_count, 3).
        spacing_s: The median time between readings.
    """

    change_s: Array
    commands: Array
    spans_s: Array
    twists: Array
    spacing_s: float

    @staticmethod
    def from_recording(recording: Recording, window_s: float = WINDOW_S) -> LogWindows:
        table = recording.table
        trajectory, commands = SegmentedTrajectory(table), np.nan_to_num(table[COMMAND].to_numpy())
        initial_commands = _infer_initial_commands(trajectory, commands)
        reading_rows = np.flatnonzero(
            ~table["interpolated"].to_numpy() if "interpolated" in table else trajectory.clock_s
        )
        window_indices = np.floor((trajectory.clock_s - trajectory.start_s)[reading_rows] / window_s + 1e-3)
        edges = reading_rows[
            (np.diff(window_indices, prepend=-1) != 0)
            | (np.diff(trajectory.segment_indices[reading_rows], prepend=-1) != 0)
        ]
        first, last = edges[:-1], edges[1:]
        invalid_counts = np.r_[
            0, np.cumsum(table["flagged"].to_numpy() | table[["x", "y", "yaw"]].isna().any(axis=1).to_numpy())
        ]
        is_lead_in = initial_commands[trajectory.segment_indices].any(axis=1) & (
            trajectory.end_s - trajectory.start_s > _LONG_SEGMENT_S
        )
        is_lead_in &= trajectory.clock_s - trajectory.start_s < _LEAD_IN_S
        is_valid = (
            (trajectory.segment_indices[first] == trajectory.segment_indices[last])
            & (invalid_counts[last + 1] == invalid_counts[first])
            & ~is_lead_in[first]
        )
        first, last = first[is_valid], last[is_valid]
        travelled, spans_s = (
            np.cumsum(trajectory.increments, axis=0),
            trajectory.clock_s[np.array([first, last])],
        )
        starts = np.flatnonzero(~trajectory.is_contiguous)
        change_s = np.insert(
            trajectory.clock_s, starts, trajectory.clock_s[starts] - 0.99 * SEGMENT_SEPARATION_S
        )
        commands = np.insert(commands, starts, initial_commands, axis=0)
        is_changed = np.diff(commands, axis=0, prepend=np.inf).any(axis=1)
        twists = (travelled[last] - travelled[first]) / np.diff(spans_s, axis=0).T
        spacing_s = (
            float(np.median(np.diff(trajectory.clock_s[reading_rows]))) if len(reading_rows) > 1 else WINDOW_S
        )
        return LogWindows(change_s[is_changed], commands[is_changed], spans_s, twists, spacing_s)

    def select_windows(self, selection: Array) -> LogWindows:
        """Return the windows given by `selection`, a mask or indices."""
        return replace(self, spans_s=self.spans_s[:, selection], twists=self.twists[selection])

    def subsample_windows(self, max_count: int) -> LogWindows:
        """Return at most `max_count` windows, in evenly spread blocks with commands, so that a search is cheap."""
        if len(self.twists) <= max_count:
            return self
        labels = np.arange(len(self.twists)) // _SUBSAMPLE_BLOCK
        is_commanded = self.commands.any(axis=1)[np.searchsorted(self.change_s, self.spans_s[1]) - 1]
        commanded_counts = np.bincount(labels, is_commanded)
        active = np.flatnonzero(commanded_counts >= commanded_counts.max() / 4)
        selected_blocks = active[np.linspace(0, len(active) - 1, max_count // _SUBSAMPLE_BLOCK).astype(int)]
        subset = self.select_windows(np.isin(labels, selected_blocks))
        # Only the commands during a window, or shortly before it, affect it.
        starts_s, ends_s = subset.spans_s
        next_starts_s = np.r_[starts_s, np.inf][np.searchsorted(ends_s + 1, self.change_s)]
        is_relevant = next_starts_s - _SUBSAMPLE_HISTORY_S < np.r_[self.change_s[1:], np.inf]
        return replace(subset, change_s=self.change_s[is_relevant], commands=self.commands[is_relevant])

    def apply_delay_and_lag(self, targets: Array, delay_s: float, lag_s: float) -> Array:
        """Return the exact window means, (window_count, k), of `targets`, (change_count, k), after delay and lag."""
        intervals_s = np.diff(self.change_s)[:, None]
        totals = np.vstack([0 * targets[:1], np.cumsum(targets[:-1] * intervals_s, axis=0)])
        tracking_errors = _compute_decayed_sums(
            np.diff(targets, axis=0, prepend=targets[:1]), np.exp(-intervals_s / lag_s)
        )
        delayed_s = self.spans_s - delay_s
        latest = np.maximum(np.searchsorted(self.change_s, delayed_s) - 1, 0)
        elapsed_s = (delayed_s - self.change_s[latest])[..., None]
        # The integral of a first-order lag's output is that of its input minus `lag_s` times the output.
        outputs = targets[latest] - tracking_errors[latest] * np.exp(-elapsed_s / lag_s)
        integrals = totals[latest] + targets[latest] * elapsed_s - lag_s * outputs
        return (integrals[1] - integrals[0]) / np.diff(self.spans_s, axis=0).T


def is_significant(cost_reductions: Array, start_s: Array, deviations: float = 3.0) -> bool:
    """Return whether one model's cost advantage over another recurs across the log, not at one or two times.

    Args:
        cost_reductions: The difference of their squared errors, (windows,).
        start_s: Each window's start, (windows,).
        deviations: How many standard deviations of a sum of random signs the total must exceed.
    """
    block_reductions = np.bincount(
        np.unique(start_s // _ERROR_BLOCK_S, return_inverse=True)[1], cost_reductions
    )
    return bool(block_reductions.sum() > deviations * np.linalg.norm(block_reductions))


def _compute_decayed_sums(jumps: Array, decays: Array) -> Array:
    """Solve `s[i] = jumps[i] + decays[i − 1] · s[i − 1]` by a parallel prefix scan, until the terms vanish."""
    sums, factors, stride = jumps.copy(), np.vstack([[0.0], decays]), 1
    while stride < len(sums) and factors.max() > 1e-7:
        sums[stride:] += factors[stride:] * sums[:-stride]
        factors[stride:] = factors[stride:] * factors[:-stride]
        stride *= 2
    return sums


def _infer_initial_commands(trajectory: SegmentedTrajectory, commands: Array) -> Array:
    """Return the assumed command before each segment, (segment_count, 3): zero from rest, else its first."""
    starts = np.flatnonzero(~trajectory.is_contiguous)
    initial_twists, later_twists = (
        TWIST_AXIS_WEIGHTS * trajectory.compute_mean_twists(*span)[starts]
        for span in ((0, 0.15), (-0.3, 1.5))
    )
    at_rest = (initial_twists * later_twists).sum(axis=1) < 0.5 * np.square(later_twists).sum(axis=1)
    commanded = commands[starts].any(axis=1)
    # Among many excerpts of steady driving, noise makes a few look like starts from rest.
    if commanded.sum() >= 10 and at_rest[commanded].mean() < 1 / 3:
        at_rest[:] = False
    return np.where(at_rest[:, None], 0, commands[starts])
