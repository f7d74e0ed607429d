"""The node's clock, and the conversion of each sensor's stamps to it.

A message's delay is its arrival time minus its stamp: the sum of its latency and of the offset between two clocks.
Where the two cannot be separated the delay counts as latency, so that data is never taken for newer than it is.
"""

from __future__ import annotations

import math
import time
from collections import deque

# The largest minimum delay that counts as latency. A larger one is a clock offset.
MAX_ODOMETRY_LATENCY_S = 1.0
MAX_SENSOR_LATENCY_S = 2.5
_JUMP_S = 0.25
# How far a stamp may lead a common clock. A simulated clock is a message, which may itself be late.
_MAX_LEAD_S, _MAX_SIMULATED_LEAD_S = 0.03, 0.5
# Two crystals of 50 ppm each. A delay that is more than `_DRIFT_BAND_S` above the minimum is a backlog, not drift.
_MAX_DRIFT_RATE, _DRIFT_BAND_S = 1e-4, 0.02
_MIN_PERIOD_SAMPLES = 5


class NodeClock:
    """The computer's time, or with `simulated` the last time passed to `set_time`.

    Attributes:
        jump_count: How often this clock or a sensor's has jumped.
        epoch: How often this clock has jumped, which invalidates every offset.
        skipped_s: The sum of a simulated clock's large forward steps, by which it may have been late before.
    """

    def __init__(self, simulated: bool) -> None:
        self.simulated, self.jump_count, self.epoch, self.skipped_s = simulated, 0, 0, 0.0
        self._time_s = math.nan if simulated else time.time()
        self._updated_monotonic_s = time.monotonic()
        self._steps_s: deque[float] = deque(maxlen=100)

    def get_time_s(self) -> float:
        """Return the time, or NaN until a simulated clock has been set."""
        if not self.simulated:
            time_s, monotonic_s = time.time(), time.monotonic()
            if abs(time_s - self._time_s - (monotonic_s - self._updated_monotonic_s)) > _JUMP_S:
                self._record_jump()
            self._time_s, self._updated_monotonic_s = time_s, monotonic_s
        return self._time_s

    def set_time(self, time_s: float) -> None:
        if time_s != self._time_s:
            step_s, monotonic_s = time_s - self._time_s, time.monotonic()
            # Messages may be dropped, and a simulator may run faster than real time.
            if step_s < 0 or step_s > _JUMP_S + 10 * (monotonic_s - self._updated_monotonic_s):
                self._record_jump()
            elif step_s > _JUMP_S:
                self.skipped_s += step_s
            if step_s > 0:
                self._steps_s.append(step_s)
            self._time_s, self._updated_monotonic_s = time_s, monotonic_s

    @property
    def period_s(self) -> float:
        """A simulated clock's smallest recent step, as messages may be dropped. NaN at first; 0 if not simulated."""
        if not self.simulated:
            return 0.0
        return min(self._steps_s) if len(self._steps_s) >= _MIN_PERIOD_SAMPLES else math.nan

    @property
    def stall_duration_s(self) -> float:
        """How long a simulated clock has not advanced, in real seconds."""
        return time.monotonic() - self._updated_monotonic_s if self.simulated else 0.0

    def _record_jump(self) -> None:
        self.jump_count += 1
        self.epoch += 1


class ManualClock(NodeClock):
    """A deterministic substitute for the computer's clock. Only a step backwards is a jump."""

    def __init__(self, time_s: float = 0.0) -> None:
        super().__init__(simulated=False)
        self._time_s = time_s

    def get_time_s(self) -> float:
        return self._time_s

    def set_time(self, time_s: float) -> None:
        if time_s < self._time_s:
            self._record_jump()
        self._time_s = time_s


class _MinimumDelay:
    """The smallest delay observed, which may rise at the rate of crystal drift and no faster."""

    def __init__(self) -> None:
        self.value_s, self._updated_s = math.inf, -math.inf

    def update(self, delay_s: float, now_s: float, allow_drift: bool = True) -> None:
        if delay_s <= self.value_s + _DRIFT_BAND_S:
            drift_s = _MAX_DRIFT_RATE * (now_s - self._updated_s) if allow_drift else 0.0
            self.value_s, self._updated_s = min(delay_s, self.value_s + drift_s), now_s


class StampSynchronizer:
    """One topic's messages. Used directly, it is the odometry's stream, which defines the robot's clock.

    Attributes:
        offset_s: Added to a stamp to give the node's time. NaN until a stamped message has arrived.
        min_age_s: The smallest age on arrival since the last jump.
        age_s: The last message's age on arrival.
        arrival_s: When the last new message arrived, on the node's clock.
        reset_count: How often the offset has been discarded or has jumped.
    """

    offset_s: float
    _stamp_s: float

    def __init__(self, clock: NodeClock) -> None:
        self._clock = clock
        self._max_lead_s = _MAX_SIMULATED_LEAD_S if clock.simulated else _MAX_LEAD_S
        self.arrival_s, self.age_s, self.reset_count = -math.inf, 0.0, 0
        self._reset()

    def convert_stamp(self, stamp_s: float) -> float | None:
        """Return the node's time for the stamp of a message that has just arrived, or None to drop it.

        A repeated stamp is dropped. A stamp of zero, which some drivers leave, gives the arrival time.
        """
        clock, now_s = self._clock, self._clock.get_time_s()
        if math.isnan(now_s) or clock.stall_duration_s > _JUMP_S:
            return None
        if self._epoch != clock.epoch:
            self._reset()
        if not stamp_s:
            is_repeat, self.arrival_s, self.age_s, self.min_age_s = now_s == self.arrival_s, now_s, 0.0, 0.0
            return None if is_repeat else now_s
        if stamp_s < self._stamp_s - _JUMP_S:
            clock.jump_count += 1
            self._reset()
        if stamp_s <= self._stamp_s or not self._can_estimate_offset():
            return None
        self._discount_clock_lag()
        # A simulated clock that is overdue makes the delay look smaller, which must not lower an offset permanently.
        is_overdue = abs(self.offset_s) > 0 and clock.stall_duration_s > clock.period_s
        overdue_s = clock.stall_duration_s - clock.period_s if is_overdue else 0.0
        self._update_offset(now_s + overdue_s - stamp_s, now_s)
        self._stamp_s, self.arrival_s, self.age_s = stamp_s, now_s, now_s - stamp_s - self.offset_s
        return stamp_s + self.offset_s

    def has_timed_out(self, timeout_s: float) -> bool:
        return not 0 <= self._clock.get_time_s() - self.arrival_s <= timeout_s

    def get_shared_offset_s(self) -> float:
        """Return the offset for other sensors on this clock: 0 without stamps, NaN before the first message."""
        if self._epoch != self._clock.epoch or math.isinf(self.min_age_s):
            return math.nan
        return 0.0 if math.isnan(self.offset_s) else self.offset_s

    def _reset(self) -> None:
        self._epoch, self._skipped_s, self._stamp_s = self._clock.epoch, self._clock.skipped_s, -math.inf
        self._min_delay, self.offset_s, self.min_age_s = _MinimumDelay(), math.nan, math.inf
        self.reset_count += 1

    def _can_estimate_offset(self) -> bool:
        return True

    def _discount_clock_lag(self) -> None:
        """Discard a negative offset that only came from a late simulated clock, which has now caught up."""
        skipped_s, self._skipped_s = self._clock.skipped_s - self._skipped_s, self._clock.skipped_s
        if skipped_s and -skipped_s - self._max_lead_s <= self.offset_s < 0:
            self._reset()
            self._min_delay.value_s = 0.0

    def _update_offset(self, delay_s: float, now_s: float) -> None:
        # Without an offset there is no drift to follow, and a growing latency must not reach the threshold.
        self._min_delay.update(delay_s, now_s, allow_drift=self.offset_s != 0)
        min_delay_s = self._min_delay.value_s
        is_latency = -self._max_lead_s <= min_delay_s <= MAX_ODOMETRY_LATENCY_S
        self._set_offset(0.0 if is_latency else min_delay_s)
        self.min_age_s = min_delay_s - self.offset_s

    def _set_offset(self, offset_s: float) -> None:
        if abs(offset_s - self.offset_s) > _JUMP_S:
            self._clock.jump_count += 1
            self.reset_count += 1
        self.offset_s = offset_s


class SensorStampSynchronizer(StampSynchronizer):
    """A scan or reference stream: on the odometry's clock, else on the computer's, else on one of its own."""

    def __init__(self, clock: NodeClock, odometry: StampSynchronizer) -> None:
        self._odometry = odometry
        super().__init__(clock)

    def _reset(self) -> None:
        super()._reset()
        self._reset_shared_clocks()

    def _reset_shared_clocks(self) -> None:
        self._odometry_reset_count, self.offset_s = self._odometry.reset_count, math.nan
        self._min_ages_s = [math.inf, math.inf]  # On the odometry's clock, and on the computer's.

    def _can_estimate_offset(self) -> bool:
        return not math.isnan(self._odometry.get_shared_offset_s())

    def _update_offset(self, delay_s: float, now_s: float) -> None:
        odometry = self._odometry
        odometry_offset_s = odometry.get_shared_offset_s()
        fits_computer = -self._max_lead_s <= min(self._min_ages_s[1], delay_s) <= MAX_SENSOR_LATENCY_S
        lead_s = odometry_offset_s - delay_s
        if odometry_offset_s and not fits_computer and -_DRIFT_BAND_S <= lead_s <= MAX_ODOMETRY_LATENCY_S:
            # The odometry's offset includes its latency, and this sensor on the same clock has less.
            odometry._update_offset(delay_s, now_s)
        if self._odometry_reset_count != odometry.reset_count:
            self._reset_shared_clocks()
        self._min_delay.update(delay_s, now_s)
        offsets_s = (odometry.get_shared_offset_s(), 0.0)
        self._min_ages_s = [min(self._min_ages_s[index], delay_s - offsets_s[index]) for index in (0, 1)]
        shared = [
            (offsets_s[index], age_s)
            for index, age_s in enumerate(self._min_ages_s)
            if -self._max_lead_s <= age_s <= MAX_SENSOR_LATENCY_S
        ]
        offset_s, self.min_age_s = shared[0] if shared else (self._min_delay.value_s, 0.0)
        self._set_offset(offset_s)
