"""The conversion of stamps to the node's clock, and the age limits, on a manual clock."""

import math
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from eida.recordings.scans import LidarMount
from eida.ros.node.clock import ManualClock, NodeClock, StampSynchronizer
from eida.ros.node.sensors import SensorBuffer
from eida.ros.step_result import SensorTiming, decode_step_result

START_S = 1000.0
BEAM_COUNT = 101


def build_odometry(stamp_s):
    vector = SimpleNamespace(x=0.0, y=0.0, z=0.0, w=1.0)
    return SimpleNamespace(
        header=SimpleNamespace(stamp=stamp_s, frame_id="odom"),
        child_frame_id="base_link",
        pose=SimpleNamespace(pose=SimpleNamespace(position=vector, orientation=vector)),
        twist=SimpleNamespace(twist=SimpleNamespace(linear=vector, angular=vector)),
    )


def build_scan(stamp_s, time_increment=0.0):
    return SimpleNamespace(
        header=SimpleNamespace(stamp=stamp_s, frame_id="laser"),
        angle_min=-1.0,
        angle_increment=0.02,
        time_increment=time_increment,
        range_min=0.1,
        range_max=10.0,
        ranges=[1.0] * BEAM_COUNT,
    )


@dataclass
class SensorHarness:
    """`SensorBuffer` on a manual clock. A message's time error is its converted stamp minus its true time."""

    clock: NodeClock = field(default_factory=lambda: ManualClock(START_S))

    def __post_init__(self):
        self.sensors = SensorBuffer(float, self.clock, {"odometry": "/odom", "scan": "/scan"}, 0.25)

    def deliver_message(self, role, true_s, latency_s=0.0, clock_ahead_s=0.0):
        """Return the time error of a message measured at `true_s`, or None if it is dropped."""
        self.clock.set_time(true_s + latency_s)
        if role == "odometry":
            self.sensors.on_odometry(build_odometry(true_s + clock_ahead_s))
            rows = self.sensors.drain_messages()["odometry"]
            return rows[0, 0] - true_s if len(rows) else None
        self.sensors.on_scan(build_scan(true_s + clock_ahead_s))
        scan = self.sensors.drain_messages().get("scan")
        return scan and scan["time_s"] - true_s

    def run(self, duration_s, latencies_s=(0.0, 0.0), clocks_ahead_s=(0.0, 0.0), period_s=0.1):
        """Deliver odometry and a scan every `period_s`. Return the last time error of each."""
        for _ in range(round(duration_s / period_s)):
            now_s = self.clock.get_time_s() + period_s
            errors_s = [
                self.deliver_message(role, now_s - latency_s + 1e-6 * index, latency_s, ahead_s)
                for index, (role, latency_s, ahead_s) in enumerate(
                    zip(("odometry", "scan"), latencies_s, clocks_ahead_s, strict=True)
                )
            ]
        return errors_s

    def grow_backlog(self, backlog_s, clock_ahead_s):
        for latency_s in np.linspace(0, backlog_s, math.ceil(backlog_s / 0.05) + 1):
            self.run(0.1, (latency_s, latency_s), (clock_ahead_s, clock_ahead_s))


@pytest.mark.parametrize(
    ("latencies_s", "clocks_ahead_s"),
    [
        ((0.0, 0.35), (0, 0)),
        ((0.45, 0.45), (0, 0)),
        ((0.55, 0.95), (0, 0)),
        ((0.0, 0.35), (5, 5)),
        ((0.0, 0.35), (-5, -5)),
        ((0.0, 0.35), (0.2, 0.2)),
        ((0.2, 0.0), (5, 5)),
        ((0.0, 0.35), (5, 0)),
        ((0.0, 0.35), (-5, 0)),
        ((0.1, 0.0), (0, 60)),
        ((0.1, 0.0), (0, -60)),
    ],
)
def test_messages_keep_their_true_time(latencies_s, clocks_ahead_s):
    harness = SensorHarness()
    assert harness.run(2, latencies_s, clocks_ahead_s) == pytest.approx([0, 0], abs=1e-4)
    assert harness.sensors.find_stop_reason() is None and harness.clock.jump_count == 0
    assert harness.sensors.get_clock_offset_s() == pytest.approx(-clocks_ahead_s[0], abs=1e-4)


@pytest.mark.parametrize(
    ("latencies_s", "expected"),
    [
        ((0.7, 0.0), "odometry from /odom is 0.70 s old"),
        ((0.0, 1.1), "scan from /scan is 1.10 s old"),
        ((0.0, 2.4), "scan from /scan is 2.40 s old"),
    ],
)
def test_old_data_is_a_stop_reason_that_names_topic_age_and_causes(latencies_s, expected):
    harness = SensorHarness()
    assert harness.run(1, latencies_s) == pytest.approx([0, 0], abs=1e-4)
    kind, reason = harness.sensors.find_stop_reason()
    assert kind == "sensor" and expected in reason and "backlog" in reason and "synchronised" in reason
    assert harness.sensors.find_stale_data() == reason


@pytest.mark.parametrize("clock_ahead_s", [0, 5, -5])
@pytest.mark.parametrize("backlog_s", [0.45, 4.0])
def test_backlog_never_becomes_the_offset(backlog_s, clock_ahead_s):
    harness, clocks_ahead_s = SensorHarness(), (clock_ahead_s, clock_ahead_s)
    harness.grow_backlog(backlog_s, clock_ahead_s)
    errors_s = harness.run(36000, (backlog_s, backlog_s), clocks_ahead_s, period_s=60)
    assert errors_s == pytest.approx([0, 0], abs=1e-3)
    assert (harness.sensors.find_stop_reason() is not None) == (backlog_s > 0.6)
    assert harness.run(0.1, (0, 0), clocks_ahead_s) == pytest.approx([0, 0], abs=1e-3)
    assert harness.sensors.find_stop_reason() is None and harness.clock.jump_count == 0


@pytest.mark.parametrize("clock_ahead_s", [0, 5, -5])
def test_slowly_growing_queue_is_not_followed_as_drift(clock_ahead_s):
    harness = SensorHarness()
    for elapsed_s in range(3000):
        errors_s = harness.run(1, (5e-4 * elapsed_s,) * 2, (clock_ahead_s,) * 2, period_s=1)
    assert (
        errors_s == pytest.approx([0, 0], abs=0.01)
        and "old on arrival" in harness.sensors.find_stop_reason()[1]
    )


@pytest.mark.parametrize("drift_rate", [8e-5, -8e-5])
def test_crystal_drift_is_followed(drift_rate):
    harness = SensorHarness()
    for elapsed_s in range(0, 36000, 20):
        errors_s = harness.run(20, (0, 0.35), (20 + drift_rate * elapsed_s,) * 2, period_s=20)
    assert errors_s == pytest.approx([0, 0], abs=0.002) and harness.clock.jump_count == 0


@pytest.mark.parametrize(
    ("latencies_s", "clocks_ahead_s", "expected_s"),
    [
        ((0.01, 0.35), (0, 0), 0),
        ((0, 0.35), (-0.1, -0.1), 0.1),
        ((0, 0), (-0.1, 0), 0),
        ((0, 0.35), (-5, -5), 0),
    ],
)
def test_common_age_is_what_a_clock_that_is_behind_could_explain(latencies_s, clocks_ahead_s, expected_s):
    harness = SensorHarness()
    harness.run(1, latencies_s, clocks_ahead_s)
    assert SensorTiming(harness.sensors.get_min_ages_s(), None, 0.0).common_age_s == pytest.approx(expected_s)


def test_scan_before_the_first_odometry_is_dropped():
    harness = SensorHarness()
    assert harness.deliver_message("scan", START_S, 0.35, clock_ahead_s=5) is None
    assert harness.run(0.1, (0, 0.35), (5, 5)) == pytest.approx([0, 0], abs=1e-4)


@pytest.mark.parametrize("step_s", [-100, -5, 5])
def test_step_of_the_robots_clock_is_a_jump_and_gives_a_new_offset(step_s):
    harness = SensorHarness()
    harness.run(1, (0, 0.35))
    harness.run(0.1, (0, 0.35), (step_s, step_s))
    jump_count = harness.clock.jump_count
    assert harness.run(1, (0, 0.35), (step_s, step_s)) == pytest.approx([0, 0], abs=1e-4)
    assert harness.clock.jump_count == jump_count > 0 and harness.sensors.find_stop_reason() is None


def test_jump_of_the_lidars_clock_keeps_the_odometrys_offset_during_a_backlog():
    harness = SensorHarness()
    harness.grow_backlog(0.5, clock_ahead_s=5)
    assert harness.run(1, (0.5, 0.5), (5, -100))[0] == pytest.approx(0, abs=1e-3)
    assert harness.clock.jump_count == 1


def test_repeated_stamps_are_dropped_and_cause_a_timeout():
    harness = SensorHarness()
    harness.run(1)
    stamp_s = harness.clock.get_time_s()
    for elapsed_s in (0.1, 0.2, 0.3):
        harness.deliver_message("odometry", stamp_s + elapsed_s)
        assert harness.deliver_message("scan", stamp_s - 1e-3, elapsed_s + 2e-3) is None
    assert harness.sensors.find_stop_reason() == ("sensor", "no usable scan from /scan for 0.25 s")


def test_zero_stamps_give_the_arrival_time():
    harness = SensorHarness()
    for true_s in (START_S + 0.1, START_S + 0.2):
        for role in ("odometry", "scan"):
            assert harness.deliver_message(role, true_s, clock_ahead_s=-true_s) == 0
    assert harness.sensors.find_stop_reason() is None and harness.sensors.get_clock_offset_s() == 0


@pytest.mark.parametrize(
    ("time_increment", "stamp_age_s", "expected_age_s", "expected_duration_s"),
    [
        (0.001, 0.13, 0.08, 0.1),
        (-0.001, 0.13, 0.08, 0.1),
        (0.001, 0.0, 0.05, 0.1),  # Stamped on publication.
        (0.0, 0.13, 0.13, 0.0),
        (math.nan, 0.13, 0.13, 0.0),
        (math.inf, 0.13, 0.13, 0.0),
        (1.0, 0.13, 0.13, 0.0),
    ],
)
def test_scan_time_is_the_middle_of_the_sweep(
    time_increment, stamp_age_s, expected_age_s, expected_duration_s
):
    harness = SensorHarness()
    harness.deliver_message("odometry", START_S)
    harness.sensors.on_scan(build_scan(START_S - stamp_age_s, time_increment))
    response = dict(
        harness.sensors.drain_messages(),
        time_s=START_S,
        sent_s=START_S,
        late_s=0.0,
        stop_reason=None,
        goal=None,
    )
    time_s, scan = decode_step_result(response, LidarMount()).scan
    assert (START_S - time_s, scan.sweep_duration_s) == pytest.approx((expected_age_s, expected_duration_s))


@pytest.mark.parametrize("seed", range(40))
def test_random_latency_backlog_and_offset_never_make_data_look_newer(seed):
    """The only error allowed is the part of the latency that an offset hides: the smallest one observed."""
    rng, harness, events = np.random.default_rng(seed), SensorHarness(), []
    clock_ahead_s = rng.choice([0, rng.uniform(0.1, 100), -rng.uniform(1.1, 100)])
    for role, period_s, max_latency_s in (("odometry", 0.05, 0.05), ("scan", 0.1, 0.9)):
        true_s = START_S + np.arange(0, 20, period_s)
        backlog_s = np.interp(true_s, START_S + np.arange(2, 21, 3), [0, *rng.choice([0, 0.45, 1.5, 2.8], 6)])
        latencies_s = rng.uniform(0, max_latency_s) + rng.uniform(0, 0.02, len(true_s)) + backlog_s
        arrivals_s = np.maximum.accumulate(true_s + latencies_s)
        events += [
            (*times_s, role) for times_s in zip(arrivals_s, true_s, strict=True) if rng.random() > 0.05
        ]
    hidden_s, ages_s = 0.075 if clock_ahead_s else 1e-9, {}
    for arrival_s, true_s, role in sorted(events):
        error_s = harness.deliver_message(role, true_s, arrival_s - true_s, clock_ahead_s)
        if error_s is None:
            assert role == "scan" and not ages_s
            continue
        ages_s[role] = arrival_s - true_s
        assert -1e-9 <= error_s <= hidden_s
        excess_s = max(ages_s["odometry"] - 0.6, ages_s.get("scan", 0) - 1.0)
        if not 0 <= excess_s <= hidden_s:
            assert (harness.sensors.find_stale_data() is not None) == (excess_s > 0)
    assert harness.clock.jump_count == 0


def test_step_of_the_computers_clock_is_a_jump(monkeypatch):
    clock = NodeClock(simulated=False)
    now_s = clock.get_time_s()
    assert clock.jump_count == 0
    monkeypatch.setattr("time.time", lambda: now_s - 3600)
    clock.get_time_s()
    assert clock.jump_count == 1


def test_late_simulated_clock_leaves_no_offset_once_it_catches_up(monkeypatch):
    monotonic = SimpleNamespace(time_s=0.0)
    monkeypatch.setattr("time.monotonic", lambda: monotonic.time_s)
    clock = NodeClock(simulated=True)
    stream = StampSynchronizer(clock)
    clock.set_time(10.0)
    stream.convert_stamp(10.8)
    monotonic.time_s = 0.1
    clock.set_time(10.9)
    assert stream.convert_stamp(10.9) == 10.9 and stream.age_s == 0 and clock.jump_count == 0


def test_overdue_simulated_clock_does_not_lower_the_offset(monkeypatch):
    monotonic = SimpleNamespace(time_s=0.0)
    monkeypatch.setattr("time.monotonic", lambda: monotonic.time_s)
    clock = NodeClock(simulated=True)
    stream = StampSynchronizer(clock)
    for index in range(20):
        monotonic.time_s = 0.02 * index
        if index < 10:
            clock.set_time(100 + monotonic.time_s)
        stream.convert_stamp(23 + monotonic.time_s)
    assert stream.offset_s == pytest.approx(77, abs=0.021)
