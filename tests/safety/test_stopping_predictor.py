import numpy as np
import pytest

from eida.geometry import compute_relative_pose
from eida.safety.response_bounds import ResponseBounds
from eida.safety.stopping_predictor import StoppingPredictor
from tests.safety.simulation import Response, ResponseRobot

ZERO = np.zeros(3)


class ObservedRobot:
    def __init__(self, platform, response, calibration=None):
        self.robot = ResponseRobot(response)
        self.predictor = StoppingPredictor(platform, calibration or ResponseBounds())
        self._pose = self.robot.reset(np.zeros((1, 3)), 0).best_pose[0]
        self.predictor.set_twist(0.0, ZERO)

    def hold_command(self, vx, duration_s):
        command = np.array([vx, 0.0, 0.0])
        for _ in range(round(duration_s / 0.1)):
            self.predictor.record_command(self.robot.time_s, command)
            before, self._pose = self._pose, self.robot.step(command[None], 0.1).best_pose[0]
            twist = compute_relative_pose(before, self._pose) / 0.1
            self.predictor.add_samples(np.array([self.robot.time_s]), twist[None])
            self.predictor.set_twist(self.robot.time_s, twist)

    def run_excitation(self):
        for vx, duration_s in ((0.5, 2), (0, 2), (1.0, 2), (0.2, 1), (0, 3)):
            self.hold_command(vx, duration_s)

    def predict_distance(self, vx):
        return self.predictor.predict_travel(self.robot.time_s, np.array([[vx, 0.0, 0.0]]))[0, 0, 0]

    def measure_distance(self, vx):
        start_x = self._pose[0]
        self.hold_command(vx, 0.1)
        self.hold_command(0, 15)
        return self._pose[0] - start_x


def test_travel_matches_the_closed_form_of_a_calibrated_robot(jackal):
    calibration = ResponseBounds(gains=(1.0, None, 1.0), delay_s=0.3, lag_s=0.0, deceleration=0.5)
    observed = ObservedRobot(jackal, Response(delay_s=0.3, deceleration=0.5), calibration)
    observed.hold_command(1.0, 3)
    # At 1 m/s: the dead time, the period and its overrun, then v² / 2a.
    assert observed.predict_distance(1.0) == pytest.approx(0.3 + 0.2 + 1.0, abs=0.03)


def test_worst_case_holds_until_motion_is_observed(jackal):
    bounds = ObservedRobot(jackal, Response()).predictor.get_bounds()
    assert (bounds.gains[0], bounds.delay_s, bounds.lag_s, bounds.deceleration) == (5.0, 0.6, 1.5, 0.3)


@pytest.mark.parametrize("seed", range(12))
def test_predicted_distance_bounds_the_true_one_without_much_excess(jackal, seed):
    rng = np.random.default_rng(seed)
    response = Response(
        gains=(rng.uniform(0.5, 2), 1, 1),
        delay_s=rng.uniform(0, 0.6),
        lag_s=rng.uniform(0, 0.8),
        acceleration=rng.choice([0.8, 3, 50]),
    )
    observed = ObservedRobot(jackal, response)
    observed.run_excitation()
    observed.hold_command(0.7, rng.uniform(0.3, 3))
    predicted, measured = observed.predict_distance(0.7), observed.measure_distance(0.7)
    assert measured <= predicted < 3 * measured + 0.3


@pytest.mark.parametrize(
    "changed", [Response(gains=(2.5, 1, 1)), Response(delay_s=0.5), Response(deceleration=0.4)]
)
def test_change_of_response_discards_the_calibration(jackal, changed):
    calibration = ResponseBounds(gains=(1.1, None, 1.1), delay_s=0.05, lag_s=0.05, deceleration=2.5)
    observed = ObservedRobot(jackal, Response(), calibration)
    observed.run_excitation()
    observed.robot.response = changed
    observed.hold_command(0.6, 2)
    observed.hold_command(0, 3)
    observed.hold_command(0.6, 2)
    assert observed.predict_distance(0.6) >= observed.measure_distance(0.6)


def test_disabled_robot_does_not_pass_for_one_with_a_low_gain(jackal):
    observed = ObservedRobot(jackal, Response(gains=(0, 0, 0)))
    observed.hold_command(0.5, 10)
    assert observed.predictor.get_bounds().gains[0] == 5.0


def test_bounds_take_the_cautious_end_of_each_interval():
    def build_interval(low, high):
        return {"low": low, "high": high}

    bounds = ResponseBounds.from_intervals(
        {
            "gain_x": build_interval(0.9, 1.0),
            "gain_x_reverse": build_interval(1.0, 2.0),
            "gain_y": None,
            "gain_yaw": build_interval(0.3, 0.4),
            "delay_s": build_interval(0.1, 0.2),
            "acceleration": build_interval(1.0, 9.0),
        }
    )
    assert bounds.gains == (pytest.approx(2.3), None, pytest.approx(0.46))
    assert (bounds.delay_s, bounds.deceleration) == pytest.approx((0.23, 0.7))
    assert bounds.lag_s is None and bounds.yaw_deceleration is None
