"""Navigators, which map a scan, odometry and a goal to a twist, and the trials that evaluate them."""
