"""A band: a chain of overlapping discs of free space."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel, wrap_scalar_angle
from eida.geometry import Array
from eida.navigation.costmap import COST_DECAY_PER_M
from eida.navigation.move_base.grid import CostGrid, get_cell_index, is_on_grid
from eida.navigation.navfn import BLOCKED_COST

MIN_BUBBLE_SIZE_M = 0.01
OVERLAP_FACTOR = 0.7
_SPAN, _SECOND_HALF, _MIDDLE = range(3)


class Bubble(NamedTuple):
    """A disc in the odometry frame. An array of bubbles is (count, 4), in the order of these fields."""

    x: float
    y: float
    yaw: float
    radius: float


@kernel
def compute_cell_clearance(grid: CostGrid, x: float, y: float) -> float:
    """Return the clearance that a cell's cost implies: 0 in the inflated zone, and 0.55 m at zero cost."""
    column, row = get_cell_index(grid, x, y)
    cost = max(int(grid.costs[row, column]), 1) if is_on_grid(grid, column, row) else 1
    return math.log((BLOCKED_COST - 1) / cost) / COST_DECAY_PER_M if cost < BLOCKED_COST - 1 else 0.0


@kernel
def create_bubble(grid: CostGrid, x: float, y: float, yaw: float) -> Bubble:
    return Bubble(x, y, yaw, compute_cell_clearance(grid, x, y))


@kernel
def are_overlapping(one: Bubble, other: Bubble) -> bool:
    return math.hypot(other.x - one.x, other.y - one.y) < OVERLAP_FACTOR * (one.radius + other.radius)


@kernel
def extend_band(grid: CostGrid, band: list[Bubble], target: Bubble) -> bool:
    """Append `target`, bisecting the gap until the bubbles overlap. Return False if one has no clearance."""
    pending = [target]
    while pending:
        last, candidate = band[-1], pending[-1]
        if are_overlapping(last, candidate):
            band.append(pending.pop())
            continue
        yaw = last.yaw + wrap_scalar_angle(candidate.yaw - last.yaw) / 2
        pending.append(create_bubble(grid, (last.x + candidate.x) / 2, (last.y + candidate.y) / 2, yaw))
        if pending[-1].radius <= MIN_BUBBLE_SIZE_M:
            return False
    return True


@kernel
def refine_band(grid: CostGrid, band: list[Bubble]) -> list[Bubble]:
    """Remove redundant bubbles and fill gaps by bisection. The result is empty if a gap cannot be filled."""
    refined = [band[0]]
    middles = [0][:0]
    tasks = [(_SPAN, 0, len(band) - 1)]  # A stack, since numba cannot cache a recursive kernel.
    while tasks:
        task, first, last = tasks.pop()
        if task == _MIDDLE:
            middle = middles.pop()
            if are_overlapping(refined[middle - 1], refined[middle + 1]):
                refined.pop(middle)
            continue
        if task == _SECOND_HALF:
            middles.append(len(refined) - 1)
        if last - first > 1 and not are_overlapping(band[first], band[last]):
            middle = (first + last) // 2
            tasks.append((_MIDDLE, first, last))
            tasks.append((_SECOND_HALF, middle, last))
            tasks.append((_SPAN, first, middle))
        elif not extend_band(grid, refined, band[last]):
            return refined[:0]
    return refined


@kernel
def create_bubbles(grid: CostGrid, poses: Array) -> list[Bubble]:
    """Return a bubble at each of `poses`, (count, 3 or more), or an empty list if one has no clearance."""
    band = [create_bubble(grid, pose[0], pose[1], pose[2]) for pose in poses]
    for bubble in band:
        if bubble.radius == 0:
            return band[:0]
    return band


@kernel
def convert_band_to_array(band: list[Bubble]) -> Array:
    rows = np.empty((len(band), 4))
    for index, bubble in enumerate(band):
        rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3] = bubble
    return rows
