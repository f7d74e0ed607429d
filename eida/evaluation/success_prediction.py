"""Predict a navigator's success rate on a robot, by simulating the robot's model in BARN-like worlds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from eida.calibration.discrete_filter import DiscreteResponseModel
from eida.dynamics.grey_box import (
    CalibratedDynamics,
    CalibratedModel,
    compute_operating_point,
    evaluate_radial_basis,
)
from eida.dynamics.robot_adapter import FittedRobot
from eida.geometry import Array
from eida.navigation.navigator import Navigator
from eida.navigation.trial import run_trial
from eida.recordings.recording import COMMAND
from eida.worlds.generate import WorldPurpose, generate_world
from eida.worlds.scene import ExactScene

PREDICTION_WORLD_COUNT = 120
_MAX_PERIOD_COUNT = 30_000  # A policy that keeps timing out gets fewer worlds, and a wider interval.
_MIN_BASIS_ACTIVATION = 0.3


@dataclass(frozen=True)
class SuccessPrediction:
    """The simulated trials behind a predicted success rate.

    Attributes:
        outcomes: The outcome of each trial.
        operating_points: The result of `compute_operating_point` for each simulated period, (period_count, 5).
        is_out_of_distribution: Which operating points are far from the model's training data, (period_count,).
    """

    outcomes: list[str]
    operating_points: Array
    is_out_of_distribution: Array

    def compute_metrics(self) -> dict[str, float]:
        success_count, trial_count = self.outcomes.count("success"), len(self.outcomes)
        low, high = binomtest(success_count, trial_count).proportion_ci(0.9, "wilson")
        return {
            "predicted_success_rate": success_count / trial_count,
            "predicted_success_low": float(low),
            "predicted_success_high": float(high),
            "predicted_collision_rate": self.outcomes.count("collision") / trial_count,
            "share_without_data": float(self.is_out_of_distribution.mean()),
        }


def predict_success(
    navigator: Navigator, model: CalibratedModel, on_progress: Callable[[float, str], None]
) -> SuccessPrediction:
    """Run one trial in each world, each with a new sample from the posterior."""
    platform = model.platform
    robot, scene = FittedRobot(CalibratedDynamics(model), platform), ExactScene(platform)
    most_likely_response = DiscreteResponseModel(model.parameters[:, :1], platform.period_s)
    outcomes: list[str] = []
    visited = []
    for index in range(PREDICTION_WORLD_COUNT):
        world = generate_world(platform, WorldPurpose.VALIDATION, index, "barnlike")
        trial = run_trial(navigator, robot, scene, platform, world, seed=index)
        outcomes.append(trial.outcome)
        visited.append(
            compute_operating_point(
                most_likely_response.simulate_commands(trial.recording.table[COMMAND].to_numpy()[None])
            )[0]
        )
        on_progress(
            index + 1, f"{len(outcomes) - outcomes.count('success')} of {len(outcomes)} trials failed"
        )
        if sum(map(len, visited)) > _MAX_PERIOD_COUNT:
            break
    operating_points = np.concatenate(visited)
    centres = np.vstack([model.centres, np.zeros(operating_points.shape[1])])  # Rest needs no data.
    return SuccessPrediction(
        outcomes,
        operating_points,
        evaluate_radial_basis(operating_points, centres, model.widths).max(axis=1) < _MIN_BASIS_ACTIVATION,
    )
