"""A navigation task: obstacles, a start and a goal."""

from dataclasses import dataclass

import numpy as np

from eida.geometry import Array
from eida.worlds.grid import NO_GRID, OccupancyGrid
from eida.worlds.moving_obstacles import ObstacleTracks

# The BARN challenge's rules.
GOAL_RADIUS_M = 1.0
TIME_LIMIT_S = 100.0


@dataclass(frozen=True)
class World:
    """Obstacles are upright cylinders, as in BARN, or the cells of a map. Metres and radians, in the world frame.

    Attributes:
        name: A BARN world's number, or a generated world's family and number.
        centres: The cylinders' centres, (count, 2). They are sorted by y, so that kernels can skip distant ones.
        radius: The radius of every cylinder.
        start: The start pose, `(x, y, yaw)`.
        goal: The goal position, `(x, y)`.
        reference_length_m: The length of BARN's reference path, which scores are measured against.
        grid: The walls and furniture of a map or a generated building.
        prior_map: The map that the navigator is given. It may lack obstacles of `grid`.
        route: The shortest path through `grid` that keeps clear of walls, (point_count, 2).
        obstacle_tracks: Discs that follow sampled trajectories, and ignore the robot and the walls.
        people_count: The number of simulated pedestrians along `route`, or else along the line to the goal.
        goal_tolerance_m: A trial succeeds when the robot's true position is this near to the goal.
        time_limit_s: A trial's timeout.
    """

    name: str
    centres: Array
    radius: float
    start: Array
    goal: Array
    reference_length_m: float | None = None
    grid: OccupancyGrid = NO_GRID
    prior_map: OccupancyGrid | None = None
    route: Array | None = None
    obstacle_tracks: ObstacleTracks | None = None
    people_count: int = 0
    goal_tolerance_m: float = GOAL_RADIUS_M
    time_limit_s: float = TIME_LIMIT_S

    @property
    def has_grid(self) -> bool:
        """Whether this is a map or a generated building."""
        return bool(self.grid.distances.size)

    @property
    def has_moving_obstacles(self) -> bool:
        """Whether it has pedestrians or obstacle tracks."""
        return bool(self.people_count or (self.obstacle_tracks and self.obstacle_tracks.obstacle_count))

    def __post_init__(self) -> None:
        centres = np.asarray(self.centres, dtype=float).reshape(-1, 2)
        object.__setattr__(self, "centres", centres[np.argsort(centres[:, 1], kind="stable")])
        object.__setattr__(self, "start", np.asarray(self.start, dtype=float))
        object.__setattr__(self, "goal", np.asarray(self.goal, dtype=float))
