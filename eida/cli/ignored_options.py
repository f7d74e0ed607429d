"""Reject an option that a command would ignore, even if it is given with its default value."""

from contextvars import ContextVar
from dataclasses import fields
from typing import Any

import typer

from eida.errors import EidaError

current_context: ContextVar[typer.Context] = ContextVar("current_context")


def reject_options(*parameters: Any, reason: str) -> None:
    """Raise `EidaError` if any of `parameters` is on the running command's command line.

    Args:
        parameters: Names of the command's parameters, or dataclasses of options.
        reason: Follows "--flag has no effect".
    """
    context = current_context.get()
    names = {
        name
        for parameter in parameters
        for name in (
            [parameter] if isinstance(parameter, str) else (field.name for field in fields(parameter))
        )
    }
    if flags := [
        (option.secondary_opts if option.secondary_opts and not context.params[name] else option.opts)[0]
        for option in context.command.params
        if (name := str(option.name)) in names
        and (source := context.get_parameter_source(name))
        and source.name == "COMMANDLINE"
    ]:
        raise EidaError(f"{', '.join(flags)} {'has' if len(flags) == 1 else 'have'} no effect {reason}")
