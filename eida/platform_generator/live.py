"""Detect a platform's topics and lidar on a live robot. Nothing is published."""

from eida.platform_generator.builder import SourcedValue
from eida.platform_generator.detected_values import DetectedValues
from eida.ros.config import RosGraphConfig
from eida.ros.preflight import connect_and_run_preflight


def detect_live_values(ros_config: RosGraphConfig) -> DetectedValues:
    preflight = connect_and_run_preflight(ros_config)
    topics, detected = preflight.robot_topics, DetectedValues(scans=preflight.scans)
    detected.field_values["topics.command"] = SourcedValue(
        topics.command.topic, f"subscribed to by {', '.join(topics.command_subscribers)}"
    )
    detected.field_values["topics.odometry"] = SourcedValue(
        topics.odometry.topic, f"at {preflight.rates_hz['odometry']:.0f} Hz"
    )
    if topics.scan:
        detected.scan_topic = topics.scan.topic
        detected.field_values["topics.scan"] = SourcedValue(
            topics.scan.topic, f"at {preflight.rates_hz['scan']:.0f} Hz"
        )
        if preflight.mount_from_tf:
            detected.add_mount(preflight.scans[-1].mount, "from tf")
    return detected
