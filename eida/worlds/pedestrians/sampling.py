"""Sample the pedestrians along a route: who stands, walks or crosses, where, and when."""

import math

import numpy as np
from numpy.random import Generator

from eida.geometry import Array
from eida.platforms import Platform
from eida.worlds.moving_obstacles import PERSON_RADIUS_M
from eida.worlds.pedestrians import social_force
from eida.worlds.pedestrians.walkway import (
    SPACING_M,
    Walkway,
    Walls,
    compute_lane_point,
    compute_wall_distance,
    measure_free_length,
)
from eida.worlds.world import World

MIN_ROBOT_DISTANCE_M = 4.0
MIN_SEPARATION_M = 2 * PERSON_RADIUS_M + 0.2
SPEED_RANGE = 0.6, 1.4
_STANDING_FRACTION = 1 / 6
_CROSSING_PROBABILITY, _SAME_DIRECTION_PROBABILITY = 0.2, 0.2
_MIN_GAP_M = 0.9
_MAX_STANDING_OFFSET_M, _MIN_STANDING_SEPARATION_M = 1.0, 2.5
_MAX_SAME_DIRECTION_LEAD_M = 8.0
_CROSSING_APPROACH_RANGE_M, _CROSSING_EXIT_RANGE_M = (1.5, 3.0), (0.5, 1.5)
_CROSSING_JITTER_S = 1.0
_ATTEMPT_COUNT = 40


class PedestrianSampler:
    """Samples each pedestrian by rejection, and times them for a robot at its limit or 1 m/s, whichever is lower."""

    def __init__(
        self, world: World, platform: Platform, walkway: Walkway, walls: Walls, rng: Generator
    ) -> None:
        self._world, self._walkway, self._walls, self._rng = world, walkway, walls, rng
        self._robot_speed = min(platform.commands.max_vx, 1.0)
        self._gap_m = max(_MIN_GAP_M, 2 * platform.planner.inscribed_radius + 0.35)

    def sample_people(self) -> Array:
        """Return `people_count` pedestrians of `PEDESTRIAN_DTYPE`. One for whom there is no room is `DEPARTED`."""
        rng = self._rng
        self._people = people = np.zeros(self._world.people_count, social_force.PEDESTRIAN_DTYPE)
        people["state"] = social_force.DEPARTED
        people["preferred_speed"] = rng.uniform(*SPEED_RANGE, len(people))
        people["heading"], people["gait_phase"] = rng.uniform(-math.pi, math.pi, (2, len(people)))
        standing_count = int(_STANDING_FRACTION * len(people) + rng.random())
        for index, person in enumerate(people):
            draw = rng.random()
            samplers = (
                [self._sample_standing] if index < standing_count
                else [self._sample_crossing] if draw < _CROSSING_PROBABILITY
                else [self._sample_same_direction] if draw > 1 - _SAME_DIRECTION_PROBABILITY
                else []
            )  # fmt: skip
            for sample in [*samplers, self._sample_oncoming]:
                if any(sample(person) for _ in range(_ATTEMPT_COUNT)):
                    break
        walkers = np.flatnonzero(~np.isin(people["state"], (social_force.STANDING, social_force.DEPARTED)))
        people["avoids_robot"][rng.permutation(walkers)[: (len(walkers) + rng.integers(2)) // 2]] = True
        return people

    def _sample_standing(self, person: np.void) -> bool:
        index = self._sample_route_index()
        point, normal = self._walkway.points[index], self._walkway.normals[index]
        left_m, right_m = self._measure_sides(point, normal, _MAX_STANDING_OFFSET_M)
        position = point + self._rng.uniform(-right_m, left_m) * normal
        if (
            math.dist(position, self._world.goal) < self._world.goal_tolerance_m + 1.5
            or not self._is_position_free(position, _MIN_STANDING_SEPARATION_M)
            or not any(self._has_gap(position, side * normal) for side in (1, -1))
        ):
            return False
        (person["x"], person["y"]), person["state"] = position, social_force.STANDING
        return True

    def _has_gap(self, position: Array, direction: Array) -> bool:
        """Return whether a disc as wide as the gap can roll around a person, on the side `direction`."""
        radius_m = PERSON_RADIUS_M + self._gap_m / 2
        angles = math.atan2(direction[1], direction[0]) + np.radians(np.linspace(-75, 75, 11))
        centres = position + radius_m * np.column_stack([np.cos(angles), np.sin(angles)])
        # `compute_wall_distance` saturates, so a wide gap is covered by discs that are offset from its centre.
        spread = max(self._gap_m - _MIN_GAP_M, 0) / 2 / radius_m
        return all(
            compute_wall_distance(self._walls, *(centre + offset * (centre - position))) >= _MIN_GAP_M / 2
            for centre in centres
            for offset in {-spread, 0, spread}
        )

    def _sample_crossing(self, person: np.void) -> bool:
        """Wait beside the route, cross it as the robot arrives, and then walk toward the start."""
        rng, index, side = self._rng, self._sample_route_index(), self._rng.choice([1, -1])
        point, normal = self._walkway.points[index], side * self._walkway.normals[index]
        approach_m, exit_m = self._measure_sides(point, normal, rng.uniform(*_CROSSING_APPROACH_RANGE_M))
        position = point + approach_m * normal
        route_distance_m = np.hypot(*(self._walkway.points - position).T).min()
        if (
            route_distance_m < _CROSSING_APPROACH_RANGE_M[0]
            or exit_m < _CROSSING_EXIT_RANGE_M[0]
            or not self._is_position_free(position)
        ):
            return False
        lead_s = approach_m / person["preferred_speed"] + social_force.RELAXATION_S
        lead_s += rng.uniform(-_CROSSING_JITTER_S, _CROSSING_JITTER_S)
        person["trigger_index"] = index - round(self._robot_speed * lead_s / SPACING_M)
        (person["x"], person["y"]), person["heading"] = position, math.atan2(-normal[1], -normal[0])
        person["target_x"], person["target_y"] = point - min(exit_m, _CROSSING_EXIT_RANGE_M[1]) * normal
        person["walkway_index"], person["direction"] = index, -1
        person["lane"], person["state"] = float(side < 0), social_force.WAITING
        return True

    def _sample_same_direction(self, person: np.void) -> bool:
        """Start a short way ahead, so that the robot catches up with a slow walker."""
        lead_m = self._rng.uniform(MIN_ROBOT_DISTANCE_M, _MAX_SAME_DIRECTION_LEAD_M)
        index = self._walkway.start_index + round(lead_m / SPACING_M)
        return index < self._walkway.goal_index and self._sample_lane(person, index, 1, 0)

    def _sample_oncoming(self, person: np.void) -> bool:
        """Meet the robot at a random point. One who would start past the walkway's end enters there later."""
        start_index, last_index = self._walkway.start_index, len(self._walkway.points) - 1
        meeting_index, speed_ratio = self._sample_route_index(), person["preferred_speed"] / self._robot_speed
        index = meeting_index + round(speed_ratio * (meeting_index - start_index))
        if index <= last_index:
            return self._sample_lane(person, index, -1, 0)
        trigger_index = min(
            meeting_index - round((last_index - meeting_index) / speed_ratio),
            last_index - round(self._rng.uniform(1.25, 2) * MIN_ROBOT_DISTANCE_M / SPACING_M),
        )
        return self._sample_lane(person, last_index, -1, max(trigger_index, 1))

    def _sample_lane(self, person: np.void, index: int, direction: int, trigger_index: int) -> bool:
        lane, is_pending = self._rng.random(), trigger_index > 0
        position = np.array(compute_lane_point(self._walkway, index, lane))
        if not self._is_position_free(position, 0.0 if is_pending else MIN_SEPARATION_M):
            return False
        normal_x, normal_y = direction * self._walkway.normals[index]
        person["x"], person["y"], person["heading"] = *position, math.atan2(-normal_x, normal_y)
        person["vx"], person["vy"] = person["preferred_speed"] * np.array([normal_y, -normal_x])
        person["walkway_index"], person["direction"], person["lane"] = index, direction, lane
        person["trigger_index"] = trigger_index
        person["state"] = social_force.PENDING if is_pending else social_force.WALKING
        return True

    def _sample_route_index(self) -> int:
        return int(self._rng.integers(self._walkway.start_index, self._walkway.goal_index + 1))

    def _measure_sides(self, point: Array, normal: Array, max_length_m: float) -> list[float]:
        return [measure_free_length(self._walls, point, side * normal, max_length_m) for side in (1, -1)]

    def _is_position_free(self, position: Array, separation_m: float = MIN_SEPARATION_M) -> bool:
        others = self._people[self._people["state"] > social_force.DEPARTED]
        return bool(
            # The margin covers the random offset of the robot's start.
            math.dist(position, self._world.start[:2]) >= MIN_ROBOT_DISTANCE_M + 0.1
            and compute_wall_distance(self._walls, *position) >= PERSON_RADIUS_M
            and (np.hypot(others["x"] - position[0], others["y"] - position[1]) >= separation_m).all()
        )
