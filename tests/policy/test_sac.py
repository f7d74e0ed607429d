"""The explicit gradients against autograd, on the losses as the SAC paper states them."""

from functools import partial

import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from eida.policy import sac as sac_module
from eida.policy.layers import convert_to_torch
from eida.policy.losses import MAX_LOG_STD, MIN_LOG_STD, TransitionBatch
from eida.policy.network import forward
from eida.policy.recipes import SacSettings
from eida.policy.replay import ReplayBuffer
from eida.policy.sac import Sac
from eida.simulation.simulator import SimulatorStep

OBSERVATION_SIZE, RANGE_COUNT, ACTION_COUNT, ROW_COUNT = 12, 7, 3, 200
SETTINGS = SacSettings(
    normalise_inputs=False,
    hidden=(16, 24, 16),
    batch=ROW_COUNT,
    entropy_weight=0.3,
    learn_entropy_weight=True,
)
NOISE = torch.randn(ROW_COUNT, ACTION_COUNT, generator=torch.Generator().manual_seed(1))


@pytest.fixture(params=["one shard", "three shards", "as on a GPU"])
def sac(request, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3 if request.param == "three shards" else 1)
    if request.param == "as on a GPU":
        monkeypatch.setattr(
            sac_module,
            "_bind_gradient_kernel",
            lambda kernel, *arguments: partial(convert_to_torch(kernel), *arguments),
        )
    agent = Sac(SETTINGS, OBSERVATION_SIZE, RANGE_COUNT, ACTION_COUNT, seed=0)
    agent.target_critics.initialise_parameters(agent.generator)
    agent.actor.get_named_parameters()["bias_3"][0, 0, -1] = MIN_LOG_STD  # Some rows are clamped, others not.
    agent.noise[:] = NOISE
    return agent


@pytest.fixture
def batch(sac):
    return TransitionBatch(*(part.uniform_(generator=sac.generator) for part in sac.batch))


def clone_with_gradients(network):
    return {name: tensor.clone().requires_grad_() for name, tensor in network.get_named_parameters().items()}


def compute_outputs(parameters, inputs):
    values = torch.cat(
        [1 / (inputs[:, :RANGE_COUNT] + parameters["log_beta"].exp()), inputs[:, RANGE_COUNT:]], dim=1
    )
    for layer in range(4):
        values = (values.relu() if layer else values) @ parameters[f"weight_{layer}"] + parameters[
            f"bias_{layer}"
        ]
    return values


def sample_reference_actions(actor, observations):
    mean, log_std = compute_outputs(actor, observations)[0].chunk(2, dim=1)
    std, squash = log_std.clamp(MIN_LOG_STD, MAX_LOG_STD).exp(), TanhTransform(cache_size=1)
    actions = squash(mean + std * NOISE)
    return actions, TransformedDistribution(Normal(mean, std), squash).log_prob(actions).sum(dim=1)


def compute_q_values(critics, observations, actions):
    return compute_outputs(critics, torch.cat([observations, actions], dim=1))[..., 0]


def assert_gradients(network, optimiser, parameters):
    gradients = network._replace(flat_parameters=optimiser.gradients[0])
    for name, gradient in gradients.get_named_parameters().items():
        torch.testing.assert_close(gradient, parameters[name].grad, rtol=2e-3, atol=2e-6)


def test_critic_gradients_match_autograd(sac, batch):
    critics = clone_with_gradients(sac.critics)
    actions, log_probability = sample_reference_actions(
        clone_with_gradients(sac.actor), batch.next_observations
    )
    value = (
        compute_q_values(clone_with_gradients(sac.target_critics), batch.next_observations, actions)
        .min(dim=0)
        .values
    )
    target = batch.returns + batch.discounts * (value - 0.3 * log_probability)
    (
        0.5
        * (compute_q_values(critics, batch.observations, batch.actions) - target).square().mean(dim=1).sum()
    ).backward()
    sac.step_critics()
    assert_gradients(sac.critics, sac.optimisers["critics"], critics)


def test_actor_and_entropy_gradients_match_autograd(sac, batch):
    actor = clone_with_gradients(sac.actor)
    actions, log_probability = sample_reference_actions(actor, batch.observations)
    difference = (
        compute_q_values(clone_with_gradients(sac.critics), batch.observations, actions).detach().diff(dim=0)
    )
    # This makes each critic the lower one for some rows.
    sac.critics.get_named_parameters()["bias_3"][0] += difference.mean()
    (
        0.3 * log_probability
        - compute_q_values(clone_with_gradients(sac.critics), batch.observations, actions).amin(dim=0)
    ).mean().backward()
    sac.step_actor()
    assert_gradients(sac.actor, sac.optimisers["actor"], actor)
    assert sac.optimisers["entropy"].gradients.item() == pytest.approx(
        ACTION_COUNT - log_probability.mean().item(), abs=1e-4
    )


def test_sac_solves_contextual_bandit():
    agent = Sac(
        SacSettings(hidden=(32, 32), batch=128, entropy_weight=0.005, learning_rate=3e-3), 2, 1, 1, seed=0
    )
    torch.manual_seed(0)
    for _ in range(1200):
        states, actions = torch.rand(128, 2), 2 * torch.rand(128, 1) - 1
        agent.batch.observations[:], agent.batch.actions[:] = states, actions
        agent.batch.returns[:] = -(actions[:, 0] - (states[:, 1] - 0.5)).square()
        agent.update()
    learned_actions = convert_to_torch(forward)(agent.actor, states, states[:, :0])[-1][0, :, 0].tanh()
    assert (learned_actions - (states[:, 1] - 0.5)).abs().mean() < 0.06


def test_replay_returns_stop_at_episode_end_and_write_position():
    settings = SacSettings(discount=0.5, return_steps=3)
    batch = Sac(settings, observation_size=1, range_count=1, action_size=1, seed=0).batch
    replay = ReplayBuffer(10, 1, settings, batch)
    for step in range(14):
        flags = torch.tensor([[step == 6], [False], [step == 9]])
        replay.add_step(
            torch.full((1, 1), 1.0 * step),
            torch.full((1, 1), -1.0 * step),
            SimulatorStep(torch.ones(1), *flags),
        )
    replay.sample(torch.Generator().manual_seed(0))
    assert (batch.actions == -batch.observations).all()
    rows = zip(
        batch.observations[:, 0], batch.returns, batch.discounts, batch.next_observations[:, 0], strict=True
    )
    actual = {
        int(step): (float(total), float(weight), int(next_step) if weight else None)
        for step, total, weight, next_step in rows
    }
    assert actual == {
        4: (1.75, 0, None),
        5: (1.5, 0, None),
        6: (1, 0, None),
        7: (1.5, 0.25, 9),
        8: (1, 0.5, 9),
        9: (0, 1, 9),
        10: (1.75, 0.125, 13),
    }
