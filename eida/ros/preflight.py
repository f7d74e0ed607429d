"""Check a live robot's topics, rates and timing without moving it."""

import math
import time
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from eida.errors import EidaError
from eida.recordings.message_types import SCAN_MATCHING_REFERENCE
from eida.recordings.scans import Scan
from eida.ros.client import RosClient
from eida.ros.config import RosGraphConfig
from eida.ros.step_result import SensorTiming
from eida.ros.topic_discovery import RobotTopics, TopicEndpoint

_STEP_S = 0.05
PREFLIGHT_MESSAGE_COUNT = 5
_MAX_TIMEOUT_FRACTION = 0.9  # The limit on a sensor's period, as a fraction of the sensor timeout.
# How long a backlog from the start-up may take to clear.
_BACKLOG_TIMEOUT_S = 2.0
# A command can wait for `/clock` for one period, and a longer delay than this invalidates a probe.
MAX_PROBING_CLOCK_PERIOD_S = 0.04


@dataclass(frozen=True)
class PreflightResult:
    """The observations of `run_preflight`.

    Attributes:
        version: The ROS version, 1 or 2.
        graph: Every publisher and subscriber.
        robot_topics: The topics that were selected for the robot.
        rates_hz: The rate of the `odometry`, and of the `scan` and the `reference` if there are any.
        scans: The first scans, with their mount. Empty for a robot without a lidar.
        mount_from_tf: Whether that mount is from tf. Otherwise it is the client's default.
        timing: The sensors' latency and the clock's period.
    """

    version: int
    sim_time: bool
    graph: list[TopicEndpoint]
    robot_topics: RobotTopics
    rates_hz: dict[str, float]
    scans: list[Scan]
    mount_from_tf: bool
    timing: SensorTiming


def connect_and_run_preflight(config: RosGraphConfig) -> PreflightResult:
    """Run the preflight on a temporary connection."""
    with closing(RosClient(config)) as client:
        return run_preflight(client)


def run_preflight(client: RosClient) -> PreflightResult:
    """Wait for a few messages of every sensor."""
    topics, deadline = (
        client.robot_topics,
        time.monotonic() + max(client.graph_config.discovery_timeout_s, 5.0),
    )
    sources = {"odometry": topics.odometry, "scan": topics.scan, "reference": topics.reference}
    times_s: dict[str, list[float]] = {
        role: [] for role, source in sources.items() if source not in (None, SCAN_MATCHING_REFERENCE)
    }
    scans: list[Scan] = []
    is_clock_running = False
    while pending_roles := [role for role in times_s if len(times_s[role]) < PREFLIGHT_MESSAGE_COUNT]:
        if time.monotonic() > deadline:
            raise EidaError(
                _describe_missing_data(client, pending_roles[0], sources[pending_roles[0]], is_clock_running)
            )
        result = client.step(np.zeros(3), _STEP_S)
        is_clock_running = np.isfinite(result.time_s)
        times_s["odometry"] += result.odometry[:, 0].tolist()
        times_s.get("reference", []).extend(result.reference[:, 0])
        if result.scan:
            times_s["scan"].append(result.scan[0])
            scans.append(result.scan[1])
    rates_hz = {role: estimate_rate_hz(role_times_s) for role, role_times_s in times_s.items()}
    # The static transforms may have arrived after the first scans.
    scans = [scan for scan in scans if scan.mount == scans[-1].mount]
    timing = _measure_timing(client)
    return PreflightResult(
        client.version, client.sim_time, client.graph, topics, rates_hz, scans, client.mount_from_tf, timing
    )


def estimate_rate_hz(times_s: list[float]) -> float:
    return 1 / max(float(np.median(np.diff(times_s))), 1e-3)


def is_rate_sufficient(rate_hz: float, timeout_s: float) -> bool:
    return rate_hz * timeout_s * _MAX_TIMEOUT_FRACTION >= 1


def check_rates(preflight: PreflightResult, config: RosGraphConfig) -> None:
    """Reject a sensor that is too slow for the sensor timeout, or whose data is too old on arrival."""
    if reason := preflight.timing.stale_reason:
        raise EidaError(
            f"Cannot start: {reason}. Check the network and the CPU load, and synchronise the clocks with chrony."
        )
    for role, rate_hz in preflight.rates_hz.items():
        check_rate(role, rate_hz, config.sensor_timeout_s)


def check_rate(role: str, rate_hz: float, timeout_s: float) -> None:
    """Reject a sensor whose period is so long that it would trigger its own timeout."""
    if not is_rate_sufficient(rate_hz, timeout_s):
        raise EidaError(
            f"The {role} arrives at {rate_hz:.1f} Hz, and the robot is stopped after {timeout_s:g} s without it. "
            "Publish it faster, or raise the sensor timeout (--sensor-timeout), which delays that stop."
        )


def check_clock_rate(preflight: PreflightResult) -> None:
    """Reject a `/clock` that is too coarse to time the commands of `calibrate`, `adapt` and `collect`."""
    period_s = preflight.timing.clock_period_s
    if period_s > MAX_PROBING_CLOCK_PERIOD_S + 1e-6:
        raise EidaError(
            f"/clock is published at {1 / period_s:.3g} Hz, and timing the commands needs at least "
            f"{1 / MAX_PROBING_CLOCK_PERIOD_S:g} Hz. Raise the simulator's rate: in Gazebo Classic, set the "
            "publish_rate parameter of gazebo_ros_init to 100."
        )


def _measure_timing(client: RosClient) -> SensorTiming:
    """Wait until the clock's period is known and no data is too old, or for `_BACKLOG_TIMEOUT_S`."""
    deadline, timing = time.monotonic() + _BACKLOG_TIMEOUT_S, client.get_timing()
    while (timing.stale_reason or math.isnan(timing.clock_period_s)) and time.monotonic() < deadline:
        client.step(np.zeros(3), _STEP_S)
        timing = client.get_timing()
    return timing


def _describe_missing_data(client: RosClient, role: str, source: object, is_clock_running: bool) -> str:
    if not is_clock_running:
        return "Simulated time is on, but /clock is silent. Start the simulator, or give --no-sim-time."
    if isinstance(source, str):
        return (
            f"--reference {source} is neither a pose topic nor a tf frame in which the robot's pose is updated. "
            f"Known frames: {', '.join(client.frame_names[:20])}."
        )
    return f"{source} gives no usable {role}: too few messages, constant stamps, or NaN. Check its driver."
