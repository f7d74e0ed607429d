"""The active goal, from any source, transformed into the odometry frame."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from eida.ros.node.clock import NodeClock
from eida.ros.node.sensors import TF_TIMEOUT_S, SensorBuffer, normalize_frame_id
from eida.transforms import (
    Pose,
    build_pose,
    compose_path,
    compose_transforms,
    get_oldest_update_s,
    project_to_plane,
)


class GoalOutcome(NamedTuple):
    """How a goal ended. `failure_kind` selects an error code in `error_codes`."""

    reached: bool
    failure_kind: str | None = None
    message: str = ""


@dataclass
class GoalRequest:
    """A pose in a tf frame. An all-zero quaternion asks for no heading. `on_end` gets the outcome."""

    goal_id: int
    frame: str
    pose: Pose
    has_heading: bool
    on_end: Callable[[GoalOutcome], None]
    requested_s: float


class GoalManager:
    def __init__(self, clock: NodeClock, sensors: SensorBuffer) -> None:
        self._clock, self._sensors = clock, sensors
        self._last_goal_id = 0
        self.active_goal: GoalRequest | None = None
        self.distance_m = math.nan

    def set_goal(self, frame: str, pose: Pose, on_end: Callable[[GoalOutcome], None] = lambda _: None) -> int:
        """Replace the active goal, and return the new goal's ID."""
        self.end_goal(
            self._last_goal_id, GoalOutcome(False, message="the goal was preempted by another goal")
        )
        self._last_goal_id += 1
        has_heading = any(pose[3:])
        pose = tuple(pose) if has_heading else (*pose[:3], 0.0, 0.0, 0.0, 1.0)
        self.active_goal = GoalRequest(
            self._last_goal_id, normalize_frame_id(frame), pose, has_heading, on_end, self._clock.get_time_s()
        )
        return self._last_goal_id

    def set_goal_from_message(
        self, message: Any, on_end: Callable[[GoalOutcome], None] = lambda _: None
    ) -> int:
        """Call `set_goal` with a `PoseStamped`."""
        return self.set_goal(
            message.header.frame_id, build_pose(message.pose.position, message.pose.orientation), on_end
        )

    def cancel_goal(self, message: str) -> None:
        self.end_goal(self._last_goal_id, GoalOutcome(False, message=message))

    def end_goal(self, goal_id: int, outcome: GoalOutcome) -> None:
        if self.active_goal and self.active_goal.goal_id == goal_id:
            goal, self.active_goal = self.active_goal, None
            goal.on_end(outcome)

    def resolve_goal(self) -> dict[str, Any] | None:
        """Return the `goal_id` with a `pose` or an `error_message`, or with neither while waiting for tf."""
        goal, tree, base_frame = self.active_goal, self._sensors.transform_tree, self._sensors.base_frame
        if goal is None or tree.odometry is None:
            return None
        odometry, pose, now_s = tree.odometry, goal.pose, self._clock.get_time_s()
        if goal.frame not in ("", odometry.parent):
            # Transform through the base frame, as tf's odometry frame may follow a different estimate.
            path = tree.find_path(base_frame, goal.frame)
            if path is None or get_oldest_update_s(path) < now_s - TF_TIMEOUT_S:
                cause = (
                    f"known frames are {', '.join(tree.frame_names[:20])}"
                    if path is None
                    else "its transform has timed out"
                )
                error_message = f"tf has no transform to the frame {goal.frame}: {cause}"
                return {
                    "goal_id": goal.goal_id,
                    "error_message": error_message if now_s - goal.requested_s > TF_TIMEOUT_S else None,
                }
            pose = compose_transforms(odometry.pose, compose_transforms(compose_path(path), pose))
            if get_oldest_update_s(path) == math.inf or base_frame in tree.get_ancestors(goal.frame):
                # A goal that moved with the robot could never be reached.
                goal.frame, goal.pose = odometry.parent, pose
        x, y, yaw = project_to_plane(pose)
        if not math.isfinite(x + y + yaw):
            return {"goal_id": goal.goal_id, "error_message": "the goal is not finite"}
        self.distance_m = math.hypot(x - odometry.pose[0], y - odometry.pose[1])
        return {"goal_id": goal.goal_id, "pose": [x, y, yaw if goal.has_heading else math.nan]}
