"""`eida drive` for ROS 2. Launching confirms motion: the robot moves as soon as it has a goal."""

import shlex

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction


def launch_drive(context):
    configuration = context.launch_configurations
    command = [
        configuration["eida"],
        "drive",
        configuration["policy"],
        "--yes",
        "--namespace",
        configuration["namespace"],
    ]
    return [ExecuteProcess(cmd=[*command, *shlex.split(configuration["options"])], output="screen")]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("policy", description="The path of a file of `eida export`, or `shipped`"),
            DeclareLaunchArgument("namespace", default_value="/"),
            DeclareLaunchArgument("options", default_value="", description="More options of `eida drive`"),
            DeclareLaunchArgument(
                "eida", default_value="eida", description="The program, if not on the PATH"
            ),
            OpaqueFunction(function=launch_drive),
        ]
    )
