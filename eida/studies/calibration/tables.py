"""Compute a calibration study's tables from its curves."""

import numpy as np
import pandas as pd

from eida.calibration.accuracy import TARGET_RELATIVE_ERROR
from eida.studies.bootstrap import compute_mean_interval, compute_ratio_interval

EQUAL_MOTION_M, EQUAL_TIME_S = 10.0, 60.0
LOWER_BOUND_TOLERANCE = 0.02
# The default method against all others, and the published selector against its baselines on the same estimator.
REFERENCE_METHODS = ("default", "information")
COMPARED_METRICS = [
    "time_s",
    "motion_m",
    "worst_error",
    "median_error",
    "final_worst_error",
    "final_median_error",
    "worst_error_at_10_m",
    "median_error_at_10_m",
    "worst_error_at_60_s",
]
_OTHER_METRICS = [
    "final_mean_error",
    "floor_error",
    "near_floor",
    "near_floor_time_s",
    "stopped",
    "stop_time_s",
    "good_at_stop",
    "coverage",
    "coverage_at_stop",
    "extended",
    "flagged_probes",
]


def compute_session_outcomes(curves: pd.DataFrame) -> pd.DataFrame:
    """Return one row per session of each method."""
    by_session = curves.groupby(["method", "terrain", "session"], sort=False)
    return pd.DataFrame([_compute_outcome(curve) for _, curve in by_session])


def _compute_outcome(curve: pd.DataFrame) -> dict[str, object]:
    columns = {name: curve[name].to_numpy() for name in curve}
    last = {name: values[-1] for name, values in columns.items()}
    time_s, mean_error = columns["time_s"], columns["mean_error"]

    def find_settling_row(error: float) -> tuple[bool, int]:
        """Return whether the mean error ends below `error`, and the row from which it does, else the last row."""
        above = np.flatnonzero(mean_error >= error)
        first = above[-1] + 1 if len(above) else 0
        return first < len(curve) and not last["fault"], min(first, len(curve) - 1)

    def interpolate_metric(name: str, axis_name: str, value: float) -> float:
        return np.interp(value, columns[axis_name], columns[name], right=np.nan)

    reached, row_index = find_settling_row(TARGET_RELATIVE_ERROR)
    near_floor, near_floor_index = find_settling_row(last["floor_error"] + LOWER_BOUND_TOLERANCE)
    row_index, stop_indices = row_index if reached else -1, np.flatnonzero(columns["would_stop"])
    return {
        **{name: last[name] for name in ("method", "terrain", "session", "seconds")},
        "reached": reached,
        "time_s": time_s[row_index] if reached else last["seconds"],
        **{name: columns[name][row_index] for name in ("motion_m", "worst_error", "median_error")},
        **{f"final_{name}": last[name] for name in ("worst_error", "median_error", "mean_error")},
        "worst_error_at_10_m": interpolate_metric("worst_error", "motion_m", EQUAL_MOTION_M),
        "median_error_at_10_m": interpolate_metric("median_error", "motion_m", EQUAL_MOTION_M),
        "worst_error_at_60_s": interpolate_metric("worst_error", "time_s", EQUAL_TIME_S),
        "near_floor": near_floor,
        "near_floor_time_s": time_s[near_floor_index] if near_floor else last["seconds"],
        "stopped": len(stop_indices) > 0,
        "stop_time_s": time_s[stop_indices[0]] if len(stop_indices) else np.nan,
        "good_at_stop": float(mean_error[stop_indices[0]] < TARGET_RELATIVE_ERROR)
        if len(stop_indices)
        else np.nan,
        "slowest_compute_s": columns["compute_s"].max(),
        **{name: last[name] for name in _SESSION_COLUMNS},
    }


_SESSION_COLUMNS = (
    "floor_error",
    "coverage",
    "coverage_at_stop",
    "extended",
    "flagged_probes",
    "upright",
    "least_clearance_m",
    "fault",
)


def summarise_methods(sessions: pd.DataFrame) -> dict[str, dict[str, object]]:
    """Return each method's rates, and the mean of each metric with a 95% bootstrap interval."""
    return {
        str(method): {
            "sessions": len(rows),
            "seconds": float(rows["seconds"].iloc[0]),
            "reached": float(rows["reached"].mean()),
            "upright": float(rows["upright"].mean()),
            "left_workspace": int((rows["least_clearance_m"] < 0).sum()),
            **{
                name: compute_mean_interval(rows[name].dropna().to_numpy(float))
                for name in COMPARED_METRICS + _OTHER_METRICS
            },
        }
        for method, rows in sessions.groupby("method", sort=False)
    }


def compare_methods(curves: pd.DataFrame) -> pd.DataFrame:
    """Return the ratio of each method's mean to a reference's, on common sessions cut to the shorter duration."""
    seconds = curves.groupby("method", sort=False)["seconds"].first()
    outcomes_by_horizon = {
        horizon_s: compute_session_outcomes(_truncate_curves(curves, horizon_s))
        for horizon_s in seconds.unique()
    }
    rows = []
    for reference in seconds.index.intersection(REFERENCE_METHODS):
        for method in seconds.index.drop(reference):
            horizon_s = min(seconds[method], seconds[reference])
            sessions = outcomes_by_horizon[horizon_s].set_index(["method", "session"])
            for metric in COMPARED_METRICS:
                pairs = pd.concat([sessions[metric][method], sessions[metric][reference]], axis=1).dropna()
                if len(pairs):
                    identity = {"method": method, "reference": reference, "measure": metric}
                    ratio = compute_ratio_interval(*pairs.to_numpy(float).T)
                    rows.append({**identity, "sessions": len(pairs), "seconds": horizon_s, **ratio})
    return pd.DataFrame(
        rows, columns=["method", "reference", "measure", "sessions", "seconds", "ratio", "low", "high"]
    )


def _truncate_curves(curves: pd.DataFrame, horizon_s: float) -> pd.DataFrame:
    """Drop the probes that start after `horizon_s`."""
    start_s = curves.groupby(["method", "session"])["time_s"].shift(fill_value=0)
    kept = curves[(start_s < horizon_s) & (curves["seconds"] >= horizon_s)]
    end_s = curves.groupby(["method", "session"])["time_s"].transform("max")[kept.index]
    return kept.assign(seconds=horizon_s, fault=kept["fault"].where(end_s < horizon_s, ""))


def compute_error_by_distance(curves: pd.DataFrame) -> pd.DataFrame:
    """Return each method's errors, averaged over sessions at every metre that 90% of them reached."""
    tables = []
    for method, rows in curves.groupby("method", sort=False):
        sessions = [curve for _, curve in rows.groupby("session")]
        metres = np.arange(np.quantile([curve["motion_m"].iloc[-1] for curve in sessions], 0.1) + 1e-9)
        errors = {
            name: np.mean([np.interp(metres, curve["motion_m"], curve[name]) for curve in sessions], axis=0)
            for name in ("mean_error", "worst_error")
        }
        tables.append(pd.DataFrame({"method": method, "motion_m": metres, **errors}))
    return pd.concat(tables, ignore_index=True)
