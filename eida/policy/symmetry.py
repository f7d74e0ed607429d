"""The left-right reflection of a transition, which is another valid transition for a symmetric robot."""

import copy
import math

import numpy as np
import torch

from eida.dynamics.dynamics import Dynamics, Past
from eida.geometry import Array
from eida.navigation.observation import ObservationSettings
from eida.navigation.track_features import VELOCITY_PROBES
from eida.platforms import Platform

_TWIST_SIGNS = np.array([1.0, -1.0, -1.0], np.float32)
_ROLLOUT_COUNT, _ROLLOUT_S = 64, 2.0
_MAX_ASYMMETRY = 0.05


def is_symmetric(platform: Platform, dynamics: Dynamics) -> bool:
    """Return whether the lidar is symmetric about the x axis, and reflected commands give reflected motion."""
    lidar = platform.lidar
    center_angle = lidar.yaw + (lidar.angle_min + lidar.angle_max) / 2
    if abs(lidar.y) > 0.01 or abs(math.remainder(center_angle, math.pi)) > 0.01:
        return False
    dynamics, device = copy.copy(dynamics), dynamics.state.device
    commands = np.random.default_rng(0).uniform(-0.5, 0.5, (_ROLLOUT_COUNT, 3)) * platform.velocity_limits
    pairs = torch.tensor(np.vstack([commands, commands * _TWIST_SIGNS]), dtype=torch.float32, device=device)
    dynamics.reset(Past.at_rest(len(pairs), device))
    increments = [
        dynamics.step(pairs).increment.cpu().numpy() for _ in range(round(_ROLLOUT_S / platform.period_s))
    ]
    travel, reflected_travel = np.split(np.sum(increments, axis=0), 2)
    return bool(
        np.linalg.norm(travel - reflected_travel * _TWIST_SIGNS) < _MAX_ASYMMETRY * np.linalg.norm(travel)
    )


def build_reflection(settings: ObservationSettings, platform: Platform) -> tuple[Array, Array]:
    """Return `columns` and `signs`, such that `signs * row[columns]` reflects an observation and its action."""
    axis_signs, probes = (
        _TWIST_SIGNS[platform.axes],
        VELOCITY_PROBES.tolist() if settings.velocity_probes else [],
    )
    ring = -np.arange(settings.track_sectors) % max(settings.track_sectors, 1)
    circle_count = max(settings.trail_probes - 1, 0)
    # Each part's columns in reflected order, in the order of `eida.navigation.observation`.
    parts = [
        np.arange(settings.sectors)[::-1],
        np.arange(settings.blind_sectors)[::-1],
        *(ring for _ in settings.track_horizons_s),
        np.array([probes.index([speed, -direction]) for speed, direction in probes], int),
        np.arange(settings.speed_limit + settings.guidance_size + settings.trail_probes - circle_count),
        -np.arange(circle_count) % max(circle_count, 1),
        np.arange((settings.velocities + settings.commands + 1) * len(axis_signs)),
    ]
    starts = np.cumsum([0, *map(len, parts)])
    columns = np.concatenate([start + part for start, part in zip(starts, parts, strict=False)])
    signs, targets_start = np.ones(len(columns), np.float32), settings.range_count + settings.speed_limit
    signs[targets_start + 1 : targets_start + 2 * len(settings.lookaheads) : 2] = -1
    signs[starts[-2] :] = np.resize(axis_signs, len(parts[-1]))
    return columns, signs
