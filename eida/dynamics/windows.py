"""Resample a recording to the command period, and split it into training and validation samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from eida.dynamics.dynamics import COMMAND_HISTORY_STEPS, Past
from eida.errors import EidaError
from eida.geometry import Array, compute_relative_pose, wrap_angle
from eida.platforms import Platform
from eida.recordings.recording import COMMAND, POSE, TWIST, Recording
from eida.recordings.segments import SegmentedTrajectory

FAMILY_WEIGHTS = {"excitation": 0.2, "policy": 0.8}
VALIDATION_FRACTION = 0.2
BLOCK_S = 10.0
_MIN_GROUP_COUNT = 5
_MIN_SAMPLES = 20
_MAX_ROW_PERIODS = 2.5
_MAX_ROW_INTERVAL_S = 0.26
_MAX_VELOCITY_LIMIT_RATIO = 5
# An interval above this many command periods, and median row intervals, ends a segment.
_MAX_GAP_RATIO = 1.75


@dataclass(frozen=True)
class DynamicsSamples:
    """Row `i` is one command period: the estimate at its start, its command, and the motion that followed.

    Attributes:
        twists, commands, increments, next_twists: (rows, 3).
        steps_left: The periods from this row to the end of its segment; 0 if its command history is incomplete.
        weights: Each row's weight in the loss; they sum to 1.
        is_policy: Whether a policy was driving.
    """

    twists: Tensor
    commands: Tensor
    increments: Tensor
    next_twists: Tensor
    steps_left: Tensor
    weights: Tensor
    is_policy: Tensor

    def to(self, device: torch.device) -> DynamicsSamples:
        return DynamicsSamples(**{name: tensor.to(device) for name, tensor in vars(self).items()})

    def find_start_indices(self, steps: int = 1) -> Tensor:
        """Return the rows at which a window of `steps` periods fits within one segment."""
        return torch.nonzero(self.steps_left >= steps)[:, 0]

    def get_past(self, rows: Tensor) -> Past:
        history_rows = rows[:, None] - torch.arange(1, COMMAND_HISTORY_STEPS + 1)
        return Past(self.twists[rows], self.commands[history_rows], self.increments[rows - 1])


def integrate_increments(increments: Tensor) -> Tensor:
    """Return the pose after each increment, (..., steps, 3), in the frame of the start. Yaw is unwrapped."""
    dx, dy, dyaw = increments.unbind(-1)
    yaw = dyaw.cumsum(-1)
    cos, sin = (yaw - dyaw).cos(), (yaw - dyaw).sin()
    return torch.stack([(cos * dx - sin * dy).cumsum(-1), (sin * dx + cos * dy).cumsum(-1), yaw], dim=-1)


def split_samples(
    recording: Recording, platform: Platform, seed: int
) -> tuple[DynamicsSamples, DynamicsSamples]:
    """Split `recording` into training and validation samples that have no group in common.

    Raises:
        EidaError: The recording is too short, shows no motion, or has implausible units.
    """
    _validate_motion(recording)
    _validate_units(recording.table, platform)
    groups = [
        (table["family"].iloc[0], segments)
        for _, table in _split_long_groups(recording.table).groupby(["group", "family"], sort=False)
        if (segments := _extract_segments(table, platform.period_s))
    ]
    rng = np.random.default_rng(seed)
    # Sorting by family stratifies the split, so that each family has its fraction of the validation groups.
    order = sorted(rng.permutation(len(groups)), key=lambda index: groups[index][0])
    held_out = set(order[:: round(1 / VALIDATION_FRACTION)])
    parts = [
        [group for index, group in enumerate(groups) if (index in held_out) == is_validation]
        for is_validation in (0, 1)
    ]
    if any(
        sum(len(rows) - COMMAND_HISTORY_STEPS for _, group_segments in part for rows in group_segments)
        < _MIN_SAMPLES
        for part in parts
    ):
        raise EidaError(
            f"Too little uninterrupted driving to fit in these {recording.duration_s:.0f} s of log. "
            f"Record at least {2 * BLOCK_S:.0f} s."
        )
    return _build_samples(parts[0]), _build_samples(parts[1])


def _validate_motion(recording: Recording) -> None:
    for axis, cause in recording.unmeasured.items():
        raise EidaError(
            f"The log does not show the robot's {axis}: {cause}. "
            "Give --reference a pose topic, a tf frame, a TUM file or `scans`."
        )
    commands, steps = recording.table[COMMAND].to_numpy(), SegmentedTrajectory(recording.table).increments
    if not commands.any():
        raise EidaError("Every command in the log is zero. Record the robot while it drives.")
    if np.abs(steps[commands.any(axis=1)]).max() < 1e-4:
        raise EidaError(
            "The robot never moved when commanded. Check that it was enabled, and record it again."
        )


def _validate_units(table: pd.DataFrame, platform: Platform) -> None:
    """Reject milliseconds, degrees and millimetres, which would silently give a wrong model."""
    if "interpolated" in table:
        table = table[~table["interpolated"]]
    steps = table.groupby("group")[["t", *POSE]].diff()
    if steps["t"].median() > max(_MAX_ROW_PERIODS * platform.period_s, _MAX_ROW_INTERVAL_S):
        raise EidaError(
            f"The log's rows are {steps['t'].median():g} s apart, too far for commands at "
            f"{platform.commands.rate_hz:g} Hz. Record faster, or give t in seconds."
        )
    speed_limit, yaw_rate_limit = platform.velocity_limits[:2].max(), platform.commands.max_wz
    rates = {
        "x and y": (np.hypot(steps["x"], steps["y"]) / steps["t"], speed_limit, "m"),
        "yaw": (wrap_angle(steps["yaw"]) / steps["t"], yaw_rate_limit, "rad"),
        **{name: (table[name], speed_limit, "m") for name in ("cmd_vx", "vx")},
        **{name: (table[name], yaw_rate_limit, "rad") for name in ("cmd_wz", "wz")},
    }
    for name, (values, limit, unit) in rates.items():
        if (high_rate := values.abs().quantile(0.9)) > _MAX_VELOCITY_LIMIT_RATIO * limit:
            raise EidaError(
                f"By the log's {name}, {platform.name} often moves at {high_rate:.3g} {unit}/s, but its velocity limit "
                f"is {limit:.3g} {unit}/s. Give metres, radians and seconds, and check the platform."
            )


def _split_long_groups(table: pd.DataFrame) -> pd.DataFrame:
    """Split the groups into blocks of about `BLOCK_S` if there are too few to hold some out."""
    if table["group"].nunique() >= _MIN_GROUP_COUNT:
        return table
    times = table.groupby("group")["t"]
    elapsed = table["t"] - times.transform("min")
    length = times.transform("max") - times.transform("min") + 1e-6
    block = (elapsed / length * np.maximum(np.rint(length / BLOCK_S), 1)).astype(int)
    return table.assign(group=table["group"].astype(str) + "/" + block.astype(str))


def _extract_segments(table: pd.DataFrame, period_s: float) -> list[Array]:
    """Return the contiguous valid segments of one group, as `resample_rows` formats them."""
    values = table[["t", *COMMAND, *TWIST, *POSE]].to_numpy(float)
    if len(values) < 2:
        return []
    is_valid = np.isfinite(values).all(axis=1) & ~table["flagged"].to_numpy()
    intervals_s = np.diff(values[:, 0])
    is_discontinuous = ~(is_valid[:-1] & is_valid[1:]) | (
        intervals_s > _MAX_GAP_RATIO * max(np.median(intervals_s), period_s)
    )
    segments = np.split(values, np.flatnonzero(is_discontinuous) + 1)
    long_enough = (
        segment
        for segment in segments
        if segment[-1, 0] - segment[0, 0] > (COMMAND_HISTORY_STEPS + 1.5) * period_s
    )
    return [resample_rows(segment, period_s) for segment in long_enough]


def resample_rows(values: Array, period_s: float) -> Array:
    """Resample rows of `t`, command, twist and pose to (period_count, 4, 3): twist, command, increment, next twist."""
    times, commands, twists, poses = values[:, 0] - values[0, 0], *np.split(values[:, 1:], 3, axis=1)
    rounding_s = 1e-3 * period_s
    grid = period_s * np.arange(int((times[-1] + rounding_s) / period_s) + 1)

    def interpolate_to_grid(columns: Array) -> Array:
        return np.column_stack([np.interp(grid, times, column) for column in columns.T])

    # The estimate is the latest one received; the command is the time average over the period.
    estimates = twists[np.searchsorted(times, grid + rounding_s) - 1]
    commanded = np.vstack([np.zeros(3), np.cumsum(commands[:-1] * np.diff(times)[:, None], axis=0)])
    path = interpolate_to_grid(np.column_stack([poses[:, :2], np.unwrap(poses[:, 2])]))
    mean_commands = np.diff(interpolate_to_grid(commanded), axis=0) / period_s
    return np.stack(
        [estimates[:-1], mean_commands, compute_relative_pose(path[:-1], path[1:]), estimates[1:]], axis=1
    )


def _build_samples(groups: list[tuple[str, list[Array]]]) -> DynamicsSamples:
    families = [family for family, _ in groups]
    family_weights = {name: FAMILY_WEIGHTS[name] / families.count(name) for name in set(families)}
    steps_left, weights, is_policy = [], [], []
    for family, segments in groups:
        remaining = np.concatenate(
            [
                np.r_[np.zeros(COMMAND_HISTORY_STEPS), len(rows) - COMMAND_HISTORY_STEPS : 0 : -1]
                for rows in segments
            ]
        )
        steps_left.append(remaining)
        weights.append(family_weights[family] * (remaining > 0) / (remaining > 0).sum())
        is_policy.append(np.full(len(remaining), family == "policy"))
    rows = torch.from_numpy(np.concatenate([rows for _, segments in groups for rows in segments])).float()
    weight = torch.from_numpy(np.concatenate(weights)).float()
    twists, commands, increments, next_twists = (part.contiguous() for part in rows.unbind(1))
    return DynamicsSamples(
        twists,
        commands,
        increments,
        next_twists,
        steps_left=torch.from_numpy(np.concatenate(steps_left)).long(),
        weights=weight / weight.sum(),
        is_policy=torch.from_numpy(np.concatenate(is_policy)),
    )
