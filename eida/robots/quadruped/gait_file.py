"""The schema of a gait file, which describes how to run a user's learned locomotion policy."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from eida.robots.interface import TICK_S
from eida.robots.quadruped.body import LEG_NAMES
from eida.storage.files import Settings

ObservationTerm = Literal[
    "linear_velocity",
    "angular_velocity",
    "projected_gravity",
    "command",
    "joint_position",
    "joint_velocity",
    "last_action",
]
# One number for all joints, three for hip, thigh and calf, or twelve in the file's own order.
PerJointValues = float | list[float]


class GaitInput(Settings):
    """One term of the network's input; `scale` is a number, or one per component."""

    term: ObservationTerm
    scale: float | list[float] = 1.0

    @property
    def size(self) -> int:
        return 12 if self.term in ("joint_position", "joint_velocity", "last_action") else 3

    @model_validator(mode="after")
    def _validate_scale(self) -> Self:
        if isinstance(self.scale, list) and len(self.scale) != self.size:
            raise ValueError(
                f"the scale of {self.term} takes 1 or {self.size} numbers, not {len(self.scale)}"
            )
        return self


class GaitFile(Settings):
    weights: str = Field(min_length=1)
    layers: list[str] = Field([], max_length=100)
    activation: Literal["elu", "relu", "tanh"] = "elu"
    inputs: list[GaitInput] = Field(min_length=1, max_length=100)
    legs: tuple[str, ...] = LEG_NAMES
    default_angles: PerJointValues
    action_scale: PerJointValues
    action_limit: PositiveFloat = 100.0
    kp: PositiveFloat
    kd: NonNegativeFloat
    rate_hz: float = Field(50.0, ge=1, le=1000)
    physics_step_s: float = Field(0.005, ge=0.001, le=TICK_S)

    @property
    def steps_per_action(self) -> int:
        return round(1 / (self.rate_hz * self.physics_step_s))

    @model_validator(mode="after")
    def _validate_layout(self) -> Self:
        if sorted(self.legs) != sorted(LEG_NAMES):
            raise ValueError(f"legs must name each of {', '.join(LEG_NAMES)} once, not {list(self.legs)}")
        for name in ("default_angles", "action_scale"):
            if isinstance(values := getattr(self, name), list) and len(values) not in (3, 12):
                raise ValueError(f"{name} takes 1, 3 or 12 numbers, not {len(values)}")
        for period_s in (TICK_S, 1 / self.rate_hz):
            if abs((step_count := period_s / self.physics_step_s) - round(step_count)) > 1e-6:
                raise ValueError(
                    f"physics_step_s = {self.physics_step_s} must divide both 0.01 s and 1 / rate_hz ({self.rate_hz:g})"
                )
        return self
