"""The client of the ROS node, which runs in a subprocess."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from eida.errors import EidaError, SimulatorError
from eida.geometry import Array
from eida.recordings.message_types import SCAN_MATCHING_REFERENCE
from eida.recordings.scans import LidarMount
from eida.ros.config import RosGraphConfig
from eida.ros.process import NodeProcess, find_ros_python
from eida.ros.step_result import FailureKind, SensorTiming, StepResult, decode_step_result
from eida.ros.topic_discovery import (
    RobotTopics,
    TopicEndpoint,
    TopicInfo,
    TopicNotFoundError,
    discover_topics,
)

GOAL_TOPICS = {2: "goal_pose", 1: "move_base_simple/goal"}  # Where each RViz publishes.
_ACTION, _CANCEL_TOPIC = "navigate_to_pose", "eida/cancel"
# Every name that a remapping can change, besides the topics that the user names.
DEFAULT_NAMES = (
    "cmd_vel",
    "odom",
    "scan",
    "/tf",
    "/tf_static",
    "/clock",
    *GOAL_TOPICS.values(),
    _ACTION,
    _CANCEL_TOPIC,
)
_NODE_CLASS = "bridge_node.BridgeNode"
# Discovery is complete when the graph has not changed for this long.
_SETTLED_S = 1.0
_STEP_TIMEOUT_S = 5.0


class RosClient:
    """A connection that receives the robot's messages at once, and can move it only after `enable_commands`.

    Args:
        needs_scan: Whether to reject a robot without a lidar.
        default_mount: The lidar's mount while tf gives none.

    Attributes:
        version: The ROS version, 1 or 2.
        graph: The publishers and subscribers of all other nodes at connection time.
        mount_from_tf: Whether the last scan's mount is from tf.
        frame_names: tf's frames at the last step that had a stop reason.
    """

    def __init__(
        self, config: RosGraphConfig, needs_scan: bool = False, default_mount: LidarMount | None = None
    ) -> None:
        self.graph_config, self._default_mount = config, default_mount or LidarMount()
        self._installation = find_ros_python()
        self.version, self.mount_from_tf, self._has_publisher = self._installation[1], False, False
        self.frame_names: list[str] = []
        self._clock_offset_s = 0.0
        self._node: NodeProcess | None = self._open_node()
        try:
            self.robot_topics = self._discover_topics(needs_scan)
            self._subscribe_sensors()
        except BaseException:
            self.close()
            raise

    def enable_commands(self, stop_on_competing_command: bool = False) -> None:
        """Start publishing commands, optionally stopping whenever another node commands the robot."""
        topics = self.robot_topics
        monitored_topics = [topics.command, *topics.mux_outputs] if stop_on_competing_command else []
        self._has_publisher = True
        if not self._call_node(
            "enable_commands",
            **topics.command._asdict(),
            subscriber_count=len(topics.command_subscribers),
            monitored_topics=monitored_topics,
        )["has_subscriber"]:
            raise EidaError(
                f"{topics.command_subscribers[0]} does not connect to eida on {topics.command}. "
                "Check that the robot can reach this computer (ROS 1: ROS_IP), and that it does not require latching."
            )

    def enable_goals(self, from_others: bool) -> list[str]:
        """Enable `set_goal`, and with `from_others` the goal topic and action, whose names are returned."""
        resolve = self.graph_config.resolve_name
        topics = [resolve(GOAL_TOPICS[self.version])] if from_others else []
        action = resolve(_ACTION) if from_others and self.version == 2 else None
        response = self._call_node(
            "enable_goals", topics=topics, cancel_topic=resolve(_CANCEL_TOPIC), action=action
        )
        return [*topics, f"the action {action}"] if response["has_action"] else topics

    def set_goal(self, pose: Sequence[float], frame: str | None) -> None:
        """Set the goal `(x, y)` or `(x, y, yaw)` in `frame`, which defaults to the robot's current body frame."""
        quaternion_zw = [math.sin(pose[2] / 2), math.cos(pose[2] / 2)] if len(pose) > 2 else [0.0, 0.0]
        self._call_node("set_goal", frame=frame, pose=[*pose[:2], 0.0, 0.0, 0.0, *quaternion_zw])

    def end_goal(
        self, goal_id: int, reached: bool, failure_kind: FailureKind | None = None, message: str = ""
    ) -> None:
        """End a goal. A failed `NavigateToPose` goal gets `failure_kind` and `message` in its error fields."""
        self._call_node(
            "end_goal", goal_id=goal_id, reached=reached, failure_kind=failure_kind, message=message
        )

    def get_timing(self) -> SensorTiming:
        return SensorTiming(**self._call_node("get_timing"))

    def step(self, command: Array, duration_s: float) -> StepResult:
        """Publish the body twist `command` until `duration_s` after the previous step's end, or after now if late."""
        response = self._call_node("step", _STEP_TIMEOUT_S, command=command.tolist(), duration_s=duration_s)
        result = self._decode_response(response)
        while not response["finished"]:
            renewed_command = np.zeros(3) if result.stop_reason else command
            response = self._call_node(
                "step", _STEP_TIMEOUT_S, command=renewed_command.tolist(), duration_s=None
            )
            result = _merge_step_results(result, self._decode_response(response))
        return result

    def close(self, grace_s: float = 5.0) -> None:
        """Stop the robot and end the node. If the node was killed, start a substitute to publish the zero command."""
        node, self._node = self._node, None
        if node and not node.close(grace_s) and self._has_publisher:
            with suppress(EidaError):
                substitute = self._open_node()
                try:
                    substitute.call(
                        "stop_robot",
                        **self.robot_topics.command._asdict(),
                        clock_topic=self._clock_topic,
                        clock_offset_s=self._clock_offset_s,
                    )
                finally:
                    substitute.close()

    def _open_node(self) -> NodeProcess:
        return NodeProcess(
            self._installation, _NODE_CLASS, self.graph_config.node_name, self.graph_config.namespace
        )

    def _call_node(self, request: str, timeout_s: float = 20.0, **arguments: Any) -> dict[str, Any]:
        if self._node is None:
            raise SimulatorError("The connection to the robot is closed.")
        try:
            return self._node.call(request, timeout_s, **arguments)
        except SimulatorError:
            self.close(grace_s=0.5)
            raise
        except BaseException:
            self.close()  # An interrupted call desynchronises the pipe, and the robot must stop now.
            raise

    def _discover_topics(self, needs_scan: bool) -> RobotTopics:
        started_s = changed_s = time.monotonic()
        self.graph: list[TopicEndpoint] = []
        while True:
            response, now_s = self._call_node("get_graph"), time.monotonic()
            graph = sorted(TopicEndpoint(*endpoint) for endpoint in response["endpoints"])
            self.graph, changed_s = graph, changed_s if graph == self.graph else now_s
            self.sim_time = (
                response["sim_time"] if self.graph_config.sim_time is None else self.graph_config.sim_time
            )
            has_timed_out = now_s - started_s > self.graph_config.discovery_timeout_s
            # ROS 1's master has the complete graph immediately.
            if has_timed_out or self.version == 1 or now_s - changed_s > _SETTLED_S:
                try:
                    return discover_topics(graph, self.graph_config, needs_scan)
                except TopicNotFoundError:
                    if has_timed_out:
                        raise
            time.sleep(0.1)

    def _subscribe_sensors(self) -> None:
        topics, reference = self.robot_topics, self.robot_topics.reference
        topics_by_role = {"odometry": topics.odometry, "scan": topics.scan, "reference": reference}
        topics_by_role |= {
            "deadman": topics.deadman,
            **dict(zip(("tf", "tf_static"), topics.tf, strict=False)),
        }
        self._clock_topic = self.graph_config.resolve_name("/clock") if self.sim_time else None
        self._call_node(
            "subscribe_sensors",
            topics={role: info for role, info in topics_by_role.items() if isinstance(info, TopicInfo)},
            reference_frame=reference
            if isinstance(reference, str) and reference != SCAN_MATCHING_REFERENCE
            else None,
            deadman_button=self.graph_config.deadman_button or 0,
            clock_topic=self._clock_topic,
            sensor_timeout_s=self.graph_config.sensor_timeout_s,
        )

    def _decode_response(self, response: dict[str, Any]) -> StepResult:
        if scan := response.get("scan"):
            self.mount_from_tf = scan["mount"] is not None
        self.frame_names = response["frame_names"] or self.frame_names
        self._clock_offset_s = response["clock_offset_s"]
        return decode_step_result(response, self._default_mount)


def _merge_step_results(first: StepResult, second: StepResult) -> StepResult:
    return replace(
        first,
        time_s=second.time_s,
        odometry=np.vstack([first.odometry, second.odometry]),
        reference=np.vstack([first.reference, second.reference]),
        scan=second.scan or first.scan,
        stop_reason=first.stop_reason
        if first.stop_reason and first.stop_reason.is_fatal
        else second.stop_reason or first.stop_reason,
        goal=second.goal,
    )
