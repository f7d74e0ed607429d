"""`calibrate` and `collect` for a live robot, through a fake ROS client."""

from dataclasses import replace

import numpy as np
import pytest

from eida.calibration.identifiability import summarize_interface_parameters
from eida.calibration.loop import record_session
from eida.calibration.methods import get_calibration_method
from eida.calibration.session import Session
from eida.collection.live import LiveCollector
from eida.errors import EidaError, SafetyStopError
from eida.platforms import load_platform
from eida.recordings.recording import COMMAND, POSE
from eida.robots.interface import Interface
from eida.ros.robot import RosRobot
from eida.ros.step_result import StopReason
from eida.safety.geofence import Geofence
from tests.ros.fake_client import FakeRosClient
from tests.ros.fake_robot import build_room_world

TRUE_INTERFACE = Interface(gain_x=0.8, gain_yaw=0.34, delay_s=0.1, lag_s=0.2)


def create_live_robot(client, reference=None):
    return RosRobot(client, client.platform, reference, [client.get_scan()], 0.15)


def run_calibration(client, tmp_path, reference=None, max_s=25):
    robot = create_live_robot(client, reference)
    session = Session(
        client.platform, get_calibration_method("default"), np.random.default_rng(0), max_s, robot=robot
    )
    recording = record_session(robot, session, 0, tmp_path / "recording.parquet")
    estimates = summarize_interface_parameters(session.belief, client.platform, np.array(client.commands))
    return {name: estimate["mean"] for name, estimate in estimates.items() if estimate}, recording


def assert_matches_interface(estimates, interface=TRUE_INTERFACE):
    for name in ("gain_x", "gain_yaw", "delay_s", "lag_s"):
        assert estimates[name] == pytest.approx(getattr(interface, name), rel=0.02, abs=0.02)


def assert_amplitudes_rise_stepwise(client, min_final_amplitude):
    """Assert that no probe exceeds the earlier ones by more than a quarter of a velocity limit."""
    axes = client.platform.axes
    amplitudes = np.abs(client.commands)[:, axes] / client.platform.velocity_limits[axes]
    segments = np.split(amplitudes, np.flatnonzero(~amplitudes.any(axis=1)))
    running_maxima = np.maximum.accumulate([segment.max(axis=0, initial=0) for segment in segments])
    assert np.diff(running_maxima, axis=0).max() <= 0.25 + 1e-9
    assert running_maxima[-1].min() >= min_final_amplitude


def test_amplitude_ramp_reaches_velocity_limits_stepwise(tmp_path):
    client = FakeRosClient(load_platform("b2"), Interface(gain_x=0.8, gain_y=0.8, gain_yaw=0.8, lag_s=0.2))
    run_calibration(client, tmp_path, max_s=20)
    assert_amplitudes_rise_stepwise(client, min_final_amplitude=0.75)


def test_calibration_ignores_echoed_twist_at_10_hz(jackal, tmp_path):
    client = FakeRosClient(jackal, TRUE_INTERFACE, odometry_hz=10)
    client.odometry_filter = lambda row, command: np.r_[row[:4], command]
    estimates, recording = run_calibration(client, tmp_path)
    assert_matches_interface(estimates)
    assert "only echoes the command" in " ".join(recording.notes)


def test_scan_matching_corrects_wheel_scale_error(jackal, tmp_path):
    assert_matches_interface(
        run_calibration(FakeRosClient(jackal, TRUE_INTERFACE, wheel_scale=1.2), tmp_path, "scans")[0]
    )


def test_calibration_starts_slowly_and_stays_in_workspace_with_high_gain(jackal, tmp_path):
    interface = Interface(gain_x=3, gain_yaw=2, delay_s=0.2, lag_s=0.3)
    client = FakeRosClient(jackal, interface)
    assert_matches_interface(run_calibration(client, tmp_path)[0], interface)
    speeds = np.abs(client.commands)[:, 0]
    assert speeds[: round(4 / 0.05)].max() == pytest.approx(0.2)
    assert_amplitudes_rise_stepwise(client, min_final_amplitude=0.25)
    assert min(Geofence(jackal).compute_clearance(pose.tolist()) for pose in client.path) > 0.2


def test_calibration_is_unbiased_by_deadman_interruptions(jackal, tmp_path):
    client = FakeRosClient(jackal, TRUE_INTERFACE)
    step = client.step

    def step_with_deadman_releases(command, duration_s):
        released = 2.2 < client.time_s % 5 < 2.8
        result = step(np.zeros(3) if released else command, duration_s)
        return replace(
            result, stop_reason=StopReason("deadman", "the dead-man switch is released") if released else None
        )

    client.step = step_with_deadman_releases
    estimates, recording = run_calibration(client, tmp_path, max_s=40)
    assert_matches_interface(estimates)
    assert recording.table["flagged"].sum() > 3


@pytest.mark.parametrize(
    ("interface", "expected_message"),
    [
        (Interface(gain_x=0, gain_yaw=0), "does not move"),
        (Interface(gain_yaw=0, lag_s=0.1), "does not follow wz"),
        (Interface(gain_x=-1, lag_s=0.1), "against its vx"),
        (Interface(), "only echoes the command"),
    ],
)
def test_calibration_aborts_for_faulty_robot(jackal, tmp_path, interface, expected_message):
    client = FakeRosClient(jackal, interface)
    with pytest.raises(EidaError, match=expected_message):
        run_calibration(client, tmp_path, max_s=240)
    assert (tmp_path / "recording.parquet").exists() and (client.closed or not client.commands[-1].any())


def test_calibration_stops_before_wall_inside_workspace(jackal, tmp_path):
    client = FakeRosClient(jackal, Interface(lag_s=0.1), build_room_world(0.9))
    with pytest.raises(EidaError, match="too close"):
        run_calibration(client, tmp_path)
    assert client.closed
    client.closed = False
    client.step(np.zeros(3), 2.0)
    assert not client.has_collided


def test_calibration_rejects_robot_that_is_already_moving(jackal, tmp_path):
    client = FakeRosClient(jackal)
    step = client.step
    client.step = lambda command, duration_s: step(np.array([0.3, 0, 0]), duration_s)
    with pytest.raises(EidaError, match="moving already"):
        run_calibration(client, tmp_path)


@pytest.mark.parametrize("gain", [0.7, 1.6])
def test_collector_covers_velocity_limits_within_workspace(jackal, shipped, tmp_path, gain):
    client = FakeRosClient(
        jackal,
        Interface(gain_x=gain, delay_s=0.1, lag_s=0.2),
        build_room_world(posts=[(1.5, 1)]),
        tick_s=0.02,
    )
    collector = LiveCollector(jackal, shipped.navigator(), {"excitation": 0.7, "policy": 0.3}, 0, tmp_path)
    collector.record_runs(create_live_robot(client), 120, 0.35, lambda *_: None)
    table = collector.recording.table
    assert collector.recording.duration_s == pytest.approx(120, abs=2) and set(table["family"]) == {
        "excitation",
        "policy",
    }
    assert (
        min(Geofence(jackal).compute_clearance(pose.tolist()) for pose in client.path) > 0.1
        and not client.has_collided
    )
    assert np.abs(table[COMMAND][:10]).to_numpy().max() < 0.35
    assert (table["cmd_vx"].abs() > 1).mean() > 0.03 and (table["cmd_wz"].abs() > 0.8).mean() > 0.1
    assert (table[COMMAND].to_numpy().any(axis=1)).mean() > 0.7
    assert (
        np.abs(np.array(client.path)[:, None] - table[POSE].to_numpy()[::50]).sum(axis=2).min(axis=0).max()
        < 1e-6
    )


def test_collector_stops_unresponsive_robot_and_resumes_from_saved_runs(jackal, tmp_path):
    with pytest.raises(SafetyStopError, match="does not move"):
        client = FakeRosClient(jackal, Interface(gain_x=0, gain_yaw=0))
        LiveCollector(jackal, None, {"excitation": 1}, 0, tmp_path).record_runs(
            create_live_robot(client), 120, 0.35, lambda *_: None
        )
    assert client.closed
    assert LiveCollector(jackal, None, {"excitation": 1}, 0, tmp_path).recording.duration_s > 3
