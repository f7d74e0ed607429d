"""Detect a platform's velocity limits, command rate, topics and lidar in logs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from eida.platform_generator.builder import SourcedValue
from eida.platform_generator.detected_values import DetectedValues
from eida.recordings.bag_streams import read_commands_and_odometry
from eida.recordings.bags import Bag, convert_scan_message, open_bag
from eida.recordings.coverage import compute_coverage
from eida.recordings.kinematics import require_turning_in_place
from eida.recordings.log_paths import LogPathsLike, find_log_files, is_bag, normalize_log_paths
from eida.recordings.logs import LoadedLogs, open_logs
from eida.recordings.message_types import ODOMETRY_TYPE, SCAN_MATCHING_REFERENCE, TWIST_TYPES
from eida.recordings.read_options import LogReadOptions
from eida.recordings.recording import Recording
from eida.recordings.reference_poses import estimate_bag_mounts
from eida.recordings.scans import LidarMount
from eida.recordings.streams import (
    find_command_topics,
    find_topics_of_type,
    find_twist_topics,
    select_scan_topic,
)
from eida.recordings.transform_buffer import BagTransformBuffer

_SCAN_SAMPLE_COUNT, _COMMAND_SAMPLE_COUNT = 200, 2000
# Recipes are tuned for the default rate, which also suits a robot that is commanded faster.
_DEFAULT_RATE_HZ, _SLOW_RATE_HZ = 10, 5
_SLOW_PERIOD_RANGE_S = (0.15, 0.3)
_MIN_LATERAL_GAIN = 0.1


def detect_log_values(log_paths: LogPathsLike, options: LogReadOptions) -> DetectedValues:
    logs = normalize_log_paths(log_paths)
    detected, bags = DetectedValues(), [path for path in find_log_files(logs).is_explicit if is_bag(path)]
    has_twists, has_odometry = not bags, False
    for path in bags:
        with open_bag(path) as bag:
            has_twists |= bool(find_twist_topics(bag.topics))
            has_odometry |= bool(find_topics_of_type(bag.topics, ODOMETRY_TYPE))
            if not detected.scans:
                _add_lidar(detected, bag, options)
    # A bag with only scans is accepted: it gives the lidar's fields.
    if (
        has_twists
        or not detected.scans
        or options.topics.command
        or options.columns
        or options.reference_file
    ):
        if options.topics.reference == SCAN_MATCHING_REFERENCE and detected.scans and has_odometry:
            options = options.clear_reference()  # Scan matching is slow, and would add no field.
        loaded = open_logs(logs, replace(options, allow_unused_topics=True))
        require_turning_in_place(loaded.recording, logs[0])
        _add_velocity_limits(detected, loaded.recording)
        _add_topics(detected, loaded, bags)
    return detected


def _add_lidar(detected: DetectedValues, bag: Bag, options: LogReadOptions) -> None:
    if not (topic := select_scan_topic(bag.topics, options, bag.name)):
        return
    stride = max(topic.message_count // _SCAN_SAMPLE_COUNT, 1)
    messages = [message for _, _, message in islice(bag.read_messages([topic.name]), 0, None, stride)]
    frame = messages[-1].header.frame_id.lstrip("/")
    odometry = next(
        bag.read_messages([candidate.name for candidate in find_topics_of_type(bag.topics, ODOMETRY_TYPE)]),
        None,
    )
    body = odometry[2].child_frame_id.lstrip("/") if odometry else ""
    frames = BagTransformBuffer(bag)
    base = frames.find_base_frame(body) or body
    mount = frames.lookup_mount(frame, base) if base else None
    if mount:
        detected.add_mount(mount, f"from tf: {frame} on {base}" if frame != base else f"its frame is {base}")
    if find_command_topics(bag.topics) or options.topics.command:
        detected.mount_estimates = estimate_bag_mounts(
            bag, topic.name, *read_commands_and_odometry(bag, options), mount
        )
    for estimate in [] if mount else reversed(detected.mount_estimates):
        source = f"estimated from {topic.name} and {estimate.source}"
        if estimate.precise_yaw is not None:
            detected.field_values["lidar.yaw"] = SourcedValue(round(estimate.precise_yaw, 3) + 0.0, source)
            for key, value in zip("xy", estimate.position or (), strict=False):
                detected.field_values[f"lidar.{key}"] = SourcedValue(round(value, 2) + 0.0, source)
    detected.scans = [convert_scan_message(message, mount or LidarMount()) for message in messages]
    detected.scan_topic = topic.name
    detected.field_values["topics.scan"] = SourcedValue(topic.name, "from the log")


def _add_velocity_limits(detected: DetectedValues, recording: Recording) -> None:
    table = recording.table[~recording.table["flagged"]]
    for name, axis in compute_coverage(recording).items():
        field, limit = f"commands.max_{name}", float(f"{max(axis.high, -axis.low):.3g}")
        if name == "vy" and not axis.excited:
            detected.field_values[field] = SourcedValue(0.0, "the log has no lateral commands")
        elif (
            name == "vy"
            and (table["vy"] * table["cmd_vy"]).sum() < _MIN_LATERAL_GAIN * (table["cmd_vy"] ** 2).sum()
        ):
            detected.field_values[field] = SourcedValue(
                0.0, "the robot does not follow the log's lateral commands"
            )
        elif axis.excited:
            detected.field_values[field] = SourcedValue(
                limit, f"the log commands {axis.low:.3g} to {axis.high:.3g}"
            )
    yaw_ranges = [np.ptp(np.unwrap(yaw.dropna())) for _, yaw in table.groupby("group")["yaw"] if yaw.count()]
    detected.has_rotated = max(yaw_ranges, default=0) > np.pi


def _add_topics(detected: DetectedValues, loaded: LoadedLogs, bags: Sequence[Path]) -> None:
    topics = {topic.name: topic for topic in loaded.topics}
    commands, odometry = loaded.selected_sources["commands"], loaded.selected_sources["odometry"]
    if len(odometry) == 1 and odometry[0] in topics and topics[odometry[0]].has_type(ODOMETRY_TYPE):
        detected.field_values["topics.odometry"] = SourcedValue(odometry[0], "from the log")
    if len(commands) == 1 and commands[0] in topics and topics[commands[0]].has_type(*TWIST_TYPES):
        # It may be a multiplexer's output. Publishing there would bypass the joystick and the stop button.
        detected.field_values["topics.command"] = SourcedValue(
            None, f"{commands[0]} in the log. Omitted, because it may be the output of twist_mux."
        )
        _add_rate(detected, bags[0], commands[0])
    if loaded.recording.unmeasured and detected.scans:
        detected.field_values["topics.reference"] = SourcedValue(
            SCAN_MATCHING_REFERENCE, "the odometry does not measure motion, so scans are matched"
        )


def _add_rate(detected: DetectedValues, path: Path, topic: str) -> None:
    with open_bag(path) as bag:
        intervals_s = np.diff(
            [time_s for _, time_s, _ in islice(bag.read_messages([topic]), _COMMAND_SAMPLE_COUNT)]
        )
    # Commands that are sent only when they change have no rate.
    if (
        len(intervals_s) < 20
        or np.mean(np.abs(intervals_s - np.median(intervals_s)) < np.median(intervals_s) / 4) < 0.7
    ):
        return
    period_s = float(np.median(intervals_s))
    rate_hz = (
        _SLOW_RATE_HZ if _SLOW_PERIOD_RANGE_S[0] < period_s < _SLOW_PERIOD_RANGE_S[1] else _DEFAULT_RATE_HZ
    )
    suffix = (
        f", and training is tuned for {_DEFAULT_RATE_HZ}"
        if round(1 / period_s) != rate_hz == _DEFAULT_RATE_HZ
        else ""
    )
    detected.field_values["commands.rate_hz"] = SourcedValue(
        rate_hz, f"the log commands at {1 / period_s:.3g} Hz{suffix}"
    )
