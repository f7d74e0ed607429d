import numpy as np
import pytest

from eida.errors import EidaError
from eida.platforms import Platform, load_platform
from eida.platforms.platform import BUILTIN_PLATFORM_DIRECTORY, validate_platform
from eida.platforms.topics import Topics
from eida.storage.files import read_toml_content

JACKAL = (BUILTIN_PLATFORM_DIRECTORY / "jackal.toml").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "axes"), [("jackal", [0, 2]), ("Go2", [0, 1, 2]), ("b2", [0, 1, 2])])
def test_builtin_platforms_have_the_expected_axes(name, axes):
    assert load_platform(name).axes == axes


def test_bom_and_crlf_do_not_change_the_platform(tmp_path, jackal):
    (file := tmp_path / "robot.toml").write_text(JACKAL, encoding="utf-8-sig", newline="\r\n")
    assert load_platform(file) == jackal


def test_letter_case_matters_only_in_values(tmp_path, jackal):
    (file := tmp_path / "robot.toml").write_text(JACKAL.upper(), encoding="utf-8")
    assert load_platform(file) == jackal.model_copy(update={"name": "JACKAL"})


def test_topic_keywords_are_case_insensitive_and_topic_names_are_not(tmp_path):
    topics = '[Topics]\nReference = "Scans"\nScan = "/Front/Scan"'
    (file := tmp_path / "robot.toml").write_text(JACKAL + topics, encoding="utf-8")
    assert load_platform(file).topics == Topics(reference="scans", scan="/Front/Scan")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encoding_does_not_change_the_platform(tmp_path, jackal, encoding):
    name = "Jürgen\u2019s Jackal, 270°"
    (file := tmp_path / "robot.toml").write_text(JACKAL.replace('"jackal"', f'"{name}"'), encoding=encoding)
    assert load_platform(file) == jackal.model_copy(update={"name": name})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_short_file_with_symbols_is_decoded(tmp_path, encoding):
    (file := tmp_path / "short.toml").write_text("x = 1 # ±5°", encoding=encoding)
    assert read_toml_content(file) == {"x": 1}


def test_every_number_of_a_platform_file_is_bounded(jackal):
    for section, fields in jackal.model_dump(exclude={"name", "topics"}).items():
        for key, value in fields.items():
            content = jackal.model_dump()
            content[section][key] = (1e9 * np.array(value or 1)).tolist()
            with pytest.raises(EidaError, match=key):
                validate_platform(content, "robot.toml")


def test_stored_platform_is_exempt_from_range_validation(jackal):
    stored = jackal.model_dump()
    stored["lidar"]["yaw"] = 180
    assert Platform.model_validate(stored).lidar.yaw == 180


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max_vx = 2.0", "max_vx = -2", "commands.max_vx"),
        ("max_vx = 2.0", "max_vx = nan", "commands.max_vx"),
        ("max_vx = 2.0", "max_vx = 2,0", "not TOML"),
        ("noise_std", "nois_std", "lidar.nois_std"),
        ("angle_max = 2.35619", "angle_max = 135", "radians"),
        ("x = 0.055", "yaw = 180", "lidar.yaw = 180 .* radians"),
        ("max_wz = 1.0471975512", "max_wz = 60", "radians a second"),
        ("x = 0.055", "x = 5.5", "metres"),
        ("length = 0.458", "length = 458", "metres"),
        ("length = 0.458", "length = 0.458 m", "line 14.*'length = 0.458 m'"),
        ('"jackal"', "“jackal”", "straight quotes"),
        ("max_vx = 2.0", "max_vx = 2.0\nMax_vx = 1.0", "twice"),
        ("rate_hz = 10", "rate_hz = 15", "10 ms"),
        ("yaw_acceleration = 25.0", "yaw_acceleration = 1e-9", "yaw_acceleration = 1e-09 is too small"),
    ],
)
def test_invalid_file_is_rejected_with_the_cause(tmp_path, old, new, cause):
    (file := tmp_path / "robot.toml").write_text(JACKAL.replace(old, new), encoding="utf-8")
    with pytest.raises(EidaError, match=cause):
        load_platform(file)
