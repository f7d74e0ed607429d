import numpy as np
import pytest

from eida.dynamics.nominal import NominalDynamics
from eida.navigation.classical import PLANNERS
from eida.navigation.mppi.navigator import Mppi
from eida.policy.exported import ExportedPolicy
from eida.policy.policy import Policy

NAVIGATOR_FACTORIES = {
    **PLANNERS,
    "mppi": lambda platform: Mppi(platform, NominalDynamics(platform)),
    "policy": lambda _: Policy.load("shipped").navigator(),
    "exported": lambda _: ExportedPolicy.load("shipped").navigator(guided=False),
}


@pytest.mark.parametrize("sequence_type", [list, tuple])
@pytest.mark.parametrize("name", NAVIGATOR_FACTORIES)
def test_command_is_identical_for_sequences_and_arrays(jackal, name, sequence_type):
    scan = [2 if 300 < beam < 340 else np.inf for beam in range(jackal.lidar.beams)]
    inputs = scan, [0, 0, 0], [0.2, 0, 0], [4, 1]

    def compute_commands(convert):
        navigator = NAVIGATOR_FACTORIES[name](jackal)
        return np.array([navigator.command(*map(convert, inputs)) for _ in range(3)])

    expected = compute_commands(lambda values: np.array(values, float))
    assert expected.any()
    np.testing.assert_array_equal(compute_commands(sequence_type), expected)
