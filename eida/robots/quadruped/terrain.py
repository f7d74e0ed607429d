"""The ground: a flat floor, or a flight of stairs that climbs along x to a landing."""

import math
from typing import NamedTuple

from eida.compute.kernels import kernel
from eida.errors import EidaError
from eida.robots.quadruped.links import GeometryPrimitive

# The floor, the treads and the landing extend this far from the origin, in metres.
HALF_EXTENT = 100.0


class StairTerrain(NamedTuple):
    """Level 0 is the floor and level `step_count` the landing. The first riser is at `first_riser_x`."""

    step_count: int
    rise: float = 0.15
    tread: float = 0.30
    first_riser_x: float = 0.6


TERRAINS = {"floor": StairTerrain(step_count=0), "stairs": StairTerrain(step_count=5)}


def load_terrain(name: str) -> StairTerrain:
    if name not in TERRAINS:
        raise EidaError(f"{name}: no such terrain. Give {' or '.join(TERRAINS)}.")
    return TERRAINS[name]


def build_terrain_boxes(terrain: StairTerrain) -> list[GeometryPrimitive]:
    """Return one box per level, from its riser to the far end. They overlap, so that no seam catches a foot."""
    risers = [terrain.first_riser_x + terrain.tread * step for step in range(terrain.step_count)]
    boxes = []
    for level, start in enumerate([-HALF_EXTENT, *risers]):
        top = level * terrain.rise
        center = (start + HALF_EXTENT) / 2, 0, (top - 1) / 2
        size = (HALF_EXTENT - start) / 2, HALF_EXTENT, (top + 1) / 2
        boxes.append(GeometryPrimitive(f"terrain_{level}", "box", center, size, is_collidable=True))
    return boxes


@kernel
def get_terrain_level(terrain: StairTerrain, x: float) -> int:
    return min(max(math.floor((x - terrain.first_riser_x) / terrain.tread) + 1, 0), terrain.step_count)


@kernel
def get_terrain_height(terrain: StairTerrain, x: float) -> float:
    return terrain.rise * get_terrain_level(terrain, x)


@kernel
def find_supporting_level(terrain: StairTerrain, x: float, z: float, radius: float) -> int:
    """Return the level that supports a sphere centred at `x, z`. An edge supports a small overhang."""
    level = get_terrain_level(terrain, x + radius / 2)
    return level if z > level * terrain.rise else get_terrain_level(terrain, x - radius)


@kernel
def compute_ramp_height(terrain: StairTerrain, x: float) -> float:
    """Return the height averaged over one tread's length, which smooths the stairs into a ramp."""
    return terrain.rise * min(max((x - terrain.first_riser_x) / terrain.tread + 0.5, 0.0), terrain.step_count)


@kernel
def clamp_to_level(
    terrain: StairTerrain, level: int, x: float, edge_margin: float, riser_margin: float
) -> float:
    """Return the nearest x on `level` that keeps the margins from its edge and from the next riser."""
    riser_x = terrain.first_riser_x + terrain.tread * level
    if level > 0:
        x = max(x, riser_x - terrain.tread + edge_margin)
    if level < terrain.step_count:
        x = min(x, riser_x - riser_margin)
    return x
