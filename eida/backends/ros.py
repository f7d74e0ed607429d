"""Connect to a ROS robot, describe it to its operator, and enable commands only after confirmation."""

import gc
import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eida.backends.config import MotionConfirmation, RosConfig
from eida.errors import ConfirmationRequiredError, EidaError, reject_parameters, validate_ranges
from eida.platforms import Platform
from eida.platforms.topics import Topics
from eida.recordings.scans import LidarMount
from eida.ros.client import DEFAULT_NAMES, RosClient
from eida.ros.config import RosGraphConfig
from eida.ros.preflight import PreflightResult, check_clock_rate, check_rates, run_preflight
from eida.ros.shadow_mode import ShadowChannel
from eida.ros.step_result import CommandChannel

if TYPE_CHECKING:
    from eida.ros.robot import RosRobot

_PROBING_STOP_DISTANCE_M = 0.15
_logger = logging.getLogger(__name__)
# Pairs of a label and a text, which the operator reads before the robot moves.
DescriptionRows = list[tuple[str, str]]


def build_graph_config(config: RosConfig, default_topics: Topics) -> RosGraphConfig:
    """Validate `config` and return its ROS names. `default_topics` apply where it names none."""
    validate_ranges(
        discovery_timeout_s=(config.discovery_timeout_s, 0, 600),
        sensor_timeout_s=(config.sensor_timeout_s, 0.05, 2),
        stop_distance_m=(config.stop_distance_m, 0, 2),
        deadman_button=(config.deadman_button, 0, 255),
    )
    topics = Topics(
        command=config.command_topic or default_topics.command,
        odometry=config.odometry_topic or default_topics.odometry,
        scan=config.scan_topic or default_topics.scan,
        reference=config.reference or default_topics.reference,
        deadman=config.deadman_topic or default_topics.deadman,
    )
    if not topics.deadman:
        reject_parameters(
            "without `deadman_topic`, so the robot would have no dead-man switch.",
            deadman_button=config.deadman_button,
        )
    if (topics.scan or "").lower() == "none":
        reject_parameters("without a lidar.", stop_distance_m=config.stop_distance_m)
    return RosGraphConfig(
        topics,
        command_from_file=bool(default_topics.command and not config.command_topic),
        sim_time=config.sim_time,
        sensor_timeout_s=config.sensor_timeout_s,
        deadman_button=config.deadman_button,
        discovery_timeout_s=config.discovery_timeout_s,
    ).apply_remap_rules(config.namespace, [*config.remaps, *config.launch_remaps])


@dataclass(frozen=True)
class RosConnector:
    """A validated `RosConfig` for one platform. With a `shadow_log`, the robot receives no command."""

    platform: Platform
    graph: RosGraphConfig
    stop_distance_m: float
    shadow_log: Path | None
    confirm_motion: MotionConfirmation | None

    @staticmethod
    def from_config(
        config: RosConfig,
        platform: Platform,
        confirm_motion: MotionConfirmation | None,
        default_stop_distance_m: float = _PROBING_STOP_DISTANCE_M,
    ) -> RosConnector:
        """Raise `EidaError` for whatever can be rejected without starting a ROS node."""
        graph = build_graph_config(config, platform.topics)
        shadow_log = Path(config.shadow_log) if config.shadow_log else None
        if shadow_log and shadow_log.exists():
            raise EidaError(f"{shadow_log} exists already. Give another `shadow_log`.")
        if config.shadow and not shadow_log:
            shadow_log = Path(f"runs/shadow-{datetime.now():%Y%m%d-%H%M%S}.csv")
        if not (confirm_motion or shadow_log):
            raise ConfirmationRequiredError(
                "This call moves a robot. Pass `confirm_motion`, a function that returns True if the robot may "
                "move, or use `RosConfig(shadow=True)`."
            )
        # A launch file applies its remappings to all its nodes, so only the explicit ones must match a topic.
        graph.apply_remap_rules(config.namespace, config.remaps).reject_unused_remaps(
            [*filter(None, graph.topics.model_dump().values()), *DEFAULT_NAMES]
        )
        stop_distance_m = (
            default_stop_distance_m if config.stop_distance_m is None else config.stop_distance_m
        )
        return RosConnector(platform, graph, stop_distance_m, shadow_log, confirm_motion)

    @contextmanager
    def open_client(self, needs_scan: bool) -> Iterator[tuple[RosClient, PreflightResult]]:
        """Start the ROS node and run the preflight checks. Closing the client commands zero velocity."""
        lidar = self.platform.lidar
        with closing(RosClient(self.graph, needs_scan, LidarMount(lidar.x, lidar.y, lidar.yaw))) as client:
            preflight = run_preflight(client)
            check_rates(preflight, self.graph)
            yield client, preflight

    @contextmanager
    def confirm_and_arm(
        self,
        client: RosClient,
        preflight: PreflightResult,
        rows: DescriptionRows,
        stop_on_competing_command: bool,
    ) -> Iterator[CommandChannel]:
        """Log the description, ask `confirm_motion`, and yield the channel that takes the commands."""
        description = "\n".join(
            f"{label:<11}{text}" for label, text in self._describe_topics(preflight) + rows
        )
        _logger.info(description)
        if self.shadow_log:
            _logger.info("Shadow mode: nothing is published. Commands go to %s.", self.shadow_log)
            with closing(ShadowChannel(client, self.shadow_log)) as channel:
                yield channel
            return
        # Only True confirms: `input` as the callback would otherwise take "no" for consent.
        if not self.confirm_motion or self.confirm_motion(description) is not True:
            raise EidaError("Not confirmed, so nothing has moved.")
        with ExitStack() as stack:
            if not gc.get_freeze_count():
                stack.callback(gc.unfreeze)
            gc.freeze()  # A full collection over all imported modules would take longer than a control period.
            client.enable_commands(stop_on_competing_command)
            yield client

    @contextmanager
    def open_robot(self, motion_plan: str, sector_count: int = 0) -> Iterator[RosRobot]:
        """Yield the robot to probe or record. Its lidar must cover `sector_count` sectors of a policy's input."""
        from eida.ros.lidar import LidarState
        from eida.ros.robot import RosRobot

        with self.open_client(needs_scan=sector_count > 0) as (client, preflight):
            check_clock_rate(preflight)
            if sector_count:
                LidarState(self.platform, preflight.scans).check_sectors(sector_count)
            elif preflight.scans:
                LidarState(self.platform, preflight.scans).check_front_occlusion()
            vx, vy, wz = self.platform.velocity_limits
            limits = (
                f"vx up to {vx:g} m/s, {f'vy {vy:g} m/s, ' if vy else ''}wz {wz:.3g} rad/s; {motion_plan}"
            )
            rows = [("Limits", limits), *self._describe_workspace(preflight)]
            with self.confirm_and_arm(client, preflight, rows, stop_on_competing_command=True) as channel:
                yield RosRobot(
                    channel,
                    self.platform,
                    self.graph.topics.reference,
                    preflight.scans,
                    self.stop_distance_m,
                    preflight.timing.common_age_s,
                )

    def _describe_topics(self, preflight: PreflightResult) -> DescriptionRows:
        topics, rates_hz = preflight.robot_topics, preflight.rates_hz
        competitors = ", ".join(topics.competing_publishers)
        rows = [
            (
                f"ROS {preflight.version}",
                "on simulated time" if preflight.sim_time else "on the system clock",
            ),
            ("Command", f"{topics.command}, subscribed to by {', '.join(topics.command_subscribers)}"),
            ("", f"{competitors} may also publish there" if competitors else ""),
            ("Odometry", f"{topics.odometry.topic} at {rates_hz['odometry']:.0f} Hz"),
            ("Reference", str(topics.reference or "")),
        ]
        if topics.scan:
            scan, source = preflight.scans[-1], "tf" if preflight.mount_from_tf else "the platform file"
            mount = f"x {scan.mount.x:.2f} m, y {scan.mount.y:.2f} m, yaw {math.degrees(scan.mount.yaw):.0f}°"
            rows += [
                ("Scan", f"{topics.scan.topic} at {rates_hz['scan']:.0f} Hz, {len(scan.ranges)} beams"),
                ("", f"mounted at {mount}{', upside down' if scan.mount.upside_down else ''}, says {source}"),
                ("Stop", f"at a clearance of {self.stop_distance_m:g} m from any scanned obstacle"),
            ]
        else:
            rows.append(("Scan", "none, so NOTHING STOPS THE ROBOT AT AN OBSTACLE"))
        return [row for row in (*rows, ("Dead-man", str(topics.deadman or "none"))) if row[1]]

    def _describe_workspace(self, preflight: PreflightResult) -> DescriptionRows:
        workspace = self.platform.workspace
        corners = ", ".join(f"({x:g}, {y:g})" for x, y in workspace.corners)
        rows = [("Workspace", f"{corners} in m from the robot's current pose, x forward and y left")]
        if preflight.scans:
            points, planes = preflight.scans[-1].compute_points_body(), workspace.half_planes
            distances = np.hypot(*points[(points @ planes[:, :2].T < planes[:, 2]).all(axis=1)].T)
            if len(distances := distances[distances > self.platform.footprint.outer_radius]):
                rows.append(("", f"the scan shows an obstacle inside it, {distances.min():.1f} m away"))
        return rows
