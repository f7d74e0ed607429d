"""Elastic bands, as implemented by ROS's `eband_local_planner` for a differential drive."""
