import math
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eida.cli import app
from eida.errors import EidaError
from eida.geometry import wrap_angle
from eida.platform_generator.generation import compute_planner_settings, generate_platform_file
from eida.platforms import load_platform
from eida.platforms.platform import Footprint, LidarSettings
from tests.recordings.synthetic import EPOCH_S, TRUTH, BagWriter, Run, draw_step_commands, simulate_twists
from tests.ros.conftest import open_network
from tests.ros.fake_robot import FakeRobot, FakeRobotConfig

SIZE = ["--length", 0.5, "--width", 0.4]
LIMITS = ["--max-vx", 0.7, "--max-wz", 1.2]
LIDAR = ["--lidar-fov-deg", 270, "--lidar-x", 0.1, "--lidar-yaw-deg", 180]
RUN = Run.simulate(draw_step_commands(30))
DEGREES = np.arange(360)


@pytest.fixture
def run_platform_new(tmp_path, monkeypatch):
    """A function that runs `eida platform new` without a terminal, and loads the file that it writes."""
    monkeypatch.chdir(tmp_path)

    def run_and_load(*arguments):
        app(["platform", "new", *map(str, arguments)], standalone_mode=False)
        return load_platform("robot.toml")

    return run_and_load


def build_writer(kind="db3", run=RUN, **commands):
    return BagWriter(kind).add_commands(run, **commands).add_odometry(run)


def add_constant_scans(bag, ranges, frame="laser", mount=(0.1, 0, 0), upside_down=False):
    """Add scans with one beam per degree, counter-clockwise from the x axis."""
    if mount:
        bag.add_transform(0, "base_link", frame, mount, "/tf_static")
    if upside_down:
        stamped = bag.rows[-1][2].transforms[0]
        stamped.transform = replace(stamped.transform, rotation=bag.build_message("Quaternion", 1, 0, 0, 0))
    ranges, step = np.asarray(ranges, np.float32), math.radians(1)
    for time_s in np.arange(0, 3, 0.1):
        fields = (0, step * (len(ranges) - 1), step, 0, 0.1, 0.05, 8, ranges, ranges[:0])
        bag.add_message(
            "/scan",
            time_s,
            bag.build_message("sensor_msgs/LaserScan", bag.build_header(EPOCH_S + time_s, frame), *fields),
        )
    return bag


def get_view_limits_deg(platform):
    return np.degrees(wrap_angle(platform.lidar.angles_body[[0, -1]]))


@pytest.mark.parametrize("kind", ["bag", "db3"])
def test_bag_gives_lidar_mount_velocity_limits_and_topics(run_platform_new, tmp_path, kind):
    bag = (
        build_writer(kind, stamped=kind == "db3")
        .add_scans(RUN, mount=(0.2, -0.05, np.pi))
        .write(tmp_path / "bag")
    )
    platform = run_platform_new(bag, *SIZE)
    clockwise_from_2 = {"beams": 240, "angle_min": 2 - 239 * np.pi / 120, "angle_max": 2}
    expected = LidarSettings(**clockwise_from_2, range_max=20, x=0.2, y=-0.05, yaw=np.pi)
    assert platform.lidar.model_dump() == pytest.approx(expected.model_dump(), abs=1e-4)
    assert platform.velocity_limits == pytest.approx(np.abs(RUN.commands).max(axis=0), abs=0.001)
    assert (platform.topics.odometry, platform.topics.scan) == ("/odom", "/scan")
    assert platform.topics.command is None  # Storing it could bypass a live robot's multiplexer.


def test_outlier_command_does_not_raise_velocity_limits(run_platform_new, tmp_path):
    run = Run.simulate(draw_step_commands(30))
    run.commands[1500, 0] = 15
    assert (
        run_platform_new(build_writer(run=run).write(tmp_path / "bag"), *SIZE, *LIDAR).commands.max_vx <= 0.8
    )


@pytest.mark.parametrize(("gain_y", "axes"), [(0.7, [0, 1, 2]), (0.0, [0, 2])])
def test_lateral_axis_requires_lateral_response(run_platform_new, tmp_path, gain_y, axes):
    run = Run.simulate(
        draw_step_commands(30, limits=(0.8, 0.5, 1)), TRUTH.model_copy(update={"gain_y": gain_y})
    )
    assert run_platform_new(run.write_csv(tmp_path / "log.csv"), *SIZE, *LIDAR).axes == axes


@pytest.mark.parametrize(
    ("ticks", "rate_hz"),
    [(range(0, 3000, 20), 5), (range(0, 3000, 2), 10), (np.flatnonzero(np.diff(RUN.commands[:, 0])) + 1, 10)],
)
def test_rate_follows_slow_command_stream_or_default(run_platform_new, tmp_path, ticks, rate_hz):
    assert (
        run_platform_new(build_writer(ticks=ticks).write(tmp_path / "bag"), *SIZE, *LIDAR).commands.rate_hz
        == rate_hz
    )


@pytest.mark.parametrize(
    ("ranges", "scans", "view"),
    [
        (np.where(abs(DEGREES - 180) < 40, 0.2, 3), {}, [-140, 140]),
        (np.where(abs(DEGREES - 180) < 40, -np.inf, np.inf), {}, [-140, 140]),
        (np.where(abs(DEGREES - 180) < 3, 0.2, 3), {}, [0, -1]),
        (np.where(abs(DEGREES - 180) < 40, 0, 3), {}, [0, -1]),
        (np.where(DEGREES[:120] < 20, 0.01, 3), {}, [20, 119]),
        (np.full(120, 3), {"upside_down": True}, [-119, 0]),
    ],
    ids=["body", "too close", "post", "no return", "masked end", "upside down"],
)
def test_field_of_view_excludes_occlusion_on_stationary_robot(
    run_platform_new, tmp_path, ranges, scans, view
):
    bag = add_constant_scans(BagWriter(), ranges, **scans).write(tmp_path / "bag")
    assert get_view_limits_deg(run_platform_new(bag, *SIZE, *LIMITS)) == pytest.approx(view, abs=0.01)


def test_beams_without_returns_during_rotation_are_blind(run_platform_new, tmp_path):
    run = Run.simulate(np.repeat([[0.2, 0, 1.0], [0.4, 0, 0.8]], 1000, axis=0))
    bag = add_constant_scans(build_writer(run=run), np.where(abs(DEGREES - 180) < 40, np.nan, 3)).write(
        tmp_path / "bag"
    )
    assert get_view_limits_deg(run_platform_new(bag, *SIZE)) == pytest.approx([-140, 140], abs=0.01)


def test_missing_values_are_listed_in_one_error(run_platform_new, tmp_path):
    run = Run.simulate(draw_step_commands(30, limits=(0.8, 0, 0)))
    bag = add_constant_scans(build_writer(run=run), np.full(360, 3), mount=None).write(tmp_path / "bag")
    with pytest.raises(
        EidaError, match=r"--length.*--width.*--max-wz.*--lidar-x.*--lidar-yaw-deg"
    ) as error_info:
        run_platform_new(bag)
    assert "--max-vx" not in str(error_info.value) and "--lidar-fov-deg" not in str(error_info.value)
    assert not Path("robot.toml").exists()
    platform = run_platform_new(bag, *SIZE, *LIMITS, "--lidar-x", 0.1, "--lidar-yaw-deg", 90)
    assert (
        get_view_limits_deg(platform) == pytest.approx([90, 89], abs=0.01) and platform.commands.max_vx == 0.7
    )


SHORT_RUN = Run.simulate(draw_step_commands(14, hold_s=(1.5, 2)))


def test_mount_that_the_scans_contradict_is_rejected(run_platform_new, tmp_path):
    writer = build_writer(run=SHORT_RUN).add_sweeps(SHORT_RUN, (0.1, 0, np.pi))
    bag = writer.add_transform(0, "base_link", "laser", (0.1, 0, 0), "/tf_static").write(tmp_path / "bag")
    with pytest.raises(EidaError, match=r"/scan: .*the lidar faces -?1(79|80)°, but the log gives 0°"):
        run_platform_new(bag, *SIZE)
    assert run_platform_new(bag, *SIZE, "--lidar-yaw-deg", 180).lidar.yaw == pytest.approx(np.pi, abs=1e-4)


def test_mirrored_lidar_is_rejected(run_platform_new, tmp_path):
    writer = build_writer(run=SHORT_RUN).add_sweeps(SHORT_RUN, mirrored=True)
    with pytest.raises(EidaError, match="/scan: the lidar's scans are mirrored"):
        run_platform_new(
            writer.add_transform(0, "base_link", "laser", (0, 0, 0), "/tf_static").write(tmp_path / "bag"),
            *SIZE,
        )


def test_scans_without_odometry_or_tf_give_the_mount(run_platform_new, tmp_path):
    bag = (
        BagWriter().add_commands(SHORT_RUN).add_sweeps(SHORT_RUN, (0.15, -0.05, 1.0)).write(tmp_path / "bag")
    )
    with pytest.raises(EidaError, match="--reference scans"):
        run_platform_new(bag, *SIZE)
    platform = run_platform_new(bag, *SIZE, "--reference", "scans")
    assert (platform.lidar.x, platform.lidar.y, platform.lidar.yaw) == pytest.approx(
        (0.15, -0.05, 1), abs=0.025
    )
    assert platform.topics.reference == "scans"


def test_bag_in_output_directory_is_ignored(run_platform_new, tmp_path):
    RUN.write_csv(tmp_path / "log.csv")
    add_constant_scans(BagWriter(), np.full(120, 3)).write(tmp_path / "runs/earlier/bag")
    (tmp_path / "runs/earlier/run.json").write_text('{"command": "collect"}')
    assert run_platform_new(".", *SIZE, *LIDAR).topics.scan is None


def test_car_like_robot_is_rejected(run_platform_new, tmp_path):
    commands = draw_step_commands(30, limits=(0.8, 0, 0.5))
    motion = simulate_twists(commands)
    motion[:, 2] = motion[:, 0] * np.tan(motion[:, 2]) / 0.6
    run = Run.simulate(commands, motion=motion)
    with pytest.raises(EidaError, match="car-like"):
        run_platform_new(
            BagWriter().add_ackermann_commands(run).add_odometry(run).write(tmp_path / "bag"), *SIZE, *LIDAR
        )
    assert not Path("robot.toml").exists()


def test_topic_is_stored_although_a_table_has_none(run_platform_new, tmp_path):
    assert (
        run_platform_new(
            RUN.write_csv(tmp_path / "log.csv"), *SIZE, *LIDAR, "--command-topic", "/go"
        ).topics.command
        == "/go"
    )


def test_prompt_repeats_until_value_is_valid(program, tmp_path):
    master_fd, slave_fd = os.openpty()
    answers = ["y", "34", "0,34", "0.34", "", "0.5", "", "2", "", "", "", "-0.05", "", "180", "360"]
    os.write(master_fd, "".join(f"{answer}\n" for answer in answers).encode())
    process = subprocess.run(
        [program, "platform", "new"],
        cwd=tmp_path,
        stdin=slave_fd,
        capture_output=True,
        text=True,
        timeout=120,
    )
    os.close(master_fd), os.close(slave_fd)
    assert process.returncode == 0, process.stderr
    assert "from 0.02 to 5" in process.stdout and "decimal point" in process.stdout
    platform = load_platform(tmp_path / "robot.toml")
    assert platform.footprint == Footprint(length=0.34, width=0.34, corner_radius=0.17)
    assert platform.velocity_limits.tolist() == [0.5, 0, 2] and platform.lidar.x == -0.05
    assert get_view_limits_deg(platform) == pytest.approx([0.25, -0.25], abs=0.01)


def test_names_cannot_inject_toml(run_platform_new, tmp_path):
    name, frame = 'r2"\n[commands]\\ # é\x7f', "laser\n[prior]\nlag_s = 9\x00"
    bag = add_constant_scans(build_writer(), np.full(360, 3), frame).write(tmp_path / "bag")
    platform = run_platform_new(bag, *SIZE, "--name", name)
    assert platform.name == name and platform.prior == load_platform("jackal").prior


def test_existing_file_requires_overwrite(run_platform_new):
    Path("robot.toml").write_text("mine")
    with pytest.raises(EidaError, match="exists already"):
        run_platform_new(*SIZE, *LIMITS, *LIDAR)
    assert Path("robot.toml").read_text() == "mine"
    assert run_platform_new(*SIZE, *LIMITS, *LIDAR, "--overwrite", "--rate", 20).period_s == 0.05


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--length", 450], "--length 450: Length.* in m"),
        (["--max-wz", "nan"], "--max-wz nan"),
        (["--lidar-fov-deg", 4.7], "in degrees"),
        (["--lidar-x", 4], "outside the footprint"),
        (["--diameter", 0.3], "not both"),
        (["--rate", 15], "10 ms"),
        (["--scan-topic", "scan\udcff"], "not a valid topic name"),
        (["--out", "run.bag", "--overwrite"], r"ends in \.toml"),
        (["nothing.bag"], "no recording"),
        (["nothing.bag", "--live"], "not both"),
        (["--wait", 15, "--no-sim-time"], "--no-sim-time, --wait have no effect without --live"),
        (["--namespace", "r1"], "--namespace has no effect without --live"),
        (["--column", "x=east"], "--column has no effect without a LOG"),
        (["--reference", __file__], "--reference has no effect without a LOG"),
    ],
)
def test_invalid_input_is_rejected_and_nothing_is_written(run_platform_new, tmp_path, arguments, cause):
    with pytest.raises(EidaError, match=cause):
        run_platform_new(*SIZE, *LIMITS, *LIDAR, *arguments)
    assert not any(tmp_path.iterdir())


def test_unknown_override_is_rejected():
    with pytest.raises(EidaError, match=r"Unknown platform value\(s\): lenght\. Valid names: length"):
        generate_platform_file("robot", {"lenght": 0.5})


@pytest.mark.parametrize("name", ["jackal", "go2", "b2"])
def test_planner_radii_approximate_builtin_platforms(name):
    platform = load_platform(name)
    radii = compute_planner_settings(platform.footprint).model_dump(exclude_unset=True)
    assert radii == pytest.approx(
        platform.planner.model_dump(include={"inscribed_radius", "inflation_radius"}), rel=0.2
    )


@pytest.mark.ros
@pytest.mark.parametrize("version", [2, 1])
def test_live_detection_publishes_no_command(jackal, version):
    lidar = LidarSettings(beams=400, angle_min=0.0, angle_max=6.2675, range_max=12.0, x=-0.1, yaw=3.0)
    true_platform, config = (
        jackal.model_copy(update={"lidar": lidar}),
        FakeRobotConfig(namespace="/r1", command_topic="go"),
    )
    with open_network(version) as network:
        robot = network.enter_context(FakeRobot(network, true_platform, config=config))
        program = network.start_eida("platform", "new", "--live", *SIZE, *LIMITS)
        assert program.wait_for_exit() == 0, program.output
        platform = load_platform(network.home / "robot.toml")
        assert not robot.commands
    assert platform.lidar.model_dump() == pytest.approx(lidar.model_dump(), abs=1e-4)
    assert (platform.topics.command, platform.topics.scan) == ("/r1/go", "/r1/scan")


def test_raspimouse_log_excludes_masked_beams_and_selects_scan_matching(run_platform_new, reference):
    platform = run_platform_new(reference("EIDA_REAL_LOGS") / "raspimouse", "--length", 0.13, "--width", 0.1)
    # A Hokuyo URG-04LX sees 240°.
    assert get_view_limits_deg(platform) == pytest.approx([-120, 120], abs=0.6)
    assert platform.topics.reference == "scans" and platform.velocity_limits.tolist() == [0.2, 0, 1]
