"""The pedestrians of one trial: their schedule, their legs and their recent positions."""

import math

import numpy as np

from eida.errors import EidaError
from eida.geometry import Array, wrap_angle
from eida.platforms import Platform
from eida.worlds.collision import build_collision_shape
from eida.worlds.pedestrians import social_force
from eida.worlds.pedestrians.sampling import MIN_ROBOT_DISTANCE_M, MIN_SEPARATION_M, PedestrianSampler
from eida.worlds.pedestrians.social_force import STEP_S
from eida.worlds.pedestrians.walkway import Walls, build_walkway
from eida.worlds.world import World

MAX_PEOPLE_COUNT = 200
LEG_RADIUS_M = 0.06
_LEG_SPACING_M = 0.2
# The step length at 1 m/s. It grows with the square root of the speed.
_STEP_LENGTH_M = 0.6
_TURN_GAIN_PER_M = 6.0
# This exceeds every sensor latency.
_HISTORY_LENGTH = round(10 / STEP_S)


class Crowd:
    """`world.people_count` pedestrians along `world.route`, or along the line from the start to the goal.

    Attributes:
        people: Their newest state, of `PEDESTRIAN_DTYPE`, (people_count,).
    """

    def __init__(self, world: World, platform: Platform, rng: np.random.Generator) -> None:
        if not 0 <= world.people_count <= MAX_PEOPLE_COUNT:
            raise EidaError(
                f"World {world.name}: people_count = {world.people_count} must be from 0 to {MAX_PEOPLE_COUNT}."
            )
        route = np.array([world.start[:2], world.goal]) if world.route is None else world.route
        self._walls = Walls(world.centres, float(world.radius), world.grid)
        self._walkway = build_walkway(np.asarray(route, float), self._walls)
        self._shape = build_collision_shape(platform.footprint)
        self.people = PedestrianSampler(world, platform, self._walkway, self._walls, rng).sample_people()
        self._history = np.full((_HISTORY_LENGTH, len(self.people), 3, 2), np.nan)
        self._step_count = 0
        self._record_positions()

    def simulate_until(self, end_s: float, time_s: float, robot_pose: Array, robot_velocity: Array) -> None:
        """Advance to `end_s` or just past it. The robot's motion is extrapolated from its state at `time_s`."""
        self._trigger_people(robot_pose[:2])
        while self._step_count * STEP_S < end_s - 1e-9:
            pose = robot_pose + (self._step_count * STEP_S - time_s) * robot_velocity
            social_force.step_pedestrians(
                self.people, self._walkway, self._walls, self._shape, pose, robot_velocity
            )
            self._step_count += 1
            self._record_positions()

    def interpolate_positions(self, times_s: Array) -> Array:
        """Return the centres of the body and of both legs, (time_count, people_count, 3, 2); NaN while absent."""
        oldest_step = max(self._step_count - _HISTORY_LENGTH + 1, 0)
        steps = np.clip(np.round(times_s / STEP_S, 6), oldest_step, self._step_count)
        before, after = (
            self._history[rounded(steps).astype(int) % _HISTORY_LENGTH] for rounded in (np.floor, np.ceil)
        )
        return before + (steps % 1)[:, None, None, None] * (after - before)

    def _trigger_people(self, robot_position: Array) -> None:
        """Start those whose `trigger_index` the robot has reached. Nobody enters near the robot or onto another."""
        people = self.people
        is_due = people["trigger_index"] <= np.hypot(*(self._walkway.points - robot_position).T).argmin()
        people["state"][is_due & (people["state"] == social_force.WAITING)] = social_force.CROSSING
        for index in np.flatnonzero(is_due & (people["state"] == social_force.PENDING)):
            x, y, others = (
                people["x"][index],
                people["y"][index],
                people[people["state"] > social_force.DEPARTED],
            )
            is_occupied = (np.hypot(others["x"] - x, others["y"] - y) < MIN_SEPARATION_M).any()
            if not is_occupied and math.dist((x, y), robot_position) >= MIN_ROBOT_DISTANCE_M:
                people["state"][index] = social_force.WALKING

    def _record_positions(self) -> None:
        """Advance each gait by one step, and store the positions of the bodies and legs."""
        people = self.people
        speeds = np.hypot(people["vx"], people["vy"])
        heading_errors = wrap_angle(np.arctan2(people["vy"], people["vx"]) - people["heading"])
        people["heading"] += _TURN_GAIN_PER_M * STEP_S * speeds * heading_errors
        people["gait_phase"] += math.pi * STEP_S * np.sqrt(speeds) / _STEP_LENGTH_M
        # With this amplitude, the stance leg is momentarily at rest.
        swings_m = _STEP_LENGTH_M * np.sqrt(speeds) / math.pi * np.sin(people["gait_phase"])
        leg_offsets = (swings_m + 0.5j * _LEG_SPACING_M) * np.exp(1j * people["heading"])
        centres = (people["x"] + 1j * people["y"])[:, None] + leg_offsets[:, None] * [0, 1, -1]
        positions = self._history[self._step_count % _HISTORY_LENGTH]
        positions[..., 0], positions[..., 1] = centres.real, centres.imag
        positions[people["state"] <= social_force.DEPARTED] = np.nan
