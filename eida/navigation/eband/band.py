"""Create a band along a plan, connect it to the robot, and optimise it.

A band here is an array of bubbles, (count, 4). It is empty if its bubbles cannot be connected.
"""

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.navigation.eband.bubbles import (
    Bubble,
    are_overlapping,
    convert_band_to_array,
    create_bubble,
    create_bubbles,
    extend_band,
    refine_band,
)
from eida.navigation.eband.forces import relax_band
from eida.navigation.move_base.grid import CostGrid


@kernel
def optimise_band(grid: CostGrid, poses: Array, lever_m: float, iteration_count: int) -> Array:
    """Return the refined and relaxed band along `poses`, (count ≥ 2, 3 or more)."""
    band = create_bubbles(grid, poses)
    if band:
        band = refine_band(grid, band)
    for _ in range(iteration_count):
        if band:
            relax_band(grid, band, lever_m)
            band = refine_band(grid, band)
    return convert_band_to_array(band)


@kernel
def connect_band_to_pose(grid: CostGrid, rows: Array, pose: Array) -> Array:
    """Return the band from a bubble at `pose`, without the bubbles before the last one that overlaps it."""
    band = [Bubble(row[0], row[1], row[2], row[3]) for row in rows]
    connected = [create_bubble(grid, pose[0], pose[1], pose[2])]
    first = 0
    for index, bubble in enumerate(band):
        if are_overlapping(connected[0], bubble):
            first = index
    if connected[0].radius == 0 or not extend_band(grid, connected, band[first]):
        return convert_band_to_array(connected[:0])
    return convert_band_to_array(connected + band[first + 1 :])
