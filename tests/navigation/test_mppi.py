import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eida import evaluate_navigator
from eida.calibration import parameters as row
from eida.dynamics.grey_box import CalibratedDynamics, build_randomised_model
from eida.dynamics.nominal import NominalDynamics
from eida.errors import EidaError
from eida.evaluation.world_selection import load_worlds
from eida.navigation.mppi.costs import compute_rollout_costs, resample_path
from eida.navigation.mppi.navigator import Mppi
from eida.navigation.mppi.obstacles import ObstaclePointBuffer
from eida.navigation.trial import run_trial
from eida.platforms import load_platform
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot
from eida.worlds.collision import build_collision_shape
from eida.worlds.scene import ExactScene

SLOW_INTERFACE = Interface(gain_yaw=0.6, delay_s=0.3, lag_s=0.3)
STORED_DIRECTORY = str(Path(__file__).parents[1] / "stored/v1")


def build_dynamics(interface, platform):
    model = build_randomised_model(platform)
    parameters = model.parameters.copy()
    parameters[: row.SIMPLE_ROW_COUNT, 0] = row.encode_interface(interface)
    return CalibratedDynamics(replace(model, parameters=parameters))


def run_model_trial(navigator, platform, interface, world, time_limit_s=25):
    robot = ModelRobot(platform, [interface])
    return run_trial(navigator, robot, ExactScene(platform), platform, world, 0, time_limit_s)


def test_mppi_succeeds_on_slow_robot_only_with_matching_dynamics(jackal):
    worlds = load_worlds("tight:100:103", jackal)
    fitted, nominal = (
        [run_model_trial(Mppi(jackal, dynamics), jackal, SLOW_INTERFACE, world).outcome for world in worlds]
        for dynamics in (build_dynamics(SLOW_INTERFACE, jackal), NominalDynamics(jackal))
    )
    assert fitted == ["success"] * 3 and nominal.count("success") <= 1


def test_mppi_drives_holonomic_robot_within_velocity_limits():
    go2 = load_platform("go2")
    trial = run_model_trial(
        Mppi(go2, NominalDynamics(go2)), go2, Interface(), load_worlds("generated:0", go2)[0], 40
    )
    largest = trial.recording.table[["cmd_vx", "cmd_vy", "cmd_wz"]].abs().max().to_numpy()
    assert (
        trial.outcome == "success" and (largest > 0.1).all() and (largest <= go2.velocity_limits + 1e-9).all()
    )


def test_mppi_is_deterministic_for_seed(jackal):
    world, navigators = (
        load_worlds("tight:0", jackal)[0],
        [Mppi(jackal, NominalDynamics(jackal), seed) for seed in (0, 1)],
    )
    first, repeated, other = (
        run_model_trial(navigators[index], jackal, Interface(), world, 1).recording.table
        for index in (0, 0, 1)
    )
    assert first.equals(repeated) and not first.equals(other)


def test_rollout_cost_detects_corner_collision_during_rotation(jackal):
    forward, rotation = np.tile(np.float32([[[0.02, 0, 0]], [[0, 0, 0.1]]]), (1, 10, 1))
    path, obstacles = resample_path(np.array([[0.0, 0], [2, 0]])), np.array([[0.0, 0.29]])
    costs = compute_rollout_costs(
        np.array([forward, rotation]),
        0.1,
        np.zeros(3),
        path,
        obstacles,
        build_collision_shape(jackal.footprint),
        0.0,
    )
    assert costs[0] < 2 and costs[1] > 5


def test_obstacle_point_persists_until_observed_free(jackal):
    obstacles, empty_scan = ObstaclePointBuffer(jackal.lidar, 3.0), np.full(jackal.lidar.beams, np.inf)
    points = obstacles.update(np.where(np.arange(len(empty_scan)) == 360, 1.0, np.inf), np.zeros(3))
    np.testing.assert_allclose(points, [[1 + jackal.lidar.x, 0]], atol=0.01)
    np.testing.assert_array_equal(obstacles.update(empty_scan, np.array([0, 0, np.pi])), points)
    np.testing.assert_array_equal(obstacles.update(empty_scan * np.nan, np.zeros(3)), points)
    assert not len(obstacles.update(empty_scan, np.zeros(3)))


@pytest.mark.parametrize("navigator_name", ["mppi", "shipped"])
def test_evaluate_drives_fitted_robot(tmp_path, navigator_name):
    options = {"worlds": "barnlike:0", "trial_count": 1, "worker_count": 1, "output_directory": tmp_path}
    evaluate_navigator(navigator_name, "fitted", dynamics=STORED_DIRECTORY, **options)
    assert json.loads((tmp_path / "summary.json").read_text())["success_rate"] == 1
    with pytest.raises(EidaError, match=r"other settings \(dynamics\)"):
        evaluate_navigator(navigator_name, "fitted", dynamics="nominal", **options)


@pytest.mark.parametrize(
    ("navigator_name", "options", "cause"),
    [
        ("mppi", {"robot": "fitted"}, "needs `dynamics`"),
        ("mppi", {"dynamics": "nowhere"}, "no fitted dynamics"),
        ("mppi", {"dynamics": STORED_DIRECTORY, "platform": "go2"}, "fitted for jackal"),
        ("dwa", {"dynamics": STORED_DIRECTORY}, "is for `mppi`"),
        ("dwa", {"dynamics": STORED_DIRECTORY, "robot": "fitted"}, "rate of its own"),
    ],
)
def test_evaluate_rejects_incompatible_options_before_writing(tmp_path, navigator_name, options, cause):
    with pytest.raises(EidaError, match=cause):
        evaluate_navigator(navigator_name, worlds="tight:0", output_directory=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
