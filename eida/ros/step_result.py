"""The result of one step of the ROS node. Times are on the node's clock."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from eida.geometry import Array
from eida.recordings.scans import LidarMount, Scan

_MAX_TRANSPORT_AGE_S = 0.03

FailureKind = Literal["no_progress", "heading", "tf", "sensor", "invalid_command", "unknown"]


class StopReason(NamedTuple):
    """Why the robot must stop. A `jump` or a `broken` sensor is fatal: it invalidates all earlier data."""

    kind: Literal["sensor", "deadman", "competing_command", "late", "clock", "jump", "broken"]
    reason: str

    @property
    def is_fatal(self) -> bool:
        return self.kind in ("jump", "broken")


class ResolvedGoal(NamedTuple):
    """The active goal in the odometry frame.

    Attributes:
        pose: `(x, y, yaw)`, with a NaN yaw for any heading. None until tf can transform the goal.
        error_message: Why the goal cannot be transformed.
        remaining_path_m: If `pose` is a point on a path, the length of the path beyond it.
    """

    goal_id: int
    pose: Array | None = None
    error_message: str | None = None
    remaining_path_m: float = 0.0


@dataclass(frozen=True)
class StepResult:
    """The sensor data and the status at the end of a step.

    Attributes:
        time_s: When the step ended.
        sent_s: When its command was published.
        late_s: The interval from the end of the previous step to `sent_s`.
        odometry: Rows of `t, x, y, yaw, vx, vy, wz`, as reported.
        reference: Rows of `t, x, y, yaw`.
        scan: The mid-sweep time of the newest scan and that scan, or None if none arrived.
    """

    time_s: float
    sent_s: float
    late_s: float
    odometry: Array
    reference: Array
    scan: tuple[float, Scan] | None = None
    stop_reason: StopReason | None = None
    goal: ResolvedGoal | None = None


class SensorTiming(NamedTuple):
    """What the node has measured of its clock and the sensors' latency.

    Attributes:
        min_ages_s: By role, the smallest age on arrival: latency, or a clock offset too small to tell from it.
        stale_reason: The stop reason for data that is too old on arrival, or None.
        clock_period_s: Between `/clock` messages, in simulated time. 0 on the computer's clock; NaN until measured.
    """

    min_ages_s: dict[str, float]
    stale_reason: str | None
    clock_period_s: float

    @property
    def common_age_s(self) -> float:
        """The age on arrival common to all sensors, or 0 if transport alone explains it.

        It may be a clock that is behind, so a calibration must count it as dead time or would underestimate that.
        """
        age_s = min(age_s for role, age_s in self.min_ages_s.items() if role != "deadman")
        # A simulated clock trails the true time by up to one period.
        return age_s + self.clock_period_s if age_s > _MAX_TRANSPORT_AGE_S else 0.0


class CommandChannel(Protocol):
    """The part of a `RosClient` that moves a robot."""

    def step(self, command: Array, duration_s: float) -> StepResult: ...

    def close(self) -> None: ...


def decode_step_result(response: dict[str, Any], default_mount: LidarMount) -> StepResult:
    """Convert the result of the node's `step`.

    Args:
        answer: The keys of `SensorBuffer.drain_messages()`, and `time_s`, `sent_s`, `late_s`, `stop_reason` and `goal`.
        default_mount: The lidar's mount if tf gives none.
    """
    scan = goal = None
    if fields := response.get("scan"):
        mount = (
            LidarMount.from_transform(fields["mount"][:3], fields["mount"][3:])
            if fields["mount"]
            else default_mount
        )
        angle_min, increment, range_min, range_max = fields["fields"]
        scan = (
            fields["time_s"],
            Scan(
                response["ranges"],
                angle_min,
                increment,
                range_min,
                range_max,
                mount,
                fields["sweep_duration_s"],
            ),
        )
    if fields := response["goal"]:
        goal = ResolvedGoal(
            fields["goal_id"],
            np.array(fields["pose"]) if "pose" in fields else None,
            fields.get("error_message"),
        )
    stop_reason = StopReason(*response["stop_reason"]) if response["stop_reason"] else None
    return StepResult(
        response["time_s"],
        response["sent_s"],
        response["late_s"],
        response["odometry"],
        response["reference"],
        scan,
        stop_reason,
        goal,
    )
