"""A trial's clearance and its speed near obstacles, and confidence intervals of outcome rates."""

import math

import numpy as np
import pandas as pd
from scipy.stats import norm

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.collision import CollisionShape, build_collision_shape, compute_swept_clearance
from eida.worlds.grid import OccupancyGrid
from eida.worlds.world import World

NEAR_OBSTACLE_M = 0.2
NEAR_PERSON_M = 0.3
CONFIDENCE_LEVEL = 0.9


def measure_clearance(
    path: Array, world: World, platform: Platform, has_collided: bool, person_clearances: Array | None = None
) -> dict[str, float]:
    """Return `min_clearance_m`, at most 0.5, and `max_speed_near_obstacles` in m/s, NaN if it never came near.

    Args:
        path: Rows of `t, x, y, yaw`, by the reference pose.
        person_clearances: The clearance from moving obstacles at each row of `path`; NaN while there is none.
    """
    poses = path[:, 1:].astype(float, order="C")
    clearances = _compute_path_clearances(
        world.centres, world.radius, world.grid, build_collision_shape(platform.footprint), poses
    )
    if person_clearances is not None:
        clearances = np.fmin(clearances, person_clearances)
    return {
        # The simulator's contacts define a collision, and its body differs slightly from the footprint.
        "min_clearance_m": 0.0 if has_collided else max(float(clearances.min()), 0.0),
        "max_speed_near_obstacles": _measure_max_speed(path, clearances < NEAR_OBSTACLE_M),
    }


def measure_person_clearance(path: Array, clearances: Array) -> dict[str, float]:
    """Return the minimum clearance from people and the maximum speed near them; NaN where not applicable.

    Args:
        path: Rows of `t, x, y, yaw`, by the reference pose.
        clearances: From any person and from any standing one, (len(path), 2); NaN while there is none.
    """
    metrics = {}
    for prefix, column in zip(("", "standing_"), clearances.T, strict=True):
        metrics[f"min_{prefix}person_clearance_m"] = float(np.fmin.reduce(column))
        metrics[f"max_speed_near_{prefix}people"] = _measure_max_speed(path, column < NEAR_PERSON_M)
    return metrics


def _measure_max_speed(path: Array, is_selected: Array) -> float:
    """Return the maximum speed in m/s over the periods that end at the selected rows of `path`; NaN for none."""
    steps = np.diff(path.astype(float), axis=0)[is_selected[1:]]
    return float((np.hypot(steps[:, 1], steps[:, 2]) / steps[:, 0]).max()) if len(steps) else math.nan


def compute_rate_interval(events: pd.Series, worlds: pd.Series) -> tuple[float, float]:
    """Return Wilson's interval for the rate of boolean `events`, with trials in one world counted as correlated.

    The effective sample size comes from the variance between worlds. Without any, it is the count of worlds.
    """
    rate, sums = float(events.mean()), (events - events.mean()).groupby(worlds).sum()
    variance, effective_count = float((sums**2).sum()) / len(events) ** 2, float(len(sums))
    if variance > 1e-12:
        effective_count = min(max(rate * (1 - rate) / variance, effective_count), len(events))
    z_squared = float(norm.ppf((1 + CONFIDENCE_LEVEL) / 2)) ** 2
    center = rate + z_squared / (2 * effective_count)
    radius = math.sqrt(z_squared * (rate * (1 - rate) + z_squared / (4 * effective_count)) / effective_count)
    low, high = ((center + sign * radius) / (1 + z_squared / effective_count) for sign in (-1, 1))
    return min(max(low, 0.0), rate), max(min(high, 1.0), rate)


@kernel
def _compute_path_clearances(
    centres: Array, radius: float, grid: OccupancyGrid, collision_shape: CollisionShape, poses: Array
) -> Array:
    clearances = np.empty(len(poses))
    for index in range(len(poses)):
        clearances[index] = compute_swept_clearance(
            centres, radius, grid, collision_shape, poses[max(index - 1, 0)], poses[index]
        )
    return clearances
