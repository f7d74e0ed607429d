"""Reference poses that a bag has no topic for: the trajectory of a tf frame, or of matched scans."""

from dataclasses import replace

import numpy as np

from eida.errors import EidaError
from eida.progress import ProgressCallback, bind_progress
from eida.recordings import streams
from eida.recordings.bags import Bag, convert_scan_message, get_stamp_s
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.lidar_mount import MountEstimate, check_mount, estimate_mounts, is_contradicted
from eida.recordings.message_types import SCAN_MATCHING_REFERENCE
from eida.recordings.read_options import LogReadOptions
from eida.recordings.recording import POSE
from eida.recordings.scan_matching import ScanMatcher
from eida.recordings.scans import LidarMount
from eida.recordings.streams import LogTopic, TimeSeries
from eida.recordings.time_sync import compute_scan_latency, remove_jitter
from eida.recordings.transform_buffer import BagTransformBuffer

_MOUNT_HINT = "For this log, give a --platform with lidar.yaw = {yaw}."


def derive_reference_pose(
    bag: Bag,
    requested: str | None,
    commands: TimeSeries,
    odometry: TimeSeries | None,
    body_frame: str,
    options: LogReadOptions,
    diagnostics: LogDiagnostics,
) -> TimeSeries | None:
    """Return the pose that `requested` names, by default the body's in the odometry frame; None if absent."""
    frames = BagTransformBuffer(bag)
    base = frames.find_base_frame(body_frame)
    if requested == SCAN_MATCHING_REFERENCE:
        if not (topic := streams.select_scan_topic(bag.topics, options, bag.name)):
            return None
        frame = next(bag.read_messages([topic.name]))[2].header.frame_id
        tf_mount = frames.lookup_mount(frame, base) if base else None
        estimates = estimate_bag_mounts(bag, topic.name, commands, odometry, tf_mount)
        mount = _select_mount(tf_mount, estimates, f"{bag.name}: {topic.name}", options, diagnostics)
        return _match_scans(bag, topic, mount, odometry, diagnostics, options.on_progress)
    base_ancestors = frames.get_ancestors(base)[1:] if base else []
    frame = (
        requested.lstrip("/")
        if requested
        else next(
            (name for name in base_ancestors if "odom" in name), base_ancestors[-1] if base_ancestors else ""
        )
    )
    if base and frame in base_ancestors:
        return frames.compute_trajectory(base, frame)
    # Motion capture gives the robot a frame of its own, outside the robot's tree.
    if len(chain := frames.get_ancestors(frame)) > 1:
        return frames.compute_trajectory(frame, chain[-1])
    if options.topics.reference:
        raise EidaError(
            f"{bag.name}: --reference {requested} is neither a pose topic nor a tf frame that the robot "
            "moves in. Pose topics: "
            f"{streams.format_topics([topic for topic in bag.topics if topic.has_pose])}. Frames: "
            f"{', '.join(frames.frame_names[:12]) or 'none'}."
        )
    return None


def estimate_bag_mounts(
    bag: Bag,
    scan_topic_name: str,
    commands: TimeSeries,
    odometry: TimeSeries | None,
    tf_mount: LidarMount | None,
) -> list[MountEstimate]:
    """Estimate the mount of the lidar on `scan_topic_name`; see `estimate_mounts`."""
    if not len(commands.time_s):
        return []
    if any(topic.is_ackermann and topic.name == commands.name for topic in bag.topics):
        # A steering angle turns the robot in proportion to its signed speed.
        yaw_rate = commands.values["wz"] * commands.values["vx"]
        commands = replace(commands, values={**commands.values, "wz": yaw_rate})
    scans = (
        (time_s, convert_scan_message(message, LidarMount()))
        for _, time_s, message in bag.read_messages([scan_topic_name])
    )
    return estimate_mounts(scans, commands, odometry, upside_down=bool(tf_mount and tf_mount.upside_down))


def _match_scans(
    bag: Bag,
    topic: LogTopic,
    mount: LidarMount,
    odometry: TimeSeries | None,
    diagnostics: LogDiagnostics,
    on_progress: ProgressCallback | None,
) -> TimeSeries:
    odometry_path = None
    if odometry and odometry.has_signals(*POSE):
        pose = odometry.select_signals(POSE).drop_incomplete_messages()
        odometry_time_s = remove_jitter(pose.time_s, pose.stamps_s)
        odometry_path = pose.values["x"], pose.values["y"], np.unwrap(pose.values["yaw"])
    matcher, rows = ScanMatcher(), []
    report_progress = bind_progress(on_progress, "Matching scans", topic.message_count)
    for _, time_s, message in bag.read_messages([topic.name]):
        initial_guess = (
            np.array([np.interp(time_s, odometry_time_s, row) for row in odometry_path])
            if odometry_path
            else None
        )
        match = matcher.update(scan := convert_scan_message(message, mount), initial_guess)
        rows.append((time_s, get_stamp_s(message), scan.sweep_duration_s, *match.pose, not match.constrained))
        report_progress(len(rows), "")
    logged_s, stamps_s, sweeps_s, x, y, yaw, is_degenerate = np.array(rows, float).T
    diagnostics.count_fault("unmatched_scans", is_degenerate.sum())
    # A match fits all beams at once, so it gives the pose at mid-sweep, in whichever order they were measured.
    sweep_s = float(np.median(sweeps_s))
    time_s = logged_s - compute_scan_latency(logged_s, stamps_s, sweep_s, odometry) + sweep_s / 2
    values = {"x": x, "y": y, "yaw": yaw}
    return TimeSeries(
        f"scans matched on {topic.name}", time_s, values, stamps_s + sweep_s / 2, is_degenerate > 0
    )


def _select_mount(
    tf_mount: LidarMount | None,
    estimates: list[MountEstimate],
    lidar_name: str,
    options: LogReadOptions,
    diagnostics: LogDiagnostics,
) -> LidarMount:
    """Return the first of tf's mount and the platform's that the scans agree with; without both, the estimate."""
    mounts = {"tf": tf_mount} if tf_mount else {}
    if options.platform:
        lidar = options.platform.lidar
        mounts["the platform"] = LidarMount(
            lidar.x, lidar.y, lidar.yaw, bool(tf_mount and tf_mount.upside_down)
        )
    if not mounts:
        best = next(
            (estimate for estimate in estimates if estimate.precise_yaw is not None), MountEstimate("", None)
        )
        mount = LidarMount(*best.position or (0.0, 0.0), best.yaw or 0.0)
        check_mount(mount, "the default", estimates, lidar_name, _MOUNT_HINT)
        diagnostics.add_note(
            f"Neither tf nor a platform gives the lidar's mount. Assuming x = {mount.x:.2f} m, "
            f"y = {mount.y:.2f} m, yaw = {mount.yaw:.2f} rad{', as estimated from the motion' if best.source else ''}."
        )
        return mount
    origin = next(
        (name for name, mount in mounts.items() if not is_contradicted(mount, estimates)), next(iter(mounts))
    )
    check_mount(mounts[origin], origin, estimates, lidar_name, _MOUNT_HINT)
    if tf_mount and origin != "tf":
        diagnostics.add_note(
            "The scans contradict the lidar's mount in tf, so the platform's is used. Correct tf."
        )
    return mounts[origin]
