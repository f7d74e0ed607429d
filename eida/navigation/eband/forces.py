"""The forces on a band: internal tension and repulsion from obstacles.

A force is `(x, y, yaw)`. Angles are scaled to distances by `lever_m`, the footprint's outer radius.
"""

import math

from eida.compute.kernels import kernel, wrap_scalar_angle
from eida.navigation.eband.bubbles import (
    MIN_BUBBLE_SIZE_M,
    Bubble,
    compute_cell_clearance,
    create_bubble,
    extend_band,
)
from eida.navigation.move_base.grid import CostGrid
from eida.robots.quadruped.vectors import add_scaled, dot

_TENSION_GAIN, _REPULSION_GAIN = 1.0, 2.0
_BISECTION_COUNT = 5  # The first, and four levels of recursion.
_OVERSHOOT = 0.75
_SIGNIFICANT_FORCE = 0.15

ForceVector = tuple[float, float, float]


@kernel
def relax_band(grid: CostGrid, band: list[Bubble], lever_m: float) -> None:
    """Move each inner bubble, in a forward and then a backward pass, if the band stays connected."""
    inner_count = len(band) - 2
    for visit in range(2 * inner_count):
        index = 1 + min(visit, 2 * inner_count - 1 - visit)
        previous, following = band[index - 1], band[index + 1]
        moved = _find_equilibrium(grid, previous, band[index], following, lever_m)
        if extend_band(grid, [previous], moved) and extend_band(grid, [moved], following):
            band[index] = moved


@kernel
def _find_equilibrium(
    grid: CostGrid, previous: Bubble, bubble: Bubble, following: Bubble, lever_m: float
) -> Bubble:
    """Step by the force times the radius. If that overshoots, bisect for the equilibrium."""
    force = _compute_force(grid, previous, bubble, following, lever_m)
    step = (
        force[0] * bubble.radius,
        force[1] * bubble.radius,
        wrap_scalar_angle(force[2] * bubble.radius / lever_m),
    )
    result = _move_bubble(grid, bubble, step, 1.0)
    if result.radius <= MIN_BUBBLE_SIZE_M:
        return bubble
    new_force = _compute_force(grid, previous, result, following, lever_m)
    if dot(force, new_force) >= 0 or not _is_significant(force, new_force):
        return result
    fraction = 0.5
    for _ in range(_BISECTION_COUNT):
        bubble = _move_bubble(grid, bubble, step, fraction)
        if bubble.radius == 0:
            break
        result, last_force, force = bubble, force, _compute_force(grid, previous, bubble, following, lever_m)
        has_reversed = dot(last_force, force) < 0
        if has_reversed and not _is_significant(last_force, force):
            break
        fraction *= -0.5 if has_reversed else 0.5
    return result


@kernel
def _compute_force(
    grid: CostGrid, previous: Bubble, bubble: Bubble, following: Bubble, lever_m: float
) -> ForceVector:
    """Return repulsion plus tension, without the component along the band."""
    x, y, _, radius = bubble
    gain = _REPULSION_GAIN / (2 * max(radius, MIN_BUBBLE_SIZE_M))
    force = (
        gain * (compute_cell_clearance(grid, x + radius, y) - compute_cell_clearance(grid, x - radius, y)),
        gain * (compute_cell_clearance(grid, x, y + radius) - compute_cell_clearance(grid, x, y - radius)),
        0.0,
    )
    for neighbour in (previous, following):
        offset = _compute_offset(bubble, neighbour, lever_m)
        distance = math.hypot(offset[0], offset[1])
        if distance > MIN_BUBBLE_SIZE_M:
            force = add_scaled(force, offset, _TENSION_GAIN / distance)
    tangent = _compute_offset(previous, following, lever_m)
    return add_scaled(force, tangent, -dot(force, tangent) / max(dot(tangent, tangent), 1e-12))


@kernel
def _is_significant(old: ForceVector, new: ForceVector) -> bool:
    # The original takes the old force's x twice, in place of its y.
    old_norm = math.sqrt(2 * old[0] ** 2 + old[2] ** 2)
    return math.sqrt(dot(new, new)) > max(_OVERSHOOT * old_norm, _SIGNIFICANT_FORCE)


@kernel
def _move_bubble(grid: CostGrid, bubble: Bubble, step: ForceVector, fraction: float) -> Bubble:
    x, y, yaw = add_scaled((bubble.x, bubble.y, bubble.yaw), step, fraction)
    return create_bubble(grid, x, y, yaw)


@kernel
def _compute_offset(start: Bubble, end: Bubble, lever_m: float) -> ForceVector:
    return end.x - start.x, end.y - start.y, wrap_scalar_angle(end.yaw - start.yaw) * lever_m
