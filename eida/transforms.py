"""3D transforms and the tf tree, shared by the bag reader and the ROS node, which may run on Python 3.8.

A transform is a sequence `(x, y, z, qx, qy, qz, qw)`. Its quaternion need not be normalised.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

Pose = Any
IDENTITY_POSE = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
# An object tracker may publish a new frame for every detection.
MAX_DYNAMIC_FRAMES = 2000


def build_pose(position: Any, orientation: Any) -> Pose:
    """Return the transform given by a message's point and quaternion."""
    return (position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w)


def compute_quaternion_yaw(x: Any, y: Any, z: Any, w: Any) -> Any:
    """Return the heading of the rotated x axis in rad, for scalar or array components.

    In arrays, the all-zero quaternion of an unset message gives NaN.
    """
    sin, cos = 2 * (w * z + x * y), w * w + x * x - y * y - z * z
    if isinstance(sin, (int, float, np.number)):
        return math.atan2(sin, cos)
    return np.where((sin == 0) & (cos == 0), np.nan, np.arctan2(sin, cos))


def compute_yaw(pose: Pose) -> float:
    return float(compute_quaternion_yaw(*pose[3:]))


def project_to_plane(pose: Pose) -> tuple[float, float, float]:
    """Return the planar pose `(x, y, yaw)`."""
    return pose[0], pose[1], compute_yaw(pose)


def compute_rotation_matrix(pose: Pose) -> Any:
    """Return the rotation matrix of `pose`, (3, 3)."""
    x, y, z, w = pose[3:]
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * (w * skew + skew @ skew) / (x * x + y * y + z * z + w * w or 1.0)


def compose_transforms(first: Pose, second: Pose) -> Pose:
    """Return `first * second`, where `second` is expressed in the frame of `first`."""
    (ax, ay, az, aw), (bx, by, bz, bw) = first[3:], second[3:]
    return (
        *(first[:3] + compute_rotation_matrix(first) @ second[:3]).tolist(),
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def invert_transform(pose: Pose) -> Pose:
    return (*(-compute_rotation_matrix(pose).T @ pose[:3]).tolist(), -pose[3], -pose[4], -pose[5], pose[6])


class TransformEdge(NamedTuple):
    """The pose of `child` in `parent`. `received_s` is the receive time, or None for a static transform."""

    parent: str
    child: str
    pose: Pose
    received_s: float | None


class TransformTree:
    """The tf tree, with one transform per child frame.

    Attributes:
        odometry: The odometry message's own transform. It connects frames that tf leaves unconnected.
    """

    def __init__(self) -> None:
        self._edges: dict[str, TransformEdge] = {}
        self._dynamic_children: dict[str, None] = {}  # Least recently updated first.
        self.odometry: TransformEdge | None = None

    def add_edge(self, edge: TransformEdge) -> None:
        """Store `edge`. Beyond `MAX_DYNAMIC_FRAMES`, evict the least recently updated dynamic frame."""
        self._edges[edge.child] = edge
        self._dynamic_children.pop(edge.child, None)
        if edge.received_s is not None:
            self._dynamic_children[edge.child] = None
        if len(self._dynamic_children) > MAX_DYNAMIC_FRAMES:
            oldest = next(iter(self._dynamic_children))
            del self._dynamic_children[oldest], self._edges[oldest]

    @property
    def frame_names(self) -> list[str]:
        edges = [*self._edges.values(), *([self.odometry] if self.odometry else [])]
        return sorted({name for edge in edges for name in edge[:2]})

    def get_ancestors(self, frame: str) -> list[str]:
        """Return `frame`, its parent, and so on up to the root."""
        chain = [frame]
        while chain[-1] in self._edges and self._edges[chain[-1]].parent not in chain:
            chain.append(self._edges[chain[-1]].parent)
        return chain

    def find_common_ancestor(self, first: str, second: str) -> str | None:
        """Return the lowest common ancestor of two frames, or None if they are in different trees."""
        second_chain = self.get_ancestors(second)
        return next((frame for frame in self.get_ancestors(first) if frame in second_chain), None)

    def find_path(self, source: str, target: str) -> list[TransformEdge] | None:
        """Return the edges from `source` to `target`, each directed toward `target`; None if unconnected."""
        path = self._find_tree_path(source, target)
        if path is None and self.odometry:
            for edge in (self.odometry, _invert_edge(self.odometry)):
                before = self._find_tree_path(source, edge.parent)
                after = self._find_tree_path(edge.child, target)
                if before is not None and after is not None:
                    return [*before, edge, *after]
        return path

    def _find_tree_path(self, source: str, target: str) -> list[TransformEdge] | None:
        common = self.find_common_ancestor(source, target)
        if common is None:
            return None
        source_chain, target_chain = self.get_ancestors(source), self.get_ancestors(target)
        upward = [_invert_edge(self._edges[frame]) for frame in source_chain[: source_chain.index(common)]]
        return upward + [self._edges[frame] for frame in target_chain[: target_chain.index(common)][::-1]]


def compose_path(path: list[TransformEdge]) -> Pose:
    """Return the pose of the last frame of `path` in its first frame."""
    pose = IDENTITY_POSE
    for edge in path:
        pose = compose_transforms(pose, edge.pose)
    return pose


def get_oldest_update_s(path: list[TransformEdge]) -> float:
    """Return the earliest receive time on `path`, or infinity if all its edges are static."""
    return min((edge.received_s for edge in path if edge.received_s is not None), default=math.inf)


def _invert_edge(edge: TransformEdge) -> TransformEdge:
    return TransformEdge(edge.child, edge.parent, invert_transform(edge.pose), edge.received_s)
