"""The safety layer's response bounds, from the summary of a finished calibration."""

from pathlib import Path

from eida.calibration.result import Calibration
from eida.platforms import Platform
from eida.safety.response_bounds import ResponseBounds


def load_response_bounds(directory: Path, platform: Platform) -> ResponseBounds:
    return Calibration.load(directory, summary_only=True).compute_response_bounds(platform)
