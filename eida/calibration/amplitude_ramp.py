"""Excitation for a robot with unknown gains: start at low speed, and raise the amplitude step by step."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from eida.calibration import parameters as layout
from eida.calibration.probes.probe_set import AMPLITUDES, PUBLISHED_PROBE_SHAPE
from eida.calibration.probes.selectors import ProbeSelector
from eida.calibration.probes.workspace import SAFETY_QUANTILE
from eida.calibration.response_monitor import TWIST_AXIS_NAMES
from eida.calibration.rollout import STEP_S
from eida.calibration.strategy import ActiveProbeStrategy, SessionAbortedError
from eida.geometry import Array, wrap_angle

if TYPE_CHECKING:
    from eida.calibration.session import Session

# The peaks of the first probes, in m/s and rad/s, unless half the smallest amplitude is less.
LOW_SPEED_PROBE_COMMAND = np.array([0.2, 0.2, 0.4])
_PULSE_PROFILE = np.trim_zeros(PUBLISHED_PROBE_SHAPE.build_profiles()[0])
_REST_RANGE_S = (0.6, 2.0)
_SETTLING_TIME_CONSTANTS = 4
_MIN_DISTANCE_M, _MIN_TURN_RAD = 0.03, 0.03  # Above the noise of a pose.
_CAR_LIKE_HINT = "It may be car-like, and unable to turn in place: calibrate it with --from-log."


class AmplitudeRamp:
    """Bounds a strategy's commands by what the robot has already followed, and verifies that every axis responds.

    The robot comes to rest after each segment, so the time spent on selecting the next one does not affect the data.

    Args:
        hold_step_count: Rests last a multiple of this number of steps.
        transform_commands: Applied to the commands of every segment.

    Attributes:
        max_command: The largest absolute command that the next segment may have, (3,).
    """

    def __init__(
        self,
        session: Session,
        hold_step_count: int = 1,
        transform_commands: Callable[[Iterable[Array]], Iterable[Array]] = iter,
    ) -> None:
        self._session, self._hold_step_count, self._transform_commands = (
            session,
            hold_step_count,
            transform_commands,
        )
        self._velocity_limits = session.platform.velocity_limits
        self.max_command, self._rest_s = AMPLITUDES[0] * self._velocity_limits, 1.0
        self._has_translated = self._must_verify_turning = False

    @property
    def rest_step_count(self) -> int:
        return math.ceil(round(self._rest_s / STEP_S) / self._hold_step_count) * self._hold_step_count

    def set_rest_duration(self, delay_s: float, lag_s: float) -> None:
        """Make rests long enough for a robot with this dead time and time constant to stop."""
        self._rest_s = float(np.clip(delay_s + _SETTLING_TIME_CONSTANTS * lag_s, *_REST_RANGE_S))

    def raise_max_command(self, peak: Array) -> None:
        """Allow one amplitude step above `peak`, (3,), the absolute command that the robot has just followed."""
        self.max_command = np.maximum(self.max_command, peak + AMPLITUDES[0] * self._velocity_limits)

    def execute_low_speed_probes(self) -> Iterator[Array]:
        """Yield a low-speed pulse along each axis."""
        session = self._session
        for axis in session.platform.axes:
            peak = np.eye(3)[axis] * np.minimum(LOW_SPEED_PROBE_COMMAND, self.max_command / 2)
            start_yaw = session.reading.pose[2]
            yield from self.execute_segment(session.truncate_at_geofence(np.outer(_PULSE_PROFILE, peak)))
        # Only a live robot can be car-like. The last pulse was a turn in place.
        is_live = session.stop_criterion.obey_stop and session.live_robot is not None
        self._must_verify_turning = is_live and not self._has_turned_since(start_yaw)
        yield from self._verify_turning_in_place()

    def execute_recentering(self) -> Generator[Array, None, bool]:
        """Drive toward the workspace's centre, within `max_command`."""
        return self.execute_segment(
            np.clip(command, -self.max_command, self.max_command)
            for command in self._session.generate_recentering_commands()
        )

    def execute_segment(self, commands: Iterable[Array]) -> Generator[Array, None, bool]:
        """Run `Session.execute_segment`, and then any pending turn test. Return whether the segment was flagged."""
        session, start_position = self._session, self._session.reading.pose[:2]
        flagged = yield from session.execute_segment(self._transform_commands(commands), self.rest_step_count)
        self._has_translated |= math.dist(start_position, session.reading.pose[:2]) > _MIN_DISTANCE_M
        if not flagged:
            yield from self._verify_turning_in_place()
        return flagged

    def verify_axes(self, axis_mask: Array | tuple[bool, ...] = (True, True, True)) -> None:
        """Abort a session that obeys stops if an axis in `axis_mask`, (3,), is unresponsive."""
        axes = [
            axis
            for axis in self._session.response_monitor.unresponsive_axes
            if axis_mask[TWIST_AXIS_NAMES.index(axis)]
        ]
        if axes and self._session.stop_criterion.obey_stop:
            raise SessionAbortedError(
                f"the robot does not follow {' or '.join(axes)} commands. Check that it is standing and "
                "unobstructed, that it has this axis, and that the velocity limits exceed its dead zone."
                + (f" {_CAR_LIKE_HINT}" if "wz" in axes else "")
            )

    def _verify_turning_in_place(self) -> Iterator[Array]:
        """Once the robot has translated, raise a pure yaw command until it turns.

        Probes along several axes also turn a car-like robot, and would give it a meaningless yaw gain.
        """
        if not (self._must_verify_turning and self._has_translated):
            return
        self._must_verify_turning = False
        for amplitude in AMPLITUDES:
            start_yaw = self._session.reading.pose[2]
            commands = iter(np.outer(_PULSE_PROFILE, amplitude * self._velocity_limits * [0, 0, 1]))
            flagged = yield from self.execute_segment(self._session.truncate_at_geofence(commands))
            was_truncated = flagged or next(commands, None) is not None
            if was_truncated or self._has_turned_since(start_yaw):
                self._must_verify_turning = was_truncated
                return
        raise SessionAbortedError(
            f"the robot drives, but does not follow wz commands of up to {self._velocity_limits[2]:.3g} rad/s "
            f"while it stands. {_CAR_LIKE_HINT} Otherwise, check that the velocity limits exceed its dead zone."
        )

    def _has_turned_since(self, start_yaw: float) -> bool:
        return bool(abs(wrap_angle(np.array(self._session.reading.pose[2] - start_yaw))) > _MIN_TURN_RAD)


class AmplitudeRampStrategy:
    """Selects probes as `ActiveProbeStrategy` does, within an `AmplitudeRamp`.

    A flag on a live robot is an interruption, such as a released dead-man switch, so it excludes no probe.
    """

    def __init__(self, session: Session, selector: ProbeSelector) -> None:
        self._session, self._ramp = session, AmplitudeRamp(session)
        self._active_probes = ActiveProbeStrategy(session, selector)

    def generate_commands(self) -> Iterator[Array]:
        session, ramp, peaks = self._session, self._ramp, np.abs(self._session.probes.peak_commands)
        yield from ramp.execute_low_speed_probes()
        session.add_checkpoint()
        while not session.stop_criterion.is_met:
            probe = self._active_probes.select_probe((peaks <= ramp.max_command + 1e-9).all(axis=1))
            yield from (
                ramp.execute_recentering() if probe is None else self._execute_probe(probe, peaks[probe])
            )
            session.add_checkpoint()
        ramp.verify_axes()

    def _execute_probe(self, probe: int, peak: Array) -> Iterator[Array]:
        session, ramp = self._session, self._ramp
        if (yield from ramp.execute_segment(self._active_probes.generate_probe_commands(probe))):
            session.flagged_probe_count += 1
        else:
            ramp.raise_max_command(peak)
            ramp.verify_axes(peak >= session.platform.velocity_limits)
        delay_s, log_lag = session.belief.compute_quantile(
            session.belief.particles[[layout.DELAY_S, layout.LOG_LAG]], SAFETY_QUANTILE
        )
        ramp.set_rest_duration(delay_s, np.exp(log_lag))
