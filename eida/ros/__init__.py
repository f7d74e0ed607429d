"""The connection to a live robot over ROS 2 or ROS 1."""
