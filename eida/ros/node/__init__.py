"""Code that runs in ROS's own Python, which may be 3.8. It imports only NumPy and `eida.transforms`."""
