"""The summary and tables of `eida study calibration`."""

from typing import Any

import pandas as pd

from eida.studies.calibration import tables
from eida.studies.calibration.config import BASELINE_DURATION_S, FULL_DURATION_S, PRIMARY_METHODS, StudyConfig
from eida.studies.calibration.jobs import CalibrationStudy

FULL_SESSION_COUNT = 200


def summarize_calibration_study(study: CalibrationStudy) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the summary of the finished batches, and their tables by file name. Both are empty if there are none."""
    if (curves := study.load_curves()) is None:
        return {}, {}
    sessions = tables.compute_session_outcomes(curves)
    methods = tables.summarise_methods(sessions)
    terrains = {str(name): tables.summarise_methods(rows) for name, rows in sessions.groupby("terrain")}
    groups = {"all": methods, **terrains} if len(terrains) > 1 else terrains
    method_rows = [
        {"terrain": group, "method": name, **metrics}
        for group in groups
        for name, metrics in groups[group].items()
    ]
    summary = {
        "methods": methods,
        "terrains": terrains,
        "scope": format_scope(study.config),
        "sessions": len(sessions),
    }
    return summary, {
        "sessions.csv": sessions,
        "methods.csv": pd.json_normalize(method_rows).dropna(axis=1, how="all"),
        "comparisons.csv": tables.compare_methods(curves),
        "error_against_motion.csv": tables.compute_error_by_distance(curves),
    }


def format_scope(config: StudyConfig) -> str:
    """Describe the sessions that `config` runs, and whether they are fewer than the full protocol's."""
    primary = [name for name in config.methods if name in PRIMARY_METHODS]
    parts = (
        [f"{config.sessions} sessions of {config.seconds:g} s for {' and '.join(primary)}"] if primary else []
    )
    if baseline_count := len(config.methods) - len(primary):
        parts.append(
            f"{config.baseline_sessions} sessions of {min(config.seconds, BASELINE_DURATION_S):g} s "
            f"for each of {baseline_count} baselines"
        )
    if config.sessions >= FULL_SESSION_COUNT and config.seconds >= FULL_DURATION_S:
        return f"The full study: {'; '.join(parts)}."
    return (
        f"A small study: {'; '.join(parts)}. "
        f"The full one is --sessions {FULL_SESSION_COUNT} (make: SESSIONS={FULL_SESSION_COUNT})."
    )
