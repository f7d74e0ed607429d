"""Drive a robot with a navigator behind the safety layer."""
