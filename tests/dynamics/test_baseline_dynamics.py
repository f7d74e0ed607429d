"""RWM-U and the ablations."""

import numpy as np
import pytest
import torch

from eida.backends.trial_environment import TrialEnvironment
from eida.collection.simulated import collect_simulated_recording
from eida.dynamics.ablation import create_ablated_dynamics
from eida.dynamics.dynamics import Past
from eida.dynamics.fitted import as_dynamics, load_dynamics, save_model
from eida.dynamics.history import RECURRENT_HISTORY_STEPS, build_history
from eida.dynamics.nominal import NominalDynamics
from eida.dynamics.prediction import horizon_errors
from eida.dynamics.training.recurrent_fitting import fit_recurrent_model
from eida.dynamics.windows import split_samples
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot
from eida.worlds.scene import ExactScene

STORED_FIT = "tests/stored/v1"


@pytest.fixture(scope="module")
def samples(jackal, tmp_path_factory):
    interface = Interface(gain_x=0.6, gain_yaw=1.4, delay_s=0.2, lag_s=0.1)
    environment = TrialEnvironment(ModelRobot(jackal, [interface]), ExactScene(jackal))
    recording = collect_simulated_recording(
        None, lambda: environment, jackal, 150, 0, tmp_path_factory.mktemp("log"), 1
    )
    return split_samples(recording, jackal, seed=0)


@pytest.fixture(scope="module")
def world_model(jackal, samples):
    return fit_recurrent_model(*samples, jackal, update_count=100)[0]


def hold_command(dynamics, command, steps):
    dynamics.reset(Past.at_rest(1))
    return [dynamics.step(torch.tensor([command])) for _ in range(steps)]


def test_history_holds_the_preceding_rows_of_the_same_segment(samples):
    training = samples[0]
    second_segment = int(torch.nonzero(training.steps_left == 1)[0]) + 1
    early, late = build_history(training, second_segment + torch.tensor([10, 50]))
    assert not early[: RECURRENT_HISTORY_STEPS - 9].any()
    assert torch.equal(early[-9:, 1], training.twists[second_segment + 1 : second_segment + 10])
    assert torch.equal(
        late[:, 2], training.commands[second_segment + 50 - RECURRENT_HISTORY_STEPS : second_segment + 50]
    )


def test_recurrent_model_learns_a_velocity_interface_and_survives_saving(
    jackal, samples, world_model, tmp_path
):
    save_model(world_model, tmp_path)
    dynamics = load_dynamics(tmp_path, jackal)
    errors = horizon_errors(dynamics, samples[1], jackal)
    assert errors == horizon_errors(as_dynamics(world_model), samples[1], jackal)
    at_two_seconds = next(row for row in errors if row["seconds"] == 2)
    assert at_two_seconds["position_rmse"] < 0.5 * at_two_seconds["nominal_position_rmse"]
    settled = hold_command(dynamics, [1.0, 0, 0.5], 15)[-1].increment[0]
    assert (10 * settled[[0, 2]]).tolist() == pytest.approx([0.6, 0.7], abs=0.12)


def test_recurrent_model_penalty_is_higher_out_of_distribution(world_model):
    in_distribution, out_of_distribution = (
        hold_command(as_dynamics(world_model), [speed, 0, 0], 10) for speed in (0.5, 20.0)
    )
    assert (
        0
        < 1.5 * sum(step.penalty for step in in_distribution)
        < sum(step.penalty for step in out_of_distribution)
    )


@pytest.mark.parametrize("motion", ["model", "nominal"])
@pytest.mark.parametrize("feedback", ["model", "command", "pose"])
def test_ablation_takes_motion_and_feedback_from_the_selected_sources(jackal, request, motion, feedback):
    def load_fit():
        return load_dynamics(request.config.rootpath / STORED_FIT, jackal)

    fitted, nominal, ablated = (
        hold_command(dynamics, [1.0, 0, 1.0], 4)[-1]
        for dynamics in (
            load_fit(),
            NominalDynamics(jackal),
            create_ablated_dynamics(load_fit(), jackal, motion, feedback),
        )
    )
    assert not np.allclose(fitted.twist_body, nominal.twist_body, atol=0.01)
    expected_increment = (fitted if motion == "model" else nominal).increment
    expected_twist = {
        "model": fitted.twist_body,
        "command": nominal.twist_body,
        "pose": expected_increment / 0.1,
    }[feedback]
    torch.testing.assert_close((ablated.increment, ablated.twist_body), (expected_increment, expected_twist))
