import numpy as np
import pytest

from eida.geometry import compute_relative_pose
from eida.platforms import load_platform
from eida.safety.collision_monitor import CollisionMonitor, SafetyState
from eida.safety.footprint_distance import compute_clearances, sample_outline
from eida.safety.response_bounds import TYPICAL_RESPONSE
from eida.safety.stopping_predictor import StoppingPredictor
from eida.safety.swept_area import compute_swept_clearances
from eida.worlds.collision import build_collision_shape
from tests.safety.simulation import build_wall


def build_monitor(platform, points, margin_m):
    predictor, monitor = StoppingPredictor(platform, TYPICAL_RESPONSE), CollisionMonitor(platform, margin_m)
    predictor.set_twist(0.0, np.zeros(3))
    monitor.update(SafetyState(np.zeros(3), points, lambda commands: predictor.predict_travel(0.0, commands)))
    return monitor


def test_within_the_margin_only_motion_away_is_allowed(jackal):
    wall = build_wall((0.26, -1), (0.26, 1))
    monitor, reverse = build_monitor(jackal, wall, 0.1), np.array([-0.3, 0, 0])
    assert not monitor.limit_command(np.array([0.3, 0, 0]))[0].any()
    assert not monitor.limit_command(np.array([0, 0, 1.0]))[0].any()
    assert monitor.limit_command(reverse) == (reverse, None)
    assert not build_monitor(jackal, wall - (0.1, 0), 0.1).limit_command(reverse)[0].any()


def test_limited_command_keeps_its_arc(jackal):
    requested = np.array([1.5, 0, 0.3])
    limited, hazard = build_monitor(jackal, build_wall((0.7, -1), (0.7, 1)), 0.03).limit_command(requested)
    assert hazard == "obstacle" and 0 < limited[0] < 1.5
    assert limited / limited[0] == pytest.approx(requested / requested[0])


@pytest.mark.parametrize("name", ["jackal", "go2", "b2"])
def test_swept_area_holds_every_path_that_turns_one_way_within_the_bounds(name):
    platform, rng = load_platform(name), np.random.default_rng(0)
    outline = build_collision_shape(platform.footprint)
    samples = np.column_stack([points := sample_outline(outline, 0.05), np.zeros(len(points))])
    assert compute_clearances(outline, points) == pytest.approx(0, abs=1e-9)
    for _ in range(50):
        totals = rng.uniform(0, 1, 3) * (1.0, 0.3 * (name != "jackal"), 0.6)
        # Each axis covers its total on a schedule of its own.
        steps = np.diff(np.linspace(0, 1, 41)[:, None] ** rng.uniform(0.4, 2.5, 3), axis=0) * totals
        yaws = np.cumsum(steps[:, 2])
        positions = np.cumsum((steps[:, 0] + 1j * steps[:, 1]) * np.exp(1j * yaws))
        poses = np.column_stack([positions.real, positions.imag, yaws])
        swept = compute_relative_pose(compute_relative_pose(poses, np.zeros(3))[:, None], samples)[
            ..., :2
        ].reshape(-1, 2)
        clearances, travel = np.empty(len(swept)), np.column_stack([totals, np.zeros(3)])
        compute_swept_clearances(outline, travel, swept.copy(), np.full(len(swept), -np.inf), clearances)
        assert clearances.max() < 0.03
