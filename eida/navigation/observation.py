"""The policy's observation. Training, Gazebo and the robot all use this definition.

In order: the minimum range in each lidar sector, then in each blind sector (m); the features of tracked obstacles (m);
if `speed_limit`, the attainable speed (m/s); target points in the body frame (m); if `context`, the goal distance and
whether there is a path; the visit density at and around the robot; then velocity estimates and commands, newest first,
as fractions of the velocity limits.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from eida.compute.kernels import portable
from eida.errors import EidaError
from eida.geometry import Array
from eida.navigation.blind_sector_memory import SectorGeometry, build_sector_geometry, update_obstacle_memory
from eida.navigation.track_features import (
    VELOCITY_PROBES,
    TrackLayout,
    build_track_layout,
    write_track_features,
)
from eida.navigation.visit_history import VISITED_POSITION_COUNT, update_visit_history
from eida.platforms import Platform
from eida.storage.bounds import bound_length, bound_value
from eida.storage.files import Settings

_FAR_GOAL_M = 10.0
_Lookahead = Annotated[float, bound_value(0.01, 100)]
_Horizon = Annotated[float, bound_value(0, 10)]
# The settings of a policy for static worlds.
NO_TRACK_FEATURES: dict[str, Any] = {"track_sectors": 0, "velocity_probes": False, "speed_limit": False}


class ObservationSettings(Settings):
    """The contents of the observation.

    Attributes:
        sectors: The number of equal sectors that the lidar's field of view is min-pooled into.
        blind_sectors: The number of sectors outside the field of view, filled from earlier scans.
        range_max: Ranges are clipped to this, in metres.
        track_sectors: The number of directions around the robot in which the range to tracked obstacles is given.
        track_horizons_s: For each ring of those ranges, the time by which the tracks are predicted ahead.
        velocity_probes: Whether the predicted clearance to the tracks is included, for 23 velocities of the robot.
        speed_limit: Whether the attainable speed is included. A speed cap then scales the commanded translation.
        lookaheads: The distance of each target along the path, in metres. Without a path, toward the goal.
        whole_goal: Whether, without a path, every target is the goal itself, at any distance.
        context: Whether the goal distance and the presence of a path are included.
        trail_probes: The number of visit density samples: one at the robot, the rest on a circle around it.
            With `context`, they are zero while there is a path.
        velocities: The number of velocity estimates, including the current one.
        commands: The number of past commands.
    """

    sectors: Annotated[int, bound_value(2, 2048)] = 54
    blind_sectors: Annotated[int, bound_value(0, 360)] = 12
    range_max: Annotated[float, bound_value(0.2, 1000)] = 4.0
    track_sectors: Annotated[int, bound_value(0, 360)] = 20
    track_horizons_s: Annotated[tuple[_Horizon, ...], bound_length(1, 8)] = (0.0, 0.8)
    velocity_probes: bool = True
    speed_limit: bool = True
    lookaheads: Annotated[tuple[_Lookahead, ...], bound_length(1, 32)] = (0.4, 0.9, 1.6)
    whole_goal: bool = False
    context: bool = True
    trail_probes: Annotated[int, bound_value(0, 64)] = 7
    velocities: Annotated[int, bound_value(1, 200)] = 6
    commands: Annotated[int, bound_value(0, 200)] = 3

    @property
    def range_count(self) -> int:
        return self.sectors + self.blind_sectors + self.track_feature_count

    @property
    def track_feature_count(self) -> int:
        probe_count = len(VELOCITY_PROBES) if self.velocity_probes else 0
        return self.track_sectors * len(self.track_horizons_s) + probe_count

    @property
    def guidance_size(self) -> int:
        return 2 * len(self.lookaheads) + 2 * self.context

    def compute_size(self, platform: Platform) -> int:
        history = (self.velocities + self.commands) * len(platform.axes)
        return self.range_count + self.speed_limit + self.guidance_size + self.trail_probes + history


@portable
def write_guidance(
    path: Array, pose: Array, goal: Array, lookaheads: Array, whole_goal: bool, guidance: Array
) -> None:
    """Write `guidance`, (guidance_size,), from `path`, (point_count, 2), which is empty if there is none."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    goal_distance = math.hypot(goal[0] - pose[0], goal[1] - pose[1])
    for index, lookahead in enumerate(lookaheads):
        if len(path):
            x, y = _interpolate_path(path, lookahead)
            dx, dy = x - pose[0], y - pose[1]
        else:
            fraction = 1.0 if whole_goal else lookahead / max(goal_distance, lookahead)
            dx, dy = fraction * (goal[0] - pose[0]), fraction * (goal[1] - pose[1])
        guidance[2 * index], guidance[2 * index + 1] = cos * dx + sin * dy, cos * dy - sin * dx
    if len(guidance) > 2 * len(lookaheads):
        guidance[-2], guidance[-1] = min(goal_distance / _FAR_GOAL_M, 1.0), len(path) > 0


@portable
def _interpolate_path(path: Array, distance: float) -> tuple[float, float]:
    for index in range(1, len(path)):
        dx, dy = path[index, 0] - path[index - 1, 0], path[index, 1] - path[index - 1, 1]
        length = math.sqrt(dx * dx + dy * dy)
        if length >= distance:
            return path[index - 1, 0] + dx * distance / length, path[index - 1, 1] + dy * distance / length
        distance -= length
    return path[-1, 0], path[-1, 1]


class ObservationLayout(NamedTuple):
    """`ObservationSettings` for one platform, in a form that kernels accept."""

    sector_count: int
    range_max: float
    tracks_start: int
    range_count: int
    has_speed_limit: bool
    has_context: bool
    visit_sample_count: int
    velocity_count: int
    axes: Array
    velocity_limits: Array
    period_s: float


class ObservationBuffers(NamedTuple):
    """One row per robot. The observations contain their own history."""

    observations: Any
    blind_points: Any
    temporary_points: Any
    visited_positions: Any


class ObservationBuilder:
    """Holds the arguments of `update_observation` and `reset_observation` for `robot_count` robots."""

    def __init__(self, settings: ObservationSettings, platform: Platform, robot_count: int) -> None:
        if settings.sectors > platform.lidar.beams:
            raise EidaError(
                f"observation.sectors = {settings.sectors} exceeds the lidar's {platform.lidar.beams} beams. "
                "Lower it in the recipe."
            )
        self.buffers = ObservationBuffers(
            np.zeros((robot_count, settings.compute_size(platform)), np.float32),
            np.full((robot_count, settings.blind_sectors, 2), np.inf),
            np.empty((robot_count, settings.blind_sectors, 2)),
            np.full((robot_count, VISITED_POSITION_COUNT, 3), np.inf),
        )
        self.sector_geometry = build_sector_geometry(platform.lidar, settings.sectors)
        self.track_layout = build_track_layout(
            settings.track_sectors,
            settings.track_horizons_s,
            settings.velocity_probes,
            (platform.footprint.outer_radius + platform.footprint.width / 2) / 2,
        )
        self.layout = ObservationLayout(
            settings.sectors,
            float(min(settings.range_max, platform.lidar.range_max)),
            settings.sectors + settings.blind_sectors,
            settings.range_count,
            settings.speed_limit,
            settings.context,
            settings.trail_probes,
            settings.velocities,
            np.array(platform.axes),
            platform.velocity_limits,
            platform.period_s,
        )

    def update_observations(self, scan: Array, guidance: Array, twist_body: Array, command: Array) -> Array:
        """Update the first robot and return all observations, (robot_count, size), which change in place."""
        update_observation(
            self.layout, self.sector_geometry, self.buffers, 0, scan, guidance, twist_body, command
        )
        return self.buffers.observations


@portable
def reset_observation(buffers: ObservationBuffers, robot: int) -> None:
    buffers.observations[robot, :] = 0
    buffers.blind_points[robot, :, :] = np.inf
    buffers.visited_positions[robot, :, :] = np.inf


@portable
def update_observation(
    layout: ObservationLayout,
    geometry: SectorGeometry,
    buffers: ObservationBuffers,
    robot: int,
    scan: Array,
    guidance: Array,
    twist_body: Array,
    command: Array,
) -> None:
    """Advance one robot's observation by a period.

    Args:
        robot: The robot's row in `buffers`.
        scan: Ranges of beams spread evenly over the platform's field of view.
        guidance: From `write_guidance`.
        twist_body: The current velocity estimate, (3,).
        command: The command of the period that has just ended, (3,).
    """
    row, points = buffers.observations[robot], buffers.blind_points[robot]
    guidance_start = layout.range_count + layout.has_speed_limit
    visits_start = guidance_start + len(guidance)
    twists_start = visits_start + layout.visit_sample_count
    commands_start = twists_start + layout.velocity_count * len(layout.axes)
    motion = _integrate_odometry(layout, row[twists_start:], twist_body)
    if layout.visit_sample_count:
        update_visit_history(
            motion, layout.period_s, buffers.visited_positions[robot], row[visits_start:twists_start]
        )
        # With a path, a high visit density indicates waiting or a speed limit, not a dead end.
        if layout.has_context and guidance[-1] > 0:
            row[visits_start:twists_start] = 0
    if len(points):
        visible, blind = row[: layout.sector_count], row[layout.sector_count : layout.tracks_start]
        update_obstacle_memory(geometry, visible, motion, points, buffers.temporary_points[robot], blind)
    _pool_min_ranges(scan, layout.range_max, row[: layout.sector_count])
    for index in range(len(guidance)):
        row[guidance_start + index] = guidance[index]
    _push_history(row[twists_start:commands_start], twist_body, layout.axes, layout.velocity_limits)
    _push_history(row[commands_start:], command, layout.axes, layout.velocity_limits)


@portable
def observe_tracks(
    layout: ObservationLayout,
    track_layout: TrackLayout,
    tracks: Array,
    pose: Array,
    twist_body: Array,
    max_speed: float,
    observation: Array,
) -> None:
    """Write the part of one robot's `observation` that `update_observation` leaves. `max_speed` is in m/s."""
    features = observation[layout.tracks_start : layout.range_count]
    write_track_features(track_layout, tracks, pose, twist_body, max_speed, features)
    if layout.has_speed_limit:
        observation[layout.range_count] = max_speed


@portable
def _integrate_odometry(
    layout: ObservationLayout, history: Array, twist: Array
) -> tuple[float, float, float]:
    """Return the last period's pose increment, from the mean of the velocity estimates before and after it."""
    dx = dy = dyaw = 0.0
    for index, axis in enumerate(layout.axes):
        step = (history[index] * layout.velocity_limits[axis] + twist[axis]) * layout.period_s / 2
        dx, dy, dyaw = step if axis == 0 else dx, step if axis == 1 else dy, step if axis == 2 else dyaw
    return dx, dy, dyaw


@portable
def _pool_min_ranges(ranges: Array, range_max: float, sectors: Array) -> None:
    first = 0
    for sector in range(len(sectors)):
        end = int((sector + 1) * len(ranges) / len(sectors) + 0.5)
        nearest = range_max
        for beam in range(first, end):
            nearest = ranges[beam] if ranges[beam] < nearest else nearest
        sectors[sector], first = max(nearest, 0.0), end


@portable
def _push_history(history: Array, newest: Array, axes: Array, limits: Array) -> None:
    for index in range(len(history) - 1, -1, -1):
        is_older = index >= len(axes)
        history[index] = history[index - len(axes)] if is_older else newest[axes[index]] / limits[axes[index]]
