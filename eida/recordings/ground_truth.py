"""Whether motion was measured by a pose that is independent of the wheel odometry.

A recording carries the answer in its notes, so that it survives saving and `eida inspect`.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

NO_GROUND_TRUTH = "No ground truth"
NO_GROUND_TRUTH_NOTE = (
    f"{NO_GROUND_TRUTH}: motion was measured by the robot's own odometry, which cannot show a wrong wheel radius "
    "or wheel slip."
)
_MEASURED_BY = "Motion was measured by "
_EXTERNAL_SOURCE = re.compile(
    r"(?<![a-z])(mocap|vicon|optitrack|vrpn|qualisys|truth|groundtruth|true|gt|map|amcl|\w*slam|icp|lio|vio|lidar"
    r"|laser|scans?|visual|gps|gnss|rtk)(?![a-z])"
)
_WHEEL_SOURCE = re.compile("odom|wheel|encoder|ekf")


def is_external_source(name: str) -> bool:
    """Return whether a topic or column name indicates motion capture, SLAM, GNSS or a simulator."""
    return bool(_EXTERNAL_SOURCE.search(name.lower()))


def is_independent_reference(reference: str | None, odometry: str | None = None) -> bool:
    """Return whether `reference`, a topic, tf frame or file name, is independent of the wheel odometry."""
    if not reference:
        return False
    is_odometry = reference.strip("/") == (odometry or "").strip("/") or _WHEEL_SOURCE.search(
        reference.lower()
    )
    return is_external_source(reference) or not is_odometry


def describe_reference(name: str) -> str:
    """Return the note that names a recording's ground truth."""
    return f"{_MEASURED_BY}{name}."


def is_ground_truth_note(note: str) -> bool:
    """Return whether `note` names the ground truth, or states that there is none."""
    return note.startswith((NO_GROUND_TRUTH, _MEASURED_BY))


def has_ground_truth(notes: Iterable[str], default: bool = True) -> bool:
    """Return whether `notes` name only independent references, or `default` if they name no source."""
    source_notes = [note for note in notes if is_ground_truth_note(note)]
    if not source_notes:
        return default
    return all(note.startswith(_MEASURED_BY) and is_independent_reference(note) for note in source_notes)


def sort_notes(notes: Iterable[str]) -> list[str]:
    """Return `notes` with the lack of ground truth first."""
    return sorted(notes, key=lambda note: not note.startswith(NO_GROUND_TRUTH))


def get_ground_truth_metric(results: Mapping[str, Any]) -> dict[str, str]:
    """Return the key metric that warns of missing ground truth; empty if `results` has ground truth."""
    return {} if results.get("ground_truth", True) else {"Evidence": "odometry only, no ground truth"}
