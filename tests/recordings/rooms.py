"""Exact lidar ranges among straight walls."""

import numpy as np


def build_walls(*polygons):
    return np.concatenate([np.stack([p, np.roll(p, -1, axis=0)], axis=1) for p in map(np.array, polygons)])


ROOM = build_walls([(-7, -6), (8, -6), (8, 3), (5, 7), (-7, 7)], [(4, -5), (6, -5), (6, -4), (4, -4)])
CORRIDOR = build_walls([(-500, -1), (500, -1), (500, 1.2), (-500, 1.2)])


def cast_rays(walls, origin, angles):
    """Return the ranges from `origin` along `angles`, in the world frame. Each angle may have its own origin."""
    rays = np.column_stack([np.cos(angles), np.sin(angles)])[:, None]
    starts, sides = walls[:, 0] - np.asarray(origin)[..., None, :], walls[:, 1] - walls[:, 0]

    def compute_cross_product(a, b):
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]

    with np.errstate(divide="ignore", invalid="ignore"):
        along_ray, along_wall = (
            compute_cross_product(starts, other) / compute_cross_product(rays, sides)
            for other in (sides, rays)
        )
    return np.where((along_ray > 0) & (along_wall >= 0) & (along_wall <= 1), along_ray, np.inf).min(axis=1)
