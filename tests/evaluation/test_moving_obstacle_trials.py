import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import create_model

from eida.backends.trial_environment import TrialEnvironment
from eida.errors import EidaError
from eida.evaluation.trials import evaluate_trials
from eida.geometry import compose_poses
from eida.navigation.localizer import SimulatedLocalizer
from eida.navigation.sensor_model import SensorModel
from eida.navigation.trial import compute_efficiency, run_trial
from eida.robots.model import IdealRobot
from eida.storage.files import read_toml
from eida.storage.weights import save_weights
from eida.worlds.grid import build_grid
from eida.worlds.moving_obstacles import ObstacleTracks
from eida.worlds.scene import ExactScene
from eida.worlds.world import World

LANE = World("lane", [], 0.1, [0, 0, 0], [6, 0], reference_length_m=6, time_limit_s=20)
CORRIDOR = replace(LANE, grid=build_grid(np.zeros((40, 160), bool), -1, -1, 0.05))


def build_disc_world(*samples, name="lane"):
    """Each sample is `obstacle, t, x, y, radius`."""
    return replace(LANE, name=name, obstacle_tracks=ObstacleTracks.from_samples(*np.transpose(samples)))


def run_ideal_trial(platform, navigator, world, seed=0, **options):
    return run_trial(navigator, IdealRobot(1), ExactScene(platform), platform, world, seed, **options)


class RecordingController:
    """Stays at rest, and keeps what it is given."""

    period_s, abort_reason = 0.1, None

    def reset(self, prior_map=None):
        self.prior_map, self.messages = prior_map, []

    def process_messages(self, messages, goal):
        self.messages.append(messages)
        return np.zeros(3)


@pytest.fixture
def exact_start(monkeypatch):
    monkeypatch.setattr("eida.navigation.trial.START_OFFSET", np.zeros(3))


def test_tracks_match_numpy_interpolation_and_are_absent_outside_their_range():
    rng = np.random.default_rng(0)
    labels, (t, *values) = rng.choice(["a", "b", "c"], 30), rng.uniform(0.1, 5, (4, 30))
    tracks, order = ObstacleTracks.from_samples(labels, t, *values), np.argsort(t)
    for time_s in [0, 6, *t, *rng.uniform(0, 5, 20)]:
        expected = [
            [np.interp(time_s, t[rows], column[rows], np.nan, np.nan) for column in values]
            for rows in (order[labels[order] == label] for label in "abc")
        ]
        np.testing.assert_allclose(tracks.interpolate_discs(time_s), expected)


@pytest.mark.parametrize(("x", "radius"), [([0, np.nan], [1, 1]), ([0, 0], [1, 0]), ([0], [1, 1])])
def test_invalid_samples_are_refused(x, radius):
    with pytest.raises(EidaError, match="radius"):
        ObstacleTracks.from_samples([0, 0], [0, 1], x, [0, 0], radius)


def test_scan_shows_a_disc_at_the_scans_stamp(jackal, exact_start):
    controller, world = RecordingController(), build_disc_world((0, 0, 5, 0, 0.3), (0, 2, 1, 0, 0.3))
    model = SensorModel(scan_rate_hz=4, scan_latency_s=0.17, range_noise_m=0)
    run_ideal_trial(jackal, controller, world, time_limit_s=1.5, sensor_model=model)
    scans = [messages.scan for messages in controller.messages if messages.scan]
    expected = [5 - 2 * max(scan.stamp_s, 0) - 0.3 - jackal.lidar.x for scan in scans]
    assert len(scans) == 6 and [scan.ranges.min() for scan in scans] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("twist", "samples", "expected_fault"),
    [
        pytest.param((0, 0), [(0, 1.0, 0, -1, 0.1), (0, 1.1, 0, 1, 0.1)], False, id="between two periods"),
        pytest.param((0.5, 0), [(0, 0, -2, 0, 0.3), (0, 4, 6, 0, 0.3)], False, id="from behind"),
        pytest.param((0.5, 0), [(0, 0, 1, -2.5, 0.3), (0, 4, 1, 1.5, 0.3)], False, id="from the side"),
        pytest.param((0.04, 0), [(0, 0, 2, 0, 0.3), (0, 4, -2, 0, 0.3)], False, id="below the threshold"),
        pytest.param((0.06, 0), [(0, 0, 2, 0, 0.3), (0, 4, -2, 0, 0.3)], True, id="above the threshold"),
        pytest.param((0.04, 0), [(0, 0, 0.6, 0, 0.3), (0, 9, 0.6, 0, 0.3)], True, id="standing"),
        pytest.param((0, 1), [(0, 0, 0.15, 0.6, 0.1), (0, 0.1, 0.15, 0, 0.1)], True, id="turning toward"),
        pytest.param((0, -1), [(0, 0, 0.15, 0.6, 0.1), (0, 0.1, 0.15, 0, 0.1)], False, id="turning away"),
    ],
)
def test_collision_is_classified_by_the_touching_points_motion(
    jackal, steady, exact_start, twist, samples, expected_fault
):
    trial = run_ideal_trial(jackal, steady(*twist), build_disc_world(*samples))
    assert (trial.outcome, trial.is_at_fault) == ("collision", expected_fault)


def test_scene_with_only_the_documented_methods_gets_moving_obstacles(jackal, steady):
    class EmptyScene:
        ranges = np.full(jackal.lidar.beams, np.inf)

        def reset(self, world):
            pass

        def get_scan(self, pose):
            return self.ranges

        def has_collided(self, pose):
            return False

    worlds = LANE, build_disc_world((0, 0, 3, 0, 0.3), (0, 9, 3, 0, 0.3))
    outcomes = [run_trial(steady(1), IdealRobot(1), EmptyScene(), jackal, w, 0).outcome for w in worlds]
    assert outcomes == ["success", "collision"] and np.isinf(EmptyScene.ranges).all()


def test_world_sets_the_goal_tolerance_and_the_time_limit(jackal, steady, exact_start):
    world = replace(LANE, goal_tolerance_m=0.25, time_limit_s=7)
    assert run_ideal_trial(jackal, steady(1), world).recording.table["x"].iloc[-1] == pytest.approx(5.8)
    assert run_ideal_trial(jackal, steady(0.5), world).time_s == 7
    assert run_ideal_trial(jackal, steady(0.5), world, time_limit_s=30).outcome == "success"


def test_false_arrival_ends_the_trial_early(jackal, exact_start):
    controller = RecordingController()
    controller.has_arrived = True
    trial = run_ideal_trial(jackal, controller, replace(LANE, time_limit_s=500))
    assert (trial.outcome, trial.abort_reason) == ("timeout", "reported arrival 6.00 m from the goal")
    assert trial.recording.duration_s < 11


def test_start_offset_never_causes_a_collision(jackal):
    world = replace(CORRIDOR, start=[0, 1 - jackal.footprint.width / 2 - 0.02, 0], time_limit_s=0.1)
    trials = [run_ideal_trial(jackal, RecordingController(), world, seed) for seed in range(20)]
    assert {trial.outcome for trial in trials} == {"timeout"}
    assert len({trial.recording.table["y"].iloc[0] for trial in trials}) > 5


def test_only_a_world_with_a_grid_has_a_localizer_and_a_prior_map(jackal):
    controller = RecordingController()
    run_ideal_trial(jackal, controller, replace(CORRIDOR, prior_map=CORRIDOR.grid), time_limit_s=1)
    assert controller.prior_map is CORRIDOR.grid
    assert len({tuple(messages.odometry_in_map) for messages in controller.messages}) == 5
    run_ideal_trial(jackal, controller, LANE, time_limit_s=1)
    assert controller.messages[-1].odometry_in_map is None


def test_localizer_error_has_the_stated_statistics_far_from_the_origin():
    localizer, pose, odometry = (
        SimulatedLocalizer(np.random.default_rng(0)),
        np.array([90, 40, 1.0]),
        np.ones(3),
    )
    errors = [
        compose_poses(localizer.estimate_odometry_in_map(0.2 * step, pose, odometry), odometry) - pose
        for step in range(9000)
    ]
    assert np.median(np.abs(errors), axis=0) / 0.6745 == pytest.approx([0.03, 0.03, 0.01], rel=0.2)
    changes = np.abs(np.diff(errors, axis=0))
    jumps = changes[np.hypot(*changes[:, :2].T) > 0.06]
    assert len(jumps) == pytest.approx(1800 / 30, rel=0.4)
    assert (np.hypot(*jumps[:, :2].T).mean(), jumps[:, 2].mean()) == pytest.approx((0.15, 0.04), rel=0.2)


@pytest.mark.parametrize(
    ("success", "time_s", "speed_limit", "expected"),
    [(True, 100, 0.2, 0.5), (True, 20, 2, 0.5), (True, 6, 2, 1), (True, 0, 1, 1), (False, 10, 1, 0)],
)
def test_efficiency_is_relative_to_the_attainable_speed(success, time_s, speed_limit, expected):
    assert compute_efficiency(success, time_s, 10, speed_limit) == expected


def evaluate_worlds(platform, navigator, worlds, directory, **options):
    environment = TrialEnvironment(IdealRobot(1), ExactScene(platform))
    return evaluate_trials(
        lambda: navigator, lambda: environment, platform, worlds, 1, 0, directory, 1, **options
    )


def test_evaluation_measures_clearance_and_speed_near_people(jackal, steady, exact_start, tmp_path):
    standing, passing = (
        [(0, 0, 3, 0.7, 0.25), (0, 30, 3, 0.7, 0.25)],
        [(1, 1, 3, -0.6, 0.3), (1, 3, 0, -0.6, 0.3)],
    )
    worlds = [build_disc_world(*standing, *passing, name="people"), LANE]
    evaluation = evaluate_worlds(jackal, steady(0.5), worlds, tmp_path / "trials", speed_cap=0.25)
    half_width = jackal.footprint.width / 2
    expected = {
        "min_clearance_m": 0.3 - half_width,
        "min_person_clearance_m": 0.3 - half_width,
        "min_standing_person_clearance_m": 0.45 - half_width,
        "max_speed_near_people": 0.5,
        "max_speed_near_standing_people": 0.5,
        "efficiency": 1.0,
    }
    metrics = evaluation.compute_metrics()
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert evaluation.trials.iloc[1][["min_person_clearance_m", "max_speed_near_people"]].isna().all()
    evaluation.save(tmp_path)
    rows = pd.read_parquet(tmp_path / "obstacles.parquet").query("obstacle == 1")
    assert len(rows) == 21 and rows["x"].to_numpy() == pytest.approx(4.5 - 1.5 * rows["t"], abs=1e-5)


def test_pedestrians_depend_on_the_seed_and_not_on_the_sensor_model(jackal, steady):
    world = replace(LANE, goal=[20, 0], people_count=6, time_limit_s=1)
    cheap_lidar = read_toml(Path(__file__).parents[2] / "data/sensors/cheap_lidar.toml", SensorModel)
    first, repeated, other = (
        run_ideal_trial(jackal, steady(), world, seed, sensor_model=model).obstacle_log.discs
        for seed, model in ((0, None), (0, cheap_lidar), (1, None))
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


def test_stored_trial_of_an_earlier_release_loads(jackal, tmp_path):
    fields = {
        "world": "lane",
        "trial": 0,
        "outcome": "collision",
        "time_s": 1.0,
        "optimal_time_s": 3.0,
        "score": 0.0,
    }
    header = create_model("Header", **{name: (type(value), value) for name, value in fields.items()})()
    save_weights(tmp_path / "lane_0.safetensors", header, {"path": np.eye(2, 4, -1, dtype=np.float32)})
    evaluation = evaluate_worlds(jackal, None, [LANE], tmp_path)
    metrics = evaluation.compute_metrics()
    assert (metrics["at_fault_collision_rate"], metrics["min_person_clearance_m"]) == (1, None)
    assert evaluation.obstacles.empty and math.isclose(evaluation.trials["route_length_m"][0], 6)
