"""Write learning curves as TensorBoard events."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

TENSORBOARD_DIRECTORY = "tensorboard"


def write_events(run_directory: Path, prefix: str, curve: Sequence[Mapping[str, float]], step: str) -> None:
    """Replace the run's events with `curve`, so that a resumed run has one line. `step` names the x column."""
    directory = run_directory / TENSORBOARD_DIRECTORY
    outdated_paths = set(directory.glob("events.*"))
    with SummaryWriter(str(directory), purge_step=0, filename_suffix=f".{len(curve)}") as writer:
        for row in curve:
            for name in row.keys() - {step}:
                writer.add_scalar(f"{prefix}/{name}", row[name], int(row[step]))
    for path in outdated_paths:
        path.unlink()
