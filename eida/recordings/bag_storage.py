"""Serialized messages from one bag file: a ROS 1 bag, a ROS 2 SQLite database or an MCAP file.

Stored message definitions are not used, so a topic of any type or schema encoding cannot make a bag unreadable.
"""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from compression import zstd
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mcap.reader import SeekingReader
from rosbags import rosbag1, rosbag2

from eida.recordings.log_paths import ZSTD_SUFFIXES
from eida.recordings.message_types import qualify_type

ROS1_ENCODING, CDR_ENCODING = "ros1", "cdr"


@dataclass(frozen=True)
class BagChannel:
    """The messages of one topic with the same type, such as `nav_msgs/msg/Odometry`, and serialization."""

    topic: str
    message_type: str
    encoding: str
    message_count: int


@dataclass(frozen=True)
class BagStorage:
    """An open bag file.

    Attributes:
        channels: By their ID in the file.
        start_ns: The log time of the first message; `end_ns` is that of the last.
        read_messages: Yields the channel ID, log time in ns and data of the given channel IDs, in time order.
    """

    path: Path
    channels: dict[int, BagChannel]
    start_ns: int
    end_ns: int
    read_messages: Callable[[Collection[int]], Iterator[tuple[int, int, bytes]]]

    @property
    def message_count(self) -> int:
        return sum(channel.message_count for channel in self.channels.values())


def open_storage(path: Path, stack: ExitStack) -> BagStorage:
    """Open a bag file until `stack` closes. A `.zstd` file is decompressed to a temporary directory."""
    file = path
    if path.suffix.lower() in ZSTD_SUFFIXES:
        file = Path(stack.enter_context(TemporaryDirectory()), path.stem)
        with zstd.open(path) as compressed, file.open("wb") as decompressed:
            shutil.copyfileobj(compressed, decompressed)
    if open_ros2 := {".db3": _open_sqlite, ".mcap": _open_mcap}.get(file.suffix.lower()):
        return open_ros2(path, file, stack)
    return _wrap_rosbags_reader(path, stack.enter_context(rosbag1.Reader(file)))


def _wrap_rosbags_reader(path: Path, reader: rosbag1.Reader | rosbag2.Reader) -> BagStorage:
    def read_messages(channel_ids: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        connections = [connection for connection in reader.connections if connection.id in channel_ids]
        return ((connection.id, time_ns, data) for connection, time_ns, data in reader.messages(connections))

    channels = {}
    for connection in reader.connections:
        encoding = getattr(connection.ext, "serialization_format", ROS1_ENCODING) or CDR_ENCODING
        channels[connection.id] = BagChannel(
            connection.topic, connection.msgtype, encoding, connection.msgcount
        )
    return BagStorage(path, channels, reader.start_time, reader.end_time, read_messages)


def _open_sqlite(path: Path, file: Path, stack: ExitStack) -> BagStorage:
    # as_uri escapes `#`, `?` and `%`, which SQLite would otherwise parse as URI syntax.
    database = stack.enter_context(
        closing(sqlite3.connect(f"{file.resolve().as_uri()}?immutable=1", uri=True))
    )
    counts = dict(database.execute("SELECT topic_id, COUNT(*) FROM messages GROUP BY topic_id"))
    topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
    channels = {
        topic_id: BagChannel(name, message_type, encoding or CDR_ENCODING, counts.get(topic_id, 0))
        for topic_id, name, message_type, encoding in topics
    }
    start_ns, end_ns = (
        database.execute(f"SELECT {extreme}(timestamp) FROM messages").fetchone()[0] or 0
        for extreme in ("MIN", "MAX")
    )

    def read_messages(channel_ids: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        placeholders = ", ".join("?" * len(channel_ids))
        return database.execute(
            f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({placeholders}) ORDER BY timestamp",
            list(channel_ids),
        )

    return BagStorage(path, channels, start_ns, end_ns, read_messages)


def _open_mcap(path: Path, file: Path, stack: ExitStack) -> BagStorage:
    # rosbags is twice as fast on bags with images, but supports only ROS 2's profile and schema encodings.
    with suppress(rosbag2.ReaderError, KeyError):
        return _wrap_rosbags_reader(path, stack.enter_context(rosbag2.Reader(file)))
    reader = SeekingReader(stack.enter_context(file.open("rb")), validate_crcs=True)
    summary = reader.get_summary()
    if summary and summary.schemas and summary.statistics and summary.statistics.channel_message_counts:
        counts = Counter(summary.statistics.channel_message_counts)
        start_ns, end_ns = summary.statistics.message_start_time, summary.statistics.message_end_time
        records = {
            key: (summary.schemas.get(channel.schema_id), channel)
            for key, channel in summary.channels.items()
        }
    else:  # The summary section is optional.
        counts, records, times_ns = Counter(), {}, []
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            counts[channel.id] += 1
            records[channel.id] = schema, channel
            times_ns.append(message.log_time)
        start_ns, end_ns = min(times_ns, default=0), max(times_ns, default=0)
    channels = {}
    for channel_id, (schema, channel) in records.items():
        message_type = schema.name if schema else "unknown"
        if channel.message_encoding == ROS1_ENCODING and message_type.count("/") == 1:
            message_type = qualify_type(message_type)
        encoding = channel.message_encoding or CDR_ENCODING
        channels[channel_id] = BagChannel(channel.topic, message_type, encoding, counts[channel_id])

    def read_messages(channel_ids: Collection[int]) -> Iterator[tuple[int, int, bytes]]:
        for _, channel, message in reader.iter_messages({channels[key].topic for key in channel_ids}):
            if channel.id in channel_ids:
                yield channel.id, message.log_time, message.data

    return BagStorage(path, channels, start_ns, end_ns, read_messages)
