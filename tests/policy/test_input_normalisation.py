import torch

from eida.policy.layers import convert_to_torch
from eida.policy.network import MlpEnsemble, forward
from eida.policy.sac import Adam


def test_steps_match_adam_on_standardised_inputs():
    generator = torch.Generator().manual_seed(0)
    network = MlpEnsemble.from_sizes([5, 3], range_count=2)
    network.initialise_parameters(generator)
    observations, targets = torch.rand(40, 5, generator=generator), torch.rand(40, 3, generator=generator)
    inputs = convert_to_torch(forward)(network, observations, observations[:, :0])[0][0]
    optimiser = Adam(network.flat_parameters, 1, torch.tensor(0.01), network)
    optimiser.normaliser.measure_inputs(observations, observations[:, :0])
    parameters, initial_beta = network.get_named_parameters(), network.flat_parameters[-1].clone()
    gradients = network._replace(flat_parameters=optimiser.gradients[0]).get_named_parameters()

    factors = (0.5 / inputs.std(dim=0, correction=0)).clamp(0.5, 2)
    standardised = (inputs - inputs.mean(dim=0)) * factors
    weights = (parameters["weight_0"][0] / factors[:, None]).requires_grad_()
    biases = (parameters["bias_0"][0] + inputs.mean(dim=0) @ parameters["weight_0"][0]).requires_grad_()
    reference = torch.optim.Adam([weights, biases], lr=0.01)
    for _ in range(20):
        errors = inputs @ parameters["weight_0"][0] + parameters["bias_0"][0] - targets
        gradients["weight_0"][0], gradients["bias_0"][0] = inputs.T @ errors, errors.sum(dim=0)
        gradients["log_beta"][:] = 1
        optimiser.step()
        reference.zero_grad()
        ((standardised @ weights + biases - targets).square().sum() / 2).backward()
        reference.step()
    outputs = inputs @ parameters["weight_0"][0] + parameters["bias_0"][0]
    torch.testing.assert_close(outputs, standardised @ weights + biases, atol=1e-4, rtol=0)
    assert network.flat_parameters[-1] == initial_beta
