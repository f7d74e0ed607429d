"""All the runs behind `docs/adapt.md`: `python -m benchmarks.adaptation [PART...]`. A rerun resumes.

The runs go under `runs/adaptation`, their tables into `data/adaptation`, and the plot into `docs`.
"""

import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import binomtest

from eida.storage.files import read_json
from eida.storage.runs import SUMMARY

RUN_DIRECTORY, TABLE_DIRECTORY, PLOT_PATH = (
    Path("runs/adaptation"),
    Path("data/adaptation"),
    Path("docs/robot-time.png"),
)
INTERFACES = ("sluggish", "eager", "limited")
BASELINES = ("nominal", "randomised")
ROBOT_TIMES_S = (10, 60, 3240)
SHORT_TRANSITION_COUNT = 1_000_000
PREDICTION_OPTIONS = "--robot fitted --worlds barnlike:0:120 --trials 1"
METRIC_KEYS = ("trials", "success_rate", "collision_rate", "timeout_rate", "score")


def run_command(name: str, command: str) -> dict:
    """Run `eida COMMAND` unless it has finished, and return its summary."""
    if not (RUN_DIRECTORY / name / SUMMARY).exists():
        subprocess.run(
            [Path(sys.executable).with_name("eida"), *command.split(), "--out", RUN_DIRECTORY / name],
            check=True,
        )
    return read_json(RUN_DIRECTORY / name / SUMMARY)


def run_evaluation(name: str, arguments: str) -> dict:
    summary = run_command(name, f"evaluate {arguments}")
    return {key: summary[key] for key in METRIC_KEYS}


def format_interface_option(interface: str) -> str:
    return f"--interface data/interfaces/{interface}.toml"


def save_table(rows: list[dict], name: str) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    TABLE_DIRECTORY.mkdir(exist_ok=True)
    table.to_csv(TABLE_DIRECTORY / name, index=False, float_format="%.4g")
    print(table.to_string(index=False))
    return table


def compare_robots() -> None:
    rows = []
    robot_options = {
        "plain": "--robot gazebo",
        **{name: f"--robot gazebo {format_interface_option(name)}" for name in INTERFACES},
    }
    for name, robot in {**robot_options, "go2": "--robot mujoco"}.items():
        adapted = run_command(name, f"adapt --platform {'go2' if name == 'go2' else 'jackal'} {robot}")
        result = run_evaluation(f"{name}-adapt", f"{RUN_DIRECTORY / name} {robot}")
        rows.append(
            {"robot": name, "method": "adapt", **result, "predicted": adapted["predicted_success_rate"]}
        )
        for baseline in BASELINES if name in INTERFACES else ():
            run_command(baseline, f"train --platform jackal --dynamics {baseline} --recipe static")
            result = run_evaluation(f"{name}-{baseline}", f"{RUN_DIRECTORY / baseline} {robot} --trials 1")
            rows.append({"robot": name, "method": baseline, **result})
            if baseline == "nominal":
                expected = run_evaluation(
                    f"{name}-{baseline}-forecast",
                    f"{RUN_DIRECTORY / baseline} --dynamics {RUN_DIRECTORY / name} {PREDICTION_OPTIONS}",
                )
                rows[-1]["predicted"] = expected["success_rate"]
    for method, dynamics in (("mppi", RUN_DIRECTORY / "sluggish"), ("mppi-nominal", "nominal")):
        result = run_evaluation(
            f"sluggish-{method}",
            f"mppi --dynamics {dynamics} {format_interface_option('sluggish')} --trials 1",
        )
        rows.append({"robot": "sluggish", "method": method, **result})
    save_table(rows, "barn.csv")


def compare_robot_times() -> None:
    rows, robot = [], f"--robot model {format_interface_option('limited')}"
    for seconds in ROBOT_TIMES_S:
        for probes in ("active", "random"):
            name, options = f"{probes}-{seconds}s", f"--seconds {seconds} --probes {probes}"
            run_command(
                name, f"adapt --platform jackal {robot} {options} --transitions {SHORT_TRANSITION_COUNT}"
            )
            result = run_evaluation(f"{name}-barn", f"{RUN_DIRECTORY / name} {robot} --trials 1")
            rows.append({"probes": probes, "robot_time_s": seconds, **result})
    plot_robot_times(save_table(rows, "robot_time.csv"))


def plot_robot_times(table: pd.DataFrame) -> None:
    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    for (probes, rows), x_offset_factor in zip(table.groupby("probes"), (0.97, 1.03), strict=True):
        tests = [binomtest(round(row.success_rate * row.trials), row.trials) for row in rows.itertuples()]
        low, high = np.transpose([test.proportion_ci(0.9, "wilson") for test in tests])
        success = rows["success_rate"]
        error_bars = [100 * (success - low).abs(), 100 * (high - success).abs()]
        axes.errorbar(
            x_offset_factor * rows["robot_time_s"],
            100 * success,
            error_bars,
            marker="o",
            capsize=3,
            label=probes,
        )
    axes.set(xscale="log", xlabel="Robot time", ylabel="Success on BARN (%)")
    axes.set_xticks(
        ROBOT_TIMES_S, [f"{time_s} s" if time_s <= 60 else f"{time_s // 60} min" for time_s in ROBOT_TIMES_S]
    )
    axes.minorticks_off()
    axes.legend(title="Probes", frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PLOT_PATH, dpi=110)


if __name__ == "__main__":
    for part, run_part in {"robots": compare_robots, "robot_time": compare_robot_times}.items():
        if part in sys.argv[1:] or not sys.argv[1:]:
            run_part()
