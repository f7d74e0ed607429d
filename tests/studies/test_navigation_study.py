import json
import socket
import subprocess

import pandas as pd
import pytest
from scipy import stats

from eida.errors import EidaError
from eida.studies import navigation_tables as tables
from eida.studies.navigation.methods import NAVIGATION_METHODS, select_methods
from tests.jobs.ray_cluster import run_on_ray_cluster

SMALL_STUDY = [
    "study",
    "navigation",
    "--robot",
    "model",
    "--worlds",
    "generated:0:2",
    "--seeds",
    1,
    "--trials",
    1,
]
SMALL_STUDY += ["--method", "dwa", "--method", "nominal", "--transitions", 12_000]


def test_study_has_nine_distinct_ablation_cells_and_no_duplicate_training():
    methods = select_methods([], None, None, None)
    learned = [method for method in methods if method.recipe]
    assert len({method.ablation_cell for method in methods if method.ablation_cell}) == 9
    assert len({(method.fit_recipe, method.recipe) for method in learned}) == len(learned) == 11
    assert sum(method.seed_count for method in learned) == 4 * 3 + 7
    assert (
        NAVIGATION_METHODS["nominal"].fit_recipe,
        NAVIGATION_METHODS["nominal"].recipe.task.observation.velocities,
    ) == (None, 1)
    with pytest.raises(EidaError, match="teb: no such method"):
        select_methods(["TEB"], None, None, None)


def test_tables_give_means_deviations_and_paired_intervals():
    success_counts = {
        ("default", 0): 100,
        ("default", 1): 100,
        ("nominal", 0): 70,
        ("nominal", 1): 70,
        ("nominal", 2): 40,
    }
    rows = [
        (method, True, seed, str(world), "success" if world < count else "collision", 0.5 * (world < count))
        for (method, seed), count in success_counts.items()
        for world in range(100)
    ]
    trials = pd.DataFrame(rows, columns=["method", "guided", "seed", "world", "outcome", "score"])
    default, nominal = tables.comparison(trials).to_dict("records")
    assert (default["success_rate"], default["success_rate_std"], default["trials"]) == (1, 0, 200)
    assert nominal["collision_rate"] == pytest.approx(0.4)
    assert nominal["success_rate_std"] == pytest.approx(0.3 / 3**0.5)
    differences = [0] * 40 + [-1 / 3] * 30 + [-1] * 30
    low, high = stats.t.interval(0.95, 99, -0.4, stats.sem(differences))
    change = [nominal[f"success_rate_change_{key}"] for key in ("mean", "low", "high")]
    assert change == pytest.approx([-0.4, low, high], abs=0.01)
    assert tables.ablation(trials)[["motion", "history"]].values.tolist() == [["nominal", "no-history"]]


@pytest.fixture(scope="module")
def local_study(program, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    subprocess.run([program, *map(str, SMALL_STUDY), "--out", directory], check=True)
    return directory


def test_larger_study_reuses_cached_results_only_for_equal_settings(eida, local_study, tmp_path):
    def get_cached_files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("copy/store/**/*.safetensors")}

    subprocess.run(["cp", "-a", local_study, tmp_path / "copy"], check=True)
    before = get_cached_files()
    assert len(before) == 1 + 3 * 2
    larger_study = [*SMALL_STUDY, "--worlds", "generated:0:3", "--out", "copy"]
    assert "other settings" in eida(*larger_study).stderr
    assert eida(*larger_study, "--overwrite").returncode == 0
    assert len(get_cached_files()) == len(before) + 3 and before.items() < get_cached_files().items()
    summary = json.loads((tmp_path / "copy/summary.json").read_text())
    assert [(row["method"], row["guided"], row["trials"]) for row in summary["comparison"]] == [
        ("nominal", True, 3),
        ("dwa", True, 3),
        ("nominal", False, 3),
    ]
    (tmp_path / "slow.toml").write_text("gain_x = 0.5")
    assert eida(*larger_study, "--overwrite", "--interface", "slow.toml").returncode == 0
    assert len(get_cached_files()) == 1 + 2 * 3 * 3


def test_unreachable_cluster_gives_a_one_line_error(eida):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = eida(*SMALL_STUDY, "--ray", f"127.0.0.1:{unused.getsockname()[1]}")
    assert (
        result.returncode == 1
        and result.stderr.count("\n") == 1
        and "cannot connect to a Ray cluster" in result.stderr
    )


def test_ray_cluster_gives_the_same_tables_when_a_node_is_lost(eida, program, local_study, tmp_path):
    calibration = ["study", "calibration", "--platform", "b2", "--robot", "model", "--method", "uniform"]
    calibration += ["--sessions", 2, "--seconds", 5]
    output = run_on_ray_cluster(
        [[program, *SMALL_STUDY, "--out", "navigation"], [program, *calibration, "--out", "calibration"]],
        tmp_path,
        stop_node_glob="navigation/store/trials/*/*/*.safetensors",
    )
    assert output.index("stopped a node") < output.index("Report: navigation")
    for name in ("trials.csv", "comparison.csv"):
        assert (tmp_path / "navigation" / name).read_text() == (local_study / name).read_text()
    assert eida(*calibration, "--out", "here").returncode == 0
    assert (tmp_path / "calibration/comparisons.csv").read_text() == (
        tmp_path / "here/comparisons.csv"
    ).read_text()
    ray_summary, local_summary = (
        json.loads((tmp_path / directory / "summary.json").read_text())
        for directory in ("calibration", "here")
    )
    assert (
        ray_summary["methods"]["uniform"]["worst_error"] == local_summary["methods"]["uniform"]["worst_error"]
    )
