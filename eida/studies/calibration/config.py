"""The sessions of a calibration study, and their durations."""

import math
from dataclasses import dataclass

from eida.calibration.methods import METHODS

PRIMARY_METHODS = ("default", "published")
FULL_DURATION_S, BASELINE_DURATION_S = 240.0, 80.0
SMALL_SESSION_COUNT, SMALL_DURATION_S = 16, 60.0
_BATCH_SIZE = 100  # Isaac Lab gets no faster per robot beyond this.
# These vary the prior and the simple model's probes, and a legged robot soon switches to the extended model.
_MODEL_ROBOT_METHODS = ("published_probes", "default_misplaced", "published_misplaced")


@dataclass(frozen=True)
class SessionBatch:
    """Sessions that run in parallel, and are stored and resumed as one job."""

    method: str
    terrain: str
    session_indices: range
    duration_s: float

    def __str__(self) -> str:
        return f"{self.method}-{self.terrain}-{self.session_indices[0]}"

    @property
    def robot_time_s(self) -> float:
        return len(self.session_indices) * self.duration_s


@dataclass(frozen=True)
class StudyConfig:
    """Session `k` of every method gets the same hidden interface, on terrain `k` modulo their number.

    Attributes:
        sessions, seconds: Of each of `PRIMARY_METHODS`.
        baseline_sessions: Of each other method. They last at most `BASELINE_DURATION_S`.
        map_interfaces: The number of prior samples for which a gait's steady-state map is measured.
    """

    methods: tuple[str, ...]
    terrains: tuple[str, ...]
    sessions: int
    seconds: float
    baseline_sessions: int
    batch_size: int
    map_interfaces: int

    @staticmethod
    def from_options(
        is_legged: bool,
        sessions: int | None,
        seconds: float | None = None,
        methods: tuple[str, ...] = (),
        terrains: tuple[str, ...] = (),
    ) -> StudyConfig:
        """Build the full protocol with `sessions` sessions, or the small study if it is None."""
        terrains = terrains or (("floor", "stairs") if is_legged else ("floor",))
        session_count = sessions or SMALL_SESSION_COUNT
        return StudyConfig(
            methods=methods
            or tuple(name for name in METHODS if not (is_legged and name in _MODEL_ROBOT_METHODS)),
            terrains=terrains,
            sessions=session_count,
            seconds=seconds or (FULL_DURATION_S if sessions else SMALL_DURATION_S),
            baseline_sessions=min(max(math.ceil(session_count / 4), SMALL_SESSION_COUNT), session_count)
            if is_legged
            else session_count,
            batch_size=min(_BATCH_SIZE, math.ceil(session_count / len(terrains))),
            map_interfaces=8 if session_count > SMALL_SESSION_COUNT else 3,
        )

    @property
    def robot_time_s(self) -> float:
        return sum(batch.robot_time_s for batch in self.build_batches())

    def build_batches(self) -> list[SessionBatch]:
        """Return the batches, primary methods first. Batches that can reuse a simulator are adjacent."""
        primary_methods = [method for method in self.methods if method in PRIMARY_METHODS]
        baseline_methods = [method for method in self.methods if method not in PRIMARY_METHODS]
        batches = []
        for methods, session_count, seconds in (
            (primary_methods, self.sessions, self.seconds),
            (baseline_methods, self.baseline_sessions, min(self.seconds, BASELINE_DURATION_S)),
        ):
            for offset, terrain in enumerate(self.terrains):
                sessions = range(offset, session_count, len(self.terrains))
                for start in range(0, len(sessions), self.batch_size):
                    batch = sessions[start : start + self.batch_size]
                    batches += [SessionBatch(method, terrain, batch, seconds) for method in methods]
        return batches
