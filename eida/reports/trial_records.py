"""Rank an evaluation's trials by severity, and collect the rows of those that a report draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eida.evaluation.trials import NavigationEvaluation
from eida.geometry import Array
from eida.worlds.world import World

_OUTCOME_RANKS = {"collision": 1, "timeout": 2, "success": 3}


@dataclass(frozen=True, eq=False)
class TrialRecord:
    """One trial: its row of `NavigationEvaluation.trials`, and its rows of `paths` and `obstacles`."""

    world: World
    result: Mapping[Any, Any]
    path: pd.DataFrame
    obstacles: pd.DataFrame

    @cached_property
    def poses(self) -> Array:
        """`x, y, yaw` in the world frame, (row_count, 3)."""
        return np.column_stack([self.path[name].to_numpy(float) for name in ("x", "y", "yaw")])

    @cached_property
    def times_s(self) -> Array:
        return self.path["t"].to_numpy()

    @cached_property
    def speeds(self) -> Array:
        return compute_speeds(self.path)

    @cached_property
    def critical_index(self) -> int:
        """The row of a success's closest approach to a person; otherwise the last row."""
        clearances = self.path["person_clearance_m"].to_numpy()
        if self.result["outcome"] != "success" or np.isnan(clearances).all():
            return len(clearances) - 1
        return int(np.nanargmin(clearances))

    def get_discs(self, index: int) -> Array:
        """Return `x, y, radius` of the moving obstacles that are present at row `index`, (disc_count, 3)."""
        is_present = self.obstacles["t"].to_numpy() == self.times_s[index]
        return np.column_stack(
            [self.obstacles[name].to_numpy()[is_present] for name in ("x", "y", "radius")]
        ).astype(float)


def compute_speeds(paths: pd.DataFrame) -> Array:
    """Return the speed over the period that ends at each row, in m/s. It is 0 in a trial's first row."""
    dt, dx, dy = (np.diff(paths[name].to_numpy(), prepend=np.float32("inf")) for name in ("t", "x", "y"))
    return np.divide(np.hypot(dx, dy), dt, out=np.zeros(len(paths), np.float32), where=dt > 0)


def rank_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Sort into at-fault collisions, other collisions, timeouts and successes; then by clearance to people."""
    rank = trials["outcome"].map(_OUTCOME_RANKS).astype(int).mask(trials["at_fault_collision"], 0)
    keys = ["rank", "min_person_clearance_m", "efficiency", "score"]
    return trials.assign(rank=rank).sort_values(keys).drop(columns="rank")


def collect_records(
    evaluation: NavigationEvaluation, trials: pd.DataFrame, worlds_by_name: Mapping[str, World]
) -> list[TrialRecord]:
    """Return a record for each row of `trials`, a subset of `evaluation.trials`."""
    paths, obstacles = evaluation.paths, evaluation.obstacles
    path_slices, obstacle_slices = find_trial_slices(paths), find_trial_slices(obstacles)
    return [
        TrialRecord(
            worlds_by_name[result["world"]],
            result,
            paths.iloc[path_slices[result["world"], result["trial"]]],
            obstacles.iloc[obstacle_slices.get((result["world"], result["trial"]), slice(0))],
        )
        for result in trials.to_dict("records")
    ]


def find_trial_slices(table: pd.DataFrame) -> dict[tuple[str, int], slice]:
    """Return the rows of each `(world, trial)`. They are contiguous, which avoids grouping millions of rows."""
    if table.empty:
        return {}
    worlds, trials = table["world"].array, table["trial"].to_numpy()
    has_changed = np.asarray(worlds[1:] != worlds[:-1], bool) | (trials[1:] != trials[:-1])
    starts = [0, *(np.flatnonzero(has_changed) + 1).tolist()]
    keys = zip(worlds[starts].tolist(), trials[starts].tolist(), strict=True)
    return dict(zip(keys, map(slice, starts, [*starts[1:], len(table)], strict=True), strict=True))
