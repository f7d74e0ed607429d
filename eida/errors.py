"""The errors that a user can act on, and the parameter checks that raise them."""


class EidaError(Exception):
    """Invalid input or a missing dependency. The message is one line: the input, the cause and the remedy.

    A message names a Python parameter in backticks. The command line replaces it with the matching option.
    """


class SimulatorError(EidaError):
    """A simulator crashed or hung. The job that it was running has no result, and may be retried."""


class SafetyStopError(EidaError):
    """A safety check has stopped the robot permanently. The message is the cause and the remedy, in lower case."""


class ConfirmationRequiredError(EidaError):
    """A call would move a ROS robot, and has no `confirm_motion` callback."""


def validate_ranges(**parameters: tuple[float | None, float, float]) -> None:
    """Raise `EidaError` for the first `name=(value, low, high)` whose value is out of range or NaN. None passes."""
    for name, (value, low, high) in parameters.items():
        if value is not None and not low <= value <= high:
            raise EidaError(f"`{name}` must be from {low:,} to {high:,}, not {value}.")


def reject_parameters(reason: str, **parameters: object) -> None:
    """Raise `EidaError` if any of `parameters` is not None. `reason` follows "has no effect"."""
    if names := [f"`{name}`" for name, value in parameters.items() if value is not None]:
        raise EidaError(f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect {reason}")
