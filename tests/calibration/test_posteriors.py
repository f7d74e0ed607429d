import numpy as np
import pytest
from scipy import special, stats

from eida.calibration import parameters as layout
from eida.calibration.baselines.particle_filter import PublishedFilter
from eida.calibration.estimators.model_selection import DefaultEstimator
from eida.calibration.estimators.tempered_smc import TemperedPosterior
from eida.calibration.measurements import Measurements
from eida.calibration.prior import build_heavy_tailed_prior, build_published_prior, remove_prior_shrinkage
from eida.calibration.probes.probe_set import build_probe_set
from eida.calibration.rollout import STEP_S
from eida.platforms import load_platform
from eida.robots.interface import Interface, sample_interface
from eida.robots.model import ModelRobot

B2 = load_platform("b2")
TRUE_INTERFACE = Interface(
    gain_x=1.0, gain_y=0.8, gain_yaw=0.7, speed_limit=0.75, yaw_rate_limit=0.9, delay_s=0.11, lag_s=0.15
)


def simulate_probes(indices, interface=TRUE_INTERFACE):
    robot = ModelRobot(B2, [interface])
    for index in indices:
        commands = build_probe_set(B2).planned_measurements[index].commands
        yield Measurements.from_steps(
            B2, commands, np.array([robot.step(command[None], STEP_S).twist_body[0] for command in commands])
        )


def run_metropolis(log_target, start, rng, steps):
    """Run parallel random-walk chains. The proposal is tuned only during the burn-in, which is the first half."""
    states, densities, history = start.copy(), log_target(start), []
    for step in range(steps):
        if step < steps // 2 and step % 50 == 0:
            cholesky_factor = 0.6 * np.linalg.cholesky(np.cov(states) + 1e-6 * np.eye(len(states)))
        proposed = states + cholesky_factor @ rng.standard_normal(states.shape)
        candidate = log_target(proposed)
        accepted = np.log(rng.random(len(candidate))) < candidate - densities
        states, densities = np.where(accepted, proposed, states), np.where(accepted, candidate, densities)
        history.append(states)
    return np.hstack(history[steps // 2 :: 10])


def test_tempered_posterior_matches_long_mcmc_run():
    """The yaw limit is never reached, so its posterior is the prior truncated on one side."""
    rng, prior = np.random.default_rng(0), build_heavy_tailed_prior(B2)
    posterior = TemperedPosterior(prior, rng)
    for new in simulate_probes([7, 3, 91, 38, 101]):
        posterior.update(new)
    data, belief = posterior.measurements, posterior.belief
    start = layout.encode_interface(TRUE_INTERFACE)[:, None] + 0.01 * rng.standard_normal(
        (layout.SIMPLE_ROW_COUNT, 128)
    )
    chain = run_metropolis(
        lambda x: prior.compute_log_density(x) + data.compute_log_likelihood(data.predict_means(x)),
        start,
        rng,
        3000,
    )
    low, high = np.quantile(chain, [0.05, 0.95], axis=1)
    std = (high - low) / 3.29
    assert np.abs((belief.estimate[:, 0] - chain.mean(axis=1)) / std).max() < 0.25
    assert np.abs((np.array(belief.interval(belief.particles)) - [low, high]) / std).max() < 0.5


def test_evidence_matches_monte_carlo_marginal_likelihood():
    rng, prior = np.random.default_rng(1), build_heavy_tailed_prior(B2)
    posterior, (new,) = TemperedPosterior(prior, rng), simulate_probes([3])
    posterior.update(new)
    brute_force = special.logsumexp(
        new.compute_log_likelihood(new.predict_means(prior.sample(50_000, rng))), b=1 / 50_000
    )
    assert posterior.log_evidence == pytest.approx(brute_force, abs=0.3)


def test_published_prior_matches_sample_interface():
    rng = np.random.default_rng(2)
    sampled_interfaces = np.array([layout.encode_interface(sample_interface(B2, rng)) for _ in range(3000)]).T
    correlated, independent = (
        build_published_prior(platform).sample(3000, rng) for platform in (B2, remove_prior_shrinkage(B2))
    )
    assert (
        min(stats.ks_2samp(a, b).pvalue for a, b in zip(sampled_interfaces[:6], correlated, strict=False))
        > 0.001
    )
    assert [np.corrcoef(samples[:2])[0, 1] for samples in (correlated, independent)] == pytest.approx(
        [0.8, 0], abs=0.05
    )
    assert independent[0].std() == pytest.approx(correlated[0].std(), rel=0.05)


def test_heavy_tailed_density_matches_its_samples():
    """Importance sampling from the prior must reproduce the mean of a known target density."""
    prior = build_heavy_tailed_prior(B2)
    samples = prior.sample(200_000, np.random.default_rng(3))
    mean, std = np.array([[0.1, 0.1, 0.1, 0, 0, 0.18, -1.8], [0.1, 0.1, 0.1, 0.15, 0.15, 0.02, 0.1]])[
        ..., None
    ]
    weights = special.softmax(
        stats.norm(mean, std).logpdf(samples).sum(axis=0) - prior.compute_log_density(samples)
    )
    assert np.abs((samples @ weights - mean[:, 0]) / std[:, 0]).max() < 0.1


def test_published_filter_is_overconfident_and_default_estimator_is_not():
    relative_errors = {}
    for estimator_class in (PublishedFilter, DefaultEstimator):
        estimator = estimator_class(B2, np.random.default_rng(4))
        for new in simulate_probes([7, 3, 91, 38, 101, 5, 203, 85]):
            estimator.update(new, np.zeros(3), flagged=False)
        belief = estimator.belief
        low, high = belief.interval(belief.particles[:4])
        error = np.abs(belief.estimate[:4, 0] - layout.encode_interface(TRUE_INTERFACE)[:4])
        assert error.max() < 0.15
        relative_errors[estimator_class] = (error / (high - low)).max()
    assert relative_errors[DefaultEstimator] < 1 < relative_errors[PublishedFilter]


def test_published_filter_ignores_flagged_probe():
    estimator = PublishedFilter(B2, np.random.default_rng(5))
    before = estimator.belief.estimate
    estimator.update(*simulate_probes([7]), np.zeros(3), flagged=True)
    assert (estimator.belief.estimate == before).all()
