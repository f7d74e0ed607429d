import numpy as np
import pytest
from scipy import special

from eida.calibration import parameters as layout
from eida.calibration.accuracy import compute_peak_responses
from eida.calibration.baselines.information_gain import compute_probe_information_gains
from eida.calibration.belief import Belief
from eida.calibration.prior import build_published_prior
from eida.calibration.probes import selectors
from eida.calibration.probes.command_distribution import compute_command_fractions
from eida.calibration.probes.probe_set import build_probe_set
from eida.calibration.probes.variance_reduction import compute_brake_probability, predict_response_variances
from eida.calibration.probes.workspace import find_safe_probes
from eida.geometry import compose_poses
from eida.platforms import load_platform
from eida.robots.interface import Interface, VelocityInterfaceWrapper
from eida.robots.model import IdealRobot
from eida.safety.geofence import Geofence

B2 = load_platform("b2")
PROBES = build_probe_set(B2)
ALL_SAFE = np.ones(208, bool)


def sample_belief(particle_count, spread_scale=1.0):
    particles = build_published_prior(B2).sample(particle_count, np.random.default_rng(0))
    mean = particles.mean(axis=1, keepdims=True)
    return Belief.from_particles(mean + spread_scale * (particles - mean))


def estimate_information_gain_by_nested_monte_carlo(belief, probe):
    """Return the mean of log p(y | θ) − log p(y), over simulated outcomes of the probe."""
    measurements, rng = PROBES.planned_measurements[probe], np.random.default_rng(1)
    measurements = measurements.mask_after_step(len(measurements.commands) // 5 * 5)
    whitened = (
        (measurements.predict_means(belief.particles) * np.sqrt(measurements.precisions)[..., None])
        .reshape(-1, len(belief.weights))
        .T
    )
    outcomes = whitened + rng.standard_normal(whitened.shape)
    log_likelihoods = outcomes @ whitened.T - np.square(whitened).sum(axis=1) / 2
    return np.mean(np.diag(log_likelihoods) - special.logsumexp(log_likelihoods, axis=1, b=belief.weights))


@pytest.mark.parametrize("probe", [2, 37, 99, 207])
def test_information_gain_is_tight_upper_bound_of_nested_monte_carlo(probe):
    for spread_scale, tolerance in ((0.2, 0.1), (1.0, 0.6)):
        belief = sample_belief(2000, spread_scale)
        excess = compute_probe_information_gains(belief, PROBES)[
            probe
        ] - estimate_information_gain_by_nested_monte_carlo(belief, probe)
        assert -0.07 < excess < tolerance


def test_information_gain_on_limit_is_zero_below_it_and_without_saturation():
    particles = np.array(
        [layout.encode_interface(Interface(speed_limit=limit)) for limit in (0.6, 0.7, 0.8)]
    ).T
    gains = compute_probe_information_gains(Belief.from_particles(particles), PROBES)
    below = np.linalg.norm(PROBES.peak_commands[:, :2], axis=1) < 0.6
    assert gains[below].max() < 1e-6 < 0.5 < gains.max()
    assert (
        compute_probe_information_gains(Belief.from_particles(particles), PROBES, saturation=False).max()
        < 1e-6
    )


def test_predicted_variances_match_kalman_update():
    belief, probe = sample_belief(128), 165
    measurements = PROBES.planned_measurements[probe]
    readings = measurements.predict_means(belief.particles).reshape(-1, 128)
    responses = (compute_peak_responses(belief.particles, PROBES) * PROBES.weights[:, None]).reshape(-1, 128)
    joint, output_count = np.cov(readings, responses, bias=True), len(readings)
    gain = np.linalg.solve(
        joint[:output_count, :output_count] + np.diag(1 / measurements.precisions.ravel()),
        joint[:output_count, output_count:],
    )
    expected = (
        np.diag(joint[output_count:, output_count:] - joint[output_count:, :output_count] @ gain)
        .reshape(26, 4, 3)
        .sum(axis=-1)
    )
    assert predict_response_variances(belief, PROBES)[2][probe] == pytest.approx(expected, rel=0.01)


def test_brake_probability_matches_simulation_and_bounds_default_selector():
    particles = sample_belief(200).particles + np.array([0.3, 0.3, 0.3, 0, 0, 0, 0])[:, None]
    interfaces = [
        Interface(**dict(zip(layout.PARAMETER_NAMES, values, strict=True)))
        for values in layout.in_si_units(particles).T
    ]
    robot = VelocityInterfaceWrapper(IdealRobot(200), interfaces, brake=True)
    was_braked = np.any(
        [
            robot.step(np.tile(command, (200, 1)), 0.05).flagged
            for command in PROBES.planned_measurements[7].commands
        ],
        axis=0,
    )
    risks = compute_brake_probability(Belief.from_particles(particles), PROBES)
    assert risks[7] == pytest.approx(was_braked.mean()) and risks[7] > 0.5
    selector = selectors.create_variance_reduction_selector(
        selectors.SelectorConfig(np.random.default_rng(0), compute_command_fractions(PROBES))
    )
    assert risks[np.isfinite(selector(Belief.from_particles(particles), PROBES, ALL_SAFE))].max() <= 0.2


def test_default_selector_balances_planner_directions_and_worst_direction():
    turning = compute_command_fractions(PROBES, np.array([[0, 0, 0.5]]))
    selector = selectors.create_variance_reduction_selector(
        selectors.SelectorConfig(np.random.default_rng(0), turning, use_planner_weights=True)
    )
    spreads = np.random.default_rng(0).standard_normal((layout.SIMPLE_ROW_COUNT, 128))
    center = layout.encode_interface(Interface(lag_s=0.15, delay_s=0.1))[:, None]
    for gain_stds, axis in (([0.1, 0.1, 0.1], 2), ([0.001, 0.3, 0.001], 1)):
        belief = Belief.from_particles(center + spreads * np.r_[gain_stds, np.zeros(4)][:, None])
        assert PROBES.peak_commands[selector(belief, PROBES, ALL_SAFE).argmax(), axis] != 0


def test_uniform_selector_visits_every_peak_before_repeating():
    selector = selectors.create_uniform_selector(
        selectors.SelectorConfig(np.random.default_rng(0), compute_command_fractions(PROBES))
    )
    selections = np.array([selector(None, PROBES, ALL_SAFE).argmax() for _ in range(208)])
    assert len(set(selections[:104] // 2)) == 104 and len(set(selections)) == 208


def test_find_safe_probes_matches_simulated_paths():
    interface = Interface(gain_x=1.2, gain_y=1.1, gain_yaw=1.3, speed_limit=1.0, delay_s=0.1, lag_s=0.15)
    pose, robot = [1.3, -1.4, 0.6], VelocityInterfaceWrapper(IdealRobot(208), [interface] * 208)
    robot.reset(np.tile(pose, (208, 1)), seed=0)
    commands = np.stack(
        [
            np.pad(measurements.commands, ((0, 60 - len(measurements.commands)), (0, 0)))
            for measurements in PROBES.planned_measurements
        ],
        axis=1,
    )
    poses = np.array([robot.step(command, 0.05).best_pose for command in commands])
    corners = np.array([[x, y, 0] for x in (-0.55, 0.55) for y in (-0.25, 0.25)])
    max_extents = np.abs(compose_poses(poses[:, :, None], corners)[..., :2]).max(axis=(0, 2, 3))
    safe, _ = find_safe_probes(
        Geofence(B2), Belief.from_particles(layout.encode_interface(interface)[:, None]), PROBES, pose
    )
    assert 0 < safe.sum() < 208
    assert max_extents[safe].max() < 2.55 and max_extents[~safe].min() > 2.45
