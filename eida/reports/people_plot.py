"""Plot the robot's speed against its clearance to people."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import StrMethodFormatter

from eida.evaluation.safety_metrics import NEAR_PERSON_M
from eida.evaluation.trials import NavigationEvaluation
from eida.reports.html import ReportSection
from eida.reports.plots import RED
from eida.reports.trial_records import compute_speeds

# The speed under which the robot may pass within `NEAR_PERSON_M` of a person, in m/s.
PASSING_SPEED = 0.25
MAX_PLOTTED_CLEARANCE_M = 1.5
# Both limits are multiples of this, so that no bin straddles one.
_BIN_SIZE = 0.025


def build_people_section(evaluation: NavigationEvaluation) -> ReportSection:
    trials = evaluation.trials
    any_count, standing_count = (
        (trials[key] > PASSING_SPEED).sum()
        for key in ("max_speed_near_people", "max_speed_near_standing_people")
    )
    return ReportSection(
        "Speed near people",
        f"Every command period with a person within {MAX_PLOTTED_CLEARANCE_M:g} m. In the red region, the robot "
        f"moves at over {PASSING_SPEED:g} m/s within {NEAR_PERSON_M:g} m of a person. {any_count:,} of "
        f"{len(trials):,} trials entered it, {standing_count:,} of them near a standing person.",
        [plot_speed_near_people(evaluation.paths)],
    )


def plot_speed_near_people(paths: pd.DataFrame) -> Figure:
    """Plot a histogram of all command periods. Unlike a subsample, it shows a single outlier among millions."""
    clearances = paths["person_clearance_m"].to_numpy()
    is_near = clearances < MAX_PLOTTED_CLEARANCE_M
    speeds = compute_speeds(paths)[is_near]
    max_speed = 1.1 * max(float(speeds.max(initial=0)), 2 * PASSING_SPEED)
    edges = [np.arange(0, limit + _BIN_SIZE, _BIN_SIZE) for limit in (MAX_PLOTTED_CLEARANCE_M, max_speed)]
    counts = np.histogram2d(clearances[is_near].clip(0), speeds, edges)[0]
    figure = Figure((9, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.add_patch(Rectangle((0, PASSING_SPEED), NEAR_PERSON_M, max_speed, color=RED, alpha=0.12, zorder=0))
    mesh = axes.pcolormesh(*edges, counts.T, norm=LogNorm(1, max(counts.max(), 10)))
    axes.axvline(NEAR_PERSON_M, color=RED, linestyle="--", label=f"{NEAR_PERSON_M:g} m")
    axes.axhline(PASSING_SPEED, color=RED, linestyle=":", label=f"{PASSING_SPEED:g} m/s")
    axes.set(
        xlim=(0, MAX_PLOTTED_CLEARANCE_M),
        ylim=(0, max_speed),
        xlabel="clearance to the nearest person (m)",
        ylabel="robot speed (m/s)",
    )
    figure.colorbar(mesh, label="command periods", format=StrMethodFormatter("{x:,.0f}"))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
