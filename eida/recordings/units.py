"""The unit in a column's name, and its factor to SI units."""

import math
import re
import unicodedata
from enum import Enum

from eida.errors import EidaError


class Dimension(Enum):
    """Each value is the name and the example units that an error message gives."""

    TIME = "time", "s, ms, us, ns, min or h"
    LENGTH = "length", "m, mm, cm, km, in, ft, yd or mi"
    ANGLE = "angle", "rad, mrad, deg or rev"
    SPEED = "speed", "m/s, mm/s, ft/s, km/h, mph or kn"
    ANGULAR_RATE = "angular rate", "rad/s, mrad/s, deg/s or rpm"


def _build_units(dimension: Dimension, scales: dict[str, float]) -> dict[str, tuple[Dimension, float]]:
    return {word: (dimension, scale) for spellings, scale in scales.items() for word in spellings.split()}


_TIMES = _build_units(Dimension.TIME, {
    "s sec secs second seconds": 1, "ms msec msecs millis millisec millisecond milliseconds": 1e-3,
    "us usec usecs micros microsec microsecond microseconds": 1e-6,
    "ns nsec nsecs nanos nanosec nanosecs nanosecond nanoseconds": 1e-9,
    "min mins minute minutes": 60, "h hr hrs hour hours": 3600,
})  # fmt: skip
_LENGTHS = _build_units(Dimension.LENGTH, {
    "m meter meters metre metres": 1, "mm millimeter millimeters millimetre millimetres": 1e-3,
    "cm centimeter centimeters centimetre centimetres": 1e-2, "dm": 0.1, "um": 1e-6,
    "km kilometer kilometers kilometre kilometres": 1e3, "in inch inches": 0.0254, "ft foot feet": 0.3048,
    "yd yard yards": 0.9144, "mi mile miles": 1609.344,
})  # fmt: skip
_ANGLES = _build_units(Dimension.ANGLE, {
    "rad rads radian radians": 1, "mrad millirad milliradians": 1e-3, "urad": 1e-6,
    "deg degs degree degrees": math.pi / 180, "cdeg centidegrees": math.pi / 18e3, "mdeg": math.pi / 180e3,
    "rev revs revolutions": math.tau,
})  # fmt: skip
_RATES = _build_units(Dimension.SPEED, {
    "mps": 1, "mmps mms": 1e-3, "cmps cms": 1e-2, "kmh kph kmph": 1 / 3.6, "mph": 0.44704, "fps ftps fts": 0.3048,
    "ips inps": 0.0254, "kn kt kts knot knots": 1852 / 3600,
}) | _build_units(Dimension.ANGULAR_RATE, {
    "radps": 1, "mradps": 1e-3, "dps degps": math.pi / 180, "mdps": math.pi / 180e3, "rpm": math.tau / 60,
})  # fmt: skip
_UNITS = _TIMES | _LENGTHS | _ANGLES | _RATES
_JOYSTICK_UNITS = frozenset({"percent", "pwm", "normalized", "normalised", "joystick", "stick", "counts"})
_RATE_DIMENSIONS = {Dimension.LENGTH: Dimension.SPEED, Dimension.ANGLE: Dimension.ANGULAR_RATE}
# Words in brackets that describe a column and are no unit, as in `x (odom)` and `time (s since start)`.
_QUALIFIER_WORDS = """
    actual base body cmd command commanded desired double east ekf elapsed enu epoch est estimate
    estimated filtered float forward frame from global gmt gps ground gt gyro header icp imu lateral link
    local map meas measured mocap ned north odom odometry optitrack posix raw ref reference relative robot
    ros setpoint sim since slam start target true truth unix utc utm vicon wall wheel world
"""
_QUALIFIERS = frozenset(_QUALIFIER_WORDS.split())
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_UNBRACKETED_RATIO = re.compile(r"[^\W_]+ */ *(?:s|sec|h|min)$")


def strip_unit(name: str) -> str:
    """Return a column's name without the unit that it states, if any."""
    for text in _find_explicit_units(name):
        if "/" in text or _parse_unit(_split_tokens(text)):
            name = name.replace(text, " ".join(word for word in _split_tokens(text) if word in _QUALIFIERS))
    return name


def is_unit_word(word: str) -> bool:
    return word in _UNITS


def get_time_scale(word: str) -> float | None:
    return _TIMES[word][1] if word in _TIMES else None


def get_scale(name: str, dimension: Dimension, is_command: bool = False) -> float | None:
    """Return the factor from the unit in a column's `name` to SI units, or None if it states no unit.

    Args:
        is_command: Also accept joystick units, which are kept as they are.

    Raises:
        EidaError: The unit is unknown, or is not one of `dimension`.
    """
    for text in _find_explicit_units(name):
        tokens = [token for token in _split_tokens(text) if token not in _QUALIFIERS]
        if all(token.isdigit() or token == "per" for token in tokens):
            continue
        if is_command and len(tokens) == 1 and tokens[0] in _JOYSTICK_UNITS:
            return None
        return _check_dimension(name, text, tokens, dimension)
    tokens = _find_suffix_unit(_split_tokens(_BRACKETS.sub(" ", name)), dimension)
    return _check_dimension(name, " ".join(tokens), tokens, dimension) if tokens else None


def _find_explicit_units(name: str) -> list[str]:
    ratio = _UNBRACKETED_RATIO.search(name)
    # `t/s` and `stamp/sec` are times, not rates.
    is_time = ratio and _split_tokens(ratio[0])[0] in ("t", "dt", "stamp", "time", "timestamp")
    return _BRACKETS.findall(name) + ([ratio[0]] if ratio and not is_time else [])


def _split_tokens(text: str) -> list[str]:
    """Split into lower-case words, with `per` for both `/` and a trailing exponent of −1."""
    text = unicodedata.normalize("NFKC", re.sub("[°º˚]", " deg ", text))
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower()
    text = re.sub(r"(s|h|min)\^?[-−]1\b", r"/\1", text.replace("μ", "u").replace("%", " percent "))
    return re.findall(r"[^\W_]+", text.replace("/", " per "))


def _find_suffix_unit(tokens: list[str], dimension: Dimension) -> list[str]:
    """Return the tokens of the unit in a name without brackets, such as `speed_km_h` or `x_mm_odom`."""
    if dimension is Dimension.TIME:
        return [token for token in tokens if token in _TIMES][-1:]
    for index in reversed(range(len(tokens))):
        if tokens[index] not in _UNITS or tokens[index] in _TIMES:
            continue
        if tokens[index] == "m" and dimension in (Dimension.ANGLE, Dimension.ANGULAR_RATE):
            continue  # In `omega_m` it stands for "measured".
        end = index + 1 + (tokens[index + 1 : index + 2] == ["per"])
        has_denominator = end < len(tokens) and tokens[end] in _TIMES
        # `vx_in` is an input and `x_in_map` a frame, but `x_in` and `vx_in_s` are in inches.
        is_inches = has_denominator or (dimension is Dimension.LENGTH and index == len(tokens) - 1)
        if tokens[index] != "in" or is_inches:
            return tokens[index : end + 1 if has_denominator else index + 1]
    return []


def _parse_unit(tokens: list[str]) -> tuple[Dimension, float] | None:
    tokens = [token for token in tokens if token not in _QUALIFIERS]
    if len(tokens) > 1 and tokens[0] == "in" and tokens[1] not in ("per", "s", "sec"):
        tokens = tokens[1:]
    match tokens:
        case [word]:
            return _UNITS.get(word)
        case ["1", "per", "s"]:
            return Dimension.ANGULAR_RATE, 1.0
        case [numerator, "per", denominator] | [numerator, denominator] if denominator in _TIMES:
            if numerator in _LENGTHS or numerator in _ANGLES:
                dimension, scale = _UNITS[numerator]
                return _RATE_DIMENSIONS[dimension], scale / _TIMES[denominator][1]
    return None


def _check_dimension(name: str, text: str, tokens: list[str], dimension: Dimension) -> float:
    unit = (
        (Dimension.SPEED, 1.0) if tokens == ["ms"] and dimension is Dimension.SPEED else _parse_unit(tokens)
    )
    # A rate with no denominator, as in `wz_deg`, is per second. For km, miles and revolutions it rarely is.
    if unit and (unit[0] is dimension or (_RATE_DIMENSIONS.get(unit[0]) is dimension and unit[1] <= 1)):
        return unit[1]
    quantity, examples = dimension.value
    cause = f"'{text}' is not a unit of {quantity}" if unit else f"unknown unit '{text}'"
    raise EidaError(f"column '{name}': {cause}. Use {examples}, or remove it from the name if it is no unit.")
