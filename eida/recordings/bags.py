"""Streaming access to ROS 1 and ROS 2 bags. Only the requested topics are decoded."""

import errno
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from compression import zstd
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from eida.errors import EidaError
from eida.recordings.bag_storage import CDR_ENCODING, ROS1_ENCODING, BagChannel, BagStorage, open_storage
from eida.recordings.log_paths import ROS2_METADATA, list_storage_files
from eida.recordings.message_types import (
    ACKERMANN_TYPES,
    ODOMETRY_TYPE,
    POSE_TYPES,
    TF_TYPE,
    TWIST_TYPES,
    qualify_type,
)
from eida.recordings.scans import LidarMount, Scan
from eida.recordings.streams import LogTopic

_RENAMED_TYPES = {"tf/msg/tfMessage": qualify_type(TF_TYPE)}
# Types that the type stores of rosbags may lack.
_DEFINITIONS = {
    TF_TYPE: "geometry_msgs/TransformStamped[] transforms",
    ACKERMANN_TYPES[0]: "float32 steering_angle\nfloat32 steering_angle_velocity\nfloat32 speed\n"
    "float32 acceleration\nfloat32 jerk",
    ACKERMANN_TYPES[1]: "std_msgs/Header header\nackermann_msgs/AckermannDrive drive",
}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MAX_SWEEP_DURATION_S = 1.0


class Bag:
    """One recording, which may be split over files or be a ROS 2 bag directory. Open it with `open_bag`.

    Messages are decoded by ROS's standard definitions, so a bag needs none of its own, and its other
    topics may have any type.
    """

    def __init__(self, name: str, storages: Sequence[BagStorage]) -> None:
        self.name, self._storages = name, sorted(storages, key=lambda storage: storage.start_ns)
        self.start_s, self.end_s = self._storages[0].start_ns / 1e9, self._storages[-1].end_ns / 1e9

    @property
    def topics(self) -> list[LogTopic]:
        counts: dict[str, int] = {}
        types: dict[str, str] = {}
        for channel in (channel for storage in self._storages for channel in storage.channels.values()):
            counts[channel.topic] = counts.get(channel.topic, 0) + channel.message_count
            if channel.message_count or channel.topic not in types:
                types[channel.topic] = _get_message_type(channel)
        return [
            LogTopic(
                name,
                message_type,
                counts[name],
                has_twist=message_type in map(qualify_type, (*TWIST_TYPES, *ACKERMANN_TYPES, ODOMETRY_TYPE)),
                has_pose=message_type in map(qualify_type, POSE_TYPES),
            )
            for name, message_type in sorted(types.items())
        ]

    def read_messages(self, topics: Collection[str]) -> Iterator[tuple[str, float, Any]]:
        """Yield the topic, log time in s and decoded content of each message on `topics`, in time order."""
        for storage in self._storages:
            decoders = {
                channel_id: (channel.topic, _build_decoder(channel.encoding), _get_message_type(channel))
                for channel_id, channel in storage.channels.items()
                if channel.topic in topics
            }
            if not decoders:
                continue
            with _guard_bag_read(storage.path):
                for channel_id, time_ns, data in storage.read_messages(decoders):
                    topic, decode, message_type = decoders[channel_id]
                    yield topic, time_ns / 1e9, decode(data, message_type)


@contextmanager
def open_bag(*paths: Path) -> Iterator[Bag]:
    """Open the bag in `paths`: one directory, one file, or the files of a split recording."""
    with ExitStack() as stack:
        storages = []
        for file in (file for path in paths for file in _list_files(path) if file.stat().st_size):
            with _guard_bag_read(file):
                storages.append(open_storage(file, stack))
        if not (non_empty := [storage for storage in storages if storage.message_count]):
            raise EidaError(f"{paths[0]}: the bag is empty. Record it again.")
        yield Bag(str(paths[0]), non_empty)


def _list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = list_storage_files(path)
    listed_count = len(
        set(re.findall(rb"""[^\s/'"]+\.(?:db3|mcap)\b""", (path / ROS2_METADATA).read_bytes()))
    )
    if len(files) < listed_count:
        raise EidaError(
            f"{path}: {ROS2_METADATA} lists {listed_count} files, but there are {len(files)}. "
            "Copy the bag again, or give the remaining files by name."
        )
    return files


def _get_message_type(channel: BagChannel) -> str:
    """Return the channel's type. An unsupported serialization is appended, so that no known type matches."""
    if channel.encoding not in (ROS1_ENCODING, CDR_ENCODING):
        return f"{channel.message_type} ({channel.encoding})"
    return _RENAMED_TYPES.get(channel.message_type, channel.message_type)


def convert_scan_message(message: Any, mount: LidarMount) -> Scan:
    # The sign of time_increment does not give the order in which the beams were measured.
    sweep_duration_s = abs(message.time_increment) * max(len(message.ranges) - 1, 0)
    return Scan(
        message.ranges,
        message.angle_min,
        message.angle_increment,
        message.range_min,
        message.range_max,
        mount,
        sweep_duration_s if sweep_duration_s <= _MAX_SWEEP_DURATION_S else 0.0,
    )


def get_stamp_s(message: Any) -> float:
    stamp = message.header.stamp
    return float(stamp.sec + stamp.nanosec / 1e9)


@cache
def _build_decoder(encoding: str) -> Callable[[bytes, str], Any]:
    is_ros1 = encoding == ROS1_ENCODING
    # The messages that are read here are the same in every ROS 2, and the oldest definitions load fastest.
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_DASHING)
    for message_type, definition in _DEFINITIONS.items():
        if qualify_type(message_type) not in store.types:
            store.register(get_types_from_msg(definition, qualify_type(message_type)))

    def decode_cdr(data: bytes, message_type: str) -> Any:
        # rosbag2 can compress each message. Plain CDR starts with a zero byte.
        return store.deserialize_cdr(zstd.decompress(data) if data[:4] == _ZSTD_MAGIC else data, message_type)

    return store.deserialize_ros1 if is_ros1 else decode_cdr


@contextmanager
def _guard_bag_read(path: Path) -> Iterator[None]:
    """Convert a library's exception while reading `path` to an `EidaError`."""
    try:
        yield
    except EidaError, PermissionError:
        raise
    # rosbags and mcap also propagate the exceptions of struct and of three decompressors.
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        cause = str(error).rstrip(".") or type(error).__name__
        raise EidaError(
            f"{path}: truncated, corrupt or not a bag ({cause}). Try `rosbag reindex`, `ros2 bag "
            "reindex` or `mcap recover`, or copy it again."
        ) from error
