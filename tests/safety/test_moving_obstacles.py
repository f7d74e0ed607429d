"""`SafeController` with navigators that know nothing of tracks, against ground truth."""

import math

import numpy as np
import pytest

from eida.deployment.safe_controller import LaserScan, SafeController
from eida.recordings.scans import Scan
from eida.ros.lidar import LidarState
from eida.safety.collision_monitor import CollisionMonitor, SafetyState
from eida.safety.response_bounds import TYPICAL_RESPONSE
from eida.safety.stopping_predictor import StoppingPredictor
from eida.worlds.collision import build_collision_shape, compute_disc_clearance
from tests.safety.simulation import Response, ResponseRobot
from tests.tracking.scenes import build_legs, cast_discs

RESPONSE = Response(gains=(1.15, 1.0, 1.2), delay_s=0.08, lag_s=0.15, acceleration=3.0)


class ConstantNavigator:
    period_s = 0.1

    def __init__(self, speed):
        self._speed = speed

    def reset(self):
        pass

    def command(self, scan, odometry_pose, twist_body, goal):
        return np.array([self._speed, 0.0, np.clip(-2 * odometry_pose[2], -1, 1)])


def drive_along_x(platform, speed, get_discs, duration_s):
    """Return rows of `time_s, x, y, yaw, vx`, among the discs `get_discs(time_s)` and an empty background."""
    robot, lidar, rows = ResponseRobot(RESPONSE), platform.lidar, []
    readings, rng = robot.reset(np.zeros((1, 3)), 0), np.random.default_rng(0)
    controller = SafeController(
        ConstantNavigator(speed),
        platform,
        speed_limit=2.0,
        calibration=TYPICAL_RESPONSE,
        clock=lambda: 100 + robot.time_s,
        preflight=False,
    )
    controller.set_path([(0, 0), (50, 0)])
    while robot.time_s < duration_s:
        pose, twist = readings.best_pose[0], readings.twist_body[0]
        ranges = cast_discs(lidar, pose, get_discs(robot.time_s)) + rng.normal(0, 0.003, lidar.beams)
        spacing = (lidar.angle_max - lidar.angle_min) / (lidar.beams - 1)
        controller.add_odometry(100 + robot.time_s, pose, twist)
        controller.add_scan(LaserScan(100 + robot.time_s, ranges, lidar.angle_min, spacing, 0.1, 30.0))
        rows.append((robot.time_s, *pose, twist[0]))
        readings = robot.step(controller.compute_command().twist[None], 0.1)
    return np.array(rows)


def compute_clearances(platform, rows, get_disc):
    shape = build_collision_shape(platform.footprint)
    return np.array([compute_disc_clearance(shape, row[1:4], *get_disc(row[0])) for row in rows])


@pytest.mark.parametrize("velocity", [(0.0, 1.8), (-1.0, 1.2), (0.6, -0.8), (-1.5, 0.0), (0.5, 0.0)])
def test_robot_does_not_hit_a_disc_on_a_collision_course(jackal, velocity):
    def get_disc(time_s):
        return (*(np.array([5.5, 0.1]) + (time_s - 3) * np.array(velocity)), 0.4)

    rows = drive_along_x(jackal, 1.8, lambda time_s: [get_disc(time_s)], 6.0)
    unprotected = np.column_stack([rows[:, 0], 2.07 * (rows[:, 0] - 0.45), np.zeros((len(rows), 2))])
    assert compute_clearances(jackal, unprotected, get_disc).min() < 0
    assert compute_clearances(jackal, rows, get_disc).min() > 0
    assert rows[-1, 1] > 5


def test_robot_passes_a_standing_person_slowly_and_then_speeds_up(jackal):
    rows = drive_along_x(jackal, 1.0, lambda _: build_legs(3.0, 0.62, 0.7), 12.0)
    is_near = compute_clearances(jackal, rows, lambda _: (3.0, 0.62, 0.25)) < 0.3
    assert is_near.any() and rows[is_near, 4].max() < 0.25
    assert rows[-1, 1] > 4.5 and rows[-1, 4] > 1.0


def test_robot_keeps_its_speed_past_a_distant_standing_person(jackal):
    rows = drive_along_x(jackal, 1.0, lambda _: build_legs(3.0, 1.1, 0.7), 4.0)
    assert rows[15:, 4].min() > 1.1


def track_scans(platform, get_discs, scan_count):
    """Return the lidar's state and pose after driving along x at 0.5 m/s against an empty background."""
    lidar, lidar_state = platform.lidar, None
    for step in range(scan_count):
        pose = np.array([0.05 * step, 0, 0])
        ranges = cast_discs(lidar.model_copy(update={"x": 0.0}), pose, get_discs(0.1 * step))
        spacing = (lidar.angle_max - lidar.angle_min) / (lidar.beams - 1)
        # The beams run clockwise, as those of some drivers do.
        scan = Scan(ranges[::-1], lidar.angle_max, -spacing, 0.1, 30.0)
        lidar_state = lidar_state or LidarState(platform, [scan])
        lidar_state.update(scan, np.tile(pose, (3, 1)), 0.1 * step)
    return lidar_state, pose


@pytest.mark.parametrize("distance_m", [3.5, 14.0])
def test_walking_person_leaves_no_trail_but_a_dark_box_is_remembered(jackal, distance_m):
    def get_discs(time_s):
        legs = build_legs(distance_m, 1.2 * time_s - 2.5, math.pi / 2, 0.2 * math.sin(6 * time_s))
        return [*legs, *([(4.2, 0.5, 0.2)] if time_s < 1 else [])]

    lidar_state, _ = track_scans(jackal, get_discs, 41)
    points = lidar_state.get_obstacle_points(np.zeros(3))
    is_on_box = np.hypot(*(points - (4.2, 0.5)).T) < 0.25
    is_on_person = np.hypot(*(points - (distance_m, 2.3)).T) < 0.45
    assert is_on_box.sum() > 10 and is_on_person.any() and (is_on_box | is_on_person).all()


def test_moving_obstacle_that_stops_returning_is_remembered(jackal):
    lidar_state, _ = track_scans(jackal, lambda time_s: [(4, time_s - 1, 0.3)] if time_s < 1.05 else [], 30)
    points = lidar_state.get_obstacle_points(np.zeros(3))
    assert len(points) > 10 and np.hypot(*(points - (4, 0)).T).max() < 0.35
    assert not lidar_state.find_tracked_points().any()


def limit_among_tracks(platform, speed, command, tracks):
    predictor, monitor = StoppingPredictor(platform, TYPICAL_RESPONSE), CollisionMonitor(platform, 0.03)
    predictor.set_twist(0.0, np.array([speed, 0, 0]))
    monitor.update(
        SafetyState(
            np.zeros(3),
            np.empty((0, 2)),
            lambda commands: predictor.predict_travel(0.0, commands),
            tracks=np.array(tracks, float),
            motion=predictor.estimate_motion(0.0),
        )
    )
    return monitor.limit_command(np.array(command, float))[0].tolist()


def test_command_that_outruns_a_crossing_disc_is_not_slowed(jackal):
    # Braking would end in the disc's path.
    assert limit_among_tracks(jackal, 2.0, (2, 0, 0), [(1.2, -2.9, 0, 1.8, 0.5)]) == [2, 0, 0]


def test_robot_may_enter_space_that_a_disc_is_leaving(jackal):
    assert limit_among_tracks(jackal, 1.0, (1.5, 0, 0), [(1.3, 0, 0, 1.8, 0.5)]) == [1.5, 0, 0]
    assert limit_among_tracks(jackal, 1.0, (1.5, 0, 0), [(1.3, 0, 0, 0, 0.5)])[0] < 1


def test_robot_slows_toward_a_walking_person_but_not_away_from_one(jackal):
    assert limit_among_tracks(jackal, 1.0, (1.2, 0, 0), [(0.3, 0.9, -1, 0, 0.25)])[0] < 0.9
    assert limit_among_tracks(jackal, 1.0, (1.2, 0, 0), [(-0.3, 0.9, -1, 0, 0.25)]) == [1.2, 0, 0]


def test_zero_command_is_never_replaced(jackal):
    assert limit_among_tracks(jackal, 0.0, (0, 0, 0), [(1.0, 0, -1, 0, 0.5)]) == [0, 0, 0]
