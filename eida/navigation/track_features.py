"""The part of the observation that describes tracked obstacles. It is in the body frame, for any lidar."""

import math
from typing import Any, NamedTuple

import numpy as np

from eida.compute.kernels import portable
from eida.geometry import Array
from eida.tracking.tracks import RADIUS, VX, VY, X, Y
from eida.worlds.lidar import BeamTable, add_disc_to_scan, compute_lidar_origin

# Rows of a fraction of the attainable speed, and a direction in rad.
VELOCITY_PROBES = np.array(
    [
        *((1.0, direction) for direction in (-1.3, -0.8, -0.45, -0.2, 0, 0.2, 0.45, 0.8, 1.3)),
        *((0.6, direction) for direction in (-1.3, -0.7, -0.3, 0, 0.3, 0.7, 1.3)),
        *((0.3, direction) for direction in (-1.6, -0.8, 0, 0.8, 1.6)),
        (0.0, 0.0),
        (-0.25, 0.0),
    ]
)
MAX_TRACK_RANGE_M, MAX_PROBE_CLEARANCE_M = 4.0, 2.0
_PROBE_HORIZON_S = 3.0
# The robot keeps its velocity for this long before it reaches a probe's: a constant, plus some per radian.
_RESPONSE_S, _RESPONSE_S_PER_RAD = 0.2, 0.35
# The offset distinguishes a graze from a direct hit, and the rate a late conflict from an early one.
_CLEARANCE_OFFSET_M, _CLEARANCE_RATE = 0.3, 0.15
_LATERAL_WEIGHT = 3.0


class TrackLayout(NamedTuple):
    """The settings of `write_track_features`.

    Attributes:
        directions: The unit direction of each sector, (sector_count, 2).
        horizons_s: How far ahead the tracks are predicted, for each ring of sectors.
        probes: Rows of a velocity as a fraction of the attainable speed, and the time to reach it, (probe_count, 3).
        robot_radius: The radius of the disc that stands for the robot, in metres.
    """

    directions: Any
    horizons_s: Any
    probes: Any
    robot_radius: float


def build_track_layout(
    sector_count: int, horizons_s: tuple[float, ...], has_probes: bool, robot_radius: float
) -> TrackLayout:
    angles = np.linspace(0, math.tau, sector_count, endpoint=False)
    speeds, directions = VELOCITY_PROBES[: None if has_probes else 0].T
    response_s = _RESPONSE_S + _RESPONSE_S_PER_RAD * np.abs(directions)
    return TrackLayout(
        np.column_stack([np.cos(angles), np.sin(angles)]),
        np.array(horizons_s, float),
        np.column_stack([speeds * np.cos(directions), speeds * np.sin(directions), response_s]),
        robot_radius,
    )


@portable
def write_track_features(
    layout: TrackLayout, tracks: Array, pose: Array, twist_body: Array, max_speed: float, features: Array
) -> None:
    """Write `features`, all in metres: one ring of ranges per horizon, then each probe's predicted clearance.

    Args:
        tracks: As in `eida.tracking.tracks`, in the parent frame of `pose`.
        max_speed: The attainable speed in m/s.
    """
    sector_count = len(layout.directions)
    probes_start = sector_count * len(layout.horizons_s)
    features[:probes_start] = MAX_TRACK_RANGE_M
    features[probes_start:] = MAX_PROBE_CLEARANCE_M
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    for index in range(len(tracks)):
        track = tracks[index]
        dx, dy = track[X] - pose[0], track[Y] - pose[1]
        x, y = cos * dx + sin * dy, cos * dy - sin * dx
        vx, vy = cos * track[VX] + sin * track[VY], cos * track[VY] - sin * track[VX]
        for ring in range(len(layout.horizons_s)):
            time_s, ranges = (
                layout.horizons_s[ring],
                features[ring * sector_count : (ring + 1) * sector_count],
            )
            _add_to_ring(layout.directions, x + time_s * vx, y + time_s * vy, track[RADIUS], ranges)
        for probe in range(len(layout.probes)):
            response_s = layout.probes[probe, 2]
            distance, time_s = _find_closest_approach(
                x + response_s * (vx - twist_body[0]),
                y + response_s * (vy - twist_body[1]),
                vx - max_speed * layout.probes[probe, 0],
                vy - max_speed * layout.probes[probe, 1],
            )
            clearance = max(distance - track[RADIUS] - layout.robot_radius + _CLEARANCE_OFFSET_M, 0.0)
            features[probes_start + probe] = min(
                features[probes_start + probe], clearance + _CLEARANCE_RATE * time_s
            )


@portable
def add_tracks_to_scan(tracks: Array, beams: BeamTable, pose: Array, ranges: Array) -> None:
    """Lower `ranges` to each track's whole disc, so that a policy avoids a person's body and not only the legs."""
    x, y, heading = compute_lidar_origin(beams, pose)
    cos, sin = math.cos(heading), math.sin(heading)
    for index in range(len(tracks)):
        dx, dy, radius = tracks[index, X] - x, tracks[index, Y] - y, tracks[index, RADIUS]
        if dx * dx + dy * dy > radius * radius:
            add_disc_to_scan(cos * dx + sin * dy, cos * dy - sin * dx, radius, beams, ranges)


@portable
def _add_to_ring(directions: Array, x: float, y: float, radius: float, ranges: Array) -> None:
    """Lower `ranges` to a disc. A ray that misses it gets a longer range, so that no feature jumps."""
    if x * x + y * y < (MAX_TRACK_RANGE_M + radius) ** 2:
        distance = max(math.sqrt(x * x + y * y) - radius, 0.0)
        for sector in range(len(directions)):
            if x * directions[sector, 0] + y * directions[sector, 1] > 0:
                miss = max(abs(y * directions[sector, 0] - x * directions[sector, 1]) - radius, 0.0)
                ranges[sector] = min(ranges[sector], distance + _LATERAL_WEIGHT * miss)


@portable
def _find_closest_approach(x: float, y: float, vx: float, vy: float) -> tuple[float, float]:
    """Return the least distance from the origin to a point in uniform motion, within the horizon, and its time."""
    time_s = min(max(-(x * vx + y * vy) / (vx * vx + vy * vy + 1e-6), 0.0), _PROBE_HORIZON_S)
    return math.sqrt((x + time_s * vx) ** 2 + (y + time_s * vy) ** 2), time_s
