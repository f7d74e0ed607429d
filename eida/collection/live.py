"""Record a live robot within its workspace."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from eida.calibration.measurements import Measurements
from eida.calibration.response_monitor import ResponseMonitor
from eida.calibration.rollout import STEP_S
from eida.collection.workspace_limiter import WorkspaceLimiter
from eida.errors import SafetyStopError
from eida.geometry import Array, compose_poses, compute_relative_pose
from eida.navigation.excitation import ExcitationNavigator
from eida.navigation.navigator import Navigator
from eida.navigation.route.routed_navigator import compute_navigator_command
from eida.platforms import Platform
from eida.recordings.recording import Recording, RecordingBuilder
from eida.ros.robot import RosRobot
from eida.safety.collision_monitor import CollisionMonitor
from eida.safety.geofence import Geofence
from eida.tracking.tracks import WARM_UP_TRACKS

RUN_DURATION_S = 15.0
_REST_S = 0.8
# Commands start at this scale, which then grows by 1 in this time, up to 1.
_INITIAL_SCALE, _WARM_UP_S = 0.1, 15.0
_RESPONSE_CHECK_PERIOD_S = 3.0
_GOAL_RADIUS_M, _GOAL_TIMEOUT_S = 0.5, 8.0
_ZERO = np.zeros(3)


class LiveCollector:
    """Records runs of `RUN_DURATION_S`.

    Args:
        policy: Drives to random goals in the workspace, in the runs of the family "policy".
        family_fractions: The fraction of the time for each family.
        checkpoint_directory: Each run is stored here on every exit path, and a new collector resumes from it.
    """

    def __init__(
        self,
        platform: Platform,
        policy: Navigator | None,
        family_fractions: dict[str, float],
        seed: int,
        checkpoint_directory: Path,
    ) -> None:
        self._platform, self._policy, self._family_fractions = platform, policy, family_fractions
        self._seed, self._checkpoint_directory = seed, checkpoint_directory
        tables = map(pd.read_parquet, sorted(checkpoint_directory.glob("run-*.parquet")))
        self._runs = [Recording(table, tuple(table.attrs["notes"])) for table in tables]

    @property
    def recording(self) -> Recording | None:
        return Recording.concatenate_recordings(self._runs) if self._runs else None

    def record_runs(
        self,
        robot: RosRobot,
        duration_s: float,
        margin_m: float,
        on_progress: Callable[[float, str], None],
        expect_motion: bool = True,
    ) -> None:
        """Drive until the runs total about `duration_s`, keeping `margin_m` from obstacles."""
        platform = self._platform
        collision_monitor = CollisionMonitor(platform, max(platform.workspace.margin, margin_m))
        self._robot, self._limiter = (
            robot,
            WorkspaceLimiter(Geofence(platform), collision_monitor, platform.period_s),
        )
        self._response_monitor = ResponseMonitor(platform) if expect_motion else None
        if self._policy:
            # Compile its kernels before the robot moves.
            inputs = np.full(platform.lidar.beams, np.inf), _ZERO, _ZERO, np.ones(2)
            self._policy.command(*inputs)
            compute_navigator_command(self._policy, *inputs, WARM_UP_TRACKS)
        self._readings, self._driven_s = robot.reset(np.zeros((1, 3)), self._seed), 0.0
        while (
            remaining_s := duration_s - (done_s := sum(run.duration_s for run in self._runs))
        ) > 2 * _REST_S:
            family = min(self._family_fractions, key=self._compute_weighted_duration_s)
            self._record_run(
                family, min(RUN_DURATION_S, remaining_s), lambda run_s: on_progress(done_s + run_s, "")
            )

    def _compute_weighted_duration_s(self, family: str) -> float:
        """Return the recorded time of `family`, divided by its requested fraction."""
        runs = [run for run in self._runs if run.table["family"].iloc[0] == family]
        return sum(run.duration_s for run in runs) / self._family_fractions[family]

    def _record_run(self, family: str, duration_s: float, on_step: Callable[[float], None]) -> None:
        period_s, rng = self._platform.period_s, np.random.default_rng([self._seed, len(self._runs)])
        policy = self._policy if family == "policy" else None
        navigator = policy or ExcitationNavigator(self._platform, int(rng.integers(2**31)))
        builder, goal, goal_remaining_s = RecordingBuilder(), _ZERO, 0.0
        try:
            self._readings = self._robot.step(
                _ZERO[None], period_s
            )  # The readings aged while the last run was saved.
            for step in range(round(duration_s / period_s) + 1):
                readings, pose = self._readings, self._readings.best_pose[0]
                if policy and (goal_remaining_s <= 0 or math.dist(pose[:2], goal[:2]) < _GOAL_RADIUS_M):
                    goal, goal_remaining_s = _sample_goal(self._platform, rng), _GOAL_TIMEOUT_S
                    navigator.reset()
                is_resting = step * period_s >= duration_s - _REST_S
                command = _ZERO if is_resting else self._compute_command(navigator, goal, policy is not None)
                builder.append_row(
                    readings.time_s, command, readings.twist_body[0], pose, readings.flagged[0]
                )
                self._readings = self._robot.step(command[None], period_s)
                goal_remaining_s, self._driven_s = goal_remaining_s - period_s, self._driven_s + period_s
                self._check_response(builder)
                on_step(step * period_s)
        except BaseException:
            self._robot.close()  # Stop the robot first, because saving is slow.
            raise
        finally:
            self._save_run(builder, family)

    def _compute_command(self, navigator: Navigator, goal: Array, needs_scan: bool) -> Array:
        sensors, pose = self._robot.sensor_state, self._readings.best_pose[0]
        scan = (
            sensors.lidar.compute_beam_ranges(sensors.pose) if needs_scan and sensors.lidar else np.empty(0)
        )
        goal_odometry = compose_poses(sensors.pose, compute_relative_pose(pose, goal))[:2]
        command = navigator.command(scan, sensors.pose, sensors.twist_body, goal_odometry)
        if not np.isfinite(command).all():
            raise SafetyStopError(f"the policy's command {command} is not finite.")
        scale = min(_INITIAL_SCALE + self._driven_s / _WARM_UP_S, 1.0)
        return self._limiter.limit_command(command, scale, pose, sensors)

    def _check_response(self, builder: RecordingBuilder) -> None:
        row_count = round(_RESPONSE_CHECK_PERIOD_S / self._platform.period_s)
        if self._response_monitor and len(builder) % row_count == 0:
            steps_per_row = max(round(self._platform.period_s / STEP_S), 1)
            commands = np.repeat(builder.get_columns(-row_count)[1], steps_per_row, axis=0)
            twists = np.repeat(self._robot.get_smoothed_twists(row_count), steps_per_row, axis=0)
            if fault := self._response_monitor.detect_fault(
                Measurements.from_steps(self._platform, commands, twists)
            ):
                raise SafetyStopError(fault)

    def _save_run(self, builder: RecordingBuilder, family: str) -> None:
        if len(builder) < 2:
            return
        times_s, commands, twists, _, flags = builder.get_columns()
        poses = self._robot.interpolate_poses(times_s)
        has_pose = np.isfinite(poses).all(axis=1)
        if has_pose.sum() >= 2:
            name = f"run-{len(self._runs):05}"
            table = Recording.from_arrays(
                times_s - times_s[0], commands, twists, poses, flags, name, family
            ).table
            self._runs.append(Recording(table[has_pose], self._robot.notes))
            self._runs[-1].save(self._checkpoint_directory / f"{name}.parquet")


def _sample_goal(platform: Platform, rng: np.random.Generator) -> Array:
    """Return a random pose in the workspace, away from its sides."""
    corners = np.array(platform.workspace.corners)
    center, position = corners.mean(axis=0), rng.dirichlet(np.full(len(corners), 0.3)) @ corners
    return np.append(center + 0.6 * (position - center), 0.0)
