import numpy as np
import pytest
from PIL import Image

from eida.errors import EidaError
from eida.worlds.grid import get_cell_distance
from eida.worlds.map_file import load_map, read_map_file
from tests.worlds.map_builder import write_map, write_yaml

LEVELS = np.array([[254, 0, 205], [255, 230, 128]], np.uint8)
EXPECTED_SOLID = [[False, True, True], [False, False, True]]


def load_solid_pixels(path):
    """Return whether each cell is solid, in the image's orientation."""
    return (load_map(path).distances[1:-1, 1:-1][::-1] == 0).tolist()


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.pgm", "L"),
        ("a.png", "L"),
        ("a.bmp", "L"),
        ("a.png", "RGB"),
        ("a.bmp", "RGB"),
        ("a.png", "RGBA"),
        ("a.png", "LA"),
    ],
)
def test_image_formats_give_the_same_cells(tmp_path, name, mode):
    Image.fromarray(LEVELS).convert(mode).save(tmp_path / name)
    assert load_solid_pixels(write_yaml(tmp_path, image=name)) == EXPECTED_SOLID


@pytest.mark.parametrize("name", ["a.png", "a.pgm"])
def test_16_bit_image_is_scaled(tmp_path, name):
    Image.fromarray(LEVELS.astype(np.uint16) * 257).save(tmp_path / name)
    assert load_solid_pixels(write_yaml(tmp_path, image=name, free_thresh=0.25)) == EXPECTED_SOLID


def test_plain_pgm_is_scaled_by_its_maximum(tmp_path):
    (tmp_path / "a.pgm").write_text("P2\n# CREATOR: GIMP\n3 2\n100\n100 0 80\n100 90 50\n")
    assert load_solid_pixels(write_yaml(tmp_path, image="a.pgm")) == EXPECTED_SOLID


def test_palette_is_resolved_and_its_transparent_entry_is_solid(tmp_path):
    image = Image.frombytes("P", (4, 1), bytes(range(4)))
    # The last entry is yellow, whose mean is 170.
    image.putpalette([255, 255, 255, 0, 0, 0, 254, 254, 254, 255, 255, 0])
    image.save(tmp_path / "a.png", transparency=2)
    assert load_solid_pixels(write_yaml(tmp_path, image="a.png")) == [[False, True, True, True]]


@pytest.mark.parametrize("mode", ["trinary", "scale"])
def test_transparent_pixels_are_solid(tmp_path, mode):
    Image.frombytes("LA", (3, 1), bytes([255, 255, 255, 254, 255, 0])).save(tmp_path / "a.png")
    assert load_solid_pixels(write_yaml(tmp_path, image="a.png", mode=mode)) == [[False, True, True]]


@pytest.mark.parametrize(
    ("keys", "levels", "expected"),
    [
        ({"free_thresh": 0.25}, [254, 205, 204, 192, 191], [False, True, False, False, True]),
        ({"negate": "true", "free_thresh": 0.25}, [0, 50, 63, 64, 255], [False, True, False, True, True]),
        ({"mode": "Scale"}, [255, 206, 150, 0], [False, False, True, True]),
        ({"mode": "raw", "negate": 1}, [0, 19, 20, 100, 255], [False, False, True, True, True]),
    ],
)
def test_modes_classify_grey_levels(tmp_path, keys, levels, expected):
    Image.fromarray(np.array([levels], np.uint8)).save(tmp_path / "a.pgm")
    assert load_solid_pixels(write_yaml(tmp_path, image="a.pgm", **keys)) == [expected]


def test_origin_is_the_lower_left_corner_and_its_yaw_is_ignored(tmp_path, caplog):
    Image.fromarray(LEVELS).save(tmp_path / "a.pgm")
    grid = load_map(write_yaml(tmp_path, image="a.pgm", resolution=0.5, origin="[-3, 10, 1.5]"))
    positions = [(-2.99, 10.01), (-3.01, 10.01), (-2.25, 10.49), (-2.25, 10.51)]
    assert [bool(get_cell_distance(grid, *position)) for position in positions] == [True, False, True, False]
    assert "yaw, 1.5 rad, is ignored" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_yaml_spelling_does_not_change_the_hash(tmp_path, encoding):
    expected = read_map_file(write_map(tmp_path, np.array(EXPECTED_SOLID))).content_hash
    (tmp_path / "map.pgm").rename(tmp_path / "Büro 2.pgm")
    lines = ["image: Büro 2.pgm", "Resolution:\t5e-2  # m", "origin:", "- 0", "- '0.0'", "- 0"]
    lines += ["negate: false", 'occupied_thresh: "0.65"', "free_thresh: .196", "author: Zoë"]
    (tmp_path / "map.yaml").write_bytes("\r\n".join(lines).encode(encoding))
    map_file = read_map_file(tmp_path / "map.yaml")
    assert (map_file.content_hash, map_file.image_path.name) == (expected, "Büro 2.pgm")
    moved = write_map(tmp_path, np.array(EXPECTED_SOLID), origin="[1, 0, 0]")
    assert read_map_file(moved).content_hash != expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"image": "other.pgm"}, "image 'other.pgm' does not exist"),
        ({"image": "/elsewhere/map.pgm"}, "Write image: map.pgm"),
        ({"image": "map.yaml"}, "map.yaml is not a readable"),
        ({"free_thresh": 19.6}, "free_thresh is 19.6"),
        ({"free_thresh": 0.7}, "free_thresh 0.7 must be less than occupied_thresh 0.65"),
        ({"occupied_thresh": ".nan"}, "occupied_thresh is nan"),
        ({"resolution": 0}, "resolution is 0"),
        ({"resolution": "0,05"}, "resolution is '0,05'"),
        ({"resolution": None}, "resolution is missing"),
        ({"origin": "[0, 0]"}, "origin must be [x, y, yaw]"),
        ({"origin": "[0, 0"}, "invalid YAML at line 3"),
        ({"mode": "binary"}, "mode is 'binary'"),
        ({"free_thresh": 0}, "no free cell"),
    ],
)
def test_invalid_map_names_the_file_and_the_value(tmp_path, keys, message):
    path = write_map(tmp_path, np.array(EXPECTED_SOLID), **keys)
    with pytest.raises(EidaError) as error:
        load_map(path)
    assert (
        str(error.value).startswith(str(path))
        and message in str(error.value)
        and "\n" not in str(error.value)
    )


@pytest.mark.parametrize(
    ("side", "message"),
    [
        (8001, "8001 × 8001, past the limit"),
        (12000, "12000 × 12000"),
        (50000, "2,500,000,000 cells"),
        (9, "readable"),
    ],
)
def test_size_is_checked_before_decoding(tmp_path, side, message):
    (tmp_path / "a.pgm").write_text(f"P5\n{side} {side}\n255\n")
    with pytest.raises(EidaError, match=message):
        load_map(write_yaml(tmp_path, image="a.pgm"))
