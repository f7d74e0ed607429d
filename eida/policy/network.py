"""ReLU networks on IPAPRec-scaled ranges, with explicit backpropagation.

At these sizes autograd's bookkeeping and a per-tensor optimiser cost as much as the arithmetic. So a network's
parameters are one flat tensor, and its passes are kernels, which `convert_to_torch` also runs on tensors.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eida.compute.devices import CPU
from eida.compute.kernels import finite_kernel
from eida.geometry import Array, ArrayOrTensor
from eida.policy.layers import (
    add_to_selected_rows,
    apply_layer,
    backpropagate_layer,
    build_input_features,
    compute_input_gradients,
    convert_to_torch,
    select_rows,
    sum_weighted_squares,
    write_gradients,
)

_INITIAL_BETA_M = 0.25
_NO_MINIMUM = -1e30


class MlpEnsemble(NamedTuple):
    """`member_count` MLPs on the same input, whose first `range_count` entries are distances in metres.

    Each range enters as `1 / (range + β)`, which emphasises short ranges; `β = exp(log_beta)` is learned.

    Attributes:
        flat_parameters: Each layer's weights, (member_count, input_size, output_size), and biases; then `log_beta`.
        layer_sizes: The size of the input and of each layer.
    """

    flat_parameters: ArrayOrTensor
    layer_sizes: Array
    range_count: int
    member_count: int

    @staticmethod
    def from_sizes(
        sizes: Sequence[int], range_count: int, member_count: int = 1, device: torch.device = CPU
    ) -> MlpEnsemble:
        count = (
            member_count * sum((input_size + 1) * output_size for input_size, output_size in pairwise(sizes))
            + 1
        )
        return MlpEnsemble(torch.zeros(count, device=device), np.array(sizes), range_count, member_count)

    def initialise_parameters(self, generator: torch.Generator) -> None:
        self.flat_parameters[-1] = math.log(_INITIAL_BETA_M)
        for index, input_size in enumerate(self.layer_sizes[:-1].tolist()):
            for parameters in convert_to_torch(_get_layer_parameters)(self, self.flat_parameters, index):
                parameters.uniform_(-(input_size**-0.5), input_size**-0.5, generator=generator)

    def clone(self) -> MlpEnsemble:
        return self._replace(flat_parameters=self.flat_parameters.clone())

    def get_named_parameters(self) -> dict[str, Tensor]:
        """Return views into `flat_parameters`, by their keys in a policy file."""
        named = {"log_beta": self.flat_parameters[-1:]}
        for index in range(len(self.layer_sizes) - 1):
            named[f"weight_{index}"], named[f"bias_{index}"] = convert_to_torch(_get_layer_parameters)(
                self, self.flat_parameters, index
            )
        return named


@finite_kernel
def _get_layer_parameters(
    network: MlpEnsemble, flat: ArrayOrTensor, index: int
) -> tuple[ArrayOrTensor, ArrayOrTensor]:
    """Return a layer's weights and biases as views into `flat`, which is laid out like `flat_parameters`."""
    member_count, sizes, first = network.member_count, network.layer_sizes, 0
    for earlier in range(index):
        first += member_count * (sizes[earlier] + 1) * sizes[earlier + 1]
    input_size, output_size = sizes[index], sizes[index + 1]
    middle = first + member_count * input_size * output_size
    return (
        flat[first:middle].reshape(member_count, input_size, output_size),
        flat[middle : middle + member_count * output_size].reshape(member_count, 1, output_size),
    )


@finite_kernel
def forward(network: MlpEnsemble, observations: ArrayOrTensor, actions: ArrayOrTensor) -> list[ArrayOrTensor]:
    """Return each layer's values, (member_count, row_count, size). For an actor, `actions` has no columns."""
    layer_count = len(network.layer_sizes) - 1
    values = [build_input_features(observations, actions, network.range_count, network.flat_parameters[-1])]
    for index in range(layer_count):
        weights, biases = _get_layer_parameters(network, network.flat_parameters, index)
        values.append(
            apply_layer(values[-1], weights, biases, 0.0 if index < layer_count - 1 else _NO_MINIMUM)
        )
    return values


@finite_kernel
def backward(
    network: MlpEnsemble, values: list[ArrayOrTensor], gradient: ArrayOrTensor, gradients: ArrayOrTensor
) -> None:
    """Write the parameter `gradients` from a loss's `gradient` with respect to the outputs of `forward`."""
    for index in range(len(network.layer_sizes) - 2, -1, -1):
        weight_gradient, bias_gradient = _get_layer_parameters(network, gradients, index)
        write_gradients(values[index], gradient, weight_gradient, bias_gradient)
        weights = _get_layer_parameters(network, network.flat_parameters, index)[0]
        if index:
            gradient = backpropagate_layer(gradient, weights, values[index])
    # d(1 / (range + β)) / d(log β) = −β / (range + β)²
    range_gradient = compute_input_gradients(gradient, weights, 0, network.range_count)
    gradients[-1] = -np.exp(network.flat_parameters[-1]) * sum_weighted_squares(range_gradient, values[0])


@finite_kernel
def compute_min_output_gradients(
    network: MlpEnsemble, values: list[ArrayOrTensor], actions: ArrayOrTensor
) -> ArrayOrTensor:
    """Return the gradient of the minimum of two members' scalar outputs with respect to `actions`.

    `actions` are the last inputs. Each row is backpropagated only through the member with the lower output.
    """
    is_lower = np.asarray(values[-1] == np.minimum(values[-1][0], values[-1][1]), dtype=np.float32)
    action_gradient, input_size = np.zeros_like(actions), network.layer_sizes[0]
    for member in range(2):
        mask = is_lower[member, :, 0]
        gradient = select_rows(is_lower, member, mask)
        for index in range(len(network.layer_sizes) - 2, -1, -1):
            weights = _get_layer_parameters(network, network.flat_parameters, index)[0][member : member + 1]
            if index:
                gradient = backpropagate_layer(gradient, weights, select_rows(values[index], member, mask))
        add_to_selected_rows(
            action_gradient,
            compute_input_gradients(gradient, weights, input_size - actions.shape[1], input_size),
            mask,
        )
    return action_gradient
