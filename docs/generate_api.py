"""`python docs/generate_api.py`: write `docs/api.md` from the signatures and docstrings of `eida.__all__`."""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Callable, Iterator
from pathlib import Path

import eida

API_PAGE = Path(__file__).with_name("api.md")
_HEADER = """# API reference

Every name here is an attribute of `eida`. [Python](python.md) has the conventions and examples.

<!-- Generated from the docstrings by `python docs/generate_api.py`. Do not edit. -->"""
_TABLE_HEADINGS = {"Args": "Parameter", "Attributes": "Attribute"}


def build_api_page() -> str:
    """Return the Markdown of the API reference."""
    objects = {name: getattr(eida, name) for name in sorted(eida.__all__, key=str.lower)}
    groups = {
        "Functions": [name for name, value in objects.items() if not inspect.isclass(value)],
        "Classes": [name for name, value in objects.items() if inspect.isclass(value)],
    }
    blocks = [_HEADER]
    for title, names in groups.items():
        blocks.append(f"**{title}:** " + ", ".join(f"[`{name}`](#{name.lower()})" for name in names))
    for title, names in groups.items():
        blocks.append(f"## {title}")
        for name in names:
            blocks += [f"### {name}", *_format_object(name, objects[name])]
    return "\n\n".join(blocks) + "\n"


def _format_object(name: str, value: Callable[..., object]) -> Iterator[str]:
    is_class = inspect.isclass(value)
    if not (is_class and (issubclass(value, Exception) or getattr(value, "_is_protocol", False))):
        signature = textwrap.fill(format_signature(name, value), 110, subsequent_indent="    ")
        yield f"```text\n{signature}\n```"
    yield from format_docstring(value.__doc__)
    for member_name, member in vars(value).items() if is_class else ():
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if not member_name.startswith("_") and inspect.isfunction(function) and function.__doc__:
            title = member_name if isinstance(member, property) else format_signature(member_name, function)
            yield f"#### `{name}.{title}`"
            yield from format_docstring(function.__doc__)


def format_signature(name: str, function: Callable[..., object]) -> str:
    """Return the call signature with its defaults. The docstrings describe the types."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = f"{name}{inspect.Signature(parameters)}"
    if inspect.isclass(function) or signature.return_annotation is signature.empty:
        return text
    return f"{text} -> {re.sub(r'\b\w+\.(?=[A-Z])', '', signature.return_annotation)}"


def format_docstring(docstring: str) -> Iterator[str]:
    """Yield the Markdown blocks of a Google-style docstring."""
    for block in re.split(r"\n\n(?! )", inspect.cleandoc(docstring)):
        section = re.fullmatch(r"(\w+):\n(.*)", block, re.DOTALL)
        if not section:
            yield block
            continue
        title, body = section[1], textwrap.dedent(section[2])
        if title not in _TABLE_HEADINGS:
            yield f"**{title}:** {' '.join(body.split())}"
            continue
        entries = (" ".join(entry.split()).replace("|", r"\|") for entry in re.split(r"\n(?=\S)", body))
        rows = ("| `{}` | {} |".format(*entry.split(": ", 1)) for entry in entries)
        yield "\n".join([f"| {_TABLE_HEADINGS[title]} | Description |", "|---|---|", *rows])


if __name__ == "__main__":
    API_PAGE.write_text(build_api_page(), encoding="utf-8")
