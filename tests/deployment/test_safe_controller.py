"""`SafeController` as a user with their own middleware calls it: with tuples, lists and their own lidar."""

import math
import subprocess
import sys

import numpy as np
import pytest

from eida.deployment.path_tracker import PathTracker
from eida.deployment.safe_controller import LaserScan, SafeController
from eida.errors import EidaError
from eida.platforms.platform import LidarSettings
from eida.safety.response_bounds import TYPICAL_RESPONSE
from eida.worlds.scene import ExactScene
from eida.worlds.world import World
from tests.safety.simulation import Response, ResponseRobot, build_wall

FULL_CIRCLE_LIDAR = LidarSettings(beams=500, angle_min=-math.pi, angle_max=math.pi * 0.996, range_max=12.0)
VALID_SCAN = LaserScan(1.0, [5.0] * 360, -math.pi, math.tau / 360, 0.1, 30.0)


class SimulatedMiddleware:
    """Feed a controller from a simulated robot whose lidar is not the platform's, and apply its twists."""

    def __init__(self, platform, policy, obstacles=((90, 90),), lidar=FULL_CIRCLE_LIDAR, **settings):
        self.time_s, self.muted, self.positions, self.twists = 50.0, set(), [], []
        self._lidar, self._scene = lidar, ExactScene(platform.model_copy(update={"lidar": lidar}))
        self._scene.reset(World("test", np.array(obstacles, float), 0.075, np.zeros(3), np.zeros(2)))
        self._robot = ResponseRobot(Response(delay_s=0.05, lag_s=0.1))
        self._robot.reset(np.zeros((1, 3)), 0)
        self.controller = SafeController(
            policy,
            platform if hasattr(policy, "command") else None,
            lidar_mount=(lidar.x, lidar.y, lidar.yaw),
            clock=lambda: self.time_s,
            **settings,
        )
        self._twist_body = (0.0, 0.0, 0.0)

    @property
    def pose(self):
        return tuple(self._robot.pose)

    def step(self, duration_s=0.1):
        self.time_s += duration_s
        lidar, pose = self._lidar, np.array(self.pose)
        assert not self._scene.has_collided(pose)
        if "odometry" not in self.muted:
            self.controller.add_odometry(self.time_s, self.pose, self._twist_body)
        if "scan" not in self.muted:
            increment = (lidar.angle_max - lidar.angle_min) / (lidar.beams - 1)
            ranges = self._scene.get_scan(pose).tolist()
            self.controller.add_scan(
                LaserScan(self.time_s, ranges, lidar.angle_min, increment, lidar.range_min, lidar.range_max)
            )
        output = self.controller.compute_command()
        assert output.state == "driving" or not output.twist.any()
        assert (output.reason is not None) == (output.state in ("stopped", "aborted"))
        self._twist_body = tuple(self._robot.step(output.twist[None], 0.1).twist_body[0])
        self.positions.append(pose[:2])
        self.twists.append(output.twist)
        return output

    def run_until(self, *states, timeout_s=60):
        for _ in range(round(timeout_s / 0.1)):
            if (output := self.step()).state in states:
                return output
        pytest.fail(f"none of {states} after {timeout_s} s: {output}")


@pytest.fixture
def driving(jackal, steady):
    middleware = SimulatedMiddleware(jackal, steady(vx=0.4))
    middleware.controller.set_goal((20, 0))
    middleware.run_until("driving")
    return middleware


def test_goal_behind_wall_is_reached_with_reversed_lidar_and_final_heading(jackal):
    lidar = FULL_CIRCLE_LIDAR.model_copy(update={"x": -0.1, "yaw": math.pi})
    middleware = SimulatedMiddleware(jackal, "shipped", build_wall((1.5, -0.6), (1.5, 0.6)), lidar)
    assert middleware.step().state == "idle"
    middleware.controller.set_goal([3, 0, 1.5])
    assert middleware.run_until("arrived", "aborted").state == "arrived"
    assert middleware.pose == pytest.approx((3, 0, 1.5), abs=0.3)
    assert 0.45 < np.abs(middleware.twists)[:, 0].max() <= 0.5 + 1e-9
    assert middleware.step().state == "arrived"
    middleware.controller.set_goal((3, 2))
    assert middleware.step().state == "driving"


@pytest.mark.parametrize("use_path", [True, False])
def test_path_leads_round_far_end_of_wall_where_planner_takes_near_end(jackal, use_path):
    middleware = SimulatedMiddleware(jackal, "shipped", build_wall((2, -0.5), (2, 7)), speed_limit=1.0)
    path = [(0, 0), (0, 8.5), (4, 8.5), (4, 0)]
    middleware.controller.set_path(path if use_path else path[-1:])
    assert middleware.run_until("arrived", "aborted").state == "arrived"
    assert math.dist(middleware.pose[:2], (4, 0)) < 0.3
    y = np.array(middleware.positions)[:, 1]
    assert (y.max() > 7, y.min() < -0.5) == (use_path, not use_path)


def test_path_that_takes_longer_than_progress_timeout_is_completed(jackal, steady):
    middleware = SimulatedMiddleware(jackal, steady(vx=0.3))
    middleware.controller.set_path([(0, 0), (41, 0)])
    assert middleware.run_until("arrived", "aborted", timeout_s=160).state == "arrived"
    assert middleware.time_s - 50 > 130


@pytest.mark.parametrize(
    "path",
    [[(0, 0), (6, 0), (6, 6), (0, 6), (0, 0)], [(0, 0), (6, 0), (6, 0), (0, 0)]],
    ids=["loop", "return"],
)
def test_path_tracker_does_not_skip_path_that_ends_at_its_start(path):
    tracker, positions = PathTracker(np.array(path, float), lookahead_m=1.0), [np.zeros(2)]
    for _ in range(400):
        target, remaining_m = tracker.advance_target(positions[-1])
        offset = target[:2] - positions[-1]
        positions.append(positions[-1] + offset * 0.1 / max(np.hypot(*offset), 0.1))
    assert remaining_m == 0 and positions[-1] == pytest.approx([0, 0])
    assert all(np.hypot(*(np.array(positions) - corner).T).min() < 1.1 for corner in path)


def test_navigator_that_returns_tuples_is_stopped_at_stop_distance(jackal, steady):
    navigator = steady()
    navigator.command = lambda *_: (2.0, 0, 0)
    wall = build_wall((2.075, -9), (2.075, 9))
    middleware = SimulatedMiddleware(
        jackal, navigator, wall, stop_distance_m=0.3, calibration=TYPICAL_RESPONSE
    )
    middleware.controller.set_goal((9, 0))
    middleware.run_until("driving")
    assert "an obstacle blocks it" in middleware.run_until("stopped").reason
    assert 0.28 < 2 - middleware.pose[0] - jackal.footprint.length / 2 < 0.7
    assert "stuck" in middleware.run_until("aborted", timeout_s=130).reason


@pytest.mark.parametrize("role", ["scan", "odometry"])
def test_twist_is_zero_until_both_sensors_have_data(jackal, steady, role):
    middleware = SimulatedMiddleware(jackal, steady(vx=0.4))
    middleware.controller.set_goal((5, 0))
    middleware.muted = {role}
    assert all(f"no usable {role}" in middleware.step().reason for _ in range(30))
    middleware.muted = set()
    assert middleware.run_until("driving", timeout_s=0.6).twist[0] > 0


@pytest.mark.parametrize("role", ["scan", "odometry"])
def test_short_sensor_outage_stops_and_long_one_aborts(driving, role):
    driving.muted = {role}
    assert f"no usable {role}" in driving.run_until("stopped", timeout_s=0.3).reason
    driving.muted = set()
    driving.run_until("driving", timeout_s=0.3)
    driving.muted = {role}
    assert f"no usable {role}" in driving.run_until("aborted", timeout_s=2.5).reason
    driving.muted = set()
    assert {driving.step().state for _ in range(5)} == {"aborted"}


def test_late_call_gives_zero_twist(driving):
    assert "not called for 0.50 s" in driving.step(0.5).reason
    assert driving.step().state == "driving"


def test_clock_jump_aborts_goal_and_next_goal_is_accepted(driving):
    assert driving.step(-30)[1:] == ("aborted", "the clock jumped")
    driving.controller.set_goal((20, 0))
    assert driving.run_until("driving", "aborted", timeout_s=1).state == "driving"


def test_new_goal_preempts_and_cancel_gives_idle(driving):
    driving.controller.set_goal((10, 0))
    assert driving.step().state == "driving"
    driving.controller.cancel_goal()
    assert driving.step().state == "idle"


def test_lidar_with_uncovered_sector_is_rejected_before_any_motion(jackal):
    lidar = FULL_CIRCLE_LIDAR.model_copy(update={"angle_min": -math.pi / 2, "angle_max": math.pi / 2})
    middleware = SimulatedMiddleware(jackal, "shipped", lidar=lidar)
    middleware.controller.set_goal((3, 0))
    with pytest.raises(EidaError, match="needs to see from"):
        middleware.run_until("driving")
    assert not np.any(middleware.twists)


def test_scan_rate_below_sensor_timeout_is_rejected(jackal, steady):
    middleware = SimulatedMiddleware(jackal, steady())
    with pytest.raises(EidaError, match=r"scan arrives at 3\.3 Hz"):
        for index in range(20):
            middleware.muted = {"scan"} if index % 3 else set()
            middleware.step()


@pytest.mark.parametrize(
    ("method", "arguments", "name"),
    [
        ("add_odometry", (math.nan, (0, 0, 0), (0, 0, 0)), "stamp_s"),
        ("add_odometry", (1.0, (0, 0), (0, 0, 0)), "pose"),
        ("add_odometry", (1.0, (0, 0, 0), (0, math.inf, 0)), "twist"),
        ("add_odometry", (1.0, "origin", None), "pose"),
        ("add_scan", ([1.0] * 360,), "scan"),
        ("add_scan", (VALID_SCAN._replace(ranges=[]),), "scan.ranges"),
        ("add_scan", (VALID_SCAN._replace(ranges=np.ones((360, 2))),), "scan.ranges"),
        ("add_scan", (VALID_SCAN._replace(angle_min=math.nan),), "scan.angle_min"),
        ("add_scan", (VALID_SCAN._replace(angle_increment=1.0),), "scan.angle_increment"),
        ("add_scan", (VALID_SCAN._replace(angle_increment=0),), "scan.angle_increment"),
        ("add_scan", (VALID_SCAN._replace(range_max=0.0),), "scan.range_min"),
        ("add_scan", (VALID_SCAN._replace(angle_max=1.0),), "scan.angle_max"),
        ("set_goal", ((1, 2, 3, 4),), "goal"),
        ("set_goal", ((math.nan, 0),), "goal"),
        ("set_path", ([],), "path"),
        ("set_path", ((1, 2),), "path"),
        ("set_path", ([(0, 0), (1, 1, 1)],), "path"),
        ("set_path", ([(0, 0), (1, 1)], 0), "lookahead_m"),
    ],
)
def test_invalid_input_raises_one_line_and_leaves_goal_active(driving, method, arguments, name):
    with pytest.raises(EidaError, match=rf"\AInvalid {name}\b[^\n]*\Z"):
        getattr(driving.controller, method)(*arguments)
    assert driving.step().state == "driving"


@pytest.mark.parametrize(
    "settings",
    [
        {"speed_limit": math.nan},
        {"stop_distance_m": -1},
        {"goal_tolerance_m": 0},
        {"sensor_timeout_s": math.inf},
        {"lidar_mount": (0, 0)},
        {"calibration": 3},
        {"platform": "go2"},
        {"policy": 3},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_invalid_setting_is_named(settings):
    with pytest.raises(EidaError, match=f"Invalid {next(iter(settings))}"):
        SafeController(**{"policy": "shipped", **settings})


def test_navigator_needs_platform(steady):
    with pytest.raises(EidaError, match="Invalid platform"):
        SafeController(steady())
    assert SafeController(steady(), "go2", preflight=False).platform.name == "go2"


def test_shipped_policy_drives_on_system_clock_without_torch():
    script = f"""
import sys, time
sys.modules.update(torch=None, pandas=None, scipy=None)
from eida.deployment.safe_controller import LaserScan, SafeController
controller = SafeController("shipped", sensor_timeout_s=2)
for _ in range(300):
    controller.set_goal((3, 0))
    controller.add_odometry(time.time(), (0, 0, 0), (0, 0, 0))
    controller.add_scan({VALID_SCAN!r}._replace(stamp_s=time.time()))
    if controller.compute_command().twist[0] > 0:
        sys.exit(0)
    time.sleep(controller.period_s / 2)
sys.exit("no forward command")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
