"""Cautious bounds on how a robot follows velocity commands."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat

from eida.storage.files import Settings

# The slowest and most aggressive robot that `eida adapt` accepts.
MAX_GAIN, MAX_DELAY_S, MAX_LAG_S = 5.0, 0.6, 1.5
MIN_DECELERATION, MIN_YAW_DECELERATION = 0.3, 0.5
# Wheel odometry cannot show a skid, so harder braking than this is never relied on.
MAX_DECELERATION, MAX_YAW_DECELERATION = 2.5, 6.0

# Beyond a calibration's 90% interval, for what its model leaves out.
_GAIN_FACTOR, _LAG_FACTOR, _DECELERATION_FACTOR, _TIME_MARGIN_S = 1.15, 1.2, 0.7, 0.03

Intervals = Mapping[str, Mapping[str, Any] | None]


class ResponseBounds(Settings):
    """What a calibration established. A bound that is None is unknown, and is estimated while driving.

    Attributes:
        gains: Upper bounds on the steady-state gains of vx, vy and wz.
        delay_s, lag_s: Upper bounds on the dead time and on the time constant.
        deceleration, yaw_deceleration: Lower bounds on braking, in m/s² and rad/s².
    """

    gains: tuple[PositiveFloat | None, PositiveFloat | None, PositiveFloat | None] = (None, None, None)
    delay_s: NonNegativeFloat | None = None
    lag_s: NonNegativeFloat | None = None
    deceleration: PositiveFloat | None = None
    yaw_deceleration: PositiveFloat | None = None

    def describe_bounds(self) -> str:
        """Return the known bounds in words."""
        gain = max(filter(None, self.gains), default=None)
        parts = (
            (gain, "gain up to {:.2f}"),
            (self.delay_s, "dead time up to {:.2f} s"),
            (self.lag_s, "time constant up to {:.2f} s"),
            (self.deceleration, "braking of at least {:.2f} m/s²"),
        )
        return ", ".join(text.format(value) for value, text in parts if value is not None)

    @staticmethod
    def from_intervals(intervals: Intervals) -> ResponseBounds:
        """Convert the `parameters` and `summarize_extended_parameters` of a summary, each with its `low` and `high`."""

        def find_upper_bound(names: Sequence[str], factor: float, margin: float = 0.0) -> float | None:
            highs = [abs(interval["high"]) for name in names if (interval := intervals.get(name))]
            return factor * max(highs) + margin if highs and max(highs) + margin > 0 else None

        def find_deceleration(name: str, unlimited: float) -> float | None:
            if name not in intervals:
                return None
            interval = intervals[name]
            return min(_DECELERATION_FACTOR * interval["low"], unlimited) if interval else unlimited

        gain_x, gain_y, gain_yaw = (
            find_upper_bound([f"gain_{axis}{side}" for side in ("", "_forward", "_reverse")], _GAIN_FACTOR)
            for axis in ("x", "y", "yaw")
        )
        return ResponseBounds(
            gains=(gain_x, gain_y, gain_yaw),
            delay_s=find_upper_bound(["delay_s"], 1.0, _TIME_MARGIN_S),
            lag_s=find_upper_bound(["lag_s", "lag_y_s", "lag_yaw_s"], _LAG_FACTOR, _TIME_MARGIN_S),
            deceleration=find_deceleration("acceleration", MAX_DECELERATION),
            yaw_deceleration=find_deceleration("yaw_acceleration", MAX_YAW_DECELERATION),
        )


TYPICAL_RESPONSE = ResponseBounds(
    gains=(1.2, 1.2, 1.5), delay_s=0.1, lag_s=0.2, deceleration=1.5, yaw_deceleration=3.0
)
