"""The deployed stack never collides with a static obstacle that its lidar has seen."""

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings

from eida.deployment import safe_controller
from eida.ros.sensor_state import SensorState
from eida.safety.response_bounds import TYPICAL_RESPONSE
from tests.safety.cases import draw_case, run_case, sample_case


@seed(0)
@settings(
    max_examples=60,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(draw_case())
def test_deployed_stack_never_hits_a_seen_obstacle(case):
    assert run_case(case).collision != "seen"


def test_cases_collide_if_a_typical_response_is_assumed_and_never_checked(monkeypatch):
    def build_unchecked_sensor_state(platform, scans, calibration):
        return SensorState(platform, scans, TYPICAL_RESPONSE, applies_commands=False)

    monkeypatch.setattr(safe_controller, "SensorState", build_unchecked_sensor_state)
    rng = np.random.default_rng(0)
    cases = (sample_case(lambda high: int(rng.integers(high + 1))) for _ in range(30))
    assert any(run_case(case).collision == "seen" for case in cases)


def test_saturation_estimate_is_not_extrapolated_beyond_held_commands():
    """In this case, a saturation that is an artefact of the response grid would cause a collision."""
    levels = iter(
        (
            *(5, 28, 0, 31, 0, 0, 64, 3, 1, 2, 0, 8, 69, 0, 59, 0, 6, 0, 71, 0, 79, 1, 5, 55, 0, 36),
            *(13, 2, 87, 86, 2, 93, 2, 2, 67, 2, 100, 0, 1, 21, 2, 46, 57, 2, 3, 0, 45, 2, 18, 2, 3, 10057),
        )
    )
    assert run_case(sample_case(lambda _: next(levels))).collision is None
    assert next(levels, None) is None
