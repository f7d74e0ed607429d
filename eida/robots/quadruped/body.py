"""The physical parameters of a quadruped. Units are SI; x points forward, y to the left, z up."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms import Platform
from eida.storage.files import Settings, read_toml

Vector = tuple[float, float, float]

BODY_NAMES = ("b2", "go2")
LEG_NAMES = ("FL", "FR", "RL", "RR")
SEGMENT_NAMES = ("hip", "thigh", "calf")
JOINT_NAMES = tuple(f"{leg}_{segment}_joint" for leg in LEG_NAMES for segment in SEGMENT_NAMES)
# The signs that mirror the front-left leg's x and y to each leg.
LEG_SIGNS = ((1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0))


class InertialProperties(Settings):
    """The mass properties of a rigid link: `inertia` is Ixx, Iyy, Izz about `center`."""

    mass: float
    center: Vector
    inertia: Vector
    inertia_xz: float = 0.0


class LegSegment(InertialProperties):
    """A link of the front-left leg, with its joint at `offset` in the parent link's frame."""

    offset: Vector
    range: tuple[float, float]
    torque_limit: float


class TrotTuning(NamedTuple):
    """The trot's parameters for one body, tuned by random search on the stairs.

    Attributes:
        height: The trunk's height above level ground, in m.
        step_s: The time from one diagonal pair's lift-off to the other's.
        foot_lift: A swing foot's ground clearance, in m.
        foot_acceleration: A swing foot's acceleration limit, in m/s².
        stance: The front-left foot's nominal x and y relative to the centre of mass, in m.
        shortest_leg: The minimum vertical distance from a hip to its foothold, in m.
        catch_s: Raibert's feedback gain: the foothold's offset in m per m/s of velocity error.
        stair_speed: The speed limit up or down the stairs, in m/s. It does not apply along a tread.
    """

    height: float
    step_s: float
    foot_lift: float
    foot_acceleration: float
    stance: tuple[float, float]
    shortest_leg: float
    catch_s: float
    stair_speed: float


class QuadrupedBody(Settings):
    trunk: InertialProperties
    hip: LegSegment
    thigh: LegSegment
    calf: LegSegment
    trunk_half_size: Vector
    nose_x: float
    tail_x: float
    limb_radius: float
    foot_offset: Vector
    foot_radius: float
    joint_damping: float
    joint_armature: float
    joint_friction: float
    trot: TrotTuning

    @property
    def segments(self) -> tuple[LegSegment, LegSegment, LegSegment]:
        return self.hip, self.thigh, self.calf

    @property
    def torque_limits(self) -> Array:
        """In N·m, in the order of `JOINT_NAMES`, (12,)."""
        return np.tile([segment.torque_limit for segment in self.segments], len(LEG_NAMES))

    @property
    def leg_chain(self) -> Vector:
        """The lateral offset, thigh length and calf length from a left hip to its foot's centre, in m."""
        return self.thigh.offset[1], -self.calf.offset[2], -self.foot_offset[2]


def load_body(platform: Platform) -> QuadrupedBody:
    """Load the body that has the platform's name."""
    name = platform.name.lower()
    if name not in BODY_NAMES:
        raise EidaError(
            f"{platform.name}: no quadruped body has this name. Use the platform {' or '.join(BODY_NAMES)}, "
            "or another robot."
        )
    return read_toml(Path(__file__).with_name(f"{name}.toml"), QuadrupedBody)
