import numpy as np
import pandas as pd
import pytest

from eida.backends.trial_environment import TrialEnvironment
from eida.collection.simulated import collect_simulated_recording
from eida.errors import EidaError, SimulatorError
from eida.evaluation.trials import evaluate_trials
from eida.navigation.trial import compute_barn_score, run_trial
from eida.platforms.platform import Footprint
from eida.robots.interface import Interface, VelocityInterfaceWrapper
from eida.robots.model import IdealRobot
from eida.worlds.scene import ExactScene
from eida.worlds.world import World


def build_lane_world(name="lane", centres=()):
    return World(name, centres, 0.075, [0, 0, 0], [10, 0], reference_length_m=10)


def run_ideal_trial(platform, navigator, world):
    return run_trial(navigator, IdealRobot(1), ExactScene(platform), platform, world, seed=1)


def test_trial_time_runs_from_the_first_10_cm_until_1_m_from_the_goal(jackal, steady):
    trial = run_ideal_trial(jackal, steady(vx=0.5), build_lane_world())
    assert (trial.outcome, trial.time_s) == ("success", pytest.approx(8.9 / 0.5, abs=0.3))


def test_driving_into_a_cylinder_is_a_collision(jackal, steady):
    assert run_ideal_trial(jackal, steady(vx=2), build_lane_world(centres=[[2, 0]])).outcome == "collision"


@pytest.mark.parametrize("vx", [0, 0.05, np.nan])
def test_stationary_or_slow_robot_times_out_after_100_s(jackal, steady, vx):
    trial = run_ideal_trial(jackal, steady(vx=vx), build_lane_world())
    assert (trial.outcome, trial.time_s) == ("timeout", 100)


@pytest.mark.parametrize(
    ("success", "time_s", "expected_score"),
    [(True, 6, 0.5), (True, 20, 0.25), (True, 90, 0.125), (False, 6, 0)],
)
def test_score_follows_the_barn_formula(success, time_s, expected_score):
    assert compute_barn_score(success, time_s, optimal_s=5) == expected_score


def test_velocity_interface_has_the_step_response_of_a_dead_time_and_a_lag():
    interface = Interface(gain_x=2, gain_yaw=0.5, speed_limit=1.5, delay_s=0.2, lag_s=0.3)
    readings = VelocityInterfaceWrapper(IdealRobot(1), [interface]).step(np.array([[1.0, 0, 1.0]]), 0.5)
    assert readings.twist_body[0] == pytest.approx(np.array([1.5, 0, 0.5]) * (1 - np.exp(-1)))


class FailingRobot(IdealRobot):
    """Raises the next of `errors` during each run. None means a run without an error."""

    def __init__(self, errors):
        self.errors, self.run_index, self.closed = errors, -1, False
        super().__init__(1)

    def reset(self, poses, seed):
        self.run_index += 1
        return super().reset(poses, seed)

    def step(self, commands, duration_s):
        readings = super().step(commands, duration_s)
        if readings.time_s > 1 and (error := dict(enumerate(self.errors, 1)).get(self.run_index)):
            raise error
        return readings

    def close(self):
        self.closed = True


@pytest.fixture
def run_evaluation(jackal, steady):
    def run(robot, directory):
        worlds = [build_lane_world("open"), build_lane_world("blocked", [[2, 0]])]
        environment = TrialEnvironment(robot, ExactScene(jackal))
        return evaluate_trials(
            lambda: steady(vx=1), lambda: environment, jackal, worlds, 2, 0, directory, worker_count=1
        )

    return run


def test_crashed_trial_is_retried_and_not_scored(run_evaluation, tmp_path):
    clean = run_evaluation(FailingRobot([]), tmp_path / "clean")
    assert clean.trials["outcome"].tolist() == ["success", "success", "collision", "collision"]
    crashing = run_evaluation(FailingRobot([SimulatorError(), SimulatorError()]), tmp_path / "crashing")
    pd.testing.assert_frame_equal(crashing.trials, clean.trials)


def test_repeatedly_crashing_trial_is_reported_and_resumed_alone(run_evaluation, tmp_path):
    broken = FailingRobot([None, *[SimulatorError("It died.")] * 3])
    with pytest.raises(EidaError, match="World open, trial 1: It died"):
        run_evaluation(broken, tmp_path)
    assert broken.closed
    resumed = FailingRobot([])
    assert run_evaluation(resumed, tmp_path).compute_metrics()["success_rate"] == 0.5
    assert resumed.run_index == 1


def test_out_txt_has_barns_columns(run_evaluation, tmp_path):
    run_evaluation(FailingRobot([]), tmp_path / "trials").save(tmp_path)
    lines = [line.split() for line in (tmp_path / "out.txt").read_text().splitlines()]
    assert lines[0][:4] + lines[0][5:] == ["open", "1", "0", "0", "0.5000"]
    assert lines[2][:4] + lines[2][5:] == ["blocked", "0", "1", "0", "0.0000"]


def collect_recording(platform, navigator, directory):
    environment = TrialEnvironment(IdealRobot(1), ExactScene(platform))
    return collect_simulated_recording(
        lambda: navigator, lambda: environment, platform, 40, 0, directory, worker_count=1
    )


def test_collection_is_20_percent_excitation_and_flags_collisions(jackal, steady, tmp_path):
    table = collect_recording(jackal, steady(vx=1, wz=0.2), tmp_path).table
    runs = table.groupby(["family", "group"]).last()
    assert runs["t"].groupby("family").sum().tolist() == pytest.approx([8, 32], abs=0.2)
    assert table["flagged"].sum() == runs["flagged"].sum() >= len(runs) - 2


def test_collection_rejects_a_robot_too_large_for_its_worlds(jackal, steady, tmp_path):
    with pytest.raises(EidaError, match="inscribed_radius"):
        collect_recording(
            jackal.model_copy(update={"footprint": Footprint(length=4, width=0.3)}), steady(), tmp_path
        )
