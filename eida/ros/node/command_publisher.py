"""The only publisher of commands. It repeats the last command, and replaces it with zero after a timeout."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from eida.ros.node.clock import NodeClock
from eida.ros.node.middleware import Middleware, import_message_type

ZERO_TWIST = (0.0, 0.0, 0.0)
# A command that eida has not renewed for this long is dropped, also when a simulated clock stalls.
COMMAND_TIMEOUT_S = 0.2
_REPEAT_PERIOD_S = 0.04
# Zeros are repeated for this long. Publishing then ends, so that a multiplexer selects its other inputs.
_ZERO_REPEAT_DURATION_S = 0.5
_ECHO_TIMEOUT_S = 2.0
_OFFSET_JUMP_S = 0.25

Twist = Any


def extract_twist(message: Any) -> Twist:
    """Return `(vx, vy, wz)` of a `Twist` or a `TwistStamped`."""
    twist = getattr(message, "twist", message)
    return twist.linear.x, twist.linear.y, twist.angular.z


class CommandPublisher:
    """`get_clock_offset_s` returns the node's time minus the robot's, on which a `TwistStamped` is stamped."""

    def __init__(
        self,
        node: Middleware,
        clock: NodeClock,
        topic: str,
        message_type: str,
        frame: str,
        get_clock_offset_s: Callable[[], float],
    ) -> None:
        self._get_clock_offset_s, self._moving_offset_s, self._zero_count = get_clock_offset_s, math.nan, 0
        self._node, self._clock, self._frame = node, clock, frame
        self._message_class, self.publisher = (
            import_message_type(message_type),
            node.create_publisher(topic, message_type),
        )
        self._command = self._published = ZERO_TWIST
        self._renewed_s = self._published_s = self._last_motion_s = -math.inf
        self._sent: deque[tuple[float, Twist]] = deque(maxlen=500)
        self._awaiting_echo: deque[tuple[float, Twist]] = deque(maxlen=500)

    def set_command(self, command: Twist) -> None:
        self._command = tuple(command) if math.isfinite(sum(command)) else ZERO_TWIST
        self._renewed_s = self._clock.get_time_s()

    def clear_command(self) -> None:
        self._command = ZERO_TWIST

    @property
    def has_timed_out(self) -> bool:
        return any(self._command) and not 0 <= self._clock.get_time_s() - self._renewed_s <= COMMAND_TIMEOUT_S

    def publish_if_due(self) -> None:
        """Publish, if the command has changed or is due again."""
        command, now_s = (
            ZERO_TWIST if self._clock.stall_duration_s > COMMAND_TIMEOUT_S else self._command,
            time.monotonic(),
        )
        if any(command) or any(self._published):
            self._last_motion_s = now_s
        is_due = (
            now_s - self._published_s >= _REPEAT_PERIOD_S
            and now_s - self._last_motion_s < _ZERO_REPEAT_DURATION_S
        )
        if is_due or command != self._published:
            self.publish_command(command)

    def publish_command(self, command: Twist) -> None:
        message = twist = self._message_class()
        if hasattr(message, "header"):
            twist = message.twist
            self._node.set_stamp(message.header, self._compute_stamp_s(command))
            message.header.frame_id = self._frame
        twist.linear.x, twist.linear.y, twist.angular.z = map(float, command)
        self._published, self._published_s = command, time.monotonic()
        self._sent.append((self._published_s, command))
        self._awaiting_echo.append(self._sent[-1])
        self.publisher.publish(message)

    def is_competing_command(self, received: Twist, is_own_topic: bool) -> bool:
        """Return whether a command on this topic or a multiplexer's output is another node's and conflicts."""
        sent, oldest_s = (
            self._awaiting_echo if is_own_topic else self._sent,
            time.monotonic() - _ECHO_TIMEOUT_S,
        )
        own_entry = next((entry for entry in sent if entry[0] > oldest_s and entry[1] == received), None)
        if own_entry and is_own_topic:
            sent.remove(own_entry)
        return own_entry is None and (any(received) or any(self._command))

    def _compute_stamp_s(self, command: Twist) -> float:
        """Return the robot's time, or 0 if it is unknown, which controllers replace with their own."""
        offset_s = self._get_clock_offset_s()
        if any(command):
            self._moving_offset_s, self._zero_count = offset_s, 0
        else:
            self._zero_count += 1
            # If the odometry's stamps jumped, the controller's clock may not have: zeros alternate between both.
            if self._zero_count % 2 and abs(offset_s - self._moving_offset_s) > _OFFSET_JUMP_S:
                offset_s = self._moving_offset_s
        stamp_s = self._clock.get_time_s() - offset_s
        return stamp_s if stamp_s > 0 else 0.0
