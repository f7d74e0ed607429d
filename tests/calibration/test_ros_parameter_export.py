import json

import numpy as np
import pytest
from ruamel.yaml import YAML

from eida import calibrate_from_logs, export_controller_parameters
from eida.errors import EidaError
from eida.geometry import compose_poses, integrate_twist
from eida.navigation.excitation import ExcitationNavigator
from eida.platforms import load_platform
from eida.recordings.recording import Recording

RADIUS, SEPARATION = 0.1, 0.4


def simulate_diff_drive(command, left_radius, right_radius, separation):
    """Return the twist of a robot whose wheel radius is 8% too small, with an effective separation of 0.75 m."""
    v, _, w = command
    left = (v - w * separation * SEPARATION / 2) / (left_radius * RADIUS)
    right = (v + w * separation * SEPARATION / 2) / (right_radius * RADIUS)
    return 0.092 * np.array([(left + right) / 2, 0, (right - left) / 0.75])


def write_summary(directory, platform="jackal", extended=None, **means):
    def build_intervals(values):
        return {
            name: value and {"mean": value, "low": value, "high": value} for name, value in values.items()
        }

    content = {
        "command": "adapt",
        "parameters": build_intervals(means),
        "extended_parameters": build_intervals(extended or {}),
        "settings": {"platform": load_platform(platform).model_dump()},
    }
    (directory / "summary.json").write_text(json.dumps(content))
    return directory


def export_yaml(directory, **options):
    export_controller_parameters(directory, directory / "out.yaml", overwrite=True, **options)
    return YAML(typ="safe").load(directory / "out.yaml")


def list_leaves(tree):
    branches = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else None
    return [tree] if branches is None else [leaf for branch in branches for leaf in list_leaves(branch)]


def test_exported_multipliers_give_unit_gains(jackal, tmp_path):
    present, navigator = (1.1, 1.1, 1.5), ExcitationNavigator(jackal, 0)
    commands = np.array([navigator.command(None, None, None, None) for _ in range(400)])
    twists, poses = np.array([simulate_diff_drive(command, *present) for command in commands]), [np.zeros(3)]
    for twist in twists[:-1]:
        poses.append(compose_poses(poses[-1], integrate_twist(twist, 0.1)))
    log = Recording.from_arrays(
        0.1 * np.arange(400), commands, np.roll(twists, 1, axis=0), np.array(poses), np.zeros(400)
    )
    log.save(tmp_path / "log.parquet")
    calibrate_from_logs([tmp_path / "log.parquet"], output_directory=tmp_path / "run")
    ros2 = export_yaml(tmp_path / "run", multipliers=present)["diff_drive_controller"]["ros__parameters"]
    ros1_parameters = export_yaml(tmp_path / "run", multipliers=present, ros1=True, controller="wheels")[
        "wheels"
    ]
    command = np.array([0.8, 0, -0.6])
    assert np.abs(simulate_diff_drive(command, *present) - command).max() > 0.1
    for radii, parameters in (
        ([ros2["left_wheel_radius_multiplier"], ros2["right_wheel_radius_multiplier"]], ros2),
        ([ros1_parameters["wheel_radius_multiplier"]] * 2, ros1_parameters),
    ):
        assert simulate_diff_drive(
            command, *radii, parameters["wheel_separation_multiplier"]
        ) == pytest.approx(command, rel=0.01)


def test_nav2_limits_are_divided_by_gains(tmp_path):
    known = {
        "speed_limit": 1.2,
        "yaw_rate_limit": 0.5,
        "acceleration": 2,
        "yaw_acceleration": 3,
        "delay_s": 0.2,
    }
    write_summary(tmp_path, gain_x=0.8, gain_yaw=0.5, **known)
    plain, corrected = export_yaml(tmp_path), export_yaml(tmp_path, multipliers=(1, 1, 1))
    assert "diff_drive_controller" not in plain
    assert plain["velocity_smoother"]["ros__parameters"] == {
        "max_velocity": [1.5, 0, 1],
        "min_velocity": [-1.5, 0, -1],
        "max_accel": [2.5, 0, 6],
        "max_decel": [-2.5, 0, -6],
    }
    assert corrected["controller_server"]["ros__parameters"]["FollowPath"] == {
        **dict.fromkeys(["vx_max", "max_vel_x", "max_speed_xy"], 1.2),
        **dict.fromkeys(["wz_max", "max_vel_theta"], 0.5),
        **dict.fromkeys(["model_delay_vx", "model_delay_wz"], 0.2),
        **{"ax_max": 2, "ax_min": -2, "az_max": 3},
        **{"acc_lim_x": 2, "decel_lim_x": -2, "acc_lim_theta": 3, "decel_lim_theta": -3},
    }
    assert {type(leaf) for leaf in list_leaves(corrected)} == {float}


def test_unidentified_parameter_is_commented_out_without_empty_key(tmp_path):
    write_summary(tmp_path, gain_x=0.8, gain_yaw=None, speed_limit=1.2, yaw_rate_limit=None)
    speeds = dict.fromkeys(["vx_max", "max_vel_x", "max_speed_xy"], 1.5)
    assert export_yaml(tmp_path) == {"controller_server": {"ros__parameters": {"FollowPath": speeds}}}
    assert "# max_velocity: [1.5, 0.0, ?]  not identified" in (tmp_path / "out.yaml").read_text()


def test_holonomic_export_has_dead_zones_and_rejects_multipliers(tmp_path):
    zones = {"x_forward": 0.1, "x_reverse": 0.12, "y_forward": 0.15, "yaw_reverse": 0.2}
    extended = {f"dead_zone_{name}": size for name, size in zones.items()} | {"gain_x_reverse": 0.5}
    write_summary(
        tmp_path,
        "go2",
        extended | {"gain_x_forward": 0.9},
        gain_x=1,
        gain_y=0.5,
        gain_yaw=1,
        speed_limit=0.72,
    )
    follow_path = export_yaml(tmp_path)["controller_server"]["ros__parameters"]["FollowPath"]
    assert follow_path["VelocityDeadbandCritic"] == {"deadband_velocities": [0.12, 0.15, 0.2]}
    assert [follow_path[name] for name in ("vx_max", "vy_max", "min_speed_theta")] == [0.8, 0.6, 0.2]
    with pytest.raises(EidaError, match="moves sideways"):
        export_yaml(tmp_path, multipliers=(1, 1, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to take"),
        ({"ros1": True}, "needs .*multipliers"),
        ({"multipliers": (1, np.nan, 1)}, "three numbers"),
        ({"multipliers": (1, 1, 1)}, "negative"),
        ({"multipliers": (1, 1, 1), "ros1": True, "controller": "a: b"}, "not a ROS name"),
    ],
)
def test_export_rejects_invalid_input(tmp_path, options, message):
    with pytest.raises(EidaError, match=message):
        export_yaml(write_summary(tmp_path, gain_x=1, gain_yaw=-1), **options)
    assert not (tmp_path / "out.yaml").exists()


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        (["export", ".", "--out", "nav2.yaml", "--controller", "wheels"], "--controller"),
        (["export", "shipped", "--out", "policy.onnx", "--ros1"], "--ros1"),
        (["calibrate", "--from-log", "log.csv", "--seed", "1"], "--seed"),
    ],
)
def test_option_without_effect_is_rejected(eida, tmp_path, arguments, flag):
    write_summary(tmp_path, gain_x=1, gain_yaw=1, delay_s=0.1)
    result = eida(*arguments)
    assert result.returncode == 1 and result.stderr.startswith(f"eida: {flag} has no effect")


def test_export_command_does_not_overwrite_existing_file(eida, tmp_path):
    assert "no finished run" in eida("export", ".", "--out", "nav2.yaml").stderr
    write_summary(tmp_path, gain_x=1, gain_yaw=1)
    (tmp_path / "nav2.yaml").write_text("mine")
    assert "exists already" in eida("export", ".", "--out", "nav2.yaml", "--multipliers", 1, 1, 1.5).stderr
    assert (tmp_path / "nav2.yaml").read_text() == "mine"
