"""What a reader of a report sees: inputs, explained parameters, labelled columns, and maps to scale."""

import io
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

import eida
from eida.calibration.parameters import GREY_BOX_PARAMETER_NAMES
from eida.platforms.platform import Footprint
from eida.reports.cylinder_maps import draw_trials
from eida.reports.html import ReportSection, write_report
from eida.reports.parameters import describe_parameter, format_interval
from eida.reports.plots import draw_footprint, draw_scale_bar
from eida.storage.runs import open_run
from eida.worlds.world import World


def read_page(directory):
    return unescape((directory / "report.html").read_text(encoding="utf-8"))


def list_column_labels(directory):
    return re.findall(r"<th>(.*?)</th>", read_page(directory))


def get_extent(patch):
    """Return the patch's (x_min, y_min, x_max, y_max) in data coordinates."""
    return patch.get_path().get_extents(patch.get_transform() - patch.axes.transData).extents


@pytest.fixture(scope="module")
def log_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("log")
    robot = eida.RobotConfig("model", eida.Interface(gain_x=0.8, delay_s=0.1, lag_s=0.15))
    eida.collect_recording("jackal", robot, duration_s=60, worker_count=1, output_directory=directory)
    return directory


def test_report_lists_inputs_escaped_and_omits_absent_ones(tmp_path):
    with open_run(tmp_path, "fit", {"platform": {"name": "rover"}, "seed": 0}, []) as run:
        inputs = {"Logs": [tmp_path / "a.bag", "<b>.bag"], "Gait": None, "Extra logs": []}
        write_report(run, "Title", {}, [ReportSection("Section")], inputs)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<li>(.*?): <code>(.*?)</code>", page) == [
        ("Platform", "rover"),
        ("Seed", "0"),
        ("Logs", f"{tmp_path / 'a.bag'}, &lt;b&gt;.bag"),
    ]


def test_inspection_report_names_log_and_labels_columns(log_directory, tmp_path):
    eida.inspect_logs(log_directory, "jackal", output_directory=tmp_path)
    labels = list_column_labels(tmp_path)
    assert f"<code>{log_directory}</code>" in read_page(tmp_path)
    assert "Time commanded (s)" in labels
    assert [label for label in labels if "_" in label or label[0].islower()] == []


def test_log_calibration_report_explains_every_parameter(log_directory, tmp_path):
    calibration = eida.calibrate_from_logs(log_directory, output_directory=tmp_path)
    rows = re.findall(r"<tr>\s*<td>(.*?)</td>\s*<td>.*?</td>\s*<td>(.*?)</td>\s*</tr>", read_page(tmp_path))
    meanings = dict(rows)
    names = [*calibration.parameters, *calibration.extended_parameters, "kinematics", "delay + lag"]
    assert "dead_zone_x_forward" in names
    assert [name for name in names if not meanings.get(name)] == []
    assert meanings["delay_s"].startswith("Dead time")


def test_evaluation_report_names_navigator_and_labels_columns(tmp_path):
    eida.evaluate_navigator(
        "shipped", "model", worlds="generated:0:1", trial_count=1, output_directory=tmp_path
    )
    labels = list_column_labels(tmp_path)
    assert re.search(r"<li>Navigator: <code>.*shipped", read_page(tmp_path))
    assert "Minimum clearance (m)" in labels
    assert [label for label in labels if "_" in label or label[0].islower()] == []
    assert "min_clearance_m" in pd.read_csv(tmp_path / "trials.csv")


def test_describe_parameter_covers_adaptation_parameters():
    descriptions = {describe_parameter(name) for name in GREY_BOX_PARAMETER_NAMES}
    assert "" not in descriptions and len(descriptions) == len(GREY_BOX_PARAMETER_NAMES)


def test_describe_parameter_names_axes_and_direction_of_coupling():
    assert "yaw velocity per unit of reverse x command" in describe_parameter("yaw_per_x_reverse")


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        (None, "not identified"),
        ({"mean": 0.85, "low": 0.8, "high": 0.9}, "0.850 (0.800 to 0.900)"),
        ({"mean": 0.00025, "low": 0.00024, "high": 0.00026}, "0.00025 (0.00024 to 0.00026)"),
    ],
)
def test_format_interval_keeps_significant_digits(interval, expected):
    assert format_interval(interval) == expected


def test_draw_footprint_applies_pose_and_centre_offset():
    axes = Figure().subplots()
    draw_footprint(axes, Footprint(length=1.0, width=0.4, corner_radius=0.1, center_x=0.2), (2, 3, np.pi / 2))
    assert get_extent(axes.patches[0]) == pytest.approx([1.8, 2.7, 2.2, 3.7])


@pytest.mark.parametrize(("width_m", "label"), [(0.0, "0.1 m"), (4.5, "1 m"), (300.0, "100 m")])
def test_draw_scale_bar_chooses_power_of_ten_and_labels_it(width_m, label):
    axes = Figure().subplots()
    axes.plot([0, width_m], [0, 1])
    draw_scale_bar(axes)
    (bar,) = axes.artists
    assert bar.txt_label.get_text() == label
    assert bar.size_bar.get_children()[0].get_width() == pytest.approx(float(label.split()[0]))


def test_draw_trials_shows_footprint_at_start_and_at_collision_only():
    platform, figure = eida.load_platform("jackal"), Figure()
    world = World("0", np.array([[-2.0, 0.0], [2.0, 3.0]]), 0.075, np.zeros(3), np.array([0.0, 5.0]))
    paths = pd.DataFrame(
        [
            (0, "success", 0, 0, 0),
            (0, "success", 0, 4, 0),
            (1, "collision", 0, 0, 0),
            (1, "collision", 1.7, 3, 0),
        ],
        columns=["trial", "outcome", "x", "y", "yaw"],
    )
    draw_trials(axes := figure.subplots(), world, paths, platform)
    figure.savefig(io.BytesIO())
    extents = np.array([get_extent(patch) for patch in axes.patches if isinstance(patch, FancyBboxPatch)])
    assert (extents[:, :2] + extents[:, 2:]) / 2 == pytest.approx(np.array([[0, 0], [1.7, 3]]), abs=0.02)
    assert extents[0, 2] - extents[0, 0] == pytest.approx(platform.footprint.length)
    assert [type(artist) for artist in axes.artists] == [AnchoredSizeBar]
