import numpy as np
import pytest

from eida.geometry import compose_poses, compute_relative_pose, integrate_twist, wrap_angle


def test_relative_pose_inverts_compose_poses():
    poses, increments = np.random.default_rng(0).uniform(-3, 3, (2, 500, 3))
    np.testing.assert_allclose(
        compute_relative_pose(poses, compose_poses(poses, increments)), increments, atol=1e-12
    )


def test_integrate_twist_follows_quarter_circle():
    np.testing.assert_allclose(integrate_twist(np.array([2.0, 0, 1]), np.pi / 2), [2, 2, np.pi / 2])


def test_integrate_twist_composes_over_half_durations():
    twists = np.random.default_rng(0).uniform(-2, 2, (500, 3))
    np.testing.assert_allclose(
        compose_poses(integrate_twist(twists, 0.5), integrate_twist(twists, 0.5)),
        integrate_twist(twists, 1.0),
        atol=1e-12,
    )


def test_wrap_angle_preserves_direction():
    assert wrap_angle(2 * np.pi + 0.25) == pytest.approx(0.25)
    assert wrap_angle(1.5 * np.pi) == pytest.approx(-0.5 * np.pi)
