"""The moving obstacles of a training episode: discs that wander, and people who follow, cross or stand by its path."""

import math
from typing import Any, NamedTuple

from eida.compute.kernels import portable, wrap_scalar_angle
from eida.geometry import Array
from eida.simulation.random_numbers import sample_event, sample_noise, sample_uniform
from eida.tracking.tracks import PERSON_RADIUS_M, RADIUS, VX, VY, X, Y
from eida.worlds.collision import CollisionShape, compute_disc_clearance
from eida.worlds.grid import OccupancyGrid, cast_ray, get_cell_distance

MAX_DISC_COUNT = 28
ROUTE_POINT_COUNT, ROUTE_SPACING_M = 60, 0.2
# A disc's columns after those of a track. A radius of 0 marks an absent disc. A direction is along the route, or 0.
HEADING, SPEED, TURN_RATE, DIRECTION, ROUTE_INDEX, LANE, YIELDS, WAITED_S, WANDERS, DISC_COLUMN_COUNT = range(
    5, 15
)
_HALL_DENSITIES, _HALL_SPEEDS, _HALL_RADII = (0.02, 0.09), (0.4, 2.0), (0.2, 0.6)
_MAX_WALKER_COUNT, _MAX_CROSSER_COUNT, _WALKING_SPEEDS = 3, 2, (0.5, 1.6)
_STANDING_PROBABILITY, _ONCOMING_PROBABILITY, _YIELDING_PROBABILITY = 0.25, 0.75, 0.5
_TURN_RATE_STD, _TURN_CHANGES_PER_S, _MAX_STEERING_RATE = 0.3, 0.4, 2.5
_MAX_HEADING_ATTEMPT_COUNT, _MAX_WAITING_S = 16, 2.0
# A disc starts at least this distance, plus this time at its speed, from the robot.
_START_DISTANCE_M, _START_TIME_S = 1.0, 2.0
_WAYPOINT_DISTANCE_M, _YIELDING_CLEARANCE_M, _PASSING_MARGIN_M = 0.9, 0.2, 0.25


class Crowd(NamedTuple):
    """One robot's moving obstacles, in the world frame.

    Attributes:
        discs: (MAX_DISC_COUNT, DISC_COLUMN_COUNT).
        route: The robot's path at the episode's start, (ROUTE_POINT_COUNT, 2). Its last point is repeated to fill it.
        generator: The state of `eida.simulation.random_numbers`.
    """

    discs: Any
    route: Any
    generator: Any


@portable
def populate_hall(crowd: Crowd, grid: OccupancyGrid, pose: Array) -> None:
    """Add discs of any size that ignore the robot and each other."""
    generator, (rows, columns) = crowd.generator, grid.distances.shape
    count = int(rows * columns * grid.cell_m**2 * sample_uniform(generator, *_HALL_DENSITIES))
    mean_speed, mean_radius = (
        sample_uniform(generator, *_HALL_SPEEDS),
        sample_uniform(generator, *_HALL_RADII),
    )
    for index in range(min(count, len(crowd.discs))):
        speed = mean_speed * sample_uniform(generator, 0.7, 1.2)
        _add_wanderer(crowd, index, grid, pose, speed, mean_radius * sample_uniform(generator, 0.9, 1.1))


@portable
def populate_building(
    crowd: Crowd, route_count: int, grid: OccupancyGrid, shape: CollisionShape, pose: Array
) -> None:
    """Add people who walk along, stand beside or cross the first `route_count` points of the route."""
    generator = crowd.generator
    if route_count < 3:
        return
    for index in range(int(sample_uniform(generator, 0.8, _MAX_WALKER_COUNT + 1.0))):
        _add_walker(crowd, index, route_count, grid, shape, pose)
    for index in range(int(sample_uniform(generator, 0.0, _MAX_CROSSER_COUNT + 1.0))):
        _add_crosser(crowd, _MAX_WALKER_COUNT + index, route_count, grid, pose)
    for index in range(_MAX_WALKER_COUNT + _MAX_CROSSER_COUNT):
        crowd.discs[index, YIELDS] = sample_event(generator, _YIELDING_PROBABILITY)


@portable
def _add_crosser(crowd: Crowd, index: int, route_count: int, grid: OccupancyGrid, pose: Array) -> None:
    """Aim a person at a point of the route, to arrive at about the time at which a robot at 1 m/s would."""
    disc, generator = crowd.discs[index], crowd.generator
    point = int(sample_uniform(generator, 0.15, 0.6) * route_count)
    disc[HEADING], disc[SPEED] = (
        sample_uniform(generator, -math.pi, math.pi),
        sample_uniform(generator, *_WALKING_SPEEDS),
    )
    x, y, cos, sin = (
        crowd.route[point, 0],
        crowd.route[point, 1],
        math.cos(disc[HEADING]),
        math.sin(disc[HEADING]),
    )
    distance_m = disc[SPEED] * point * ROUTE_SPACING_M * sample_uniform(generator, 0.7, 1.3)
    if cast_ray(grid, x, y, -cos, -sin, distance_m) == math.inf:
        disc[X], disc[Y] = x - distance_m * cos, y - distance_m * sin
        _activate_disc(disc, grid, pose, PERSON_RADIUS_M)


@portable
def _add_wanderer(
    crowd: Crowd, index: int, grid: OccupancyGrid, pose: Array, speed: float, radius: float
) -> None:
    disc, generator, (rows, columns) = crowd.discs[index], crowd.generator, grid.distances.shape
    disc[X] = grid.origin_x + sample_uniform(generator, 0.0, columns * grid.cell_m)
    disc[Y] = grid.origin_y + sample_uniform(generator, 0.0, rows * grid.cell_m)
    disc[HEADING], disc[SPEED] = sample_uniform(generator, -math.pi, math.pi), speed
    disc[WANDERS] = 1
    _activate_disc(disc, grid, pose, radius)


@portable
def _add_walker(
    crowd: Crowd, index: int, route_count: int, grid: OccupancyGrid, shape: CollisionShape, pose: Array
) -> None:
    disc, generator = crowd.discs[index], crowd.generator
    point = int(sample_uniform(generator, 0.4, 1.0) * (route_count - 1))
    disc[ROUTE_INDEX], disc[LANE] = point, sample_noise(generator, 0.5)
    disc[X], disc[Y], heading, gap_m = _locate_lane(crowd.route, point, disc[LANE], grid)
    if sample_event(generator, _STANDING_PROBABILITY):
        is_at_goal = (route_count - point) * ROUTE_SPACING_M < _START_DISTANCE_M
        if is_at_goal or gap_m < 2 * (shape.half_width + shape.rounding_radius) + _PASSING_MARGIN_M:
            return
    else:
        disc[DIRECTION] = -1 if sample_event(generator, _ONCOMING_PROBABILITY) else 1
        disc[HEADING] = heading if disc[DIRECTION] > 0 else heading + math.pi
        disc[SPEED] = sample_uniform(generator, *_WALKING_SPEEDS)
    _activate_disc(disc, grid, pose, PERSON_RADIUS_M)


@portable
def _activate_disc(disc: Array, grid: OccupancyGrid, pose: Array, radius: float) -> None:
    """Give the disc its radius, unless it is in a wall or leaves the robot no time to react."""
    min_distance_m = _START_DISTANCE_M + radius + _START_TIME_S * disc[SPEED]
    if math.hypot(disc[X] - pose[0], disc[Y] - pose[1]) > min_distance_m and _is_free(
        grid, disc[X], disc[Y], radius
    ):
        disc[RADIUS] = radius
        disc[VX], disc[VY] = disc[SPEED] * math.cos(disc[HEADING]), disc[SPEED] * math.sin(disc[HEADING])


@portable
def _is_free(grid: OccupancyGrid, x: float, y: float, radius: float) -> bool:
    # The chessboard distance understates a diagonal one.
    return get_cell_distance(grid, x, y) * grid.cell_m > 0.7 * radius


@portable
def _locate_lane(
    route: Array, point: int, lane_m: float, grid: OccupancyGrid
) -> tuple[float, float, float, float]:
    """Return a person's position `lane_m` left of a route point, the route's heading, and the wider gap beside them."""
    x, y, previous = route[point, 0], route[point, 1], max(point - 1, 0)
    heading = math.atan2(
        route[previous + 1, 1] - route[previous, 1], route[previous + 1, 0] - route[previous, 0]
    )
    normal_x, normal_y = -math.sin(heading), math.cos(heading)
    left_m = min(cast_ray(grid, x, y, normal_x, normal_y, 3.0), 3.0) - PERSON_RADIUS_M
    right_m = min(cast_ray(grid, x, y, -normal_x, -normal_y, 3.0), 3.0) - PERSON_RADIUS_M
    lane_m = min(max(lane_m, 0.1 - right_m), left_m - 0.1)
    return x + lane_m * normal_x, y + lane_m * normal_y, heading, max(left_m - lane_m, right_m + lane_m)


@portable
def advance_crowd(
    crowd: Crowd, grid: OccupancyGrid, shape: CollisionShape, pose: Array, period_s: float
) -> None:
    """Move every disc by one period. One that yields stops before the robot at `pose`, and later turns back."""
    for index in range(len(crowd.discs)):
        disc = crowd.discs[index]
        if disc[RADIUS] == 0 or disc[SPEED] == 0:
            continue
        if disc[DIRECTION]:
            _steer_along_route(disc, crowd.route, grid, period_s)
        elif disc[WANDERS]:
            _steer_randomly(disc, crowd.generator, grid, period_s)
        elif not _is_free(grid, disc[X], disc[Y], disc[RADIUS]):
            disc[RADIUS] = 0  # The person leaves, as if through a door.
        vx, vy = disc[SPEED] * math.cos(disc[HEADING]), disc[SPEED] * math.sin(disc[HEADING])
        x, y = disc[X] + vx * period_s, disc[Y] + vy * period_s
        is_yielding = (
            disc[YIELDS] > 0
            and vx * (pose[0] - x) + vy * (pose[1] - y) > 0
            and compute_disc_clearance(shape, pose, x, y, disc[RADIUS]) < _YIELDING_CLEARANCE_M
        )
        if is_yielding:
            disc[VX] = disc[VY] = 0.0
            disc[WAITED_S] += period_s
            if disc[WAITED_S] > _MAX_WAITING_S:
                disc[HEADING], disc[DIRECTION], disc[WAITED_S] = (
                    disc[HEADING] + math.pi,
                    -disc[DIRECTION],
                    0.0,
                )
        else:
            disc[X], disc[Y], disc[VX], disc[VY] = x, y, vx, vy


@portable
def _steer_along_route(disc: Array, route: Array, grid: OccupancyGrid, period_s: float) -> None:
    point = int(disc[ROUTE_INDEX])
    x, y, _, _ = _locate_lane(route, point, disc[LANE], grid)
    if math.hypot(x - disc[X], y - disc[Y]) > _WAYPOINT_DISTANCE_M:
        error = wrap_scalar_angle(math.atan2(y - disc[Y], x - disc[X]) - disc[HEADING])
        disc[HEADING] += min(max(error / 2, -_MAX_STEERING_RATE * period_s), _MAX_STEERING_RATE * period_s)
        return
    point += int(disc[DIRECTION])
    disc[ROUTE_INDEX] = point
    if not 0 <= point < len(route) - 1 or route[point, 0] == route[point + 1, 0]:
        disc[DIRECTION] = 0


@portable
def _steer_randomly(disc: Array, generator: Array, grid: OccupancyGrid, period_s: float) -> None:
    if sample_event(generator, _TURN_CHANGES_PER_S * period_s):
        disc[TURN_RATE] = sample_noise(generator, _TURN_RATE_STD) if sample_event(generator, 0.6) else 0.0
    disc[HEADING] += disc[TURN_RATE] * period_s
    reach_m = 0.5 * disc[SPEED]
    for _ in range(_MAX_HEADING_ATTEMPT_COUNT):
        x, y = disc[X] + reach_m * math.cos(disc[HEADING]), disc[Y] + reach_m * math.sin(disc[HEADING])
        if _is_free(grid, x, y, disc[RADIUS]):
            return
        disc[HEADING] = sample_uniform(generator, -math.pi, math.pi)


@portable
def compute_crowd_clearance(
    discs: Array, shape: CollisionShape, pose: Array, velocity_x: float, velocity_y: float, period_s: float
) -> float:
    """Return the least clearance to a disc, now and half a period ago, given the robot's world-frame velocity."""
    nearest = math.inf
    for index in range(len(discs)):
        disc = discs[index]
        if disc[RADIUS] > 0 and abs(disc[X] - pose[0]) + abs(disc[Y] - pose[1]) < 3 + 2 * shape.outer_radius:
            for age_s in (0.0, period_s / 2):
                x, y = disc[X] - age_s * (disc[VX] - velocity_x), disc[Y] - age_s * (disc[VY] - velocity_y)
                nearest = min(nearest, compute_disc_clearance(shape, pose, x, y, disc[RADIUS]))
    return nearest
