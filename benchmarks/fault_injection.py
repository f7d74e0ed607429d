"""Kill each long command at random moments, and fill its disk; it must resume to an uninterrupted run's result.

Each is also killed while it replaces another run with `--overwrite`, which must stay intact until then.

`python -m benchmarks.fault_injection [COMMAND...]`. The full disk is a small tmpfs, which needs Linux's `unshare`.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from eida.storage.files import hash_files, read_json

KILL_COUNT, DISK_FRACTIONS = 20, (0.02, 0.3, 0.7)
# When a run with --overwrite is killed, as fractions of an uninterrupted run's duration.
OVERWRITE_KILL_FRACTIONS = (0.3, 0.5, 0.7)
EIDA = Path(sys.executable).with_name("eida")
# Each command, and the files that must be identical after it has resumed.
COMMANDS = {
    "calibrate": ("calibrate --platform b2 --robot model", ["recording.parquet", "calibration.*"]),
    "train": ("train --platform jackal --dynamics nominal --recipe {recipe}", ["policy.safetensors"]),
    "evaluate": (
        "evaluate shipped --robot model --worlds generated:0:16 --trials 1",
        ["trials.csv", "paths.parquet"],
    ),
    "study-calibration": (
        "study calibration --platform jackal --robot model --sessions 3 --seconds 10"
        " --method default --method random --method uniform",
        ["sessions.csv", "methods.csv"],
    ),
    "study-navigation": (
        "study navigation --robot model --method nominal --method eband --seeds 1 --transitions 12000"
        " --worlds generated:0:1 --workers 1",
        ["trials.csv", "comparison.csv"],
    ),
}
RECIPE = "transitions = 50_000\nworlds = 20\nreplay_capacity = 20_000"
_REWRITTEN = ("state.safetensors", "curve.json")
_UNSHARED_VARIABLE = "EIDA_FAULTS_UNSHARED"


def read_results(directory: Path, patterns: list[str]) -> list[str]:
    """Return the contents of each matching table without its timings, and the hash of any other file."""
    return [
        pd.read_csv(path).filter(regex="^(?!.*compute)").to_csv()
        if path.suffix == ".csv"
        else hash_files(path)
        for pattern in patterns
        for path in [next(directory.glob(pattern))]
    ]


def list_checkpoints(directory: Path) -> dict[Path, int]:
    """Return the modification time of each checkpoint file that a rerun resumes from."""
    paths = (
        path
        for subdirectory in ("**/unfinished", "store")
        for path in directory.glob(f"{subdirectory}/**/[!.]*")
    )
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file() and path.name not in _REWRITTEN}


def run_command(
    arguments: list, directory: Path, kill_after_s: float | None = None
) -> subprocess.CompletedProcess | None:
    """Run a command, and assert that it rewrote no existing checkpoint. Return None if it was killed."""
    before = list_checkpoints(directory)
    try:
        process = subprocess.run(
            [*arguments, "--out", directory], capture_output=True, text=True, timeout=kill_after_s
        )
    except subprocess.TimeoutExpired:
        process = None
    rewritten = [
        path
        for path, modified_ns in list_checkpoints(directory).items()
        if before.get(path, modified_ns) != modified_ns
    ]
    assert not rewritten, f"a checkpoint was recomputed: {rewritten[0]}"
    return process


def inject_kills(arguments: list, root: Path, longest_s: float, check_results) -> int:
    """Kill and resume the command `KILL_COUNT` times. Return the count of completed runs."""
    kill_count = run_count = 0
    while kill_count < KILL_COUNT:
        directory, run_count = root / f"killed-{run_count}", run_count + 1
        while not (
            process := run_command(
                arguments, directory, random.uniform(0, longest_s) if kill_count < KILL_COUNT else None
            )
        ):
            kill_count += 1
        assert process.returncode == 0, process.stderr
        check_results(directory)
    return run_count


def inject_full_disk(arguments: list, disk: Path, size: int, check_results) -> str:
    """Run the command on a disk of `size` bytes, enlarge the disk and resume. Return the error message."""
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", disk], check=True)
    try:
        full = run_command(arguments, disk / "run")
        assert full.returncode == 1 and "Traceback" not in full.stderr, full.stderr
        assert "No space left" in full.stderr.splitlines()[-1], full.stderr
        subprocess.run(["mount", "-o", "remount,size=1G", disk], check=True)
        assert (process := run_command(arguments, disk / "run")).returncode == 0, process.stderr
        check_results(disk / "run")
    finally:
        subprocess.run(["umount", disk], check=True)
    return full.stderr.splitlines()[-1]


def inject_overwrite_kills(arguments: list, directory: Path, duration_s: float, check_results) -> int:
    """Replace the finished run in `directory` by one with another seed and back. Return the kill count."""
    kill_count = 0
    for fraction in OVERWRITE_KILL_FRACTIONS:
        run_command([*arguments, "--seed", "1", "--overwrite"], directory, fraction * duration_s)
        if read_json(directory / "summary.json")["seed"] == 1:
            break
        check_results(directory)
        kill_count += 1
    for seed in ("1", "0"):
        assert (
            process := run_command([*arguments, "--seed", seed, "--overwrite"], directory)
        ).returncode == 0, process.stderr
    check_results(directory)
    return kill_count


def inject_faults(name: str, root: Path) -> None:
    (recipe := root / "recipe.toml").write_text(RECIPE)
    command, patterns = COMMANDS[name]
    arguments, started_s = [EIDA, *command.format(recipe=recipe).split()], time.perf_counter()
    assert (process := run_command(arguments, root / "uninterrupted")).returncode == 0, process.stderr
    duration_s, expected = time.perf_counter() - started_s, read_results(root / "uninterrupted", patterns)
    size = sum(path.stat().st_size for path in (root / "uninterrupted").rglob("*"))

    def check_results(directory: Path) -> None:
        assert read_results(directory, patterns) == expected, f"{name}: the resumed result differs"

    for fraction in DISK_FRACTIONS:
        print(
            f"{name}:",
            inject_full_disk(arguments, root / f"disk-{fraction}", round(fraction * size), check_results),
            flush=True,
        )
    run_count = inject_kills(arguments, root, duration_s, check_results)
    replaced = shutil.copytree(root / "uninterrupted", root / "replaced")
    kill_count = inject_overwrite_kills(arguments, replaced, duration_s, check_results)
    print(
        f"{name}: {KILL_COUNT} kills over {run_count} runs, {kill_count} while overwriting "
        f"and {len(DISK_FRACTIONS)} full disks changed nothing",
        flush=True,
    )


if __name__ == "__main__":
    if _UNSHARED_VARIABLE not in os.environ:
        unshared = [
            "unshare",
            "--map-root-user",
            "--mount",
            sys.executable,
            "-m",
            "benchmarks.fault_injection",
        ]
        sys.exit(
            subprocess.run([*unshared, *sys.argv[1:]], env=os.environ | {_UNSHARED_VARIABLE: "1"}).returncode
        )
    random.seed(0)
    for name in sys.argv[1:] or COMMANDS:
        with tempfile.TemporaryDirectory() as temporary:
            inject_faults(name, Path(temporary))
