"""Bounds on the settings that a user gives. Stored files are exempt, so that tightening one breaks no file."""

from typing import Any

from pydantic import AfterValidator, ValidationInfo
from pydantic_core import PydanticCustomError

# The validation context of a stored file.
STORED_FILE_CONTEXT = "stored"


def bound_value(minimum: float, maximum: float) -> AfterValidator:
    """Return an `Annotated` constraint on a number. Both bounds are inclusive."""

    def check_value(value: float, info: ValidationInfo) -> float:
        if info.context != STORED_FILE_CONTEXT and not minimum <= value <= maximum:
            raise PydanticCustomError("bounds", f"must be from {minimum:,} to {maximum:,}, not {value}")
        return value

    return AfterValidator(check_value)


def bound_length(minimum: int, maximum: int) -> AfterValidator:
    """Return an `Annotated` constraint on the length of a tuple. Both bounds are inclusive."""

    def check_length(values: tuple[Any, ...], info: ValidationInfo) -> tuple[Any, ...]:
        if info.context != STORED_FILE_CONTEXT and not minimum <= len(values) <= maximum:
            raise PydanticCustomError("bounds", f"must have {minimum} to {maximum} values, not {len(values)}")
        return values

    return AfterValidator(check_length)
