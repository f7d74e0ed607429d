"""The identifiability result of one parameter."""

from typing import NamedTuple

import numpy as np

# An identified parameter as `summary.json` stores it: `mean`, `low` and `high`.
Interval = dict[str, float]


class ParameterEstimate(NamedTuple):
    """A parameter's mean and 90% interval. All three are NaN if it has an `unidentified_reason`."""

    mean: float = np.nan
    low: float = np.nan
    high: float = np.nan
    unidentified_reason: str | None = None

    @staticmethod
    def from_errors(mean: float, *half_widths: float) -> ParameterEstimate:
        """Build a symmetric interval from independent errors, each half a 90% interval."""
        half_width = np.linalg.norm(half_widths)
        return ParameterEstimate(float(mean), float(mean - half_width), float(mean + half_width))

    @property
    def is_identified(self) -> bool:
        return self.unidentified_reason is None

    @property
    def interval(self) -> Interval | None:
        """The form that `summary.json` stores: None if the parameter is not identified."""
        return {"mean": self.mean, "low": self.low, "high": self.high} if self.is_identified else None
