"""TUM trajectories: lines of `time x y z qx qy qz qw`."""

import re

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.recordings import table_parsing
from eida.recordings.streams import TimeSeries
from eida.transforms import compute_quaternion_yaw

_LINE = re.compile(r"\s*(?:[-+]?[\d.]+(?:e[-+]?\d+)?(?:\s+|$)){8}", re.IGNORECASE)


def is_trajectory(text: table_parsing.TextFile) -> bool:
    lines = [line for line in text.first_lines if line.strip() and not line.lstrip().startswith("#")]
    if not lines or not _LINE.fullmatch(lines[0]):
        return False
    with table_parsing.guard_table_read(text.path):
        quaternions = np.array([line.split()[4:] for line in lines if _LINE.fullmatch(line)], float)
    return bool(np.mean(np.abs(np.linalg.norm(quaternions, axis=1) - 1) < 0.05) > 0.9)


def read_trajectory(text: table_parsing.TextFile) -> TimeSeries:
    path = text.path
    with table_parsing.guard_table_read(path):
        table = pd.read_csv(
            text.open_stream(), sep=table_parsing.WHITESPACE, comment="#", header=None, dtype=float
        )
    table[0] = table_parsing.parse_seconds(table[0], path, lambda: None)[0]
    time_s, x, y, z, *quaternion = table.dropna().sort_values(0).to_numpy().T
    if len(time_s) < 2:
        raise EidaError(f"{path}: a trajectory needs more than one pose.")
    if np.ptp(z) > max(0.5 * np.ptp(x), 0.5 * np.ptp(y), 0.2):
        raise EidaError(
            f"{path}: the trajectory moves along z, as in a camera's optical frame. Rotate it so that z "
            "points up."
        )
    return TimeSeries(path.name, time_s, {"x": x, "y": y, "yaw": compute_quaternion_yaw(*quaternion)})
