"""The ROS message types that eida reads, from bags and from live topics, spelled `package/Name`."""

ODOMETRY_TYPE, SCAN_TYPE, TF_TYPE = "nav_msgs/Odometry", "sensor_msgs/LaserScan", "tf2_msgs/TFMessage"
COMMAND_TYPES = ("geometry_msgs/Twist", "geometry_msgs/TwistStamped")
TWIST_TYPES = (*COMMAND_TYPES, "geometry_msgs/TwistWithCovarianceStamped")
ACKERMANN_TYPES = ("ackermann_msgs/AckermannDrive", "ackermann_msgs/AckermannDriveStamped")
STAMPED_POSE_TYPES = (
    ODOMETRY_TYPE,
    "geometry_msgs/PoseStamped",
    "geometry_msgs/PoseWithCovarianceStamped",
    "geometry_msgs/TransformStamped",
)
POSE_TYPES = (*STAMPED_POSE_TYPES, "geometry_msgs/Pose", "geometry_msgs/Pose2D")
# The value of `topics.reference` that selects scan matching instead of a pose topic.
SCAN_MATCHING_REFERENCE = "scans"


def qualify_type(message_type: str) -> str:
    """Return `package/msg/Name`, the spelling in bags, for `package/Name`."""
    return message_type.replace("/", "/msg/")
