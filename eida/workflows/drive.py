"""`eida drive`."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from eida.backends.config import MotionConfirmation, RosConfig
from eida.backends.ros import RosConnector
from eida.deployment import control_loop
from eida.deployment.defaults import GOAL_TOLERANCE_M, SPEED_CAP, STOP_DISTANCE_M
from eida.deployment.goal_controller import GoalController
from eida.errors import EidaError, validate_ranges
from eida.ros.sensor_state import SensorState
from eida.safety.response_bounds import TYPICAL_RESPONSE
from eida.workflows import inputs

_MAX_GOAL_M = 100_000
_logger = logging.getLogger(__name__)


class GoalResult(NamedTuple):
    """How a goal ended.

    Attributes:
        reached: Whether the robot arrived.
        failure_reason: Why it did not, in words; None if it did.
        failure_kind: The category of an aborted goal's failure, such as "sensor" or "tf". None if the goal was
            reached, cancelled or replaced.
    """

    reached: bool
    failure_reason: str | None
    failure_kind: str | None


def drive_to_goal(
    policy: inputs.PolicyLike,
    robot: RosConfig | str,
    goal: Sequence[float],
    *,
    goal_frame: str | None = None,
    speed_limit: float = SPEED_CAP,
    goal_tolerance_m: float = GOAL_TOLERANCE_M,
    calibration: inputs.CalibrationLike | None = None,
    confirm_motion: MotionConfirmation | None = None,
) -> GoalResult:
    """Drive a ROS robot to one goal, under a speed limit and a collision monitor. It stops on every exit path.

    Args:
        policy: A policy, its directory or ONNX file, or "shipped".
        robot: A `RosConfig`, or "ros" for the default one.
        goal: `(x, y)` or `(x, y, yaw)`, in m and rad.
        goal_frame: The goal's tf frame. By default the robot's own, at its starting pose.
        speed_limit: In m/s, from 0.05 to 20.
        goal_tolerance_m: The distance within which a goal is reached, from 0.05 to 10.
        calibration: The safety layer's `Calibration`, or its directory. By default the policy's own; without
            one, the worst case is assumed until the robot's response has been observed.
        confirm_motion: Called with a description of the robot's topics and limits. The robot moves only if
            this is given and returns True. Shadow mode does not need it.

    Returns:
        Whether the goal was reached, and why not.
    """
    pose = [float(value) for value in goal]
    if len(pose) not in (2, 3) or not all(abs(value) <= _MAX_GOAL_M for value in pose):
        raise EidaError(f"`goal` {pose}: give X,Y or X,Y,YAW in m and rad, each within {_MAX_GOAL_M:,}.")
    with closing(
        _follow_goals(
            policy, robot, pose, goal_frame, speed_limit, goal_tolerance_m, calibration, confirm_motion
        )
    ) as results:
        return next(results)


def serve_goals(
    policy: inputs.PolicyLike,
    robot: RosConfig | str,
    *,
    speed_limit: float = SPEED_CAP,
    goal_tolerance_m: float = GOAL_TOLERANCE_M,
    calibration: inputs.CalibrationLike | None = None,
    confirm_motion: MotionConfirmation | None = None,
    on_result: Callable[[GoalResult], None] | None = None,
) -> None:
    """Drive a ROS robot to the goals of RViz and `NavigateToPose`, until an exception such as Ctrl-C stops it.

    Args:
        policy: A policy, its directory or ONNX file, or "shipped".
        robot: A `RosConfig`, or "ros" for the default one.
        speed_limit: In m/s, from 0.05 to 20.
        goal_tolerance_m: The distance within which a goal is reached, from 0.05 to 10.
        calibration: The safety layer's `Calibration`, or its directory. By default the policy's own; without
            one, the worst case is assumed until the robot's response has been observed.
        confirm_motion: Called with a description of the robot's topics and limits. The robot moves only if
            this is given and returns True. Shadow mode does not need it.
        on_result: Called as each goal ends. It runs in the control loop, so it must return quickly.
    """
    with closing(
        _follow_goals(policy, robot, None, None, speed_limit, goal_tolerance_m, calibration, confirm_motion)
    ) as results:
        for result in results:
            if on_result:
                on_result(result)


def _follow_goals(
    policy: inputs.PolicyLike,
    robot: RosConfig | str,
    goal: list[float] | None,
    goal_frame: str | None,
    speed_limit: float,
    goal_tolerance_m: float,
    calibration: inputs.CalibrationLike | None,
    confirm_motion: MotionConfirmation | None,
) -> Generator[GoalResult]:
    """Yield the result of `goal`, or without one of each goal from ROS. Closing the generator stops the robot."""
    validate_ranges(speed_limit=(speed_limit, 0.05, 20), goal_tolerance_m=(goal_tolerance_m, 0.05, 10))
    if not isinstance(config := RosConfig() if robot == "ros" else robot, RosConfig):
        raise EidaError(
            f"`robot` is {robot!r:.60}, and driving needs a RosConfig. To simulate, use `evaluate_navigator`."
        )
    if config.reference:
        raise EidaError("`reference` has no effect while driving: a policy uses only the odometry.")
    exported = inputs.load_exported_policy(policy)
    platform, bounds = exported.platform, exported.calibration
    if calibration:
        bounds = inputs.load_calibration_summary(calibration).compute_response_bounds(platform)
    # The robot need not publish its platform's reference pose here.
    topics = platform.topics.model_copy(update={"reference": None})
    connector = RosConnector.from_config(
        config, platform.model_copy(update={"topics": topics}), confirm_motion, STOP_DISTANCE_M
    )
    applies_commands = not connector.shadow_log
    navigator = exported.navigator(speed_cap=speed_limit)
    controller = GoalController(
        platform, navigator, speed_limit, connector.stop_distance_m, goal_tolerance_m, applies_commands
    )
    with connector.open_client(needs_scan=True) as (client, preflight):
        # Shadow mode observes no response, so it would assume the worst case indefinitely.
        initial_bounds = bounds or (None if applies_commands else TYPICAL_RESPONSE)
        sensors = SensorState(platform, preflight.scans, initial_bounds, applies_commands=applies_commands)
        assert sensors.lidar
        sensors.lidar.check_sectors(exported.recipe.task.observation.sectors)
        _logger.info("Warming up. The first start compiles for a few minutes.")
        control_loop.warm_up_controller(controller)
        response_source = "from the calibration" if bounds else "assumed until observed"
        rows = [
            ("Policy", f"{inputs.describe_source(policy)}, for {platform.name}"),
            (
                "Limits",
                f"{min(speed_limit, platform.commands.max_vx):g} m/s, {platform.commands.max_wz:.3g} rad/s",
            ),
            ("Response", f"{sensors.predictor.get_bounds().describe_bounds()}, {response_source}"),
        ]
        if goal:
            coordinates = ",".join(f"{value:g}" for value in goal)
            rows.append(
                ("Goal", f"{coordinates} in {goal_frame or 'the frame of the robot at its current pose'}")
            )
        with connector.confirm_and_arm(client, preflight, rows, stop_on_competing_command=False) as channel:
            control_loop.flush_sensor_backlog(channel, sensors, controller.period_s)
            goal_sources = client.enable_goals(not goal)
            if goal:
                client.set_goal(goal, goal_frame)
            else:
                _logger.info("Waiting for goals on %s. Ctrl-C stops.", " and ".join(goal_sources))
            for goal_id, reason, kind in control_loop.run_control_loop(
                channel, sensors, controller, _logger.info
            ):
                client.end_goal(goal_id, reason is None, kind, reason or "")
                yield GoalResult(reason is None, reason, kind)
