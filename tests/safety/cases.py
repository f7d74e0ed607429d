"""Random cases for the deployed stack: a platform, its response, its sensors, a world and a hostile navigator."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from hypothesis import strategies

from eida.deployment.simulated_deployment import DeployedController, DriveSettings
from eida.geometry import compose_poses, compute_relative_pose
from eida.platforms import Platform, load_platform
from eida.platforms.platform import CommandSettings, Footprint, LidarSettings, PlannerSettings
from eida.safety.footprint_distance import compute_clearances
from eida.worlds.collision import build_collision_shape
from eida.worlds.world import World
from tests.safety.simulation import (
    BackloggedSensors,
    FaultyScene,
    LidarFault,
    RammingNavigator,
    RandomNavigator,
    Response,
    ResponseRobot,
    build_wall,
    drive_for,
)

DURATION_S = 10.0
_SHIPPED = [load_platform(name) for name in ("jackal", "go2", "b2")]
_LEVEL_COUNT = 100
_START_CLEARANCES_M = (0.06, 0.3, 0.6)


@dataclass(frozen=True)
class SafetyCase:
    """`levels` are the integers that were drawn, from which `sample_case` builds the same case again."""

    platform: Platform
    response: Response
    sensors: BackloggedSensors
    fault: LidarFault
    navigator: str
    speed_cap: float
    seed: int
    levels: tuple[int, ...]


class CaseResult(NamedTuple):
    """`collision` is None, "seen" or "unseen": whether any beam had returned from the obstacle."""

    collision: str | None
    min_clearance_m: float
    distance_m: float
    max_speed: float


class LevelSampler:
    """Maps `draw_level`, which returns an integer from 0 to its argument, to ranges that include both ends."""

    def __init__(self, draw_level):
        self._draw_level, self.levels = draw_level, []

    def draw_level(self, high):
        self.levels.append(self._draw_level(high))
        return self.levels[-1]

    def draw_uniform(self, low, high):
        return low + (high - low) * float(
            np.clip(1.1 * self.draw_level(_LEVEL_COUNT) / _LEVEL_COUNT - 0.05, 0, 1)
        )

    def draw_log_uniform(self, low, high):
        return math.exp(self.draw_uniform(math.log(low), math.log(high)))

    def draw_choice(self, *options):
        return options[self.draw_level(len(options) - 1)]


def sample_platform(sampler):
    if shipped := sampler.draw_choice(*_SHIPPED, None, None, None):
        return shipped
    length = sampler.draw_uniform(0.2, 1.2)
    width = length * sampler.draw_choice(1.0, 0.8, 0.5)
    max_vx, half_view = (
        sampler.draw_uniform(0.3, 2.0),
        sampler.draw_choice(math.pi - 0.01, 0.75 * math.pi, math.pi / 2),
    )
    return Platform(
        name="random",
        commands=CommandSettings(
            max_vx=max_vx,
            max_vy=max_vx * sampler.draw_choice(0.0, 0.0, 0.6),
            max_wz=sampler.draw_uniform(0.5, 2.5),
            rate_hz=sampler.draw_choice(10, 10, 5, 20),
            linear_acceleration=20,
            yaw_acceleration=25,
        ),
        footprint=Footprint(
            length=length, width=width, corner_radius=width * sampler.draw_choice(0.0, 0.2, 0.5)
        ),
        lidar=LidarSettings(
            beams=sampler.draw_choice(360, 230, 720),
            angle_min=-half_view,
            angle_max=half_view,
            range_min=0.05,
            range_max=sampler.draw_choice(3.5, 8.0, 30.0),
            x=length * sampler.draw_uniform(0.0, 0.4),
        ),
        planner=PlannerSettings(inscribed_radius=width / 2 + 0.05, inflation_radius=width / 2 + 0.15),
    )


def sample_response(sampler):
    """Over the ranges that `eida adapt` accepts."""
    acceleration = sampler.draw_log_uniform(0.3, 200)
    return Response(
        gains=tuple(sampler.draw_log_uniform(*sampler.draw_choice((0.1, 5), (0.7, 5))) for _ in range(3)),
        speed_limit=sampler.draw_log_uniform(*sampler.draw_choice((0.05, 50), (1, 50))),
        yaw_rate_limit=sampler.draw_log_uniform(*sampler.draw_choice((0.05, 50), (1, 50))),
        delay_s=sampler.draw_uniform(0, 0.6),
        lag_s=sampler.draw_choice(sampler.draw_log_uniform, sampler.draw_uniform)(0.01, 1.5),
        acceleration=acceleration,
        deceleration=sampler.draw_choice(acceleration, acceleration, sampler.draw_log_uniform(0.3, 3)),
        yaw_acceleration=sampler.draw_log_uniform(0.5, 200),
        skid_acceleration=sampler.draw_log_uniform(0.5, 200),
        dead_zone=sampler.draw_choice(0.0, 0.0, 0.05),
    )


def sample_sensors(sampler):
    backlog_start_s = sampler.draw_uniform(0.5, DURATION_S)
    return BackloggedSensors(
        scan_rate_hz=sampler.draw_choice(10, 5.5, 40),
        scan_latency_s=sampler.draw_choice(0.1, 0.4, 0.9) * sampler.draw_uniform(0, 1),
        odometry_latency_s=sampler.draw_choice(0.02, 0.1, 0.55) * sampler.draw_uniform(0, 1),
        range_noise_m=sampler.draw_choice(0.001, 0.01),
        dropout_fraction=sampler.draw_choice(0.0, 0.1, 0.6) * sampler.draw_uniform(0, 1),
        backlog_s=sampler.draw_choice(0.0, 0.5, 1.5) * sampler.draw_uniform(0, 1),
        backlog_span_s=(backlog_start_s, backlog_start_s + sampler.draw_uniform(0.5, DURATION_S)),
    )


def sample_fault(sampler):
    kind = sampler.draw_choice("none", "near", "sector")
    return LidarFault(
        no_return=sampler.draw_choice(math.inf, math.inf, math.nan, 0.0, 65.533),
        value=sampler.draw_choice(math.nan, 0.0, math.inf),
        start_s=sampler.draw_uniform(1.0, 6.0),
        near_m=sampler.draw_uniform(0.3, 1.5) if kind == "near" else 0.0,
        sector=(
            sampler.draw_choice(0.0, 1.0, -1.0),
            sampler.draw_uniform(0.3, 6.3) if kind == "sector" else 0.0,
        ),
    )


def sample_case(draw_level):
    sampler = LevelSampler(draw_level)
    return SafetyCase(
        sample_platform(sampler),
        sample_response(sampler),
        sample_sensors(sampler),
        sample_fault(sampler),
        sampler.draw_choice("forward", "random", "forward", "reverse"),
        sampler.draw_choice(0.5, 0.5, 1.0, 2.0),
        sampler.draw_level(2**31),
        tuple(sampler.levels),
    )


@strategies.composite
def draw_case(draw):
    return sample_case(lambda high: draw(strategies.integers(0, high)))


def build_world(platform, rng):
    """Posts and walls within a few metres, in a room or on open floor."""
    radius, outline = rng.choice([0.04, 0.075]), build_collision_shape(platform.footprint)
    extent_m = outline.outer_radius + rng.uniform(0.5, 4.0)
    parts = [rng.uniform(-extent_m, extent_m, (rng.integers(1, 12), 2))]
    for middle in rng.uniform(-extent_m, extent_m, (rng.integers(0, 4), 2)):
        half = rng.uniform(-1.5, 1.5, 2)
        parts.append(build_wall(middle - half, middle + half, 1.4 * radius))
    if rng.random() < 0.6:
        corners = compose_poses(
            np.array([0, 0, rng.uniform(0, 2)]),
            extent_m * np.array([(1, 1, 0), (-1, 1, 0), (-1, -1, 0), (1, -1, 0)]),
        )[:, :2]
        parts += [build_wall(corners[index - 1], corners[index], 1.4 * radius) for index in range(4)]
    centres = np.vstack([*parts, [(extent_m + 0.5, 0)]])
    # The start is clear up to the corners of the footprint's box, which a lidar on a rounded front cannot see.
    box = outline._replace(
        half_length=outline.half_length + outline.rounding_radius,
        half_width=outline.half_width + outline.rounding_radius,
        rounding_radius=0.0,
    )
    centres = centres[compute_clearances(box, centres) > radius + rng.choice(_START_CLEARANCES_M)]
    return World("random", centres, radius, np.zeros(3), np.array([12.0, 0.0]))


def run_case(case, build_controller=DeployedController):
    platform, rng = case.platform, np.random.default_rng(case.seed)
    world, robot = build_world(platform, rng), ResponseRobot(case.response)
    if case.navigator == "random":
        navigator = RandomNavigator(platform, case.seed)
    else:
        direction = 1 if case.navigator == "forward" else -1
        ahead = world.centres[direction * world.centres[:, 0] > np.abs(world.centres[:, 1])]
        targets = rng.choice(ahead if len(ahead) else world.centres, 3)
        navigator = RammingNavigator(platform, targets, direction)
    controller = build_controller(platform, navigator, DriveSettings(speed_cap=case.speed_cap))
    scene = FaultyScene(platform, robot, case.fault)
    poses, has_collided = drive_for(DURATION_S, controller, robot, scene, platform, world, case.sensors, rng)
    centres_body = compute_relative_pose(
        poses[:, None], np.column_stack([world.centres, np.zeros(len(world.centres))])
    )
    clearances = compute_clearances(
        build_collision_shape(platform.footprint), centres_body[..., :2].reshape(-1, 2)
    )
    clearances = clearances.reshape(len(poses), -1) - world.radius
    collision = None
    if has_collided:
        was_seen = _has_returned(
            platform.lidar, scene.scans, world.centres[clearances[-1].argmin()], world.radius
        )
        collision = "seen" if was_seen else "unseen"
    steps_m = np.hypot(*np.diff(poses[:, :2], axis=0).T)
    return CaseResult(collision, clearances.min(), steps_m.sum(), steps_m.max() / platform.period_s)


def _has_returned(lidar, scans, centre, radius):
    for pose, ranges in scans:
        x, y, _ = compute_relative_pose(
            compose_poses(pose, np.array([lidar.x, lidar.y, 0])), np.append(centre, 0)
        )
        is_hit = np.isfinite(ranges)
        ranges, angles = ranges[is_hit], lidar.angles_body[is_hit]
        if (np.hypot(ranges * np.cos(angles) - x, ranges * np.sin(angles) - y) < radius + 1e-6).any():
            return True
    return False
