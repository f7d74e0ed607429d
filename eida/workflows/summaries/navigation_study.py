"""The summary and tables of `eida study navigation`."""

import json
from typing import Any

import pandas as pd

from eida.studies import navigation_tables
from eida.studies.navigation.jobs import NavigationStudy


def summarize_navigation_study(study: NavigationStudy) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the summary of the finished evaluations, and their tables by file name. Both may be empty."""
    if not (evaluations := study.load_evaluations()):
        return {}, {}
    trials = navigation_tables.concatenate_trials(evaluations)
    comparison, ablation = navigation_tables.comparison(trials), navigation_tables.ablation(trials)
    summary = {
        "trials": len(trials),
        "comparison": json.loads(comparison.to_json(orient="records")),
        "ablation": json.loads(ablation.to_json(orient="records")),
    }
    return summary, {"trials.csv": trials, "comparison.csv": comparison, "ablation.csv": ablation}
