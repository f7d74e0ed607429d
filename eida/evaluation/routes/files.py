"""Read the tables of routes and of obstacle tracks. In both, a row's index is its data row's number minus 1."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from eida.errors import EidaError
from eida.recordings import table_parsing
from eida.worlds.moving_obstacles import ObstacleTracks

ROUTE_COLUMNS = ["start_x", "start_y", "start_yaw", "goal_x", "goal_y"]
MAX_ROUTE_COUNT = 1_000
MAX_OBSTACLE_COUNT = 10_000
_MAX_ROUTES_BYTES, _MAX_TRACKS_BYTES = 10_000_000, 1_000_000_000
_MAX_RADIUS_M, _MAX_COORDINATE_M = 10.0, 2e7
_SAMPLE_COLUMNS = ["t", "x", "y", "radius"]
# The units that may follow a column's name. Any other unit leaves the column unrecognised.
_UNIT_SUFFIX = re.compile(r"[\s_]+(m|s|rad)$|\s*[(\[](m|s|rad)[)\]]$")


def read_routes(path: Path) -> pd.DataFrame:
    """Return `ROUTE_COLUMNS`, in metres and radians in the map frame."""
    table = _read_columns(path, ROUTE_COLUMNS, _MAX_ROUTES_BYTES)
    if len(table) > MAX_ROUTE_COUNT:
        raise EidaError(
            f"{path}: {len(table):,} routes is past the limit of {MAX_ROUTE_COUNT:,}. Split the file."
        )
    routes = pd.DataFrame({name: _parse_numbers(path, table[name]) for name in ROUTE_COLUMNS})
    _validate_cells(path, routes["start_yaw"], routes["start_yaw"].abs() < 6.3, "radians, from -2π to 2π")
    return routes


def read_obstacle_tracks(path: Path, route_count: int) -> list[ObstacleTracks | None]:
    """Return each route's tracks; None if it has none. Without a `route` column, all routes share the same."""
    table = _read_columns(path, ["obstacle", *_SAMPLE_COLUMNS], _MAX_TRACKS_BYTES, "route")
    for name in _SAMPLE_COLUMNS:
        table[name] = _parse_numbers(path, table[name])
    _validate_cells(path, table["obstacle"], table["obstacle"].notna(), "a number or a name")
    radii = table["radius"]
    _validate_cells(
        path, radii, (radii > 0) & (radii <= _MAX_RADIUS_M), f"above 0 and at most {_MAX_RADIUS_M:g} m"
    )
    for name in ("x", "y"):
        _validate_cells(path, table[name], table[name].abs() <= _MAX_COORDINATE_M, "metres in the map frame")
    if "route" not in table:
        return [_build_tracks(path, table)] * route_count
    routes = _parse_numbers(path, table["route"])
    _validate_cells(
        path,
        routes,
        routes.isin(np.arange(float(route_count))),
        f"a route's index, from 0 to {route_count - 1}",
    )
    tracks: Mapping[float, ObstacleTracks] = {
        route: _build_tracks(path, table.iloc[rows]) for route, rows in routes.groupby(routes).indices.items()
    }
    return [tracks.get(route) for route in range(route_count)]


def _build_tracks(path: Path, table: pd.DataFrame) -> ObstacleTracks:
    obstacles, labels = pd.factorize(table["obstacle"], sort=True)
    if len(labels) > MAX_OBSTACLE_COUNT:
        raise EidaError(
            f"{path}: {len(labels):,} obstacles on one route is past the limit of {MAX_OBSTACLE_COUNT:,}."
        )
    tracks = ObstacleTracks.from_samples(obstacles, *(table[name].to_numpy() for name in _SAMPLE_COLUMNS))
    time_steps_s = np.delete(np.diff(tracks.samples[:, 0]), tracks.offsets[1:-1] - 1)
    if not time_steps_s.all():
        distinct = table.drop_duplicates(["obstacle", *_SAMPLE_COLUMNS])
        _validate_cells(
            path,
            distinct["t"],
            ~distinct.duplicated(["obstacle", "t"]),
            "a time at which this obstacle has no other position",
        )
    if (first_time_s := tracks.samples[:, 0].min()) > 1e6:
        raise EidaError(
            f"{path}: t starts at {first_time_s:.12g}. It must be seconds from the trial's start."
        )
    return tracks


def _read_columns(path: Path, required: list[str], max_byte_count: int, *optional: str) -> pd.DataFrame:
    """Return the unconverted cells of the named columns, without empty rows."""
    if not path.is_file():
        raise EidaError(f"{path}: no such file.")
    if (byte_count := path.stat().st_size) > max_byte_count:
        raise EidaError(
            f"{path}: {byte_count:,} bytes is past the limit of {max_byte_count:,}. Split the file."
        )
    known_names = {*required, *optional}
    table = table_parsing.read_text_cells(
        table_parsing.read_text(path),
        lambda names: len(known_names.intersection(map(_normalize_name, names))),
        header_may_be_comment=True,
    )
    names = [] if table is None else [_normalize_name(name) for name in table.columns]
    if table is None or not set(required) <= set(names):
        missing = ", ".join(name for name in required if name not in names)
        raise EidaError(
            f"{path}: no column {missing}. The header must have {', '.join(required)}, in metres, radians and seconds."
        )
    if repeated := sorted(name for name in known_names if names.count(name) > 1):
        raise EidaError(
            f"{path}: the column {repeated[0]} occurs {names.count(repeated[0])} times. Keep one."
        )
    # Other columns are dropped first, as they may repeat a name. A repeated header has the original names.
    table = table.loc[:, [name in known_names for name in names]]
    table = table_parsing.clean_table(table).rename(columns=_normalize_name)
    if table.empty:
        raise EidaError(f"{path}: no data rows below the header.")
    return table


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", _UNIT_SUFFIX.sub("", name.strip().lower()))


def _parse_numbers(path: Path, column: pd.Series) -> pd.Series:
    numbers = table_parsing.parse_numbers(column, path)
    _validate_cells(path, column, numbers.notna(), "a finite number")
    return numbers


def _validate_cells(path: Path, column: pd.Series, is_valid: pd.Series, expected: str) -> None:
    if not is_valid.all():
        row = is_valid.idxmin()
        value = "empty" if pd.isna(column[row]) else str(column[row]).removesuffix(".0")
        raise EidaError(f"{path}: {column.name} is {value} in data row {row + 1}. It must be {expected}.")
