"""Time series read from a log, and the rules that select its command, odometry and reference topics."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from eida.errors import EidaError
from eida.geometry import Array
from eida.recordings.column_mapping import split_words
from eida.recordings.message_types import ACKERMANN_TYPES, SCAN_TYPE, qualify_type
from eida.recordings.read_options import LogReadOptions
from eida.recordings.recording import FAMILIES

GROUND_TRUTH_KEYWORDS = frozenset(
    {"mocap", "vicon", "optitrack", "vrpn", "qualisys", "truth", "groundtruth", "gt"}
)
_COMMAND_NAME = re.compile("cmd|command|teleop|setpoint|desired|target|joy|(key|nav)_vel")
_GOAL_NAME = re.compile("goal|initial|setpoint|target|desired|waypoint|cmd|command")


@dataclass(frozen=True)
class TimeSeries:
    """The messages of one topic, or a group of columns of a table.

    Attributes:
        time_s: Log times, increasing, (message_count,).
        values: Any of `vx`, `vy`, `wz`, `x`, `y` and `yaw`, each (message_count,), NaN where missing.
        stamps_s: Header stamps, which may be on a different clock.
        flagged: Mask of the messages that are not valid measurements of motion.
    """

    name: str
    time_s: Array
    values: Mapping[str, Array]
    stamps_s: Array | None = None
    flagged: Array | None = None

    def has_signals(self, *names: str) -> bool:
        return all(name in self.values and np.isfinite(self.values[name]).any() for name in names)

    def filter_messages(self, mask: Array) -> TimeSeries:
        if mask.all():
            return self
        stamps_s, flagged = (
            None if column is None else column[mask] for column in (self.stamps_s, self.flagged)
        )
        values = {name: column[mask] for name, column in self.values.items()}
        return TimeSeries(self.name, self.time_s[mask], values, stamps_s, flagged)

    def select_signals(self, names: Sequence[str]) -> TimeSeries:
        """Return the available signals among `names`, without the messages that contain none of them."""
        values = {name: self.values[name] for name in names if self.has_signals(name)}
        subset = replace(self, values=values)
        return subset.filter_messages(subset._value_counts > 0)

    def drop_incomplete_messages(self) -> TimeSeries:
        """Return the messages that contain every signal. Of several with one time, keep the last."""
        complete = self.filter_messages(self._value_counts == len(self.values))
        return complete.filter_messages(np.diff(complete.time_s, append=np.inf) > 0)

    @property
    def _value_counts(self) -> Array:
        """The number of finite values in each message."""
        return sum(
            (np.isfinite(column) for column in self.values.values()), np.zeros(len(self.time_s), np.int8)
        )


@dataclass(frozen=True)
class LogStreams:
    """The time series of one run of a robot.

    Attributes:
        source: The file or directory, for messages.
        odometry: The robot's own estimate: a twist, a pose or both.
        reference: A pose that is more accurate than the odometry's.
        is_sampled: Whether the command rows are samples of the active command, not messages to the robot.
    """

    source: str
    commands: TimeSeries
    odometry: TimeSeries | None
    reference: TimeSeries | None = None
    group: str = "0"
    family: str = FAMILIES[0]
    is_sampled: bool = False
    topics: Sequence[LogTopic] = field(default=(), compare=False)


@dataclass(frozen=True)
class LogTopic:
    """A topic's name, type (`package/msg/Name`) and message count, and whether it has a twist and a pose."""

    name: str
    type: str
    message_count: int
    has_twist: bool = False
    has_pose: bool = False

    def has_type(self, *message_types: str) -> bool:
        """Return whether the type is one of `message_types`, which are spelled `package/Name`."""
        return self.type in map(qualify_type, message_types)

    @property
    def is_ackermann(self) -> bool:
        """Whether it commands a speed and a steering angle, which are read as `vx` and `wz`."""
        return self.has_type(*ACKERMANN_TYPES)


def is_command_name(name: str) -> bool:
    return bool(_COMMAND_NAME.search(name.lower()))


def find_topics_of_type(topics: Sequence[LogTopic], message_type: str) -> list[LogTopic]:
    """Return the non-empty topics of `message_type`, which is spelled `package/Name`."""
    return [topic for topic in topics if topic.has_type(message_type) and topic.message_count]


def find_twist_topics(topics: Sequence[LogTopic]) -> list[LogTopic]:
    return [topic for topic in topics if topic.has_twist and not topic.has_pose and topic.message_count]


def find_command_topics(topics: Sequence[LogTopic]) -> list[LogTopic]:
    return [topic for topic in find_twist_topics(topics) if topic.is_ackermann or is_command_name(topic.name)]


def select_command_topic(topics: Sequence[LogTopic], options: LogReadOptions, source: str) -> LogTopic:
    twists = find_twist_topics(topics)
    if requested := options.topics.command:
        return _require_topic(requested, twists, source, "commands", "--command-topic")
    candidates = find_command_topics(topics)
    if selected := find_topic(twists, options.default_topics.command) or _select_only_or_default(
        candidates, "cmd_vel"
    ):
        return selected
    if twists:
        cause = (
            "several topics could contain the commands" if len(candidates) > 1 else "no commands on /cmd_vel"
        )
        raise EidaError(
            f"{source}: {cause}. Twist topics: {format_topics(twists)}. Select one with --command-topic."
        )
    raise EidaError(
        f"{source}: no commands, because no topic contains a twist. Topics: "
        f"{format_topics(topics)}. Record cmd_vel too."
    )


def select_odometry_topic(
    topics: Sequence[LogTopic], command: LogTopic, options: LogReadOptions, source: str
) -> LogTopic | None:
    motion_topics = [
        topic
        for topic in topics
        if (topic.has_twist or topic.has_pose)
        and topic.message_count
        and topic != command
        and not topic.is_ackermann
    ]
    if requested := options.topics.odometry:
        return _require_topic(requested, motion_topics, source, "odometry", "--odometry-topic")
    if default_topic := find_topic(motion_topics, options.default_topics.odometry):
        return default_topic
    reference = select_reference_topic(topics, options)
    measured_topics = [topic for topic in motion_topics if topic != reference and _is_measured(topic)]
    tiers = [
        [topic for topic in measured_topics if topic.has_twist and topic.has_pose],
        [topic for topic in measured_topics if topic.has_twist],
    ]
    candidates = next(filter(None, tiers), [] if reference else measured_topics)
    namespace = command.name.rpartition("/")[0]
    candidates = [topic for topic in candidates if topic.name.startswith(f"{namespace}/")] or candidates
    selected = _select_only_or_default(candidates, f"{namespace}/odom")
    if candidates and not selected:
        raise EidaError(
            f"{source}: several topics could be the odometry: {format_topics(candidates)}. Select one with "
            "--odometry-topic."
        )
    return selected or (reference if reference and reference.has_twist else None)


def select_reference_topic(topics: Sequence[LogTopic], options: LogReadOptions) -> LogTopic | None:
    """Return the requested pose topic, or else the only one whose name indicates ground truth."""
    poses = [topic for topic in topics if topic.has_pose and topic.message_count]
    if options.reference:
        return find_topic(poses, options.reference)
    ground_truth_topics = [topic for topic in poses if GROUND_TRUTH_KEYWORDS & set(split_words(topic.name))]
    return ground_truth_topics[0] if len(ground_truth_topics) == 1 else None


def select_scan_topic(topics: Sequence[LogTopic], options: LogReadOptions, source: str) -> LogTopic | None:
    scans = find_topics_of_type(topics, SCAN_TYPE)
    if options.topics.scan:
        return _require_topic(options.topics.scan, scans, source, "scans", "--scan-topic")
    selected = find_topic(scans, options.default_topics.scan) or _select_only_or_default(scans, "scan")
    if scans and not selected:
        raise EidaError(
            f"{source}: several topics contain scans: {format_topics(scans)}. Select one with --scan-topic."
        )
    return selected


def find_reference_candidates(topics: Sequence[LogTopic], *excluded: LogTopic | None) -> list[LogTopic]:
    return [
        topic
        for topic in topics
        if topic.has_pose and topic.message_count and topic not in excluded and _is_measured(topic)
    ]


def find_topic(topics: Sequence[LogTopic], name: str | None) -> LogTopic | None:
    """Return the topic called `name`, or else one with the same words: file names replace the `/` of a topic."""
    if name is None:
        return None
    exact_matches = [topic for topic in topics if topic.name == name]
    return next(
        iter(exact_matches or [topic for topic in topics if split_words(topic.name) == split_words(name)]),
        None,
    )


def format_topics(topics: Sequence[LogTopic]) -> str:
    names = [topic.name if topic.message_count else f"{topic.name} (empty)" for topic in topics]
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "") or "none"


def _is_measured(topic: LogTopic) -> bool:
    """Return whether `topic` is a measurement, as opposed to a command or a goal."""
    return (topic.has_twist and topic.has_pose) or not (
        _COMMAND_NAME if topic.has_twist else _GOAL_NAME
    ).search(topic.name.lower())


def _select_only_or_default(topics: Sequence[LogTopic], default_name: str) -> LogTopic | None:
    return topics[0] if len(topics) == 1 else find_topic(topics, default_name)


def _require_topic(name: str, topics: Sequence[LogTopic], source: str, role: str, option: str) -> LogTopic:
    if found := find_topic(topics, name):
        return found
    raise EidaError(
        f"{source}: no {role} on {name}. Candidate topics: {format_topics(topics)}. Select one with {option}."
    )
