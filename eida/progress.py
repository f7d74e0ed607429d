"""Progress reporting from the library to its caller."""

from collections.abc import Callable
from typing import NamedTuple


class ProgressUpdate(NamedTuple):
    """The argument of every `on_progress` callback. A study may report from a worker thread.

    Attributes:
        stage: The running stage, such as "Training". Each stage counts from zero.
        completed: The work done in this stage, in the unit of `total`.
        total: The work in the whole stage. A stage that converges early ends below it.
        status: Current metrics in words; may be empty.
    """

    stage: str
    completed: float
    total: float
    status: str


ProgressCallback = Callable[[ProgressUpdate], None]


def bind_progress(
    on_progress: ProgressCallback | None, stage: str, total: float
) -> Callable[[float, str], None]:
    """Return `report(completed, status)` for one stage. It does nothing if `on_progress` is None."""
    return lambda completed, status: (
        on_progress(ProgressUpdate(stage, completed, total, status)) if on_progress else None
    )
