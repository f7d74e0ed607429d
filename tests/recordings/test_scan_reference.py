"""`--reference scans`: the lidar's mount is checked against the motion, and poses are timed at mid-sweep."""

import numpy as np
import pytest

from eida.errors import EidaError
from eida.geometry import compute_relative_pose
from eida.platforms.topics import Topics
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.file_discovery import find_sources
from eida.recordings.read_options import LogReadOptions
from eida.recordings.time_sync import synchronize_streams
from tests.recordings.synthetic import EPOCH_S, BagWriter, Run

COMMANDS = np.repeat([[0.5, 0, 0], [0.3, 0, 0.9], [-0.3, 0, -0.8], [0.5, 0, -0.6], [0.1, 0, 1]], 200, axis=0)
RUN = Run.simulate(COMMANDS, noise=0)


def write_bag(directory, tf_mount=(0, 0, 0), odometry=RUN, run=RUN, **sweep_options):
    writer = BagWriter("bag").add_commands(run).add_sweeps(run, **sweep_options)
    if odometry:
        writer.add_odometry(
            odometry, stamp=lambda time_s: EPOCH_S + time_s + sweep_options.get("clock_offset_s", 0)
        )
    if tf_mount:
        writer.add_transform(0, "base_link", "laser", tf_mount, "/tf_static")
    return writer.write(directory / "run")


def read_reference(bag, platform=None):
    (run,) = find_sources(
        [bag], LogReadOptions(Topics(reference="scans"), platform=platform), LogDiagnostics()
    ).log_streams
    return synchronize_streams(run, LogDiagnostics()).reference


def assert_matches_path(reference, run=RUN):
    poses = np.column_stack([reference.values[name] for name in ("x", "y", "yaw")])
    np.testing.assert_allclose(poses, compute_relative_pose(run.poses[0], run.poses[:-20:20]), atol=0.05)


@pytest.mark.parametrize("odometry", [RUN, None], ids=["odometry", "commands only"])
@pytest.mark.parametrize(
    ("sweep_options", "cause"),
    [
        ({"mount": (0, 0, np.pi)}, r"faces -?1(79|80)°, but tf gives 0°"),
        ({"mount": (0.1, 0, 0.5)}, r"faces (28|29|30)°, but tf gives 0°"),
        ({"mirrored": True}, "scans are mirrored"),
    ],
    ids=["backwards", "turned", "mirrored"],
)
def test_mount_that_contradicts_the_motion_is_rejected(tmp_path, odometry, sweep_options, cause):
    with pytest.raises(EidaError, match=f"/scan: .*lidar.*{cause}"):
        read_reference(write_bag(tmp_path, odometry=odometry, **sweep_options))


def test_backwards_lidar_is_rejected_on_a_circle(tmp_path):
    run = Run.simulate(np.tile([0.5, 0, 0.3], (800, 1)), noise=0)
    with pytest.raises(EidaError, match="but tf gives 0°"):
        read_reference(write_bag(tmp_path, odometry=run, run=run, mount=(0, 0, np.pi)))


def test_platform_mount_replaces_a_contradicted_one(tmp_path, jackal):
    lidar = jackal.lidar.model_copy(update={"x": 0.1, "yaw": np.pi})
    bag = write_bag(tmp_path, mount=(0.1, 0, np.pi))
    assert_matches_path(read_reference(bag, jackal.model_copy(update={"lidar": lidar})))


def test_unknown_mount_is_estimated(tmp_path):
    assert_matches_path(
        read_reference(write_bag(tmp_path, tf_mount=None, odometry=None, mount=(0.2, 0.1, 2.0)))
    )


def test_mirrored_odometry_does_not_invalidate_the_mount(tmp_path):
    odometry = Run.simulate(COMMANDS * [1, 1, -1], noise=0)
    assert_matches_path(read_reference(write_bag(tmp_path, odometry=odometry)))


@pytest.mark.parametrize(
    ("latency_s", "clock_offset_s", "odometry"),
    [(0, 0, RUN), (0.19, 0, None), (0.4, 0, RUN), (0.25, 15, RUN), (0.18, -15, None)],
    ids=["logged at stamp", "logged after sweep", "late", "odometry's clock", "unknown clock"],
)
def test_poses_are_timed_at_mid_sweep(tmp_path, latency_s, clock_offset_s, odometry):
    bag = write_bag(
        tmp_path, odometry=odometry, sweep_s=0.18, latency_s=latency_s, clock_offset_s=clock_offset_s
    )
    reference = read_reference(bag)
    true_yaw = np.unwrap(RUN.poses[:, 2])
    shifts_s = np.arange(-0.3, 0.3, 0.005)
    errors = [
        np.std(
            np.interp(reference.time_s - EPOCH_S + shift_s, RUN.time_s, true_yaw) - reference.values["yaw"]
        )
        for shift_s in shifts_s
    ]
    assert shifts_s[np.argmin(errors)] == pytest.approx(0, abs=0.02)
