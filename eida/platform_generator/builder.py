"""A platform file in the making: values, where each came from, and the commented TOML of them."""

from pathlib import Path
from typing import NamedTuple

import tomlkit

from eida.errors import EidaError
from eida.platforms import Platform
from eida.platforms.platform import validate_platform
from eida.platforms.topics import Topics

_HEAD = (
    "Written by `eida platform new`, and yours to edit. A policy keeps the values that it was trained with.",
    "Metres, seconds and radians. x points forward and y to the left of the body's origin (base_link).",
)
_SECTIONS = {
    "commands": "The most that is ever sent, in m/s and rad/s. The obstacle stop counts on the accelerations.",
    "footprint": "The whole outline from above, wheels, legs and load included.",
    "lidar": "Its beams run counter-clockwise from angle_min to angle_max. It sits at x, y, turned by yaw.",
    "planner": "The path never comes nearer to an obstacle than the first, and unwillingly within the second.",
    "topics": "Whatever is left out is looked for.",
}


class SourcedValue(NamedTuple):
    """A value, and in words where it came from. With a value of None the field is left out."""

    value: float | str | None
    source: str


class PlatformFileBuilder:
    """Facts by their field, as in `commands.max_vx`."""

    def __init__(self, name: str) -> None:
        self.name, self.field_values = name, dict[str, SourcedValue]()

    def set_topics(self, topics: Topics) -> None:
        """Keep what the owner chose. A file of poses belongs to one log, and not to the robot."""
        for key, name in topics.model_dump(exclude_none=True).items():
            if not name.isprintable():
                raise EidaError(f"{name!r}: not the name of a topic.")
            found = self.field_values.get(f"topics.{key}")
            # What was found under that name is spelled as the robot spells it.
            if not (Path(name).is_file() if key == "reference" else found and found.value):
                self.field_values[f"topics.{key}"] = SourcedValue(name, "given")

    def validate_fields(self) -> None:
        """Refuse what `load_platform` would."""
        content: dict[str, object] = {"name": self.name}
        for section in _SECTIONS:
            content[section] = {key: fact.value for key, fact in self._within(section)}
        validate_platform(content, "This robot cannot be described")

    def format_toml(self) -> str:
        document = tomlkit.document()
        for line in _HEAD:
            document.add(tomlkit.comment(line))
        document["name"] = self.name
        for section, meaning in _SECTIONS.items():
            table = tomlkit.table()
            table.add(tomlkit.comment(meaning))
            for key, (value, source) in self._within(section):
                if value is None:
                    table.add(tomlkit.comment(f"{key}: {_one_line(source)}"))
                else:
                    table[key] = tomlkit.item(value).comment(_one_line(source))
            document[section] = table
        return tomlkit.dumps(document)

    def _within(self, section: str) -> list[tuple[str, SourcedValue]]:
        """In the order of the section's fields."""
        kind = Platform.model_fields[section].annotation
        fields = {key: f"{section}.{key}" for key in getattr(kind, "model_fields", ())}
        return [
            (key, self.field_values[field]) for key, field in fields.items() if field in self.field_values
        ]


def _one_line(text: str) -> str:
    """A comment may quote a log's own names, and must end nowhere but at the end of its line."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
