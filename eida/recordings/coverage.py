"""How much of each axis a recording's commands exercise."""

from dataclasses import dataclass

import numpy as np

from eida.platforms import Platform
from eida.recordings.recording import COMMAND, TWIST, Recording
from eida.recordings.segments import SegmentedTrajectory

_EXCITED_S = 2.0


@dataclass(frozen=True)
class AxisCoverage:
    """The coverage of one axis by the rows that are not flagged.

    Attributes:
        low, high: The range of its commands.
        commanded_s: The time for which they exceed 5% of the largest.
        changes: The number of steps above 20% of the largest within 0.5 s. Steps make the dead time identifiable.
    """

    excited: bool
    low: float
    high: float
    commanded_s: float
    changes: int


def compute_coverage(recording: Recording) -> dict[str, AxisCoverage]:
    trajectory, is_usable = SegmentedTrajectory(recording.table), ~recording.table["flagged"].to_numpy()
    commands = np.nan_to_num(recording.table[COMMAND].to_numpy())
    maxima = np.abs(commands).max(axis=0)
    deviations = (
        np.abs(commands - trajectory.compute_window_means(commands, 0.5, 0))
        * trajectory.is_contiguous[:, None]
    )
    axes = {}
    for name, axis_commands, axis_deviations, maximum in zip(
        TWIST, commands.T, deviations.T, maxima, strict=True
    ):
        commanded_s = float(
            trajectory.row_durations_s
            @ (is_usable & (np.abs(axis_commands) > max(maximum / 20, maxima.max() / 1000)))
        )
        step_count = (
            len(trajectory.find_runs(is_usable & (axis_deviations > maximum / 5))[0]) if commanded_s else 0
        )
        low, high = (float(extreme(axis_commands[is_usable], initial=0)) for extreme in (np.min, np.max))
        axes[name] = AxisCoverage(commanded_s >= _EXCITED_S, low, high, commanded_s, step_count)
    return axes


def describe_coverage_gaps(recording: Recording, platform: Platform) -> list[str]:
    """Return a note for each axis on which a model fitted to `recording` would have to extrapolate."""
    axes, notes = list(compute_coverage(recording).items()), []
    for name, axis, limit in ((*axes[index], platform.velocity_limits[index]) for index in platform.axes):
        if not axis.excited:
            notes.append(
                f"The log commands {name} for only {axis.commanded_s:.1f} s, so the model cannot predict "
                "that axis. Record a log that exercises it."
            )
        elif axis.high < limit / 2 or axis.low > -limit / 4:
            notes.append(
                f"The log commands {name} from {axis.low:.3g} to {axis.high:.3g}, but the velocity limit of "
                f"{platform.name} is ±{limit:.3g}. The model extrapolates outside the log's range."
            )
    return notes
