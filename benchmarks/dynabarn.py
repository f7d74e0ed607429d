"""Convert DynaBARN's keyframes to a map, routes and obstacle tracks, or print an evaluation's success by class.

    python -m benchmarks.dynabarn KEYFRAMES.csv OUT [--seed 0] [--route-count 180]
    python -m benchmarks.dynabarn EVALUATION_DIRECTORY

KEYFRAMES.csv has the columns `world, obstacle, t, x, y`.
"""

import argparse
import math
import shlex
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from PIL import Image
from scipy.interpolate import CubicHermiteSpline

from eida.geometry import Array

CLASSES = "easy", "medium", "hard"
WORLDS_PER_CLASS, PHASE_COUNT, MAX_PHASE_S = 20, 3, 60.0
ROUTE_COUNT = len(CLASSES) * WORLDS_PER_CLASS * PHASE_COUNT
ROUTE = {"start_x": 11.0, "start_y": 0.0, "start_yaw": 3.14, "goal_x": -9.0, "goal_y": 0.0}
GOAL_TOLERANCE_M, TIME_LIMIT_S, RADIUS_M = 1.0, 100.0, 0.5
MAX_CHORD_ERROR_M = 0.005
# A map's edge is solid, so it is kept beyond the lidar's range of the start.
_CELL_M, _HALF_SIDE_M = 0.05, 42.0


def sample_animation(keyframes: Array) -> Array:
    """Sample one cycle of Gazebo's `PoseAnimation` for linear interpolation. Both arrays have rows of `t, x, y`."""
    indices, positions = np.arange(len(keyframes)), keyframes[:, 1:]
    padded = np.pad(positions, ((1, 1), (0, 0)), mode="edge")
    spline = CubicHermiteSpline(indices, positions, (padded[2:] - padded[:-2]) / 2)
    # A chord of a step h deviates by at most h² / 8 times the second derivative, which peaks at a segment's end.
    cubic, quadratic = spline.c[:2]
    max_curvatures = np.linalg.norm([2 * quadratic, 2 * quadratic + 6 * cubic], axis=2).max(axis=0)
    step_counts = np.sqrt(max_curvatures / (8 * MAX_CHORD_ERROR_M)).astype(int) + 1
    parameters = np.interp(np.arange(step_counts.sum() + 1), np.r_[0, step_counts.cumsum()], indices)
    return np.column_stack([np.interp(parameters, indices, keyframes[:, 0]), spline(parameters)])


def repeat_animation(animation: Array, phase_s: float) -> list[Array]:
    """Return rows of `t, x, y` for each cycle that overlaps a trial, which starts `phase_s` into the animation.

    The obstacle jumps between cycles. Each becomes an obstacle of its own, so that nothing sweeps across the jump.
    """
    period_s, cycles = animation[-1, 0], []
    for index in range(int(phase_s / period_s), math.ceil((phase_s + TIME_LIMIT_S) / period_s)):
        times_s = animation[:, 0] + index * period_s - phase_s
        first, last = np.searchsorted(times_s, [0, TIME_LIMIT_S])
        cycles.append(np.column_stack([times_s, animation[:, 1:]])[max(first - 1, 0) : last + 1])
    return cycles


def build_routes(seed: int) -> pd.DataFrame:
    """Return the routes. The classes alternate, so any prefix covers them evenly, and each 60 cover every world."""
    indices = np.arange(ROUTE_COUNT)
    classes, numbers = indices % len(CLASSES), indices // len(CLASSES) % WORLDS_PER_CLASS
    phases_s = np.random.default_rng(seed).uniform(0, MAX_PHASE_S, ROUTE_COUNT).round(3)
    return pd.DataFrame({**ROUTE, "world": WORLDS_PER_CLASS * classes + numbers, "phase_s": phases_s})


def build_tracks(keyframes: pd.DataFrame, routes: pd.DataFrame) -> pd.DataFrame:
    animations = defaultdict(list)
    for (world, _), rows in keyframes.sort_values("t", kind="stable").groupby(["world", "obstacle"]):
        animations[world].append(sample_animation(rows[["t", "x", "y"]].to_numpy()))
    blocks = []
    for route in routes.itertuples():
        cycles = (
            cycle
            for animation in animations[route.world]
            for cycle in repeat_animation(animation, route.phase_s)
        )
        blocks += [
            np.column_stack([np.full((len(cycle), 2), (route.Index, obstacle)), cycle.round(5)])
            for obstacle, cycle in enumerate(cycles)
        ]
    return pd.DataFrame(np.concatenate(blocks), columns=["route", "obstacle", "t", "x", "y"]).assign(
        radius=RADIUS_M
    )


def write_map(directory: Path) -> None:
    """Write the three walls of 20 × 0.5 m, which are centred on x = −10 and y = ±10."""
    x = _CELL_M * (np.arange(round(2 * _HALF_SIDE_M / _CELL_M)) + 0.5) - _HALF_SIDE_M
    y = x[::-1, None]
    is_wall = (abs(x + 10) < 0.25) & (abs(y) < 10) | (abs(abs(y) - 10) < 0.25) & (abs(x) < 10)
    Image.fromarray(np.where(is_wall, 0, 254).astype(np.uint8)).save(directory / "map.png")
    (directory / "map.yaml").write_text(
        f"image: map.png\nresolution: {_CELL_M}\norigin: [{-_HALF_SIDE_M}, {-_HALF_SIDE_M}, 0.0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )


def convert_keyframes(keyframes_file: Path, output_directory: Path, seed: int, route_count: int) -> None:
    keyframes, routes = pd.read_csv(keyframes_file), build_routes(seed)[:route_count]
    output_directory.mkdir(parents=True, exist_ok=True)
    write_map(output_directory)
    routes.to_csv(output_directory / "routes.csv", index=False)
    tracks = pyarrow.Table.from_pandas(build_tracks(keyframes, routes))
    pyarrow.csv.write_csv(tracks, output_directory / "tracks.csv")  # Far faster than pandas' writer.


def print_commands(directory: Path) -> None:
    files = {"--map": "map.yaml", "--routes": "routes.csv", "--obstacle-tracks": "tracks.csv"}
    options = " ".join(f"{option} {shlex.quote(str(directory / name))}" for option, name in files.items())
    for name, mode in (("policy", ""), ("deployed", " --deployed --speed-cap 2")):
        print(
            f"eida evaluate shipped {options} --goal-tolerance {GOAL_TOLERANCE_M:g} --time-limit {TIME_LIMIT_S:g} "
            f"--trials 1{mode} --out runs/dynabarn-{name}\npython -m benchmarks.dynabarn runs/dynabarn-{name}"
        )


def summarize_classes(evaluation_directory: Path) -> pd.DataFrame:
    """Return the trial count and the outcome rates of each class, and of all."""
    trials = pd.read_csv(evaluation_directory / "trials.csv")
    classes = trials["world"].str.removeprefix("route-").astype(int) % len(CLASSES)
    groups = {name: trials[classes == index] for index, name in enumerate(CLASSES)} | {"all": trials}
    return pd.DataFrame(
        {"class": name, "trials": len(group)}
        | {outcome: (group["outcome"] == outcome).mean() for outcome in ("success", "collision", "timeout")}
        for name, group in groups.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="KEYFRAMES.csv, or the output directory of `eida evaluate`")
    parser.add_argument("output_directory", type=Path, nargs="?")
    parser.add_argument("--seed", type=int, default=0, help="seeds the phases")
    parser.add_argument("--route-count", type=int, default=ROUTE_COUNT, help="write only the first routes")
    arguments = parser.parse_args()
    if (arguments.source / "trials.csv").is_file():
        print(summarize_classes(arguments.source).to_string(index=False, float_format="{:.1%}".format))
    elif arguments.source.is_file() and arguments.output_directory:
        convert_keyframes(arguments.source, arguments.output_directory, arguments.seed, arguments.route_count)
        print_commands(arguments.output_directory)
    else:
        parser.error(f"{arguments.source}: give KEYFRAMES.csv and OUT, or a directory that has trials.csv")


if __name__ == "__main__":
    main()
