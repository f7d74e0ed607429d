"""The report of `eida evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from eida.evaluation.safety_metrics import CONFIDENCE_LEVEL, NEAR_OBSTACLE_M, NEAR_PERSON_M
from eida.evaluation.trials import TRIALS_FILE, NavigationEvaluation
from eida.navigation.trial import TIMER_START_DISTANCE_M
from eida.platforms import Platform
from eida.reports.cylinder_maps import build_cylinder_sections
from eida.reports.html import ReportInputs, ReportSection, write_report
from eida.reports.people_plot import build_people_section
from eida.reports.route_sections import build_animation_section, build_overview_section, build_route_sections
from eida.reports.trial_records import collect_records, rank_trials
from eida.storage.runs import RunDirectory
from eida.worlds.collision import MAX_CLEARANCE_M
from eida.worlds.world import World

MAX_DRAWN_WORLDS = 300
MAX_LISTED_TRIALS = 3000
WORST_TRIAL_COUNT = 20
ANIMATION_COUNT = 4
_SPEED_LABEL = f"Maximum speed within {NEAR_OBSTACLE_M:g} m of an obstacle"
# By key: the label and the unit.
_PEOPLE_METRICS = {
    "min_person_clearance_m": ("Minimum clearance to people", "m"),
    "max_speed_near_people": (f"Maximum speed within {NEAR_PERSON_M:g} m of people", "m/s"),
    "min_standing_person_clearance_m": ("Minimum clearance to standing people", "m"),
    "max_speed_near_standing_people": (f"Maximum speed within {NEAR_PERSON_M:g} m of standing people", "m/s"),
}
_WORST_TRIAL_LABELS = {
    "world": "World",
    "trial": "Trial",
    "outcome": "Outcome",
    "at_fault_collision": "At fault",
    "abort_reason": "Abort reason",
    "time_s": "Time (s)",
    "min_clearance_m": "Minimum clearance (m)",
    **{key: f"{label} ({unit})" for key, (label, unit) in _PEOPLE_METRICS.items()},
}
_TRIAL_LABELS = {
    **{key: _WORST_TRIAL_LABELS[key] for key in ("world", "trial", "outcome", "time_s")},
    "route_length_m": "Route length (m)",
    "efficiency": "Efficiency (of 1)",
    "score": "BARN score (of 0.5)",
    "min_clearance_m": _WORST_TRIAL_LABELS["min_clearance_m"],
    "max_speed_near_obstacles": f"{_SPEED_LABEL} (m/s)",
    **{key: _WORST_TRIAL_LABELS[key] for key in ("min_person_clearance_m", "abort_reason")},
}
_ORDER_TEXT = (
    "At-fault collisions come first, then other collisions, timeouts and successes, "
    "each by clearance to people and then by efficiency."
)


def format_key_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    """Format the main results. A summary of an earlier release may lack any key but the three rates and the score."""
    # Only a run on a map or in generated buildings has this setting.
    return _format_metrics(summary, is_on_map="prior_map" in summary.get("settings", {}))


def _format_metrics(summary: Mapping[str, Any], is_on_map: bool) -> dict[str, str]:
    metrics = {
        "Success": _format_rate(summary, "success_rate"),
        "Collisions": _format_rate(summary, "collision_rate"),
    }
    if is_on_map or summary.get("min_person_clearance_m") is not None:
        metrics["At-fault collisions"] = _format_rate(summary, "at_fault_collision_rate")
    metrics["Timeouts"] = _format_rate(summary, "timeout_rate")
    if not is_on_map:
        metrics["Score"] = f"{summary['score']:.4f} of 0.5"
    if (efficiency := summary.get("efficiency")) is not None:
        metrics["Efficiency"] = f"{efficiency:.3f} of 1"
    if (clearance_m := summary.get("min_clearance_m")) is not None:
        unit = "m or more" if clearance_m > MAX_CLEARANCE_M - 1e-3 else "m"
        metrics["Minimum clearance"] = f"{clearance_m:.3f} {unit}"
    if (speed := summary.get("max_speed_near_obstacles")) is not None:
        metrics[_SPEED_LABEL] = f"{speed:.2f} m/s"
    for key, (label, unit) in _PEOPLE_METRICS.items():
        if (value := summary.get(key)) is not None:
            metrics[label] = f"{value:.3f} {unit}"
    return metrics | {"Trials": f"{summary['trials']:,}"}


def _format_rate(summary: Mapping[str, Any], key: str) -> str:
    if f"{key}_low" not in summary:
        return f"{summary[key]:.1%}"
    return f"{summary[key]:.1%} ({summary[f'{key}_low']:.1%} to {summary[f'{key}_high']:.1%})"


def write_evaluation_report(
    run: RunDirectory,
    platform: Platform,
    worlds: Sequence[World],
    evaluation: NavigationEvaluation,
    inputs: ReportInputs,
) -> None:
    trials, summary = rank_trials(evaluation.trials), evaluation.compute_metrics()
    worlds_by_name = {world.name: world for world in worlds}
    is_on_map, has_people = worlds[0].has_grid, not evaluation.obstacles.empty
    worst_per_world = trials.drop_duplicates("world")[:MAX_DRAWN_WORLDS]
    sections = [
        ReportSection("Rules", _describe_rules(worlds)),
        ReportSection("Metrics", _describe_metrics(summary)),
    ]
    # Among static cylinders, a success needs no review.
    reviewed = trials if is_on_map or has_people else trials[trials["outcome"] != "success"]
    if len(reviewed):
        animated = collect_records(evaluation, reviewed[:ANIMATION_COUNT], worlds_by_name)
        table = _build_table(reviewed[:WORST_TRIAL_COUNT], _WORST_TRIAL_LABELS)
        sections += [
            ReportSection("Worst trials", _ORDER_TEXT, table=table),
            build_animation_section(animated, platform.footprint),
        ]
    if has_people:
        sections.append(build_people_section(evaluation))
    if is_on_map or has_people:
        records = collect_records(evaluation, worst_per_world, worlds_by_name)
        if is_on_map:
            sections.append(build_overview_section(records, has_shared_map="map" in run.settings))
        sections += build_route_sections(records, trials, platform.footprint)
    else:
        drawn_worlds = [worlds_by_name[name] for name in worst_per_world["world"]]
        sections += build_cylinder_sections(drawn_worlds, trials, evaluation.paths, platform)
    listed = trials[:MAX_LISTED_TRIALS]
    text = (
        f"This report draws {len(worst_per_world):,} of {len(worlds):,} worlds and lists {len(listed):,} of "
        f"{len(trials):,} trials, worst first. {TRIALS_FILE} has all trials."
    )
    sections.append(ReportSection("Trials", text, table=_build_table(listed, _TRIAL_LABELS)))
    title = _format_title(run.settings, platform, worlds)
    write_report(run, title, _format_metrics(summary, is_on_map), sections, inputs)


def _format_title(settings: Mapping[str, Any], platform: Platform, worlds: Sequence[World]) -> str:
    plural = "s" if len(worlds) > 1 else ""
    if worlds[0].has_grid:
        scope = f"on {len(worlds):,} route{plural}"
    else:
        scope = f"in {len(worlds):,} {'BARN' if worlds[0].reference_length_m else 'generated'} world{plural}"
    title = f"{platform.name} ({settings['robot']}) {scope}"
    if deployed := settings.get("deployed"):
        title += f", deployed at {deployed['speed_cap']:g} m/s"
    return title


def _build_table(trials: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    at_fault = trials["at_fault_collision"].map({True: "yes", False: "no"})
    table = trials.assign(at_fault_collision=at_fault.where(trials["outcome"] == "collision"))
    return table[list(labels)].dropna(axis="columns", how="all").rename(columns=labels)


def _describe_rules(worlds: Sequence[World]) -> str:
    sentences = [
        "A trial succeeds when the robot's true position comes within "
        f"{_format_range([world.goal_tolerance_m for world in worlds])} m of the goal. Any contact ends it as a "
        f"collision. The time limit is {_format_range([world.time_limit_s for world in worlds])} s, counted from "
        f"when the robot is {TIMER_START_DISTANCE_M:g} m from its start. An aborted goal counts as a timeout."
    ]
    if worlds[0].has_grid:
        article = "no" if worlds[0].prior_map is None else "a"
        sentences.append(f"The navigator has {article} prior map, and the pose of a simulated localizer.")
    if any(people_counts := [world.people_count for world in worlds]):
        sentences.append(f"Simulated people per route: {_format_range(people_counts)}.")
    disc_counts = [world.obstacle_tracks.obstacle_count if world.obstacle_tracks else 0 for world in worlds]
    if any(disc_counts):
        sentences.append(
            f"Obstacle tracks per route: {_format_range(disc_counts)}. They ignore the robot, and count as people."
        )
    return " ".join(sentences)


def _describe_metrics(summary: Mapping[str, Any]) -> str:
    return (
        f"Efficiency ({summary['efficiency']:.3f} of 1) is the time that the reference route takes at 1 m/s, or at "
        "the robot's speed limit if that is lower, divided by the trial's time, so it also compares slow robots. "
        f"The BARN score ({summary['score']:.4f} of 0.5) assumes 2 m/s, and is 0.125 for every success that "
        "averages under 0.25 m/s along that route. Both are means in which a failure counts as 0. "
        "A collision is at fault if the obstacle is static, or if the robot's touching point moves toward it at "
        "over 0.05 m/s. Clearance is the distance from the footprint to the nearest obstacle. "
        f"The ranges at the top are {CONFIDENCE_LEVEL:.0%} confidence intervals."
    )


def _format_range(values: Sequence[float]) -> str:
    bounds = (f"{round(value, 3 if value < 10 else 1):g}" for value in (min(values), max(values)))
    return " to ".join(dict.fromkeys(bounds))
