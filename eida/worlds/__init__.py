"""Generated and BARN worlds, lidar ray casting and collision checking."""
