"""A workflow's output directory, and the result that is read from it."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eida.backends.config import RosConfig
from eida.errors import EidaError, reject_parameters
from eida.storage.runs import REPORT, RunDirectory, open_run

type OutputDirectory = str | Path | None
_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RunResult:
    """The fields that every workflow's result has.

    Attributes:
        summary: The contents of `summary.json`.
        output_directory: Where the run's files are, or None if none were kept.
    """

    summary: dict[str, Any] = field(repr=False)
    output_directory: Path | None


@contextmanager
def open_output(
    output_directory: OutputDirectory,
    overwrite: bool,
    command: str,
    settings: Mapping[str, Any],
    outputs: Sequence[str],
    inputs: Sequence[Path | None] = (),
) -> Iterator[RunDirectory]:
    """Call `open_run` on a path, on "auto" (a directory under `runs/`), or on None (a temporary directory)."""
    if output_directory is not None:
        directory = None if output_directory == "auto" else Path(output_directory)
        with open_run(directory, command, settings, outputs, overwrite, inputs) as run:
            if run.finished:
                _logger.info("%s already holds this finished run; --overwrite repeats it.", run.directory)
            yield run
        return
    with (
        TemporaryDirectory(prefix="eida-") as temporary,
        open_run(Path(temporary), command, settings, outputs) as run,
    ):
        try:
            yield run
        except EidaError as error:
            if temporary in str(error):
                error.args = (
                    f"{error} That path was temporary; pass `output_directory` to keep such files.",
                )
            raise


def log_result(
    run: RunDirectory,
    output_directory: OutputDirectory,
    format_key_metrics: Callable[[dict[str, Any]], Mapping[str, str]],
    *lines: str,
) -> tuple[dict[str, Any], Path | None]:
    """Log `lines`, a finished run's key metrics and its report's path. Return the fields of `RunResult`."""
    summary = run.read_summary()
    metrics = "; ".join(f"{name}: {value}" for name, value in format_key_metrics(summary).items())
    _logger.info("\n".join([*lines, metrics]))
    if output_directory is None:
        return summary, None
    _logger.info("Report: %s", run.directory / REPORT)
    return summary, run.directory


def reject_output_in_shadow_mode(robot: object, output_directory: OutputDirectory, overwrite: bool) -> None:
    if isinstance(robot, RosConfig) and (robot.shadow or robot.shadow_log):
        reject_parameters(
            "in shadow mode, which writes only `shadow_log`.",
            output_directory=None if output_directory == "auto" else output_directory,
            overwrite=overwrite or None,
        )
