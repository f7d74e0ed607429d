"""One scan as a range per direction, in the odometry's frame."""

import math
from typing import NamedTuple

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array

BIN_COUNT = 720
BIN_RAD = math.tau / BIN_COUNT


class RangeProfile(NamedTuple):
    """
    Attributes:
        x, y: The lidar's position in the middle of the sweep.
        ranges: The nearest return in each bin, (BIN_COUNT,), in m; +inf for no return; NaN for no valid beam.
        in_view: Whether the lidar has a beam in each bin that the robot's own body does not block.
        half_spacing_bins: How many bins to either side of its own each beam stands for.
    """

    x: float
    y: float
    ranges: Array
    in_view: Array
    half_spacing_bins: int
    range_min: float
    range_max: float


@kernel
def find_bin(dx: float, dy: float) -> int:
    return int(math.atan2(dy, dx) / BIN_RAD + BIN_COUNT) % BIN_COUNT


@kernel
def place_beams(angles_body: Array, ranges: Array, mount_x: float, mount_y: float, poses: Array) -> Array:
    """Return where each beam ends, (beam_count, 2), measured from the pose at its own time in the sweep.

    Args:
        poses: The body's at the start, the middle and the end of the sweep, (3, 3), with unwrapped yaws.
    """
    ends, middle = np.empty((len(ranges), 2)), (len(ranges) - 1) / 2
    cos, sin = math.cos(poses[1, 2]), math.sin(poses[1, 2])
    for beam in range(len(ranges)):
        other, fraction = 0 if beam < middle else 2, abs(beam - middle) / max(middle, 1.0)
        turn = fraction * (poses[other, 2] - poses[1, 2])
        # The mount's offset is small, so its rotation during the sweep is taken to first order.
        offset_x, offset_y = mount_x - turn * mount_y, mount_y + turn * mount_x
        x = poses[1, 0] + fraction * (poses[other, 0] - poses[1, 0]) + cos * offset_x - sin * offset_y
        y = poses[1, 1] + fraction * (poses[other, 1] - poses[1, 1]) + sin * offset_x + cos * offset_y
        angle = poses[1, 2] + turn + angles_body[beam]
        ends[beam, 0], ends[beam, 1] = x + ranges[beam] * math.cos(angle), y + ranges[beam] * math.sin(angle)
    return ends


@kernel
def bin_beams(
    x: float, y: float, ends: Array, ranges: Array, is_blocked: Array, spacing: float
) -> tuple[Array, Array]:
    """Return the `ranges` and `in_view` of a profile around `x, y`.

    Args:
        ends: Where each beam ends, (beam_count, 2); far away if it has no return.
        ranges: As `RangeProfile.ranges`, for each beam.
        is_blocked: Whether each beam ends on the robot itself.
        spacing: Between beams, in rad.
    """
    binned, in_view = np.full(BIN_COUNT, np.nan), np.zeros(BIN_COUNT, np.bool_)
    half_width = spacing / BIN_RAD / 2
    for beam in range(len(ranges)):
        if is_blocked[beam]:
            continue
        dx, dy = ends[beam, 0] - x, ends[beam, 1] - y
        distance = math.sqrt(dx * dx + dy * dy) if math.isfinite(ranges[beam]) else ranges[beam]
        center = math.atan2(dy, dx) / BIN_RAD + BIN_COUNT
        for index in range(int(center - half_width), int(center + half_width) + 1):
            in_view[index % BIN_COUNT] = True
            if distance < binned[index % BIN_COUNT] or math.isnan(binned[index % BIN_COUNT]):
                binned[index % BIN_COUNT] = distance
    return binned, in_view
