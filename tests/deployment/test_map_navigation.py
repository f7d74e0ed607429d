"""`SafeController` with a prior map and a localizer."""

import math

import numpy as np
import pytest
from PIL import Image

from eida.deployment.safe_controller import SafeController
from eida.errors import EidaError
from eida.geometry import compose_poses
from tests.deployment.test_safe_controller import SimulatedMiddleware
from tests.navigation.route_simulation import build_floor, build_partition
from tests.safety.simulation import build_wall

ODOMETRY_IN_MAP = np.array([2.0, 2.0, math.pi / 2])


class LocalizedMiddleware(SimulatedMiddleware):
    """The lidar sees nothing, so only the prior map can make the robot avoid a wall. Without returns it is kept."""

    def step(self, duration_s=0.1):
        if "localization" not in self.muted:
            self.controller.add_localization(ODOMETRY_IN_MAP)
        return super().step(duration_s)

    def get_map_positions(self):
        return compose_poses(ODOMETRY_IN_MAP, np.pad(self.positions, ((0, 0), (0, 1))))[:, :2]


def test_goal_in_map_frame_is_reached_within_half_of_tolerance(jackal):
    prior_map = build_floor(8, 9, build_partition(4, 9, [(6, 7.5)]))
    middleware = LocalizedMiddleware(
        jackal, "shipped", prior_map=prior_map, speed_limit=1.0, goal_tolerance_m=0.5
    )
    middleware.controller.set_goal((6, 4, 0.0))
    assert middleware.run_until("arrived", "aborted").state == "arrived"
    positions = middleware.get_map_positions()
    assert math.dist(positions[-1], (6, 4)) < 0.25
    assert positions[:, 1].max() > 5
    assert middleware.pose[2] == pytest.approx(-math.pi / 2, abs=0.15)


def test_path_in_map_frame_is_followed_without_route(jackal):
    middleware = LocalizedMiddleware(jackal, "shipped", use_localizer=True, speed_limit=1.0)
    middleware.controller.set_path([(2, 2), (2, 7), (5, 7), (5, 2)], lookahead_m=1.5)
    assert middleware.run_until("arrived", "aborted").state == "arrived"
    positions = middleware.get_map_positions()
    assert positions[:, 1].max() > 6
    assert math.dist(positions[-1], (5, 2)) < 0.25


def test_robot_that_starts_facing_wall_turns_to_goal_behind_it(jackal):
    middleware = SimulatedMiddleware(jackal, "shipped", build_wall((0.6, -2), (0.6, 2)), jackal.lidar)
    middleware.controller.set_goal((-1.5, 0.5))
    assert middleware.run_until("arrived", "aborted", timeout_s=20).state == "arrived"


def test_unreachable_goal_in_map_file_aborts_without_motion(jackal, steady, tmp_path):
    grey = np.full((80, 80), 254, np.uint8)
    grey[:, 40] = 0
    Image.fromarray(grey).save(tmp_path / "floor.pgm")
    (tmp_path / "floor.yaml").write_text(
        "{image: floor.pgm, resolution: 0.1, origin: [0, 0, 0], negate: 0, occupied_thresh: 0.65, free_thresh: 0.196}"
    )
    middleware = LocalizedMiddleware(jackal, steady(vx=0.4), prior_map=tmp_path / "floor.yaml")
    middleware.controller.set_goal((7, 7))
    output = middleware.run_until("aborted", timeout_s=6)
    assert not np.any(middleware.twists)
    assert "no route from (2.00, 2.00) to the goal (7.00, 7.00)" in output.reason


def test_stale_localization_stops_robot_and_then_aborts(jackal, steady):
    middleware = LocalizedMiddleware(jackal, steady(vx=0.4), use_localizer=True, localizer_timeout_s=0.5)
    middleware.controller.set_goal((2, 20))
    middleware.run_until("driving")
    middleware.muted.add("localization")
    assert "localizer_timeout_s=0.5" in middleware.run_until("stopped", timeout_s=0.6).reason
    middleware.run_until("aborted", timeout_s=2.2)


def test_invalid_map_arguments_are_rejected(jackal, steady):
    with pytest.raises(EidaError, match="Invalid prior_map"):
        SafeController(steady(), jackal, prior_map=np.zeros((5, 5)), preflight=False)
    with pytest.raises(EidaError, match="use_localizer=True"):
        SafeController(steady(), jackal, preflight=False).add_localization((0, 0, 0))
