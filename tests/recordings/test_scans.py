import numpy as np
import pytest

from eida.geometry import compose_poses, compute_relative_pose, integrate_twist
from eida.recordings.scan_matching import ScanMatcher
from eida.recordings.scans import LidarMount, Scan
from tests.recordings.rooms import CORRIDOR, ROOM, cast_rays


def test_scan_distances_follow_rep_117():
    scan = Scan(np.array([2.0, -np.inf, np.inf, np.nan, 0.0, 0.05, 11.0, -1.0]), 0.0, np.pi / 2, 0.1, 10.0)
    np.testing.assert_array_equal(scan.distances, [2.0, 0.1, np.inf, *[np.nan] * 5])
    np.testing.assert_allclose(scan.compute_points_body(), [[2, 0], [0, 0.1]], atol=1e-12)
    assert len(scan.compute_points_body(too_close=False)) == 1


def test_zero_range_is_invalid_when_range_min_is_zero():
    assert len(Scan(np.zeros(4), 0.0, 1.0, 0.0, 10.0).compute_points_body()) == 0


@pytest.mark.parametrize(
    ("quaternion", "increment", "expected"),
    [
        ((0, 0, 0, 1), np.pi / 2, [(1.2, 0), (0.2, 2)]),
        ((0, 0, 0, 1), -np.pi / 2, [(1.2, 0), (0.2, -2)]),
        ((0, 0, 1, 0), np.pi / 2, [(-0.8, 0), (0.2, -2)]),
        ((1, 0, 0, 0), np.pi / 2, [(1.2, 0), (0.2, -2)]),
        ((0, 1, 0, 0), np.pi / 2, [(-0.8, 0), (0.2, 2)]),
    ],
    ids=["plain", "clockwise", "backwards", "rolled over", "pitched over"],
)
def test_scan_points_follow_beam_angles_and_mount(quaternion, increment, expected):
    scan = Scan(
        np.array([1.0, 2.0]), 0.0, increment, 0.1, 10.0, LidarMount.from_transform((0.2, 0, 0.3), quaternion)
    )
    np.testing.assert_allclose(scan.compute_points_body(), expected, atol=1e-12)


def match_simulated_scans(walls, twist, odometry_gain, mount):
    rng, matcher = np.random.default_rng(0), ScanMatcher()
    pose, odometry = np.zeros(3), np.zeros(3)
    angles = np.linspace(-np.pi, np.pi, 360, endpoint=False)
    errors, constrained = [], []
    for _ in range(60):
        lidar = compose_poses(pose, np.array([mount.x, mount.y, mount.yaw]))
        ranges = cast_rays(walls, lidar[:2], lidar[2] + angles) + rng.normal(0, 0.01, 360)
        ranges[rng.random(360) < 0.1] = 0
        match = matcher.update(Scan(ranges, -np.pi, np.pi / 180, 0.1, 12.0, mount), odometry)
        errors.append(compute_relative_pose(pose, match.pose))
        constrained.append(match.constrained)
        pose = compose_poses(pose, integrate_twist(np.array(twist), 0.1))
        odometry = compose_poses(odometry, integrate_twist(np.array(twist) * odometry_gain, 0.1))
    return np.abs(errors).max(axis=0), np.array(constrained)


def test_scan_matcher_is_accurate_despite_biased_odometry():
    errors, constrained = match_simulated_scans(ROOM, (0.6, 0, 0.5), (1.3, 1, 3), LidarMount(0.2, 0.1, np.pi))
    assert constrained.all()
    assert (errors < (0.03, 0.03, 0.005)).all()


def test_scan_match_is_unconstrained_in_featureless_corridor():
    errors, constrained = match_simulated_scans(CORRIDOR, (0.6, 0, 0), 1.0, LidarMount())
    assert not constrained[1:].any()
    assert (errors < (0.1, 0.03, 0.01)).all()
