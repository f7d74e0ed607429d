"""The density of recently visited positions, which distinguishes a dead end from an unexplored gap."""

import math

from eida.compute.kernels import portable
from eida.geometry import Array

VISITED_POSITION_COUNT = 40
_RECORD_INTERVAL_S = 0.5
_SAMPLE_RADIUS_M = 0.7
_BANDWIDTH_M = 0.45
_HALF_SATURATION_DENSITY = 8.0


@portable
def update_visit_history(
    motion: tuple[float, float, float], period_s: float, visits: Array, densities: Array
) -> None:
    """Propagate the visited positions by one period, and record a new one when it is due.

    Args:
        motion: The period's `(dx, dy, dyaw)`, by dead reckoning.
        period_s: The period.
        visits: Body-frame `(x, y, age_s)`, newest first, (VISITED_POSITION_COUNT, 3); infinite if unused. Updated
            in place.
        densities: Output, in [0, 1): the visit density at the robot, then at evenly spaced points around it.
    """
    cos, sin = math.cos(motion[2]), math.sin(motion[2])
    count = 0
    while count < len(visits) and math.isfinite(visits[count, 2]):
        x, y = visits[count, 0] - motion[0], visits[count, 1] - motion[1]
        visits[count, 0], visits[count, 1] = cos * x + sin * y, cos * y - sin * x
        visits[count, 2] += period_s
        count += 1
    if visits[0, 2] > _RECORD_INTERVAL_S - period_s / 2:
        count = min(count + 1, len(visits))
        for index in range(count - 1, 0, -1):
            for column in range(3):
                visits[index, column] = visits[index - 1, column]
        visits[0, :] = 0
    for sample in range(len(densities)):
        radius, angle = _SAMPLE_RADIUS_M * (sample > 0), math.tau * (sample - 1) / max(len(densities) - 1, 1)
        density = _estimate_density(visits[:count], radius * math.cos(angle), radius * math.sin(angle))
        densities[sample] = density / (density + _HALF_SATURATION_DENSITY)


@portable
def _estimate_density(visits: Array, x: float, y: float) -> float:
    total = 0.0
    for index in range(len(visits)):
        distance_squared = (visits[index, 0] - x) ** 2 + (visits[index, 1] - y) ** 2
        total += max(1 - distance_squared / (2 * _BANDWIDTH_M**2), 0.0) ** 2
    return total
