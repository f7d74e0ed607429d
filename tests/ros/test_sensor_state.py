import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from eida.errors import EidaError
from eida.geometry import compose_poses, integrate_twist
from eida.recordings.scans import LidarMount, Scan
from eida.robots.interface import Interface
from eida.ros.lidar import LidarState
from eida.ros.sensor_state import SensorState
from eida.ros.step_result import StepResult
from eida.safety.collision_monitor import CollisionMonitor
from eida.transforms import TransformEdge, TransformTree, compose_path, compute_rotation_matrix
from tests.recordings.rooms import ROOM, cast_rays
from tests.ros.fake_client import FakeRosClient

POSE = np.array([1.0, -0.5, 0.7])


def build_scan(pose, beams=720, first=-math.pi, span=math.tau, mount=None):
    mount, spacing = mount or LidarMount(), span / beams
    origin = compose_poses(pose, np.array([mount.x, mount.y, mount.yaw]))
    angles = (first + spacing * np.arange(beams)) * (-1 if mount.upside_down else 1)
    return Scan(cast_rays(ROOM, origin[:2], origin[2] + angles), first, spacing, 0.1, 30.0, mount)


def compute_platform_ranges(platform, pose):
    origin = compose_poses(pose, np.array([platform.lidar.x, 0, 0]))
    return cast_rays(ROOM, origin[:2], pose[2] + platform.lidar.angles_body)


@pytest.mark.parametrize(
    "lidar",
    [
        {"beams": 360},
        {"beams": 2000, "first": 0.0, "mount": LidarMount(-0.1, 0.05, math.pi)},
        {"beams": 1081, "first": 2.4, "span": -4.8},
        {"beams": 1081, "first": -2.0, "span": 5.0, "mount": LidarMount(0.1, 0, 0.5, upside_down=True)},
    ],
)
def test_beams_are_placed_by_angle_and_mount_and_moved_with_the_robot(jackal, lidar):
    scan, later = build_scan(POSE, **lidar), compose_poses(POSE, np.array([0.05, 0, 0.02]))
    lidar_state = LidarState(jackal, [scan])
    lidar_state.check_sectors(54)
    lidar_state.update(scan, np.tile(POSE, (3, 1)))
    errors = np.abs(lidar_state.compute_beam_ranges(later) - compute_platform_ranges(jackal, later))
    assert np.mean(errors < 0.1) > 0.97 and np.nanmedian(errors) < 0.02


def test_invalid_range_is_no_obstacle_and_negative_infinity_is_one(jackal):
    scan = build_scan(POSE)
    lidar_state = LidarState(jackal, [scan])
    ranges = scan.ranges.copy()
    ranges[300:350] = np.repeat([0, np.nan, 0.05, 99, np.inf], 10)
    lidar_state.update(replace(scan, ranges=ranges), np.tile(POSE, (3, 1)))
    assert (
        np.nanmin(lidar_state.compute_beam_ranges(POSE)) > 3
        and np.hypot(*lidar_state.get_obstacle_points(POSE).T).min() > 3
    )
    ranges[400] = -np.inf
    lidar_state.update(replace(scan, ranges=ranges), np.tile(POSE, (3, 1)))
    assert np.hypot(*lidar_state.get_obstacle_points(POSE).T).min() == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("lidar", "sector_text"), [({"first": -math.pi / 2, "span": math.pi}, "90° to 135°"), ({"beams": 36}, "")]
)
def test_sector_without_beams_is_rejected(jackal, lidar, sector_text):
    with pytest.raises(EidaError, match=f"needs to see from {sector_text}"):
        LidarState(jackal, [build_scan(POSE, **lidar)]).check_sectors(54)


def test_self_occlusion_is_no_obstacle_and_is_rejected_if_wide(jackal):
    scan = build_scan(POSE)
    scan.ranges[500:510] = 0.15
    lidar_state = LidarState(jackal, [scan])
    lidar_state.check_sectors(54)
    lidar_state.update(scan, np.tile(POSE, (3, 1)))
    assert np.hypot(*lidar_state.get_obstacle_points(POSE).T).min() > 3
    covered = build_scan(POSE)
    covered.ranges[300:420] = 0.15
    with pytest.raises(EidaError, match="sees the robot itself"):
        LidarState(jackal, [covered]).check_sectors(54)
    with pytest.raises(EidaError, match="something ahead"):
        LidarState(jackal, [covered]).check_front_occlusion()


def test_obstacle_inside_long_minimum_range_blocks_motion_toward_it(jackal):
    scan = replace(build_scan(POSE), range_min=0.6)
    sensor_state, ranges, monitor = (
        SensorState(jackal, [scan]),
        scan.ranges.copy(),
        CollisionMonitor(jackal, 0.03),
    )
    ranges[350:370] = -np.inf
    odometry = np.array([[0, *POSE, 0, 0, 0]])
    sensor_state.update(
        StepResult(0.0, 0.0, 0.0, odometry, np.empty((0, 4)), (0.0, replace(scan, ranges=ranges))),
        np.zeros(3),
    )
    monitor.update(sensor_state.get_safety_state())
    ahead = np.array([0.2, 0, 0])
    assert not monitor.limit_command(ahead)[0].any()
    assert monitor.find_hazard(-ahead) is None


def test_obstacle_outside_field_of_view_is_remembered(jackal):
    def build_270_degree_scan(pose):
        return build_scan(pose, first=-2.36, span=4.72)

    facing, away = np.array([7.4, 0, 0]), np.array([7.4, 0, math.pi])
    lidar_state = LidarState(jackal, [build_270_degree_scan(facing)])
    lidar_state.update(build_270_degree_scan(facing), np.tile(facing, (3, 1)))
    lidar_state.update(build_270_degree_scan(away), np.tile(away, (3, 1)))
    assert np.linalg.norm(lidar_state.get_obstacle_points(away) - (-0.6, 0), axis=1).min() < 0.03


def run_sensor_state(jackal, filter_row, steps=30, command=(0.5, 0, 0.6)):
    client = FakeRosClient(jackal, Interface(gain_x=0.6, gain_yaw=1.5, lag_s=0.1))
    client.odometry_filter, sensor_state, command = filter_row, SensorState(jackal, []), np.array(command)
    for _ in range(steps):
        sensor_state.update(client.step(command, 0.1), command)
    return sensor_state


def rotate_twist_to_world(row, command):
    return np.r_[row[:4], compose_poses(np.array([0, 0, row[3]]), row[4:])[:2], row[6]]


@pytest.mark.parametrize(
    ("filter_row", "note"),
    [
        (lambda row, command: row, None),
        (rotate_twist_to_world, "world frame"),
        (lambda row, command: np.r_[row[:4], command.astype(np.float32)], "vx, wz only echoes"),
        (lambda row, command: row - np.eye(7)[6] * 314 * (row[0] > 2.95), "1 yaw-rate spikes"),
    ],
)
def test_odometry_filter_recovers_body_twist_from_faulty_odometry(jackal, filter_row, note):
    sensor_state = run_sensor_state(jackal, filter_row)
    assert sensor_state.twist_body == pytest.approx([0.3, 0, 0.9], abs=0.01) and not sensor_state.stop_reason
    assert [note in text for text in sensor_state.odometry_filter.notes] == ([True] if note else [])
    assert not sensor_state.odometry_filter.is_open_loop


def test_jumping_or_constant_pose_is_a_fatal_stop_reason(jackal):
    assert (
        run_sensor_state(jackal, lambda row, _: row + np.eye(7)[1] * (row[0] > 2.95)).stop_reason.kind
        == "jump"
    )
    assert run_sensor_state(jackal, lambda row, _: row * [1, 0, 0, 0, 1, 1, 1]).stop_reason.kind == "broken"


def test_slow_odometry_is_extrapolated_to_step_time(jackal):
    client, sensor_state, command = (
        FakeRosClient(jackal, Interface(), odometry_hz=5),
        SensorState(jackal, []),
        np.array([1, 0, 0.5]),
    )
    for _ in range(7):
        sensor_state.update(client.step(command, 0.05), command)
    assert sensor_state.pose == pytest.approx(integrate_twist(command, 0.35), abs=1e-6)


def test_tf_agrees_with_scipy_across_a_fork_and_the_odometrys_own_edge():
    rng, frames, matrices = np.random.default_rng(0), TransformTree(), {"map": np.eye(4)}
    for parent, child in (("map", "dock"), ("map", "odom"), ("odom", "base"), ("base", "laser")):
        rotation, translation = Rotation.from_rotvec(rng.normal(size=3)), rng.normal(size=3)
        edge = TransformEdge(parent, child, (*translation, *rotation.as_quat()), None)
        frames.add_edge(edge) if child != "base" else setattr(frames, "odometry", edge)
        matrices[child] = matrices[parent] @ np.block(
            [[rotation.as_matrix(), translation[:, None]], [np.eye(4)[3:]]]
        )
    pose, expected = (
        compose_path(frames.find_path("laser", "dock")),
        np.linalg.inv(matrices["laser"]) @ matrices["dock"],
    )
    assert np.column_stack([compute_rotation_matrix(pose), pose[:3]]) == pytest.approx(expected[:3])
    assert frames.find_path("laser", "moon") is None
