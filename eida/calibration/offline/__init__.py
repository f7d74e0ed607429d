"""Calibration from a recorded log."""
