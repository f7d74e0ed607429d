"""The summaries of `eida inspect` and `eida calibrate --from-log`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from eida.calibration.offline.identification import LogParameters
from eida.calibration.parameters import AXIS_NAMES
from eida.calibration.response_map import ResponseMap
from eida.platforms import Platform
from eida.platforms.platform import NoiseSettings
from eida.recordings.coverage import compute_coverage
from eida.recordings.ground_truth import sort_notes
from eida.recordings.logs import LoadedLogs
from eida.recordings.recording import COMMAND
from eida.recordings.segments import SegmentedTrajectory

if TYPE_CHECKING:
    from eida.evaluation.model_validation import ModelValidationResult


def summarize_inspection(logs: LoadedLogs, validation: ModelValidationResult | None) -> dict[str, Any]:
    """Return the contents, faults and command coverage of `logs`, and the verdict of `validation`."""
    recording = logs.recording
    return _summarize_logs(logs) | {
        "rows": len(recording.table),
        "groups": recording.table["group"].nunique(),
        "topics": [
            {"name": topic.name, "type": topic.type, "count": topic.message_count} for topic in logs.topics
        ],
        "axes": {name: asdict(axis) for name, axis in compute_coverage(recording).items()},
        "unmeasured": dict(recording.unmeasured),
        **({"against": validation.build_summary()} if validation else {}),
    }


def summarize_log_calibration(
    logs: LoadedLogs, parameters: LogParameters, response_map: ResponseMap, platform: Platform | None
) -> dict[str, Any]:
    """Return the parameters identified in `logs`, and the commands that would be most informative to record."""
    table, summary = logs.recording.table, _summarize_logs(logs)
    yaw_lever = (platform.noise if platform else NoiseSettings()).yaw_lever
    command_norms = np.linalg.norm(np.nan_to_num(table[COMMAND].to_numpy()) * (1, 1, yaw_lever), axis=1)
    is_holonomic = platform and platform.commands.max_vy > 0 and not parameters.steering
    return summary | {
        "notes": [*summary["notes"], *parameters.notes],
        "time_s": summary["duration_s"],
        "motion_m": float(SegmentedTrajectory(table).row_durations_s @ command_norms),
        "parameters": parameters.intervals_by_name,
        "extended_parameters": parameters.extended,
        "dead_zone_kinds": {
            AXIS_NAMES[axis]: zone.kind.name.lower() for axis, zone in parameters.dead_zones.items()
        },
        "kinematics": "holonomic" if is_holonomic else parameters.kinematics,
        **(asdict(parameters.steering) if parameters.steering else {}),
        "not_identified": parameters.unidentified_reasons,
        "response_s": parameters.response_s,
        "next_commands": response_map.suggest_commands().tolist(),
    }


def _summarize_logs(logs: LoadedLogs) -> dict[str, Any]:
    table = logs.recording.table
    durations_s = SegmentedTrajectory(table).row_durations_s
    return {
        "duration_s": float(durations_s.sum()),
        "usable_s": float(durations_s @ ~table["flagged"].to_numpy()),
        "used": logs.selected_sources,
        "faults": logs.fault_totals,
        "ground_truth": logs.has_ground_truth,
        "command_timeout_s": logs.command_timeout_s,
        "notes": sort_notes(logs.recording.notes),
    }
