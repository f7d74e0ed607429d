"""A pool that reuses simulators across jobs, as they take seconds to start."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol


class _Closable(Protocol):
    def close(self) -> None: ...


@dataclass(frozen=True)
class SimulatorFactory[Simulator: _Closable]:
    """Creates simulators. It compares by `identity`, so a pickled copy equals the original."""

    create_simulator: Callable[[], Simulator] = field(compare=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)


class SimulatorPool:
    """Holds at most as many simulators as have been in use concurrently."""

    def __init__(self) -> None:
        self._idle: list[tuple[Any, SimulatorFactory | None]] = []
        self._lock = threading.Lock()

    @contextmanager
    def acquire_simulator[Simulator: _Closable](
        self, factory: SimulatorFactory[Simulator]
    ) -> Iterator[Simulator]:
        """Yield a simulator for exclusive use. After an exception it is closed instead of reused."""
        with self._lock:
            simulator, idle_factory = self._idle.pop() if self._idle else (None, None)
        if simulator is None or idle_factory != factory:
            if simulator is not None:
                simulator.close()
            simulator = factory.create_simulator()
        try:
            yield simulator
        except BaseException:
            simulator.close()
            raise
        self._idle.append((simulator, factory))

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()
