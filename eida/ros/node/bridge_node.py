"""The ROS node behind `RosClient`. Its watchdog stops the robot even if the client hangs."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from eida.ros.node.clock import NodeClock
from eida.ros.node.command_publisher import COMMAND_TIMEOUT_S, ZERO_TWIST, CommandPublisher, extract_twist
from eida.ros.node.goals import GoalManager, GoalOutcome
from eida.ros.node.middleware import Middleware
from eida.ros.node.sensors import SensorBuffer

_WATCHDOG_PERIOD_S = 0.01
# A step that starts later than this does not try to catch up.
_MAX_CATCH_UP_S = 0.04
_CLOCK_STALL_TIMEOUT_S = 2.0
_MATCHING_TIMEOUT_S = 3.0
# A pose history is interpolated, so it must drop few messages. Of the other roles only the newest message matters.
_DELIVERY_BY_ROLE = {
    "odometry": "recent",
    "reference": "recent",
    "scan": "newest",
    "deadman": "newest",
    "tf": "any",
    "tf_static": "latched",
}


class BridgeNode:
    """The public methods are the client's requests. One lock serialises them, the callbacks and the watchdog."""

    def __init__(self, node: Middleware) -> None:
        self._node, self._lock = node, threading.Condition()
        self._publisher: CommandPublisher | None = None
        self._goals: GoalManager | None = None
        self._stop_reason: tuple[str, str] | None = None
        self._due_s, self._jump_count, self._is_closed = math.nan, 0, False
        self._clock_offset_s = 0.0

    def get_graph(self) -> dict[str, Any]:
        return {"endpoints": self._node.list_endpoints(), "sim_time": self._node.uses_sim_time()}

    def subscribe_sensors(
        self,
        topics: dict[str, tuple[str, str]],
        reference_frame: str | None,
        deadman_button: int,
        clock_topic: str | None,
        sensor_timeout_s: float,
    ) -> None:
        """Subscribe to `topics`, which maps each role of `SensorBuffer` to a topic name and a message type."""
        self._clock = NodeClock(simulated=bool(clock_topic))
        monitored = {role: topic for role, (topic, _) in topics.items() if not role.startswith("tf")}
        if reference_frame:
            monitored["reference"] = f"the tf frame {reference_frame}"
        self._sensors = SensorBuffer(
            self._node.convert_stamp_to_seconds, self._clock, monitored, sensor_timeout_s
        )
        self._sensors.reference_frame, self._sensors.deadman_button = reference_frame, deadman_button
        if clock_topic:
            self._add_subscription(clock_topic, "rosgraph_msgs/Clock", self._on_clock, "newest")
        for role, (topic, message_type) in topics.items():
            self._add_subscription(
                topic, message_type, getattr(self._sensors, f"on_{role}"), _DELIVERY_BY_ROLE[role]
            )
        threading.Thread(target=self._run_watchdog, daemon=True).start()

    def enable_commands(
        self, topic: str, message_type: str, subscriber_count: int, monitored_topics: list[tuple[str, str]]
    ) -> dict[str, Any]:
        """Start publishing on `topic`. Another node's command on one of `monitored_topics` is a stop reason."""
        publisher = CommandPublisher(
            self._node, self._clock, topic, message_type, self._sensors.base_frame, self._get_clock_offset_s
        )
        deadline = time.monotonic() + _MATCHING_TIMEOUT_S
        while (
            self._node.count_subscribers(publisher.publisher) < subscriber_count
            and time.monotonic() < deadline
        ):
            time.sleep(_WATCHDOG_PERIOD_S)
        has_subscriber = self._node.count_subscribers(publisher.publisher) > 0
        with self._lock:
            self._publisher = publisher
        for monitored_topic, monitored_type in monitored_topics:
            self._add_subscription(
                monitored_topic,
                monitored_type,
                partial(self._on_command, monitored_topic, monitored_topic == topic),
            )
        return {"has_subscriber": has_subscriber}

    def stop_robot(
        self, topic: str, message_type: str, clock_topic: str | None, clock_offset_s: float
    ) -> None:
        """Replace a node that was killed, using its last clock offset. `close` then publishes the zero commands."""
        self._clock_offset_s = clock_offset_s
        self.subscribe_sensors({}, None, 0, clock_topic, 0.0)
        self.enable_commands(topic, message_type, 1, [])

    def enable_goals(self, topics: list[str], cancel_topic: str, action: str | None) -> dict[str, Any]:
        goals = self._goals = GoalManager(self._clock, self._sensors)
        for topic in topics:
            self._add_subscription(
                topic, "geometry_msgs/PoseStamped", goals.set_goal_from_message, "reliable"
            )
        reason = f"the goal was cancelled on {cancel_topic}"
        self._add_subscription(
            cancel_topic, "std_msgs/Empty", lambda _: goals.cancel_goal(reason), "reliable"
        )
        if action:
            with suppress(ImportError):  # Without nav2_msgs there can be no action client.
                from eida.ros.node.action import NavigateToPoseServer

                self._server = NavigateToPoseServer(self._node.node, action, goals, self._sensors, self._lock)  # type: ignore[attr-defined]
        return {"has_action": hasattr(self, "_server")}

    def set_goal(self, frame: str | None, pose: list[float]) -> None:
        with self._lock:
            assert self._goals
            self._goals.set_goal(frame or self._sensors.base_frame, pose)

    def end_goal(self, goal_id: int, reached: bool, failure_kind: str | None, message: str) -> None:
        with self._lock:
            assert self._goals
            self._goals.end_goal(goal_id, GoalOutcome(reached, failure_kind, message))
            if self._publisher:
                self._publisher.clear_command()

    def step(self, command: list[float], duration_s: float | None) -> dict[str, Any]:
        """Publish `command` until `duration_s` after the previous step's end; with None, continue the current step.

        A long step returns early with `finished` false, so that the client must renew it within the command timeout.
        """
        with self._lock:
            sent_s, late_s = self._clock.get_time_s(), 0.0
            if duration_s is not None:
                late_s = sent_s - self._due_s
                self._due_s = duration_s + (self._due_s if 0 <= late_s + 1e-6 <= _MAX_CATCH_UP_S else sent_s)
            if self._publisher:
                self._publisher.set_command(command)
            self._check_and_publish()
            until_s, deadline = (
                min(self._due_s, sent_s + COMMAND_TIMEOUT_S / 2) - 1e-6,
                time.monotonic() + COMMAND_TIMEOUT_S,
            )
            while (
                not self._clock.get_time_s() >= until_s and (remaining_s := deadline - time.monotonic()) > 0
            ):
                self._lock.wait(
                    remaining_s if self._clock.simulated else min(remaining_s, until_s - time.time())
                )
            while self._is_closed:  # The process is about to end, and the client reports its exit.
                self._lock.wait()
            self._check_and_publish()
            now_s, stop_reason, self._stop_reason = self._clock.get_time_s(), self._stop_reason, None
            return {
                "time_s": now_s,
                "sent_s": sent_s,
                "late_s": late_s,
                "finished": not now_s < self._due_s - 1e-6
                or (stop_reason is not None and stop_reason[0] in ("jump", "clock")),
                "stop_reason": stop_reason,
                "goal": self._goals.resolve_goal() if self._goals else None,
                "frame_names": self._sensors.transform_tree.frame_names if stop_reason else None,
                "clock_offset_s": self._get_clock_offset_s(),
                **self._sensors.drain_messages(),
            }

    def get_timing(self) -> dict[str, Any]:
        """Return the fields of `SensorTiming`."""
        with self._lock:
            return {
                "min_ages_s": self._sensors.get_min_ages_s(),
                "stale_reason": self._sensors.find_stale_data(),
                "clock_period_s": self._clock.period_s,
            }

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._publisher:
                self._publisher.publish_command(ZERO_TWIST)
            if self._goals:
                self._goals.cancel_goal("eida is shutting down")
        # Repeat the zero command, with time for each message to be sent.
        for _ in range(4 if self._publisher else 0):
            time.sleep(0.04)
            with self._lock:
                assert self._publisher
                self._publisher.publish_command(ZERO_TWIST)
        time.sleep(0.04)
        self._node.close()

    def _get_clock_offset_s(self) -> float:
        """Return the node's time minus the robot's; the last known value while there is no estimate."""
        offset_s = self._sensors.get_clock_offset_s()
        if math.isfinite(offset_s):
            self._clock_offset_s = offset_s
        return self._clock_offset_s

    def _run_watchdog(self) -> None:
        while not self._is_closed:
            time.sleep(_WATCHDOG_PERIOD_S)
            with self._lock:
                self._check_and_publish()

    def _check_and_publish(self) -> None:
        """Record any stop reason for the client, clear the command if there is one, and publish."""
        self._record_stop_reason(self._sensors.find_stop_reason())
        if self._clock.stall_duration_s > _CLOCK_STALL_TIMEOUT_S:
            self._record_stop_reason(("clock", "the simulated clock has stalled"))
        if self._jump_count != self._clock.jump_count:
            self._jump_count, self._stop_reason = self._clock.jump_count, ("jump", "the clock jumped")
        if self._publisher and not self._is_closed:
            if self._publisher.has_timed_out:
                self._record_stop_reason(("late", f"eida sent no command for {COMMAND_TIMEOUT_S:g} s"))
            if self._stop_reason:
                self._publisher.clear_command()
            self._publisher.publish_if_due()

    def _record_stop_reason(self, stop_reason: tuple[str, str] | None) -> None:
        if stop_reason and (self._stop_reason is None or self._stop_reason[0] == "late"):
            self._stop_reason = stop_reason

    def _on_clock(self, message: Any) -> None:
        self._clock.set_time(self._node.convert_stamp_to_seconds(message.clock))
        self._lock.notify_all()

    def _on_command(self, topic: str, is_own_topic: bool, message: Any) -> None:
        if self._publisher and self._publisher.is_competing_command(extract_twist(message), is_own_topic):
            self._record_stop_reason(
                ("competing_command", f"another node is commanding the robot on {topic}")
            )

    def _add_subscription(
        self, topic: str, message_type: str, callback: Callable[[Any], Any], delivery: str = "any"
    ) -> None:
        def call_with_lock(message: Any) -> None:
            with self._lock:
                callback(message)

        self._node.create_subscription(topic, message_type, call_with_lock, delivery)
