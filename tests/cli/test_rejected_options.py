"""Options that would be ignored, and settings past their limits, are rejected in one line before any work."""

import sys

import pytest

from eida.cli import main
from tests.worlds.map_builder import build_two_rooms, write_map

SIMULATED_COMMANDS = ["adapt", "calibrate", "collect --minutes 1"]
# Defaults are among the values: they too would be ignored.
LIVE_OPTIONS = [
    *("--wait 15", "--sim-time", "--no-sim-time", "--stop-distance 0", "--sensor-timeout 0.25", "--yes"),
    *("--deadman joy", "--deadman-button 0", "--namespace a", "--remap a:=b", "--reference scans"),
    *("--command-topic a", "--odometry-topic a", "--scan-topic a"),
]


@pytest.fixture
def get_error_line(monkeypatch, tmp_path, capsys):
    """Return a function that runs a command, asserts a one-line error and no new file, and returns that line."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("EIDA_ROS_PYTHON", "false")

    def run_command(command):
        entries = set(tmp_path.iterdir())
        monkeypatch.setattr(sys, "argv", ["eida", *command.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        error = capsys.readouterr().err
        assert exit_info.value.code == 1 and error.count("\n") == 1 and set(tmp_path.iterdir()) == entries
        return error

    return run_command


@pytest.mark.parametrize("command", SIMULATED_COMMANDS)
def test_live_option_is_rejected_on_simulated_robot(get_error_line, command):
    for option in LIVE_OPTIONS:
        error = get_error_line(f"{command} --platform jackal --robot model {option}")
        assert f"{option.split()[0]} has no effect on --robot model" in error


def test_probing_option_is_rejected_with_from_log(get_error_line):
    options = [
        *("--robot model", "--interface a", "--selector default", "--planner-commands a", "--max-seconds 9"),
        *("--terrain stairs", "--gait a", "--asset a", "--device cuda", "--shadow", "--shadow-log a"),
        *LIVE_OPTIONS[:10],
    ]
    for option in options:
        error = get_error_line(f"calibrate --from-log a.bag {option}")
        assert f"{option.split()[0]} has no effect with --from-log" in error


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("calibrate --platform jackal --robot model", "--shadow"),
        ("calibrate --platform jackal --robot model --selector random", "--planner-commands a.csv"),
        ("calibrate --platform jackal --robot ros --shadow", "--out a"),
        ("adapt --platform b2 --robot ros", "--gait a"),
        ("adapt --platform jackal --robot ros", "--interface a"),
        ("collect --platform jackal --robot ros --minutes 1", "--workers 2"),
        ("collect --platform jackal --robot ros --minutes 1 --shadow-log a.csv", "--overwrite"),
        ("study navigation --ray auto", "--workers 2"),
        ("study navigation --method dwa", "--seeds 2"),
        ("study navigation --method dwa", "--transitions 9"),
        ("study navigation --method dwa", "--device cuda"),
        ("study navigation --method nominal", "--log a"),
        ("go2-bridge -r scan:=front_scan", "--remap odom:=wheels"),
    ],
)
def test_ignored_option_is_rejected(get_error_line, command, option):
    error = get_error_line(f"{command} {option}")
    assert error.startswith(f"eida: {option.split()[0]} ") and "has no effect" in error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--worlds generated:0:10000 --trials 11", "past the limit of 200,000"),
        ("--worlds 0:301 --method dwa", "no world 300"),
        ("--worlds generated:0:10000 --method dwa --robot fitted", "--robot fitted needs"),
    ],
)
def test_study_checks_limits_before_loading_worlds(get_error_line, monkeypatch, options, cause):
    monkeypatch.setattr(
        "eida.evaluation.world_selection.load_worlds", lambda *_: pytest.fail("worlds were loaded")
    )
    assert cause in get_error_line(f"study navigation {options}")


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("task.observation.lookaheads = []", "lookaheads: must have 1 to 32 values, not 0"),
        ("task.observation.sectors = 1000", "observation.sectors = 1000 exceeds the lidar's 720 beams"),
        ("task.speed_caps = [1.0, 0.2]", "the lower cap and then the higher"),
        ("sac.hidden = [1000000]", "hidden.0: must be from 1 to 2,048, not 1000000"),
        ("sac.hidden = []", "hidden: must have 1 to 8 values"),
        ("sac = {hidden = [2048, 2048], batch = 65536}", "batch × the sum of hidden"),
        ("robots = 70000", "robots: must be from 1 to 65,536"),
    ],
)
def test_invalid_recipe_is_rejected(get_error_line, tmp_path, recipe, cause):
    (tmp_path / "recipe.toml").write_text(recipe)
    assert cause in get_error_line("train --platform jackal --dynamics nominal --recipe recipe.toml")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("drive shipped --yes --deadman-button 3", "--deadman-button has no effect without --deadman"),
        ("calibrate --platform jackal --robot ros --yes --deadman-button 3", "without --deadman"),
        ("drive shipped --yes --remap cmdvel:=/safe/cmd_vel", "--remap cmdvel:=/safe/cmd_vel has no effect"),
        (
            "calibrate --platform jackal --robot ros --yes --scan-topic none --stop-distance 1",
            "without a lidar",
        ),
        ("drive shipped --yes --calibration nowhere", "nowhere: no finished run"),
        ("evaluate dwa --no-guidance", "--no-guidance needs a policy"),
        ("evaluate shipped --robot model --lidar gazebo", "needs --robot gazebo"),
        ("evaluate shipped --speed-cap 0.5", "--speed-cap has no effect without --deployed"),
        ("evaluate shipped --worlds generated:0:10000 --trials 11", "past the limit of 100,000 trials"),
    ],
)
def test_drive_and_evaluate_reject_options_before_any_work(get_error_line, command, message):
    assert message in get_error_line(command)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("5.05,2,0,2,6", "the start (5.05, 2) is inside a wall"),
        ("4.9,2,0,2,6", "the start (4.9, 2) puts the footprint of jackal in collision"),
        ("2,2,0,2,7.85", "the goal (2, 7.85) puts the footprint"),
        ("2,2,0,200,6", "the goal (200, 6) is outside map.yaml, which spans (0, 0) to (10, 8)"),
        ("2,2,0,8,2", "the goal (8, 2) is unreachable from the start (2, 2)"),
        ("2,2,0,2,2.1", "the start (2, 2) is already within --goal-tolerance 0.25"),
    ],
)
def test_invalid_route_names_the_file_the_row_and_the_value(get_error_line, tmp_path, row, message):
    write_map(tmp_path, build_two_rooms())
    (tmp_path / "routes.csv").write_text(f"start_x,start_y,start_yaw,goal_x,goal_y\n2,2,0,2,6\n{row}\n")
    error = get_error_line("evaluate dwa --robot model --map map.yaml --routes routes.csv")
    assert f"routes.csv, data row 2: {message}" in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--routes a.csv", "--routes has no effect without --map"),
        ("--worlds building:0 --route-count 20", "--route-count has no effect without --map"),
        ("--map a.yaml --worlds 0:300:3", "--worlds has no effect with --map"),
        ("--map a.yaml --routes a.csv --route-count 20", "--route-count has no effect with --routes"),
        ("--people 0 --boxes 1 --no-prior-map", "--people, --boxes, --no-prior-map have no effect"),
        ("--worlds hall:0 --obstacle-tracks a.csv", "Omit --obstacle-tracks"),
        ("--worlds hall:0 --lidar gazebo", "need --lidar exact"),
        ("--worlds building:0:1001", "past the limit of 1,000 worlds"),
        ("--time-limit nan", "--time-limit must be from 1 to 7,200, not nan"),
        ("--map a.yaml --robot model", "a.yaml: no such file"),
    ],
)
def test_invalid_world_options_are_rejected(get_error_line, options, message):
    assert message in get_error_line(f"evaluate dwa {options}")
