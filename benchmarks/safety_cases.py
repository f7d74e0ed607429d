"""The safety layer's property test at full size: `python -m benchmarks.safety_cases [CASES]`. It resumes."""

import multiprocessing
import os
import sys
from pathlib import Path

import pandas as pd
from hypothesis import HealthCheck, Phase, given, seed, settings

from eida.storage.files import write_text
from tests.safety.cases import draw_case, run_case

BATCH_SIZE = 250
OUTPUT_DIRECTORY = Path("runs/safety-cases")
# The test suite uses seed 0.
FIRST_SEED = 1


def run_batch(batch_seed: int) -> Path:
    path, rows = OUTPUT_DIRECTORY / f"{batch_seed}.csv", []

    @seed(batch_seed)
    @settings(
        max_examples=BATCH_SIZE,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(draw_case())
    def record_case(case):
        rows.append({**run_case(case)._asdict(), "fault": case.fault.kind, "levels": case.levels})

    if not path.exists():
        record_case()
        write_text(path, pd.DataFrame(rows).to_csv(index=False))
    return path


def main() -> None:
    case_count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    seeds = range(FIRST_SEED, FIRST_SEED + -(-case_count // BATCH_SIZE))
    with multiprocessing.Pool(os.process_cpu_count()) as pool:
        results = pd.concat(map(pd.read_csv, pool.imap(run_batch, seeds)))
    print(f"{len(results):,} cases, {results['levels'].nunique():,} of them distinct")
    print(f"moved over 0.5 m: {(results['distance_m'] > 0.5).sum():,}")
    print(
        f"moved, and came within 0.1 m: {(results['min_clearance_m'][results['distance_m'] > 0.1] < 0.1).sum():,}"
    )
    for kind in ("seen", "unseen"):
        collisions = results[results["collision"] == kind]
        print(
            f"collisions with an obstacle that was {kind}: {len(collisions)}",
            collisions["fault"].value_counts().to_dict(),
        )


if __name__ == "__main__":
    main()
