"""The result of either study."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from eida.storage.runs import RunDirectory
from eida.workflows.outputs import RunResult


@dataclass(frozen=True, eq=False)
class StudyResult(RunResult):
    """The result of `run_calibration_study` or `run_navigation_study`.

    Attributes:
        summary: The contents of `summary.json`.
        output_directory: Where the run's files are, or None if none were kept.
        tables: Each CSV file of the study by its stem, such as "sessions" or "comparison".
    """

    tables: dict[str, pd.DataFrame] = field(repr=False)


def read_tables(run: RunDirectory, file_names: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Read those of `file_names` that are CSV files with rows."""
    paths = [run.directory / name for name in file_names if name.endswith(".csv")]
    return {path.stem: pd.read_csv(path) for path in paths if path.is_file() and path.read_bytes().strip()}
