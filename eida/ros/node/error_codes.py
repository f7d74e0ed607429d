"""Nav2's error codes for a `NavigateToPose` goal that was aborted."""

from __future__ import annotations

from typing import Any

# Nav2 passes its controller's code on as the navigation's, so these are the values in `FollowPath.action`.
_CONTROLLER_CODES = {
    "unknown": 100,  # UNKNOWN
    "tf": 102,  # TF_ERROR
    "no_progress": 105,  # FAILED_TO_MAKE_PROGRESS
    "heading": 105,
    "invalid_command": 106,  # NO_VALID_CONTROL
    "sensor": 107,  # CONTROLLER_TIMED_OUT, which Nav2 gives when its costmap is not updated.
}
# From Kilted on, `NavigateToPose.action` has constants of its own for these.
_NAVIGATOR_CONSTANTS = {"unknown": "UNKNOWN", "tf": "TF_ERROR"}


def set_error_fields(result: Any, failure_kind: str | None, message: str) -> None:
    """Set `error_code` and `error_msg` where `result` has them; Humble's has neither. Other kinds are `unknown`."""
    kind = failure_kind if failure_kind in _CONTROLLER_CODES else "unknown"
    if hasattr(result, "error_code"):
        result.error_code = getattr(result, _NAVIGATOR_CONSTANTS.get(kind, ""), _CONTROLLER_CODES[kind])
    if hasattr(result, "error_msg"):
        result.error_msg = message
