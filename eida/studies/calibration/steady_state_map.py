"""The ground-truth steady state of a legged robot: its gait's response, measured once for all interfaces."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator

from eida.calibration.accuracy import compute_peak_responses
from eida.calibration.parameters import encode_interface
from eida.calibration.probes.probe_set import AMPLITUDES, PUBLISHED_PROBE_SHAPE, ProbeSet, build_probe_set
from eida.calibration.rollout import STEP_S
from eida.errors import EidaError
from eida.geometry import Array, compute_relative_pose
from eida.platforms import Platform
from eida.recordings.recording import COMMAND, TWIST
from eida.robots.interface import sample_interface
from eida.robots.robot import Robot

SETTLE_S, MEASURE_S = 1.0, 2.0
_START_RANGE_M = 1.5
_SMOOTHINGS = (1e-4, 1e-3, 1e-2, 1e-1, 1e2)
_FOLD_COUNT = 5


def measure_steady_state_map(
    robot: Robot, platform: Platform, interface_count: int, seed: int, on_batch: Callable[[float], None]
) -> pd.DataFrame:
    """Hold commands on a robot without an interface, from random start poses, and measure its mean twists.

    The commands are the probes' peaks as output by `interface_count` interfaces from the prior, so they lie where the
    map will be evaluated. `on_batch` receives the completed fraction. Measurements with a fall are dropped.

    Returns:
        Rows of `direction`, `COMMAND` and the mean `TWIST`.
    """
    rng, probes = np.random.default_rng(seed), build_probe_set(platform)
    parameters = np.array([encode_interface(sample_interface(platform, rng)) for _ in range(interface_count)])
    commands = np.moveaxis(compute_peak_responses(parameters.T, probes), 2, 3).reshape(-1, 3).astype(float)
    twists = []
    for start in range(0, len(commands), robot.n):
        poses = rng.uniform(-1, 1, (robot.n, 3)) * [_START_RANGE_M, _START_RANGE_M, np.pi]
        twists.append(
            _measure_mean_twists(
                robot, poses, np.resize(commands[start : start + robot.n], poses.shape), seed
            )
        )
        on_batch(min((start + robot.n) / len(commands), 1))
    table = pd.DataFrame(
        np.hstack([commands, np.vstack(twists)[: len(commands)]]), columns=[*COMMAND, *TWIST]
    )
    table.insert(0, "direction", np.arange(len(commands)) // (len(AMPLITUDES) * interface_count))
    return table.dropna()


def _measure_mean_twists(robot: Robot, poses: Array, commands: Array, seed: int) -> Array:
    robot.reset(poses, seed)
    for fraction in PUBLISHED_PROBE_SHAPE.ramp:
        robot.step(fraction * commands, STEP_S)
    readings, travelled = robot.step(commands, SETTLE_S), np.zeros_like(commands)
    for _ in range(round(MEASURE_S / STEP_S)):
        previous_pose, readings = readings.best_pose, robot.step(commands, STEP_S)
        # In the frame at half the turn angle, the chord is parallel to the body twist.
        midpoint_pose = previous_pose + compute_relative_pose(previous_pose, readings.best_pose) * [0, 0, 0.5]
        travelled += compute_relative_pose(midpoint_pose, readings.best_pose) * [1, 1, 2]
    return np.where(readings.flagged[:, None], np.nan, travelled / MEASURE_S)


class SteadyStateMap:
    """A smoothing spline for each direction, with its smoothing selected by cross-validation."""

    def __init__(self, table: pd.DataFrame, probes: ProbeSet) -> None:
        self._axis_masks = probes.directions != 0
        self._splines = []
        for direction, axes in enumerate(self._axis_masks):
            rows = table[table["direction"] == direction].drop_duplicates(COMMAND)
            if len(rows) < 2 * _FOLD_COUNT:
                raise EidaError(
                    f"The gait falls too often to measure its steady state: direction {direction} has "
                    f"{len(rows)} of the {2 * _FOLD_COUNT} required measurements. Use --terrain floor."
                )
            commands = rows[COMMAND].to_numpy()
            inputs, residuals = commands[:, axes], rows[TWIST].to_numpy() - commands
            smoothing = min(_SMOOTHINGS, key=lambda value: _compute_held_out_error(inputs, residuals, value))
            self._splines.append(RBFInterpolator(inputs, residuals, smoothing=smoothing))

    def __call__(self, commands: Array) -> Array:
        """Return the steady-state twists for commands in the probes' directions, both (directions, k, 3)."""
        directions = zip(self._splines, commands, self._axis_masks, strict=True)
        return commands + np.array(
            [spline(direction_commands[:, axes]) for spline, direction_commands, axes in directions]
        )


def _compute_held_out_error(inputs: Array, outputs: Array, smoothing: float) -> float:
    error = 0.0
    for fold in range(_FOLD_COUNT):
        is_held_out = np.arange(len(inputs)) % _FOLD_COUNT == fold
        spline = RBFInterpolator(inputs[~is_held_out], outputs[~is_held_out], smoothing=smoothing)
        error += np.abs(spline(inputs[is_held_out]) - outputs[is_held_out]).sum()
    return error
