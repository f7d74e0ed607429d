"""The control loop of `eida drive`: it tracks the active goal, and commands zero while there is a stop reason."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from eida.deployment.goal_controller import GoalAbortedError, GoalController
from eida.deployment.sensor_snapshot import SensorSnapshot
from eida.ros.sensor_state import SensorState, build_synthetic_sensor_state
from eida.ros.step_result import CommandChannel, FailureKind, ResolvedGoal, StepResult

# After a longer sensor outage the goal is aborted, so that the robot never resumes unexpectedly.
RESUME_TIMEOUT_S = 2.0
_POSE_HISTORY_S = 10.0
_ZERO = np.zeros(3)


class GoalTermination(NamedTuple):
    """The end of a goal. `failure_reason` is None if the goal was reached."""

    goal_id: int
    failure_reason: str | None
    failure_kind: FailureKind | None = None


def warm_up_controller(controller: GoalController) -> None:
    """Compile and load every kernel now, because a slow step would time out the command."""
    controller.warm_up(SensorSnapshot.from_sensor_state(build_synthetic_sensor_state(controller.platform)))


def flush_sensor_backlog(channel: CommandChannel, sensor_state: SensorState, period_s: float) -> None:
    """Consume the messages that queued up during start-up, so that they cannot abort the first goal."""
    for _ in range(3):
        sensor_state.update(channel.step(_ZERO, period_s), _ZERO)


class ControlLoop:
    """Compute the next command from each step's result. It does no I/O, so `SafeController` runs it too.

    Attributes:
        command: The body twist for the next step, (3,).
        stop_reason: Why `command` is zero although a goal is active, or None.
    """

    def __init__(
        self,
        sensor_state: SensorState,
        controller: GoalController,
        on_state: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._sensor_state, self._controller, self._on_state = sensor_state, controller, on_state
        self.command, self._stopped_s, self._state = _ZERO, 0.0, ""
        self._goal_id: int | None = None
        self.stop_reason: str | None = None

    def update(self, result: StepResult) -> list[GoalTermination]:
        """Process the result of the step that executed `command`, and return the goals that have ended."""
        self._sensor_state.update(result, self.command)
        self._sensor_state.odometry_filter.pose_buffer.discard_before(result.time_s - _POSE_HISTORY_S)
        if (stop := self._sensor_state.stop_reason) and stop.kind == "jump":
            self._controller.clear_map()
        self.command, goal, terminations = _ZERO, result.goal, []
        if self._goal_id is not None and (goal is None or goal.goal_id != self._goal_id):
            reason = "it was cancelled" if goal is None else "it was preempted by another goal"
            terminations.append(GoalTermination(self._goal_id, reason))
            self._goal_id = None
        if goal is None:
            return terminations
        if self._goal_id is None:
            self._goal_id, self._stopped_s, self._state = goal.goal_id, 0.0, ""
            self._controller.reset()
        try:
            state = self._follow_goal(goal)
        except GoalAbortedError as error:
            self._goal_id = None
            return [*terminations, GoalTermination(goal.goal_id, str(error), error.kind)]
        if self._controller.has_arrived:
            self._goal_id = None
            return [*terminations, GoalTermination(goal.goal_id, None)]
        if state != self._state:
            self._state = state
            self._on_state(state)
        return terminations

    def _follow_goal(self, goal: ResolvedGoal) -> str:
        """Set `command` and `stop_reason`, and return the status line."""
        stop = self._sensor_state.stop_reason
        is_waiting = stop is not None and stop.kind in ("sensor", "clock")
        self._stopped_s = self._stopped_s + self._controller.period_s if is_waiting else 0.0
        if stop and (stop.is_fatal or self._stopped_s > RESUME_TIMEOUT_S):
            raise GoalAbortedError(stop.reason, "sensor")
        if stop:
            self.stop_reason = stop.reason
            return f"Stopped: {stop.reason}."
        if goal.error_message:
            raise GoalAbortedError(goal.error_message, "tf")
        if goal.pose is None:
            return "Waiting for the transform of the goal."
        snapshot = SensorSnapshot.from_sensor_state(self._sensor_state)
        self.command = self._controller.compute_command(snapshot, goal.pose, goal.remaining_path_m)
        self.stop_reason = self._controller.describe_blockage()
        return "Driving."


def run_control_loop(
    channel: CommandChannel,
    sensor_state: SensorState,
    controller: GoalController,
    on_state: Callable[[str], None],
) -> Iterator[GoalTermination]:
    """Follow the channel's goals indefinitely. The caller must report each termination to the node before resuming."""
    loop = ControlLoop(sensor_state, controller, on_state)
    while True:
        yield from loop.update(channel.step(loop.command, controller.period_s))
