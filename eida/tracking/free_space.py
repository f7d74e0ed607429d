"""Evidence of motion: a surface where a recent scan saw free space, or free space where it saw a surface."""

import math

import numpy as np

from eida.compute.kernels import kernel, portable
from eida.geometry import Array
from eida.tracking.sweep import Sweep

BIN_COUNT = 1440
BIN_RAD = math.tau / BIN_COUNT
# A scan as the nearest range in each direction from `yaw`; 0 where it has no reading. `pose_error_m` is the
# odometry error since then that scan matching could not measure.
PROFILE = np.dtype(
    [(name, float) for name in ("time_s", "x", "y", "yaw", "noise_m", "pose_error_m")]
    + [("ranges", float, BIN_COUNT)]
)
UNKNOWN, FREE, OCCUPIED = range(3)
# Allowances for the error in the relative pose of two scans: across a beam, and along it.
_LATERAL_MARGIN_M, _LATERAL_MARGIN_RAD, _RADIAL_MARGIN_M = 0.035, 0.004, 0.06
_MAX_BRIDGED_SPACINGS = 2.5  # One dropout.
MIN_STATIC_AGE_S = 0.55
# The ages of the earlier scans that each scan is compared with.
_PROFILE_AGES_S, _MAX_PROFILE_AGE_S = (1.0, 0.4, 0.7, 0.2, 0.1), 1.5
_SAMPLES_PER_SEGMENT = 16


@kernel
def fill_profile(profiles: Array, index: int, time_s: float, sweep: Sweep) -> None:
    """Write `sweep` to `profiles[index]`."""
    profile, bearings, ranges = profiles[index], sweep.bearings, sweep.ranges
    profile.time_s, profile.x, profile.y, profile.yaw = time_s, sweep.x, sweep.y, 0.0
    profile.noise_m, profile.pose_error_m, binned = sweep.noise_m, 0.0, profile.ranges
    binned[:] = 0.0
    for beam in range(len(ranges) - 1):
        if bearings[beam + 1] - bearings[beam] < _MAX_BRIDGED_SPACINGS * sweep.spacing:
            nearest = min(ranges[beam], ranges[beam + 1])
            for unwrapped in range(
                math.floor(bearings[beam] / BIN_RAD), math.floor(bearings[beam + 1] / BIN_RAD) + 1
            ):
                wrapped = unwrapped % BIN_COUNT
                binned[wrapped] = nearest if binned[wrapped] == 0 else min(binned[wrapped], nearest)


@portable
def classify_point(profiles: Array, index: int, x: float, y: float) -> int:
    """Return whether `profiles[index]` saw through the point (`FREE`), saw a surface there, or neither."""
    profile = profiles[index]
    dx, dy, binned = x - profile.x, y - profile.y, profile.ranges
    distance = max(math.sqrt(dx * dx + dy * dy), 0.1)
    center = math.floor((math.atan2(dy, dx) - profile.yaw) / BIN_RAD)
    half_width = int(
        ((_LATERAL_MARGIN_M + profile.pose_error_m) / distance + _LATERAL_MARGIN_RAD) / BIN_RAD + 0.5
    )
    margin_m, result = _RADIAL_MARGIN_M + 3 * profile.noise_m, FREE
    for unwrapped in range(center - half_width, center + half_width + 1):
        excess_m = binned[unwrapped % BIN_COUNT] - distance
        if abs(excess_m) <= margin_m:
            return OCCUPIED
        if excess_m < margin_m + profile.pose_error_m:
            result = UNKNOWN
    return result


@kernel
def select_profiles(profiles: Array, time_s: float) -> Array:
    """Return the indices of the recent profiles to compare a scan with. The first is the oldest."""
    indices, count = np.empty(len(_PROFILE_AGES_S), np.int64), 0
    for age_s in _PROFILE_AGES_S:
        nearest = 0
        for index in range(len(profiles)):
            if abs(time_s - age_s - profiles[index].time_s) < abs(time_s - age_s - profiles[nearest].time_s):
                nearest = index
        is_new = time_s - profiles[nearest].time_s < _MAX_PROFILE_AGE_S
        for previous in range(count):
            is_new &= indices[previous] != nearest
        indices[count] = nearest
        count += is_new
    return indices[:count]


@portable
def add_motion_evidence(
    segments: Array, sweep: Sweep, profiles: Array, indices: Array, time_s: float
) -> None:
    """Set each segment's `has_moved` and `is_static`, from the earlier scans `profiles[indices]`."""
    for segment in segments:
        stride = 1 + (segment.stop - segment.start) // _SAMPLES_PER_SEGMENT
        sample_count = free_count = static_count = 0
        for beam in range(segment.start, segment.stop, stride):
            was_free = was_occupied = False
            occupied_count = 0
            for index in indices:
                state = classify_point(profiles, index, sweep.xs[beam], sweep.ys[beam])
                was_free, occupied_count = state == FREE, occupied_count + (state == OCCUPIED)
                was_occupied |= state == OCCUPIED and time_s - profiles[index].time_s > MIN_STATIC_AGE_S
                if was_free or (was_occupied and occupied_count == 2):
                    break
            sample_count += 1
            free_count += was_free
            static_count += was_occupied and not was_free
        # A single return may be from an obstacle that is thinner than the gap between two beams.
        segment.has_moved = free_count >= 2 and free_count >= 0.1 * sample_count
        segment.is_static = static_count > 0.6 * sample_count and not segment.has_moved
