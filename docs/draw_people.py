"""`python docs/draw_people.py EVALUATION_DIRECTORY WORLD [TRIAL]`: write the README's animation, people.svg.

The directory is that of `eida evaluate --worlds building:0:20 --people 12`, and WORLD is a name such as building-3.
"""

import argparse
from pathlib import Path

import pandas as pd

from eida.evaluation import trials
from eida.evaluation.grid_worlds import WorldOptions
from eida.evaluation.world_selection import load_worlds
from eida.platforms import Platform
from eida.reports.animation import render_animation
from eida.reports.trial_records import collect_records
from eida.storage.files import read_json
from eida.storage.runs import SUMMARY

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("evaluation_directory", type=Path)
parser.add_argument("world")
parser.add_argument("trial", type=int, nargs="?", default=0)
parser.add_argument("--out", type=Path, default=Path(__file__).with_name("people.svg"))
arguments = parser.parse_args()
directory = arguments.evaluation_directory

results = pd.read_csv(directory / trials.TRIALS_FILE, dtype={"world": str})
selected = results[(results["world"] == arguments.world) & (results["trial"] == arguments.trial)]
if selected.empty:
    parser.error(
        f"{directory / trials.TRIALS_FILE} has no trial {arguments.trial} in world {arguments.world}."
    )
settings = read_json(directory / SUMMARY)["settings"]
if "prior_map" not in settings or "map" in settings:
    parser.error(f"{directory} has the worlds '{settings['worlds']}'; expected the family building or hall.")

platform = Platform.model_validate(settings["platform"])
options = WorldOptions(
    prior_map=settings["prior_map"],
    box_count=settings.get("boxes", 0),
    goal_tolerance_m=settings.get("goal_tolerance_m"),
    seed=settings["seed"],
)
(world,) = load_worlds(arguments.world.replace("-", ":"), platform, options)
paths, obstacles = (
    pd.read_parquet(directory / name, filters=[("world", "==", world.name)])
    for name in (trials.PATHS_FILE, trials.OBSTACLES_FILE)
)
(record,) = collect_records(
    trials.NavigationEvaluation(results, paths, obstacles), selected, {world.name: world}
)
drawing = render_animation(record, platform.footprint, (1800, 900), max_excerpt_s=120, has_legend=True)
arguments.out.write_text(drawing, encoding="utf-8")
print(f"{arguments.out}: {arguments.out.stat().st_size / 1000:.0f} kB, {record.result['outcome']}")
