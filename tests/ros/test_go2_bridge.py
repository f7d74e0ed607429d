import json
import math

import numpy as np
import pytest

from tests.ros.fake_robot import build_pose_fields
from tests.ros.network import wait_until

MOVE, STOP_MOVE = 1008, 1003


def build_cloud_fields(points):
    """Return a `PointCloud2` with the padding and the extra field that real clouds have."""
    rows = np.zeros((len(points), 8), np.float32)
    rows[:, :3] = points
    fields = [
        {"name": name, "offset": 4 * index, "datatype": 7, "count": 1} for index, name in enumerate("xyzi")
    ]
    return {
        "header.frame_id": "odom",
        "height": 1,
        "width": len(points),
        "point_step": 32,
        "row_step": rows.nbytes,
        "fields": ["sensor_msgs/PointField", fields],
        "data": list(rows.tobytes()),
    }


@pytest.mark.ros
def test_commands_reach_the_sport_api_and_clouds_become_scans(ros2):
    go2, received = ros2.start_peer("go2"), {"/scan": [], "/api/sport/request": []}
    go2.call(
        "create_publisher",
        topic="/utlidar/cloud_deskewed",
        message_type="sensor_msgs/PointCloud2",
        delivery="reliable",
    )
    go2.call(
        "create_publisher", topic="/utlidar/robot_odom", message_type="nav_msgs/Odometry", delivery="reliable"
    )
    go2.call("create_publisher", topic="/cmd_vel", message_type="geometry_msgs/Twist", delivery="reliable")
    go2.call("create_subscription", topic="/scan", message_type="sensor_msgs/LaserScan")
    go2.call("create_subscription", topic="/api/sport/request", message_type="unitree_api/Request")
    program = ros2.start_eida("go2-bridge")

    def exchange_until(condition, *messages):
        def exchange_and_check():
            for topic, _, fields in go2.call(
                "exchange_messages", messages=messages, listen_s=0.05, extra_wait_s=0
            )["received"]:
                received[topic].append(fields)
            return condition()

        wait_until(exchange_and_check, lambda: program.output)

    # It stands at (1, 1) and faces +y: a post ahead, floor to its left, a lamp to its right, and its own leg.
    odometry = {"header.frame_id": "odom", "child_frame_id": "base_link", "pose.pose.position.z": 0.32}
    odometry["pose.pose"] = build_pose_fields([1, 1, math.pi / 2])
    cloud = build_cloud_fields([(1, 3, 0.4), (0, 1, 0.0), (2, 1, 1.5), (1.1, 1.3, 0.2), (np.nan, 0, 0)])
    exchange_until(
        lambda: received["/scan"], ("/utlidar/robot_odom", odometry), ("/utlidar/cloud_deskewed", cloud)
    )
    scan = received["/scan"][0]
    degrees = np.rint(np.degrees(scan["angle_min"] + scan["angle_increment"] * np.arange(360)))
    ranges_by_angle = {
        angle: value for angle, value in zip(degrees, scan["ranges"], strict=True) if not math.isnan(value)
    }
    assert (
        ranges_by_angle == pytest.approx({0: 2.0, 90: math.inf, -90: math.inf})
        and scan["header.frame_id"] == "base_link"
    )

    requests = received["/api/sport/request"]
    assert not requests
    exchange_until(lambda: requests, ("/cmd_vel", {"linear.x": 0.3, "linear.y": -0.1, "angular.z": 0.5}))
    move = next(request for request in requests if request["header.identity.api_id"] == MOVE)
    assert json.loads(move["parameter"]) == {"x": 0.3, "y": -0.1, "z": 0.5}
    exchange_until(lambda: requests[-1]["header.identity.api_id"] == STOP_MOVE)
