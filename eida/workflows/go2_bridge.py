"""`eida go2-bridge`."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing

from eida.errors import EidaError
from eida.platforms import load_platform
from eida.ros.config import RosGraphConfig
from eida.ros.process import NodeProcess, find_ros_python

_ACCUMULATION_S = 0.6  # The point cloud is sparse, so one scan combines the points of this long.
_LEG_MARGIN_M = 0.05  # The legs swing this far beyond the footprint.
_logger = logging.getLogger(__name__)


def run_go2_bridge(
    *,
    cloud_topic: str = "/utlidar/cloud_deskewed",
    odometry_topic: str = "/utlidar/robot_odom",
    heights_m: tuple[float, float] = (-0.2, 0.3),
    namespace: str | None = None,
    remaps: Sequence[str] = (),
) -> None:
    """Give a Unitree Go2 a `cmd_vel` and a `scan` topic, until an exception such as Ctrl-C stops the bridge.

    The bridge only forwards commands: the robot moves when another node publishes on `cmd_vel`.

    Args:
        cloud_topic: A `PointCloud2` topic, in the odometry frame or the body frame.
        odometry_topic: The Go2's own `Odometry` topic.
        heights_m: Points between these heights above the body's origin are obstacles.
        namespace: The ROS namespace of `cmd_vel` and `scan`.
        remaps: Remappings as "FROM:=TO".
    """
    if not heights_m[0] < heights_m[1]:
        raise EidaError(f"`heights_m` must rise, as -0.2 and 0.3 do, but is {heights_m}.")
    graph = RosGraphConfig(node_name="go2_bridge").apply_remap_rules(namespace, remaps)
    names = {"command": "cmd_vel", "scan": "scan", "cloud": cloud_topic, "odometry": odometry_topic}
    topics = {role: graph.resolve_name(name) for role, name in names.items()}
    graph.reject_unused_remaps(list(names.values()))
    footprint, ros_python = load_platform("go2").footprint, find_ros_python()
    if ros_python[1] != 2:
        raise EidaError("A Go2 needs ROS 2. Source unitree_ros2's setup.sh.")
    with closing(NodeProcess(ros_python, "go2_node.Go2Node", graph.node_name, graph.namespace)) as node:
        body_m = [footprint.length / 2 + _LEG_MARGIN_M, footprint.width / 2 + _LEG_MARGIN_M]
        node.call("start_bridge", topics=topics, heights_m=heights_m, body_m=body_m, memory_s=_ACCUMULATION_S)
        _logger.info(
            "%(command)s is forwarded to the Sport API. Waiting for %(cloud)s and %(odometry)s.", topics
        )
        while not node.call("get_status")["scan_count"]:
            time.sleep(0.1)
        _logger.info("Publishing %s. Ctrl-C stops.", topics["scan"])
        while node.call("get_status"):
            time.sleep(0.5)
