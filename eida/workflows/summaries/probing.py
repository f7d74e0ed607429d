"""The summary of `eida calibrate --robot`."""

from typing import Any

from eida.calibration.identifiability import summarize_extended_parameters, summarize_interface_parameters
from eida.calibration.probes.probe_set import build_probe_set
from eida.calibration.session import Session
from eida.geometry import Array
from eida.platforms import Platform
from eida.recordings.ground_truth import has_ground_truth
from eida.recordings.recording import COMMAND, Recording


def summarize_probing(platform: Platform, session: Session, recording: Recording) -> dict[str, Any]:
    """Return the parameter estimates, predicted errors and cost of a finished `session`."""
    belief, last_record, probes = session.belief, session.history[-1], build_probe_set(platform)
    errors = belief.compute_quantile(belief.compute_particle_errors(probes), 0.9).tolist()
    return {
        "time_s": last_record.time_s,
        "motion_m": last_record.motion_m,
        "parameters": summarize_interface_parameters(belief, platform, recording.table[COMMAND].to_numpy()),
        "model": "extended" if belief.is_extended else "simple",
        "extended_parameters": summarize_extended_parameters(belief, platform),
        "kinematics": get_probed_kinematics(platform),
        "ground_truth": has_ground_truth(recording.notes),
        "converged": session.convergence is not None,
        "predicted_error": last_record.predicted_error,
        "predicted_error_by_direction": dict(
            zip(map(_format_direction, probes.directions), errors, strict=True)
        ),
        "flagged_probes": session.flagged_probe_count,
        "notes": list(recording.notes),
    }


def get_probed_kinematics(platform: Platform) -> str:
    """Return the kinematics that `platform` declares: probing fails on a robot that does not follow an axis."""
    return "holonomic" if platform.commands.max_vy > 0 else "differential"


def _format_direction(direction: Array) -> str:
    signs = zip(direction, ("x", "y", "yaw"), strict=True)
    return " ".join(f"{'+' if sign > 0 else '-'}{axis}" for sign, axis in signs if sign)
