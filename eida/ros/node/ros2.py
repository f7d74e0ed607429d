"""A ROS 2 node, spun by a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from eida.ros.node.middleware import QUEUE_DEPTHS, import_message_type

_QOS_PROFILES = {
    # A best-effort subscriber matches both kinds of publisher; a reliable one matches only reliable ones.
    **{
        name: QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        for name, depth in QUEUE_DEPTHS.items()
    },
    "reliable": QoSProfile(depth=10),
    "latched": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


class Ros2Node:
    def __init__(self, name: str, namespace: str) -> None:
        rclpy.init(args=[])
        self.node = rclpy.create_node(name, namespace=namespace, start_parameter_services=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._is_open = True
        self._spin_thread = threading.Thread(target=self._spin_executor, daemon=True)
        self._spin_thread.start()

    def list_endpoints(self) -> list[tuple[str, str, str, bool]]:
        node = self.node
        queries = ((node.get_publishers_info_by_topic, True), (node.get_subscriptions_info_by_topic, False))
        return [
            (
                topic,
                endpoint.topic_type.replace("/msg/", "/"),
                f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}",
                publishes,
            )
            for topic, _ in node.get_topic_names_and_types()
            for query, publishes in queries
            for endpoint in query(topic)
            if (endpoint.node_namespace, endpoint.node_name) != (node.get_namespace(), node.get_name())
        ]

    def uses_sim_time(self) -> bool:
        """Return whether `/clock` is published, as `use_sim_time` is a parameter of each node."""
        return self.node.count_publishers("/clock") > 0

    def create_subscription(
        self, topic: str, message_type: str, callback: Callable[[Any], None], delivery: str = "any"
    ) -> None:
        self.node.create_subscription(
            import_message_type(message_type),
            topic,
            lambda message: callback(message),
            _QOS_PROFILES[delivery],
        )
        self._executor.wake()

    def create_publisher(self, topic: str, message_type: str) -> Any:
        # Only the newest is kept, so that a zero never queues behind older commands.
        return self.node.create_publisher(import_message_type(message_type), topic, QoSProfile(depth=1))

    def count_subscribers(self, publisher: Any) -> int:
        return publisher.get_subscription_count()

    def convert_stamp_to_seconds(self, stamp: Any) -> float:
        return stamp.sec + 1e-9 * stamp.nanosec

    def set_stamp(self, header: Any, time_s: float) -> None:
        header.stamp.sec, header.stamp.nanosec = divmod(round(1e9 * time_s), 10**9)

    def close(self) -> None:
        """Unregister the node, which would otherwise stay in the graph for many seconds."""
        self._is_open = False
        if threading.current_thread() is not self._spin_thread:
            self._executor.wake()
            self._spin_thread.join(1.0)
        self.node.destroy_node()
        rclpy.shutdown()

    def _spin_executor(self) -> None:
        while self._is_open:
            self._executor.spin_once(timeout_sec=0.1)
