import numpy as np
import pytest

from eida.navigation.observation import ObservationBuilder, ObservationSettings

SETTINGS = ObservationSettings()
DENSITY_START = SETTINGS.range_count + SETTINGS.speed_limit + SETTINGS.guidance_size
DENSITY_SLICE = slice(DENSITY_START, DENSITY_START + 7)


def compute_visit_densities(jackal, twists, has_path=False):
    """Return the visit densities after `twists`: at the robot, then counterclockwise from ahead in 60° steps."""
    builder, guidance = ObservationBuilder(SETTINGS, jackal, 1), np.zeros(SETTINGS.guidance_size)
    guidance[-1] = has_path
    for twist in twists:
        observations = builder.update_observations(
            np.full(720, np.inf), guidance, np.array(twist, float), np.zeros(3)
        )
    return observations[0, DENSITY_SLICE]


def test_standing_raises_visit_density_only_at_robot(jackal):
    assert compute_visit_densities(jackal, [(0, 0, 0)] * 40) == pytest.approx([8 / 16, 0, 0, 0, 0, 0, 0])


def test_visited_position_stays_fixed_as_robot_moves(jackal):
    wait, leave, turn_left = [(0, 0, 0)] * 100, [(0.7, 0, 0)] * 10, [(0, 0, np.pi / 3)] * 10
    assert compute_visit_densities(jackal, wait + leave).argmax() == 4
    assert compute_visit_densities(jackal, wait + leave + turn_left).argmax() == 3


def test_visit_density_is_zero_with_path(jackal):
    assert not compute_visit_densities(jackal, [(0, 0, 0)] * 40, has_path=True).any()
