"""`python docs/draw_runs.py EVALUATION_DIRECTORY`: draw runs.png from a BARN evaluation."""

import sys
from pathlib import Path

import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from eida.platforms import load_platform
from eida.reports.cylinder_maps import draw_world
from eida.reports.plots import draw_footprint
from eida.worlds.barn import load_barn_world

WORLD_INDICES = (45, 90, 135, 180, 225, 270, 297)

paths = pd.read_parquet(Path(sys.argv[1], "paths.parquet"))
footprint = load_platform("jackal").footprint
figure = Figure((11, 3.9), layout="constrained")
for axes, world_index in zip(figure.subplots(1, len(WORLD_INDICES)), WORLD_INDICES, strict=True):
    draw_world(axes, load_barn_world(world_index))
    path = paths[(paths["world"] == str(world_index)) & (paths["trial"] == 0)]
    for row in path.iloc[::3].itertuples():
        draw_footprint(axes, footprint, (row.x, row.y, row.yaw), to_hex(colormaps["viridis"](row.t / 10)))
    axes.set(ylim=(2.4, 14.1), title=f"world {world_index}")
figure.savefig(Path(__file__).with_name("runs.png"), dpi=110)
