"""A ROS 1 node. rospy runs each subscription in a thread of its own."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from typing import Any

import rosgraph
import rospy

from eida.ros.node.middleware import QUEUE_DEPTHS, NodeError, import_message_type

# rospy applies `queue_size` to one read from the socket, so a read must be able to take the whole backlog.
_BUFFER_BYTES = 2**24


class Ros1Node:
    def __init__(self, name: str, namespace: str) -> None:
        # Without a master, rospy would wait indefinitely.
        if not rosgraph.is_master_online():
            raise NodeError(
                f"No ROS master at {rosgraph.get_master_uri()}. Start roscore, or set ROS_MASTER_URI."
            )
        # The namespace came in ROS_NAMESPACE, which rospy reads as it is imported.
        rospy.init_node(name, argv=[], anonymous=True, disable_signals=True, disable_rostime=True)
        self._master = rosgraph.Master(rospy.get_name())
        self._is_open = True
        rospy.on_shutdown(self._on_shutdown)

    def list_endpoints(self) -> list[tuple[str, str, str, bool]]:
        publishers, subscribers, _ = self._master.getSystemState()
        message_types = dict(self._master.getTopicTypes())
        return [
            (topic, message_types.get(topic, "*"), node, registrations is publishers)
            for registrations in (publishers, subscribers)
            for topic, nodes in registrations
            for node in nodes
            if node != rospy.get_name()
        ]

    def uses_sim_time(self) -> bool:
        return bool(rospy.get_param("/use_sim_time", False))

    def create_subscription(
        self, topic: str, message_type: str, callback: Callable[[Any], None], delivery: str = "any"
    ) -> None:
        rospy.Subscriber(
            topic,
            import_message_type(message_type),
            callback,
            queue_size=QUEUE_DEPTHS.get(delivery),
            buff_size=_BUFFER_BYTES,
            tcp_nodelay=True,
        )

    def create_publisher(self, topic: str, message_type: str) -> Any:
        return rospy.Publisher(topic, import_message_type(message_type), queue_size=1, tcp_nodelay=True)

    def count_subscribers(self, publisher: Any) -> int:
        return publisher.get_num_connections()

    def convert_stamp_to_seconds(self, stamp: Any) -> float:
        return stamp.to_sec()

    def set_stamp(self, header: Any, time_s: float) -> None:
        header.stamp = rospy.Time.from_sec(time_s)

    def close(self) -> None:
        self._is_open = False
        rospy.signal_shutdown("eida has ended")

    def _on_shutdown(self) -> None:
        """Convert `rosnode kill` into SIGTERM, while the publisher can still send a zero command."""
        if self._is_open:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.5)
