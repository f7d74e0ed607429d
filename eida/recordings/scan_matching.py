"""A reference pose from a lidar alone: point-to-line ICP against key scans."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from eida.geometry import Array, compose_poses, compute_relative_pose
from eida.recordings.scans import Scan

_CELL_SIZE_M = 0.04
_NEIGHBOUR_COUNT = 9
_MIN_POINTS = 25
# A neighbourhood is a line segment if its spread across the line is below this fraction of that along it.
_MAX_SPREAD_RATIO = 0.25
# The maximum correspondence distance shrinks from the first value to the last.
_FIRST_GATE_M, _LAST_GATE_M = 1.0, 0.25
_MAX_ITERATIONS = 25
_INLIER_DISTANCE_M = 0.05
_MIN_OVERLAP, _KEY_OVERLAP = 0.35, 0.7
_KEY_DISTANCE_M, _KEY_TURN_RAD = 0.7, 0.6
# A direction is constrained if its eigenvalue of the normalised Hessian exceeds this.
_MIN_EIGENVALUE = 0.02


@dataclass(frozen=True)
class ScanMatch:
    """The pose at which a scan was taken.

    Attributes:
        pose: The body's `(x, y, yaw)` in the frame of its pose at the first scan.
        constrained: Whether the scans alone determine the step to this pose. In a featureless corridor, a round
            room or open space they do not; the step then comes from the odometry, and is not a measurement.
    """

    pose: Array
    constrained: bool


@dataclass(frozen=True)
class _Surface:
    """A scan as line segments in its body frame: `points` and unit `normals`, both (point_count, 2)."""

    points: Array
    normals: Array
    tree: KDTree


@dataclass(frozen=True)
class _Alignment:
    pose: Array
    overlap: float
    constrained: bool


class ScanMatcher:
    """Tracks a robot through consecutive scans. Matching against key scans avoids drift at standstill."""

    def __init__(self) -> None:
        self._pose, self._step = np.zeros(3), np.zeros(3)
        self._odometry: Array | None = None
        self._key: _Surface | None = None
        self._key_pose = np.zeros(3)
        self._has_started = False

    def update(self, scan: Scan, odometry_pose: Array | None = None) -> ScanMatch:
        """Match the next scan. `odometry_pose`, taken at the same time, is used only as the initial guess."""
        steps = [self._step]
        if odometry_pose is not None and self._odometry is not None:
            steps.insert(0, compute_relative_pose(self._odometry, np.asarray(odometry_pose)))
        self._odometry = None if odometry_pose is None else np.array(odometry_pose, float)
        points = _downsample_points(scan.compute_points_body(too_close=False))
        alignment = self._find_best_alignment(points, steps)
        pose = (
            compose_poses(self._key_pose, alignment.pose)
            if alignment
            else compose_poses(self._pose, steps[0])
        )
        self._pose, self._step = pose, compute_relative_pose(self._pose, pose)
        if (not alignment or _needs_new_key_scan(alignment)) and (surface := _build_surface(points)):
            self._key, self._key_pose = surface, pose
        constrained = alignment.constrained if alignment else not self._has_started and self._key is not None
        self._has_started = True
        return ScanMatch(pose, constrained)

    def _find_best_alignment(self, points: Array, steps: list[Array]) -> _Alignment | None:
        if self._key is None or len(points) < _MIN_POINTS:
            return None
        alignments = []
        for step in steps:
            alignments.append(
                _align_points(
                    points, self._key, compute_relative_pose(self._key_pose, compose_poses(self._pose, step))
                )
            )
            if alignments[-1].overlap > _KEY_OVERLAP:
                break
        best = max(alignments, key=lambda alignment: alignment.overlap)
        return best if best.overlap >= _MIN_OVERLAP else None


def _needs_new_key_scan(alignment: _Alignment) -> bool:
    x, y, yaw = alignment.pose
    return bool(
        np.hypot(x, y) > _KEY_DISTANCE_M or abs(yaw) > _KEY_TURN_RAD or alignment.overlap < _KEY_OVERLAP
    )


def _downsample_points(points: Array) -> Array:
    """Return the mean point of each grid cell, so that dense nearby points do not dominate the fit."""
    cells = np.floor(points / _CELL_SIZE_M)
    _, cell, counts = np.unique(cells[:, 0] + 1j * cells[:, 1], return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(cell, column) for column in points.T]) / counts[:, None]


def _build_surface(points: Array) -> _Surface | None:
    if len(points) < _MIN_POINTS:
        return None
    distances, neighbours = KDTree(points).query(points, k=_NEIGHBOUR_COUNT)
    # Beams diverge with range, so the neighbourhood radius grows with it.
    is_near = distances < 0.2 + 0.08 * np.hypot(*points.T)[:, None]
    counts = is_near.sum(axis=1)
    centres = (points[neighbours] * is_near[..., None]).sum(axis=1) / counts[:, None]
    offsets = (points[neighbours] - centres[:, None]) * is_near[..., None]
    spreads, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    is_linear = (counts >= 3) & (spreads[:, 0] <= _MAX_SPREAD_RATIO**2 * spreads[:, 1])
    # Corners and thin posts stay in the tree with a zero normal, so their matches are discarded.
    return _Surface(points, axes[..., 0] * is_linear[:, None], KDTree(points))


def _align_points(points: Array, key: _Surface, pose: Array) -> _Alignment:
    """Minimise point-to-line distances by Gauss-Newton. Unconstrained directions keep the initial `pose`."""
    gate_m, overlap, constrained = _FIRST_GATE_M, 0.0, False
    for _ in range(_MAX_ITERATIONS):
        cos, sin = np.cos(pose[2]), np.sin(pose[2])
        rotated = points @ np.array([[cos, sin], [-sin, cos]])
        distances, match_indices = key.tree.query(rotated + pose[:2])
        normals = key.normals[match_indices]
        residuals = ((rotated + pose[:2] - key.points[match_indices]) * normals).sum(axis=1)
        is_near = distances < gate_m
        is_paired = is_near & normals.any(axis=1)
        if is_paired.sum() < _MIN_POINTS:
            return _Alignment(pose, 0.0, False)
        overlap = float(np.mean(is_near & (np.abs(residuals) < _INLIER_DISTANCE_M)))
        rotated, normals, residuals = rotated[is_paired], normals[is_paired], residuals[is_paired]
        # The Cauchy scale starts wide, so that walls that already fit do not suppress those that show the error.
        scale_m = max(3 * np.median(np.abs(residuals)), 0.1 * gate_m)
        weights = 1 / (1 + (residuals / scale_m) ** 2)
        lever_m = np.sqrt(np.mean(rotated**2) * 2)
        jacobian = np.column_stack(
            [normals, (rotated[:, 0] * normals[:, 1] - rotated[:, 1] * normals[:, 0]) / lever_m]
        )
        eigenvalues, eigenvectors = np.linalg.eigh((jacobian.T * weights) @ jacobian / weights.sum())
        is_observable = eigenvalues > _MIN_EIGENVALUE
        gradient = eigenvectors[:, is_observable].T @ (jacobian.T @ (weights * residuals)) / weights.sum()
        step = -eigenvectors[:, is_observable] @ (gradient / eigenvalues[is_observable])
        pose, constrained = pose + step / (1, 1, lever_m), bool(is_observable.all())
        if gate_m == _LAST_GATE_M and np.abs(step).max() < 2e-4:
            break
        if np.abs(step).max() < 0.05 * gate_m:
            gate_m = max(gate_m / 2, _LAST_GATE_M)
    return _Alignment(pose, overlap, constrained)
