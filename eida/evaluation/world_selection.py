"""Parse and load a selection of worlds."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace

from eida.errors import EidaError
from eida.evaluation.grid_worlds import BUILDING, HALL, WorldOptions, generate_grid_world
from eida.platforms import Platform
from eida.worlds.barn import WORLD_COUNT, load_barn_world
from eida.worlds.generate import FAMILIES, WorldPurpose, generate_world
from eida.worlds.world import World

MAX_WORLDS, MAX_GRID_WORLDS = 10_000, 1_000
GRID_FAMILIES = BUILDING, HALL
_RANGE_PATTERN = re.compile(r"(\d{1,9})(?::(\d{1,9})(?::([1-9]\d{0,8}))?)?")


def load_worlds(selection: str, platform: Platform, options: WorldOptions | None = None) -> list[World]:
    """Load BARN worlds (`0:300:3`, `0,6,12`), or held-out generated ones after a family's name (`tight:0:50`).

    Of `options`, only the goal tolerance and the time limit apply outside `GRID_FAMILIES`.
    """
    family, indices = parse_selection(selection)
    options, purpose = options or WorldOptions(), WorldPurpose.EVALUATION
    if family in GRID_FAMILIES:
        return [generate_grid_world(platform, purpose, index, family, options) for index in indices]
    worlds = (
        generate_world(platform, purpose, index, family) if family else load_barn_world(index)
        for index in indices
    )
    return [
        replace(
            world,
            goal_tolerance_m=options.goal_tolerance_m or world.goal_tolerance_m,
            time_limit_s=options.time_limit_s or world.time_limit_s,
        )
        for world in worlds
    ]


def count_worlds(selection: str) -> int:
    """Return how many worlds `load_worlds` would give, without generating or downloading any."""
    return len(parse_selection(selection)[1])


def parse_selection(selection: str) -> tuple[str | None, list[int]]:
    """Return the generator's family, or None for BARN, and the distinct world indices in order."""
    family, _, rest = selection.replace(" ", "").lower().partition(":")
    is_generated = family in (*FAMILIES, *GRID_FAMILIES)
    matches = [
        _RANGE_PATTERN.fullmatch(match)
        for match in (rest if is_generated else selection.replace(" ", "")).split(",")
    ]
    ranges = [
        range(int(match[1]), int(match[2] or int(match[1]) + 1), int(match[3] or 1))
        for match in matches
        if match
    ]
    if not all(matches) or not any(ranges):
        raise EidaError(
            f"`worlds` {selection} names no worlds. Write 0:300:3, 0,6,12, generated:0:50, tight:0:50, "
            "building:0:50 or hall:0:50."
        )
    if sum(map(len, ranges)) > (limit := MAX_GRID_WORLDS if family in GRID_FAMILIES else MAX_WORLDS):
        raise EidaError(
            f"`worlds` {selection} has {sum(map(len, ranges)):,} worlds, past the limit of {limit:,} worlds."
        )
    indices = list(dict.fromkeys(index for index_range in ranges for index in index_range))
    if not is_generated and max(indices) >= WORLD_COUNT:
        raise EidaError(f"BARN has no world {max(indices)}: they are numbered 0 to {WORLD_COUNT - 1}.")
    return family if is_generated else None, indices


def hash_worlds(worlds: Sequence[World]) -> str:
    """Return a hash of the worlds' geometry, so that a resumed run cannot mix different worlds with equal names."""
    combined, hashed_track_ids = hashlib.sha256(), set[int]()
    for world in worlds:
        combined.update(world.centres.tobytes() + repr((world.radius, world.reference_length_m)).encode())
        # The route stands for a grid, which may be large, and whose hash is a setting of its own if it is a map's.
        if world.route is not None:
            combined.update(world.route.tobytes() + world.start.tobytes() + repr(world.time_limit_s).encode())
        if world.obstacle_tracks is not None and id(world.obstacle_tracks) not in hashed_track_ids:
            hashed_track_ids.add(id(world.obstacle_tracks))
            combined.update(world.obstacle_tracks.samples.tobytes() + world.obstacle_tracks.offsets.tobytes())
    return combined.hexdigest()[:16]
