"""The scene of a task: one terrain common to all environments, and a robot in each."""

from pathlib import Path

from isaaclab.actuators import ImplicitActuatorCfg
from isaaclab.assets import ArticulationCfg, AssetBaseCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sim import UsdFileCfg

from eida.robots.quadruped.body import SEGMENT_NAMES
from eida.robots.quadruped.locomotion_controller import LocomotionController
from isaac_tasks.usd import write_body, write_terrain


def populate_scene(
    scene: InteractiveSceneCfg, controller: LocomotionController, asset: str | None, directory: Path
) -> None:
    """Add the terrain and the robot to `scene`, and write their USD files into `directory`."""
    body = controller.body
    write_terrain(controller.terrain, directory / "terrain.usda")
    if not asset:
        asset = str(directory / "robot.usda")
        write_body(body, Path(asset))
    # The gait outputs torques, so the joint drives are disabled.
    motors = ImplicitActuatorCfg(
        joint_names_expr=[".*"],
        stiffness=0.0,
        damping=0.0,
        armature=body.joint_armature,
        friction=body.joint_friction,
    )
    # Isaac Lab requires default angles within the joints' ranges; every reset replaces them.
    angles = {
        f".*_{name}_joint": sum(segment.range) / 2
        for name, segment in zip(SEGMENT_NAMES, body.segments, strict=True)
    }
    scene.terrain = AssetBaseCfg(
        prim_path="/World/terrain",
        spawn=UsdFileCfg(usd_path=str(directory / "terrain.usda")),
        collision_group=-1,
    )
    scene.robot = ArticulationCfg(
        prim_path="{ENV_REGEX_NS}/Robot",
        spawn=UsdFileCfg(usd_path=asset),
        init_state=ArticulationCfg.InitialStateCfg(pos=(0.0, 0.0, body.trot.height), joint_pos=angles),
        actuators={"legs": motors},
    )
