"""The moving obstacles of one trial: a world's obstacle tracks and its pedestrians."""

import math

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.lidar import BeamTable, add_disc_to_scan, build_beam_table, compute_lidar_origin
from eida.worlds.moving_obstacles import PERSON_RADIUS_M, ObstacleTracks
from eida.worlds.pedestrians.crowd import LEG_RADIUS_M, Crowd
from eida.worlds.pedestrians.social_force import STANDING
from eida.worlds.world import World


class ObstacleSimulator:
    """Every moving obstacle as a disc: first the world's tracks, then its pedestrians.

    Times are in seconds since the robot's reset, and may be up to 10 s in the past.

    Attributes:
        is_person: Whether each obstacle is a pedestrian, (obstacle_count,).
        is_standing: Whether it never moves, (obstacle_count,).
        radius_range: The smallest and the largest radius that any obstacle ever has, in metres.
    """

    def __init__(self, world: World, platform: Platform, rng: np.random.Generator) -> None:
        self._tracks = tracks = world.obstacle_tracks or ObstacleTracks.from_samples([], [], [], [], [])
        self._crowd = Crowd(world, platform, rng) if world.people_count else None
        self._beams = build_beam_table(platform.lidar)
        self.is_person = np.repeat([False, True], [tracks.obstacle_count, world.people_count])
        lowest, highest = (
            extreme.reduceat(tracks.samples[:, 1:3], tracks.offsets[:-1])
            for extreme in (np.minimum, np.maximum)
        )
        self.is_standing = (lowest == highest).all(axis=1)
        radii = tracks.samples[:, 3]
        if self._crowd:
            self.is_standing = np.append(self.is_standing, self._crowd.people["state"] == STANDING)
            radii = np.append(radii, PERSON_RADIUS_M)
        self.radius_range = float(radii.min()), float(radii.max())

    def simulate_until(self, end_s: float, time_s: float, robot_pose: Array, robot_velocity: Array) -> None:
        """Advance to `end_s`, given the robot's true pose at `time_s` and its rate of change."""
        if self._crowd:
            self._crowd.simulate_until(end_s, time_s, robot_pose, robot_velocity)

    def interpolate_discs(self, times_s: Array) -> Array:
        """Return the bodies that collide: `x, y, radius`, (time_count, obstacle_count, 3); NaN while absent."""
        discs = np.full((len(times_s), len(self.is_person), 3), PERSON_RADIUS_M)
        track_count = self._tracks.obstacle_count
        if track_count:
            discs[:, :track_count] = [self._tracks.interpolate_discs(round(time_s, 9)) for time_s in times_s]
        if self._crowd:
            discs[:, track_count:, :2] = self._crowd.interpolate_positions(times_s)[:, :, 0]
        return discs

    def add_to_scan(self, time_s: float, pose: Array, ranges: Array) -> None:
        """Lower `ranges`, (beam_count,), to the tracks' discs and the pedestrians' legs at `time_s`."""
        _add_discs_to_scan(self._tracks.interpolate_discs(round(time_s, 9)), self._beams, pose, ranges)
        if self._crowd:
            legs = self._crowd.interpolate_positions(np.array([time_s]))[0, :, 1:].reshape(-1, 2)
            _add_discs_to_scan(np.insert(legs, 2, LEG_RADIUS_M, axis=1), self._beams, pose, ranges)


@kernel
def _add_discs_to_scan(discs: Array, beams: BeamTable, pose: Array, ranges: Array) -> None:
    x, y, heading = compute_lidar_origin(beams, pose)
    cos, sin = math.cos(heading), math.sin(heading)
    for index in range(len(discs)):
        dx, dy = discs[index, 0] - x, discs[index, 1] - y
        if not math.isnan(dx):
            add_disc_to_scan(cos * dx + sin * dy, cos * dy - sin * dx, discs[index, 2], beams, ranges)
