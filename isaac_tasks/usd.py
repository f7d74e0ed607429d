"""Write a body or a terrain as USD, from the same links and shapes as the MJCF."""

import math
from pathlib import Path

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics, UsdShade

from eida.robots.quadruped.body import QuadrupedBody
from eida.robots.quadruped.links import FRICTION, GeometryPrimitive, RigidLink, build_links
from eida.robots.quadruped.terrain import StairTerrain, build_terrain_boxes

ROOT = "/Root"


def write_body(body: QuadrupedBody, path: Path) -> None:
    stage = _create_stage(path)
    root = stage.GetDefaultPrim()
    UsdPhysics.ArticulationRootAPI.Apply(root)
    root.AddAppliedSchema("NewtonArticulationRootAPI")
    root.CreateAttribute("newton:selfCollisionEnabled", Sdf.ValueTypeNames.Bool).Set(False)
    # USD requires sibling links, each at its position for zero joint angles.
    origins = {"": np.zeros(3)}
    for link in build_links(body):
        origins[link.name] = origins[link.parent] + (link.joint.offset if link.joint else 0)
        frame = UsdGeom.Xform.Define(stage, f"{ROOT}/{link.name}")
        frame.AddTranslateOp().Set(Gf.Vec3d(*origins[link.name]))
        _add_mass(frame.GetPrim(), link)
        _add_joint(stage, link)
        for shape in link.shapes:
            _add_shape(stage, f"{ROOT}/{link.name}", shape)
    stage.Save()


def write_terrain(terrain: StairTerrain, path: Path) -> None:
    stage = _create_stage(path)
    for box in build_terrain_boxes(terrain):
        _add_shape(stage, ROOT, box)
    stage.Save()


def _create_stage(path: Path) -> Usd.Stage:
    stage = Usd.Stage.CreateNew(str(path))
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, ROOT).GetPrim())
    material = UsdPhysics.MaterialAPI.Apply(UsdShade.Material.Define(stage, f"{ROOT}/material").GetPrim())
    material.CreateStaticFrictionAttr(FRICTION)
    material.CreateDynamicFrictionAttr(FRICTION)
    return stage


def _add_mass(prim: Usd.Prim, link: RigidLink) -> None:
    UsdPhysics.RigidBodyAPI.Apply(prim)
    moments, axes = link.compute_principal_inertia()
    mass = UsdPhysics.MassAPI.Apply(prim)
    mass.CreateMassAttr(link.mass.mass)
    mass.CreateCenterOfMassAttr(Gf.Vec3f(*link.mass.center))
    mass.CreateDiagonalInertiaAttr(Gf.Vec3f(*moments))
    mass.CreatePrincipalAxesAttr(Gf.Quatf(*axes))


def _add_joint(stage: Usd.Stage, link: RigidLink) -> None:
    if not link.joint:
        return
    joint = UsdPhysics.RevoluteJoint.Define(stage, f"{ROOT}/{link.name}_joint")
    joint.CreateBody0Rel().SetTargets([f"{ROOT}/{link.parent}"])
    joint.CreateBody1Rel().SetTargets([f"{ROOT}/{link.name}"])
    joint.CreateLocalPos0Attr(Gf.Vec3f(*link.joint.offset))
    joint.CreateAxisAttr("XY"[link.axis])
    joint.CreateLowerLimitAttr(math.degrees(link.joint.range[0]))
    joint.CreateUpperLimitAttr(math.degrees(link.joint.range[1]))
    # MuJoCo's default joint limit parameters. Newton's are nearly undamped.
    joint.GetPrim().CreateAttribute("mjc:solreflimit", Sdf.ValueTypeNames.DoubleArray).Set([0.02, 1.0])


def _add_shape(stage: Usd.Stage, parent: str, shape: GeometryPrimitive) -> None:
    kind = {"sphere": UsdGeom.Sphere, "capsule": UsdGeom.Capsule, "box": UsdGeom.Cube}[shape.kind]
    geometry = kind.Define(stage, f"{parent}/{shape.name}")
    geometry.AddTranslateOp().Set(Gf.Vec3d(*shape.center))
    if shape.kind == "box":
        geometry.CreateSizeAttr(2.0)
        geometry.AddScaleOp().Set(Gf.Vec3f(*shape.size))
    else:
        geometry.CreateRadiusAttr(shape.size[0])
    if shape.kind == "capsule":
        geometry.CreateHeightAttr(2 * shape.size[1])
    if shape.is_collidable:
        UsdPhysics.CollisionAPI.Apply(geometry.GetPrim())
        material = UsdShade.Material.Get(stage, f"{ROOT}/material")
        UsdShade.MaterialBindingAPI.Apply(geometry.GetPrim()).Bind(material, materialPurpose="physics")
