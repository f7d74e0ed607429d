"""Nav2's `NavigateToPose` action, as a source of goals."""

from __future__ import annotations

import math
from typing import Any

from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from eida.ros.node.error_codes import set_error_fields
from eida.ros.node.goals import GoalManager, GoalOutcome
from eida.ros.node.sensors import SensorBuffer

_POLL_S = 0.05


class NavigateToPoseServer:
    """The action server. A new goal preempts the active one, which is aborted."""

    def __init__(self, node: Any, name: str, goals: GoalManager, sensors: SensorBuffer, lock: Any) -> None:
        self._goals, self._sensors, self._lock = goals, sensors, lock
        self._waiting_tasks: list[Any] = []
        node.create_timer(_POLL_S, self._wake_tasks)
        self._server = ActionServer(
            node,
            NavigateToPose,
            name,
            self._execute_goal,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    async def _execute_goal(self, handle: Any) -> Any:
        outcomes: list[GoalOutcome] = []
        with self._lock:
            goal_id = self._goals.set_goal_from_message(handle.request.pose, outcomes.append)
        while not outcomes:
            self._waiting_tasks.append(Future())
            await self._waiting_tasks[-1]
            with self._lock:
                if handle.is_cancel_requested:
                    self._goals.end_goal(goal_id, GoalOutcome(reached=False))
                feedback = self._build_feedback()
            handle.publish_feedback(feedback)
        result, outcome = NavigateToPose.Result(), outcomes[0]
        if outcome.reached:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            set_error_fields(result, outcome.failure_kind, outcome.message)
            handle.abort()
        return result

    def _wake_tasks(self) -> None:
        """Resume the waiting tasks from a timer, as rclpy's tasks cannot sleep."""
        futures, self._waiting_tasks = self._waiting_tasks, []
        for future in futures:
            future.set_result(None)

    def _build_feedback(self) -> Any:
        feedback, odometry = NavigateToPose.Feedback(), self._sensors.transform_tree.odometry
        if odometry and math.isfinite(self._goals.distance_m):
            feedback.distance_remaining = self._goals.distance_m
            feedback.current_pose.header.frame_id = odometry.parent
            position, orientation = (
                feedback.current_pose.pose.position,
                feedback.current_pose.pose.orientation,
            )
            position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w = (
                odometry.pose
            )
        return feedback
