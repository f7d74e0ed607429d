"""The session of `eida adapt`: low-speed probes, then excitation sequences, all at the policy's command rate."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from eida.adaptation import excitation
from eida.adaptation.mcmc import CHAIN_COUNT, McmcEnsemble
from eida.adaptation.resampling import ResampledSession
from eida.calibration import parameters as layout
from eida.calibration.amplitude_ramp import AmplitudeRamp
from eida.calibration.measurements import compute_motion_cost_m
from eida.calibration.response_monitor import NO_MOTION_MESSAGE, ResponseMonitor
from eida.calibration.rollout import STEP_S
from eida.calibration.session import Session
from eida.calibration.strategy import SessionAbortedError
from eida.geometry import Array
from eida.platforms import Platform
from eida.recordings.recording import Recording, RecordingBuilder
from eida.robots.robot import Robot

SEQUENCE_DURATION_S = 5.0
_INITIAL_DURATIONS_S = (2.0, 3.0, 4.0)  # Short while the posterior is wide.
_INITIAL_MOVE_COUNT, _MOVE_COUNT = 60, 20
_PREDICTION_VARIANT_COUNT = 12
# Selection uses this much history. Beyond it, the posterior is updated only when the session has grown by this
# factor, which bounds the cost of each selection in a long session.
_HISTORY_S, _UPDATE_GROWTH_FACTOR = 120.0, 1.2
_LIMIT_FACTOR_AFTER_BRAKE = 0.8
# A sequence that commands more motion than the first, and changes the pose by less than the second, has stalled.
_STALL_MOTION_M, _STALL_POSE_RANGE = 1.0, 0.02


def create_adaptation_session(
    platform: Platform,
    rng: np.random.Generator,
    duration_s: float,
    robot: Robot | None = None,
    active: bool = True,
) -> Session:
    """Return a session that runs a `SequenceStrategy` for at most `duration_s`. `robot` is as for `Session`."""
    return Session(
        platform,
        None,
        rng,
        duration_s,
        robot=robot,
        create_strategy=partial(SequenceStrategy, rng=rng, active=active),
        response_monitor=ResponseMonitor(platform, layout.MAX_DELAY_S),
    )


class SequenceStrategy:
    """Runs random command sequences within an `AmplitudeRamp`. On a simulated robot, a flag is taken as its brake.

    Args:
        active: Select the safe candidate with the highest acquisition score; otherwise, the first safe one.
    """

    def __init__(self, session: Session, rng: np.random.Generator, active: bool) -> None:
        self._session, self._rng, self._active = session, rng, active
        self._hold_step_count = max(round(session.platform.period_s / STEP_S), 1)
        self._period_s = self._hold_step_count * STEP_S
        self._max_step_count = round(session.stop_criterion.max_s / STEP_S)
        self._ramp = AmplitudeRamp(session, self._hold_step_count, self._resample_commands)
        self._ensemble, self._velocity_limits = (
            McmcEnsemble(session.platform, rng),
            session.platform.velocity_limits,
        )
        self._builder, self._rest_steps, self._last_update_step = RecordingBuilder(), [0], 0

    def generate_commands(self) -> Iterator[Array]:
        # Segments end in time by themselves, except after a long interruption.
        for command in itertools.islice(self._execute_sequences(), self._max_step_count):
            self._builder.append_row(STEP_S * len(self._builder), command, *self._session.reading)
            yield command

    @property
    def _remaining_period_count(self) -> int:
        """The command periods before the final rest."""
        step_count = self._max_step_count - len(self._builder) - self._ramp.rest_step_count - 1
        return max(step_count // self._hold_step_count, 0)

    def _execute_sequences(self) -> Iterator[Array]:
        yield from self._ramp.execute_low_speed_probes()
        durations_s = itertools.chain(_INITIAL_DURATIONS_S, itertools.repeat(SEQUENCE_DURATION_S))
        move_counts = itertools.chain([_INITIAL_MOVE_COUNT], itertools.repeat(_MOVE_COUNT))
        while self._remaining_period_count >= 2:
            period_count = min(round(next(durations_s) / self._period_s), self._remaining_period_count)
            yield from self._execute_sequence(self._select_sequence(next(move_counts), period_count))
        self._ramp.verify_axes()

    def _execute_sequence(self, sequence: Array | None) -> Iterator[Array]:
        """Run `sequence`, (periods, 3), or recentre the robot if it is None."""
        session, ramp, start_step = self._session, self._ramp, len(self._builder)
        # An unresponsive axis may only have a dead zone that the ramp has yet to exceed.
        expects_motion = not session.response_monitor.unresponsive_axes
        if sequence is None:
            yield from ramp.execute_recentering()
        elif not (
            yield from ramp.execute_segment(
                session.truncate_at_geofence(np.repeat(sequence, self._hold_step_count, axis=0))
            )
        ):
            ramp.raise_max_command(np.abs(sequence).max(axis=0))
        elif not session.live_robot:
            self._velocity_limits = _LIMIT_FACTOR_AFTER_BRAKE * np.minimum(
                self._velocity_limits, ramp.max_command
            )
        # The geofence is blind while the pose is frozen, so this cannot wait for the response monitor's threshold.
        _, commands, _, poses, flags = self._builder.get_columns(start_step)
        has_stalled = np.ptp(poses, axis=0).max() < _STALL_POSE_RANGE and not flags.any()
        if (
            expects_motion
            and has_stalled
            and compute_motion_cost_m(session.platform, commands) > _STALL_MOTION_M
        ):
            raise SessionAbortedError(NO_MOTION_MESSAGE)

    def _select_sequence(self, move_count: int, period_count: int) -> Array | None:
        """Update the posterior by `move_count` MCMC moves. Return a safe sequence, or None to recentre first."""
        geofence, pose = self._session.geofence, self._session.reading.pose
        commands = self._update_posterior(move_count)
        variants = self._ensemble.parameters[:, :: CHAIN_COUNT // _PREDICTION_VARIANT_COUNT]
        self._ramp.set_rest_duration(*layout.in_si_units(variants)[layout.DELAY_S :].max(axis=1))
        candidates = excitation.sample_sequences(
            np.minimum(self._ramp.max_command, self._velocity_limits), period_count, self._period_s, self._rng
        )
        predictions = excitation.predict_sequences(candidates, commands, variants, self._period_s)
        is_safe = excitation.find_safe_sequences(predictions, geofence, np.array(pose), self._period_s)
        if not is_safe.any():
            # Recentring cannot help a robot at the centre, so it gets a shorter sequence.
            is_centered = geofence.compute_recentering_command(pose) is None
            return self._select_sequence(0, period_count // 2) if is_centered and period_count > 1 else None
        return candidates[
            np.where(is_safe, excitation.score_sequences(predictions) if self._active else 1, -1).argmax()
        ]

    def _update_posterior(self, move_count: int) -> Array:
        """Advance the chains on the recent history, which starts at a rest. Return its commands, (periods, 3)."""
        step_count = len(self._builder)
        self._rest_steps.append(step_count)
        start_step = max(
            step for step in self._rest_steps if step <= max(step_count - _HISTORY_S / STEP_S, 0)
        )
        _, commands, twists, poses, flagged = self._builder.get_columns(start_step)
        recording = Recording.from_arrays(STEP_S * np.arange(len(commands)), commands, twists, poses, flagged)
        history = ResampledSession.from_recording(recording, self._period_s)
        if start_step == 0 or step_count > _UPDATE_GROWTH_FACTOR * self._last_update_step:
            self._ensemble.advance_chains(history, move_count)
            self._last_update_step = step_count
        return history.commands

    def _resample_commands(self, commands: Iterable[Array]) -> Iterator[Array]:
        """Hold the first command of each period for the whole period, until only the final rest remains."""
        # A live robot's clock ran on during selection, and that time must be recorded as a zero command.
        padding = [np.zeros(3)] * self._hold_step_count if self._session.live_robot else []
        steps = itertools.chain(padding, commands)
        for command in itertools.islice(steps, self._remaining_period_count):
            yield command
            for _ in range(self._hold_step_count - 1):
                next(steps, None)
                yield command
