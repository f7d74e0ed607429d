import numpy as np
import pytest
import torch

from eida.dynamics.fitted import load_dynamics, save_model
from eida.dynamics.gait_phase import advance_gait_counter, count_gait_periods, estimate_stride_frequency
from eida.dynamics.prediction import horizon_errors, predict_poses
from eida.dynamics.stride import StrideDynamics, StrideModel
from eida.dynamics.training.stride_fitting import fit_stride_model
from eida.dynamics.windows import COMMAND_HISTORY_STEPS, integrate_increments, split_samples
from eida.platforms import load_platform
from eida.recordings.logs import read_logs
from eida.recordings.recording import Recording
from eida.robots.quadruped.body import load_body

GO2 = load_platform("go2")


@pytest.fixture(scope="module")
def load_samples(pytestconfig):
    """Return a function that loads the training and validation samples of a platform's recording in data/."""
    return lambda name: split_samples(
        read_logs([pytestconfig.rootpath / "data" / name]), load_platform(name), 0
    )


@pytest.mark.parametrize("name", ["go2", "b2"])
def test_estimated_stride_matches_the_trot_period(load_samples, name):
    platform = load_platform(name)
    stride_s = platform.period_s / estimate_stride_frequency(load_samples(name)[0])
    assert stride_s == pytest.approx(2 * load_body(platform).trot.step_s, rel=1e-3)


def test_wheeled_robot_has_no_stride_frequency(load_samples):
    assert estimate_stride_frequency(load_samples("jackal")[0]) is None


def test_constant_command_gives_no_stride_frequency():
    times, twists = np.arange(600) / 10, np.tile([0.5, 0, 0], (600, 1))
    log = Recording.from_arrays(times, twists, twists, twists * times[:, None], np.zeros(600))
    assert estimate_stride_frequency(split_samples(log, GO2, 0)[0]) is None


def test_recorded_gait_counts_match_the_simulated_counter(load_samples):
    samples, period_counts, expected_counts = load_samples("go2")[1], torch.zeros(1), []
    for command, steps_left in zip(samples.commands, samples.steps_left, strict=True):
        expected_counts.append(int(period_counts))
        period_counts = advance_gait_counter(period_counts, command[None]) * (steps_left != 1)
    assert count_gait_periods(samples).tolist() == expected_counts
    assert max(expected_counts) > 100


def test_prediction_from_mid_run_matches_the_rollout_from_rest(load_samples):
    torch.manual_seed(0)
    samples, model = load_samples("go2")[1], StrideModel(GO2)
    model.strides_per_period.fill_(0.3)
    model.scale.fill_(0.05)
    first = samples.find_start_indices(100)[0] - COMMAND_HISTORY_STEPS
    dynamics = StrideDynamics(model)
    full_increments = torch.stack(
        [dynamics.step(samples.commands[first + k][None]).increment for k in range(80)], 1
    )
    # The history is shorter than the run, so the hidden state differs slightly.
    resumed = predict_poses(dynamics, samples, first[None] + 60, 20)
    torch.testing.assert_close(resumed, integrate_increments(full_increments[:, 60:]), atol=2e-4, rtol=0)


def test_short_fit_reduces_go2_errors_by_a_third_and_survives_saving(load_samples, tmp_path):
    training, validation = load_samples("go2")
    model, _ = fit_stride_model(
        training, validation, GO2, estimate_stride_frequency(training), update_count=400
    )
    save_model(model, tmp_path)
    errors = horizon_errors(load_dynamics(tmp_path, GO2), validation, GO2)[-1]
    assert errors["position_rmse"] < 0.67 * errors["nominal_position_rmse"]
    assert errors["yaw_rmse"] < 0.67 * errors["nominal_yaw_rmse"]
