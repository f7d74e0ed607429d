"""Read a map in the format of ROS's map_server: a YAML file and the image that it names."""

import hashlib
import logging
import re
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import charset_normalizer
import numpy as np
from PIL import Image
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML, YAMLError

from eida.errors import EidaError
from eida.geometry import Array
from eida.worlds.grid import OccupancyGrid, build_grid

MAX_CELL_COUNT = 64_000_000
_MAX_YAML_BYTES = 100_000
_MAX_ORIGIN_M = 1e7  # Admits UTM coordinates.
_YAML_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_IMAGE_FORMATS = ["PPM", "PNG", "BMP", "JPEG", "TIFF"]  # Pillow's PPM includes PGM.
_UNKNOWN_GREY = 205  # What map_saver writes for an unknown cell.
_logger = logging.getLogger(__name__)

_Coordinate = Annotated[float, Field(ge=-_MAX_ORIGIN_M, le=_MAX_ORIGIN_M)]


class _MapMetadata(BaseModel):
    """The keys of the YAML file. As in map_server, other keys are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    image: str = Field(min_length=1, max_length=4096)
    resolution: float = Field(ge=0.005, le=1)
    origin: tuple[_Coordinate, _Coordinate, float]
    occupied_thresh: float = Field(ge=0, le=1)
    free_thresh: float = Field(ge=0, le=1)
    negate: bool = False
    mode: Annotated[
        Literal["trinary", "scale", "raw"],
        BeforeValidator(lambda mode: mode.lower() if isinstance(mode, str) else mode),
    ] = "trinary"


class MapFile(NamedTuple):
    """A loaded map.

    Attributes:
        grid: The cells, in the map frame.
        path, image_path: The YAML file and its image.
        content_hash: A 16-digit hash of `grid`, for a run's settings.
    """

    grid: OccupancyGrid
    path: Path
    image_path: Path
    content_hash: str


def load_map(path: str | Path) -> OccupancyGrid:
    """Load a map_server YAML file as a grid in the map frame. Every cell that is not free is solid."""
    return read_map_file(path).grid


def read_map_file(path: str | Path) -> MapFile:
    """Load a map as `load_map` does, together with its files and its content hash."""
    path = Path(path)
    metadata = _read_metadata(path)
    image_path = _find_image(path, metadata.image)
    grey, is_transparent = _read_image(path, image_path)
    is_solid = _classify_grey_levels(metadata)[grey]
    if is_transparent is not None:
        is_solid |= is_transparent
    if is_solid.all():
        raise EidaError(
            f"{path}: {image_path.name} has no free cell with mode {metadata.mode}, negate {metadata.negate:d} "
            f"and free_thresh {metadata.free_thresh:g}. Check those values."
        )
    origin_x, origin_y, origin_yaw = metadata.origin
    if origin_yaw:
        _logger.warning("%s: the origin's yaw, %g rad, is ignored, as in Nav2.", path, origin_yaw)
    grid = build_grid(np.ascontiguousarray(is_solid[::-1]), origin_x, origin_y, metadata.resolution)
    digest = hashlib.sha256(repr((grid.distances.shape, *grid[1:])).encode())
    digest.update(grid.distances.data)
    return MapFile(grid, path, image_path, digest.hexdigest()[:16])


def _read_metadata(path: Path) -> _MapMetadata:
    try:
        metadata = _MapMetadata.model_validate(_read_yaml(path))
    except ValidationError as error:
        problem = error.errors()[0]
        key, value = problem["loc"][0], problem["input"]
        if problem["type"] == "missing":
            detail = "is missing" if len(problem["loc"]) == 1 else "must be [x, y, yaw]"
            raise EidaError(f"{path}: {key} {detail}.") from error
        value_text = f"a {type(value).__name__}" if isinstance(value, list | dict) else f"{value!r:.80}"
        raise EidaError(f"{path}: {key} is {value_text}. {problem['msg']}.") from error
    if metadata.free_thresh >= metadata.occupied_thresh:
        raise EidaError(
            f"{path}: free_thresh {metadata.free_thresh:g} must be less than "
            f"occupied_thresh {metadata.occupied_thresh:g}."
        )
    return metadata


def _read_yaml(path: Path) -> dict[str, Any]:
    """Return the file's mapping, with its keys in lower case."""
    remedy = "Give the map's YAML file, which has the keys image, resolution and origin."
    if not path.is_file():
        raise EidaError(f"{path}: no such file. {remedy}")
    if (byte_count := path.stat().st_size) > _MAX_YAML_BYTES:
        raise EidaError(f"{path}: {byte_count:,} bytes is past the limit of {_MAX_YAML_BYTES:,}. {remedy}")
    decoded = charset_normalizer.from_path(path, threshold=1, cp_isolation=_YAML_ENCODINGS).best()
    # map_server's parser accepts tabs between tokens, and OpenCV's `%YAML:1.0` header.
    text = re.sub(r"\A%YAML:.*", "", re.sub("[\t\xa0]", " ", str(decoded or "")))
    try:
        content = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f" at line {mark.line + 1} ({getattr(error, 'problem', '')})" if mark else ""
        raise EidaError(f"{path}: invalid YAML{' '.join(problem.splitlines())}. {remedy}") from error
    if not isinstance(content, dict):
        raise EidaError(f"{path}: not a YAML mapping. {remedy}")
    return {str(key).lower(): value for key, value in content.items()}


def _find_image(path: Path, image_name: str) -> Path:
    image_path = path.parent / image_name.replace("\\", "/")
    if image_path.is_file():
        return image_path
    # ROS 1's map_saver stores the path that it was given, which is stale once the map has been copied.
    has_sibling = path.with_name(image_path.name or path.name).is_file()
    remedy = f"Write image: {image_path.name}" if has_sibling else "The path is relative to the YAML file"
    raise EidaError(f"{path}: image {image_name!r} does not exist. {remedy}.")


def _read_image(path: Path, image_path: Path) -> tuple[Array, Array | None]:
    """Return the grey levels as uint8, (rows, columns), and the mask of transparent pixels, if any."""
    size_error = f"past the limit of {MAX_CELL_COUNT:,} cells. Crop the map, or use a coarser resolution."
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(image_path, formats=_IMAGE_FORMATS) as image,
        ):
            if image.width * image.height > MAX_CELL_COUNT:
                raise EidaError(f"{path}: {image_path.name} is {image.width} × {image.height}, {size_error}")
            return _decode_image(image)
    except Image.DecompressionBombError as error:
        pixel_count = int(re.findall(r"\d+", str(error))[0])
        raise EidaError(f"{path}: {image_path.name} has {pixel_count:,} cells, {size_error}") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise EidaError(
            f"{path}: image {image_path.name} is not a readable PGM, PNG or BMP file ({error})."
        ) from error


def _decode_image(image: Image.Image) -> tuple[Array, Array | None]:
    if image.mode.startswith("I"):  # 16 bits, which Pillow's conversions would clip.
        levels, transparent_level = np.asarray(image), image.info.get("transparency")
        return (levels >> 8).astype(
            np.uint8
        ), None if transparent_level is None else levels == transparent_level
    is_transparent = None
    if image.has_transparency_data:
        image = image if image.mode in ("LA", "RGBA") else image.convert("RGBA")
        is_transparent = np.asarray(image.getchannel("A")) < 255
    if image.mode in ("1", "L", "LA"):
        return np.asarray(image.convert("L")), is_transparent
    return np.asarray(image.convert("RGB").convert("L", (1 / 3, 1 / 3, 1 / 3, 0))), is_transparent


def _classify_grey_levels(metadata: _MapMetadata) -> Array:
    """Return whether each grey level is solid, (256,)."""
    levels = np.arange(256)
    if metadata.mode == "raw":  # A level is an occupancy in percent, and `negate` does not apply.
        return levels / 100 > metadata.free_thresh
    brightness = 255 - levels if metadata.negate else levels
    # Nav2's default free_thresh, 0.25, would turn the saver's unknown cells into free ones.
    return ((255 - brightness) / 255 > metadata.free_thresh) | (brightness == _UNKNOWN_GREY)
