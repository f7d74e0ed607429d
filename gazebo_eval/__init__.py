"""The Jackal in Gazebo, run headless and in lock-step."""
