"""Score a finished calibration session against the ground truth, at every checkpoint."""

import itertools

import numpy as np
import pandas as pd

from eida.calibration import parameters as layout
from eida.calibration.accuracy import compute_directional_errors, compute_peak_responses
from eida.calibration.belief import Belief
from eida.calibration.error_lower_bound import compute_error_lower_bound
from eida.calibration.probes.probe_set import ProbeSet
from eida.calibration.session import FALLEN_MESSAGE, Session
from eida.geometry import Array
from eida.robots.interface import Interface
from eida.studies.calibration.steady_state_map import SteadyStateMap


def compute_session_curve(
    session: Session, interface: Interface, probes: ProbeSet, gait_map: SteadyStateMap | None
) -> pd.DataFrame:
    """Return one row per checkpoint. Values of the whole session are repeated in every row.

    Without `gait_map`, the robot is the model robot: its parameters are the interface's, and its error bound is zero.
    """
    true_parameters, is_legged = layout.encode_interface(interface), gait_map is not None
    truth = compute_peak_responses(true_parameters[:, None], probes)[..., 0]
    truth = gait_map(truth) if gait_map else truth
    estimates = [checkpoint.estimate for checkpoint in session.history]
    responses = [
        compute_peak_responses(np.hstack(list(group)), probes)
        for _, group in itertools.groupby(estimates, len)
    ]
    errors = compute_directional_errors(np.concatenate(responses, axis=-1), truth, probes, pooled=is_legged)
    stop_checkpoint, belief_at_stop = session.convergence or (None, None)
    return pd.DataFrame(
        {
            "time_s": [checkpoint.time_s for checkpoint in session.history],
            "motion_m": [checkpoint.motion_m for checkpoint in session.history],
            "mean_error": errors.mean(axis=0),
            "median_error": np.median(errors, axis=0),
            "worst_error": errors.max(axis=0),
            "extended": [len(estimate) > layout.SIMPLE_ROW_COUNT for estimate in estimates],
            "would_stop": [checkpoint is stop_checkpoint for checkpoint in session.history],
            "compute_s": [checkpoint.compute_s for checkpoint in session.history],
            "floor_error": compute_error_lower_bound(estimates[-1], truth, probes).mean()
            if is_legged
            else 0.0,
            "coverage": np.nan if is_legged else _compute_coverage(session.belief, true_parameters, probes),
            "coverage_at_stop": _compute_coverage(belief_at_stop, true_parameters, probes)
            if belief_at_stop and not is_legged
            else np.nan,
            "flagged_probes": session.flagged_probe_count,
            "upright": session.abort_reason != FALLEN_MESSAGE,
            "least_clearance_m": session.min_clearance_m,
            "fault": session.abort_reason or "",
        }
    )


def _compute_coverage(belief: Belief, true_parameters: Array, probes: ProbeSet) -> float:
    """Return the fraction of the sampled parameters that lie in their 90% interval. The lag is not sampled."""
    low, high = belief.interval(belief.particles[: layout.LOG_LAG])
    is_covered = (low <= true_parameters[: layout.LOG_LAG]) & (true_parameters[: layout.LOG_LAG] <= high)
    return float(is_covered[np.r_[probes.directions.any(axis=0), True, True, True]].mean())
