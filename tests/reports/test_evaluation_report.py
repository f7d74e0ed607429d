"""The evaluation report on maps and among people, from tables whose geometry has a closed form."""

import base64
import io
import re
import runpy
from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import eida
from eida.evaluation.trials import NavigationEvaluation
from eida.platforms.platform import Footprint
from eida.reports.animation import render_animation
from eida.reports.contact_point import find_contact_point
from eida.reports.cylinder_maps import MAX_TRIALS_PER_WORLD, build_cylinder_sections
from eida.reports.evaluation import format_key_metrics, write_evaluation_report
from eida.reports.map_raster import rasterize_map
from eida.reports.people_plot import plot_speed_near_people
from eida.reports.route_maps import SPEED_COLOURS, render_route_map
from eida.reports.trial_records import collect_records, rank_trials
from eida.storage.runs import open_run
from eida.worlds.grid import NO_GRID, build_grid
from eida.worlds.world import World

FOOTPRINT = Footprint(length=0.6, width=0.4, corner_radius=0.1, center_x=0.1)
PERIOD_S, SPEED, PERSON_RADIUS_M = 0.1, 0.5, 0.25


def build_world(name="hall"):
    """A hall from (-2, -4) to (38, 6), with a wall at x = 20 above y = 3, and a box at (10, 2) that is not mapped."""
    is_mapped = np.zeros((100, 400), bool)
    is_mapped[70:, 220] = True
    is_solid = is_mapped.copy()
    is_solid[55:65, 115:125] = True
    return World(
        name,
        np.empty((0, 2)),
        0.0,
        np.zeros(3),
        np.array([30.0, 0.0]),
        grid=build_grid(is_solid, -2, -4, 0.1),
        prior_map=build_grid(is_mapped, -2, -4, 0.1),
        route=np.array([[0.0, 0.0], [30.0, 0.0]]),
        people_count=1,
        goal_tolerance_m=0.35,
        time_limit_s=240.0,
    )


def build_trial(world="hall", trial=0, duration_s=20.0, **result):
    """The robot drives along y = 0. From t = 4 s, a person at x = 5 walks from y = -2 along y, at 0.25 m/s."""
    keys, times_s = {"world": world, "trial": trial}, np.arange(round(duration_s / PERIOD_S) + 1) * PERIOD_S
    person_y = np.where(times_s >= 4, 0.25 * (times_s - 4) - 2, np.nan)
    path = pd.DataFrame({"t": times_s, "x": SPEED * times_s, "y": 0.0, "yaw": 0.0}, dtype=np.float32)
    path["person_clearance_m"] = np.hypot(path["x"] - 5, person_y) - PERSON_RADIUS_M
    person = pd.DataFrame({"t": path["t"], "obstacle": 7, "x": 5.0, "y": person_y, "radius": PERSON_RADIUS_M})
    row = {
        "outcome": "success",
        "time_s": duration_s,
        "optimal_time_s": 15.0,
        "score": 0.125,
        "at_fault_collision": False,
        "min_clearance_m": 0.1,
        "max_speed_near_obstacles": SPEED,
        "abort_reason": None,
        "route_length_m": 30.0,
        "efficiency": 0.8,
        "min_person_clearance_m": 0.4,
        "max_speed_near_people": np.nan,
        "min_standing_person_clearance_m": np.nan,
        "max_speed_near_standing_people": np.nan,
    }
    return pd.DataFrame([keys | row | result]), path.assign(**keys), person.dropna().assign(**keys)


def build_evaluation(*trials):
    return NavigationEvaluation(
        *(pd.concat(tables, ignore_index=True) for tables in zip(*trials, strict=True))
    )


def build_record(trial, world=None):
    evaluation = build_evaluation(trial)
    return collect_records(evaluation, evaluation.trials, {"hall": world or build_world()})[0]


def write_page(directory, worlds, evaluation):
    with open_run(directory, "evaluate", {"robot": "model", "map": "0123"}, []) as run:
        write_evaluation_report(run, eida.load_platform("jackal"), worlds, evaluation, {})
    return (directory / "report.html").read_text(encoding="utf-8")


def parse_numbers(text):
    return np.array(re.findall(r"-?[\d.]+", text), float)


def find_class(root, name):
    return root.find(f".//*[@class='{name}']")


def convert_to_world(root, points):
    """Invert the projection from two known positions: the ends of the route, (0, 0) and (30, 0)."""
    start, goal = parse_numbers(find_class(root, "route").get("points")).reshape(2, 2)
    return (np.reshape(points, (-1, 2)) - start) * (1, -1) * 30 / (goal[0] - start[0])


def sample_animation(element, time_s, child_index=0):
    """Evaluate the SMIL animation that is a child of `element`, as a browser does."""
    animation = element[child_index]
    values = np.array([parse_numbers(value) for value in animation.get("values").split(";")])
    fraction = time_s / float(animation.get("dur").removesuffix("s"))
    if animation.get("calcMode") == "discrete":
        key_times = np.array(animation.get("keyTimes").split(";"), float)
        assert len(key_times) == len(values) and key_times[0] == 0 and (np.diff(key_times) >= 0).all()
        return values[np.searchsorted(key_times, fraction, "right") - 1]
    return np.array([np.interp(fraction, np.linspace(0, 1, len(values)), column) for column in values.T])


def sample_label(root, time_s):
    labels = find_class(root, "labels")
    return next(
        text.text for text in labels[1:] if float(text.get("y")) + sample_animation(labels, time_s)[1] > 0
    )


def test_rank_trials_orders_by_fault_outcome_and_clearance():
    evaluation = build_evaluation(
        build_trial(trial=0, min_person_clearance_m=np.nan),
        build_trial(trial=1, min_person_clearance_m=0.2),
        build_trial(trial=2, outcome="timeout", min_person_clearance_m=0.0),
        build_trial(trial=3, outcome="collision", min_person_clearance_m=0.0),
        build_trial(trial=4, outcome="collision", at_fault_collision=True, min_person_clearance_m=3.0),
    )
    assert rank_trials(evaluation.trials)["trial"].tolist() == [4, 3, 2, 1, 0]


def test_report_states_rules_and_draws_worst_route_first(tmp_path):
    hostile = "<b>&"
    evaluation = build_evaluation(
        build_trial("a"),
        build_trial(hostile, outcome="timeout", abort_reason="<i>blocked"),
        build_trial("c", 0),
        build_trial("c", 1, 9.0, outcome="collision", at_fault_collision=True, max_speed_near_people=0.5),
    )
    world = build_world()
    page = write_page(tmp_path, [replace(world, name=name) for name in ("a", hostile, "c")], evaluation)
    assert hostile not in page and "<i>" not in page
    for drawing in re.findall(
        r"<figure[^>]*>\s*(<svg.*?</svg>)\s*(?:<div|<figcaption|</figure)", page, re.DOTALL
    ):
        ElementTree.fromstring(drawing)
    page = unescape(page)
    assert "within 0.35 m of the goal" in page and "time limit is 240 s" in page and "has a prior map" in page
    headline = re.findall(r"<dt>(.*?)</dt>", page)
    assert {"Efficiency", "At-fault collisions", "Minimum clearance to people"} <= set(headline)
    assert "Score" not in headline and "BARN score (0.1250" in page
    assert "1 of 4 trials entered it, 0 of them" in page
    captions = re.findall(r"<figcaption>(.*?)</figcaption>", page.partition("Routes with a failure")[2])
    assert [caption.split(":")[0] for caption in captions] == [
        "World c, trial 1",
        f"World {hostile}, trial 0",
        "World a, trial 0",
    ]
    assert "at-fault collision at 0.50 m/s" in captions[0] and captions[0].endswith("1 of 2.")
    assert "Aborted: <i>blocked." in captions[1]
    assert page.count('class="trial"') == 3 and page.count("<title>All routes on the map") == 1


def test_report_handles_no_prior_map_no_people_and_collision_at_start(tmp_path):
    world = replace(build_world(), prior_map=None, people_count=0)
    trial = build_trial(
        duration_s=0, outcome="collision", at_fault_collision=True, min_person_clearance_m=np.nan
    )
    page = write_page(tmp_path, [world], build_evaluation(trial))
    assert "has no prior map" in page and "not on the prior map" not in page
    assert "Speed near people" not in page and not re.search(r"[\"\s,;(]-?(nan|inf)[\"\s,;)]", page)


def test_key_metrics_of_earlier_release_are_formatted():
    summary = {"success_rate": 0.9, "collision_rate": 0.1, "timeout_rate": 0.0, "score": 0.45, "trials": 10}
    assert format_key_metrics(summary) == {
        "Success": "90.0%",
        "Collisions": "10.0%",
        "Timeouts": "0.0%",
        "Score": "0.4500 of 0.5",
        "Trials": "10",
    }


@pytest.mark.parametrize(("settings", "has_score"), [({}, True), ({"prior_map": False}, False)])
def test_key_metrics_omit_score_only_on_maps(settings, has_score):
    metrics = format_key_metrics(build_evaluation(build_trial()).compute_metrics() | {"settings": settings})
    assert ("Score" in metrics) == has_score
    assert metrics["Efficiency"] == "0.800 of 1" and metrics["Minimum clearance to people"] == "0.400 m"


@pytest.mark.parametrize("max_side_pixels", [500, 70])
@pytest.mark.parametrize("has_own_origin", [False, True])
def test_rasterize_map_keeps_thin_wall_and_marks_unmapped_box(max_side_pixels, has_own_origin):
    world = build_world()
    if has_own_origin:
        is_solid = (
            np.pad(world.prior_map.distances[1:-1, 1:-1] == 0, ((30, 0), (10, 0))).repeat(2, 0).repeat(2, 1)
        )
        world = replace(world, prior_map=build_grid(is_solid, -3, -7, 0.05))
    image, lower, upper = rasterize_map(world, np.array([3.0, -3.0]), np.array([27.0, 5.0]), max_side_pixels)
    pixel_m = (upper - lower) / image.size
    assert max(image.size) <= max_side_pixels
    for palette_index, expected in ((1, [[20, 3], [20.1, 5]]), (2, [[9.5, 1.5], [10.5, 2.5]])):
        pixels = np.argwhere(np.asarray(image)[::-1] == palette_index)[:, ::-1]
        bounds = lower + np.array([pixels.min(axis=0), pixels.max(axis=0) + 1]) * pixel_m
        assert bounds == pytest.approx(np.array(expected), abs=1.01 * pixel_m[0])


@pytest.mark.parametrize(
    ("pose", "expected"),
    [
        ((19.6, 4.05, 0), (20, 4.05)),  # The front edge touches the wall.
        ((10.05, 1.3, -np.pi / 2), (10.05, 1.5)),  # The rear edge touches the box.
        (
            (5 - 0.3 - 0.35 * 0.6, -0.1 - 0.35 * 0.8, 0),
            (5 - 0.25 * 0.6, -0.25 * 0.8),
        ),  # A corner, the person.
    ],
)
def test_find_contact_point_matches_geometry(pose, expected):
    row, path, obstacles = build_trial(duration_s=12, outcome="collision")
    path.loc[path.index[-1], ["x", "y", "yaw"]] = np.float32(pose)
    point = find_contact_point(build_record((row, path, obstacles)), FOOTPRINT)
    is_on_edge = pose[0] > 6  # Every point of a flat edge touches.
    assert point == pytest.approx(expected, abs=0.11 if is_on_edge else 1e-4)


def test_route_map_positions_image_speeds_and_closest_approach():
    row, path, obstacles = build_trial(duration_s=20)
    path["x"] = np.where(path["t"] < 15, path["x"], 7.5 + 2 * (path["t"] - 15))
    root = ElementTree.fromstring(render_route_map(build_record((row, path, obstacles)), FOOTPRINT, 2.1))
    extents = {
        stroke.get("stroke"): convert_to_world(root, parse_numbers(stroke.get("d")))[[0, -1], 0].tolist()
        for stroke in find_class(root, "path")
    }
    assert extents == {
        SPEED_COLOURS[1]: pytest.approx([0, 7.5], abs=0.05),
        SPEED_COLOURS[7]: pytest.approx([7.5, 17.5], abs=0.05),
    }
    # (0.5 t - 5)² + (0.25 t - 3)² is least at t = 10.4 s.
    (person,) = find_class(root, "people")
    robot = parse_numbers(find_class(root, "robot").get("transform"))[:2]
    positions = convert_to_world(root, [*robot, float(person.get("cx")), float(person.get("cy"))])
    assert positions == pytest.approx(np.array([[5.2, 0], [5, -0.4]]), abs=0.05)
    element = root.find("{*}image")
    image = Image.open(io.BytesIO(base64.b64decode(element.get("href").partition(",")[2])))
    x, y, width, height = (float(element.get(name)) for name in ("x", "y", "width", "height"))
    box_pixel = np.argwhere(np.asarray(image) == 2).mean(axis=0)[::-1] + 0.5
    box = convert_to_world(root, (x, y) + box_pixel / image.size * (width, height))
    assert box[0] == pytest.approx([10, 2], abs=0.05)


@pytest.mark.parametrize("time_s", [0.01, 2.01, 6.01, 19.61])
def test_animation_frame_matches_trial(time_s):
    row, path, obstacles = build_trial()
    # The yaw passes π, where it wraps.
    path["yaw"] = np.angle(np.exp(0.3j * path["t"]))
    root = ElementTree.fromstring(render_animation(build_record((row, path, obstacles)), FOOTPRINT))
    robot, (person,) = find_class(root, "robot"), find_class(root, "people")
    position = sample_animation(robot, time_s)
    assert convert_to_world(root, position)[0] == pytest.approx([SPEED * time_s, 0], abs=0.02)
    assert sample_animation(robot[1], time_s)[0] == pytest.approx(-np.degrees(0.3 * time_s), abs=1)
    in_view = position + sample_animation(find_class(root, "camera"), time_s)
    assert (in_view > 100).all() and (in_view < (1100, 800)).all()
    trail = find_class(root, "trail")
    drawn_length = parse_numbers(trail.get("stroke-dasharray"))[0] - sample_animation(trail, time_s)[0]
    assert drawn_length == pytest.approx(100 * SPEED * time_s, abs=2)
    assert sample_animation(person, time_s, 1)[0] == (100 * PERSON_RADIUS_M if time_s > 4 else 0)
    if time_s > 4:
        expected = [5, 0.25 * (time_s - 4) - 2]
        assert convert_to_world(root, sample_animation(person, time_s))[0] == pytest.approx(
            expected, abs=0.02
        )
    label = parse_numbers(sample_label(root, time_s))
    assert label[0] == pytest.approx(time_s, abs=0.5) and label[1] == (SPEED if label[0] else 0)


@pytest.mark.parametrize(("outcome", "first_s", "last_s"), [("success", 0, 60), ("collision", 540, 600)])
def test_animation_of_long_trial_is_small_and_contains_critical_moment(outcome, first_s, last_s):
    drawing = render_animation(build_record(build_trial(duration_s=600, outcome=outcome)), FOOTPRINT)
    root = ElementTree.fromstring(drawing)
    end_s = float(root.get("data-loop-s")) - 0.1
    assert parse_numbers(sample_label(root, 0))[0] == pytest.approx(first_s, abs=0.3)
    assert parse_numbers(sample_label(root, end_s))[0] == last_s
    assert (find_class(root, "contact") is not None) == (outcome == "collision")
    assert len(drawing) < 40_000


def test_speed_plot_counts_single_fast_pass_and_ignores_jump_between_trials():
    _, path, _ = build_trial(duration_s=1)
    path["person_clearance_m"] = [0.11, *[np.nan] * 9, 0.21]
    path["x"] *= 1.02
    (mesh,) = plot_speed_near_people(pd.concat([path, path.assign(trial=1)])).axes[0].collections
    counts, corners = mesh.get_array(), mesh.get_coordinates()
    bins = [(*corners[row, column], counts[row, column]) for row, column in np.argwhere(counts > 0)]
    assert np.array(bins) == pytest.approx(np.array([[0.1, 0, 2], [0.2, 0.5, 2]]))


def test_cylinder_sections_draw_only_worst_trials_of_each_world():
    world = replace(build_world(), grid=NO_GRID, centres=np.array([[3.0, 1.0]]), radius=0.1)
    outcomes = ["success"] * MAX_TRIALS_PER_WORLD + ["timeout"]
    evaluation = build_evaluation(
        *(build_trial("hall", index, 1 + index, outcome=outcome) for index, outcome in enumerate(outcomes))
    )
    (section,) = build_cylinder_sections(
        [world], rank_trials(evaluation.trials), evaluation.paths, eida.load_platform("jackal")
    )
    lines = section.figures[0].axes[0].lines
    assert section.title == "Worlds with a failure" and len(lines) == MAX_TRIALS_PER_WORLD
    assert max(line.get_xdata()[-1] for line in lines) == pytest.approx(SPEED * len(outcomes))


def test_draw_people_script_animates_selected_trial(tmp_path, monkeypatch, capsys):
    settings = {"platform": eida.load_platform("jackal").model_dump(), "seed": 0, "prior_map": True}
    with open_run(tmp_path, "evaluate", settings, []) as run:
        build_evaluation(build_trial("hall-0", 0), build_trial("hall-0", 1, 12.0)).save(run.directory)
        run.finalize_outputs({})
    script, output_file = str(Path(__file__).parents[2] / "docs/draw_people.py"), tmp_path / "people.svg"
    monkeypatch.setattr("sys.argv", [script, str(tmp_path), "hall-0", "1", "--out", str(output_file)])
    runpy.run_path(script)
    root = ElementTree.parse(output_file).getroot()
    assert sample_label(root, float(root.get("data-loop-s")) - 0.1).startswith("12.0 s")
    assert root.find(".//{*}image") is not None and root.find(".//{*}script") is None
    monkeypatch.setattr("sys.argv", [script, str(tmp_path), "hall-5", "--out", str(output_file)])
    with pytest.raises(SystemExit):
        runpy.run_path(script)
    assert "has no trial 0 in world hall-5" in capsys.readouterr().err
