"""The comparison of calibration methods."""
