"""Validate and load the worlds that the arguments of `evaluate_navigator` describe."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from eida.errors import EidaError, reject_parameters, validate_ranges
from eida.evaluation import grid_worlds, world_selection
from eida.evaluation.routes.boxes import MAX_BOX_COUNT
from eida.evaluation.routes.files import MAX_ROUTE_COUNT, read_obstacle_tracks, read_routes
from eida.platforms import Platform
from eida.storage.files import hash_files
from eida.worlds.map_file import read_map_file
from eida.worlds.pedestrians.crowd import MAX_PEOPLE_COUNT
from eida.worlds.world import World

DEFAULT_WORLDS, DEFAULT_ROUTE_COUNT = "0:300:3", 20


class LoadedWorlds(NamedTuple):
    """Worlds, the run settings that identify them, and the files that they were read from, by label."""

    worlds: list[World]
    settings: dict[str, Any]
    input_files: dict[str, Path]


@dataclass(frozen=True)
class WorldRequest:
    """The arguments of `evaluate_navigator` that have these names. Invalid combinations raise `EidaError`."""

    worlds: str | None
    map_file: str | Path | None
    routes_file: str | Path | None
    route_count: int | None
    obstacle_tracks_file: str | Path | None
    prior_map: bool
    people_count: int | None
    box_count: int | None
    goal_tolerance_m: float | None
    time_limit_s: float | None

    def __post_init__(self) -> None:
        validate_ranges(
            route_count=(self.route_count, 1, MAX_ROUTE_COUNT),
            people_count=(self.people_count, 0, MAX_PEOPLE_COUNT),
            box_count=(self.box_count, 0, MAX_BOX_COUNT),
            goal_tolerance_m=(self.goal_tolerance_m, 0.05, 5),
            time_limit_s=(self.time_limit_s, 1, 7200),
        )
        if self.map_file is None:
            reject_parameters(
                "without `map_file`.", routes_file=self.routes_file, route_count=self.route_count
            )
        else:
            reject_parameters("with `map_file`.", worlds=self.worlds)
        if self.routes_file is not None:
            reject_parameters("with `routes_file`.", route_count=self.route_count)
        if not self.has_grid:
            reject_parameters(
                "without `map_file`, or `worlds` of the families building and hall.",
                people_count=self.people_count,
                box_count=self.box_count,
                **{"prior_map=False": None if self.prior_map else True},
            )
        if self.obstacle_tracks_file is not None and self._family == grid_worlds.HALL:
            raise EidaError(f"`worlds` {self.worlds} has tracks of its own. Omit `obstacle_tracks_file`.")

    @property
    def has_grid(self) -> bool:
        return self.map_file is not None or self._family in world_selection.GRID_FAMILIES

    def count_worlds(self) -> int:
        """Return the number of worlds, without loading any."""
        if self.map_file is None:
            return world_selection.count_worlds(self._selection)
        return (self.route_count or DEFAULT_ROUTE_COUNT) if self._routes is None else len(self._routes)

    def load_worlds(self, platform: Platform, speed_limit: float | None, seed: int) -> LoadedWorlds:
        """Load the worlds. `speed_limit` is the deployed controller's, or None."""
        options = grid_worlds.WorldOptions(
            self.prior_map,
            self.people_count or 0,
            self.box_count or 0,
            self.goal_tolerance_m,
            self.time_limit_s,
            speed_limit,
            seed,
        )
        # An option that is not used adds no setting, so that earlier runs are still recognised.
        optional_settings = {
            "people": self.people_count,
            "boxes": self.box_count,
            "goal_tolerance_m": self.goal_tolerance_m,
            "time_limit_s": self.time_limit_s,
        }
        settings: dict[str, Any] = {name: value for name, value in optional_settings.items() if value}
        if self.has_grid:
            settings["prior_map"] = self.prior_map
        if self.map_file is None:
            worlds = world_selection.load_worlds(self._selection, platform, options)
            loaded = LoadedWorlds(worlds, {"worlds": self._selection}, {})
        else:
            loaded = self._load_map_worlds(Path(self.map_file), platform, options)
        worlds, input_files = loaded.worlds, loaded.input_files
        if self.obstacle_tracks_file is not None:
            input_files["Obstacle tracks"] = path = Path(self.obstacle_tracks_file)
            worlds = [
                replace(world, obstacle_tracks=tracks)
                for world, tracks in zip(worlds, read_obstacle_tracks(path, len(worlds)), strict=True)
            ]
            settings["obstacle_tracks"] = hash_files(path)
        identity = loaded.settings | {"world_contents": world_selection.hash_worlds(worlds)}
        return LoadedWorlds(worlds, identity | settings, input_files)

    def _load_map_worlds(
        self, path: Path, platform: Platform, options: grid_worlds.WorldOptions
    ) -> LoadedWorlds:
        map_file = read_map_file(path)
        input_files = {"Map": map_file.path, "Map image": map_file.image_path}
        if self._routes is None or self.routes_file is None:
            worlds = grid_worlds.sample_map_worlds(map_file, platform, self.count_worlds(), options)
        else:
            input_files["Routes"] = routes_file = Path(self.routes_file)
            worlds = grid_worlds.build_map_worlds(map_file, platform, self._routes, routes_file, options)
        description = f"{len(worlds)} {'sampled' if self._routes is None else 'given'} routes"
        return LoadedWorlds(worlds, {"worlds": description, "map": map_file.content_hash}, input_files)

    @property
    def _selection(self) -> str:
        return DEFAULT_WORLDS if self.worlds is None else self.worlds

    @property
    def _family(self) -> str | None:
        return world_selection.parse_selection(self._selection)[0]

    @cached_property
    def _routes(self) -> pd.DataFrame | None:
        return None if self.routes_file is None else read_routes(Path(self.routes_file))
