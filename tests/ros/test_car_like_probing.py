"""Probing a live robot that turns only while it drives."""

import numpy as np
import pytest

from eida.adaptation.session import create_adaptation_session
from eida.calibration.loop import record_session
from eida.calibration.methods import get_calibration_method
from eida.calibration.session import Session
from eida.errors import EidaError
from eida.robots.interface import Interface
from eida.ros.robot import RosRobot
from tests.ros.fake_client import FakeRosClient


class FilteringClient(FakeRosClient):
    """Passes each command through `filter_command` on its way to the robot."""

    def __init__(self, platform, filter_command):
        super().__init__(platform, Interface(gain_x=0.9, gain_yaw=0.9, delay_s=0.05, lag_s=0.1))
        self._filter_command = filter_command

    def step(self, command, duration_s):
        return super().step(self._filter_command(command), duration_s)


def limit_curvature(command):
    return np.array([command[0], 0, np.clip(command[2], -abs(command[0]), abs(command[0]))])


def probe_robot(platform, filter_command, path, adaptive=False):
    client, rng = FilteringClient(platform, filter_command), np.random.default_rng(0)
    robot = RosRobot(client, platform, None, [client.get_scan()], 0.15)
    if adaptive:
        session = create_adaptation_session(platform, rng, 60, robot)
    else:
        session = Session(platform, get_calibration_method("default"), rng, 12, robot=robot)
    return record_session(robot, session, 0, path)


@pytest.mark.parametrize("adaptive", [False, True])
def test_session_aborts_for_car_like_robot(jackal, tmp_path, adaptive):
    with pytest.raises(EidaError, match="may be car-like"):
        probe_robot(jackal, limit_curvature, tmp_path / "recording.parquet", adaptive)


def test_yaw_dead_zone_is_not_classified_as_car_like(jackal, tmp_path):
    recording = probe_robot(
        jackal,
        lambda command: command if abs(command[2]) > 0.6 else command * [1, 1, 0],
        tmp_path / "recording.parquet",
    )
    assert recording.table["wz"].abs().max() > 0.5
