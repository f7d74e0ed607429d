"""Adapt a command to Typer: expand its option groups, print its log, and name options in its errors."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import typer

from eida.cli.ignored_options import current_context
from eida.cli.terminal import TERMINAL
from eida.errors import EidaError

_PARAMETER_REFERENCE = re.compile(r"`(\w+)(?:=([^`]*))?`")


def wrap_command(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with each parameter that is annotated with a dataclass replaced by its fields."""
    parameters = [
        inspect.Parameter("typer_context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    ]
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run_command(typer_context: typer.Context, **options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{field.name: options.pop(field.name) for field in fields(group)})
        try:
            with current_context.set(typer_context), TERMINAL.attach_to_logger():
                command(**options)
        except EidaError as error:
            error.args = (
                _PARAMETER_REFERENCE.sub(functools.partial(_format_option, typer_context), str(error)),
            )
            raise

    run_command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _format_option(context: typer.Context, reference: re.Match[str]) -> str:
    """Turn `name` or `name=value` into its option. A command's parameters are named as its workflow's are."""
    name, value = reference.groups()
    for option in context.command.params:
        if option.name == name and option.opts[0].startswith("--"):
            if value == "False" and option.secondary_opts:
                return option.secondary_opts[0]
            return f"{option.opts[0]} {value.strip("'")}" if value else option.opts[0]
    return reference[0]
