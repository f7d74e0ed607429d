"""The arguments of `read_logs`: which files of a directory are logs, and which options apply to a log."""

import numpy as np
import pytest

from eida.errors import EidaError
from eida.platforms.platform import BUILTIN_PLATFORM_DIRECTORY
from eida.platforms.topics import Topics
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.file_discovery import find_sources
from eida.recordings.logs import read_logs
from eida.recordings.read_options import LogReadOptions
from eida.ros.shadow_mode import ShadowChannel
from eida.storage.runs import open_run
from tests.recordings.synthetic import BagWriter, Run, draw_step_commands

RUN = Run.simulate(draw_step_commands(6))


def list_read_files(*logs):
    return find_sources(logs, LogReadOptions(), LogDiagnostics()).files


@pytest.fixture
def project(tmp_path):
    """A directory with one log, one run of eida and one shadow log."""
    recording = read_logs([RUN.write_csv(tmp_path / "log.csv")])
    with open_run(tmp_path / "runs/earlier", "inspect", {}, ["recording.parquet"]) as run:
        recording.save(run.directory / "recording.parquet")
        run.finalize_outputs({})
    shadow = ShadowChannel(None, tmp_path / "dry_run.csv")
    np.savetxt(shadow._file, RUN.to_table().drop(columns=["vx", "vy", "wz"]), delimiter=",")
    shadow._file.close()
    return tmp_path


def test_walk_skips_outputs_of_eida(project):
    assert list_read_files(project) == [project / "log.csv"]
    assert any("Skipped 2 output(s) of eida" in note for note in read_logs([project]).notes)
    with pytest.raises(EidaError, match=r"only outputs of eida, such as .*earlier"):
        list_read_files(project / "runs")


def test_named_output_directory_is_read(project):
    recording = project / "runs/earlier/recording.parquet"
    assert list_read_files(project / "runs/earlier") == [recording]
    assert list_read_files(project, project / "runs/earlier") == [project / "log.csv", recording]


def test_recording_outside_output_directory_is_read(project):
    (project / "runs/earlier/run.json").unlink()
    assert list_read_files(project / "runs") == [project / "runs/earlier/recording.parquet"]


@pytest.mark.parametrize(
    ("log", "topics", "columns", "cause"),
    [
        ("log.csv", {"command_topic": "/cmd_vel"}, [], "--command-topic /cmd_vel: .* no topics"),
        ("log.csv", {"odometry_topic": "/odom"}, [], "--odometry-topic /odom: .* no topics"),
        ("log.csv", {"scan_topic": "/scan"}, [], "--scan-topic /scan: .* no topics"),
        ("log.csv", {}, ["cmd_vx=throttle"], "no table that was read has a column 'throttle'"),
        ("log.csv", {}, ["cmd_vx=1"], "only to a table with no header"),
        ("log.csv", {}, ["throttle=cmd_vx"], "--column throttle: no such name"),
        ("run.bag", {}, ["cmd_vx=throttle"], "not to bags"),
        ("run.bag", {"scan_topic": "/scan"}, [], "--scan-topic /scan: .* with --reference scans"),
    ],
)
def test_unused_option_is_rejected(tmp_path, log, topics, columns, cause):
    RUN.write_csv(tmp_path / "log.csv")
    BagWriter("bag").add_commands(RUN).add_odometry(RUN).write(tmp_path / "run")
    with pytest.raises(EidaError, match=cause):
        read_logs([tmp_path / log], columns=columns, **topics)


def test_trajectory_does_not_replace_the_chosen_reference(tmp_path):
    bag = BagWriter("bag").add_commands(RUN).add_odometry(RUN).add_poses(RUN, "/slam").write(tmp_path / "run")
    trajectory, options = RUN.write_tum(tmp_path / "other.tum"), LogReadOptions(Topics(reference="/slam"))
    assert not find_sources([tmp_path], options, LogDiagnostics()).trajectories
    with pytest.raises(EidaError, match="both a reference pose"):
        read_logs([bag, trajectory], reference="/slam")


def test_read_logs_accepts_one_path_or_several_as_strings_or_paths(tmp_path):
    path = RUN.write_csv(tmp_path / "log.csv")
    expected = read_logs([path]).content_hash
    assert [read_logs(logs).content_hash for logs in (path, str(path), (str(path),))] == [expected] * 3
    with pytest.raises(EidaError, match="`logs` is empty"):
        read_logs([])


@pytest.mark.parametrize("columns", [{"cmd_vx": "throttle"}, ["cmd_vx=throttle"], "cmd_vx=throttle"])
def test_read_logs_accepts_columns_as_mapping_or_strings(tmp_path, columns):
    RUN.to_table().rename(columns={"cmd_vx": "throttle"}).to_csv(tmp_path / "renamed.csv", index=False)
    expected = read_logs(RUN.write_csv(tmp_path / "log.csv")).content_hash
    assert read_logs(tmp_path / "renamed.csv", columns=columns).content_hash == expected


def test_read_logs_accepts_platform_as_name_path_or_object(tmp_path, jackal):
    bag = BagWriter("bag").add_commands(RUN).add_odometry(RUN).write(tmp_path / "run")
    expected = read_logs(bag, jackal).content_hash
    for platform in ("jackal", BUILTIN_PLATFORM_DIRECTORY / "jackal.toml"):
        assert read_logs(bag, platform).content_hash == expected
    with pytest.raises(EidaError, match="no_such_robot"):
        read_logs(bag, "no_such_robot")


def test_scan_matching_reports_progress_and_prints_nothing(tmp_path, capfd):
    bag, updates = (
        BagWriter("bag").add_commands(RUN).add_odometry(RUN).add_scans(RUN).write(tmp_path / "run"),
        [],
    )
    read_logs(bag, reference="scans", on_progress=updates.append)
    assert [update[:3] for update in updates] == [("Matching scans", count, 60) for count in range(1, 61)]
    assert capfd.readouterr() == ("", "")
