import math

import numpy as np
import pytest

from benchmarks._tracking_scenes import ScriptedScene
from benchmarks.tracking import SENSORS, convert_tracks_to_world
from eida.errors import EidaError
from eida.tracking.sweep import estimate_range_noise
from eida.tracking.tracker import ObstacleTracker
from eida.tracking.tracks import PERSON_RADIUS_M
from tests.tracking.scenes import build_legs, cast_discs

ORIGIN = np.zeros(3)


def track_discs(platform, get_discs, duration_s, get_pose=lambda _: ORIGIN):
    tracker, rng = ObstacleTracker(platform), np.random.default_rng(0)
    for time_s in np.arange(0, duration_s + 0.05, 0.1):
        ranges = cast_discs(platform.lidar, get_pose(time_s), get_discs(time_s))
        tracker.add_scan(time_s, ranges + rng.normal(0, 0.003, len(ranges)), get_pose(time_s))
    return tracker


@pytest.mark.parametrize("velocity", [(0, 2.3), (-1.5, 0.5), (1.0, 0)])
@pytest.mark.parametrize("radius", [0.15, 0.6])
def test_disc_is_measured_within_three_tenths_of_a_second(jackal, velocity, radius):
    def get_disc(time_s):
        return (5 + velocity[0] * time_s, 1 + velocity[1] * time_s, radius)

    tracker = track_discs(jackal, get_disc, 0.3, lambda time_s: np.array([2 * time_s, 0, 1.4 * time_s]))
    ((x, y, vx, vy, measured_radius),) = tracker.predict_tracks(0.4)
    assert (x, y, measured_radius) == pytest.approx(get_disc(0.4), abs=0.04)
    assert (vx, vy) == pytest.approx(velocity, abs=0.15)


def test_swinging_legs_are_one_person_who_stands_after_stopping(jackal):
    def get_legs(time_s):
        walked_s = min(time_s, 1.65)
        return build_legs(3, walked_s - 1, math.pi / 2, 0.17 * math.sin(math.tau * walked_s / 1.1))

    (walking,) = track_discs(jackal, get_legs, 1.4).predict_tracks(1.4)
    assert walking == pytest.approx((3, 0.4, 0, 1, PERSON_RADIUS_M), abs=0.1)
    (standing,) = track_discs(jackal, get_legs, 3.0).predict_tracks(3.0)
    assert standing[:2] == pytest.approx((3, 0.65), abs=0.1) and not standing[2:4].any()


def test_standing_person_is_remembered_behind_the_robot(jackal):
    tracker = track_discs(
        jackal, lambda _: build_legs(1.5, 0.5, 0.3), 6.0, lambda time_s: np.array([0.6 * time_s, 0, 0])
    )
    (track,) = tracker.predict_tracks(6.0)
    assert track == pytest.approx((1.5, 0.5, 0, 0, PERSON_RADIUS_M), abs=0.12)


def test_occluded_disc_coasts_and_a_vanished_one_is_dropped(jackal):
    def get_discs(time_s):
        return [(2, 0, 0.66), (5, 2 * time_s - 3, 0.3), *([(1, 3 + time_s, 0.4)] if time_s < 1 else [])]

    (track,) = track_discs(jackal, get_discs, 1.5).predict_tracks(1.5)
    assert track == pytest.approx((5, 0, 0, 2, 0.3), abs=0.15)


def test_repeated_scan_is_skipped(jackal):
    tracker = ObstacleTracker(jackal)
    for step in range(10):
        tracker.add_scan(0.1 * step, cast_discs(jackal.lidar, ORIGIN, (4, 0.3 * (step // 2), 0.4)), ORIGIN)
    assert tracker.predict_tracks(0.9)[0] == pytest.approx((4, 1.35, 0, 1.5, 0.4), abs=0.03)


def test_disc_across_the_ends_of_a_full_circle_is_one_track(jackal):
    lidar = jackal.lidar.model_copy(
        update={"beams": 360, "angle_min": -math.pi, "angle_max": math.radians(179)}
    )
    tracker = track_discs(
        jackal.model_copy(update={"lidar": lidar}), lambda time_s: (time_s - 4, 0, 0.4), 0.6
    )
    (track,) = tracker.predict_tracks(0.6)
    assert track == pytest.approx((-3.4, 0, 1, 0, 0.4), abs=0.08)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 0.0, 2.0])
def test_uniform_scan_gives_no_tracks(jackal, value):
    tracker = ObstacleTracker(jackal)
    for step in range(5):
        tracker.add_scan(step, np.full(jackal.lidar.beams, value), ORIGIN)
    assert tracker.predict_tracks(4.0).shape == (0, 5)


def test_scan_of_the_wrong_length_is_rejected(jackal):
    with pytest.raises(EidaError, match=r"shape \(10,\).*720 beams"):
        ObstacleTracker(jackal).add_scan(0.0, np.ones(10), ORIGIN)


def test_rough_walls_do_not_count_as_range_noise():
    rng = np.random.default_rng(0)
    ranges = 4 + rng.normal(0, 0.001, 720)
    ranges[:430] += rng.uniform(0, 0.05, 430)
    assert estimate_range_noise(ranges) < 0.005


def test_range_noise_is_estimated_on_a_sloping_surface():
    ranges = np.linspace(1, 5, 2000) + np.random.default_rng(0).normal(0, 0.03, 2000)
    assert estimate_range_noise(ranges) == pytest.approx(0.03, rel=0.1)


@pytest.mark.parametrize("sensors", ["clean", "cheap, late"])
@pytest.mark.parametrize("kind", ["tight", "barnlike"])
def test_static_clutter_gives_no_tracks(jackal, kind, sensors):
    tracker = ObstacleTracker(jackal)
    for frame in ScriptedScene(jackal, kind, 0).generate_frames(SENSORS[sensors], 6.0):
        tracker.add_scan(frame.time_s, frame.scan, frame.odometry_pose)
        assert not len(tracker.predict_tracks(frame.time_s))


def test_velocities_in_a_crowd_are_accurate_on_skidding_odometry(jackal):
    tracker, errors = ObstacleTracker(jackal), []
    for frame in ScriptedScene(jackal, "discs", 0).generate_frames(SENSORS["skidding"], 5.0):
        tracker.add_scan(frame.time_s, frame.scan, frame.odometry_pose)
        true_positions, true_velocities = (frame.obstacles[:, :4:2] + 1j * frame.obstacles[:, 1:4:2]).T
        for position, velocity in zip(
            *convert_tracks_to_world(tracker.predict_tracks(frame.time_s), frame), strict=True
        ):
            errors.append(abs(velocity - true_velocities[np.abs(true_positions - position).argmin()]))
    assert len(errors) > 200 and np.percentile(errors, 75) < 0.15
