"""The evaluation report's sections that show routes: animations, an overview, and a map per route."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eida.platforms.platform import Footprint
from eida.reports.animation import MAX_ANIMATED_DISCS, MAX_EXCERPT_S, render_animation
from eida.reports.html import Drawing, ReportSection
from eida.reports.route_maps import render_legend, render_overview, render_route_map
from eida.reports.trial_records import TrialRecord

MAX_OVERVIEW_COUNT = 3


def build_animation_section(records: Sequence[TrialRecord], footprint: Footprint) -> ReportSection:
    text = (
        f"The view follows the robot. A long trial is cut to {MAX_EXCERPT_S:g} s, which include its failure"
    )
    if any(len(record.obstacles) for record in records):
        text += (
            f" or its closest approach to a person. People are pink; at most {MAX_ANIMATED_DISCS} are drawn"
        )
    return ReportSection(
        "Animations of the worst trials",
        f"{text}. The clock counts from the robot's reset.",
        drawings=[
            Drawing(render_animation(record, footprint), _describe_trial(record), 2, is_animated=True)
            for record in records
        ],
    )


def build_overview_section(records: Sequence[TrialRecord], has_shared_map: bool) -> ReportSection:
    """Draw `records`, one per route and worst first. Without `has_shared_map`, each has a map of its own."""
    groups = [records] if has_shared_map else [[record] for record in records[:MAX_OVERVIEW_COUNT]]
    subject = "each route" if has_shared_map or len(groups) == len(records) else "the worst worlds"
    return ReportSection(
        "Overview",
        f"The worst trial of {subject}, on the whole map. Blue is a success, red a collision and orange a "
        "timeout. A dot marks the start, and a cross a failure.",
        drawings=[
            Drawing(
                render_overview(group, len(groups)),
                "" if has_shared_map else group[0].world.name,
                len(groups),
            )
            for group in groups
        ],
    )


def build_route_sections(
    records: Sequence[TrialRecord], trials: pd.DataFrame, footprint: Footprint
) -> list[ReportSection]:
    """Draw `records`, one per route and worst first. `trials` has all trials, for each route's success count."""
    max_speed = max(0.1, *(float(record.speeds.max()) for record in records))
    legend = render_legend(
        max_speed,
        has_people=any(len(record.obstacles) for record in records),
        has_prior_map=records[0].world.prior_map is not None,
    )
    is_success = (trials["outcome"] == "success").groupby(trials["world"])
    success_counts, trial_counts = is_success.sum(), is_success.size()
    sections = []
    for title, has_succeeded, column_count, moment in (
        ("Routes with a failure", False, 2, "at the trial's end"),
        ("Routes without a failure", True, 3, "at their closest approach, or else at the trial's end"),
    ):
        drawings = [
            Drawing(
                render_route_map(record, footprint, max_speed),
                f"{_describe_trial(record)} Successes on this route: {success_counts[record.world.name]:,} of "
                f"{trial_counts[record.world.name]:,}.",
                column_count,
            )
            for record in records
            if (record.result["outcome"] == "success") == has_succeeded
        ]
        if drawings:
            text = f"The worst trial of each route. The robot and any people are drawn to scale, {moment}."
            sections.append(ReportSection(title, text, drawings=[Drawing(legend), *drawings]))
    return sections


def _describe_trial(record: TrialRecord) -> str:
    result, outcome = record.result, record.result["outcome"]
    if outcome == "collision":
        outcome = "at-fault collision" if result["at_fault_collision"] else "collision, not at fault,"
        outcome += f" at {record.speeds[-1]:.2f} m/s"
    text = f"World {result['world']}, trial {result['trial']}: {outcome} after {result['time_s']:.1f} s."
    if pd.notna(result["abort_reason"]):
        text += f" Aborted: {result['abort_reason'].removesuffix('.')}."
    if not np.isnan(clearance_m := result["min_person_clearance_m"]):
        text += f" Clearance to people: {clearance_m:.2f} m."
    return text
