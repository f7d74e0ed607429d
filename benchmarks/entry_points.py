"""Time each feature through each of its entry points, on a typical input and on one ten times as large.

`python -m benchmarks.entry_points [FEATURE...]`. Each figure is a whole process, start-up included. Nothing
was tuned on these inputs. Driving is in `control_step`, and training through SB3 in `learning`.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PYTHON = f"{sys.executable} -m benchmarks._entry_point_case"
CLI = f"{PYTHON} run_cli"
# The feature, the entry point, the unit and the size of the input, and the command, in which {n} is that size.
CASES = [
    ("read", "CLI", "minutes", 10, CLI + " inspect {logs}/{n}.csv --out {out}"),
    ("read", "Python", "minutes", 10, PYTHON + " read_log {logs}/{n}.csv"),
    ("calibrate", "CLI", "minutes", 10, CLI + " calibrate --from-log {logs}/{n}.csv --out {out}"),
    ("calibrate", "Python", "minutes", 10, PYTHON + " calibrate_log {logs}/{n}.csv"),
    ("calibrate", "CLI", "sessions", 2, CLI + " study calibration --platform go2 --robot model --method default"
     " --seconds 15 --sessions {n} --out {out}"),
    ("calibrate", "Python", "sessions", 2, PYTHON + " run_probing_study {n}"),
    ("fit", "CLI", "minutes", 10, CLI + " fit {logs}/{n}.csv --platform jackal --out {out}"),
    ("fit", "Python", "minutes", 10, PYTHON + " fit_log {logs}/{n}.csv"),
    ("simulate", "Python", "robots", 256, PYTHON + " step_simulator {n}"),
    ("simulate", "Gymnasium", "robots", 256, PYTHON + " step_gymnasium {n}"),
    ("simulate", "SB3", "robots", 256, PYTHON + " step_sb3 {n}"),
    ("simulate", "Python", "m²", 150, PYTHON + " simulate_area {n}"),
    ("plan", "Python", "m²", 150, PYTHON + " plan_paths {n}"),
    ("train", "CLI", "transitions", 30_000, CLI + " train --platform go2 --dynamics nominal"
     " --transitions {n} --out {out}"),
    ("train", "Python", "transitions", 30_000, PYTHON + " train_policy {n}"),
    ("evaluate", "make", "Gazebo trials", 1, "make barn-eval POLICY=shipped WORLDS=generated:0:{n} TRIALS=1 OUT={out}"),
    ("evaluate", "CLI", "Gazebo trials", 1, CLI + " evaluate shipped --worlds generated:0:{n} --trials 1 --out {out}"),
    ("evaluate", "CLI", "model trials", 10, CLI + " evaluate shipped --robot model --worlds generated:0:{n} --trials 1"
     " --out {out}"),
    ("evaluate", "Python", "model trials", 10, PYTHON + " evaluate_policy {n}"),
]  # fmt: skip


def measure_command(command: str) -> tuple[float, float, int]:
    """Run `command`. Return its wall time in s, its peak memory in MB and the count of kernels that it compiled."""
    started_s = time.perf_counter()
    with subprocess.Popen(
        command.split(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command}\n{output}")
    return time.perf_counter() - started_s, usage.ru_maxrss * 1024 / 1e6, output.count("compiling ")


def main() -> None:
    selected_cases = [case for case in CASES if case[0] in sys.argv[1:] or not sys.argv[1:]]
    help_s = min(measure_command(f"{Path(sys.executable).with_name('eida')} --help")[0] for _ in range(3))
    print(f"eida --help: {help_s:.2f} s")
    with tempfile.TemporaryDirectory() as directory:
        measure_command(f"{PYTHON} write_logs {directory}")
        for index, (feature, entry_point, unit, count, template) in enumerate(selected_cases):
            first, second, large_command = (
                template.format(n=size, logs=directory, out=f"{directory}/{index}-{run_index}")
                for run_index, size in enumerate((count, count, 10 * count))
            )
            typical = measure_command(first)
            # A run that compiled kernels is repeated, so that the time excludes compilation.
            typical, large = (
                measure_command(second) if typical[2] else typical,
                measure_command(large_command),
            )
            print(
                f"{feature:10}{entry_point:10}{count:7,} {unit:14}{typical[0]:5.1f} s {typical[1]:5.0f} MB   "
                f"ten times that {large[0]:5.1f} s {large[1]:5.0f} MB   compiled {typical[2] + large[2]}",
                flush=True,
            )
    if "plan" in sys.argv[1:] or not sys.argv[1:]:
        subprocess.run([*PYTHON.split(), "time_navfn"], check=True)


if __name__ == "__main__":
    main()
