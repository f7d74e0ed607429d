"""Buffer the robot's sensor messages between steps, and detect sensors that time out or are too old."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from eida.ros.node.clock import NodeClock, SensorStampSynchronizer, StampSynchronizer
from eida.transforms import (
    Pose,
    TransformEdge,
    TransformTree,
    build_pose,
    compose_path,
    get_oldest_update_s,
    project_to_plane,
)

# A localizer corrects its frame far less often than the robot reports.
TF_TIMEOUT_S = 3.0
# Data that is older than this on arrival stops the robot. The scan's limit also applies to the reference.
MAX_ODOMETRY_AGE_S = 0.6
MAX_SCAN_AGE_S = 1.0
_MAX_SWEEP_DURATION_S = 0.5  # No 2D lidar turns at under 2 Hz: `time_increment` is then in another unit.
_MAX_BUFFERED_POSES = 5000


class SensorBuffer:
    """Each `on_ROLE` method is the subscription callback of that role.

    Args:
        convert_stamp: Converts a message's stamp to seconds.
        topics: The name of each monitored source, by role, for stop reasons.

    Attributes:
        base_frame: The odometry's child frame.
    """

    def __init__(
        self,
        convert_stamp: Callable[[Any], float],
        clock: NodeClock,
        topics: dict[str, str],
        timeout_s: float,
    ) -> None:
        self._convert_stamp, self._clock, self._topics, self._timeout_s = (
            convert_stamp,
            clock,
            topics,
            timeout_s,
        )
        odometry = self._odometry_stream = StampSynchronizer(clock)
        self._streams = {
            role: odometry if role == "odometry" else SensorStampSynchronizer(clock, odometry)
            for role in topics
        }
        self._ages_s: dict[str, float] = {}
        self._odometry: deque[tuple[float, ...]] = deque(maxlen=_MAX_BUFFERED_POSES)
        self._reference: deque[tuple[float, ...]] = deque(maxlen=_MAX_BUFFERED_POSES)
        self._scan: tuple[float, float, Any] | None = None
        self.transform_tree, self.base_frame = TransformTree(), ""
        self.reference_frame: str | None = None
        self.deadman_button, self._is_deadman_pressed = 0, False

    def on_odometry(self, message: Any) -> None:
        pose, twist = message.pose.pose, message.twist.twist
        self.add_odometry(
            message.header.stamp,
            build_pose(pose.position, pose.orientation),
            (twist.linear.x, twist.linear.y, twist.angular.z),
            normalize_frame_id(message.header.frame_id),
            normalize_frame_id(message.child_frame_id),
        )

    def add_odometry(
        self, stamp: Any, pose: Pose, twist: tuple[float, ...], frame: str = "", child_frame: str = ""
    ) -> None:
        """Add the transform of `child_frame` in `frame`, and the twist `(vx, vy, wz)`."""
        values, frame = (*project_to_plane(pose), *twist), frame or "odom"
        time_s = self._synchronize_stamp("odometry", stamp, values)
        if time_s is not None:
            self._odometry.append((time_s, *values))
            self.base_frame = child_frame if child_frame not in ("", frame) else "base_link"
            self.transform_tree.odometry = TransformEdge(
                frame, self.base_frame, pose, self._clock.get_time_s()
            )
            self._sample_reference_frame(self.transform_tree.odometry, stamp)

    def on_reference(self, message: Any) -> None:
        if hasattr(message, "transform"):
            pose = build_pose(message.transform.translation, message.transform.rotation)
        else:
            inner_pose = getattr(message.pose, "pose", message.pose)
            pose = build_pose(inner_pose.position, inner_pose.orientation)
        self._add_reference(message.header.stamp, pose)

    def on_scan(self, message: Any) -> None:
        time_s = self._synchronize_stamp(
            "scan", message.header.stamp, (message.angle_min, message.angle_increment)
        )
        if time_s is not None:
            stream, duration_s = self._streams["scan"], compute_sweep_duration_s(message)
            # The stamp should be the first ray's, but a sweep ends before it arrives. A driver that stamps on
            # publication shows as an age below the sweep's duration.
            shift_s = min(max(stream.min_age_s, 0.0), duration_s) - duration_s / 2
            self._scan, self._ages_s["scan"] = (time_s + shift_s, duration_s, message), stream.age_s - shift_s

    def on_deadman(self, message: Any) -> None:
        buttons = message.buttons if hasattr(message, "buttons") else [message.data]
        self._is_deadman_pressed = any(buttons[self.deadman_button : self.deadman_button + 1])
        self._streams["deadman"].convert_stamp(0.0)

    def on_tf(self, message: Any, static: bool = False) -> None:
        for stamped in message.transforms:
            pose = build_pose(stamped.transform.translation, stamped.transform.rotation)
            if math.isfinite(sum(pose)):
                received_s = None if static else self._clock.get_time_s()
                edge = TransformEdge(
                    normalize_frame_id(stamped.header.frame_id),
                    normalize_frame_id(stamped.child_frame_id),
                    pose,
                    received_s,
                )
                self.transform_tree.add_edge(edge)
                self._sample_reference_frame(edge, stamped.header.stamp)

    def on_tf_static(self, message: Any) -> None:
        self.on_tf(message, static=True)

    def find_stop_reason(self) -> tuple[str, str] | None:
        """Return the kind and the text of a reason to stop, or None."""
        for role, stream in self._streams.items():
            has_timed_out = stream.has_timed_out(self._timeout_s)
            if role == "deadman" and (has_timed_out or not self._is_deadman_pressed):
                return "deadman", f"the dead-man {self._topics[role]} is not held"
            if has_timed_out:
                return "sensor", f"no usable {role} from {self._topics[role]} for {self._timeout_s:g} s"
            if reason := self._describe_age(role):
                return "sensor", reason
        return None

    def find_stale_data(self) -> str | None:
        """Return the stop reason for a topic whose last message was too old on arrival, or None."""
        return next(filter(None, map(self._describe_age, self._streams)), None)

    def get_min_ages_s(self) -> dict[str, float]:
        """Return each role's smallest age on arrival, by its stamps. Infinite before its first message."""
        return {role: stream.min_age_s for role, stream in self._streams.items()}

    def get_clock_offset_s(self) -> float:
        """Return the node's time minus the robot's. NaN until odometry has arrived."""
        return self._odometry_stream.get_shared_offset_s()

    def drain_messages(self) -> dict[str, Any]:
        """Remove and return every pose and the newest scan that have arrived since the last call."""
        messages: dict[str, Any] = {
            "odometry": np.array(self._odometry, float).reshape(-1, 7),
            "reference": np.array(self._reference, float).reshape(-1, 4),
        }
        if self._scan:
            time_s, sweep_duration_s, scan = self._scan
            frame = normalize_frame_id(scan.header.frame_id)
            path = self.transform_tree.find_path(self.base_frame, frame) if self.base_frame else None
            messages["ranges"] = np.array(scan.ranges, np.float32)
            messages["scan"] = {
                "time_s": time_s,
                "sweep_duration_s": sweep_duration_s,
                "fields": [scan.angle_min, scan.angle_increment, scan.range_min, scan.range_max],
                "mount": None if path is None else compose_path(path),
            }
        self._odometry.clear()
        self._reference.clear()
        self._scan = None
        return messages

    def _describe_age(self, role: str) -> str | None:
        age_s = self._ages_s.get(role, 0.0)
        limit_s = MAX_ODOMETRY_AGE_S if role == "odometry" else MAX_SCAN_AGE_S
        if age_s <= limit_s:
            return None
        return (
            f"the {role} from {self._topics[role]} is {age_s:.2f} s old on arrival (limit {limit_s:g} s): "
            "either it has latency or a backlog, or the clocks are not synchronised"
        )

    def _sample_reference_frame(self, edge: TransformEdge, stamp: Any) -> None:
        """Add a pose in the reference frame if `edge` is the dynamic edge nearest to the robot."""
        if self.reference_frame and edge.received_s is not None:
            path = self.transform_tree.find_path(self.reference_frame, self.base_frame) or []
            dynamic_edges = [path_edge for path_edge in path if path_edge.received_s is not None]
            if (
                dynamic_edges
                and dynamic_edges[-1] is edge
                and get_oldest_update_s(path) > edge.received_s - TF_TIMEOUT_S
            ):
                self._add_reference(stamp, compose_path(path))

    def _add_reference(self, stamp: Any, pose: Pose) -> None:
        time_s = self._synchronize_stamp("reference", stamp, pose)
        if time_s is not None:
            self._reference.append((time_s, *project_to_plane(pose)))

    def _synchronize_stamp(self, role: str, stamp: Any, values: tuple[float, ...]) -> float | None:
        """Return the message's time on the node's clock, or None if it must be dropped."""
        if not math.isfinite(sum(values)):
            return None
        stream = self._streams[role]
        time_s = stream.convert_stamp(self._convert_stamp(stamp))
        if time_s is not None:
            self._ages_s[role] = stream.age_s
        return time_s


def compute_sweep_duration_s(scan: Any) -> float:
    """Return the time from a `LaserScan`'s first ray to its last, or 0 if `time_increment` is implausible."""
    duration_s = abs(scan.time_increment) * (len(scan.ranges) - 1)
    return float(duration_s) if 0 < duration_s <= _MAX_SWEEP_DURATION_S else 0.0


def normalize_frame_id(frame_id: str) -> str:
    """Strip the leading slash that ROS 1 allows."""
    return frame_id.lstrip("/")
