"""The summary of `eida adapt`."""

from collections.abc import Mapping
from typing import Any

from eida.adaptation.fitting import AdaptationFit
from eida.evaluation.success_prediction import SuccessPrediction
from eida.recordings.ground_truth import has_ground_truth
from eida.recordings.recording import Recording
from eida.workflows.summaries.probing import get_probed_kinematics


def summarize_adaptation(
    recording: Recording,
    fit: AdaptationFit,
    parameters: Mapping[str, Any],
    prediction: SuccessPrediction,
    wall_s: float,
) -> dict[str, Any]:
    """Return the parameter estimates, predicted success and cost of an adaptation."""
    return {
        "robot_time_s": recording.duration_s,
        "parameters": parameters,
        "wall_s": wall_s,
        **prediction.compute_metrics(),
        "kinematics": get_probed_kinematics(fit.model.platform),
        "ground_truth": has_ground_truth(recording.notes),
        "notes": list(recording.notes),
    }
