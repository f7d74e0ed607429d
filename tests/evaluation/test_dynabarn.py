import numpy as np
import pandas as pd
import pytest

from benchmarks import dynabarn
from eida.evaluation.routes.files import read_obstacle_tracks, read_routes
from eida.worlds.grid import cast_ray
from eida.worlds.map_file import load_map

KEYFRAMES = np.array([[0, -8, -10], [4, -2, 1], [4.3, -1, 2], [17, 9, 10]], float)


def evaluate_hermite_curve(time_s):
    times_s, points = KEYFRAMES[:, 0], KEYFRAMES[:, 1:]
    tangents = [(points[min(index + 1, 3)] - points[max(index - 1, 0)]) / 2 for index in range(4)]
    index = np.searchsorted(times_s, time_s) - 1
    u = (time_s - times_s[index]) / (times_s[index + 1] - times_s[index])
    weights = [2 * u**3 - 3 * u**2 + 1, u**3 - 2 * u**2 + u, 3 * u**2 - 2 * u**3, u**3 - u**2]
    return np.dot(weights, [points[index], tangents[index], points[index + 1], tangents[index + 1]])


def test_converted_files_reproduce_the_walls_and_the_wrapping_animation(tmp_path):
    pd.DataFrame(KEYFRAMES, columns=["t", "x", "y"]).assign(world=0, obstacle=0).to_csv(
        tmp_path / "keyframes.csv"
    )
    dynabarn.convert_keyframes(tmp_path / "keyframes.csv", tmp_path, seed=0, route_count=1)
    assert read_routes(tmp_path / "routes.csv").to_numpy().tolist() == [[11, 0, 3.14, -9, 0]]
    phase_s = pd.read_csv(tmp_path / "routes.csv")["phase_s"][0]
    [tracks] = read_obstacle_tracks(tmp_path / "tracks.csv", 1)
    for time_s in np.linspace(0, 100, 1500):
        discs = tracks.interpolate_discs(time_s)
        [disc] = discs[~np.isnan(discs[:, 0])]
        assert disc == pytest.approx([*evaluate_hermite_curve((time_s + phase_s) % 17), 0.5], abs=0.006)
    grid = load_map(tmp_path / "map.yaml")
    ranges = [
        cast_ray(grid, 0.0, 0.0, *direction, 41.0)
        for direction in [(-1.0, 0.0), (0.0, 1.0), (0.0, -1.0), (1.0, 0.0)]
    ]
    assert ranges == pytest.approx([9.75, 9.75, 9.75, np.inf])


def test_route_order_matches_the_classes_of_the_summary(tmp_path):
    worlds = dynabarn.build_routes(0)["world"]
    assert sorted(worlds[:60]) == list(range(60)) and (worlds.value_counts() == 3).all()
    trials = {
        "world": [f"route-{index}" for index in range(9)],
        "outcome": np.where(worlds[:9] < 40, "success", "collision"),
    }
    pd.DataFrame(trials).to_csv(tmp_path / "trials.csv")
    summary = dynabarn.summarize_classes(tmp_path)
    assert summary["trials"].tolist() == [3, 3, 3, 9] and summary["success"].tolist() == [1, 1, 0, 2 / 3]
