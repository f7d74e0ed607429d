"""Save and restore a trainer's state. Each round writes only its own segment of the replay buffer."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from eida.policy.training import Trainer
from eida.storage.files import Settings
from eida.storage.weights import load_weights, save_weights

_STATE_FILE = "state.safetensors"


class _CheckpointHeader(Settings):
    curve: list[dict[str, int | float]]


class _ReplaySegment(Settings):
    first_step: int
    end_step: int


def train_resumably(
    trainer: Trainer,
    directory: Path,
    on_progress: Callable[[float, str], None],
    on_round: Callable[[], None] = lambda: None,
) -> None:
    """Train to the end, from the checkpoint in `directory` if there is one. Call `on_round` after each save."""
    restore_checkpoint(trainer, directory)
    while not trainer.finished:
        trainer.train_round(on_progress)
        save_checkpoint(trainer, directory)
        on_round()


def save_checkpoint(trainer: Trainer, directory: Path) -> None:
    """Save the latest round. The state file is written last, so a crash leaves the previous round intact."""
    segments, ring = _list_replay_segments(trainer), trainer.replay.ring_buffer
    newest = segments[-1]
    entries = ring[
        _get_slot_indices(ring, newest.end_step, min(newest.end_step - newest.first_step, len(ring)))
    ]
    save_weights(_get_replay_path(directory, newest), newest, {"entries": entries.cpu().numpy()})
    state = {name: tensor.cpu().numpy() for name, tensor in _get_state_tensors(trainer).items()}
    save_weights(directory / _STATE_FILE, _CheckpointHeader(curve=trainer.curve), state)
    for stale_path in set(directory.glob("replay-*")) - {
        _get_replay_path(directory, segment) for segment in segments
    }:
        stale_path.unlink()


def restore_checkpoint(trainer: Trainer, directory: Path) -> None:
    """Restore a new trainer from the checkpoint in `directory`, if there is one."""
    if not (directory / _STATE_FILE).exists():
        return
    header, saved = load_weights(directory / _STATE_FILE, _CheckpointHeader)
    for name, tensor in _get_state_tensors(trainer).items():
        tensor.copy_(torch.from_numpy(saved[name]))
    trainer.curve, trainer.sac.update_count = header.curve, int(header.curve[-1]["updates"])
    ring = trainer.replay.ring_buffer
    for segment in _list_replay_segments(trainer):
        entries = load_weights(_get_replay_path(directory, segment), _ReplaySegment)[1]["entries"]
        ring[_get_slot_indices(ring, segment.end_step, len(entries))] = torch.from_numpy(entries).to(
            ring.device
        )
        trainer.replay.step_count = segment.end_step


def _get_state_tensors(trainer: Trainer) -> dict[str, Tensor]:
    return trainer.sac.get_state_tensors() | trainer.simulator.get_state_tensors()


def _get_slot_indices(ring: Tensor, end_step: int, count: int) -> Tensor:
    return torch.arange(end_step - count, end_step, device=ring.device) % len(ring)


def _list_replay_segments(trainer: Trainer) -> list[_ReplaySegment]:
    """Return the segments of the rounds that still have steps in the ring buffer, oldest first."""
    ends = [int(row["transitions"]) // trainer.simulator.n for row in trainer.curve]
    segments = (
        _ReplaySegment(first_step=first, end_step=end) for first, end in zip([0, *ends], ends, strict=False)
    )
    return [segment for segment in segments if segment.end_step > ends[-1] - len(trainer.replay.ring_buffer)]


def _get_replay_path(directory: Path, segment: _ReplaySegment) -> Path:
    return directory / f"replay-{segment.end_step}.safetensors"
