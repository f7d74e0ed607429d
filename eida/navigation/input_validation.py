"""Convert and check the inputs of `Navigator.command`."""

import numpy as np
from numpy.typing import ArrayLike

from eida.errors import EidaError
from eida.geometry import Array, wrap_angle
from eida.platforms.platform import LidarSettings
from eida.safety.collision_monitor import MAX_LOST_FRACTION


def convert_to_arrays(*values: ArrayLike) -> list[Array]:
    """Convert sequences and integer arrays to float64 arrays. Floating-point arrays keep their precision."""
    return [array if array.dtype.kind == "f" else array.astype(float) for array in map(np.asarray, values)]


class ScanValidator:
    def __init__(self, lidar: LidarSettings) -> None:
        self._is_ahead = np.abs(wrap_angle(lidar.angles_body)) <= np.pi / 4

    def is_usable(self, scan: Array) -> bool:
        """Return whether enough beams have a reading, in all and ahead. Raise `EidaError` for a wrong shape."""
        if scan.shape != self._is_ahead.shape:
            raise EidaError(
                f"scan has shape {scan.shape}, but the platform's lidar has {len(self._is_ahead)} beams. "
                "Resample it to the platform's angles."
            )
        is_lost = ~(scan > 0) & ~np.isneginf(scan)
        return all(
            np.count_nonzero(lost) <= MAX_LOST_FRACTION * len(lost)
            for lost in (is_lost, is_lost[self._is_ahead])
        )
