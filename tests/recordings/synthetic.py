"""A simulated robot with a known velocity interface, at 100 Hz, and writers for its logs in each format."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.signal import lfilter

from eida.geometry import compose_poses, wrap_angle
from eida.robots.interface import Interface
from tests.recordings.rooms import ROOM, cast_rays

EPOCH_S = 1_800_000_000
TICK_S = 0.01
TRUTH = Interface(gain_x=0.8, gain_yaw=0.6, delay_s=0.12, lag_s=0.2)


def draw_step_commands(seconds=60, seed=0, limits=(0.8, 0, 1.0), hold_s=(1.5, 3.5)):
    """Return commands at 100 Hz that change at multiples of 0.1 s. Every fifth level is zero."""
    rng = np.random.default_rng(seed)
    levels = rng.uniform(-1, 1, (int(seconds / hold_s[0]) + 1, 3)).round(2) * limits
    levels[::5] = 0
    return np.repeat(levels, 10 * np.rint(10 * rng.uniform(*hold_s, len(levels))).astype(int), axis=0)[
        : 100 * seconds
    ]


def simulate_twists(commands, interface=TRUTH):
    ticks = round(interface.delay_s / TICK_S)
    targets = np.vstack([np.zeros((ticks, 3)), commands])[: len(commands)]
    targets = targets * [interface.gain_x, interface.gain_y, interface.gain_yaw]
    targets[:, :2] *= np.minimum(1, (interface.speed_limit or np.inf) / (np.hypot(*targets.T[:2]) + 1e-12))[
        :, None
    ]
    targets[:, 2] = targets[:, 2].clip(
        -(interface.yaw_rate_limit or np.inf), interface.yaw_rate_limit or np.inf
    )
    decay = np.exp(-TICK_S / max(interface.lag_s, 1e-9))
    return lfilter([1 - decay], [1, -decay], targets, axis=0)


def integrate_poses(twists):
    yaw = 0.7 + TICK_S * (np.cumsum(twists[:, 2]) - twists[:, 2])
    displacements = (
        TICK_S * (twists[:, 0] + 1j * twists[:, 1]) * np.exp(1j * (yaw + TICK_S * twists[:, 2] / 2))
    )
    positions = np.cumsum(displacements) - displacements
    return np.column_stack([positions.real, positions.imag, wrap_angle(yaw)])


@dataclass
class Run:
    """Rows at 100 Hz: the logged commands, the odometry's twists, and the poses."""

    commands: np.ndarray
    twists: np.ndarray
    poses: np.ndarray

    @staticmethod
    def simulate(commands=None, interface=TRUTH, motion=None, noise=0.02, seed=0):
        commands, rng = draw_step_commands() if commands is None else commands, np.random.default_rng(seed)
        motion = simulate_twists(commands, interface) if motion is None else motion
        twists = motion + rng.normal(0, noise, motion.shape)
        return Run(commands.copy(), twists, integrate_poses(motion) + rng.normal(0, noise / 20, motion.shape))

    @property
    def time_s(self):
        return TICK_S * np.arange(len(self.commands))

    def to_table(self, every=5):
        names = ["t", "cmd_vx", "cmd_vy", "cmd_wz", "vx", "vy", "wz", "x", "y", "yaw"]
        return pd.DataFrame(
            np.c_[self.time_s, self.commands, self.twists, self.poses][::every], columns=names
        )

    def write_csv(self, path, drop=()):
        self.to_table().drop(columns=list(drop)).to_csv(path, index=False)
        return path

    def write_tum(self, path, start_s=EPOCH_S):
        x, y, yaw = self.poses[::10].T
        rows = np.c_[start_s + self.time_s[::10], x, y, 0 * x, 0 * x, 0 * x, np.sin(yaw / 2), np.cos(yaw / 2)]
        np.savetxt(path, rows, "%.6f", header="timestamp tx ty tz qx qy qz qw")
        return path


class BagWriter:
    """Collects messages, then writes a ROS 1 bag (`.bag`) or a ROS 2 bag directory (`.db3`, `.mcap`)."""

    def __init__(self, kind="db3"):
        self.kind, self.rows = kind, []
        self.store = STORES["bag" if kind == "bag" else "ros2"]

    def build_message(self, kind, *fields):
        package, name = kind.split("/") if "/" in kind else ("geometry_msgs", kind)
        return self.store.types[f"{package}/msg/{name}"](*fields)

    def build_header(self, stamp_s, frame=""):
        stamp = self.build_message("builtin_interfaces/Time", *divmod(round(stamp_s * 1e9), 10**9))
        return self.build_message("std_msgs/Header", *([0] if self.kind == "bag" else []), stamp, frame)

    def build_twist(self, vx, vy, wz):
        return self.build_message(
            "Twist", self.build_message("Vector3", vx, vy, 0), self.build_message("Vector3", 0, 0, wz)
        )

    def build_quaternion(self, yaw):
        return self.build_message("Quaternion", 0, 0, np.sin(yaw / 2), np.cos(yaw / 2))

    def build_pose(self, x, y, yaw):
        return self.build_message("Pose", self.build_message("Point", x, y, 0), self.build_quaternion(yaw))

    def add_message(self, topic, time_s, message):
        self.rows.append((EPOCH_S * 10**9 + round(time_s * 1e9), topic, message))
        return self

    def add_commands(self, run, topic="/cmd_vel", stamped=False, ticks=None):
        for tick in range(0, len(run.commands), 10) if ticks is None else ticks:
            twist = self.build_twist(*run.commands[tick])
            self.add_message(
                topic,
                tick * TICK_S,
                self.build_message("TwistStamped", self.build_header(0), twist) if stamped else twist,
            )
        return self

    def add_ackermann_commands(self, run, topic="/drive", stamped=True):
        """Add the run's `vx` as the speed and its `wz` as the steering angle, at 10 Hz."""
        for time_s, (speed, _, steering_angle) in zip(run.time_s[::10], run.commands[::10], strict=True):
            message = self.build_message(
                "ackermann_msgs/AckermannDrive", steering_angle, 3.0, speed, 2.0, 1.0
            )
            if stamped:
                message = self.build_message(
                    "ackermann_msgs/AckermannDriveStamped", self.build_header(EPOCH_S + time_s), message
                )
            self.add_message(topic, time_s, message)
        return self

    def add_odometry(self, run, topic="/odom", stamp=lambda time_s: EPOCH_S + time_s, jitter_s=0.0, every=5):
        rng, covariance = np.random.default_rng(0), np.zeros(36)
        for time_s, twist, pose in list(zip(run.time_s, run.twists, run.poses, strict=True))[::every]:
            pose_message = self.build_message("PoseWithCovariance", self.build_pose(*pose), covariance)
            twist_message = self.build_message("TwistWithCovariance", self.build_twist(*twist), covariance)
            message = self.build_message(
                "nav_msgs/Odometry",
                self.build_header(stamp(time_s), "odom"),
                "base_link",
                pose_message,
                twist_message,
            )
            self.add_message(topic, time_s + jitter_s * rng.random() ** 6, message)
        return self

    def add_poses(self, run, topic):
        for time_s, pose in zip(run.time_s[::10], run.poses[::10], strict=True):
            self.add_message(
                topic,
                time_s,
                self.build_message(
                    "PoseStamped", self.build_header(EPOCH_S + time_s), self.build_pose(*pose)
                ),
            )
        return self

    def add_transform(self, time_s, parent, child, pose, topic="/tf"):
        transform = self.build_message(
            "Transform",
            self.build_message("Vector3", pose[0], pose[1], 0),
            self.build_quaternion(pose[2]),
        )
        stamped = self.build_message(
            "TransformStamped", self.build_header(EPOCH_S + time_s, parent), child, transform
        )
        return self.add_message(topic, time_s, self.build_message("tf2_msgs/TFMessage", [stamped]))

    def add_scans(self, run, mount=(0.2, 0, np.pi), walls=ROOM):
        """Add clockwise scans and their static transform. 5% of the beams are 0, for no return."""
        rng, step = np.random.default_rng(0), -np.pi / 120
        self.add_transform(0, "base_link", "laser", mount, "/tf_static")
        for time_s, lidar in zip(
            run.time_s[::10], compose_poses(run.poses[::10], np.array(mount)), strict=True
        ):
            ranges = cast_rays(walls, lidar[:2], lidar[2] + 2 + step * np.arange(240)) + rng.normal(
                0, 0.01, 240
            )
            ranges = np.where(rng.random(240) < 0.05, 0, ranges).astype(np.float32)
            fields = (2, 2 + 239 * step, step, 0, 0.1, 0.1, 20, ranges, ranges[:0])
            self.add_message(
                "/scan",
                time_s,
                self.build_message(
                    "sensor_msgs/LaserScan", self.build_header(EPOCH_S + time_s, "laser"), *fields
                ),
            )
        return self

    def add_sweeps(
        self, run, mount=(0, 0, 0), mirrored=False, sweep_s=0.0, latency_s=0.0, clock_offset_s=0.0
    ):
        """Add scans at 5 Hz and no tf. Like an RPLIDAR's, the last beam is measured first, at the stamp."""
        rng, angles = np.random.default_rng(0), np.linspace(-np.pi, np.pi, 180, endpoint=False)
        increments = (angles[1] - angles[0], sweep_s / 179, 0.2)
        for start_s in run.time_s[:-20:20]:
            ticks = np.rint((start_s + np.linspace(sweep_s, 0, 180)) / TICK_S).astype(int)
            lidar = compose_poses(run.poses[ticks], np.array(mount))
            ranges = cast_rays(ROOM, lidar[:, :2], lidar[:, 2] + (-angles if mirrored else angles))
            ranges = (ranges + rng.normal(0, 0.005, 180)).astype(np.float32)
            header = self.build_header(EPOCH_S + start_s + clock_offset_s, "laser")
            fields = (angles[0], angles[-1], *increments, 0.1, 20, ranges, ranges[:0])
            self.add_message(
                "/scan",
                start_s + latency_s,
                self.build_message("sensor_msgs/LaserScan", header, *fields),
            )
        return self

    def write(self, path, span_s=(-np.inf, np.inf)):
        if self.kind == "bag":
            path = path.with_suffix(".bag")
            writer, encode = rosbag1.Writer(path), self.store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin.MCAP if self.kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
            writer, encode = rosbag2.Writer(path, version=9, storage_plugin=plugin), self.store.serialize_cdr
        with writer:
            connections = {}
            for time_ns, topic, message in sorted(self.rows, key=lambda row: row[0]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, message.__msgtype__, typestore=self.store
                    )
                if span_s[0] <= time_ns / 1e9 - EPOCH_S < span_s[1]:
                    writer.write(connections[topic], time_ns, encode(message, message.__msgtype__))
        return path


STORES = {"bag": get_typestore(Stores.ROS1_NOETIC), "ros2": get_typestore(Stores.ROS2_JAZZY)}
if "tf2_msgs/msg/TFMessage" not in STORES["bag"].types:
    STORES["bag"].register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )
STORES["ros2"].register(get_types_from_msg("float32 range\nstring name", "lab_msgs/msg/Beacon"))
ACKERMANN_DEFINITIONS = {
    "AckermannDrive": "\n".join(
        f"float32 {name}"
        for name in ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
    ),
    "AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
}
for store in STORES.values():
    for name, definition in ACKERMANN_DEFINITIONS.items():
        store.register(get_types_from_msg(definition, f"ackermann_msgs/msg/{name}"))
