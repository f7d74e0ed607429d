"""A robot on real ROS: any `Robot` in any `Scene`, behind `cmd_vel`, odometry, a lidar and tf.

with RosNetwork(2) as network:
    robot = network.enter_context(FakeRobot(network, platform))
    assert network.start_eida("drive", "shipped", "--goal", "2,0", "--yes").wait_for_exit() == 0
"""

import math
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eida.geometry import compose_poses, compute_relative_pose
from eida.robots.interface import Interface, VelocityInterfaceWrapper
from eida.robots.model import IdealRobot
from eida.worlds.scene import ExactScene
from eida.worlds.world import World
from tests.ros.network import wait_until

TICK_S = 0.02
STAMP_TIMEOUT_S = 0.5  # The default `cmd_vel_timeout` of diff_drive_controller.
DEFAULT_INTERFACE = Interface(delay_s=0.04, lag_s=0.1)


def build_room_world(half_width_m=5.0, posts=()):
    """A square of adjacent posts around the origin, and more posts within."""
    side = np.linspace(-half_width_m, half_width_m, round(20 * half_width_m))
    walls = [np.column_stack([side, np.full_like(side, sign * half_width_m)]) for sign in (1, -1)]
    centres = np.vstack([*walls, *(wall[:, ::-1] for wall in walls), np.reshape(posts, (-1, 2))])
    return World("room", centres, 0.075, np.zeros(3), np.zeros(2))


@dataclass
class FakeRobotConfig:
    """The robot's settings. A test may change them while it runs, except for topics and types.

    Attributes:
        sim_time: Whether it publishes `/clock`. That never runs faster than real time, and waits for a
            command stream that has fallen behind, so that a busy machine does not fail a test.
        lead_s: How far that clock may run past the last command of a stream.
        wheel_scale: How much the odometry overestimates translation and rotation, as a factor.
        stamp_offset_s: How far its own clock is ahead of ROS's. It stamps messages and ages commands by it.
        latencies_s: By topic, how long after its stamp a message is published. The order is preserved.
        clock_period_s: Between `/clock` messages.
        command_timeout_s: After which it stops by itself. By default never, as the worst robots.
        muted_topics: Which of `odom`, `scan`, `tf` and `clock` are not published.
        scan_filter, odometry_filter: Change a message's fields on the way out.
        map_origin: The pose in the world of the tf frame `map`, in which tf and `mocap` give the true pose.
        extra_messages: Fields to publish on each tick, by topic, for topics added with `advertise_topic`.
    """

    namespace: str = ""
    command_topic: str = "cmd_vel"
    stamped: bool = False
    sim_time: bool = True
    lead_s: float = 0.07
    with_tf: bool = True
    with_scan: bool = True
    with_mocap: bool = False
    wheel_scale: float = 1.0
    stamp_offset_s: float = 0.0
    latencies_s: dict = field(default_factory=dict)
    clock_period_s: float = TICK_S
    command_timeout_s: float = math.inf
    muted_topics: set = field(default_factory=set)
    scan_filter: object = None
    odometry_filter: object = None
    map_origin: tuple = (0.0, 0.0, 0.0)
    extra_messages: dict = field(default_factory=dict)


class ReceivedCommand(NamedTuple):
    """The arrival time on ROS's clock and on the computer's, the twist, and its stamp's age on the robot's clock."""

    time_s: float
    wall_s: float
    twist: tuple
    stamp_age_s: float


class FakeRobot:
    """Runs in a thread while it is entered.

    Attributes:
        time_s, pose, has_collided: Its clock, its true pose, and whether it has ever hit anything.
        path, commands: Every true pose, and every `ReceivedCommand` that it accepted.
        rejected_commands: Every `ReceivedCommand` whose stamp was too old.
        tick_lock: Must be held to change its clock.
        received_messages: The topic and fields of every other message that its node has received.
    """

    def __init__(
        self,
        network,
        platform,
        world=None,
        interface=DEFAULT_INTERFACE,
        simulation=None,
        config=None,
        name="base",
    ):
        """`platform` gives the real lidar and footprint. `simulation` is a robot and its scene, such as Gazebo's."""
        self.platform, self.config, self.world = (
            platform,
            config or FakeRobotConfig(),
            world or build_room_world(),
        )
        self._body, self.scene = simulation or (
            VelocityInterfaceWrapper(IdealRobot(1), [interface]),
            ExactScene(platform),
        )
        self.scene.reset(self.world)
        self._readings = self._body.reset(self.world.start[None], 0)
        self.pose, self._odometry = self.world.start, np.zeros(3)
        self.time_s, self.has_collided, self.path, self.commands, self.received_messages = (
            1000.0,
            False,
            [],
            [],
            [],
        )
        self._rng, self._lock = np.random.default_rng(0), threading.Lock()
        self.tick_lock = threading.Lock()
        self.rejected_commands, self._delayed = [], defaultdict(deque)
        self._is_running, self._failure, self._outbox = True, None, []
        self.scene.has_collided(self.pose), self.scene.get_scan(self.pose)  # Compiled before the clock runs.
        self._peer = network.start_peer(name, self.config.sim_time)
        self._create_endpoints()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)

    def __enter__(self):
        self.time_s = self.time_s if self.config.sim_time else time.time()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_running = False
        self._thread.join()
        if self._failure:
            raise self._failure

    def resolve_topic(self, name):
        return name if name.startswith("/") else f"{self.config.namespace}/{name}"

    def call(self, method, **arguments):
        """Call a method of its `peer.Worker`."""
        with self._lock:
            return self._peer.call(method, **arguments)

    def advertise_topic(self, name, message_type, delivery="reliable"):
        self.call(
            "create_publisher", topic=self.resolve_topic(name), message_type=message_type, delivery=delivery
        )

    def publish_message(self, name, fields):
        """Publish one message as soon as the topic has a subscriber."""
        wait_until(
            lambda: self.call("count_subscribers", topic=self.resolve_topic(name))["count"],
            f"a subscriber of {name}",
        )
        self.run_for(0.2)
        self._outbox.append((self.resolve_topic(name), fields))

    @property
    def command(self):
        """The twist that it is following."""
        last = self.commands[-1] if self.commands else None
        # A stamp in the future postpones the timeout.
        if last and self.time_s - last.time_s + min(last.stamp_age_s, 0) <= self.config.command_timeout_s:
            return last.twist
        return (0.0, 0.0, 0.0)

    def run_for(self, seconds):
        ticks = len(self.path) + seconds / TICK_S
        wait_until(lambda: len(self.path) >= ticks, "the robot's clock")

    def _create_endpoints(self):
        config = self.config
        self.advertise_topic("odom", "nav_msgs/Odometry", "sensor")
        if config.sim_time:
            self.advertise_topic("/clock", "rosgraph_msgs/Clock", "sensor")
        if config.with_scan:
            self.advertise_topic("scan", "sensor_msgs/LaserScan", "sensor")
        if config.with_mocap:
            self.advertise_topic("mocap", "geometry_msgs/PoseStamped", "sensor")
        if config.with_tf:
            self.advertise_topic("tf", "tf2_msgs/TFMessage")
            self.advertise_topic("tf_static", "tf2_msgs/TFMessage", "latched")
            lidar = self.platform.lidar
            self._outbox.append(
                (
                    self.resolve_topic("tf_static"),
                    _build_tf_fields(0.0, ("base_link", "laser", (lidar.x, lidar.y, lidar.yaw))),
                )
            )
        message_type = "geometry_msgs/TwistStamped" if config.stamped else "geometry_msgs/Twist"
        self.call(
            "create_subscription", topic=self.resolve_topic(config.command_topic), message_type=message_type
        )

    def _run_loop(self):
        try:
            due_s, expects_command = time.monotonic(), False
            while self._is_running:
                with self.tick_lock:
                    self._advance_simulation()
                due_s = max(due_s + TICK_S, time.monotonic())
                messages = self._build_messages()
                silent_s = self.time_s - self.commands[-1].time_s if expects_command else 0
                extra_wait_s = 0.4 if self.config.sim_time and silent_s > self.config.lead_s else 0
                listen_s = max(due_s - time.monotonic(), 0)
                received = self.call(
                    "exchange_messages", messages=messages, listen_s=listen_s, extra_wait_s=extra_wait_s
                )["received"]
                count = len(self.commands)
                for message in received:
                    self._receive_message(*message)
                expects_command = (
                    any(self.command) or len(self.commands) > count or (expects_command and not extra_wait_s)
                )
                time.sleep(0.001)  # Let other threads acquire the lock.
        except BaseException as failure:
            self._failure = failure

    def _advance_simulation(self):
        # The computer's clock does not wait for a tick that is late.
        ticks = 1 if self.config.sim_time else max(round((time.time() - self.time_s) / TICK_S), 1)
        before, self._readings = self._readings, self._body.step(np.array([self.command]), ticks * TICK_S)
        self.pose = self._readings.best_pose[0]
        moved = compute_relative_pose(before.odometry_pose[0], self._readings.odometry_pose[0])
        self._odometry = compose_poses(self._odometry, self.config.wheel_scale * moved)
        self.has_collided |= self.scene.has_collided(self.pose)
        self.time_s += ticks * TICK_S
        self.path.append(self.pose)

    def _receive_message(self, topic, wall_s, fields):
        if topic != self.resolve_topic(self.config.command_topic):
            self.received_messages.append((topic, fields))
            return
        prefix = "twist." if self.config.stamped else ""
        twist = tuple(fields[prefix + name] for name in ("linear.x", "linear.y", "angular.z"))
        stamp_s = fields.get("header.stamp")
        # As diff_drive_controller does: a zero stamp is replaced, and any other is aged by the robot's clock.
        now_s = self.time_s if self.config.sim_time else wall_s
        age_s = now_s + self.config.stamp_offset_s - stamp_s if stamp_s else 0.0
        (self.commands if age_s < STAMP_TIMEOUT_S else self.rejected_commands).append(
            ReceivedCommand(self.time_s, wall_s, twist, age_s)
        )

    def _build_messages(self):
        config, stamp_s = self.config, self.time_s + self.config.stamp_offset_s
        in_map = compute_relative_pose(np.array(config.map_origin), self.pose)
        vx, vy, wz = (config.wheel_scale * self._readings.twist_body[0]).tolist()
        odometry = {"header.stamp": stamp_s, "header.frame_id": "odom", "child_frame_id": "base_link"}
        odometry |= {"pose.pose": build_pose_fields(self._odometry)}
        odometry |= {"twist.twist.linear.x": vx, "twist.twist.linear.y": vy, "twist.twist.angular.z": wz}
        messages = {"odom": (config.odometry_filter or dict)(odometry), **config.extra_messages}
        if config.sim_time and len(self.path) % round(config.clock_period_s / TICK_S) == 0:
            messages["/clock"] = {"clock": self.time_s}
        if config.with_mocap:
            messages["mocap"] = {
                "header.stamp": stamp_s,
                "header.frame_id": "map",
                "pose": build_pose_fields(in_map),
            }
        if config.with_tf and len(self.path) % 2 == 0:
            correction = compose_poses(in_map, compute_relative_pose(self._odometry, np.zeros(3)))
            messages["tf"] = _build_tf_fields(
                stamp_s, ("map", "odom", correction), ("odom", "base_link", self._odometry)
            )
        if config.with_scan and len(self.path) % 5 == 0:
            messages["scan"] = (config.scan_filter or dict)(self._build_scan_fields(stamp_s))
        queued_messages = [self._outbox.pop(0) for _ in range(len(self._outbox))]
        return [
            (self.resolve_topic(name), message)
            for name, message in self._delay_messages(messages)
            if name.strip("/") not in config.muted_topics
        ] + queued_messages

    def _delay_messages(self, messages):
        """Queue this tick's messages, and yield those whose latency has passed."""
        for name, fields in messages.items():
            self._delayed[name].append((self.time_s, fields))
        for name, queue in self._delayed.items():
            latency_s = self.config.latencies_s.get(name, 0.0)
            while queue and not 0 <= self.time_s - queue[0][0] < latency_s - 1e-6:
                yield name, queue.popleft()[1]

    def _build_scan_fields(self, stamp_s):
        lidar = self.platform.lidar
        ranges = self.scene.get_scan(self.pose) + self._rng.normal(0, lidar.noise_std, lidar.beams)
        return {
            "header.stamp": stamp_s,
            "header.frame_id": "laser",
            "angle_min": lidar.angle_min,
            "angle_max": lidar.angle_max,
            "angle_increment": (lidar.angle_max - lidar.angle_min) / (lidar.beams - 1),
            "range_min": lidar.range_min,
            "range_max": lidar.range_max,
            "ranges": np.round(ranges, 4).tolist(),
        }


def build_pose_fields(pose, names=("position", "orientation")):
    x, y, yaw = map(float, pose)
    return {
        f"{names[0]}.x": x,
        f"{names[0]}.y": y,
        f"{names[1]}.z": math.sin(yaw / 2),
        f"{names[1]}.w": math.cos(yaw / 2),
    }


def _build_tf_fields(stamp_s, *edges):
    transforms = [
        {
            "header.stamp": stamp_s,
            "header.frame_id": parent,
            "child_frame_id": child,
            "transform": build_pose_fields(pose, ("translation", "rotation")),
        }
        for parent, child, pose in edges
    ]
    return {"transforms": ["geometry_msgs/TransformStamped", transforms]}
