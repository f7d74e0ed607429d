"""Select the robot's topics from a ROS graph."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from eida.errors import EidaError
from eida.recordings.message_types import (
    COMMAND_TYPES,
    ODOMETRY_TYPE,
    SCAN_MATCHING_REFERENCE,
    SCAN_TYPE,
    STAMPED_POSE_TYPES,
    TF_TYPE,
)
from eida.ros.config import RosGraphConfig

NO_SCAN = "none"
_JOY_TYPE = "sensor_msgs/Joy"
# Nodes that subscribe to commands but do not execute them.
_PASSIVE_SUBSCRIBER_PATTERN = re.compile(
    r"/(eida|rosbag|record|rostopic|_ros2cli|rqt|rviz|plotjuggler|foxglove)[^/]*$"
)


class TopicEndpoint(NamedTuple):
    """A publisher or a subscriber. Types are spelled `package/Name`."""

    topic: str
    message_type: str
    node: str
    publishes: bool


class TopicInfo(NamedTuple):
    topic: str
    message_type: str

    def __str__(self) -> str:
        return f"{self.topic} ({self.message_type.rpartition('/')[2]})"


class TopicNotFoundError(EidaError):
    """A required topic is not in the graph. It may still appear."""


@dataclass(frozen=True)
class RobotTopics:
    """The topics of one robot.

    Attributes:
        command_subscribers: The nodes that execute commands from the command topic.
        competing_publishers: The other nodes that publish on it.
        mux_outputs: The output topics of a multiplexer among `command_subscribers`.
        reference: A topic, a tf frame, or `SCAN_MATCHING_REFERENCE`.
        tf: The topics of the dynamic and the static transforms; empty without tf.
    """

    command: TopicInfo
    command_subscribers: tuple[str, ...]
    competing_publishers: tuple[str, ...]
    mux_outputs: tuple[TopicInfo, ...]
    odometry: TopicInfo
    scan: TopicInfo | None
    reference: TopicInfo | str | None
    deadman: TopicInfo | None
    tf: tuple[TopicInfo, ...]


def discover_topics(graph: Sequence[TopicEndpoint], config: RosGraphConfig, needs_scan: bool) -> RobotTopics:
    """Return the topics that `config` names, and for each other role the only candidate."""
    configured_topics, publishers = config.topics, [endpoint for endpoint in graph if endpoint.publishes]
    subscribers = [
        endpoint
        for endpoint in graph
        if not endpoint.publishes
        and endpoint.message_type in COMMAND_TYPES
        and not _PASSIVE_SUBSCRIBER_PATTERN.search(endpoint.node)
    ]
    mux_publishers = [
        endpoint
        for endpoint in publishers
        if endpoint.message_type in COMMAND_TYPES and "mux" in endpoint.node.rpartition("/")[2]
    ]
    command = _select_command_topic(subscribers, mux_publishers, config)
    command_subscribers = {endpoint.node for endpoint in subscribers if endpoint.topic == command.topic}
    reference = _select_reference(publishers, config)
    odometry = _select_topic(
        [endpoint for endpoint in publishers if endpoint[:2] != reference or configured_topics.odometry],
        (ODOMETRY_TYPE,),
        _resolve_requested_name(config, configured_topics.odometry, "odom"),
        config,
        "--odometry-topic",
    )
    return RobotTopics(
        command,
        tuple(sorted(command_subscribers)),
        tuple(sorted({endpoint.node for endpoint in publishers if endpoint.topic == command.topic})),
        _list_topics(endpoint for endpoint in mux_publishers if endpoint.node in command_subscribers),
        odometry,
        _select_scan_topic(publishers, config, needs_scan or reference == SCAN_MATCHING_REFERENCE),
        reference,
        _select_deadman_topic(publishers, config),
        _select_tf_topics(graph, config, odometry),
    )


def _select_command_topic(
    subscribers: list[TopicEndpoint], mux_publishers: list[TopicEndpoint], config: RosGraphConfig
) -> TopicInfo:
    """Select the command topic. Bypassing a multiplexer would disable the joystick and the stop button."""
    name = _resolve_requested_name(config, config.topics.command, "cmd_vel")
    outputs = {endpoint.topic for endpoint in mux_publishers}
    # A platform file may well name the output, as that is the topic to read in a bag.
    if name is None or (config.command_from_file and name in outputs):
        subscribers = [endpoint for endpoint in subscribers if endpoint.topic not in outputs]
        name = next(
            (endpoint.topic for endpoint in subscribers if endpoint.topic == config.resolve_name("cmd_vel")),
            None,
        )
    return _select_topic(subscribers, COMMAND_TYPES, name, config, "--command-topic", "listens to")


def _select_scan_topic(
    publishers: list[TopicEndpoint], config: RosGraphConfig, is_required: bool
) -> TopicInfo | None:
    if config.topics.scan == NO_SCAN:
        if is_required:
            raise EidaError(f"This needs a lidar, so the scan topic cannot be `{NO_SCAN}`.")
        return None
    name = _resolve_requested_name(config, config.topics.scan, "scan")
    try:
        return _select_topic(publishers, (SCAN_TYPE,), name, config, "--scan-topic")
    except TopicNotFoundError:
        if is_required or name:
            raise
        return None


def _select_reference(publishers: list[TopicEndpoint], config: RosGraphConfig) -> TopicInfo | str | None:
    name = config.topics.reference
    if name is None or name == SCAN_MATCHING_REFERENCE:
        return name
    is_topic = any(
        endpoint.topic == config.resolve_name(name) and endpoint.message_type in STAMPED_POSE_TYPES
        for endpoint in publishers
    )
    if (
        is_topic
        or name.startswith("/")
        or not any(endpoint.message_type == TF_TYPE for endpoint in publishers)
    ):
        return _select_topic(publishers, STAMPED_POSE_TYPES, config.resolve_name(name), config, "--reference")
    return name


def _select_deadman_topic(publishers: list[TopicEndpoint], config: RosGraphConfig) -> TopicInfo | None:
    if not config.topics.deadman:
        return None
    info = _select_topic(
        publishers,
        ("std_msgs/Bool", _JOY_TYPE),
        config.resolve_name(config.topics.deadman),
        config,
        "--deadman",
    )
    if (info.message_type == _JOY_TYPE) != (config.deadman_button is not None):
        raise EidaError(f"{info}: a Joy needs --deadman-button, and a Bool takes none.")
    return info


def _select_tf_topics(
    graph: Sequence[TopicEndpoint], config: RosGraphConfig, odometry: TopicInfo
) -> tuple[TopicInfo, ...]:
    """Select the tf topics in the innermost namespace of the odometry that has any."""
    topics = {endpoint.topic for endpoint in graph if endpoint.message_type == TF_TYPE}
    for namespace in PurePosixPath(odometry.topic).parents:
        pair = [config.find_remap_target(f"/{name}") or str(namespace / name) for name in ("tf", "tf_static")]
        if topics.intersection(pair):
            return tuple(TopicInfo(topic, TF_TYPE) for topic in pair)
    return ()


def _resolve_requested_name(
    config: RosGraphConfig, requested_name: str | None, default_name: str
) -> str | None:
    return config.resolve_name(requested_name) if requested_name else config.find_remap_target(default_name)


def _select_topic(
    endpoints: list[TopicEndpoint],
    message_types: Sequence[str],
    name: str | None,
    config: RosGraphConfig,
    option: str,
    verb: str = "publishes",
) -> TopicInfo:
    candidates = _list_topics(endpoint for endpoint in endpoints if endpoint.message_type in message_types)
    namespace = config.namespace.rstrip("/") + "/"
    matches = [
        info for info in candidates if (info.topic == name if name else info.topic.startswith(namespace))
    ]
    type_names = " or ".join(message_type.rpartition("/")[2] for message_type in message_types)
    if len(matches) > 1:
        raise EidaError(
            f"Several {type_names} topics: {', '.join(map(str, matches))}. Pick one with {option}."
        )
    if not matches:
        location = f" on {name}" if name else f" under {namespace}" if namespace != "/" else ""
        hint = (
            f"There is {', '.join(info.topic for info in candidates)}: pick one with {option}."
            if candidates
            else "Start the robot's driver, and check ROS_DOMAIN_ID or ROS_MASTER_URI."
        )
        raise TopicNotFoundError(f"No node {verb} {type_names}{location}. {hint}")
    return matches[0]


def _list_topics(endpoints: Iterable[TopicEndpoint]) -> tuple[TopicInfo, ...]:
    return tuple(sorted({TopicInfo(endpoint.topic, endpoint.message_type) for endpoint in endpoints}))
