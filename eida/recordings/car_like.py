"""The error for a car-like robot. It needs no pandas, so that a drive-only install can raise it."""

from pathlib import Path

from eida.errors import EidaError


def build_car_like_error(source: str | Path) -> EidaError:
    return EidaError(
        f"{source}: the robot is car-like (kinematics = car_like) and cannot turn in place, which this command "
        "assumes. Only `eida inspect` and `eida calibrate --from-log` support car-like robots."
    )
