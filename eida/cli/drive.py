"""The commands that also run on a robot's computer: `export`, `drive` and `go2-bridge`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import eida
from eida.cli import options
from eida.cli.ignored_options import reject_options
from eida.cli.ros_options import MotionOptions, Namespace, Remaps, ShadowOptions
from eida.deployment.defaults import GOAL_TOLERANCE_M, SPEED_CAP
from eida.errors import EidaError, reject_parameters


def run_export(
    source: Annotated[
        str,
        Argument(
            metavar="DIR",
            help="The output directory of `eida train`, `eida adapt` or `eida calibrate`, or `shipped`.",
        ),
    ],
    path: Annotated[
        Path, Option("--out", metavar="FILE", help="FILE.onnx for a policy, FILE.yaml for a calibration.")
    ],
    multipliers: Annotated[
        tuple[float, float, float] | None,
        Option(
            metavar="LEFT RIGHT SEPARATION",
            help="The wheel radius and separation multipliers that diff_drive_controller had during the calibration.",
        ),
    ] = None,
    controller: Annotated[
        str | None, Option(help="Your controller's name. By default diff_drive_controller.")
    ] = None,
    ros1: Annotated[bool, Option("--ros1", help="Write only the multipliers, for ROS 1.")] = False,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write a policy as one ONNX file for `eida drive`, or a calibration as parameters for ROS controllers."""
    if path.suffix.lower() in (".yaml", ".yml"):
        eida.export_controller_parameters(
            source, path, multipliers=multipliers, controller=controller, ros1=ros1, overwrite=overwrite
        )
        print(f"{path.read_text(encoding='utf-8')}\nWrote {path}.")
    elif path.suffix.lower() == ".onnx":
        reject_options(
            "multipliers", "controller", "ros1", reason="on a policy. Parameters need --out FILE.yaml."
        )
        eida.export_policy(source, path, overwrite=overwrite)
    else:
        raise EidaError(
            f"--out {path}: name a file that ends in .onnx for a policy, or .yaml for a calibration."
        )


def run_drive(
    *,
    policy: Annotated[
        str,
        Argument(help="An .onnx file of `eida export`, the output directory of `eida train`, or `shipped`."),
    ],
    launch_remaps: Annotated[
        list[str] | None, Argument(metavar="[FROM:=TO]...", help="Remappings, as roslaunch passes them.")
    ] = None,
    goal: Annotated[
        str | None,
        Option(
            metavar="X,Y[,YAW]",
            help="Drive there and exit. Without it, goals come from RViz or NavigateToPose.",
        ),
    ] = None,
    goal_frame: Annotated[
        str | None, Option(help="The goal's tf frame. By default the robot's, at its starting pose.")
    ] = None,
    speed_limit: Annotated[
        float, Option("--speed-cap", min=0.05, max=20, help="The speed limit, in m/s.")
    ] = SPEED_CAP,
    calibration: options.CalibrationDirectory = None,
    goal_tolerance_m: Annotated[
        float,
        Option("--goal-tolerance", min=0.05, max=10, help="The distance at which a goal is reached, in m."),
    ] = GOAL_TOLERANCE_M,
    topics: options.DriveTopicOptions,
    ros: MotionOptions,
    shadow: ShadowOptions,
    # ROS 2's launch adds these to a node's command line.
    is_launched: Annotated[bool, Option("--ros-args", hidden=True)] = False,
    _params_files: Annotated[list[str] | None, Option("--params-file", hidden=True)] = None,
    ros_parameters: Annotated[list[str] | None, Option("--param", "-p", hidden=True)] = None,
) -> None:
    """Drive a ROS 2 or ROS 1 robot to goals with a policy, under a speed limit and a collision monitor."""
    config = replace(ros.build_config(topics, shadow), launch_remaps=launch_remaps or ())
    if is_launched:
        config = replace(config, remaps=(), launch_remaps=[*config.remaps, *config.launch_remaps])
    for parameter in ros_parameters or ():
        name, _, value = parameter.partition(":=")
        if name != "use_sim_time" or value.lower() not in ("true", "false"):
            raise EidaError(
                f"{parameter}: the only ROS parameter is use_sim_time:=true or false. See --help."
            )
        config = replace(config, sim_time=value.lower() == "true")
    keywords: dict[str, Any] = {
        "speed_limit": speed_limit,
        "goal_tolerance_m": goal_tolerance_m,
        "calibration": calibration,
        "confirm_motion": ros.confirm_motion,
    }
    if goal is None:
        reject_parameters("without --goal.", goal_frame=goal_frame)
        eida.serve_goals(policy, config, on_result=_print_goal_result, **keywords)
        return
    try:
        pose = [float(number) for number in goal.replace(",", " ").split()]
    except ValueError:
        raise EidaError(f"--goal {goal}: give X,Y or X,Y,YAW in m and rad, as in 3,0.5.") from None
    result = eida.drive_to_goal(policy, config, pose, goal_frame=goal_frame, **keywords)
    if not result.reached:
        raise EidaError(f"The goal was not reached: {result.failure_reason}.")
    _print_goal_result(result)


def run_go2_bridge(
    cloud_topic: Annotated[
        str, Option(help="A PointCloud2 topic, in the odometry frame or the body frame.")
    ] = "/utlidar/cloud_deskewed",
    odometry_topic: Annotated[str, Option(help="The Go2's own Odometry topic.")] = "/utlidar/robot_odom",
    heights_m: Annotated[
        tuple[float, float],
        Option("--heights", help="Points between these, in m above the body's origin, are obstacles."),
    ] = (-0.2, 0.3),
    namespace: Namespace = None,
    remaps: Remaps = None,
) -> None:
    """Give a Unitree Go2 a cmd_vel and a scan topic. It moves only when another node publishes on cmd_vel."""
    eida.run_go2_bridge(
        cloud_topic=cloud_topic,
        odometry_topic=odometry_topic,
        heights_m=heights_m,
        namespace=namespace,
        remaps=remaps or (),
    )


def _print_goal_result(result: eida.GoalResult) -> None:
    print("Goal reached." if result.reached else f"Goal dropped: {result.failure_reason}.", flush=True)
