"""Track people and other moving obstacles in lidar scans."""
