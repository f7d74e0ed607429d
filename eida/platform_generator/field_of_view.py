"""Detect the part of a lidar's sweep that the robot does not occlude."""

import math
from collections.abc import Sequence

import numpy as np

from eida.errors import EidaError
from eida.geometry import Array
from eida.platform_generator.builder import SourcedValue
from eida.platforms.platform import MIN_BEAMS, Footprint
from eida.recordings.scans import Scan
from eida.safety.footprint_distance import compute_clearances
from eida.worlds.collision import build_collision_shape

_MIN_BLIND_FRACTION = 0.95
_SELF_HIT_TOLERANCE_M = 0.01
_MIN_BLIND_SECTOR_RAD = math.radians(15)  # A narrower occlusion, such as a post, stays in the field of view.


def detect_field_of_view(
    scans: Sequence[Scan], topic: str, footprint: Footprint, has_rotated: bool
) -> dict[str, SourcedValue]:
    """Return the lidar's fields except its mount, with the widest blind sector removed.

    Args:
        has_rotated: Treat a beam that never has a reading as blind. Without rotation it may just face open space.
    """
    scans = [scan for scan in scans if len(scan.ranges) > 1 and 0 < abs(scan.angle_increment) < math.inf]
    if not scans:
        raise EidaError(f"{topic}: its scans have no beams, or no angles. Check the lidar's driver.")
    # The beam count of some lidars varies between scans.
    typical = sorted(scans, key=lambda scan: len(scan.ranges))[len(scans) // 2]
    angles, spacing = np.sort(typical.angles_body), abs(typical.angle_increment)
    is_blind = [
        np.interp(angles, scan.angles_body, _find_blind_beams(scan, footprint, has_rotated), period=math.tau)
        for scan in scans
    ]
    visible_angles = angles[np.mean(is_blind, axis=0) < _MIN_BLIND_FRACTION]
    if len(visible_angles) < 2:
        raise EidaError(
            f"{topic}: every beam is blind or hits the robot. Check the footprint's size, and that the "
            "lidar is uncovered."
        )
    first_angle, last_angle = angles[0], min(angles[-1], angles[0] + math.tau)
    gaps = np.diff(visible_angles, append=visible_angles[0] + math.tau)
    if gaps.max() > _MIN_BLIND_SECTOR_RAD:
        first_angle = visible_angles[(gaps.argmax() + 1) % len(visible_angles)]
        last_angle = first_angle + math.tau - gaps.max()
    excluded_deg = math.degrees(np.ptp(angles) - (last_angle - first_angle))
    description = f"{math.degrees(last_angle - first_angle + spacing):.0f}° of view, from {topic}"
    if excluded_deg >= 1:
        description += f", excluding {excluded_deg:.0f}° that are blind or occluded by the robot"
    # Keep the driver's angle convention, unless the field of view crosses the wrap-around.
    yaw_offset = typical.mount.yaw + math.tau * (last_angle - typical.mount.yaw > math.tau + 1e-3)
    source = f"from {topic}"
    return {
        # A coarser lidar's beams are spread over the policy's sectors by their angles.
        "lidar.beams": SourcedValue(max(round((last_angle - first_angle) / spacing) + 1, MIN_BEAMS), source),
        "lidar.angle_min": SourcedValue(round(float(first_angle - yaw_offset), 5) + 0.0, description),
        "lidar.angle_max": SourcedValue(round(float(last_angle - yaw_offset), 5) + 0.0, source),
        "lidar.range_min": SourcedValue(round(float(typical.range_min), 4), source),
        "lidar.range_max": SourcedValue(round(float(min(typical.range_max, 1000)), 4), source),
    }


def _find_blind_beams(scan: Scan, footprint: Footprint, has_rotated: bool) -> Array:
    """Return a mask of the beams that hit the robot or are too close to measure, (beam_count,)."""
    ranges, hit = np.asarray(scan.ranges), np.isfinite(scan.distances)
    is_blind = (
        np.isneginf(ranges)
        | ((ranges > 0) & (ranges < scan.range_min))
        | (has_rotated & np.isnan(scan.distances))
    )
    is_blind[hit] |= (
        compute_clearances(build_collision_shape(footprint), scan.compute_points_body())
        < _SELF_HIT_TOLERANCE_M
    )
    return is_blind
