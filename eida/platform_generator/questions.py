"""The prompts for a platform's values, and their resolution from overrides, detected values or a prompter."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from eida.errors import EidaError
from eida.platform_generator.builder import SourcedValue


class PlatformPrompt(NamedTuple):
    """A request for one value in the range [`low`, `high`]. Without a `default`, the value is required."""

    option: str
    text: str
    low: float
    high: float
    default: float | None = None

    @property
    def keyword(self) -> str:
        """The name of the override that corresponds to `option`."""
        return self.option.removeprefix("--").replace("-", "_")

    def format_range(self) -> str:
        return f"{self.text}. It must be from {self.low:g} to {self.high:g}."


DIAMETER = PlatformPrompt("--diameter", "Diameter, in m", 0.02, 5)
LENGTH = PlatformPrompt("--length", "Length including wheels and payload, in m", 0.02, 5)
WIDTH = PlatformPrompt("--width", "Width including wheels and payload, in m", 0.02, 5)
CENTER_X = PlatformPrompt(
    "--center-x", "Forward offset of the footprint's centre from base_link, in m", -2.5, 2.5, 0
)
MAX_VX = PlatformPrompt("--max-vx", "Forward velocity limit, in m/s", 0.01, 20)
MAX_VY = PlatformPrompt(
    "--max-vy", "Lateral velocity limit, or 0 if there is no lateral motion, in m/s", 0, 20, 0
)
MAX_WZ = PlatformPrompt("--max-wz", "Yaw rate limit, in rad/s", 0.01, 20)
LINEAR_ACCELERATION = PlatformPrompt("--linear-acceleration", "Braking deceleration, in m/s²", 0.01, 100, 1)
YAW_ACCELERATION = PlatformPrompt("--yaw-acceleration", "Yaw deceleration, in rad/s²", 0.01, 100, 2)
LIDAR_FOV = PlatformPrompt("--lidar-fov-deg", "Lidar field of view, in degrees", 30, 360)
LIDAR_RANGE = PlatformPrompt("--lidar-range", "Maximum lidar range, in m", 0.5, 1000, 10)
LIDAR_X = PlatformPrompt("--lidar-x", "Forward offset of the lidar from base_link, in m", -5, 5)
LIDAR_Y = PlatformPrompt("--lidar-y", "Leftward offset of the lidar from base_link, in m", -5, 5, 0)
LIDAR_YAW = PlatformPrompt("--lidar-yaw-deg", "Lidar yaw, in degrees: 0 is forward, 180 backward", -360, 360)
# The fields that take an answer unchanged.
PROMPTS_BY_FIELD = {
    "footprint.center_x": CENTER_X,
    "commands.max_vx": MAX_VX,
    "commands.max_vy": MAX_VY,
    "commands.max_wz": MAX_WZ,
    "commands.linear_acceleration": LINEAR_ACCELERATION,
    "commands.yaw_acceleration": YAW_ACCELERATION,
    "lidar.range_max": LIDAR_RANGE,
    "lidar.x": LIDAR_X,
    "lidar.y": LIDAR_Y,
}
PROMPTS = (LENGTH, WIDTH, DIAMETER, *PROMPTS_BY_FIELD.values(), LIDAR_FOV, LIDAR_YAW)


class Prompter(Protocol):
    """Asks a user for the values that were neither given nor detected."""

    def ask_is_round(self) -> bool: ...

    def ask_value(self, prompt: PlatformPrompt) -> float: ...


class PromptResolver:
    """Resolves each prompt from, in order: `overrides`, the detected value, `prompter` and the default.

    Attributes:
        assumed_prompts: The prompts that took their default because there is no `prompter`.
    """

    def __init__(self, overrides: Mapping[str, float | None], prompter: Prompter | None) -> None:
        self._given = {
            prompt: value for prompt in PROMPTS if (value := overrides.get(prompt.keyword)) is not None
        }
        self._prompter, self._has_sides = prompter, LENGTH in self._given or WIDTH in self._given
        self._missing_prompts, self.assumed_prompts = list[PlatformPrompt](), list[PlatformPrompt]()
        for prompt, value in self._given.items():
            if not prompt.low <= value <= prompt.high:
                raise EidaError(f"{prompt.option} {value:g}: {prompt.format_range()}")
        if DIAMETER in self._given and self._has_sides:
            raise EidaError("Give --diameter for a round robot, or --length and --width, and not both.")

    def resolve_is_round(self) -> bool:
        if DIAMETER in self._given or self._has_sides or not self._prompter:
            return DIAMETER in self._given
        return self._prompter.ask_is_round()

    def resolve_value(self, prompt: PlatformPrompt, detected: SourcedValue | None = None) -> SourcedValue:
        """Return the value for `prompt`. A missing one is NaN, and makes `require_complete` raise."""
        if prompt in self._given:
            return SourcedValue(float(self._given[prompt]), "given")
        if detected:
            return detected
        if self._prompter:
            value = self._prompter.ask_value(prompt)
            return SourcedValue(value, "assumed" if value == prompt.default else "given")
        if prompt.default is None:
            self._missing_prompts.append(prompt)
            return SourcedValue(math.nan, "missing")
        self.assumed_prompts.append(prompt)
        return SourcedValue(float(prompt.default), "assumed")

    def require_complete(self) -> None:
        """Raise one `EidaError` that lists all required values that are missing."""
        if missing := self._missing_prompts:
            names = "; ".join(
                f"{prompt.option} ({prompt.text[0].lower()}{prompt.text[1:]})" for prompt in missing
            )
            hint = " A round robot takes --diameter." if LENGTH in missing and WIDTH in missing else ""
            raise EidaError(f"These values were not detected, and must be given: {names}.{hint}")
