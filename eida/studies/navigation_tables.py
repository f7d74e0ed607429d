"""The navigation study's trials, as tables of methods and of paired differences."""

from collections.abc import Mapping, Sequence

import pandas as pd

from eida.evaluation.trials import NavigationEvaluation
from eida.studies.bootstrap import compute_mean_interval
from eida.studies.navigation.jobs import StudyEntry
from eida.studies.navigation.methods import COMPARED_METHODS, NAVIGATION_METHODS

METRICS = ["success_rate", "collision_rate", "timeout_rate", "score"]
_PAIRED_METRICS = ["success_rate", "score"]
_CELL_COLUMNS = ["motion", "history", "feedback"]


def concatenate_trials(evaluations: Mapping[StudyEntry, NavigationEvaluation]) -> pd.DataFrame:
    """Return one row per trial: `method, guided, seed`, then the columns of `NavigationEvaluation.trials`."""
    parts = {
        (entry.method.name, entry.guided, entry.seed): evaluation.trials
        for entry, evaluation in evaluations.items()
    }
    return (
        pd.concat(parts, names=["method", "guided", "seed", None])
        .reset_index([0, 1, 2])
        .reset_index(drop=True)
    )


def comparison(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the table of the main methods, each paired with the default method."""
    return _build_table(trials, COMPARED_METHODS, reference="default")


def ablation(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the table of the nine ablation cells, each paired with the published method."""
    cells = {
        name: method.ablation_cell for name, method in NAVIGATION_METHODS.items() if method.ablation_cell
    }
    table = _build_table(trials, list(cells), reference="published")
    for index, column in enumerate(_CELL_COLUMNS):
        table.insert(index + 1, column, [cells[name][index] for name in table["method"]])
    return table


def _build_table(trials: pd.DataFrame, names: Sequence[str], reference: str) -> pd.DataFrame:
    """Return means and sample standard deviations over seeds, and 95% intervals of per-world differences.

    The intervals resample worlds and hold the trained policies fixed; the standard deviation covers training.
    """
    outcomes = {metric: trials["outcome"] == metric.removesuffix("_rate") for metric in METRICS[:3]}
    groups = dict(list(trials.assign(**outcomes).groupby(["method", "guided"])))
    rows = []
    for guided in (True, False):
        for name in (name for name in names if (name, guided) in groups):
            method_trials = groups[name, guided]
            by_seed = method_trials.groupby("seed")[METRICS].mean()
            row: dict[str, object] = {
                "method": name,
                "guided": guided,
                "seeds": len(by_seed),
                "trials": len(method_trials),
            }
            for metric in METRICS:
                row |= {metric: by_seed[metric].mean(), f"{metric}_std": by_seed[metric].std()}
            if name != reference and (reference, guided) in groups:
                by_world = [
                    part.groupby("world")[_PAIRED_METRICS].mean()
                    for part in (method_trials, groups[reference, guided])
                ]
                for metric, differences in (by_world[0] - by_world[1]).items():
                    interval = compute_mean_interval(differences.to_numpy()) or {}
                    row |= {f"{metric}_change_{key}": value for key, value in interval.items()}
            rows.append(row)
    metric_columns = [column for metric in METRICS for column in (metric, f"{metric}_std")]
    change_columns = [
        f"{metric}_change_{key}" for metric in _PAIRED_METRICS for key in ("mean", "low", "high")
    ]
    return pd.DataFrame(
        rows, columns=["method", "guided", "seeds", "trials", *metric_columns, *change_columns]
    )
