"""Print eida's log records and progress updates."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eida.progress import ProgressUpdate


class TerminalOutput(logging.Handler):
    """Prints INFO records to stdout. Warnings and progress go to stderr."""

    def __init__(self) -> None:
        super().__init__()
        self._progress_bar: Any = None
        self._stage, self._printed_tenths = "", 0

    @contextmanager
    def attach_to_logger(self) -> Iterator[None]:
        logger = logging.getLogger("eida")
        previous = logger.level, logger.propagate
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        logger.propagate = False  # A dependency may add a root handler, which would repeat every line.
        try:
            yield
        finally:
            self._start_stage("")
            logger.removeHandler(self)
            logger.setLevel(previous[0])
            logger.propagate = previous[1]

    def emit(self, record: logging.LogRecord) -> None:
        self.close_progress_bar()
        print(
            record.getMessage(), file=sys.stderr if record.levelno > logging.INFO else sys.stdout, flush=True
        )

    def show_progress(self, update: ProgressUpdate) -> None:
        """Draw a bar on a terminal. A file or a pipe gets one line for each tenth of a stage."""
        assert self.lock
        with self.lock:  # Studies report from worker threads.
            if update.stage != self._stage:
                self._start_stage(update.stage)
            if sys.stderr.isatty():
                self._progress_bar = bar = self._progress_bar or _start_progress_bar(update)
                bar.update(bar.task_ids[0], completed=update.completed, description=update.status)
            elif (tenths := min(int(10 * update.completed / update.total), 10)) > self._printed_tenths:
                self._printed_tenths = tenths
                line = f"{update.stage}: {10 * tenths}% done"
                print(f"{line}; {update.status}" if update.status else line, file=sys.stderr, flush=True)

    def _start_stage(self, stage: str) -> None:
        self.close_progress_bar()
        self._stage, self._printed_tenths = stage, 0

    def close_progress_bar(self) -> None:
        if self._progress_bar:
            self._progress_bar.stop()
        self._progress_bar = None


def _start_progress_bar(update: ProgressUpdate) -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn(update.stage, markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.percentage:.0f}% done,"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left; {task.description}", markup=False),
        console=console.Console(stderr=True),
        refresh_per_second=2,
        transient=True,
    )
    bar.add_task("", total=update.total)
    bar.start()
    return bar


TERMINAL = TerminalOutput()
