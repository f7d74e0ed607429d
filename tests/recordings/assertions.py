"""Calibrate from logs, and compare the result with the true parameters."""

import pytest

from eida.calibration.offline.identification import identify_parameters
from eida.recordings.logs import open_logs
from eida.recordings.read_options import build_read_options
from tests.recordings.synthetic import TRUTH


def calibrate_logs(*logs, **read_options):
    loaded = open_logs(logs, build_read_options(**read_options))
    return loaded, identify_parameters(loaded.recording, loaded.command_timeout_s)


def assert_identifies(result, truth=TRUTH, names=("gain_x", "gain_yaw", "delay_s", "lag_s")):
    """Assert that each mean is near the true value, and that each interval contains it."""
    for name in names:
        expected, interval = getattr(truth, name), result.intervals_by_name[name]
        assert interval, result.unidentified_reasons[name]
        assert interval["low"] <= expected <= interval["high"], (name, interval)
        assert interval["mean"] == (
            pytest.approx(expected, abs=0.04) if name.endswith("_s") else pytest.approx(expected, rel=0.025)
        )
