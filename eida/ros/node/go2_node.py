"""A Unitree Go2 as an ordinary ROS 2 robot: `cmd_vel` to the Sport API, and its point cloud to a `LaserScan`."""

from __future__ import annotations

import json
import math
import threading
import time
from collections import deque
from typing import Any

import numpy as np

from eida.ros.node.command_publisher import ZERO_TWIST, extract_twist
from eida.ros.node.middleware import Middleware, NodeError, import_message_type
from eida.ros.node.point_cloud_to_scan import (
    BEAM_COUNT,
    RANGE_MAX_M,
    RANGE_MIN_M,
    PointCloudToScan,
    extract_points,
)
from eida.transforms import build_pose, compute_rotation_matrix, compute_yaw

# The Sport API's numbers for `Move` and `StopMove`, from unitree_ros2's `ros2_sport_client.h`.
MOVE_API_ID, STOP_MOVE_API_ID = 1008, 1003
REQUEST_TOPIC = "/api/sport/request"
COMMAND_TIMEOUT_S = 0.2
_PERIOD_S = 0.02
_STOP_REPEAT_COUNT = 3


class Go2Node:
    def __init__(self, node: Middleware) -> None:
        self._node, self._lock = node, threading.Lock()
        self._last_motion_s, self._pending_stop_count = -math.inf, 0
        self._odometry: deque[Any] = deque(maxlen=100)
        self._request_publisher: Any = None
        self._error_message, self._scan_count = "", 0

    def start_bridge(
        self, topics: dict[str, str], heights_m: list[float], body_m: list[float], memory_s: float
    ) -> None:
        """Start publishing. `topics` names the `command` and the `scan`, and the robot's `cloud` and `odometry`."""
        self._projector = PointCloudToScan(heights_m, body_m, memory_s)
        self._request_publisher = self._node.create_publisher(REQUEST_TOPIC, "unitree_api/Request")
        self._scan_publisher = self._node.create_publisher(topics["scan"], "sensor_msgs/LaserScan")
        self._node.create_subscription(topics["odometry"], "nav_msgs/Odometry", self._odometry.append)
        self._node.create_subscription(topics["cloud"], "sensor_msgs/PointCloud2", self._on_cloud, "newest")
        self._node.create_subscription(topics["command"], "geometry_msgs/Twist", self._on_command, "newest")
        threading.Thread(target=self._run_watchdog, daemon=True).start()

    def get_status(self) -> dict[str, Any]:
        if self._error_message:
            raise NodeError(self._error_message)
        return {"scan_count": self._scan_count}

    def close(self) -> None:
        with self._lock:
            for _ in range(_STOP_REPEAT_COUNT if self._pending_stop_count else 0):
                self._send_request(STOP_MOVE_API_ID)
                time.sleep(2 * _PERIOD_S)
            self._request_publisher = None  # No command may follow the stop.
        self._node.close()

    def _on_command(self, message: Any) -> None:
        x, y, z = extract_twist(message) if math.isfinite(sum(extract_twist(message))) else ZERO_TWIST
        with self._lock:
            if x or y or z:
                self._last_motion_s, self._pending_stop_count = time.monotonic(), _STOP_REPEAT_COUNT
            # Zeros to a robot that has been stopped would interfere with the remote control.
            if self._pending_stop_count:
                self._send_request(MOVE_API_ID, json.dumps({"x": x, "y": y, "z": z}))

    def _run_watchdog(self) -> None:
        """Stop the robot when commands time out, as it would follow the last one for longer than is safe."""
        while True:
            time.sleep(_PERIOD_S)
            with self._lock:
                if self._pending_stop_count and time.monotonic() - self._last_motion_s > COMMAND_TIMEOUT_S:
                    self._send_request(STOP_MOVE_API_ID)
                    self._pending_stop_count -= 1

    def _send_request(self, api_id: int, parameter: str = "") -> None:
        if self._request_publisher:
            request = import_message_type("unitree_api/Request")()
            request.header.identity.id, request.header.identity.api_id = time.monotonic_ns(), api_id
            request.parameter = parameter
            self._request_publisher.publish(request)

    def _on_cloud(self, cloud: Any) -> None:
        if not self._odometry:
            return
        stamp_s, frame = self._node.convert_stamp_to_seconds(cloud.header.stamp), cloud.header.frame_id
        odometry = min(
            self._odometry,
            key=lambda message: abs(self._node.convert_stamp_to_seconds(message.header.stamp) - stamp_s),
        )
        frames = odometry.header.frame_id, odometry.child_frame_id
        points, pose = (
            extract_points(cloud),
            build_pose(odometry.pose.pose.position, odometry.pose.pose.orientation),
        )
        if points is None or frame not in frames:
            self._error_message = (
                f"The cloud, in the frame {frame}, must have 32-bit x, y and z in {' or '.join(frames)}. "
                "Give another --cloud-topic, such as /utlidar/cloud_deskewed or /utlidar/cloud_base."
            )
            return
        position = np.array(pose[:3])
        points = points if frame == frames[0] else position + points @ compute_rotation_matrix(pose).T
        scan = import_message_type("sensor_msgs/LaserScan")()
        scan.header.stamp, scan.header.frame_id = odometry.header.stamp, frames[1]
        scan.angle_min, scan.angle_increment = -math.pi, math.tau / BEAM_COUNT
        scan.angle_max, scan.range_min, scan.range_max = (
            math.pi - scan.angle_increment,
            RANGE_MIN_M,
            RANGE_MAX_M,
        )
        scan.ranges.extend(
            self._projector.compute_ranges(time.monotonic(), points, position, compute_yaw(pose)).tolist()
        )
        self._scan_publisher.publish(scan)
        self._scan_count += 1
