"""Time implementations in alternation, so that varying machine load affects them equally."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

_CORE_COUNT_VARIABLE = "EIDA_BENCHMARK_CORES"


def measure_seconds_per_call(
    functions: dict[str, Callable[[], object]],
    rounds: int = 5,
    round_s: float = 0.6,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Return each function's median time per call over the rounds, after one warm-up round."""
    samples: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds + 1):
        for name, call in functions.items():
            call_count, started = 0, clock()
            while (elapsed := clock() - started) < round_s:
                call()
                call_count += 1
            samples[name].append(elapsed / call_count)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def run_per_core_count(module: str, compare: Callable[[int], None], counts: Sequence[int] = ()) -> None:
    """Run `compare` in a separate process for each core count, since only CPU affinity limits JAX's threads."""
    cores = sorted(os.sched_getaffinity(0))
    if _CORE_COUNT_VARIABLE in os.environ:
        compare(len(cores))
        return
    for count in counts or sorted({1, len(cores)}):
        threads = dict.fromkeys((_CORE_COUNT_VARIABLE, "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), str(count))
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores[:count]))]
        subprocess.run([*pinned, sys.executable, "-m", module], env=os.environ | threads, check=True)
