"""Robots that drop, block or ignore commands, and odometry that misreports them, with known parameters."""

import json

import numpy as np
import pandas as pd
import pytest

from eida import calibrate_from_logs
from eida.calibration.response_map import ResponseMap
from eida.errors import EidaError
from eida.recordings.recording import Recording
from eida.recordings.windows import LogWindows
from eida.robots.interface import Interface
from tests.recordings.assertions import assert_identifies, calibrate_logs
from tests.recordings.faulty_robots import (
    build_blocked_reverse_run,
    build_dead_zone_run,
    build_expiring_run,
    build_rounded_echo_run,
    draw_levels,
)
from tests.recordings.synthetic import TRUTH, BagWriter, Run, draw_step_commands, simulate_twists

GAINS = ["gain_x", "gain_yaw"]
LEVELS = draw_levels([0, 0.05, 0.15, 0.3, 0.5, -0.05, -0.15, -0.3], [0, 0, 0.15, -0.15, 0.5, -0.5, 1, -1])


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


def get_dead_zones(result):
    return {
        name: interval
        for name, interval in result.extended.items()
        if interval and name.startswith("dead_zone")
    }


def write_expiring_bag(path, period_s, timeout_s, acceleration=np.inf):
    ticks = np.arange(0, 6000, round(100 * period_s))
    run = build_expiring_run(ticks, timeout_s, acceleration=acceleration)
    return BagWriter().add_commands(run, ticks=ticks).add_odometry(run).write(path)


@pytest.mark.parametrize(("period_s", "timeout_s"), [(1.0, 0.5), (0.5, 0.2), (2.0, 1.5)])
def test_command_timeout_is_estimated_without_biasing_gains(tmp_path, period_s, timeout_s):
    loaded, result = calibrate_logs(write_expiring_bag(tmp_path / "bag", period_s, timeout_s))
    assert_identifies(result)
    assert loaded.command_timeout_s["low"] < timeout_s < loaded.command_timeout_s["high"]
    assert loaded.command_timeout_s["mean"] == pytest.approx(timeout_s, abs=0.01)
    assert f"command timeout of {loaded.command_timeout_s['mean']:.2f} s" in " ".join(loaded.recording.notes)


def test_observed_command_timeout_overrides_platform(tmp_path, jackal):
    platform = jackal.model_copy(update={"commands": jackal.commands.model_copy(update={"timeout_s": 0.8})})
    assert_identifies(calibrate_logs(write_expiring_bag(tmp_path / "bag", 1.0, 0.4), platform=platform)[1])


def test_pulses_under_an_acceleration_limit_give_no_confident_wrong_gain(tmp_path):
    _, result = calibrate_logs(write_expiring_bag(tmp_path / "bag", 1.0, 0.4, acceleration=0.6))
    assert result.identified["gain_x"]["low"] < TRUTH.gain_x < result.identified["gain_x"]["high"]
    assert result.intervals_by_name["speed_limit"] is None


def test_slow_commands_that_are_held_show_no_timeout(tmp_path):
    loaded, result = calibrate_logs(write_expiring_bag(tmp_path / "bag", 1.0, 60))
    assert_identifies(result)
    assert loaded.command_timeout_s is None and not loaded.fault_totals


@pytest.mark.parametrize("distance_m", [0, 0.1, 0.25])
def test_blocked_reverse_is_reported_without_biasing_gain_or_limit(log, distance_m):
    truth = TRUTH.model_copy(update={"speed_limit": 0.29})
    loaded, result = calibrate_logs(build_blocked_reverse_run(LEVELS, distance_m, truth).write_csv(log))
    assert_identifies(result, truth, [*GAINS, "speed_limit"])
    assert loaded.fault_totals["blocked_reverse_s"] > 5 and "Reverse is blocked" in " ".join(
        loaded.recording.notes
    )
    assert not get_dead_zones(result)


@pytest.mark.parametrize(("resolution_m", "latency_s"), [(0.01, 0), (0.02, 0.1), (1e-9, 0.05)])
def test_pose_that_integrates_the_command_gives_no_gain(log, resolution_m, latency_s):
    _, result = calibrate_logs(build_rounded_echo_run(LEVELS, resolution_m, latency_s).write_csv(log))
    assert (
        result.intervals_by_name["gain_x"] is None
        and "echoes the command" in result.unidentified_reasons["gain_x"]
    )
    assert_identifies(result, names=["gain_yaw", "delay_s", "lag_s"])


def test_rounded_pose_of_a_robot_with_unit_gain_is_no_echo(log):
    truth = Interface(delay_s=0.05, lag_s=0.12)
    Run.simulate(LEVELS, truth, noise=0).to_table().round({"x": 2, "y": 2}).to_csv(log, index=False)
    assert_identifies(calibrate_logs(log)[1], truth, GAINS)


@pytest.mark.parametrize("commands", [LEVELS, draw_step_commands(120)], ids=["levels", "random"])
@pytest.mark.parametrize("subtracted", [False, True])
def test_dead_zones_are_identified_without_biasing_gains(log, commands, subtracted):
    sizes = {"x": 0.12, "yaw": 0.3}
    _, result = calibrate_logs(
        build_dead_zone_run(commands, [sizes["x"], 0, sizes["yaw"]], subtracted).write_csv(log)
    )
    assert_identifies(result)
    dead_zones = get_dead_zones(result)
    assert len(dead_zones) == 4
    for name, interval in dead_zones.items():
        size = sizes[name.split("_")[2]]
        assert interval["low"] <= size <= interval["high"], name
        assert interval["mean"] == pytest.approx(size, rel=0.05 if subtracted else 0.35), name


def test_subtracted_dead_zones_per_direction_reach_the_summary_and_the_response_map(log, tmp_path, caplog):
    truth = TRUTH.model_copy(update={"speed_limit": 0.4})
    run = build_dead_zone_run(draw_step_commands(150), [[0.1, 0, 0.2], [0.2, 0, 0.2]], True, truth)
    caplog.set_level("INFO", "eida")
    calibrate_from_logs([run.write_csv(log)], output_directory=tmp_path / "run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    means = {name: interval and interval["mean"] for name, interval in summary["extended_parameters"].items()}
    assert [means["dead_zone_x_forward"], means["dead_zone_x_reverse"]] == pytest.approx([0.1, 0.2], abs=0.01)
    assert summary["parameters"]["speed_limit"]["mean"] == pytest.approx(0.4, abs=0.01)
    assert summary["dead_zone_kinds"] == {"x": "subtracted", "yaw": "subtracted"}
    assert "dead_zone_x_reverse" in caplog.text
    predicted = ResponseMap.load(tmp_path / "run").predict([[0.08, 0, -0.15], [0.4, 0, 0.7], [-0.4, 0, 0]])
    np.testing.assert_allclose(predicted, [[0, 0, 0], [0.24, 0, 0.3], [-0.16, 0, 0]], atol=0.01)


def test_dead_zone_that_applies_only_at_rest_is_found(log):
    commands = draw_levels([0, 0, 0.3, 0.5], [0.15, -0.15, 0.5, -0.5, 1, -1])
    executed = commands.copy()
    executed[(commands[:, 0] == 0) & (np.abs(commands[:, 2]) < 0.2)] = 0
    _, result = calibrate_logs(Run.simulate(commands, motion=simulate_twists(executed)).write_csv(log))
    assert_identifies(result)
    assert result.dead_zones[2].kind.name == "THRESHOLD_AT_REST" and result.kinematics == "differential"


def test_gains_per_direction_and_coupling_are_no_dead_zone(log):
    vx, _, wz = (commands := draw_step_commands(150)).T
    steady = np.column_stack([np.where(vx > 0, 0.9, 0.7) * vx, 0 * vx, 0.6 * wz + 0.15 * vx])
    _, result = calibrate_logs(
        Run.simulate(commands, motion=simulate_twists(steady, Interface(lag_s=0.2))).write_csv(log)
    )
    expected = {
        "gain_x_forward": 0.9,
        "gain_x_reverse": 0.7,
        "yaw_per_x_forward": 0.15,
        "x_per_yaw_reverse": 0,
    }
    assert {name: result.extended[name]["mean"] for name in expected} == pytest.approx(expected, abs=0.02)
    assert not get_dead_zones(result)


@pytest.mark.parametrize(("name", "scale"), [("wz", 0.01), ("wz", 1000), ("vx", 100), ("vx", 0.001)])
def test_misscaled_twist_is_replaced_by_pose_differences(log, name, scale):
    table = Run.simulate().to_table()
    table.assign(**{name: scale * table[name]}).to_csv(log, index=False)
    loaded, result = calibrate_logs(log)
    assert_identifies(result)
    assert loaded.fault_totals["twist_scale"] and 0.3 < loaded.recording.table[name].abs().max() < 1


def test_misscaled_pose_is_rejected(log):
    table = Run.simulate().to_table()
    table.assign(x=30 * table["x"], y=30 * table["y"]).to_csv(log, index=False)
    with pytest.raises(EidaError, match="times the velocity derived from the pose"):
        calibrate_logs(log)


def test_subsampled_windows_give_the_same_predictions():
    table = Run.simulate(draw_step_commands(900)).to_table().assign(group="0", flagged=False)
    windows = LogWindows.from_recording(Recording(table))
    subset = windows.subsample_windows(480)
    assert len(subset.twists) <= 480 and len(subset.commands) < len(windows.commands) / 2
    expected = pd.DataFrame(windows.apply_delay_and_lag(windows.commands, 0.3, 0.5), windows.spans_s[0])
    np.testing.assert_allclose(
        subset.apply_delay_and_lag(subset.commands, 0.3, 0.5), expected.loc[subset.spans_s[0]], atol=1e-6
    )
