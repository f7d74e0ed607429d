"""Infer the role of a table's column from the words in its name."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from eida.errors import EidaError
from eida.recordings import units
from eida.recordings.units import Dimension

QUATERNION = ("qx", "qy", "qz", "qw")
_LABELS = ("group", "family", "flagged")
_DIMENSIONS = {
    **dict.fromkeys(["t", "stamp", "dt", "t_ns", "stamp_ns"], Dimension.TIME),
    **dict.fromkeys(["x", "y"], Dimension.LENGTH),
    **dict.fromkeys(["vx", "vy", "cmd_vx", "cmd_vy"], Dimension.SPEED),
    **dict.fromkeys(["wz", "cmd_wz"], Dimension.ANGULAR_RATE),
    "yaw": Dimension.ANGLE,
}
_COMPOUNDS = {
    **{f"{short}{axis}": f"{word} {axis}" for axis in "xyz" for short, word in (
        ("v", "vel"), ("vel", "vel"), ("lin", "linear"), ("w", "angular"), ("ang", "angular"),
        ("p", "pos"), ("pos", "pos"), ("t", "pos"))},
    **{name: f"quat {name[1]}" for name in QUATERNION},
    **dict.fromkeys(["vyaw", "vtheta", "vth", "yawrate", "dyaw", "wyaw"], "yaw rate"),
    "cmdvel": "cmd vel",
    "vw": "angular",
    "vc": "v c",
    "wc": "w c",
    "forward": "vel x",
    "fwd": "vel x",
    "lateral": "vel y",
    "east": "x",
    "easting": "x",
    "north": "y",
    "northing": "y",
}  # fmt: skip


def _build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TIME_WORDS = _build_word_set("t time timestamp stamp datetime elapsed ts")
_TIME_STEP_WORDS = (
    _build_word_set("dt"),
    _build_word_set("deltat"),
    _build_word_set("delta t"),
    _build_word_set("delta time"),
    _build_word_set("time diff"),
)
_COMMAND_WORDS = _build_word_set("cmd cmds command commands commanded joy joystick")
_SETPOINT_WORDS = _build_word_set(
    "target desired des setpoint sp set ref reference u ctrl control input req requested action"
)
_RATE_WORDS = _build_word_set("v vel velocity speed spd rate twist dot linear lin")
_ANGULAR_WORDS = _build_word_set("angular ang omega gyro gyroscope turn rot")
_HEADING_WORDS = _build_word_set("yaw theta heading psi th")
_QUATERNION_WORDS = _build_word_set("quat quaternion orientation orient ori q rotation")
_NEUTRAL_WORDS = _build_word_set(
    "field pose pos position translation transform euler rpy angle per s sec h ms x y z w"
)
_EXCLUDED_WORDS = _build_word_set(
    "acc accel acceleration cov covariance std var sigma err error left right l r fl fr rl rr goal max min limit "
    "roll pitch mag force torque current voltage joint foot steer steering gravity delta diff id count scale"
)
_VOCABULARY = (
    _COMMAND_WORDS
    | _SETPOINT_WORDS
    | _RATE_WORDS
    | _ANGULAR_WORDS
    | _HEADING_WORDS
    | _QUATERNION_WORDS
    | _NEUTRAL_WORDS
)
# Where a message's fields begin in PlotJuggler's `/topic/field/field`.
_TOPIC_FIELD_PATTERN = re.compile(
    r"(/?.+?)[/.]((?:header[/.]stamp|(?:twist[/.]){0,2}(?:linear|angular)[/.]"
    r"|(?:pose[/.]){0,2}(?:position|orientation)[/.]|transform[/.]).*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ColumnInfo:
    """The interpretation of one column.

    Attributes:
        role: A recording's column, one of `QUATERNION`, `stamp` for a header stamp, `dt` for the time since the
            previous row, or `t_ns` or `stamp_ns` for the fraction that accompanies whole seconds.
        source: The words that identify the sensor or estimator, such as `odom` in `odom_vx`.
        is_ambiguous: Whether another column with the same role takes precedence, as `vx` does over `speed`.
    """

    name: str
    role: str
    source: frozenset[str] = frozenset()
    is_ambiguous: bool = False


def get_column_scale(column: ColumnInfo, path: Path | str) -> float | None:
    """Return the factor to SI units, or None if the name has no unit. An invalid unit raises `EidaError`."""
    if column.role not in _DIMENSIONS:
        return None
    try:
        return units.get_scale(
            split_topic(column.name)[1], _DIMENSIONS[column.role], column.role.startswith("cmd_")
        )
    except EidaError as error:
        raise EidaError(f"{path}: {error}") from None


def split_words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[XYZ]\b)", " ", name)
    return re.findall(
        r"[^\W_]+",
        spaced.lower().replace("°", " deg ").replace("ω", " omega ").replace("µ", "u").replace("μ", "u"),
    )


def split_topic(name: str) -> tuple[str, str]:
    """Split a column name into its topic, which may be empty, and its field."""
    match = _TOPIC_FIELD_PATTERN.fullmatch(name.strip()) if "/" in re.sub(r"[(\[].*", "", name) else None
    return (match[1], match[2]) if match else ("", name)


@cache
def parse_column_name(name: str) -> ColumnInfo | None:
    """Return the interpretation of the column `name`, or None if it has no known role."""
    field = split_topic(name)[1]
    words = set(" ".join(_COMPOUNDS.get(word, word) for word in split_words(units.strip_unit(field))).split())
    if len(words) == 1 and (label := min(words)) in _LABELS:
        return ColumnInfo(name, label)
    time_units = {word for word in words if units.get_time_scale(word)}
    is_bare_time_unit = all(0 < (units.get_time_scale(word) or 0) <= 1 for word in words)
    if words - time_units in _TIME_STEP_WORDS:
        return ColumnInfo(name, "dt")
    is_duration_in_minutes = words - _TIME_WORDS == {"min"} and words & _TIME_WORDS
    if not words or (words & _EXCLUDED_WORDS and not is_duration_in_minutes):
        return None
    if words & _TIME_WORDS or is_bare_time_unit:
        source = frozenset(words - _TIME_WORDS - time_units - {"field", "header"})
        return ColumnInfo(name, "stamp" if "header" in words else "t", source, is_ambiguous=bool(source))
    is_command = bool(words & _COMMAND_WORDS)
    role, is_ambiguous = _infer_role(words, is_command)
    if role in ("vx", "vy", "wz") and (is_command or words & _SETPOINT_WORDS or "c" in words):
        role, is_ambiguous = f"cmd_{role}", is_ambiguous or not words & {"cmd", "command", "commanded"}
    elif role is None or words & (_SETPOINT_WORDS - {"ref", "reference"}):
        return None
    source = frozenset(word for word in words - _VOCABULARY if not units.is_unit_word(word))
    source |= words & {"ref", "reference"}
    if source & {"imu"} and role in ("x", "y", "vx", "vy"):
        return None
    column = ColumnInfo(name, role, source, is_ambiguous or bool(words & {"imu", "gyro"}))
    # `motor speed (rpm)` is not a body speed. An invalid unit of a body speed is rejected later.
    if column.is_ambiguous and source & set(split_words(re.split(r"[(\[]", field)[0])):
        try:
            get_column_scale(column, "")
        except EidaError:
            return None
    return column


def find_fraction_columns(names: list[str]) -> dict[str, str]:
    """Map each column of seconds to the column that may hold their fraction, as `tv_sec` to `tv_usec`.

    The two names differ only in their unit. Whether the values are such a pair is checked when they are read.
    """
    seconds_columns: dict[tuple[str, ...], str] = {}
    fractions: dict[tuple[str, ...], str] = {}
    for name in names:
        scales = [scale for word in split_words(name) if (scale := units.get_time_scale(word))]
        stem = tuple(word for word in split_words(name) if not units.get_time_scale(word))
        if ((column := parse_column_name(name)) is None and not scales) or (
            column and column.role not in ("t", "stamp")
        ):
            continue
        if scales and scales[-1] < 1:
            fractions.setdefault(stem, name)
        elif not scales or scales[-1] == 1:
            seconds_columns.setdefault(stem, name)
    # A bare `nsec` also completes `time`, and `time_ns` a bare `sec`.
    generic = [name for stem, name in fractions.items() if set(stem) <= _TIME_WORDS]
    pairs = {
        name: fractions.get(stem) or (generic[0] if generic and set(stem) <= _TIME_WORDS else None)
        for stem, name in seconds_columns.items()
    }
    return {seconds_column: fraction for seconds_column, fraction in pairs.items() if fraction}


def _infer_role(words: set[str], is_command: bool) -> tuple[str | None, bool]:
    """Return the role that `words` indicate, without a `cmd_` prefix, and whether it is ambiguous."""
    axis = next((axis for axis in "xyzw" if axis in words), None)
    if words & _HEADING_WORDS:
        return ("wz" if is_command or words & (_RATE_WORDS | _ANGULAR_WORDS) else "yaw"), False
    if words & _QUATERNION_WORDS and axis and not words & _RATE_WORDS:
        return f"q{axis}", False
    if words & _ANGULAR_WORDS or axis == "w":
        return ("wz" if axis not in ("x", "y") else None), axis == "w"
    if words & _RATE_WORDS or (is_command and axis):
        if axis == "z":
            return ("wz" if is_command and not words & {"linear", "lin"} else None), True
        return f"v{axis or 'x'}", axis is None
    return (axis if axis in ("x", "y") else None), False
