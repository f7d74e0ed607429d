"""Write map_server files for tests."""

import numpy as np
from PIL import Image

DEFAULT_KEYS = {
    "resolution": 0.05,
    "origin": "[0, 0, 0]",
    "negate": 0,
    "occupied_thresh": 0.65,
    "free_thresh": 0.196,
}


def write_yaml(directory, **keys):
    """Write `map.yaml`. A key whose value is None is omitted."""
    path = directory / "map.yaml"
    path.write_text(
        "".join(f"{key}: {value}\n" for key, value in (DEFAULT_KEYS | keys).items() if value is not None)
    )
    return path


def write_map(directory, is_solid, **keys):
    """Write a map of `is_solid`, whose rows run along y."""
    Image.fromarray(np.where(is_solid[::-1], 0, 254).astype(np.uint8)).save(directory / "map.pgm")
    return write_yaml(directory, **{"image": "map.pgm", **keys})


def build_two_rooms(*doors):
    """Return a floor of 10 × 8 m with a wall at x = 5 to 5.1 m, and a door at each `(low_y, high_y)`."""
    is_solid = np.zeros((160, 200), bool)
    is_solid[:, 100:102] = True
    for low_y, high_y in doors:
        is_solid[round(low_y / 0.05) : round(high_y / 0.05)] = False
    return is_solid
