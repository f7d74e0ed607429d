"""Car-like robots are detected, and rejected by the commands that assume turning in place."""

import json
from dataclasses import replace

import numpy as np
import pytest

from eida import Calibration, calibrate_from_logs, export_controller_parameters, fit_dynamics, inspect_logs
from eida.errors import EidaError
from eida.recordings.kinematics import detect_steering
from tests.recordings.assertions import assert_identifies, calibrate_logs
from tests.recordings.faulty_robots import build_car_run, draw_levels
from tests.recordings.synthetic import TRUTH, BagWriter, Run, draw_step_commands, simulate_twists


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    ("wheelbase_m", "max_steering", "steers_by_angle"),
    [(0.6, 0.5, False), (0.3, 0.35, False), (1.2, 0.5, True)],
)
def test_car_gets_its_speed_gain_and_turning_radius_and_no_yaw_gain(
    log, wheelbase_m, max_steering, steers_by_angle
):
    _, result = calibrate_logs(
        build_car_run(draw_step_commands(120), wheelbase_m, max_steering, steers_by_angle).write_csv(log)
    )
    assert_identifies(result, names=["gain_x", "delay_s", "lag_s"])
    assert result.kinematics == "car_like" and "car-like" in result.unidentified_reasons["gain_yaw"]
    radius, expected_m = result.steering.min_turning_radius_m, wheelbase_m / np.tan(max_steering)
    assert radius["low"] < expected_m < radius["high"] < 1.1 * expected_m


def test_car_that_never_stops_or_reaches_full_lock_gets_only_its_tightest_turn(log):
    commands = draw_levels([0.3, 0.6, 1.0], [0, 0.1, -0.2, 0.4, -0.4])
    _, result = calibrate_logs(build_car_run(commands, 0.5, 0.6, True).write_csv(log))
    assert result.kinematics == "car_like" and result.steering.min_turning_radius_m is None
    assert result.steering.tightest_turn_radius_m == pytest.approx(0.5 / np.tan(0.4), rel=0.03)


def test_ackermann_commands_are_car_like_even_at_one_speed(tmp_path):
    run = build_car_run(draw_levels([0.5], [0, 0.2, -0.2, 0.4, -0.4], 40)[400:], 0.5, 0.6, True)
    loaded, result = calibrate_logs(
        BagWriter().add_ackermann_commands(run).add_odometry(run).write(tmp_path / "bag")
    )
    assert result.kinematics == "car_like" and result.intervals_by_name["gain_yaw"] is None
    assert detect_steering(replace(loaded.recording, notes=())) is None  # The motion alone cannot show it.


@pytest.mark.parametrize("speeds", [[0.5], [0.2, 0.5, 0.8, -0.4]])
def test_differential_robot_that_never_turns_in_place_is_not_car_like(log, speeds):
    _, result = calibrate_logs(Run.simulate(draw_levels(speeds, [0, 0.1, -0.2, 0.3, -0.3])).write_csv(log))
    assert result.kinematics == "differential"
    assert_identifies(result, names=["gain_x", "gain_yaw"])


def test_ignored_turn_commands_do_not_imply_steering(log):
    logged = np.vstack(
        [draw_levels([0, 0, 0.5], [0.6, -0.6], 30), draw_levels([0.3, 0.6], [0, 0.3, -0.3], 60)]
    )
    executed = logged * (np.arange(len(logged)) >= 3000)[:, None]
    assert (
        calibrate_logs(Run.simulate(logged, motion=simulate_twists(executed)).write_csv(log))[1].kinematics
        == "differential"
    )


@pytest.mark.parametrize(("limits", "expected"), [((0.8, 0.5, 1), "holonomic"), ((0.8, 0, 0), None)])
def test_kinematics_follow_the_axes_that_move(log, limits, expected):
    assert (
        calibrate_logs(Run.simulate(draw_step_commands(limits=limits)).write_csv(log))[1].kinematics
        == expected
    )


def test_car_is_calibrated_but_neither_fitted_nor_exported(log, tmp_path):
    build_car_run(draw_step_commands(60), 0.6, 0.5, False).write_csv(log)
    inspect_logs([log], output_directory=tmp_path / "inspected")
    calibrate_from_logs([tmp_path / "inspected"], output_directory=tmp_path / "run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["kinematics"] == "car_like" and summary["parameters"]["gain_yaw"] is None
    assert summary["parameters"]["gain_x"]["mean"] == pytest.approx(TRUTH.gain_x, abs=0.01)
    assert summary["min_turning_radius_m"]["mean"] == pytest.approx(0.6 / np.tan(0.5), rel=0.03)
    with pytest.raises(EidaError, match="car-like"):
        Calibration.load(tmp_path / "run").validate_platform()
    with pytest.raises(EidaError, match="cannot turn in place"):
        export_controller_parameters(str(tmp_path / "run"), tmp_path / "nav2.yaml")
    with pytest.raises(EidaError, match="cannot turn in place"):
        fit_dynamics([log], "jackal", output_directory=tmp_path / "fitted")
    assert not (tmp_path / "nav2.yaml").exists() and not (tmp_path / "fitted").exists()
