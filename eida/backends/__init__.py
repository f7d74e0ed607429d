"""Robot configurations, the registry of simulators, and the only constructors of robots."""
