import math
from dataclasses import replace

import numpy as np
import pytest

from eida.geometry import compute_relative_pose
from eida.recordings.scans import Scan
from eida.ros.lidar import LidarState
from eida.safety.observed_space import is_observed
from tests.recordings.rooms import ROOM, cast_rays

ANGLES = -math.pi + math.tau / 720 * np.arange(720)
ORIGIN = np.zeros(3)


def build_scan(discs=(), radius=0.1, background=math.inf, pose=ORIGIN):
    """A 360° scan of discs, by the closed form of a ray's intersection with a circle."""
    ranges = np.full(len(ANGLES), np.inf)
    for disc in discs:
        x, y, _ = compute_relative_pose(pose, np.append(disc, 0))
        along = x * np.cos(ANGLES) + y * np.sin(ANGLES)
        half_chord_squared = radius**2 - (x**2 + y**2 - along**2)
        is_hit = (half_chord_squared >= 0) & (along > 0)
        ranges[is_hit] = np.minimum(ranges[is_hit], along[is_hit] - np.sqrt(half_chord_squared[is_hit]))
    return Scan(np.where(np.isinf(ranges), background, ranges), ANGLES[0], math.tau / 720, 0.05, 30.0)


def add_scans(lidar_state, scan, count=1, pose=ORIGIN):
    for _ in range(count):
        lidar_state.update(scan, np.tile(pose, (3, 1)))


def count_points_near(lidar_state, position, distance_m=0.2):
    return np.count_nonzero(np.hypot(*(lidar_state.get_obstacle_points(ORIGIN) - position).T) < distance_m)


@pytest.fixture
def lidar_state(jackal):
    return LidarState(jackal, [build_scan()])


@pytest.mark.parametrize("background", [math.inf, math.nan, 0.0, 99.0])
def test_no_return_never_erases_an_obstacle(lidar_state, background):
    add_scans(lidar_state, build_scan([(1, 0)], background=background))
    add_scans(lidar_state, build_scan(background=background), 300)
    assert count_points_near(lidar_state, (1, 0)) > 5


def test_return_from_behind_an_obstacle_erases_it(lidar_state):
    add_scans(lidar_state, build_scan([(1, 0)], background=5.0))
    add_scans(lidar_state, build_scan(background=5.0))
    assert count_points_near(lidar_state, (1, 0)) == 0


def test_person_who_walks_round_a_waiting_robot_leaves_no_trail(lidar_state):
    add_scans(lidar_state, build_scan([(3, 3)]), 15)
    for angle in np.linspace(1.5, math.tau, 40):
        add_scans(lidar_state, build_scan([(3, 3), (math.cos(angle), math.sin(angle))]))
    add_scans(lidar_state, build_scan(), 10)
    assert count_points_near(lidar_state, (0, 0), 2.0) == 0 and count_points_near(lidar_state, (3, 3)) > 0


def test_odometry_drift_leaves_no_copy_of_a_post_against_an_empty_background(lidar_state):
    for x in np.linspace(0, 1.5, 16):
        add_scans(
            lidar_state, build_scan([(3, 0.5)], pose=np.array([x, 0, 0])), pose=np.array([x, 0.15 * x, 0])
        )
    post = np.array([3, 0.5 + 0.15 * 1.5])
    assert np.hypot(*(lidar_state.get_obstacle_points(ORIGIN) - post).T).max() < 0.1 + 0.04


def test_sweep_is_placed_by_each_beams_own_time(jackal):
    poses = np.array([(1.0, -0.5, 0.7)]) + np.outer((-0.5, 0, 0.5), (0.2, 0, 0.3))
    beam_poses = np.linspace(poses[0], poses[2], len(ANGLES))
    ranges = np.array(
        [
            cast_rays(ROOM, pose[:2], pose[2] + angle[None])[0]
            for pose, angle in zip(beam_poses, ANGLES, strict=True)
        ]
    )
    directions = np.column_stack([trig(beam_poses[:, 2] + ANGLES) for trig in (np.cos, np.sin)])
    scan = replace(build_scan(), ranges=ranges, sweep_duration_s=0.2)
    lidar_state = LidarState(jackal, [scan])
    lidar_state.update(scan, poses)
    assert lidar_state.get_obstacle_points(ORIGIN) == pytest.approx(
        beam_poses[:, :2] + ranges[:, None] * directions, abs=1e-6
    )


def test_one_short_sweep_passes_the_sector_check(jackal):
    full = build_scan(background=3.0)
    LidarState(jackal, [full, full, replace(full, ranges=full.ranges[:400])]).check_sectors(54)


def test_space_behind_a_270_degree_lidar_is_observed_only_once_the_robot_has_left_it(jackal):
    scan = replace(build_scan(), ranges=np.full(540, math.inf), angle_min=-0.75 * math.pi)
    lidar_state = LidarState(jackal, [scan])
    add_scans(lidar_state, scan)
    assert is_observed(lidar_state.observed_space.area, 5.0, 1.0) and not is_observed(
        lidar_state.observed_space.area, -0.3, 0.0
    )
    for x in np.linspace(0, 2, 21):
        add_scans(lidar_state, scan, pose=np.array([x, 0, 0]))
    assert is_observed(lidar_state.observed_space.area, 1.0, 0.2) and not is_observed(
        lidar_state.observed_space.area, -0.3, 0.0
    )


def test_nan_is_not_free_space_once_the_driver_has_reported_infinity(lidar_state):
    scan = build_scan()
    scan.ranges[300:420] = np.nan
    add_scans(lidar_state, scan)
    assert not is_observed(lidar_state.observed_space.area, 2.0, 0.0) and is_observed(
        lidar_state.observed_space.area, 0.0, 2.0
    )
