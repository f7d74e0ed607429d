"""Run sessions on robots."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from eida.calibration.rollout import STEP_S
from eida.calibration.session import Session, SessionReading
from eida.errors import EidaError, SafetyStopError
from eida.geometry import Array
from eida.recordings.recording import Recording, RecordingBuilder
from eida.robots.robot import LiveRobot, Readings, Robot

logger = logging.getLogger(__name__)


def run_sessions(robot: Robot, sessions: Sequence[Session], seed: int) -> Generator[tuple[Readings, Array]]:
    """Yield each step's readings and the commands, (n, 3), that follow them, until all sessions are done.

    On every exit path, the last command to the robots is zero.
    """
    readings = robot.reset(np.zeros((robot.n, 3)), seed)
    try:
        while True:
            columns = readings.twist_body.tolist(), readings.best_pose.tolist(), readings.flagged.tolist()
            commands = np.array(
                [session.step(SessionReading(*row)) for session, *row in zip(sessions, *columns, strict=True)]
            )
            yield readings, commands
            if all(session.done for session in sessions):
                return
            readings = robot.step(commands, STEP_S)
    finally:
        with suppress(
            EidaError
        ):  # After a simulator crash or a safety stop, the robot is already stationary.
            robot.step(np.zeros((robot.n, 3)), STEP_S)


def record_session(
    robot: Robot,
    session: Session,
    seed: int,
    path: Path | None = None,
    on_progress: Callable[[float, str], None] | None = None,
) -> Recording:
    """Run `session` on one robot, and return its recording. Raise `EidaError` if the session is aborted.

    Args:
        path: The recording is saved here, also after an abort, an exception or Ctrl-C.
        on_progress: Receives the completed fraction and a status line after every step.
    """
    builder, location = RecordingBuilder(), f" The data so far is in {path}." if path else ""
    try:
        with closing(run_sessions(robot, [session], seed)) as steps:
            for readings, commands in steps:
                builder.append_row(
                    readings.time_s,
                    commands[0],
                    readings.twist_body[0],
                    readings.best_pose[0],
                    readings.flagged[0],
                )
                if on_progress:
                    on_progress(*session.get_progress())
    except SafetyStopError as error:
        session.abort_reason = str(error)
    except KeyboardInterrupt:
        if builder and path:
            logger.warning("Interrupted.%s", location)
        raise
    finally:
        recording = builder.build(robot.notes if isinstance(robot, LiveRobot) else ()) if builder else None
        if recording and path:
            recording.save(path)
    if recording is None:
        raise EidaError(f"Not started: {session.abort_reason}")
    if session.abort_reason:
        raise EidaError(f"Stopped after {readings.time_s:.1f} s: {session.abort_reason}{location}")
    return recording
