"""ROS's `move_base` around a local planner, as the BARN challenge configures it."""
