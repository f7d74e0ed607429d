"""A body as a tree of links and primitives, from which both its MJCF and its USD are generated."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from eida.geometry import Array
from eida.robots.quadruped.body import (
    LEG_NAMES,
    LEG_SIGNS,
    SEGMENT_NAMES,
    InertialProperties,
    LegSegment,
    QuadrupedBody,
    Vector,
)

TRUNK = "trunk"
FRICTION = 1.0


@dataclass(frozen=True)
class GeometryPrimitive:
    """A `sphere` (radius), a `capsule` along z (radius, half length) or a `box` (half sizes).

    Only shapes with `is_collidable` collide with the terrain. A robot's are all spheres, which are cheapest.
    """

    name: str
    kind: str
    center: Vector
    size: tuple[float, ...]
    is_collidable: bool


@dataclass(frozen=True)
class RigidLink:
    """A rigid body. `joint` rotates it about `axis` (0 for x, 1 for y) at its offset in `parent`."""

    name: str
    mass: InertialProperties
    shapes: tuple[GeometryPrimitive, ...]
    parent: str = ""
    joint: LegSegment | None = None
    axis: int = 0

    def compute_principal_inertia(self) -> tuple[Array, Array]:
        """Return the principal moments, (3,), and the rotation of their axes as a quaternion, w first."""
        tensor = np.diag(self.mass.inertia)
        if not self.mass.inertia_xz:
            return tensor.diagonal(), np.array([1.0, 0, 0, 0])
        tensor[0, 2] = tensor[2, 0] = self.mass.inertia_xz
        moments, axes = np.linalg.eigh(tensor)
        return moments, np.roll(Rotation.from_matrix(axes * np.linalg.det(axes)).as_quat(), 1)


def build_links(body: QuadrupedBody) -> list[RigidLink]:
    """Return the trunk, then each leg from the hip down, so that parents precede their children."""
    radius = body.trunk_half_size[2]
    trunk_shapes = (
        GeometryPrimitive("trunk_box", "box", (0, 0, 0), body.trunk_half_size, is_collidable=False),
        GeometryPrimitive("nose", "sphere", (body.nose_x - radius, 0, 0), (radius,), is_collidable=True),
        GeometryPrimitive("tail", "sphere", (body.tail_x + radius, 0, 0), (radius,), is_collidable=True),
    )
    legs = [
        link
        for leg, signs in zip(LEG_NAMES, LEG_SIGNS, strict=True)
        for link in _build_leg_links(body, leg, *signs)
    ]
    return [RigidLink(TRUNK, body.trunk, trunk_shapes), *legs]


def _build_leg_links(body: QuadrupedBody, leg: str, front: float, left: float) -> list[RigidLink]:
    _, thigh_length, calf_length = body.leg_chain
    names = [f"{leg}_{segment}" for segment in SEGMENT_NAMES]
    hip = _mirror_segment(body.hip, front, left)
    thigh, calf = _mirror_segment(body.thigh, 1, left), _mirror_segment(body.calf, 1, left)

    def build_limb(name: str, length: float) -> GeometryPrimitive:
        return GeometryPrimitive(
            f"{name}_limb", "capsule", (0, 0, -length / 2), (body.limb_radius, length / 2), False
        )

    foot = GeometryPrimitive(
        f"{leg}_foot", "sphere", body.foot_offset, (body.foot_radius,), is_collidable=True
    )
    return [
        RigidLink(names[0], hip, (), TRUNK, hip, axis=0),
        RigidLink(names[1], thigh, (build_limb(names[1], thigh_length),), names[0], thigh, axis=1),
        RigidLink(names[2], calf, (build_limb(names[2], calf_length), foot), names[1], calf, axis=1),
    ]


def _mirror_segment(segment: LegSegment, sign_x: float, sign_y: float) -> LegSegment:
    vectors = {"offset": segment.offset, "center": segment.center}
    return segment.model_copy(
        update={name: (sign_x * x, sign_y * y, z) for name, (x, y, z) in vectors.items()}
    )
