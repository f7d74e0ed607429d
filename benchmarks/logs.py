"""Time reading a 2 GB bag of mostly images against plain rosbags, and a ten-hour log against one hour.

It needs Linux and 2 GB of temporary space. Times are CPU seconds, the best of a few runs, with the bag in the
page cache.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.signal import lfilter

IMAGE_BYTES, IMAGE_HZ = 640 * 480 * 3, 10
IMAGE_SECONDS = round(2e9 / IMAGE_BYTES / IMAGE_HZ)
EPOCH_NS = 1_800_000_000 * 10**9


def write_bag(directory: Path, kind: str, seconds: int, odometry_hz: int, images: bool) -> Path:
    """Write a bag with commands at 10 Hz, and the odometry of a robot with a first-order lag."""
    is_ros1, rng = kind == "bag", np.random.default_rng(0)
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    commands = np.repeat(rng.uniform(-1, 1, (seconds // 2 + 1, 2)), 2 * odometry_hz, axis=0)
    decay = np.exp(-5 / odometry_hz)
    twists = lfilter([0.8 * (1 - decay)], [1, -decay], commands, axis=0) + rng.normal(0, 0.01, commands.shape)
    yaw = np.cumsum(twists[:, 1]) / odometry_hz
    positions = np.cumsum(twists[:, 0] * np.exp(1j * yaw)) / odometry_hz
    pixels, covariance = rng.integers(0, 256, IMAGE_BYTES, np.uint8), np.zeros(36)

    def build_message(name: str, *fields: Any) -> Any:
        package, _, name = name.rpartition("/")
        return store.types[f"{package or 'geometry_msgs'}/msg/{name}"](*fields)

    def build_twist(vx: float, wz: float) -> Any:
        return build_message("Twist", build_message("Vector3", vx, 0, 0), build_message("Vector3", 0, 0, wz))

    path = directory / ("run.bag" if is_ros1 else "run")
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    encode = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    writer: Any = rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    with writer:
        connections: dict[str, Any] = {}
        for tick in range(seconds * odometry_hz):
            time_ns = EPOCH_NS + tick * 10**9 // odometry_hz
            header = build_message(
                "std_msgs/Header",
                *([0] if is_ros1 else []),
                build_message("builtin_interfaces/Time", *divmod(time_ns, 10**9)),
                "odom",
            )
            orientation = build_message("Quaternion", 0, 0, np.sin(yaw[tick] / 2), np.cos(yaw[tick] / 2))
            pose = build_message(
                "PoseWithCovariance",
                build_message(
                    "Pose", build_message("Point", positions[tick].real, positions[tick].imag, 0), orientation
                ),
                covariance,
            )
            twist_message = build_message("TwistWithCovariance", build_twist(*twists[tick]), covariance)
            messages = {"/odom": build_message("nav_msgs/Odometry", header, "base_link", pose, twist_message)}
            if tick % (odometry_hz // IMAGE_HZ) == 0:
                messages["/cmd_vel"] = build_twist(*commands[tick])
                if images:
                    messages["/camera"] = build_message(
                        "sensor_msgs/Image", header, 480, 640, "rgb8", 0, 1920, pixels
                    )
            for topic, message in messages.items():
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
                writer.write(connections[topic], time_ns, encode(message, message.__msgtype__))
    return path


def measure_read(mode: str, bag: Path, run_count: int) -> list[float]:
    """Return the CPU seconds after imports, the total CPU seconds and the peak MB of the fastest run."""
    arguments = [sys.executable, "-m", "benchmarks._read_bag", mode, str(bag)]
    outputs = (
        subprocess.run(arguments, check=True, capture_output=True, text=True).stdout for _ in range(run_count)
    )
    return min([float(number) for number in text.splitlines()[-1].split()] for text in outputs)


def benchmark_image_bags() -> None:
    for kind in ("bag", "db3", "mcap"):
        with tempfile.TemporaryDirectory() as directory:
            bag = write_bag(Path(directory), kind, IMAGE_SECONDS, 50, images=True)
            bare, read, inspect = (
                measure_read(mode, bag, run_count)
                for mode, run_count in (("bare", 3), ("read", 3), ("inspect", 1))
            )
        print(
            f"2 GB {kind:4}  rosbags {bare[0]:.2f} s  eida {read[0]:.2f} s = {read[0] / bare[0]:.2f}×, {read[2]:.0f} MB"
            f"  (with imports {bare[1]:.2f} and {read[1]:.2f} s)  eida inspect {inspect[1]:.1f} s, {inspect[2]:.0f} MB",
            flush=True,
        )


def benchmark_long_logs() -> None:
    seconds = {}
    for count in (1, 10):
        with tempfile.TemporaryDirectory() as directory:
            bag = write_bag(Path(directory), "db3", 3600 * count, 20, images=False)
            seconds[count] = {mode: measure_read(mode, bag, 1) for mode in ("read", "inspect", "calibrate")}
    for mode, (one_s, *_) in seconds[1].items():
        ten_s, _, peak_mb = seconds[10][mode]
        print(
            f"{mode:9}  1 h {one_s:.1f} s  10 h {ten_s:.1f} s = {ten_s / one_s:.1f}×, {peak_mb:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("images", "hours"):
        {"images": benchmark_image_bags, "hours": benchmark_long_logs}[name]()
