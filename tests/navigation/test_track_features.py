import numpy as np
import pytest

from eida.geometry import compose_poses
from eida.navigation.planner import GlobalPlanner
from eida.navigation.track_features import VELOCITY_PROBES, build_track_layout, write_track_features
from eida.tracking.tracks import NO_TRACKS
from eida.worlds.scene import ExactScene
from eida.worlds.world import World

LAYOUT = build_track_layout(4, (0.0, 1.0), True, 0.3)
STRAIGHT_PROBE, RESTING_PROBE = (VELOCITY_PROBES.tolist().index([speed, 0]) for speed in (1, 0))


def compute_features(tracks, pose=(0, 0, 0), speed=0.0):
    features = np.empty(8 + len(VELOCITY_PROBES), np.float32)
    tracks, twist = np.array(tracks, float).reshape(-1, 5), np.array([speed, 0, 0])
    write_track_features(LAYOUT, tracks, np.array(pose, float), twist, 1.0, features)
    return features


def test_rings_hold_current_and_predicted_ranges():
    features = compute_features([3, 0, -3, 2, 0.5])
    assert features[:8] == pytest.approx([2.5, 4, 4, 4, 4, 1.5, 4, 4])


def test_probes_distinguish_crossing_ahead_from_waiting():
    # At 1 m/s the robot reaches (2, 0) with the obstacle, 1.8 s after its response time.
    probes = compute_features([2, -2, 0, 1, 0.25], speed=1.0)[8:]
    assert probes[STRAIGHT_PROBE] == pytest.approx(0.15 * 1.8, abs=1e-4)
    assert probes[RESTING_PROBE] == pytest.approx(1.8 - 0.25 - 0.3 + 0.3 + 0.15 * 1.8, abs=1e-4)


def test_features_do_not_depend_on_frame_or_track_order():
    rng, pose = np.random.default_rng(0), np.array([40, -7, 2.0])
    tracks = np.c_[rng.uniform(-3, 3, (6, 4)), rng.uniform(0.2, 0.5, 6)]
    moved = tracks.copy()
    moved[:, :2] = compose_poses(pose, tracks[:, :3])[:, :2]
    moved[:, 2:4] = compose_poses(pose * (0, 0, 1), tracks[:, 2:])[:, :2]
    assert compute_features(moved[::-1], pose) == pytest.approx(compute_features(tracks), abs=1e-5)
    assert (compute_features(tracks) < compute_features(NO_TRACKS)).mean() > 0.5


def plan_past_person(platform, tracks):
    scene, pose = ExactScene(platform), np.zeros(3)
    scene.reset(World("legs", [[2, -0.1], [2, 0.1]], 0.06, pose, [5, 0]))
    path = GlobalPlanner(platform).plan_path(scene.get_scan(pose), pose, np.array([5.0, 0]), tracks)
    return np.hypot(*(path - (2, 0)).T).min()


def test_path_avoids_standing_person_widely_and_ignores_walking_one(jackal):
    assert plan_past_person(jackal, NO_TRACKS) < 0.55
    assert plan_past_person(jackal, np.array([[2, 0, 0, 0, 0.25]])) > 0.25 + 0.3 + jackal.footprint.width / 2
    assert plan_past_person(jackal, np.array([[2, 0, 0, 1, 0.25]])) < 0.06
