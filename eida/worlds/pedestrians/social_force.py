"""A social-force model (Helbing and Molnár, 1995), with a lateral force that anticipates the closest approach."""

import math
from typing import Any

import numpy as np

from eida.compute.kernels import kernel
from eida.geometry import Array
from eida.worlds.collision import MAX_CLEARANCE_M, CollisionShape, compute_disc_clearance
from eida.worlds.disc_contact import compute_footprint_normal
from eida.worlds.moving_obstacles import PERSON_RADIUS_M
from eida.worlds.pedestrians.walkway import (
    SPACING_M,
    Walkway,
    Walls,
    compute_lane_point,
    compute_wall_distance,
    compute_wall_normal,
)

STEP_S = 0.05
RELAXATION_S = 0.5
# The states up to DEPARTED are absent, and those from CROSSING on move.
PENDING, DEPARTED, STANDING, WAITING, CROSSING, WALKING = range(6)
PEDESTRIAN_DTYPE = np.dtype(
    [
        *((name, float) for name in ("x", "y", "vx", "vy", "heading", "gait_phase", "preferred_speed")),
        ("lane", float),
        ("target_x", float),  # The end of a crossing.
        ("target_y", float),
        ("stalled_s", float),  # The time since `walkway_index` last changed.
        ("walkway_index", np.int64),
        ("direction", np.int64),  # 1 toward the goal, -1 toward the start.
        ("trigger_index", np.int64),  # PENDING and WAITING end when the robot reaches this walkway index.
        ("state", np.int64),
        ("avoids_robot", bool),
    ],
    align=True,
)

# Accelerations at contact in m/s², and the distances over which they decay by a factor of e.
_REPULSION, _REPULSION_DECAY_M = 2.5, 0.12
_SIDESTEP, _SIDESTEP_DECAY_M, _SIDESTEP_DECAY_S = 4.0, 0.12, 1.5
_WALL_REPULSION, _WALL_DECAY_M = 2.0, 0.06
_INTERACTION_RANGE_M = 5.0
_MAX_SPEED_RATIO = 1.1
_MAX_STALL_S = 4.0
_ROBOT_STOP_DISTANCE_M = 0.1


@kernel
def step_pedestrians(
    people: Array,
    walkway: Walkway,
    walls: Walls,
    shape: CollisionShape,
    robot_pose: Array,
    robot_velocity: Array,
) -> None:
    """Advance `people`, of `PEDESTRIAN_DTYPE`, by `STEP_S`. The robot's pose and velocity are in the world frame."""
    for index in range(len(people)):
        person = people[index]
        if person.state < CROSSING:
            continue
        wall_distance_m = compute_wall_distance(walls, person.x, person.y)
        # A shorter lookahead near walls keeps the target in sight around corners.
        ex, ey = _update_direction(person, walkway, 2 * wall_distance_m)
        ax = (person.preferred_speed * ex - person.vx) / RELAXATION_S
        ay = (person.preferred_speed * ey - person.vy) / RELAXATION_S
        for other_index in range(len(people)):
            other = people[other_index]
            if other_index != index and other.state > DEPARTED:
                fx, fy = _compute_repulsion(
                    person, walls, other.x, other.y, other.vx, other.vy, PERSON_RADIUS_M
                )
                ax, ay = ax + fx, ay + fy
        if person.avoids_robot:
            x, y, vx, vy = robot_pose[0], robot_pose[1], robot_velocity[0], robot_velocity[1]
            fx, fy = _compute_repulsion(person, walls, x, y, vx, vy, shape.outer_radius)
            ax, ay = ax + fx, ay + fy
        nx = ny = 0.0
        if wall_distance_m < MAX_CLEARANCE_M - 0.01:
            nx, ny = compute_wall_normal(walls, person.x, person.y, wall_distance_m)
            force = _WALL_REPULSION * math.exp(min(PERSON_RADIUS_M - wall_distance_m, 0.0) / _WALL_DECAY_M)
            # Walls steer but do not brake, or a slow walker could not enter a narrow door.
            braking = min(nx * ex + ny * ey, 0.0)
            ax, ay = ax + force * (nx - braking * ex), ay + force * (ny - braking * ey)
        vx, vy = person.vx + STEP_S * ax, person.vy + STEP_S * ay
        scale = min(_MAX_SPEED_RATIO * person.preferred_speed / max(math.hypot(vx, vy), 1e-9), 1.0)
        max_wall_speed = (wall_distance_m - PERSON_RADIUS_M - 0.005) / STEP_S
        person.vx, person.vy = _limit_approach(scale * vx, scale * vy, nx, ny, max_wall_speed)
        if person.avoids_robot:
            _yield_to_robot(person, shape, robot_pose)
        _move_person(person, walls, wall_distance_m)


@kernel
def _update_direction(person: Any, walkway: Walkway, lookahead_m: float) -> tuple[float, float]:
    """Update the person's progress and state, and return the unit vector toward their target."""
    person.stalled_s += STEP_S
    x, y = person.target_x, person.target_y
    if person.state == CROSSING:
        if math.hypot(x - person.x, y - person.y) < 0.4 or person.stalled_s > 3 * _MAX_STALL_S:
            person.state, person.stalled_s = WALKING, 0.0
    else:
        last_index, first_index, nearest_m = len(walkway.points) - 1, person.walkway_index, np.inf
        for step in range(10):
            index = min(max(first_index + step * person.direction, 0), last_index)
            distance_m = math.hypot(walkway.points[index, 0] - person.x, walkway.points[index, 1] - person.y)
            if distance_m < nearest_m:
                person.walkway_index, nearest_m = index, distance_m
        if person.walkway_index != first_index:
            person.stalled_s = 0.0
        elif person.stalled_s > _MAX_STALL_S:
            person.direction, person.stalled_s = -person.direction, 0.0
        if not 0 <= person.walkway_index + 2 * person.direction <= last_index:
            person.state = DEPARTED
        index = person.walkway_index + person.direction * round(lookahead_m / SPACING_M)
        x, y = compute_lane_point(walkway, min(max(index, 0), last_index), person.lane)
    distance_m = max(math.hypot(x - person.x, y - person.y), 1e-9)
    return (x - person.x) / distance_m, (y - person.y) / distance_m


@kernel
def _compute_repulsion(
    person: Any, walls: Walls, x: float, y: float, vx: float, vy: float, radius: float
) -> tuple[float, float]:
    """Return the person's acceleration away from a disc at `x, y` with the velocity `vx, vy`."""
    dx, dy, dvx, dvy = person.x - x, person.y - y, person.vx - vx, person.vy - vy
    distance_m, speed = max(math.hypot(dx, dy), 1e-9), max(math.hypot(dvx, dvy), 1e-9)
    if distance_m > _INTERACTION_RANGE_M:
        return 0.0, 0.0
    contact_m = PERSON_RADIUS_M + radius
    force = _REPULSION * math.exp(min((contact_m - distance_m) / _REPULSION_DECAY_M, 1.0))
    fx, fy = force * dx / distance_m, force * dy / distance_m
    closest_s = -(dx * dvx + dy * dvy) / speed**2
    right_x, right_y = dvy / speed, -dvx / speed
    miss_m = dx * right_x + dy * right_y
    if not 0 < closest_s < 3 * _SIDESTEP_DECAY_S or abs(miss_m) > contact_m + 4 * _SIDESTEP_DECAY_M:
        return fx, fy
    side = 1.0 if miss_m > -0.02 else -1.0  # Head-on, both keep to the right.
    if abs(miss_m) < contact_m:
        x, y = x + vx * closest_s, y + vy * closest_s
        room_m = compute_wall_distance(walls, x + side * contact_m * right_x, y + side * contact_m * right_y)
        other_room_m = compute_wall_distance(
            walls, x - side * contact_m * right_x, y - side * contact_m * right_y
        )
        if room_m < PERSON_RADIUS_M <= other_room_m:
            side = -side
    decay = max(side * miss_m - contact_m, 0.0) / _SIDESTEP_DECAY_M + closest_s / _SIDESTEP_DECAY_S
    force = side * _SIDESTEP * math.exp(-decay)
    return fx + force * right_x, fy + force * right_y


@kernel
def _limit_approach(vx: float, vy: float, nx: float, ny: float, max_speed: float) -> tuple[float, float]:
    """Return the velocity with its component against the unit vector `nx, ny` limited to `max_speed`."""
    excess = max(-(vx * nx + vy * ny) - max(max_speed, 0.0), 0.0)
    return vx + excess * nx, vy + excess * ny


@kernel
def _yield_to_robot(person: Any, shape: CollisionShape, robot_pose: Array) -> None:
    clearance_m = compute_disc_clearance(shape, robot_pose, person.x, person.y, PERSON_RADIUS_M)
    nx, ny = compute_footprint_normal(shape, robot_pose, person.x, person.y)
    max_speed = (clearance_m - _ROBOT_STOP_DISTANCE_M) / RELAXATION_S
    person.vx, person.vy = _limit_approach(person.vx, person.vy, nx, ny, max_speed)


@kernel
def _move_person(person: Any, walls: Walls, wall_distance_m: float) -> None:
    """Integrate the velocity, unless the step would enter a wall."""
    x, y = person.x + STEP_S * person.vx, person.y + STEP_S * person.vy
    if compute_wall_distance(walls, x, y) < min(PERSON_RADIUS_M, wall_distance_m):
        person.vx = person.vy = 0.0
    else:
        person.x, person.y = x, y
