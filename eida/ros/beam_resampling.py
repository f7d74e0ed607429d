"""Resample any lidar's rays into the evenly spaced beams that a policy was trained with."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array


@kernel
def resample_beams(
    ends: Array, ranges: Array, ray_spacing: float, origin: Array, beam_spacing: float, beam_count: int
) -> Array:
    """Return the range of each beam, (beam_count,): +inf if it is clear, and NaN if no ray gives a reading.

    Args:
        ends: Where each ray ends, (ray_count, 2); far away if it has no return.
        ranges: Finite for a ray with a return, +inf for a clear one and NaN for no reading, (ray_count,).
        ray_spacing, beam_spacing: In rad.
        origin: The first beam's position and direction, in the frame of `ends`.
    """
    minima, nearest_ranges = np.full(beam_count, np.nan), np.full(beam_count, np.nan)
    nearest_offsets = np.full(beam_count, ray_spacing)
    for ray in range(len(ranges)):
        dx, dy = ends[ray, 0] - origin[0], ends[ray, 1] - origin[1]
        distance = math.hypot(dx, dy) if math.isfinite(ranges[ray]) else ranges[ray]
        bearing = (math.atan2(dy, dx) - origin[2]) % math.tau
        for angle in (bearing - math.tau, bearing, bearing + math.tau):
            # Each ray counts for the beam nearest to it, so that a finer lidar loses no thin obstacle.
            beam = math.floor(angle / beam_spacing + 0.5)
            if 0 <= beam < beam_count and (distance < minima[beam] or math.isnan(minima[beam])):
                minima[beam] = distance
            # Each beam takes the ray nearest to it, which fills in for a coarser lidar.
            first = max(math.ceil((angle - ray_spacing) / beam_spacing), 0)
            for beam in range(first, min(math.floor((angle + ray_spacing) / beam_spacing) + 1, beam_count)):
                offset = abs(beam * beam_spacing - angle)
                if offset <= nearest_offsets[beam]:
                    nearest_offsets[beam], nearest_ranges[beam] = offset, distance
    return np.fmin(minima, nearest_ranges)
