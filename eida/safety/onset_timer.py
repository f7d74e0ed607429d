"""Time how long a robot at rest takes to show any motion, to notice a dead time beyond the worst case."""

import math

from eida.safety.response_bounds import MAX_DELAY_S

# A robot with the worst dead time needs a little longer to reach a measurable speed.
_PLAUSIBLE_ONSET_S = MAX_DELAY_S + 0.4
_MAX_ONSET_S = 3.0


class OnsetTimer:
    """A constant latency of over a second looks like a clock offset, and shows only as a late response."""

    def __init__(self) -> None:
        self._min_onset_s, self._first_command_s = math.inf, math.nan
        self._last_command_s = self._now_s = -math.inf
        self._is_moving = False

    def record_command(self, sent_s: float) -> None:
        """Record the time of a command that is not zero."""
        if not self._is_moving and sent_s - self._last_command_s > max(
            self.get_min_delay_s(), _PLAUSIBLE_ONSET_S
        ):
            self._first_command_s = sent_s
        self._last_command_s = sent_s

    def record_motion(self, time_s: float, is_moving: bool) -> None:
        self._now_s, self._is_moving = time_s, is_moving
        if is_moving and time_s > self._first_command_s:
            self._min_onset_s = min(self._min_onset_s, time_s - self._first_command_s)
            self._first_command_s = math.nan

    def get_min_delay_s(self) -> float:
        """Return the dead time that has to be assumed at least: 0 unless every start so far was implausibly late."""
        onset_s = (
            self._min_onset_s if math.isfinite(self._min_onset_s) else self._now_s - self._first_command_s
        )
        return min(onset_s, _MAX_ONSET_S) if onset_s > _PLAUSIBLE_ONSET_S else 0.0
