"""A ROS robot moves only after `confirm_motion` has returned True. The ROS client is an in-process fake."""

import gc
import math
from types import SimpleNamespace

import pytest

import eida
from eida.backends import ros
from tests.ros.fake_client import FakeRosClient

MOVING_CALLS = [
    lambda **keywords: eida.adapt_policy("jackal", "ros", **keywords),
    lambda **keywords: eida.calibrate_robot("jackal", eida.RosConfig(), **keywords),
    lambda **keywords: eida.collect_recording("jackal", "ros", duration_s=60, **keywords),
    lambda **keywords: eida.drive_to_goal("shipped", "ros", (1, 0), **keywords),
    lambda **keywords: eida.serve_goals("shipped", "ros", **keywords),
]


class FakeGoalClient(FakeRosClient):
    is_armed = False

    def enable_commands(self, _stop_on_competing_command):
        self.is_armed = True

    def enable_goals(self, _from_others):
        return []

    def set_goal(self, pose, _frame):
        self.goal = (self.pose[0] + pose[0], self.pose[1] + pose[1], math.nan)

    def end_goal(self, *_):
        self.goal = None


@pytest.fixture
def client(jackal, monkeypatch):
    client = FakeGoalClient(jackal)
    monkeypatch.setattr(ros, "RosClient", lambda *_: client)
    monkeypatch.setattr(ros, "run_preflight", lambda _: SimpleNamespace(scans=[client.get_scan()]))
    monkeypatch.setattr(ros.RosConnector, "_describe_topics", lambda *_: [])
    for name in ("check_rates", "check_clock_rate"):
        monkeypatch.setattr(ros, name, lambda *_: None)
    return client


@pytest.mark.parametrize("call", MOVING_CALLS)
def test_call_without_confirm_motion_is_rejected_before_connecting(client, call):
    with pytest.raises(eida.EidaError, match="Pass `confirm_motion`"):
        call()
    assert not (client.is_armed or client.closed)


@pytest.mark.parametrize("call", MOVING_CALLS)
@pytest.mark.parametrize("answer", [False, "no"])
def test_declined_confirmation_sends_no_command(client, call, answer):
    with pytest.raises(eida.EidaError, match="Not confirmed"):
        call(confirm_motion=lambda _: answer)
    assert client.closed and not client.is_armed and not client.commands


def test_drive_to_goal_arrives_after_confirmation_and_unfreezes_gc(client):
    descriptions, start, freeze_count = [], client.pose.copy(), gc.get_freeze_count()
    result = eida.drive_to_goal(
        "shipped",
        "ros",
        (1, 0),
        speed_limit=0.4,
        confirm_motion=lambda text: descriptions.append(text) or True,
    )
    assert result == (True, None, None) and math.dist(client.pose[:2], (start[0] + 1, start[1])) < 0.3
    assert "0.4 m/s" in descriptions[0] and client.closed and gc.get_freeze_count() == freeze_count
