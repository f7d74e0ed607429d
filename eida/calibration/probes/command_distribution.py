"""The distribution of a planner's commands over the probes' peaks."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from eida.calibration.probes.probe_set import ProbeSet
from eida.errors import EidaError
from eida.geometry import Array
from eida.recordings.recording import COMMAND

# A planner's commands in generated worlds, as fractions of the velocity limits.
DEFAULT_COMMANDS_PATH = Path(__file__).with_name("planner_commands.csv")
MAX_FILE_BYTES = 200_000_000


def read_commands(path: Path) -> Array:
    """Read the nonzero commands, (rows, 3), of a CSV or Parquet table with a recording's columns."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise EidaError(
            f"{path}: larger than {MAX_FILE_BYTES // 10**6} MB. A few minutes of driving are enough."
        )
    try:
        table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, comment="#")
        commands = table.assign(cmd_vy=table.get("cmd_vy", 0.0))[COMMAND].to_numpy(float)
    except (ValueError, KeyError) as error:
        raise EidaError(f"{path}: not a table of numbers with the columns cmd_vx and cmd_wz.") from error
    commands = commands[np.isfinite(commands).all(axis=1) & commands.any(axis=1)]
    if not len(commands):
        raise EidaError(f"{path}: it holds no command but zero. Give a recording of the planner driving.")
    return commands


def compute_command_fractions(probes: ProbeSet, commands: Array | None = None) -> Array:
    """Return the fraction of `commands` that is nearest to each peak, (directions, amplitudes).

    Without `commands`, those of `DEFAULT_COMMANDS_PATH` are scaled to the platform's velocity limits.
    """
    if commands is None:
        return _compute_default_fractions(probes)
    peaks = probes.peaks.reshape(-1, 3)
    commands = commands[:: 1 + len(commands) // 20_000]
    nearest = np.linalg.norm(probes.weights * (commands[:, None] - peaks), axis=-1).argmin(axis=1)
    return np.bincount(nearest, minlength=len(peaks)).reshape(probes.peaks.shape[:2]) / len(commands)


@cache
def _compute_default_fractions(probes: ProbeSet) -> Array:
    return compute_command_fractions(
        probes, read_commands(DEFAULT_COMMANDS_PATH) * probes.peaks.max(axis=(0, 1))
    )
