"""Load the BARN challenge's worlds (Zifan Xu, MIT licence) from a local copy or a download."""

import os
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pooch
import rospkg
from platformdirs import user_cache_path

from eida.errors import EidaError
from eida.geometry import Array
from eida.worlds.world import World

WORLD_COUNT = 300
START_POSE = np.array([-2.25, 3.0, 1.57])
GOAL_POSITION = np.array([-2.25, 13.0])
SOURCE_URL = (
    "https://raw.githubusercontent.com/Daffan/the-barn-challenge/"
    "bf5a226f6088ec96bf0d2dbee3253a8ea6119b83/jackal_helper/worlds/BARN/"
)
_PATH_CELL_M = 0.15
_PATH_ORIGIN = np.array([-4.575, 5.075])
_HINT = "Set EIDA_BARN_DIR to an intact copy of the challenge's jackal_helper/worlds/BARN directory."


def load_barn_world(number: int) -> World:
    world_file, path_file = fetch_barn_files(number)
    centres, radius = _read_cylinders(world_file)
    return World(str(number), centres, radius, START_POSE, GOAL_POSITION, _read_reference_length_m(path_file))


def fetch_barn_files(number: int) -> list[Path]:
    """Return a world's file and its reference path file, from `EIDA_BARN_DIR`, `jackal_helper` or a download."""
    if not 0 <= number < WORLD_COUNT:
        raise EidaError(f"BARN has no world {number}: they are numbered 0 to {WORLD_COUNT - 1}.")
    names = [f"world_{number}.world", f"path_files/path_{number}.npy"]
    directory = _find_local_directory()
    if directory is None:
        return [
            _download_file(name, checksum)
            for name, checksum in zip(names, _read_checksums(number), strict=True)
        ]
    for name in names:
        if not (directory / name).is_file():
            raise EidaError(f"{directory / name}: no such file. {_HINT}")
    return [directory / name for name in names]


def _find_local_directory() -> Path | None:
    if configured_directory := os.environ.get("EIDA_BARN_DIR"):
        return Path(configured_directory).expanduser()
    try:
        return Path(rospkg.RosPack().get_path("jackal_helper"), "worlds", "BARN")
    except rospkg.ResourceNotFound:
        return None


def _read_checksums(number: int) -> list[str]:
    return files(__package__).joinpath("barn_sha256.txt").read_text().splitlines()[number].split()


def _download_file(name: str, checksum: str) -> Path:
    target = user_cache_path("eida") / "barn" / name
    pooch.get_logger().setLevel("WARNING")  # At INFO it logs a line for each of 200 small files.
    try:
        return Path(pooch.retrieve(SOURCE_URL + name, checksum, target.name, target.parent))
    except (OSError, ValueError) as error:
        cause = "its checksum does not match" if isinstance(error, ValueError) else type(error).__name__
        raise EidaError(f"BARN's {name} could not be downloaded ({cause}). {_HINT}") from error


def _read_cylinders(path: Path) -> tuple[Array, float]:
    """Return the cylinders' centres, (count, 2), and radius. The duplicates under `<state>` are ignored."""
    try:
        models = [
            model
            for model in ElementTree.parse(path).iterfind("world/model")
            if model.find(".//collision/geometry/plane") is None
        ]
        radii = [model.findtext(".//collision/geometry/cylinder/radius") for model in models]
        if None in radii or len({float(str(radius)) for radius in radii}) != 1:
            raise ValueError("its obstacles must be cylinders of one radius")
        centres = np.array([model.findtext("pose", "0 0").split()[:2] for model in models], dtype=float)
        radius = float(str(radii[0]))
        if centres.shape[1] != 2 or not np.isfinite(centres).all() or not 0 < radius < np.inf:
            raise ValueError("a cylinder has no valid position or radius")
    except (ElementTree.ParseError, ValueError) as error:
        raise EidaError(f"{path}: not a BARN world ({error}). {_HINT}") from error
    return centres, radius


def _read_reference_length_m(path: Path) -> float:
    try:
        cells = np.load(path, allow_pickle=False)
        if cells.ndim != 2 or not np.isfinite(cells).all():
            raise ValueError("not a list of cells")
        points = np.vstack([START_POSE[:2], cells * _PATH_CELL_M + _PATH_ORIGIN, GOAL_POSITION])
    except (EOFError, TypeError, ValueError) as error:
        raise EidaError(f"{path}: not a BARN path file. {_HINT}") from error
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
