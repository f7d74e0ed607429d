"""The dynamic window approach, as implemented by ROS's `TrajectoryPlannerROS`."""
