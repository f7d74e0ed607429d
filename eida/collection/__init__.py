"""Recording a simulated or a live robot."""
