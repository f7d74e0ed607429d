from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from eida.calibration.identifiability import summarize_extended_parameters, summarize_interface_parameters
from eida.calibration.loop import record_session
from eida.calibration.measurements import Measurements
from eida.calibration.methods import METHODS
from eida.calibration.prior import bias_gain_prior
from eida.calibration.response_monitor import ResponseMonitor
from eida.calibration.result import Calibration
from eida.calibration.session import Session
from eida.errors import EidaError
from eida.platforms import load_platform
from eida.recordings.recording import COMMAND
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot

B2, JACKAL = load_platform("b2"), load_platform("jackal")
TYPICAL_INTERFACE = Interface(
    gain_x=0.9, gain_y=0.8, gain_yaw=1.1, speed_limit=0.7, yaw_rate_limit=0.8, delay_s=0.1, lag_s=0.15
)


class FilteredRobot(ModelRobot):
    """A model robot whose commands and readings pass through functions, and which records its commands."""

    def __init__(
        self,
        interface=TYPICAL_INTERFACE,
        filter_command=lambda command: command,
        filter_readings=lambda readings: readings,
        platform=B2,
    ):
        super().__init__(platform, [interface], brake=True)
        self.filter_command, self.filter_readings, self.commands = filter_command, filter_readings, []

    def step(self, commands, duration_s):
        self.commands.append(commands[0])
        return self.filter_readings(super().step(self.filter_command(commands[0])[None], duration_s))


@pytest.fixture
def run_calibration(tmp_path):
    def run_session(robot, platform=B2, method="default", max_s=120, obey_stop=True, seed=0):
        session = Session(platform, METHODS[method], np.random.default_rng(seed), max_s, obey_stop)
        return session, record_session(robot, session, seed, tmp_path / "recording.parquet").table

    return run_session


def test_session_converges_and_calibration_predicts_and_inverts(run_calibration, tmp_path):
    session, _ = run_calibration(FilteredRobot())
    assert session.convergence and session.history[-1].time_s < 40 and not session.belief.is_extended
    Calibration(B2, "floor", session.belief).save(tmp_path / "calibration.safetensors")
    calibration = Calibration.load(tmp_path)
    assert calibration.predict([[0.5, -0.3, 0.4], [1, 0, -1]]) == pytest.approx(
        np.array([[0.45, -0.24, 0.44], [0.7, 0, -0.8]]), rel=0.08
    )
    assert calibration.predict(calibration.command_for([0.4, 0.2, -0.5])) == pytest.approx(
        [0.4, 0.2, -0.5], abs=1e-3
    )
    # For an unreachable twist, the smallest command that reaches the limit.
    assert calibration.command_for([2, 0, 0]) == pytest.approx([0.7 / 0.9, 0, 0], abs=0.08)
    with pytest.raises(EidaError, match="three finite numbers"):
        calibration.predict([1, np.nan, 0])


def test_uncommanded_axis_and_unreached_limits_are_unidentified(run_calibration):
    session, table = run_calibration(
        FilteredRobot(Interface(gain_x=0.34, gain_yaw=0.7, delay_s=0.3, lag_s=0.3), platform=JACKAL), JACKAL
    )
    estimates = summarize_interface_parameters(session.belief, JACKAL, table[COMMAND].to_numpy())
    assert [name for name, estimate in estimates.items() if estimate is None] == [
        "gain_y",
        "speed_limit",
        "yaw_rate_limit",
    ]
    assert [estimates[name]["mean"] for name in ("gain_x", "gain_yaw", "delay_s", "lag_s")] == pytest.approx(
        [0.34, 0.7, 0.3, 0.3], rel=0.15
    )


def test_session_identifies_dead_zone_reverse_gain_and_cross_coupling(run_calibration):
    def filter_command(command):
        vx, vy, wz = command
        if np.linalg.norm(command / [0.3, 0.2, 0.3]) <= 1:
            return np.zeros(3)
        return np.array([vx * (0.7 if vx < 0 else 1), vy - 0.15 * wz, wz])

    def compute_errors(seed):
        robot = FilteredRobot(Interface(delay_s=0.1, lag_s=0.15), filter_command)
        session, _ = run_calibration(robot, max_s=90, obey_stop=False, seed=seed)
        calibration = Calibration(B2, "floor", session.belief)
        commands = np.array([[0.15, 0, 0], [0.8, 0, 0], [-0.8, 0, 0], [0, 0, 0.8]])
        residuals = [calibration.predict(command) - filter_command(command) for command in commands]
        means = {
            name: estimate and estimate["mean"]
            for name, estimate in summarize_extended_parameters(session.belief, B2).items()
        }
        return (
            np.linalg.norm(np.multiply(residuals, [1, 1, 0.5]), axis=1).max(),
            np.abs(filter_command(calibration.command_for([-0.5, 0, 0.5])) - [-0.5, 0, 0.5]).max(),
            abs(means["dead_zone_x_forward"] - 0.3),
            abs(means["gain_x_reverse"] / means["gain_x_forward"] - 0.7),
        )

    # Rounding changes which probes are selected, so one seed's result depends on the processor.
    median_errors = np.median([compute_errors(seed) for seed in range(3)], axis=0)
    assert (median_errors < [0.06, 0.06, 0.07, 0.07]).all(), median_errors


def replace_readings_after(time_s, **changes):
    return lambda readings: replace(readings, **changes) if readings.time_s > time_s else readings


def raise_keyboard_interrupt(readings):
    if abs(readings.time_s - 2.0) < 0.01:
        raise KeyboardInterrupt
    return readings


@pytest.mark.parametrize(
    ("robot_options", "error", "message"),
    [
        (
            {"filter_readings": replace_readings_after(2, twist_body=np.full((1, 3), np.nan))},
            EidaError,
            "not finite",
        ),
        (
            {"filter_readings": replace_readings_after(2, twist_body=np.full((1, 3), 1e30))},
            EidaError,
            "exceed 10000",
        ),
        ({"filter_readings": replace_readings_after(2, flagged=np.ones(1, bool))}, EidaError, "fell"),
        (
            {"filter_readings": replace_readings_after(2, reference_pose=np.array([[2.9, 0, 0]]))},
            EidaError,
            "left the workspace",
        ),
        ({"interface": Interface(gain_x=0, gain_y=0, gain_yaw=0)}, EidaError, "does not move"),
        ({"interface": Interface(gain_yaw=-1)}, EidaError, "against its wz"),
        ({"filter_readings": raise_keyboard_interrupt}, KeyboardInterrupt, None),
    ],
)
def test_aborted_session_commands_zero_and_saves_recording(
    run_calibration, tmp_path, robot_options, error, message
):
    robot = FilteredRobot(**robot_options)
    with pytest.raises(error, match=message):
        run_calibration(robot)
    assert np.any(robot.commands) and not robot.commands[-1].any()
    saved = pd.read_parquet(tmp_path / "recording.parquet")
    assert 1 < saved["t"].max() < 30
    assert saved[COMMAND].to_numpy()[:-1] == pytest.approx(np.array(robot.commands[: len(saved) - 1]))
    assert not saved.loc[saved["flagged"] | saved["vx"].isna(), COMMAND].to_numpy().any()


@pytest.mark.parametrize("platform", [B2, JACKAL])
def test_session_recenters_robot_near_boundary(run_calibration, platform):
    class OffCenterRobot(FilteredRobot):
        def reset(self, poses, seed):
            return super().reset(np.array([[2.3, 1.0, 1.0]]), seed)

    session, table = run_calibration(
        OffCenterRobot(Interface(lag_s=0.15), platform=platform), platform, max_s=1
    )
    assert np.hypot(table["x"], table["y"]).iloc[-1] < 1
    # The recentring counts as motion and as data.
    assert session.history[-1].motion_m > 1.5
    assert session.history[-1].predicted_error < session.history[0].predicted_error


def test_session_excludes_probes_that_triggered_brake(run_calibration):
    session, _ = run_calibration(
        FilteredRobot(TYPICAL_INTERFACE.model_copy(update={"speed_limit": 0.3})), method="published", max_s=60
    )
    assert 0 < session.flagged_probe_count < 0.6 * len(session.history)


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_session_recovers_from_biased_gain_prior(run_calibration, factor):
    session, _ = run_calibration(FilteredRobot(), bias_gain_prior(B2, factor))
    assert session.min_clearance_m > 0.4 and session.history[-1].time_s < 40
    assert np.exp(session.belief.estimate[:3, 0]) == pytest.approx([0.9, 0.8, 1.1], rel=0.1)


def test_record_session_reports_progress_and_needs_no_path():
    session, fractions = Session(B2, METHODS["default"], np.random.default_rng(0), max_s=3), []
    recording = record_session(
        FilteredRobot(), session, 0, on_progress=lambda fraction, _: fractions.append(fraction)
    )
    assert len(fractions) == len(recording.table) and fractions[0] < 0.1 and fractions[-1] == 1


@pytest.mark.parametrize(
    ("gain", "max_delay_s", "expected_fault"),
    [(1, 0, "against its vx"), (1, 1, None), (-1, 1, "against its vx"), (0, 1, "does not move")],
)
def test_response_monitor_tolerates_dead_time_up_to_max_delay(gain, max_delay_s, expected_fault):
    # The dead time is half the square wave's period, so the response is in antiphase with the command.
    commands = np.outer(np.r_[np.tile(np.repeat([1.5, -1.5], 10), 3), np.zeros(20)], [1, 0, 0])
    segment = Measurements.from_steps(JACKAL, commands, gain * np.roll(commands, 10, axis=0))
    fault = ResponseMonitor(JACKAL, max_delay_s).detect_fault(segment)
    assert expected_fault in fault if expected_fault else fault is None
