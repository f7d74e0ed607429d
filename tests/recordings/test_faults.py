"""Each kind of log fault, on a robot with known parameters."""

import numpy as np
import pandas as pd
import pytest

from eida.calibration.offline.identification import identify_parameters
from eida.dynamics.windows import split_samples
from eida.errors import EidaError
from eida.recordings.logs import read_logs
from eida.recordings.recording import TWIST
from eida.robots.interface import Interface
from tests.recordings.assertions import assert_identifies, calibrate_logs
from tests.recordings.synthetic import (
    EPOCH_S,
    TRUTH,
    BagWriter,
    Run,
    draw_step_commands,
    integrate_poses,
    simulate_twists,
)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


def compute_twist_error(loaded, run):
    return np.abs(loaded.recording.table[TWIST].to_numpy() - simulate_twists(run.commands)[::5]).max()


@pytest.mark.parametrize("drop", [[], ["x", "y"]])
def test_world_frame_twist_is_converted(log, drop):
    run = Run.simulate()
    world = (run.twists[:, 0] + 1j * run.twists[:, 1]) * np.exp(1j * run.poses[:, 2])
    run.twists[:, 0], run.twists[:, 1] = world.real, world.imag
    loaded, result = calibrate_logs(run.write_csv(log, drop))
    assert_identifies(result)
    assert compute_twist_error(loaded, run) < 0.1
    assert "world frame" in " ".join(loaded.recording.notes)


def test_echoed_twist_is_replaced_by_pose_differences(log):
    run = Run.simulate()
    run.twists = np.roll(run.commands, 5, axis=0)
    loaded, result = calibrate_logs(run.write_csv(log))
    assert_identifies(result)
    assert loaded.fault_totals["echoed_twist"] and compute_twist_error(loaded, run) < 0.3


@pytest.mark.parametrize("drop", [[], ["x", "y", "yaw"]])
def test_echo_without_measured_pose_gives_no_gain_and_no_fit(log, jackal, drop):
    run = Run(draw_step_commands(), draw_step_commands(), integrate_poses(draw_step_commands()))
    loaded, result = calibrate_logs(run.write_csv(log, drop))
    assert not result.identified and "echoes the command" in result.unidentified_gain_message
    with pytest.raises(EidaError, match="echoes the command"):
        split_samples(loaded.recording, jackal, 0)


def test_unit_gain_is_not_detected_as_echo(log):
    truth = Interface(delay_s=0.05, lag_s=0.15)
    assert_identifies(calibrate_logs(Run.simulate(interface=truth, noise=0).write_csv(log))[1], truth)


@pytest.mark.parametrize("drop", [[], ["x", "y", "yaw"]])
def test_spikes_and_outlier_commands_are_counted_and_removed(log, drop):
    run = Run.simulate()
    run.twists[[500, 1500, 2505, 4000], 2] = 126, -126, 126, -126
    run.commands[[1000, 3000], 0], run.commands[5000, 2], run.commands[2000, 1] = (1e6, -40), 9, 100
    loaded, result = calibrate_logs(run.write_csv(log, drop))
    assert_identifies(result)
    assert (loaded.fault_totals["twist_spikes"], loaded.fault_totals["stray_commands"]) == (4, 4)
    assert loaded.recording.table[["cmd_vx", "cmd_vy", "cmd_wz", "wz"]].abs().max(axis=None) <= 1
    assert result.intervals_by_name["gain_y"] is None


def find_command_changes(commands):
    return np.flatnonzero(np.diff(commands, axis=0, prepend=9).any(axis=1))


def test_commands_logged_on_change_are_held(tmp_path, log):
    run = Run.simulate()
    assert_identifies(
        calibrate_logs(
            BagWriter()
            .add_commands(run, ticks=find_command_changes(run.commands))
            .add_odometry(run)
            .write(tmp_path / "a")
        )[1]
    )
    table = run.to_table()
    table.loc[~table.index.isin(find_command_changes(run.commands) // 5), ["cmd_vx", "cmd_vy", "cmd_wz"]] = (
        np.nan
    )
    table.to_csv(log, index=False)
    assert_identifies(calibrate_logs(log)[1])


def apply_command_timeout(commands, message_ticks, timeout_s):
    age = (
        np.arange(len(commands))
        - message_ticks[np.searchsorted(message_ticks, np.arange(len(commands)), "right") - 1]
    )
    return commands * (age < 100 * timeout_s)[:, None]


def test_command_expires_at_platform_timeout(tmp_path, jackal):
    commands = draw_step_commands(90)
    run = Run.simulate(
        commands, motion=simulate_twists(apply_command_timeout(commands, find_command_changes(commands), 1.2))
    )
    bag = (
        BagWriter()
        .add_commands(run, ticks=find_command_changes(commands))
        .add_odometry(run)
        .write(tmp_path / "a")
    )
    platform = jackal.model_copy(update={"commands": jackal.commands.model_copy(update={"timeout_s": 1.2})})
    loaded, result = calibrate_logs(bag, platform=platform)
    assert_identifies(result)
    assert loaded.fault_totals["lapsed_commands_s"] > 20


def test_command_stream_pause_is_excluded_without_timeout(tmp_path):
    commands, ticks = draw_step_commands(90), np.arange(0, 9000, 10)
    message_ticks = ticks[ticks % 800 < 650]
    run = Run.simulate(commands, motion=simulate_twists(apply_command_timeout(commands, message_ticks, 0.4)))
    loaded, result = calibrate_logs(
        BagWriter().add_commands(run, ticks=message_ticks).add_odometry(run).write(tmp_path / "a")
    )
    assert_identifies(result)
    assert loaded.fault_totals["silent_commands_s"] > 5


def test_uncommanded_motion_is_flagged_and_reported(log):
    executed = np.vstack(
        [
            draw_step_commands(30),
            np.zeros((300, 3)),
            np.tile([1, 0, 0.3], (2000, 1)),
            np.zeros((300, 3)),
            draw_step_commands(30, 1),
        ]
    )
    logged = executed.copy()
    logged[3000:5600] = 0
    loaded, result = calibrate_logs(Run.simulate(logged, motion=simulate_twists(executed)).write_csv(log))
    assert_identifies(result)
    assert loaded.fault_totals["uncommanded_motion_s"] == pytest.approx(20, abs=1)
    table = loaded.recording.table
    assert table["flagged"][table["t"].between(33, 53)].all() and not table["flagged"][table["t"] < 30].any()


def test_joystick_override_does_not_bias_parameters(log):
    logged, executed = draw_step_commands(90), draw_step_commands(90)
    executed[3000:4200] = draw_step_commands(12, 5)
    assert_identifies(
        calibrate_logs(Run.simulate(logged, motion=simulate_twists(executed)).write_csv(log))[1]
    )


def test_long_coasting_is_not_uncommanded_motion(log):
    truth = Interface(gain_x=0.9, gain_yaw=0.9, delay_s=0.6, lag_s=1.0)
    loaded, result = calibrate_logs(
        Run.simulate(draw_step_commands(120, hold_s=(3, 6)), truth).write_csv(log)
    )
    assert_identifies(result, truth)
    assert not loaded.fault_totals


@pytest.mark.parametrize(
    "stamp",
    [
        lambda t: EPOCH_S + t - 0.3,
        lambda t: EPOCH_S + t + 15,
        lambda t: 100 + t,
        lambda t: 0,
        lambda t: EPOCH_S + t - 3600 * (t > 30),
    ],
    ids=["a little behind", "ahead", "since boot", "unset", "reset midway"],
)
def test_stamp_clock_offset_does_not_bias_dead_time(tmp_path, stamp):
    run = Run.simulate()
    bag = (
        BagWriter()
        .add_commands(run, stamped=True)
        .add_odometry(run, stamp=stamp, jitter_s=0.04)
        .write(tmp_path / "a")
    )
    assert_identifies(calibrate_logs(bag)[1])


def test_half_speed_simulation_uses_simulated_time(tmp_path):
    writer = BagWriter().add_commands(Run.simulate()).add_odometry(Run.simulate(), stamp=lambda t: t + 5)
    writer.rows = [(2 * time_ns - EPOCH_S * 10**9, *rest) for time_ns, *rest in writer.rows]
    assert_identifies(calibrate_logs(writer.write(tmp_path / "a"))[1])


def test_unexcited_parameters_are_not_identified(log):
    _, result = calibrate_logs(Run.simulate(draw_step_commands(limits=(0.8, 0, 0))).write_csv(log))
    assert set(result.identified) == {"gain_x", "delay_s", "lag_s"}
    steady = np.tile([0.5, 0, 0.4], (3000, 1))
    _, result = calibrate_logs(Run.simulate(steady, motion=steady * [0.8, 1, 0.6]).write_csv(log))
    assert set(result.identified) == {"gain_x", "gain_yaw"}
    assert_identifies(result, names=result.identified)


def test_reached_limits_are_identified_on_three_axes(log):
    truth = Interface(
        gain_x=1.2, gain_y=0.7, gain_yaw=1.5, speed_limit=0.6, yaw_rate_limit=0.8, delay_s=0.3, lag_s=0.1
    )
    assert_identifies(
        calibrate_logs(Run.simulate(draw_step_commands(120, limits=(1, 0.6, 1)), truth).write_csv(log))[1],
        truth,
        Interface.model_fields,
    )


def test_fully_saturated_commands_give_no_gain(log):
    commands = draw_step_commands(90, limits=(1, 0, 0))
    commands[:, 0] += np.sign(commands[:, 0])
    _, result = calibrate_logs(
        Run.simulate(commands, TRUTH.model_copy(update={"speed_limit": 0.5})).write_csv(log)
    )
    assert result.intervals_by_name["gain_x"] is None
    assert result.intervals_by_name["speed_limit"]["mean"] == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize(("gain_x", "gain_yaw"), [(0.012, 0.02), (2e-5, -3e-5), (3.0, 0.34)])
def test_joystick_units_and_extreme_gains_are_identified(log, jackal, gain_x, gain_yaw):
    truth = TRUTH.model_copy(update={"gain_x": gain_x, "gain_yaw": gain_yaw})
    assert_identifies(
        calibrate_logs(
            Run.simulate(draw_step_commands() / [gain_x, 1, gain_yaw], truth).write_csv(log), platform=jackal
        )[1],
        truth,
    )


@pytest.mark.parametrize("noise", [0, 0.05])
def test_stationary_robot_has_unidentified_gains(log, noise):
    _, result = calibrate_logs(Run.simulate(motion=np.zeros((6000, 3)), noise=noise).write_csv(log))
    assert not result.identified and "did not move" in result.unidentified_gain_message


def test_interval_before_enabling_is_excluded(log):
    executed = draw_step_commands(90)
    executed[:5000] = 0
    loaded, result = calibrate_logs(
        Run.simulate(draw_step_commands(90), motion=simulate_twists(executed)).write_csv(log)
    )
    assert_identifies(result)
    assert loaded.fault_totals["ignored_commands_s"] > 20


def test_unmeasured_axis_gets_no_gain(log):
    _, result = calibrate_logs(Run.simulate().write_csv(log, drop=["vy", "wz", "x", "y", "yaw"]))
    assert_identifies(result, names=["gain_x"])
    assert result.unidentified_reasons["gain_yaw"] == "the log does not measure it"


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda table: table.assign(yaw=np.degrees(table["yaw"]), wz=np.degrees(table["wz"])),
        lambda table: table.assign(yaw=(90 - np.degrees(table["yaw"])) % 360),
        lambda table: table.assign(yaw=np.unwrap(table["yaw"]) + 4 * np.pi),
        lambda table: table.assign(t=1000 * table["t"]),
        lambda table: table.assign(t=np.rint(1e6 * (EPOCH_S + table["t"])).astype(int)),
        lambda table: table.assign(x=table["x"] + 5e5 + 3 * (table["t"] > 20), y=table["y"] + 4e6),
        lambda table: table.assign(**table[["x", "y", "yaw"]][::4].reindex(table.index).ffill()),
        lambda table: table.assign(x=0.0, y=0.0, yaw=0.0),
        lambda table: table.assign(vx=0.0, vy=0.0, wz=0.0),
        lambda table: table.assign(vx=table["vx"].abs()),
        lambda table: table.assign(vx=table["vx"].abs()).drop(columns=["x", "y", "yaw"]),
        lambda table: table.assign(family=np.where(table.index // 200 % 2, "policy", "excitation")),
        lambda table: table[~table["t"].between(20, 27)],
        lambda table: table.mask(np.random.default_rng(0).random(table.shape) < 0.02),
        lambda table: pd.concat([table, table]).sort_values("t"),
    ],
)
def test_table_defects_do_not_bias_parameters(log, corrupt):
    corrupt(Run.simulate().to_table()).to_csv(log, index=False)
    loaded, result = calibrate_logs(log)
    assert_identifies(result)
    table = loaded.recording.table.query("not flagged")
    assert all(table[name].corr(table[f"cmd_{name}"]) > 0.7 for name in ("vx", "wz"))
    assert table["wz"].abs().max() < 1


def test_positions_in_millimetres_are_rejected(log):
    table = Run.simulate().to_table()
    table.assign(x=1000 * table["x"], y=1000 * table["y"]).to_csv(log, index=False)
    with pytest.raises(EidaError, match="Give metres"):
        calibrate_logs(log)


def test_intervals_cover_true_gains_with_slip_and_acceleration_limit(log):
    is_covered = []
    for seed in range(12):
        rng, commands = np.random.default_rng(seed), draw_step_commands(60, seed, hold_s=(2, 5))
        target_twists, motion = simulate_twists(commands), np.zeros((6000, 3))
        for tick in range(1, 6000):
            motion[tick] = motion[tick - 1] + np.clip(target_twists[tick] - motion[tick - 1], -0.008, 0.008)
        slip = np.repeat(rng.normal(1, 0.1, (20, 3)), 300, axis=0)
        result = calibrate_logs(Run.simulate(commands, motion=motion * slip, seed=seed).write_csv(log))[
            1
        ].intervals_by_name
        is_covered += [
            result[name]["low"] < getattr(TRUTH, name) < result[name]["high"]
            for name in ("gain_x", "gain_yaw")
        ]
        assert result["gain_x"]["high"] - result["gain_x"]["low"] < 0.4
    assert np.mean(is_covered) > 0.8


def test_skid_steer_yaw_gain_is_robust_to_wheel_spin(request):
    """Gazebo's Jackal turns 1.36 times as fast as commanded, and hardly at all while its wheels spin."""
    result = identify_parameters(read_logs([request.config.rootpath / "data/jackal"]))
    assert result.identified["gain_yaw"]["mean"] == pytest.approx(1.36, abs=0.06)
