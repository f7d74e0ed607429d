"""`python -m benchmarks.buildings MAPS [POLICY]`: a policy, deployed at 1 m/s, on the routes of several maps.

Each subdirectory of MAPS has one map_server YAML file and `routes.csv`. The same command resumes an interrupted run.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import eida

SPEED_LIMIT, BOX_COUNT, PEOPLE_COUNT = 1.0, 3, 6
CHEAP_LIDAR = eida.SensorModel(scan_rate_hz=5, range_noise_m=0.03, scan_latency_s=0.15, dropout_fraction=0.1)
CONDITIONS: dict[str, dict[str, Any]] = {
    "plain": {},
    "boxes": {"box_count": BOX_COUNT},
    "no-prior-map": {"prior_map": False},
    "people": {"people_count": PEOPLE_COUNT},
}
CONDITIONS |= {
    f"{name}-cheap-lidar": CONDITIONS[name] | {"sensor_model": CHEAP_LIDAR}
    for name in ("plain", "no-prior-map", "people")
}


def evaluate_condition(condition: str, map_files: list[Path], arguments: argparse.Namespace) -> pd.DataFrame:
    """Return the trials of one condition on all maps."""
    tables = []
    for map_file in map_files:
        output_directory = arguments.out / arguments.robot / condition / map_file.parent.name
        result = eida.evaluate_navigator(
            arguments.policy,
            arguments.robot,
            map_file=map_file,
            routes_file=map_file.with_name("routes.csv"),
            dynamics=arguments.dynamics,
            deployed=True,
            speed_limit=SPEED_LIMIT,
            trial_count=arguments.trials,
            worker_count=arguments.workers,
            seed=arguments.seed,
            output_directory=output_directory,
            **CONDITIONS[condition],
        )
        print(f"{output_directory}: {result.success_rate:.0%}", file=sys.stderr, flush=True)
        tables.append(result.trials)
    return pd.concat(tables)


def summarize_trials(trials: pd.DataFrame) -> dict[str, Any]:
    outcomes = trials["outcome"]
    return {
        "trials": len(trials),
        "success": f"{(outcomes == 'success').mean():.1%}",
        "collisions": (outcomes == "collision").sum(),
        "at fault": trials["at_fault_collision"].sum(),
        "timeouts": (outcomes == "timeout").sum(),
        "efficiency": trials["efficiency"].mean(),
        "clearance to standing people (m)": trials["min_standing_person_clearance_m"].min(),
        "speed near them (m/s)": trials["max_speed_near_standing_people"].max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("policy", nargs="?", default="shipped")
    parser.add_argument("--robot", default="gazebo")
    parser.add_argument("--dynamics", help="for --robot fitted, and for mppi")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    parser.add_argument("--trials", type=int, default=1, help="on each route")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/buildings"), help="gets ROBOT/CONDITION/MAP/")
    arguments = parser.parse_args()
    map_files = []
    for routes_file in sorted(arguments.maps.glob("*/routes.csv")):
        if len(candidates := list(routes_file.parent.glob("*.yaml"))) != 1:
            parser.error(f"{routes_file.parent} has {len(candidates)} YAML files; expected 1")
        map_files += candidates
    if not map_files:
        parser.error(f"{arguments.maps} has no subdirectory with a routes.csv")
    try:
        rows = [
            {"condition": condition, **summarize_trials(evaluate_condition(condition, map_files, arguments))}
            for condition in arguments.conditions
        ]
    except eida.EidaError as error:
        sys.exit(str(error))
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format, na_rep="-"))


if __name__ == "__main__":
    main()
