"""Read a bag's commands, odometry and reference pose as time series."""

from array import array
from collections.abc import Callable, Sequence
from math import nan
from typing import Any

import numpy as np

from eida.errors import EidaError
from eida.recordings import streams
from eida.recordings.bags import Bag, get_stamp_s
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.message_types import SCAN_MATCHING_REFERENCE, SCAN_TYPE, TF_TYPE
from eida.recordings.read_options import LogReadOptions
from eida.recordings.streams import LogStreams, LogTopic, TimeSeries
from eida.transforms import build_pose, compute_quaternion_yaw


def read_bag_streams(bag: Bag, options: LogReadOptions, diagnostics: LogDiagnostics) -> LogStreams:
    topics = bag.topics
    command = streams.select_command_topic(topics, options, bag.name)
    odometry = streams.select_odometry_topic(topics, command, options, bag.name)
    reference = streams.select_reference_topic(topics, options)
    series_by_topic, body_frame = _read_time_series(
        bag, [topic for topic in (command, odometry, reference) if topic], diagnostics
    )
    odometry_series, reference_series = (
        series_by_topic[topic.name] if topic else None for topic in (odometry, reference)
    )
    requested = None if reference_series else options.reference
    if requested or (
        not odometry_series and not reference_series and streams.find_topics_of_type(topics, TF_TYPE)
    ):
        # Imported here because it loads SciPy, which most logs do not need.
        from eida.recordings.reference_poses import derive_reference_pose

        reference_series = derive_reference_pose(
            bag, requested, series_by_topic[command.name], odometry_series, body_frame, options, diagnostics
        )
        if options.topics.reference and not reference_series:
            raise EidaError(f"{bag.name}: no scans to match. Topics: {streams.format_topics(topics)}.")
    if not reference_series and odometry_series:
        alternatives = [topic.name for topic in streams.find_reference_candidates(topics, odometry)][:4]
        if streams.find_topics_of_type(topics, SCAN_TYPE):
            alternatives.append(SCAN_MATCHING_REFERENCE)
        if alternatives:
            diagnostics.add_note(
                f"The log has another source of poses. To use it, give --reference {' or '.join(alternatives)}."
            )
    if not options.topics.command and (
        other_topics := [topic for topic in streams.find_command_topics(topics) if topic != command]
    ):
        diagnostics.add_note(
            f"Commands are also published on {streams.format_topics(other_topics)}. If the robot followed "
            "those, select the topic with --command-topic."
        )
    return LogStreams(
        bag.name, series_by_topic[command.name], odometry_series, reference_series, topics=topics
    )


def read_commands_and_odometry(bag: Bag, options: LogReadOptions) -> tuple[TimeSeries, TimeSeries | None]:
    """Return the commands and, if the bag has it, the odometry."""
    command = streams.select_command_topic(bag.topics, options, bag.name)
    odometry = streams.select_odometry_topic(bag.topics, command, options, bag.name)
    series_by_topic, _ = _read_time_series(
        bag, [topic for topic in (command, odometry) if topic], LogDiagnostics()
    )
    return series_by_topic[command.name], series_by_topic[odometry.name] if odometry else None


def _read_time_series(
    bag: Bag, topics: Sequence[LogTopic], diagnostics: LogDiagnostics
) -> tuple[dict[str, TimeSeries], str]:
    """Return the time series by topic name, and the body frame if an odometry message names it."""
    rows = {topic.name: array("d") for topic in topics}
    flatteners: dict[type, Callable[[Any], tuple[float, ...]]] = {}
    body_frame = ""
    for name, time_s, message in bag.read_messages(rows):
        if (flatten_message := flatteners.get(type(message))) is None:
            flatten_message = flatteners[type(message)] = _build_flattener(message)
            body_frame = getattr(message, "child_frame_id", "") or body_frame
        rows[name].fromlist([time_s, *flatten_message(message)])
    series_by_topic = {}
    for name, numbers in rows.items():
        table = np.frombuffer(numbers).reshape(-1, 11)
        table[np.isinf(table)] = nan
        logged_s, stamps_s, vx, vy, wz, x, y, *quaternion = table.T
        values = {"vx": vx, "vy": vy, "wz": wz, "x": x, "y": y, "yaw": compute_quaternion_yaw(*quaternion)}
        series_by_topic[name] = TimeSeries(name, logged_s, values, stamps_s).select_signals(list(values))
        diagnostics.count_fault("unreadable_messages", len(table) - len(series_by_topic[name].time_s))
    return series_by_topic, body_frame


def _build_flattener(example: Any) -> Callable[[Any], tuple[float, ...]]:
    """Return a function from a message of this type to its stamp, `vx, vy, wz, x, y` and quaternion.

    Fields that the type lacks are NaN.
    """
    is_stamped, type_name = hasattr(example, "header"), example.__msgtype__.rpartition("/")[2]

    def flatten_message(message: Any) -> tuple[float, ...]:
        stamp = get_stamp_s(message) if is_stamped else nan
        match type_name:
            case "Odometry":
                return (stamp, *_flatten_twist(message.twist.twist), *_flatten_pose(message.pose.pose))
            case "Twist" | "TwistStamped" | "TwistWithCovarianceStamped":
                return (stamp, *_flatten_twist(_unwrap_field(message, "twist")), nan, nan, nan, nan, nan, nan)
            case "AckermannDrive" | "AckermannDriveStamped":
                ackermann = _unwrap_field(message, "drive")
                return (stamp, ackermann.speed, 0, ackermann.steering_angle, nan, nan, nan, nan, nan, nan)
            case "TransformStamped":
                x, y, _, *quaternion = build_pose(message.transform.translation, message.transform.rotation)
                return (stamp, nan, nan, nan, x, y, *quaternion)
            case "Pose2D":
                half_yaw = message.theta / 2
                return (stamp, nan, nan, nan, message.x, message.y, 0, 0, np.sin(half_yaw), np.cos(half_yaw))
        return (stamp, nan, nan, nan, *_flatten_pose(_unwrap_field(message, "pose")))

    return flatten_message


def _unwrap_field(message: Any, field: str) -> Any:
    while hasattr(message, field):
        message = getattr(message, field)
    return message


def _flatten_twist(twist: Any) -> tuple[float, float, float]:
    return twist.linear.x, twist.linear.y, twist.angular.z


def _flatten_pose(pose: Any) -> tuple[float, ...]:
    position, rotation = pose.position, pose.orientation
    return position.x, position.y, rotation.x, rotation.y, rotation.z, rotation.w
