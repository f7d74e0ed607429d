"""A trained policy as a `Navigator`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from eida.geometry import Array
from eida.navigation.input_validation import ScanValidator, convert_to_arrays
from eida.navigation.observation import (
    ObservationBuilder,
    ObservationSettings,
    observe_tracks,
    reset_observation,
    write_guidance,
)
from eida.navigation.periodic_tracker import PeriodicTracker
from eida.navigation.planner import GlobalPlanner
from eida.navigation.track_features import add_tracks_to_scan
from eida.platforms import Platform
from eida.safety.speed_limit import limit_speed
from eida.tracking.tracks import NO_TRACKS
from eida.worlds.lidar import build_beam_table

_NO_PATH = np.empty((0, 2))


class LearnedNavigator:
    """A `Navigator` that runs a policy. It has no safety layer.

    Args:
        platform: The platform that the policy was trained for.
        settings: The policy's observation settings.
        compute_commands: Maps observations, (count, size), to body twists, (count, 3).
        guided: Whether the policy follows a global path.
        speed_cap: The limit on the commanded speed, in m/s.
        max_speed: The speed that the robot attains under that limit, in m/s.
        full_speed: The speed that it attains without a limit.
    """

    def __init__(
        self,
        platform: Platform,
        settings: ObservationSettings,
        compute_commands: Callable[[Array], Array],
        guided: bool,
        speed_cap: float | None,
        max_speed: float,
        full_speed: float,
    ) -> None:
        self.period_s = platform.period_s
        self._settings = settings
        self._compute_commands = compute_commands
        self._validator, self._beams = ScanValidator(platform.lidar), build_beam_table(platform.lidar)
        self._speed_cap = np.inf if speed_cap is None else speed_cap
        self._max_speed = float(max_speed)
        # A policy that observes its limit has its whole range of actions below it, and keeps its yaw rate.
        speed_scale = max_speed / full_speed if settings.speed_limit else 1.0
        self._command_scale = np.array([speed_scale, speed_scale, 1.0])
        self._tracker = PeriodicTracker(platform) if settings.track_feature_count else None
        self._planner = GlobalPlanner(platform) if guided else None
        self._observation_builder = ObservationBuilder(settings, platform, robot_count=1)
        self._guidance = np.zeros(settings.guidance_size)
        self.reset()

    def reset(self) -> None:
        reset_observation(self._observation_builder.buffers, 0)
        self._last_command = np.zeros(3)
        if self._tracker:
            self._tracker.reset()
        if self._planner:
            self._planner.reset()

    def command(
        self, scan: ArrayLike, odometry_pose: ArrayLike, twist_body: ArrayLike, goal: ArrayLike
    ) -> Array:
        """Compute the next body twist; see `Navigator.command`."""
        scan, odometry_pose, twist_body, goal = convert_to_arrays(scan, odometry_pose, twist_body, goal)
        tracks = self._tracker.update_tracks(scan, odometry_pose) if self._tracker else NO_TRACKS
        return self.command_with_tracks(scan, odometry_pose, twist_body, goal, tracks)

    def command_with_tracks(
        self, scan: Array, odometry_pose: Array, twist_body: Array, goal: Array, tracks: Array
    ) -> Array:
        """Compute the next body twist, given the caller's `tracks`. A policy for static worlds ignores them."""
        tracks = tracks if self._tracker else NO_TRACKS
        if not self._validator.is_usable(scan):
            self._last_command = np.zeros(3)
            return self._last_command
        path = self._planner.plan_path(scan, odometry_pose, goal, tracks) if self._planner else None
        write_guidance(
            _NO_PATH if path is None else path,
            odometry_pose,
            goal,
            np.array(self._settings.lookaheads),
            self._settings.whole_goal,
            self._guidance,
        )
        if len(tracks):
            scan = scan.copy()
            add_tracks_to_scan(tracks, self._beams, odometry_pose, scan)
        builder = self._observation_builder
        observations = builder.update_observations(scan, self._guidance, twist_body, self._last_command)
        observe_tracks(
            builder.layout,
            builder.track_layout,
            tracks,
            odometry_pose,
            twist_body,
            self._max_speed,
            observations[0],
        )
        self._last_command = limit_speed(
            self._command_scale * self._compute_commands(observations)[0], self._speed_cap
        )
        return self._last_command
