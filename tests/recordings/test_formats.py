import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from eida.errors import EidaError
from eida.geometry import compose_poses, compute_relative_pose
from eida.platforms.topics import Topics
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.file_discovery import find_sources
from eida.recordings.logs import open_logs
from eida.recordings.read_options import LogReadOptions
from tests.recordings.assertions import assert_identifies, calibrate_logs
from tests.recordings.synthetic import EPOCH_S, TRUTH, BagWriter, Run, draw_step_commands, simulate_twists

RUN = Run.simulate()
# Wheel odometry that cannot observe slip, and so reports gains of 1.
WHEELS = Run.simulate(interface=TRUTH.model_copy(update={"gain_x": 1, "gain_yaw": 1}))


@pytest.mark.parametrize(("kind", "stamped"), [("bag", False), ("db3", True), ("mcap", False)])
def test_each_bag_format_gives_true_parameters(tmp_path, kind, stamped):
    bag = BagWriter(kind).add_commands(RUN, stamped=stamped).add_odometry(RUN).write(tmp_path / "run")
    loaded, result = calibrate_logs(bag)
    assert_identifies(result)
    assert not loaded.fault_totals


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_split_bag_without_metadata_is_one_run(tmp_path, kind):
    changes = np.flatnonzero(np.diff(RUN.commands, axis=0, prepend=9).any(axis=1))
    writer = BagWriter(kind).add_commands(RUN, ticks=changes).add_odometry(RUN)
    whole = open_logs([writer.write(tmp_path / "whole")]).recording
    (directory := tmp_path / "split").mkdir()
    for index, span_s in ((9, (0, 31)), (10, (31, 99))):
        part = writer.write(tmp_path / f"part_{index}", span_s)
        file = part if part.is_file() else next(part.glob(f"*.{kind}"))
        file.rename(directory / file.name)
    pd.testing.assert_frame_equal(open_logs([directory]).recording.table, whole.table)


def test_bag_without_definitions_and_with_unknown_type_is_read(tmp_path):
    writer = BagWriter().add_commands(RUN).add_odometry(RUN)
    bag = writer.add_message("/beacon", 1, writer.build_message("lab_msgs/Beacon", 2.0, "north")).write(
        tmp_path / "run"
    )
    with sqlite3.connect(next(bag.glob("*.db3"))) as database:
        database.execute("DELETE FROM message_definitions")
        database.execute("UPDATE messages SET data = x'00' WHERE length(data) < 30")
    loaded, result = calibrate_logs(bag)
    assert_identifies(result)
    assert "lab_msgs/msg/Beacon" in [topic.type for topic in loaded.topics]


@pytest.mark.parametrize(("kind", "stamped"), [("bag", True), ("db3", True), ("mcap", False)])
def test_ackermann_commands_are_read_as_speed_and_steering_angle(tmp_path, kind, stamped):
    run = Run.simulate(draw_step_commands(10))
    bag = (
        BagWriter(kind).add_ackermann_commands(run, stamped=stamped).add_odometry(run).write(tmp_path / "run")
    )
    if kind == "db3":
        with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database, database:
            database.execute("DELETE FROM message_definitions")
    (streams,) = find_sources([bag], LogReadOptions(), LogDiagnostics()).log_streams
    assert (streams.commands.name, streams.odometry.name) == ("/drive", "/odom")
    commands = np.column_stack([streams.commands.values[name] for name in ("vx", "vy", "wz")])
    np.testing.assert_allclose(commands, run.commands[::10], atol=1e-6)


def build_topic_tables(run):
    """Return the command and odometry tables, with columns named by message field path."""
    rows, command_rows = run.to_table(), run.to_table(every=10)
    commands = {
        "linear.x": command_rows["cmd_vx"],
        "linear.y": 0,
        "linear.z": 0,
        "angular.x": 0,
        "angular.z": command_rows["cmd_wz"],
    }
    odometry = {
        "header.seq": rows.index,
        "header.frame_id": "odom",
        **{f"pose.pose.position.{name}": rows.get(name, 0) for name in "xyz"},
        **{f"pose.pose.orientation.{name}": 0 for name in "xy"},
        "pose.pose.orientation.z": np.sin(rows["yaw"] / 2),
        "pose.pose.orientation.w": np.cos(rows["yaw"] / 2),
        "pose.covariance0": 0.1,
        "twist.twist.linear.x": rows["vx"],
        "twist.twist.linear.y": rows["vy"],
        "twist.twist.angular.z": rows["wz"],
    }
    return {
        "/robot/cmd_vel": pd.DataFrame(commands).set_axis(EPOCH_S + command_rows["t"]),
        "/robot/odom": pd.DataFrame(odometry).set_axis(EPOCH_S + rows["t"]),
    }


def export_as_bagpy(directory, topics):
    for topic, rows in topics.items():
        if "header.seq" in rows:
            seconds, nanoseconds = np.divmod(np.rint((rows.index - EPOCH_S) * 1e9).astype(int), 10**9)
            rows = rows.assign(**{"header.stamp.secs": seconds + 500, "header.stamp.nsecs": nanoseconds})
        rows.to_csv(directory / f"{topic.replace('/', '-')}.csv", index_label="Time")
    (directory / "rosout.csv").write_text("Time,level,msg\n1800000000.5,2,started\n")


def export_as_rostopic(directory, topics):
    for topic, rows in topics.items():
        rows = rows.set_axis(np.rint(rows.index * 1e9).astype(int))
        rows = rows.assign(**{"header.stamp": rows.index}) if "header.seq" in rows else rows
        rows.add_prefix("field.").to_csv(directory / f"{topic.rpartition('/')[2]}.txt", index_label="%time")


def export_as_plotjuggler(directory, topics):
    parts = [
        rows.rename(columns=lambda name, topic=topic: f"{topic}/{name.replace('.', '/')}")
        for topic, rows in topics.items()
    ]
    pd.concat(parts).sort_index().to_csv(directory / "export.csv", index_label="__time")


@pytest.mark.parametrize("export", [export_as_bagpy, export_as_rostopic, export_as_plotjuggler])
def test_bag_exports_give_true_parameters(tmp_path, export):
    export(tmp_path, build_topic_tables(RUN))
    assert_identifies(calibrate_logs(tmp_path)[1])
    assert_identifies(calibrate_logs(*(file for file in tmp_path.iterdir() if file.stem != "rosout"))[1])


def test_parquet_with_custom_names_units_and_time_index_is_read(tmp_path):
    rows = RUN.to_table()
    columns = {
        "speedCmd": rows["cmd_vx"],
        "yaw_rate_cmd": rows["cmd_wz"],
        "heading [deg]": np.degrees(rows["yaw"]),
    }
    table = pd.DataFrame({**columns, "x_mm": 1000 * rows["x"], "y_mm": 1000 * rows["y"], "goal_x": 3.0})
    table.set_axis(pd.to_datetime(EPOCH_S + rows["t"], unit="s").rename("timestamp")).to_parquet(
        tmp_path / "log.parquet"
    )
    assert_identifies(calibrate_logs(tmp_path / "log.parquet")[1])


def test_unrecognised_columns_can_be_mapped(tmp_path):
    RUN.to_table().rename(columns={"cmd_vx": "throttle", "cmd_wz": "stick"}).drop(columns="cmd_vy").to_csv(
        tmp_path / "a.csv"
    )
    with pytest.raises(EidaError, match="--column cmd_vx="):
        calibrate_logs(tmp_path / "a.csv")
    assert_identifies(calibrate_logs(tmp_path / "a.csv", columns=["cmd_vx=throttle", "cmd_wz=Stick"])[1])


def test_directory_tree_of_step_responses_is_read(tmp_path):
    for trial, level in enumerate(np.random.default_rng(0).uniform(-1, 1, (12, 3)) * [1, 0, 1]):
        (directory := tmp_path / f"day{trial % 2}").mkdir(exist_ok=True)
        Run.simulate(np.tile(level, (250, 1)), seed=trial).write_csv(directory / f"{trial}.csv")
    (tmp_path / "day0/plan.csv").write_text("trial,cmd_vx,cmd_wz\n0,0.5,0.1\n")
    loaded, result = calibrate_logs(tmp_path)
    assert_identifies(result)
    assert loaded.recording.table["group"].nunique() == 12


def test_trials_with_clock_restarts_are_split_by_episode_column(tmp_path):
    parts = [Run.simulate(draw_step_commands(20, seed)).to_table().assign(episode=seed) for seed in range(3)]
    pd.concat(parts).to_csv(tmp_path / "log.csv", index=False)
    assert_identifies(calibrate_logs(tmp_path / "log.csv")[1])


@pytest.mark.parametrize("start_s", [EPOCH_S, EPOCH_S + 0.7, 0])
def test_tum_file_is_aligned_as_reference_on_any_clock(tmp_path, start_s):
    bag = BagWriter().add_commands(RUN).add_odometry(WHEELS).write(tmp_path / "run")
    assert_identifies(calibrate_logs(bag, RUN.write_tum(tmp_path / "slam.txt", start_s))[1])


def test_rotated_tum_reference_needs_no_odometry(tmp_path):
    commands = RUN.write_csv(tmp_path / "commands.csv", drop=["vx", "vy", "wz", "x", "y", "yaw"])
    camera = Run(RUN.commands, RUN.twists, compose_poses(RUN.poses, np.array([0, 0, -np.pi / 2])))
    assert_identifies(
        calibrate_logs(commands, reference=str(camera.write_tum(tmp_path / "camera.tum", 0)))[1]
    )
    with pytest.raises(EidaError, match="do not overlap"):
        calibrate_logs(commands, RUN.write_tum(tmp_path / "late.tum"))


@pytest.mark.parametrize(("topic", "reference"), [("/vicon/robot/pose", None), ("/slam_pose", "/slam_pose")])
def test_reference_topic_reveals_wheel_slip(tmp_path, topic, reference):
    bag = BagWriter().add_commands(RUN).add_odometry(WHEELS).add_poses(RUN, topic).write(tmp_path / "run")
    assert_identifies(calibrate_logs(bag, reference=reference)[1])


@pytest.mark.parametrize("kind", ["bag", "db3"])
def test_tf_frame_is_used_as_reference(tmp_path, kind):
    writer = BagWriter(kind).add_commands(RUN).add_odometry(WHEELS)
    corrections = compose_poses(RUN.poses, compute_relative_pose(WHEELS.poses, np.zeros(3)))
    for tick in range(0, len(RUN.poses), 5):
        writer.add_transform(tick / 100, "odom", "base_link", WHEELS.poses[tick]).add_transform(
            tick / 100, "map", "odom", corrections[tick]
        )
    bag = writer.write(tmp_path / "run")
    assert_identifies(calibrate_logs(bag, reference="map")[1])
    with pytest.raises(EidaError, match="Frames: base_link, map, odom"):
        calibrate_logs(bag, reference="world")


def test_backwards_clockwise_lidar_is_used_as_reference(tmp_path):
    commands = draw_step_commands(30)
    run, wheels = (
        Run.simulate(commands),
        Run.simulate(commands, motion=simulate_twists(commands) * [1.2, 1, 1.6]),
    )
    bag = BagWriter().add_commands(run).add_odometry(wheels).add_scans(run).write(tmp_path / "run")
    assert "--reference scans" in open_logs([bag]).recording.notes[0]
    assert_identifies(calibrate_logs(bag, reference="scans")[1])


def test_ambiguous_topics_are_listed_and_selectable(tmp_path, jackal):
    other = Run.simulate(draw_step_commands(seed=1))
    writer = (
        BagWriter()
        .add_commands(RUN, "/a/cmd_vel")
        .add_commands(other, "/b/cmd_vel")
        .add_odometry(RUN, "/a/odom")
    )
    bag = (
        writer.add_odometry(other, "/b/odom")
        .add_odometry(other, "/b/odometry/filtered")
        .write(tmp_path / "run")
    )
    with pytest.raises(EidaError, match=r"/a/cmd_vel, /b/cmd_vel\. Select one with --command-topic"):
        calibrate_logs(bag)
    with pytest.raises(EidaError, match=r"no commands on /cmd_vel.*/a/cmd_vel"):
        calibrate_logs(bag, command_topic="/cmd_vel")
    assert_identifies(calibrate_logs(bag, command_topic="/a/cmd_vel")[1])
    assert_identifies(
        calibrate_logs(bag, platform=jackal.model_copy(update={"topics": Topics(command="/a/cmd_vel")}))[1]
    )


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_empty_or_truncated_bag_is_rejected(tmp_path, kind):
    writer = BagWriter(kind).add_commands(RUN).add_odometry(RUN)
    with pytest.raises(EidaError, match="is empty"):
        open_logs([writer.write(tmp_path / "empty", (0, 0))])
    bag = writer.write(tmp_path / "run")
    file = bag if bag.is_file() else next(bag.glob(f"*.{kind}"))
    for size in (file.stat().st_size // 2, 0):
        file.write_bytes(file.read_bytes()[:size])
        with pytest.raises(EidaError, match="is empty" if size == 0 else "truncated"):
            open_logs([bag])


def test_bag_without_commands_or_motion_is_rejected(tmp_path):
    with pytest.raises(EidaError, match=r"no commands.*/odom"):
        open_logs([BagWriter().add_odometry(RUN).write(tmp_path / "a")])
    with pytest.raises(EidaError, match="no odometry or pose"):
        open_logs([BagWriter().add_commands(RUN).write(tmp_path / "b")])
