"""Locate the contact of a trial that ended in a collision."""

import numpy as np

from eida.geometry import Array
from eida.platforms.platform import Footprint
from eida.reports.map_raster import find_cell_window
from eida.reports.trial_records import TrialRecord

# A simulator's body may touch an obstacle that is slightly outside the footprint.
_SEARCH_MARGIN_M = 0.5


def find_contact_point(record: TrialRecord, footprint: Footprint) -> Array:
    """Return the footprint's point that is nearest to an obstacle at the last pose, `(x, y)` in the world frame."""
    world, position, yaw = record.world, record.poses[-1, :2], record.poses[-1, 2]
    grid, reach_m = world.grid, footprint.outer_radius + _SEARCH_MARGIN_M
    rows, columns = find_cell_window(grid, position - reach_m, position + reach_m)
    cells = np.argwhere(grid.distances[rows, columns] == 0)[:, ::-1] + (columns.start, rows.start)
    discs = record.get_discs(-1)
    centres = np.vstack(
        [discs[:, :2], world.centres, (cells + 0.5) * grid.cell_m + (grid.origin_x, grid.origin_y)]
    )
    if not len(centres):
        return position
    radii = np.r_[discs[:, 2], [world.radius] * len(world.centres), [grid.cell_m / 2] * len(cells)]
    rotation = np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])
    centres_body = (centres - position) @ rotation
    # The footprint is a rectangle, dilated by the corner radius.
    half_size = np.array([footprint.length, footprint.width]) / 2 - footprint.corner_radius
    middle = np.array([footprint.center_x, 0])
    nearest = centres_body.clip(middle - half_size, middle + half_size)
    distances = np.linalg.norm(centres_body - nearest, axis=1)
    index = np.argmin(distances - radii)
    direction = (centres_body[index] - nearest[index]) / max(distances[index], 1e-9)
    return position + rotation @ (nearest[index] + footprint.corner_radius * direction)
