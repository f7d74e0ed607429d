"""The tf tree of a bag, with each transform's history interpolated in time."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from eida.geometry import Array
from eida.recordings.bags import Bag, get_stamp_s
from eida.recordings.message_types import TF_TYPE
from eida.recordings.scans import LidarMount
from eida.recordings.streams import TimeSeries
from eida.recordings.time_sync import remove_jitter
from eida.transforms import TransformEdge, TransformTree, build_pose, compute_quaternion_yaw

_BASE_FRAME_NAMES = ("base_link", "base_footprint", "base", "body")


@dataclass(frozen=True)
class _TransformHistory:
    """A frame's pose in its parent over time. `poses` is (message_count, 7): x, y, z and a quaternion."""

    time_s: Array
    poses: Array

    @cached_property
    def is_changed(self) -> Array:
        return np.r_[True, np.diff(self.poses, axis=0).any(axis=1)]

    def interpolate_pose(self, time_s: Array) -> tuple[Array, Rotation]:
        # A localizer repeats its last correction while the drift grows, so interpolate between changes only.
        rows = slice(None) if time_s is self.time_s else self.is_changed
        poses = np.column_stack(
            [np.interp(time_s, self.time_s[rows], column) for column in self.poses[rows].T]
        )
        return poses[:, :3], Rotation.from_quat(poses[:, 3:])


class BagTransformBuffer(TransformTree):
    """The edges of the tree hold each frame's first transform."""

    def __init__(self, bag: Bag) -> None:
        super().__init__()
        rows: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        for _, time_s, message in bag.read_messages(
            [topic.name for topic in bag.topics if topic.has_type(TF_TYPE)]
        ):
            for stamped in message.transforms:
                row = (
                    time_s,
                    get_stamp_s(stamped),
                    *build_pose(stamped.transform.translation, stamped.transform.rotation),
                )
                rows[stamped.child_frame_id.lstrip("/"), stamped.header.frame_id.lstrip("/")].extend(row)
        self._histories: dict[str, _TransformHistory] = {}
        # If a frame was published with several parents, the most frequent one is added last and applies.
        for (child, parent), numbers in sorted(rows.items(), key=lambda item: len(item[1])):
            table = np.array(numbers).reshape(-1, 9)
            table = table[np.isfinite(table).all(axis=1) & table[:, 5:].any(axis=1)]
            if len(table):
                # A quaternion and its negative are one rotation, but do not interpolate as one.
                flips = np.cumsum((table[1:, 5:] * table[:-1, 5:]).sum(axis=1) < 0) % 2
                table[1:, 5:] *= 1 - 2 * flips[:, None]
                self._histories[child] = _TransformHistory(
                    remove_jitter(table[:, 0], table[:, 1]), table[:, 2:]
                )
                self.add_edge(TransformEdge(parent, child, tuple(table[0, 2:]), None))

    def find_base_frame(self, odometry_child: str = "") -> str | None:
        """Return the body frame: the odometry's child frame if tf has it, or else a conventional name."""
        if odometry_child.lstrip("/") in self.frame_names:
            return odometry_child.lstrip("/")
        matches = (
            [name for name in self.frame_names if name.rpartition("/")[2] == base]
            for base in _BASE_FRAME_NAMES
        )
        return next((names[0] for names in matches if len(names) == 1), None)

    def lookup_mount(self, frame: str, base: str) -> LidarMount | None:
        """Return the pose of `frame` in `base`, or None if tf does not connect them."""
        frame, base = frame.lstrip("/"), base.lstrip("/")
        if (ancestor := self.find_common_ancestor(frame, base)) is None:
            return None
        (position, rotation), (base_position, base_rotation) = (
            self._interpolate_chain(name, ancestor, np.zeros(1)) for name in (frame, base)
        )
        return LidarMount.from_transform(
            base_rotation.inv().apply(position - base_position)[0],
            (base_rotation.inv() * rotation).as_quat()[0],
        )

    def compute_trajectory(self, frame: str, ancestor: str) -> TimeSeries:
        """Return the poses of `frame` in `ancestor`, at the times of the transform that changes most often."""
        time_s = max(
            self._get_histories(frame, ancestor), key=lambda history: history.is_changed.sum()
        ).time_s
        position, rotation = self._interpolate_chain(frame, ancestor, time_s)
        values = {
            "x": position[:, 0],
            "y": position[:, 1],
            "yaw": compute_quaternion_yaw(*rotation.as_quat().T),
        }
        return TimeSeries(f"{frame} in the tf frame {ancestor}", time_s, values)

    def _get_histories(self, frame: str, ancestor: str) -> list[_TransformHistory]:
        chain = self.get_ancestors(frame)
        return [self._histories[name] for name in chain[: chain.index(ancestor)]]

    def _interpolate_chain(self, frame: str, ancestor: str, time_s: Array) -> tuple[Array, Rotation]:
        position, rotation = np.zeros((len(time_s), 3)), Rotation.identity(len(time_s))
        for history in self._get_histories(frame, ancestor):
            edge_position, edge_rotation = history.interpolate_pose(time_s)
            position, rotation = edge_position + edge_rotation.apply(position), edge_rotation * rotation
        return position, rotation
