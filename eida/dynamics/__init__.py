"""Models of how a robot follows commands, and fitting them to recordings."""
