"""Logs of real robots, compared with plain least squares on commands held for at least a second."""

import numpy as np
import pytest

from benchmarks.go2_trials import compute_held_out_residuals, read_trials
from tests.recordings.assertions import calibrate_logs


@pytest.fixture(scope="module")
def logs(reference):
    return reference("EIDA_REAL_LOGS")


@pytest.mark.parametrize(
    ("name", "gains", "unidentified", "faults"),
    [
        ("go2_trials", {"x": 0.88, "y": 0.66, "yaw": 0.92}, [], {}),
        ("go2_steady.csv", {"x": 0.88, "y": 0.65, "yaw": 0.91}, ["delay_s", "lag_s"], {"gaps": 182}),
        ("go2_joystick", {"x": 1.03}, ["gain_y"], {"world_frame_twist": 1}),
        ("warthog_grass", {"x": 0.96, "yaw": 0.34}, ["gain_y"], {"uncommanded_motion_s": 82}),
        ("turtlebot3", {"x": 0.92, "yaw": 0.91}, ["gain_y"], {"twist_spikes": 5}),
        ("car", {"x": 0.86}, ["gain_y", "gain_yaw"], {}),
        ("raspimouse", {}, ["gain_x", "gain_yaw", "delay_s"], {"echoed_twist": 1, "other_clock": 1}),
    ],
)
def test_real_log_gains_are_identified_without_options(logs, name, gains, unidentified, faults):
    loaded, result = calibrate_logs(logs / name)
    assert {axis: result.identified[f"gain_{axis}"]["mean"] for axis in gains} == pytest.approx(
        gains, abs=0.05
    )
    assert {*unidentified, "speed_limit", "yaw_rate_limit"} <= result.unidentified_reasons.keys()
    # The Go2 does not reverse in the trials that command less than 0.14 m/s.
    assert [list(zone.sizes) for zone in result.dead_zones.values()] == (
        [["reverse"]] if name == "go2_trials" else []
    )
    assert not result.steering and not loaded.command_timeout_s
    assert "blocked_reverse_s" not in loaded.fault_totals
    assert {fault: loaded.fault_totals[fault] for fault in faults} == pytest.approx(faults, rel=0.05)


def test_go2_response_map_beats_published_affine_model(logs):
    residuals = compute_held_out_residuals(read_trials(logs / "go2_trials"), random_draws=0)
    rmse = {name: np.sqrt(np.mean(values**2)) for name, values in residuals.items()}
    assert rmse["uncalibrated"] == pytest.approx(0.0661, abs=5e-5)
    assert rmse["coupled affine, all 122 trials"] == pytest.approx(0.0291, abs=5e-5)
    assert rmse["eida, all 122 trials"] < 0.029
    assert rmse["eida, 15 chosen trials"] < 0.0301
