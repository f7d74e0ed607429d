"""The operations of a network's passes, each as a numba CPU kernel and as a torch function for any device.

Values and gradients are (member_count, row_count, width); an input common to all members has one member. The kernels
fuse the elementwise work after each matrix product, which at these sizes is most of torch's overhead.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from eida.compute.kernels import finite_kernel, rebind_globals
from eida.geometry import Array

_ZERO, _ONE = np.float32(0), np.float32(1)
_TORCH_GLOBALS: dict[str, Any] = {"np": torch, "prange": range}


@cache
def convert_to_torch(kernel: Any) -> Callable[..., Any]:
    """Convert a kernel that uses only these operations and array expressions to a Python function on tensors."""
    return rebind_globals(kernel, _TORCH_GLOBALS, convert_to_torch)


def _define_operation(torch_function: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return a decorator that compiles a kernel and registers `torch_function` as its equivalent."""

    def register_kernel(function: Any) -> Any:
        _TORCH_GLOBALS[function.__name__] = torch_function
        return finite_kernel(function)

    return register_kernel


@_define_operation(
    lambda observations, actions, range_count, log_beta: torch.cat(
        [
            (observations[:, :range_count] + log_beta.exp()).reciprocal(),
            observations[:, range_count:],
            actions,
        ],
        dim=1,
    )[None]
)
def build_input_features(observations: Array, actions: Array, range_count: int, log_beta: float) -> Array:
    """Return the first layer's inputs: `1 / (range + β)`, the other observations, then the actions."""
    (row_count, size), beta = observations.shape, np.float32(math.exp(log_beta))
    inputs = np.empty((1, row_count, size + actions.shape[1]), np.float32)
    for row in range(row_count):
        for column in range(size):
            value = observations[row, column]
            inputs[0, row, column] = _ONE / (value + beta) if column < range_count else value
        for column in range(actions.shape[1]):
            inputs[0, row, size + column] = actions[row, column]
    return inputs


@_define_operation(
    lambda values, weights, biases, minimum: (values @ weights).add_(biases).clamp_(min=minimum)
)
def apply_layer(values: Array, weights: Array, biases: Array, minimum: float) -> Array:
    """Return `max(values @ weights + biases, minimum)`."""
    (member_count, _, width), floor = weights.shape, np.float32(minimum)
    outputs = np.empty((member_count, values.shape[1], width), np.float32)
    for member in range(member_count):
        output = np.dot(values[member % len(values)], weights[member], outputs[member])
        bias = biases[member, 0]
        for row in range(len(output)):
            for column in range(width):
                output[row, column] = max(output[row, column] + bias[column], floor)
    return outputs


@_define_operation(lambda gradient, weights, values: (gradient @ weights.mT).mul_(values > 0))
def backpropagate_layer(gradient: Array, weights: Array, values: Array) -> Array:
    """Backpropagate `gradient` through a layer's weights and the ReLU that produced its input `values`."""
    result = np.empty_like(values)
    for member in range(len(weights)):
        input_gradient, active = np.dot(gradient[member], weights[member].T, result[member]), values[member]
        for row in range(len(input_gradient)):
            for column in range(input_gradient.shape[1]):
                input_gradient[row, column] = (
                    input_gradient[row, column] if active[row, column] > 0 else _ZERO
                )
    return result


@_define_operation(lambda values, member, mask: values[member : member + 1])
def select_rows(values: Array, member: int, mask: Array) -> Array:
    """Return a member's rows where `mask`, (row_count,), is nonzero. The torch version returns all rows."""
    selected, count = np.empty((1, np.count_nonzero(mask), values.shape[2]), np.float32), 0
    for row in range(len(mask)):
        if mask[row]:
            for column in range(values.shape[2]):
                selected[0, count, column] = values[member, row, column]
            count += 1
    return selected


@_define_operation(lambda total, selected, mask: total.add_(selected))
def add_to_selected_rows(total: Array, selected: Array, mask: Array) -> None:
    count = 0
    for row in range(len(mask)):
        if mask[row]:
            for column in range(total.shape[1]):
                total[row, column] += selected[count, column]
            count += 1


@_define_operation(
    lambda values, gradient, weights, biases: (
        weights.copy_(values.mT @ gradient),
        torch.sum(gradient, dim=1, keepdim=True, out=biases),
    )
)
def write_gradients(values: Array, gradient: Array, weights: Array, biases: Array) -> None:
    """Write a layer's gradients to `weights` and `biases`, from its input `values` and its output `gradient`."""
    for member in range(len(weights)):
        np.dot(values[member % len(values)].T, gradient[member], weights[member])
        bias, member_gradient = biases[member, 0], gradient[member]
        bias[:] = 0
        for row in range(len(member_gradient)):
            for column in range(len(bias)):
                bias[column] += member_gradient[row, column]


@_define_operation(lambda gradient, weights, first, end: (gradient @ weights[:, first:end].mT).sum(dim=0))
def compute_input_gradients(gradient: Array, weights: Array, first: int, end: int) -> Array:
    """Return the gradient for the inputs `first:end`, summed over the members, (row_count, end − first)."""
    input_gradient = np.dot(gradient[0], weights[0][first:end].T)
    for member in range(1, len(weights)):
        member_gradient = np.dot(gradient[member], weights[member][first:end].T)
        for row in range(len(input_gradient)):
            for column in range(input_gradient.shape[1]):
                input_gradient[row, column] += member_gradient[row, column]
    return input_gradient


@_define_operation(lambda gradient, inputs: (gradient * inputs[0, :, : gradient.shape[1]].square()).sum())
def sum_weighted_squares(gradient: Array, inputs: Array) -> float:
    """Return the sum of `gradient` times the squares of the leading columns of `inputs`."""
    total = _ZERO
    for row in range(len(gradient)):
        for column in range(gradient.shape[1]):
            total += gradient[row, column] * inputs[0, row, column] * inputs[0, row, column]
    return float(total)
