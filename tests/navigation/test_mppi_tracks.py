import numpy as np

from eida.navigation.mppi.track_costs import compute_track_costs
from eida.worlds.collision import build_collision_shape


def compute_costs(platform, speeds, track):
    increments = np.zeros((len(speeds), 24, 3))
    increments[..., 0] = 0.1 * np.array(speeds)[:, None]
    shape = build_collision_shape(platform.footprint)
    return compute_track_costs(increments, 0.1, np.zeros(3), np.array([track], float), shape, 1.0)


def test_only_the_rollout_that_meets_a_crossing_track_is_costly(jackal):
    waiting, meeting = compute_costs(jackal, [0.0, 2.0], (2, -2, 0, 2, 0.4))
    assert waiting == 0 and meeting > 10
    assert compute_costs(jackal, [2.0], (2, 0, 0, 2, 0.4))[0] == 0


def test_passing_a_standing_person_costs_less_at_a_low_speed(jackal):
    slow, fast = compute_costs(jackal, [0.19, 0.5], (0.6, 0.65, 0, 0, 0.25))
    assert fast > slow + 1
