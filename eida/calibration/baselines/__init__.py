"""The published estimator and selector."""
