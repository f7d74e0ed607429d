"""Discs that follow sampled trajectories."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eida.compute.kernels import kernel
from eida.errors import EidaError
from eida.geometry import Array

# The disc that a pedestrian collides as.
PERSON_RADIUS_M = 0.25


class ObstacleTracks(NamedTuple):
    """Discs whose position and radius are interpolated linearly. Each is absent outside its samples' time range.

    Attributes:
        samples: Rows of `t, x, y, radius`, sorted by obstacle and then by time: seconds from the trial's start, and
            metres in the world frame.
        offsets: Obstacle `i` has the rows `offsets[i]:offsets[i + 1]`, (obstacle_count + 1,).
    """

    samples: Array
    offsets: Array

    @staticmethod
    def from_samples(
        obstacle: ArrayLike, t: ArrayLike, x: ArrayLike, y: ArrayLike, radius: ArrayLike
    ) -> ObstacleTracks:
        """Build tracks from samples in any order. Obstacles are renumbered from 0, in the order of their labels.

        Args:
            obstacle: Each sample's label, a number or a string, (sample_count,).
            t: Its time from the trial's start in seconds, which may be negative.
            x: Its position in metres.
            y: Its position in metres.
            radius: Its radius in metres.

        Returns:
            The tracks.

        Raises:
            EidaError: If the lengths differ, a value is not finite or a radius is not positive.
        """
        shapes = [np.shape(column) for column in (obstacle, t, x, y, radius)]
        if len(set(shapes)) > 1 or len(shapes[0]) != 1:
            raise EidaError(f"obstacle, t, x, y and radius must be 1D and of one length, not {shapes}.")
        samples = np.column_stack([t, x, y, radius]).astype(float)
        is_valid = np.isfinite(samples).all(axis=1) & (samples[:, 3] > 0)
        if not is_valid.all():
            raise EidaError(
                f"Obstacle sample (t, x, y, radius) = {tuple(samples[is_valid.argmin()].tolist())} must be "
                "finite, with a radius above 0."
            )
        _, indices, sample_counts = np.unique(obstacle, return_inverse=True, return_counts=True)
        return ObstacleTracks(samples[np.lexsort((samples[:, 0], indices))], np.r_[0, sample_counts.cumsum()])

    @property
    def obstacle_count(self) -> int:
        """The number of obstacles, present or not."""
        return len(self.offsets) - 1

    def interpolate_discs(self, time_s: float) -> Array:
        """Return the discs at one time.

        Args:
            time_s: The time from the trial's start.

        Returns:
            Each obstacle's `x, y, radius` in metres, (obstacle_count, 3); NaN for one that is absent.
        """
        return _interpolate_discs(self.samples, self.offsets, float(time_s))


@kernel
def _interpolate_discs(samples: Array, offsets: Array, time_s: float) -> Array:
    discs = np.full((len(offsets) - 1, 3), np.nan)
    for obstacle in range(len(discs)):
        low, high = offsets[obstacle], offsets[obstacle + 1] - 1
        if not samples[low, 0] <= time_s <= samples[high, 0]:
            continue
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if samples[middle, 0] <= time_s else (low, middle)
        duration_s = samples[high, 0] - samples[low, 0]
        fraction = (time_s - samples[low, 0]) / duration_s if duration_s > 0 else 1.0
        for column in range(1, 4):
            change = samples[high, column] - samples[low, column]
            discs[obstacle, column - 1] = samples[low, column] + fraction * change
    return discs
