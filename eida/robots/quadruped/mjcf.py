"""A quadruped on its terrain as a MuJoCo model, from the project's description or a user's MJCF."""

from pathlib import Path

import mujoco
import numpy as np

from eida.errors import EidaError
from eida.robots.quadruped.body import JOINT_NAMES, QuadrupedBody
from eida.robots.quadruped.cylinders import add_cylinders
from eida.robots.quadruped.links import FRICTION, GeometryPrimitive, build_links
from eida.robots.quadruped.obstacle_colliders import add_obstacle_colliders
from eida.robots.quadruped.terrain import StairTerrain, build_terrain_boxes

GEOM_TYPES = {
    "sphere": mujoco.mjtGeom.mjGEOM_SPHERE,
    "capsule": mujoco.mjtGeom.mjGEOM_CAPSULE,
    "box": mujoco.mjtGeom.mjGEOM_BOX,
}


def build_body_spec(body: QuadrupedBody) -> mujoco.MjSpec:
    """Return the robot without terrain. Its `to_xml()` gives the MJCF."""
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.memory = 2**18
    frames = {"": spec.worldbody}
    for link in build_links(body):
        moments, axes = link.compute_principal_inertia()
        frame = frames[link.name] = frames[link.parent].add_body(
            name=link.name,
            pos=link.joint.offset if link.joint else (0, 0, body.trot.height),
            mass=link.mass.mass,
            ipos=link.mass.center,
            iquat=axes,
            inertia=moments,
            explicitinertial=True,
        )
        if link.joint:
            frame.add_joint(
                name=f"{link.name}_joint",
                axis=np.eye(3)[link.axis],
                range=link.joint.range,
                damping=body.joint_damping,
                armature=body.joint_armature,
                frictionloss=body.joint_friction,
            )
        else:
            frame.add_freejoint()
        for shape in link.shapes:
            # Zero affinity disables self-collision.
            _add_shape(frame, shape, affinity=0)
    return spec


def build_model(
    body: QuadrupedBody,
    terrain: StairTerrain,
    step_s: float,
    asset: Path | None,
    cylinder_radius: float | None = None,
    obstacle_sizes: tuple[float, float] | None = None,
) -> mujoco.MjModel:
    """Compile the robot and its terrain. An asset's actuators are disabled, as the gait applies joint torques.

    Obstacles collide with every geom of the built-in body, and with an asset's collision geoms. `obstacle_sizes`
    are the side of a grid's cells and the largest radius of a moving disc, in metres.
    """
    if asset and asset.suffix.lower() not in (".xml", ".mjcf"):
        raise EidaError(f"{asset}: MuJoCo takes an MJCF file (.xml). USD is for Isaac Lab.")
    try:
        spec = mujoco.MjSpec.from_file(str(asset)) if asset else build_body_spec(body)
        if cylinder_radius:
            geoms = [geom for link in spec.bodies[1:] for geom in link.geoms]
            colliding_geoms = [geom for geom in geoms if not asset or geom.contype or geom.conaffinity]
            if obstacle_sizes:
                add_obstacle_colliders(spec, *obstacle_sizes)
            add_cylinders(spec, cylinder_radius, colliding_geoms)
        for box in build_terrain_boxes(terrain):
            _add_shape(spec.worldbody, box, affinity=1)
        model = spec.compile()
    except ValueError as error:
        raise EidaError(f"{asset}: MuJoCo cannot load it ({' '.join(str(error).split())[:200]}).") from error
    joint_names = {model.joint(index).name for index in range(model.njnt)}
    if (model.nq, model.nv) != (19, 18) or model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE:
        raise EidaError(f"{asset}: needs a free trunk and 12 hinges, and no other joint.")
    if missing := [name for name in JOINT_NAMES if name not in joint_names]:
        raise EidaError(f"{asset}: no joint named {missing[0]}. Joints need Unitree's names.")
    model.opt.timestep = step_s
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    if not asset:
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
    # Without the motors' armature, the gait's gains would be unstable at this time step.
    model.dof_armature[6:] = np.maximum(model.dof_armature[6:], body.joint_armature)
    return model


def _add_shape(frame: mujoco.MjsBody, shape: GeometryPrimitive, affinity: int) -> None:
    geom = frame.add_geom(
        name=shape.name,
        type=GEOM_TYPES[shape.kind],
        pos=shape.center,
        size=(*shape.size, 0, 0)[:3],
        contype=int(shape.is_collidable),
        conaffinity=affinity,
    )
    geom.friction[0] = FRICTION
