import numpy as np
import pytest
import torch

from eida.dynamics.fitted import as_dynamics, load_dynamics, save_model
from eida.dynamics.nominal import NominalDynamics
from eida.dynamics.prediction import horizon_errors
from eida.dynamics.training.mlp_fitting import fit_model
from eida.dynamics.windows import split_samples
from eida.errors import EidaError
from eida.navigation.excitation import ExcitationNavigator
from eida.platforms import load_platform
from eida.recordings.recording import Recording
from eida.robots.interface import Interface, VelocityInterfaceWrapper
from eida.robots.model import IdealRobot


def record_excitation(platform, interface, seconds, rows_per_period=1):
    robot, excitation = (
        VelocityInterfaceWrapper(IdealRobot(1), [interface]),
        ExcitationNavigator(platform, seed=0),
    )
    readings, rows = robot.reset(np.zeros((1, 3)), 0), []
    for _ in range(10 * seconds):
        command = excitation.command(None, None, None, None)
        for _ in range(rows_per_period):
            rows.append((readings.time_s, command, readings.twist_body[0], readings.best_pose[0], False))
            readings = robot.step(command[None], 0.1 / rows_per_period)
    return Recording.from_arrays(*map(np.array, zip(*rows, strict=True)))


@pytest.fixture(scope="module")
def lagged_recording(jackal):
    return record_excitation(jackal, Interface(gain_x=0.7, gain_yaw=1.3, lag_s=0.2), seconds=60)


def test_nominal_model_ramps_at_the_acceleration_limit():
    dynamics = NominalDynamics(load_platform("go2"))
    distance = sum(dynamics.step(torch.tensor([[1.0, 0, 0]])).increment[0, 0] for _ in range(10))
    assert distance == pytest.approx(1 - 0.5 * 1 / 3.0, abs=1e-5)


def test_arx_model_recovers_a_first_order_lag(jackal, lagged_recording):
    model, _ = fit_model(*split_samples(lagged_recording, jackal, 0), jackal, published=True, update_count=20)
    decay = np.exp(-0.1 / 0.2)
    expected = np.vstack([(1 - decay) * np.diag([0.7, 1.3]), decay * np.eye(2), np.zeros((13, 2))])
    np.testing.assert_allclose(model.linear[:, 3:], expected, atol=5e-3)


@pytest.mark.parametrize("name", ["jackal", "go2"])
def test_fit_predicts_a_delayed_and_saturated_robot_better_than_nominal(name, tmp_path):
    platform = load_platform(name)
    interface = Interface(gain_x=0.8, gain_y=0.6, gain_yaw=1.4, yaw_rate_limit=0.8, delay_s=0.2, lag_s=0.1)
    training, validation = split_samples(record_excitation(platform, interface, seconds=400), platform, 0)
    model, _ = fit_model(training, validation, platform, update_count=2000)
    save_model(model, tmp_path)
    errors = horizon_errors(load_dynamics(tmp_path, platform), validation, platform)
    assert errors[-1] == pytest.approx(horizon_errors(as_dynamics(model), validation, platform)[-1], rel=1e-3)
    assert errors[-1]["seconds"] == 5
    assert errors[-1]["position_rmse"] < 0.35 * errors[-1]["nominal_position_rmse"]
    assert errors[-1]["yaw_rmse"] < 0.35 * errors[-1]["nominal_yaw_rmse"]
    with pytest.raises(EidaError, match=f"fitted for {name}"):
        load_dynamics(tmp_path, load_platform("b2"))


def test_higher_log_rate_gives_the_same_samples(jackal):
    slow, fast = (
        record_excitation(jackal, Interface(lag_s=0.2), 9, rows_per_period) for rows_per_period in (1, 5)
    )
    copies = [
        Recording.concatenate_recordings(
            [Recording(log.table.assign(group=str(group))) for group in range(5)]
        )
        for log in (slow, fast)
    ]
    slow, fast = (split_samples(log, jackal, 0)[0] for log in copies)
    for name in ("twists", "commands", "increments"):
        torch.testing.assert_close(getattr(fast, name), getattr(slow, name))


@pytest.mark.parametrize("fault", ["missing", "flagged", "empty"])
def test_no_window_spans_a_missing_or_invalid_row(jackal, lagged_recording, fault):
    table = lagged_recording.table.copy()
    table.loc[table.index > 155, "x"] += 100
    if fault == "missing":
        table = table.drop(index=155)
    else:
        table.loc[155, "flagged" if fault == "flagged" else "vx"] = True if fault == "flagged" else np.nan
    parts = split_samples(Recording(table), jackal, 0)
    assert max(part.increments.abs().max() for part in parts) < 0.3
    unbroken_count = sum(
        len(part.find_start_indices()) for part in split_samples(lagged_recording, jackal, 0)
    )
    assert sum(len(part.find_start_indices()) for part in parts) == unbroken_count - 2 - 5


def test_family_weights_are_independent_of_duration(jackal, lagged_recording):
    table = lagged_recording.table.assign(group=(lagged_recording.table.index // 30).astype(str))
    table["family"] = np.where(table.index < 180, "policy", "excitation")
    for part in split_samples(Recording(table), jackal, 0):
        assert part.weights[part.is_policy].sum() == pytest.approx(0.8)


def test_short_recording_is_rejected(jackal, lagged_recording):
    with pytest.raises(EidaError, match="Too little"):
        split_samples(Recording(lagged_recording.table[:40]), jackal, 0)


@pytest.mark.parametrize(
    ("column", "factor", "cause"),
    [("t", 1e9, "in seconds"), ("yaw", 57.3, "log's yaw"), ("wz", 57.3, "log's wz"), ("x", 1000, "x and y")],
)
def test_implausible_units_are_rejected(jackal, lagged_recording, column, factor, cause):
    with pytest.raises(EidaError, match=cause):
        split_samples(
            Recording(lagged_recording.table.assign(**{column: factor * lagged_recording.table[column]})),
            jackal,
            0,
        )
