"""How a robot's dead zones change a command before its gain applies."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from eida.geometry import Array


class DeadZoneKind(IntEnum):
    """A command within the dead zone is ignored, and a larger one is:"""

    THRESHOLD = 0  # followed in full.
    THRESHOLD_AT_REST = 1  # followed in full. So is any command while another axis is commanded too.
    SUBTRACTED = 2  # reduced by the dead zone.


@dataclass(frozen=True)
class DeadZones:
    """By default there are none.

    Attributes:
        sizes: Forward and reverse, in command units, (2, 3).
        kinds: Each axis's `DeadZoneKind`, (3,).
    """

    sizes: Array = field(default_factory=lambda: np.zeros((2, 3)))
    kinds: Array = field(default_factory=lambda: np.zeros(3, int))

    def compute_effective_commands(self, commands: Array) -> Array:
        """Return the commands that take effect, (command_count, 3)."""
        effective = commands.copy()
        for axis in np.flatnonzero(self.sizes.any(axis=0)).tolist():
            sizes = np.where(commands[:, [axis]] > 0, self.sizes[0, axis], self.sizes[1, axis])
            effective[:, [axis]] = apply_dead_zone(commands, axis, DeadZoneKind(self.kinds[axis]), sizes)
        return effective

    def restore_magnitudes(self, effective: Array) -> Array:
        """Return the magnitudes of the commands that take effect as `effective`, (3,), on the wider side."""
        return effective + self.sizes.max(axis=0) * (self.kinds == DeadZoneKind.SUBTRACTED)


def apply_dead_zone(commands: Array, axis: int, kind: DeadZoneKind, sizes: Array) -> Array:
    """Return one axis's effective commands, (command_count, size_count), for each of the last axis of `sizes`."""
    command = commands[:, [axis]]
    if kind is DeadZoneKind.SUBTRACTED:
        return command - command.clip(-sizes, sizes)
    is_followed = np.abs(command) > sizes
    if kind is DeadZoneKind.THRESHOLD_AT_REST:
        is_followed |= np.delete(commands, axis, axis=1).any(axis=1, keepdims=True)
    return command * is_followed
