"""A simulated velocity interface (gains, velocity limits, dead time, time constant) for any robot."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat

from eida.geometry import Array
from eida.platforms import Platform
from eida.robots.batch import convert_to_batch
from eida.robots.robot import Readings, Robot
from eida.storage.files import Settings

TICK_S = 0.01
# The vendor's brake: a command above `BRAKE_RATIO` times a limit for `BRAKE_DELAY_S` is zeroed for `BRAKE_DURATION_S`.
BRAKE_RATIO, BRAKE_DELAY_S, BRAKE_DURATION_S = 1.5, 0.3, 1.0


class Interface(Settings):
    """The ground-truth parameters of a simulated velocity interface, and the schema of an interface file.

    A command is delayed, multiplied by the gains, saturated and low-pass filtered, in that order.
    The defaults leave it unchanged.

    Attributes:
        gain_x: The ratio of the actual to the commanded forward velocity.
        gain_y: The ratio of the actual to the commanded lateral velocity.
        gain_yaw: The ratio of the actual to the commanded yaw rate.
        speed_limit: The limit on the norm of `(vx, vy)` after the gains, in m/s. None means no limit.
        yaw_rate_limit: The limit on `|wz|` after the gain, in rad/s. None means no limit.
        delay_s: The dead time, from 0 to 10 s.
        lag_s: The time constant of the first-order lag, from 0 to 10 s.
    """

    gain_x: float = 1.0
    gain_y: float = 1.0
    gain_yaw: float = 1.0
    speed_limit: PositiveFloat | None = None
    yaw_rate_limit: PositiveFloat | None = None
    delay_s: float = Field(0.0, ge=0, le=10)
    lag_s: float = Field(0.0, ge=0, le=10)


def sample_interface(platform: Platform, rng: np.random.Generator) -> Interface:
    """Sample one interface from the platform's prior."""
    prior, limits = platform.prior, platform.commands
    shared_log_gain = rng.normal(prior.log_gain_mean, prior.shared_gain_std)
    gain_x, gain_y, gain_yaw = rng.lognormal(shared_log_gain, prior.axis_gain_std, 3)
    return Interface(
        gain_x=gain_x,
        gain_y=gain_y,
        gain_yaw=gain_yaw,
        speed_limit=prior.speed_limit_share * limits.max_vx * rng.lognormal(0, prior.limit_std),
        yaw_rate_limit=prior.yaw_rate_limit_share * limits.max_wz * rng.lognormal(0, prior.limit_std),
        delay_s=rng.uniform(*prior.delay_s),
        lag_s=prior.lag_s,
    )


class VelocityInterfaceWrapper:
    """A `Robot` whose commands are delayed, scaled, saturated and filtered at 100 Hz, with one interface per robot.

    With `brake`, the vendor's brake is simulated too, and a step in which it was active is flagged.
    """

    def __init__(self, robot: Robot, interfaces: Sequence[Interface], brake: bool = False) -> None:
        self.robot = robot
        self._has_brake = brake
        self.n = robot.n
        self._gains = np.array(
            [[interface.gain_x, interface.gain_y, interface.gain_yaw] for interface in interfaces]
        )
        self._speed_limit = np.array([interface.speed_limit or np.inf for interface in interfaces])
        self._yaw_rate_limit = np.array([interface.yaw_rate_limit or np.inf for interface in interfaces])
        self._lag_coefficient = np.array(
            [[-np.expm1(-TICK_S / max(interface.lag_s, 1e-9))] for interface in interfaces]
        )
        delay_ticks = np.array([interface.delay_s / TICK_S for interface in interfaces])
        self._delay_ticks = delay_ticks.astype(int)
        self._delay_fraction = (delay_ticks - self._delay_ticks)[:, None]
        self._command_history = np.zeros((self._delay_ticks.max() + 2, self.n, 3))
        self._output = np.zeros((self.n, 3))
        self._ticks_over_limit, self._ticks_to_release = np.zeros((2, self.n), int)

    def reset(self, poses: ArrayLike, seed: int) -> Readings:
        self.reset_interface_state(np.arange(self.n))
        return self.robot.reset(convert_to_batch(poses, self.n, "poses"), seed)

    def reset_interface_state(self, robot_indices: Array) -> None:
        """Clear the given robots' delayed commands and filter state, and release their brakes."""
        self._output = self._output.copy()  # The wrapped robot may still reference the last output.
        self._command_history[:, robot_indices] = self._output[robot_indices] = 0
        self._ticks_over_limit[robot_indices] = self._ticks_to_release[robot_indices] = 0

    def step(self, commands: ArrayLike, duration_s: float) -> Readings:
        commands = convert_to_batch(commands, self.n, "commands")
        flagged = np.zeros(self.n, bool)
        for _ in range(round(duration_s / TICK_S)):
            scaled = self._gains * self._apply_delay(commands)
            if self._has_brake:
                is_braking = self._update_brake(scaled)
                scaled[is_braking] = 0
                flagged |= is_braking
            self._output = self._output + self._lag_coefficient * (self._apply_limits(scaled) - self._output)
            readings = self.robot.step(self._output, TICK_S)
            flagged |= readings.flagged
        return replace(readings, flagged=flagged)

    def close(self) -> None:
        self.robot.close()

    def _apply_delay(self, commands: Array) -> Array:
        history, robot_indices = self._command_history, np.arange(self.n)
        history[1:] = history[:-1]
        history[0] = commands
        newer, older = (
            history[self._delay_ticks, robot_indices],
            history[self._delay_ticks + 1, robot_indices],
        )
        return newer + self._delay_fraction * (older - newer)

    def _update_brake(self, scaled: Array) -> Array:
        """Advance the brake by one tick, and return which robots it is stopping, (n,)."""
        is_over_limit = np.hypot(scaled[:, 0], scaled[:, 1]) > BRAKE_RATIO * self._speed_limit
        is_over_limit |= np.abs(scaled[:, 2]) > BRAKE_RATIO * self._yaw_rate_limit
        self._ticks_to_release -= 1
        self._ticks_over_limit = (self._ticks_over_limit + 1) * (
            is_over_limit & (self._ticks_to_release <= 0)
        )
        is_triggered = self._ticks_over_limit > round(BRAKE_DELAY_S / TICK_S)
        self._ticks_to_release[is_triggered] = round(BRAKE_DURATION_S / TICK_S)
        return self._ticks_to_release > 0

    def _apply_limits(self, twists: Array) -> Array:
        speed = np.maximum(np.hypot(twists[:, 0], twists[:, 1]), 1e-12)
        twists[:, :2] *= np.minimum(1, self._speed_limit / speed)[:, None]
        twists[:, 2] = np.clip(twists[:, 2], -self._yaw_rate_limit, self._yaw_rate_limit)
        return twists
