"""A `CommandChannel` to a simulated robot without ROS, for fast tests of the code above `RosClient`."""

import numpy as np

from eida.deployment import control_loop
from eida.deployment.defaults import GOAL_TOLERANCE_M, SPEED_CAP, STOP_DISTANCE_M
from eida.deployment.goal_controller import GoalController
from eida.geometry import compose_poses, compute_relative_pose
from eida.recordings.scans import LidarMount, Scan
from eida.robots.interface import VelocityInterfaceWrapper
from eida.robots.model import IdealRobot
from eida.ros.sensor_state import SensorState
from eida.ros.step_result import ResolvedGoal, StepResult
from eida.worlds.scene import ExactScene
from tests.ros.fake_robot import DEFAULT_INTERFACE, build_room_world


class FakeRosClient:
    """Step a simulated robot, and report its sensors as the ROS node would.

    Attributes:
        odometry_filter: Changes each row of odometry, given the active command.
        step_result_filter: Changes each step's result.
        goal: `(x, y, yaw)` in the world frame, or None.
        commands, path: The command and the true pose of each step.
    """

    def __init__(
        self,
        platform,
        interface=DEFAULT_INTERFACE,
        world=None,
        simulation=None,
        wheel_scale=1.0,
        odometry_hz=50,
        tick_s=0.01,
    ):
        self.platform, self.world, self._wheel_scale = platform, world or build_room_world(), wheel_scale
        self._body, self.scene = simulation or (
            VelocityInterfaceWrapper(IdealRobot(1), [interface]),
            ExactScene(platform),
        )
        self.scene.reset(self.world)
        self._readings = self._body.reset(self.world.start[None], 0)
        self._tick_s, self._ticks, self._odometry_ticks = tick_s, 0, round(1 / (odometry_hz * tick_s))
        self.pose = self._odometry = self.world.start
        self.odometry_filter, self.step_result_filter = (lambda row, command: row), (lambda result: result)
        self.goal, self.has_collided, self.closed, self.commands, self.path = None, False, False, [], []
        self._rng = np.random.default_rng(0)

    @property
    def time_s(self):
        return self._ticks * self._tick_s

    def get_scan(self):
        lidar = self.platform.lidar
        ranges = self.scene.get_scan(self.pose) + self._rng.normal(0, lidar.noise_std, lidar.beams)
        spacing = (lidar.angle_max - lidar.angle_min) / (lidar.beams - 1)
        return Scan(
            ranges,
            lidar.angle_min,
            spacing,
            lidar.range_min,
            lidar.range_max,
            LidarMount(lidar.x, lidar.y, lidar.yaw),
        )

    def step(self, command, duration_s):
        assert not self.closed
        sent_s, odometry, reference, scan = self.time_s, [], [], None
        for _ in range(round(duration_s / self._tick_s)):
            before, self._readings = self._readings, self._body.step(command[None], self._tick_s)
            motion = compute_relative_pose(before.odometry_pose[0], self._readings.odometry_pose[0])
            self.pose, self._odometry = (
                self._readings.best_pose[0],
                compose_poses(self._odometry, self._wheel_scale * motion),
            )
            self._ticks += 1
            if self._ticks % self._odometry_ticks == 0:
                twist = self._wheel_scale * self._readings.twist_body[0]
                odometry.append(self.odometry_filter(np.r_[self.time_s, self._odometry, twist], command))
                reference.append(np.r_[self.time_s, self.pose])
            if self._ticks % round(0.1 / self._tick_s) == 0:
                scan = self.time_s, self.get_scan()
        self.has_collided |= self.scene.has_collided(self.pose)
        self.commands.append(command)
        self.path.append(self.pose)
        goal = None if self.goal is None else ResolvedGoal(1, np.array(self.goal, float))
        rows = np.reshape(odometry, (-1, 7)), np.reshape(reference, (-1, 4))
        return self.step_result_filter(StepResult(self.time_s, sent_s, 0.0, *rows, scan, None, goal))

    def close(self):
        self.closed = True


def drive_to_goal(client, goal, navigator, platform=None, speed_cap=SPEED_CAP):
    """Drive with the defaults of `eida drive`, and return the failure reason, or None on arrival."""
    platform = platform or client.platform
    controller = GoalController(platform, navigator, speed_cap, STOP_DISTANCE_M, GOAL_TOLERANCE_M)
    sensor_state = SensorState(platform, [client.get_scan()])
    control_loop.flush_sensor_backlog(client, sensor_state, controller.period_s)
    client.goal = (*goal, np.nan)[:3]
    return next(
        control_loop.run_control_loop(client, sensor_state, controller, lambda line: None)
    ).failure_reason
