"""Time columns, units, encodings and tables with no header give the values that were logged."""

import math
import re

import numpy as np
import pandas as pd
import pytest

from eida.errors import EidaError
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.file_discovery import find_sources
from eida.recordings.read_options import build_read_options
from tests.recordings.synthetic import EPOCH_S, Run, draw_step_commands

ROWS = Run.simulate(draw_step_commands(8)).to_table().drop(columns=["cmd_vy", "vy"])
SECONDS, NANOSECONDS = np.divmod(np.rint(ROWS["t"] * 1e9).astype(int) + EPOCH_S * 10**9, 10**9)


def read_run(*paths, columns=None):
    (run,) = find_sources(paths, build_read_options(columns=columns), LogDiagnostics()).log_streams
    return run


def write_csv(path, table, **options):
    table.to_csv(path, index=False, **options)
    return path


def assert_matches_rows(run, motion_names=("vx", "wz", "x", "y", "yaw")):
    motion = run.reference or run.odometry
    for stream in (run.commands, motion):
        np.testing.assert_allclose(stream.time_s - run.commands.time_s[0], ROWS["t"], atol=1e-6)
    for name in ("vx", "wz"):
        np.testing.assert_allclose(run.commands.values[name], ROWS[f"cmd_{name}"], atol=1e-9)
    for name in motion_names:
        np.testing.assert_allclose(motion.values[name], ROWS[name], atol=1e-9)


def replace_time(table, **time_columns):
    return pd.concat([pd.DataFrame(time_columns), table.drop(columns="t")], axis=1)


@pytest.mark.parametrize(
    ("whole", "fraction", "unit_ns"),
    [
        ("s", "ns", 1),
        ("sec", "nanosec", 1),
        ("secs", "nsecs", 1),
        ("Seconds", "Nanoseconds", 1),
        ("stamp_s", "stamp_ns", 1),
        ("header.stamp.sec", "header.stamp.nanosec", 1),
        ("time", "nsec", 1),
        ("time (s)", "time (µs)", 1000),
        ("tv_sec", "tv_usec", 1000),
        ("s", "ms", 10**6),
    ],
)
def test_seconds_and_fraction_are_added(tmp_path, whole, fraction, unit_ns):
    table = replace_time(ROWS, **{fraction: NANOSECONDS // unit_ns, whole: SECONDS})
    assert_matches_rows(read_run(write_csv(tmp_path / "log.csv", table)))


def test_seconds_and_fraction_are_added_in_per_topic_files(tmp_path):
    table = replace_time(ROWS, s=SECONDS, ns=NANOSECONDS)
    write_csv(
        tmp_path / "command.csv",
        table[["s", "ns", "cmd_vx", "cmd_wz"]].set_axis(["s", "ns", "vx", "wz"], axis=1),
    )
    write_csv(tmp_path / "odom.csv", table.drop(columns=["cmd_vx", "cmd_wz"]))
    assert_matches_rows(read_run(tmp_path))


@pytest.mark.parametrize(
    "time_columns",
    [
        {"time_s": SECONDS, "time_ns": SECONDS * 10**9 + NANOSECONDS},
        {"time": ROWS["t"], "nsec": NANOSECONDS},
        {"time": ROWS["t"], "dt": 7.0, "loop_time_ms": 3},
        {"time (min)": ROWS["t"] / 60},
        {"t/s": ROWS["t"]},
        *(
            {"t (us)": [f"{round(1e6 * time_s):,}".replace(",", mark) for time_s in ROWS["t"]]}
            for mark in ",.\xa0"
        ),
        {"dt": ROWS["t"].diff()},
        {"delta_t (ms)": 1000 * ROWS["t"].diff().fillna(0.05)},
    ],
    ids=lambda columns: ", ".join(columns),
)
def test_other_time_columns_give_the_same_times(tmp_path, time_columns):
    assert_matches_rows(read_run(write_csv(tmp_path / "log.csv", replace_time(ROWS, **time_columns))))


def test_time_without_its_fraction_is_rejected(tmp_path):
    path = write_csv(tmp_path / "log.csv", replace_time(ROWS, time=SECONDS, rest=NANOSECONDS))
    with pytest.raises(EidaError, match=r"resolution of 1 s.*--column t_ns="):
        read_run(path)
    assert_matches_rows(read_run(path, columns=["t_ns=rest"]))


def test_time_steps_and_subscripted_commands_need_no_option(tmp_path):
    table = ROWS[["cmd_vx", "cmd_wz", "vx", "wz"]].set_axis(["v_c", "w_c", "v", "w"], axis=1).assign(dt=0.05)
    assert_matches_rows(read_run(write_csv(tmp_path / "log.csv", table)), ("vx", "wz"))
    assert_matches_rows(read_run(tmp_path / "log.csv", columns=["t=dt"]), ("vx", "wz"))


def test_time_steps_in_separate_files_are_rejected(tmp_path):
    write_csv(tmp_path / "cmd.csv", ROWS[["cmd_vx", "cmd_wz"]].assign(dt=0.05))
    write_csv(tmp_path / "odom.csv", ROWS[["vx", "wz"]].assign(dt=0.05))
    with pytest.raises(EidaError, match="dt gives no start time"):
        read_run(tmp_path)


@pytest.mark.parametrize(
    ("role", "name", "scale"),
    [
        ("x", "x (km)", 1000),
        ("x", "x_km", 1000),
        ("x", "X [ft]", 0.3048),
        ("x", "x (in)", 0.0254),
        ("x", "x (in mm)", 0.001),
        ("x", "x (m, map frame)", 1),
        ("x", "x (odom)", 1),
        ("yaw", "yaw (mrad)", 0.001),
        ("yaw", "yaw_mrad", 0.001),
        ("yaw", "yaw (º)", math.pi / 180),
        ("vx", "vx (ft/s)", 0.3048),
        ("vx", "vx_ft_s", 0.3048),
        ("vx", "speed km/h", 1 / 3.6),
        ("vx", "vx (m/min)", 1 / 60),
        ("vx", "vx [cm s⁻¹]", 0.01),
        ("vx", "vx (knots)", 1852 / 3600),
        ("wz", "wz (rpm)", math.tau / 60),
        ("wz", "omega_rpm", math.tau / 60),
        ("wz", "wz (mrad/s)", 0.001),
        ("wz", "wz (°/s)", math.pi / 180),
        ("wz", "omega_m", 1),
        ("cmd_vx", "cmd_vx_mph", 0.44704),
        ("cmd_vx", "cmd_vx (%)", 1),
        ("cmd_wz", "cmd_wz (rev/s)", math.tau),
    ],
)
def test_known_unit_is_converted(tmp_path, role, name, scale):
    table = ROWS.assign(**{role: ROWS[role] / scale}).rename(columns={role: name})
    assert_matches_rows(read_run(write_csv(tmp_path / "log.csv", table)))


@pytest.mark.parametrize(
    ("role", "name", "cause"),
    [
        ("x", "x (furlong)", "unknown unit 'furlong'"),
        ("x", "x (0.1 m)", "unknown unit '0.1 m'"),
        ("x", "x (km/h)", "'km/h' is not a unit of length"),
        ("vx", "vx (rpm)", "'rpm' is not a unit of speed"),
        ("vx", "speed (ticks/s)", "unknown unit 'ticks/s'"),
        ("vx", "vx_km", "'km' is not a unit of speed"),
        ("yaw", "yaw [gon]", "unknown unit 'gon'"),
        ("cmd_wz", "cmd_wz (m/s)", "'m/s' is not a unit of angular rate"),
        ("t", "time (frames)", "unknown unit 'frames'"),
    ],
)
def test_invalid_unit_is_rejected_by_name(tmp_path, role, name, cause):
    with pytest.raises(EidaError, match=re.escape(f"log.csv: column '{name}': {cause}")):
        read_run(write_csv(tmp_path / "log.csv", ROWS.rename(columns={role: name})))


def test_unit_of_unused_column_is_ignored(tmp_path):
    table = ROWS.drop(columns="vx").assign(**{"motor speed (rpm)": 900, "battery (V)": 12})
    run = read_run(write_csv(tmp_path / "log.csv", table))
    assert_matches_rows(run, ("wz", "x"))
    assert not run.odometry.has_signals("vx")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8-sig"])
def test_encoding_does_not_change_units(tmp_path, encoding):
    table = ROWS.assign(t=ROWS["t"] * 1e6, yaw=np.degrees(ROWS["yaw"]))
    text = table.rename(columns={"t": "t (µs)", "yaw": "yaw (°)"}).to_csv(index=False, sep="\t")
    (path := tmp_path / "log.csv").write_bytes(f"Messfahrt über Gelände\r\n{text}".encode(encoding))
    assert_matches_rows(read_run(path))


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (" ", "."), ("\t", "."), (";", ",")])
def test_headerless_table_is_read_by_index(tmp_path, separator, decimal):
    path = write_csv(tmp_path / "log.dat", ROWS, header=False, sep=separator, decimal=decimal)
    with pytest.raises(EidaError, match=r"no header.*0 to 7.*--column t=0"):
        read_run(path)
    assert_matches_rows(read_run(path, columns=[f"{name}={index}" for index, name in enumerate(ROWS)]))


def write_dat_files(directory, command_name, command_columns=("t", "cmd_vx", "cmd_wz")):
    np.savetxt(
        directory / command_name, ROWS[list(command_columns)], header="Time [s] forward velocity [m/s]"
    )
    np.savetxt(
        directory / "groundtruth.dat",
        ROWS[["t", "x", "y", "yaw"]],
        header="Time [s] x [m] y [m] o [rad]",
    )


POSE_INDICES = ["t=0", "x=1", "y=2", "yaw=3"]


@pytest.mark.parametrize(
    ("command_name", "command_columns"),
    [("robot1.dat", ["t", "cmd_vx", "cmd_wz"]), ("control.dat", ["t", "cmd_vx", "cmd_wz", "t"])],
    ids=["by column count", "by file name"],
)
def test_indices_are_assigned_to_command_and_motion_files(tmp_path, command_name, command_columns):
    write_dat_files(tmp_path, command_name, command_columns)
    assert_matches_rows(
        read_run(tmp_path, columns=[*POSE_INDICES, "cmd_vx=1", "cmd_wz=2"]), ("x", "y", "yaw")
    )


def test_ambiguous_indices_need_a_file_name(tmp_path):
    write_dat_files(tmp_path, "a.dat", ["t", "cmd_vx", "cmd_wz", "t"])
    with pytest.raises(EidaError, match=r"index 1 to both.*a\.dat:cmd_vx=1"):
        read_run(tmp_path, columns=[*POSE_INDICES, "cmd_vx=1", "cmd_wz=2"])
    columns = [
        "t=0",
        "a.dat:cmd_vx=1",
        "a.dat:cmd_wz=2",
        *(f"groundtruth:{pair}" for pair in POSE_INDICES[1:]),
    ]
    assert_matches_rows(read_run(tmp_path, columns=columns), ("x", "y", "yaw"))


def test_index_out_of_range_is_rejected(tmp_path):
    with pytest.raises(EidaError, match=r"--column yaw=8: .* has columns 0 to 7"):
        read_run(write_csv(tmp_path / "log.csv", ROWS, header=False), columns=["t=1", "cmd_vx=2", "yaw=8"])


def write_topic_echo(path, *fields):
    """Write `fields` after a ROS 2 header's stamp, as `ros2 topic echo --csv` does."""
    rows = pd.DataFrame(dict(enumerate([SECONDS, NANOSECONDS, *fields]))).to_csv(index=False, header=False)
    path.write_text(f"WARNING: topic [/{path.stem}] does not appear to be published yet\n{rows}")


@pytest.mark.parametrize(
    "columns", [None, ["t=0", "cmd_vx=3", "cmd_wz=8", "x=4", "y=5", "qz=9", "qw=10", "vx=47", "wz=52"]]
)
def test_ros2_topic_echo_is_read(tmp_path, columns):
    write_topic_echo(tmp_path / "cmd_vel.csv", "", ROWS["cmd_vx"], 0.0, 0.0, 0.0, 0.0, ROWS["cmd_wz"])
    pose = [ROWS["x"], ROWS["y"], 0.0, 0.0, 0.0, np.sin(ROWS["yaw"] / 2), np.cos(ROWS["yaw"] / 2)]
    twist, covariance = [ROWS["vx"], 0.0, 0.0, 0.0, 0.0, ROWS["wz"]], [0.1] * 36
    write_topic_echo(tmp_path / "odom.csv", "odom", "base_link", *pose, *covariance, *twist, *covariance)
    assert_matches_rows(read_run(tmp_path, columns=columns))


def test_ros2_topic_echo_of_unstamped_twist_is_rejected(tmp_path):
    twist = pd.DataFrame(dict(enumerate([ROWS["cmd_vx"], 0.0, 0.0, 0.0, 0.0, ROWS["cmd_wz"]])))
    with pytest.raises(EidaError, match=r"no time.*TwistStamped"):
        read_run(write_csv(tmp_path / "cmd_vel.csv", twist, header=False))
