"""Make an optimiser step on a network's first layer act as if the inputs were standardised.

Inverse ranges are all positive, so Adam's steps on them add up and deactivate half of the units for good. Correcting
the step instead of the inputs leaves the network, and so the policy file, without any statistics.
"""

from torch import Tensor

from eida.policy.layers import convert_to_torch
from eida.policy.network import MlpEnsemble, forward

# An input with this standard deviation keeps its step size. The factor is bounded for inputs that hardly vary.
_REFERENCE_STD, _MIN_FACTOR, _MAX_FACTOR = 0.5, 0.5, 2.0


class InputNormaliser:
    """Call `center_gradients` before the optimiser's step and `correct_step` after it.

    Attributes:
        statistics: The mean of each input, and the factor on its weights' steps, (2, input_size).
    """

    def __init__(self, network: MlpEnsemble, gradients: Tensor) -> None:
        self._network = network
        self._weights, self._biases = _get_first_layer(network)
        self._weight_gradients, self._bias_gradients = _get_first_layer(
            network._replace(flat_parameters=gradients)
        )
        # β stays fixed: it shifts all inverse ranges at once, so its gradient would only serve as a bias.
        self._beta_gradient = gradients[-1:]
        self._previous_weights = self._weights.clone()
        self.statistics = gradients.new_zeros(2, self._weights.shape[1])
        self.statistics[1] = 1
        self._means, self._factors = self.statistics[:, :, None]

    def measure_inputs(self, observations: Tensor, actions: Tensor) -> None:
        inputs = convert_to_torch(forward)(self._network, observations, actions)[0][0]
        self.statistics[0] = inputs.mean(dim=0)
        self.statistics[1] = (_REFERENCE_STD / inputs.std(dim=0, correction=0)).clamp(
            _MIN_FACTOR, _MAX_FACTOR
        )
        # A critic's dependence on the action is weak, and is all that the actor learns from.
        self.statistics[1, observations.shape[1] :] = _MAX_FACTOR

    def center_gradients(self) -> None:
        self._weight_gradients.addcmul_(self._means, self._bias_gradients, value=-1)
        self._previous_weights.copy_(self._weights)
        self._beta_gradient.zero_()

    def correct_step(self) -> None:
        step = (self._weights - self._previous_weights).mul_(self._factors)
        self._weights.copy_(self._previous_weights).add_(step)
        self._biases.sub_(self._means.mT @ step)


def _get_first_layer(network: MlpEnsemble) -> tuple[Tensor, Tensor]:
    parameters = network.get_named_parameters()
    return parameters["weight_0"], parameters["bias_0"]
