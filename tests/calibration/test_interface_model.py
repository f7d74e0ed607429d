import numpy as np
import pytest

from eida.calibration import parameters as layout
from eida.calibration.accuracy import compute_directional_errors, compute_peak_responses
from eida.calibration.error_lower_bound import compute_error_lower_bound
from eida.calibration.estimators.gauss_newton import build_extended_prior
from eida.calibration.measurements import Measurements
from eida.calibration.probes.probe_set import build_probe_set
from eida.calibration.rollout import STEP_S, predict_window_means
from eida.calibration.steady_state import compute_steady_state
from eida.platforms import load_platform
from eida.robots.interface import Interface, VelocityInterfaceWrapper, sample_interface
from eida.robots.model import IdealRobot, ModelRobot

B2 = load_platform("b2")


def encode_particle(**fields):
    return layout.encode_interface(Interface(**fields))[:, None]


@pytest.mark.parametrize("delay_s", [0.0, 0.05, 0.137, 0.93])
def test_rollout_step_response_matches_closed_form(delay_s):
    parameters = encode_particle(
        gain_x=1.5, gain_y=2, gain_yaw=0.7, speed_limit=1, delay_s=delay_s, lag_s=0.2
    )
    times_s = STEP_S * np.arange(1, 61)
    # (0.9, 1.2) saturates at a norm of 1.
    exact = np.outer(1 - np.exp(-np.maximum(times_s - delay_s, 0) / 0.2), [0.6, 0.8, -0.35])
    means = predict_window_means(parameters, np.tile([0.6, 0.6, -0.5], (60, 1)), np.arange(5, 61, 5))
    assert means[..., 0] == pytest.approx(exact.reshape(12, 5, 3).mean(axis=1), abs=1e-5)


def test_rollout_matches_simulated_interface_over_probe_sequence():
    rng = np.random.default_rng(0)
    interfaces = [sample_interface(B2, rng) for _ in range(70)]
    commands = np.vstack(
        [build_probe_set(B2).planned_measurements[index].commands for index in rng.integers(208, size=6)]
    )
    robot = VelocityInterfaceWrapper(IdealRobot(70), interfaces)
    twists = np.array([robot.step(np.tile(command, (70, 1)), STEP_S).twist_body.T for command in commands])
    parameters = np.array([layout.encode_interface(interface) for interface in interfaces]).T
    assert (
        np.abs(predict_window_means(parameters, commands, np.arange(len(commands)) + 1) - twists).max()
        < 0.003
    )


def test_extended_model_applies_dead_zone_directional_gain_and_coupling():
    parameters = np.zeros((layout.EXTENDED_ROW_COUNT, 1))
    parameters[: layout.SIMPLE_ROW_COUNT] = encode_particle()
    parameters[layout.LOG_DEAD_ZONE : layout.MIXING] = np.log(0.2)
    parameters[layout.MIXING_BY_SIGN] = 0.1  # x from |x|
    parameters[layout.MIXING + 5] = -0.3  # y from yaw
    commands = np.array([[0.08, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 0, 1], [1, 0.08, 0]])
    expected = [[0, 0, 0], [1.1, 0, 0], [-0.9, 0, 0], [0, -0.3, 1], [1.1, 0.08, 0]]
    assert compute_steady_state(parameters, commands)[..., 0] == pytest.approx(np.array(expected), abs=1e-3)


@pytest.mark.parametrize(("name", "count"), [("b2", 208), ("jackal", 64)])
def test_probes_span_velocity_limits_and_cost_their_integral(name, count):
    platform = load_platform(name)
    probes = build_probe_set(platform)
    assert len(probes.planned_measurements) == count
    assert np.abs(np.vstack([plan.commands for plan in probes.planned_measurements])).max(
        axis=0
    ) == pytest.approx(platform.velocity_limits)
    # Two raised-cosine ramps of 0.4 s have the area of 0.4 s at the peak.
    speeds = np.linalg.norm(probes.peak_commands * [1, 1, 0.5], axis=1)
    assert probes.cost_m == pytest.approx(speeds * np.tile([1.0, 1.6], count // 2))


def test_window_noise_matches_likelihood_precision():
    commands = build_probe_set(B2).planned_measurements[6].commands
    robot = ModelRobot(B2, [Interface(gain_x=0, gain_y=0, gain_yaw=0)] * 2000)
    twists = np.array([robot.step(np.tile(command, (2000, 1)), STEP_S).twist_body for command in commands])
    windows = [
        Measurements.from_steps(B2, commands, twists[:, robot]).average_windows() for robot in range(2000)
    ]
    assert np.std([window.means for window in windows], axis=0) == pytest.approx(
        windows[0].precisions ** -0.5, rel=0.07
    )


def test_gain_error_affects_only_directions_on_its_axis():
    probes = build_probe_set(B2)
    truth = compute_peak_responses(encode_particle(), probes)[..., 0]
    errors = compute_directional_errors(
        compute_peak_responses(encode_particle(gain_y=1.1), probes), truth, probes, False
    )[:, 0]
    by_direction = dict(zip(map(tuple, probes.directions), errors, strict=True))
    assert by_direction[0, -1, 0] == pytest.approx(0.1, abs=1e-6)
    assert by_direction[1, 1, 0] == pytest.approx(0.06 / np.hypot(1, 0.6), abs=1e-6)
    assert by_direction[1, 0, 1] == 0


def test_error_lower_bound_with_asymmetric_gain_is_zero_only_for_extended_model():
    probes = build_probe_set(B2)
    truth = probes.peaks * np.where(probes.peaks < 0, [0.7, 1, 1], 1)
    start = build_extended_prior(B2)[0][:, None]
    assert compute_error_lower_bound(start[: layout.SIMPLE_ROW_COUNT], truth, probes).max() > 0.15
    assert compute_error_lower_bound(start, truth, probes).max() < 0.01


@pytest.mark.parametrize(
    ("command", "brake", "braked"), [(0.8, True, True), (0.7, True, False), (0.8, False, False)]
)
def test_brake_engages_for_one_second_after_limit_is_far_exceeded(command, brake, braked):
    robot = VelocityInterfaceWrapper(IdealRobot(1), [Interface(speed_limit=0.5)], brake)
    readings = [robot.step(np.array([[command, 0, 0]]), 0.1) for _ in range(15)]
    flags = [False] * 3 + [braked] * 10 + [False] * 2
    assert [reading.flagged[0] for reading in readings] == flags
    assert [reading.twist_body[0, 0] for reading in readings] == pytest.approx(np.where(flags, 0, 0.5))
