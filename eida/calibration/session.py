"""One robot's excitation, free of I/O: each step takes a reading and returns the next command."""

import itertools
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from eida.calibration.amplitude_ramp import AmplitudeRampStrategy
from eida.calibration.belief import Belief, BeliefEstimator
from eida.calibration.measurements import Measurements, compute_motion_cost_m
from eida.calibration.methods import CalibrationMethod
from eida.calibration.probes.command_distribution import compute_command_fractions
from eida.calibration.probes.probe_set import REST_STEP_COUNT, ProbeSet, build_probe_set
from eida.calibration.probes.selectors import SelectorConfig
from eida.calibration.response_monitor import ResponseMonitor
from eida.calibration.rollout import STEP_S
from eida.calibration.stop_criterion import CalibrationCheckpoint, StopCriterion
from eida.calibration.strategy import ActiveProbeStrategy, ExcitationStrategy, SessionAbortedError
from eida.geometry import Array
from eida.platforms import Platform
from eida.robots.robot import LiveRobot, Robot
from eida.safety.geofence import LEFT_WORKSPACE_MESSAGE, Geofence

FALLEN_MESSAGE = "the robot fell, or its brake stays on. Stand it up and run again."
_FLAG_TIMEOUT_S = 2.0
_RECENTERING_TIMEOUT_S = 4.0
_MARGIN_TOLERANCE = (
    0.1  # The fraction of the geofence's margin that a segment may use before it is truncated.
)
_MAX_READING_NORM = 1e4
_ZERO = np.zeros(3)


class SessionReading(NamedTuple):
    """The body twist, the pose in the workspace frame, and whether a brake or a fall affected the last step."""

    twist_body: list[float]
    pose: list[float]
    flagged: bool


class Session:
    """Composes an excitation strategy, an estimator, a stop criterion, a geofence and a response monitor.

    Args:
        method: The estimator and the probe selector. With None, `create_strategy` is required, and there is no belief.
        max_s: The maximum duration.
        obey_stop: If False, the session runs for `max_s`, even if it converges or the robot does not respond.
        planner_commands: A planner's commands, (rows, 3), whose directions the selector favours.
        robot: If it is a `LiveRobot`, the session uses its smoothed twists and defaults to `AmplitudeRampStrategy`.
        create_strategy: Returns the strategy, in place of the method's probes.
        response_monitor: By default, one that assumes no dead time.

    Attributes:
        reading, step_count: The latest reading, and the number of commands so far.
        done: Whether the session has ended. From then on it commands zero.
        abort_reason: Why it was aborted, if it was.
        flagged_probe_count: The number of probes during which the robot braked or fell.
        min_clearance_m: The minimum clearance to the workspace's boundary.
        compute_s: The processor time of selection and estimation since the last checkpoint.
    """

    reading: SessionReading

    def __init__(
        self,
        platform: Platform,
        method: CalibrationMethod | None,
        rng: np.random.Generator,
        max_s: float,
        obey_stop: bool = True,
        planner_commands: Array | None = None,
        *,
        robot: Robot | None = None,
        create_strategy: Callable[[Session], ExcitationStrategy] | None = None,
        response_monitor: ResponseMonitor | None = None,
    ) -> None:
        assert method or create_strategy, "method=None requires create_strategy."
        self.platform, self.live_robot = platform, robot if isinstance(robot, LiveRobot) else None
        self.geofence, self.response_monitor = (
            Geofence(platform),
            response_monitor or ResponseMonitor(platform),
        )
        self.stop_criterion = StopCriterion(max_s, method is not None and method.can_stop, obey_stop)
        self.step_count, self.flagged_probe_count, self.min_clearance_m = 0, 0, math.inf
        self.done, self.compute_s, self._motion_m = False, 0.0, 0.0
        self.abort_reason: str | None = None
        self._estimator: BeliefEstimator | None = None
        if method:
            prior_rng, estimator_rng, selector_rng = rng.spawn(3)
            self._estimator = method.estimator(method.prior_transform(platform, prior_rng), estimator_rng)
            self._simple_probes = build_probe_set(platform, method.probe_shape)
            self._extended_probes = build_probe_set(platform)
            fractions = compute_command_fractions(self.probes, planner_commands)
            selector = method.selector(SelectorConfig(selector_rng, fractions, planner_commands is not None))
            self.add_checkpoint()
        probe_strategy = AmplitudeRampStrategy if self.live_robot else ActiveProbeStrategy
        strategy = create_strategy(self) if create_strategy else probe_strategy(self, selector)
        self._commands = strategy.generate_commands()

    @property
    def belief(self) -> Belief:
        assert self._estimator, "A session with method=None has no belief."
        return self._estimator.belief

    @property
    def probes(self) -> ProbeSet:
        """The candidate probes for the belief's current model."""
        return self._extended_probes if self.belief.is_extended else self._simple_probes

    @property
    def history(self) -> list[CalibrationCheckpoint]:
        return self.stop_criterion.history

    @property
    def convergence(self) -> tuple[CalibrationCheckpoint, Belief] | None:
        return self.stop_criterion.convergence

    def get_progress(self) -> tuple[float, str]:
        """Return the completed fraction, in [0, 1], and a status line."""
        if self.history:
            return self.stop_criterion.get_progress()
        time_s = self.step_count * STEP_S
        return (
            1.0 if self.done and not self.abort_reason else time_s / self.stop_criterion.max_s,
            f"{time_s:.0f} s",
        )

    def step(self, reading: SessionReading) -> Array:
        """Return the body twist, (3,), to command for the next `STEP_S`."""
        if self.done:
            return _ZERO
        try:
            self._accept_reading(reading)
            command = next(self._commands, None)
        except SessionAbortedError as error:
            self.abort_reason, command = str(error), None
        self.done, self.step_count = command is None, self.step_count + 1
        return _ZERO if command is None else command

    def execute_segment(
        self, planned_commands: Iterable[Array], rest_step_count: int = REST_STEP_COUNT
    ) -> Generator[Array, None, bool]:
        """Yield `planned_commands` and a rest, then update the estimator. Return whether a step was flagged."""
        start_twist = np.array(self.reading.twist_body)
        commands: list[Array] = []
        twists: list[list[float]] = []
        for command in itertools.chain(planned_commands, [_ZERO] * rest_step_count):
            if self.reading.flagged:
                break
            yield command
            commands.append(command)
            twists.append(self.reading.twist_body)
        flagged = self.reading.flagged
        padding = [_ZERO] * (yield from self._wait_until_unflagged(rest_step_count)) if flagged else []
        measured_twists = (
            self.live_robot.get_smoothed_twists(len(twists + padding))
            if self.live_robot
            else np.array(twists + padding)
        )
        segment = Measurements.from_steps(self.platform, np.array(commands + padding), measured_twists)
        self._process_segment(segment.mask_after_step(len(commands) - flagged), start_twist, flagged)
        return flagged

    def truncate_at_geofence(self, commands: Iterable[Array]) -> Iterator[Array]:
        """Yield `commands` for as long as the robot keeps the geofence's margin."""
        min_clearance_m = (1 - _MARGIN_TOLERANCE) * self.geofence.margin_m
        return itertools.takewhile(lambda _: self._clearance_m >= min_clearance_m, commands)

    def generate_recentering_commands(self) -> Iterator[Array]:
        """Yield commands toward the workspace's centre, for a strategy that has no safe segment from here."""
        if self.geofence.compute_recentering_command(self.reading.pose) is None:
            raise SessionAbortedError(
                "no probe is safe, even at the centre. Widen [workspace] corners, or reduce the velocity limits."
            )
        for _ in range(round(_RECENTERING_TIMEOUT_S / STEP_S)):
            if (command := self.geofence.compute_recentering_command(self.reading.pose)) is None:
                return
            yield command

    def add_checkpoint(self) -> None:
        """Pass the current belief to the stop criterion."""
        self.stop_criterion.add_checkpoint(
            self.belief, self.probes, self.step_count * STEP_S, self._motion_m, self.compute_s
        )
        self.compute_s = 0.0

    def _accept_reading(self, reading: SessionReading) -> None:
        if not math.hypot(*reading.twist_body, *reading.pose) < _MAX_READING_NORM:
            raise SessionAbortedError(
                f"the robot's readings are not finite, or exceed {_MAX_READING_NORM:g}. Check its odometry."
            )
        self.reading, self._clearance_m = reading, self.geofence.compute_clearance(reading.pose)
        self.min_clearance_m = min(self.min_clearance_m, self._clearance_m)
        if self._clearance_m < 0:
            raise SessionAbortedError(LEFT_WORKSPACE_MESSAGE)

    def _wait_until_unflagged(self, rest_step_count: int) -> Generator[Array, None, int]:
        """Yield zero until `rest_step_count` consecutive steps are unflagged. Return the number of steps."""
        step_count = unflagged_count = 0
        while unflagged_count < rest_step_count:
            yield _ZERO
            step_count, unflagged_count = step_count + 1, 0 if self.reading.flagged else unflagged_count + 1
            if (step_count - unflagged_count) * STEP_S > _FLAG_TIMEOUT_S:
                raise SessionAbortedError(FALLEN_MESSAGE)
        return step_count

    def _process_segment(self, segment: Measurements, start_twist: Array, flagged: bool) -> None:
        self._motion_m += float(compute_motion_cost_m(self.platform, segment.commands))
        if self.stop_criterion.obey_stop and (fault := self.response_monitor.detect_fault(segment)):
            raise SessionAbortedError(fault)
        if self._estimator:
            start_s = time.thread_time()
            self._estimator.update(segment, start_twist, flagged)
            self.compute_s += time.thread_time() - start_s
