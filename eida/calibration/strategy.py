"""The protocol of a session's excitation, and the default strategy: active probe selection."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

import numpy as np

from eida.calibration.probes.probe_set import REST_STEP_COUNT
from eida.calibration.probes.selectors import ProbeSelector
from eida.calibration.probes.workspace import find_safe_probes
from eida.geometry import Array

if TYPE_CHECKING:
    from eida.calibration.session import Session


class SessionAbortedError(Exception):
    """The session cannot continue. The message, in lower case, becomes its `abort_reason`."""


class ExcitationStrategy(Protocol):
    """Chooses command segments, and runs each through `Session.execute_segment`."""

    def generate_commands(self) -> Iterator[Array]:
        """Yield one body twist, (3,), per `STEP_S`. The session's `reading` is updated between commands."""


class ActiveProbeStrategy:
    """Runs the safe probe with the highest score, until the stop criterion is met."""

    def __init__(self, session: Session, selector: ProbeSelector) -> None:
        self._session, self._selector = session, selector
        self._direction_use_counts = np.zeros(session.probes.shape)

    def generate_commands(self) -> Iterator[Array]:
        session = self._session
        peaks = np.abs(session.probes.peak_commands)
        is_allowed = np.ones(len(peaks), bool)
        while not session.stop_criterion.is_met:
            probe = self.select_probe(is_allowed)
            if probe is None:
                yield from session.execute_segment(session.generate_recentering_commands())
            elif (yield from session.execute_segment(self.generate_probe_commands(probe))):
                session.flagged_probe_count += 1
                # An estimator that discards flagged probes would otherwise repeat this one, or a larger one.
                is_allowed &= (peaks < peaks[probe]).any(axis=1)
            session.add_checkpoint()

    def select_probe(self, is_allowed: Array) -> int | None:
        """Return the index of the best probe that is safe and allowed, or None if there is none.

        Ties go to a direction that was used little and that ends near the centre.
        """
        session, start_s = self._session, time.thread_time()
        is_safe, end_distances = find_safe_probes(
            session.geofence, session.belief, session.probes, session.reading.pose
        )
        is_safe &= is_allowed
        if not is_safe.any():
            return None
        scores = np.where(is_safe, self._selector(session.belief, session.probes, is_safe), -np.inf)
        is_best = scores >= scores.max() - 1e-6 * abs(scores.max())
        probe = int(
            np.argmin(np.where(is_best, end_distances + 0.5 * self._direction_use_counts.ravel(), np.inf))
        )
        self._direction_use_counts[np.unravel_index(probe, self._direction_use_counts.shape)[0]] += 1
        session.compute_s += time.thread_time() - start_s
        return probe

    def generate_probe_commands(self, probe: int) -> Iterator[Array]:
        """Yield the commands of the probe with index `probe`, without its rest."""
        commands = self._session.probes.planned_measurements[probe].commands
        return self._session.truncate_at_geofence(commands[:-REST_STEP_COUNT])
