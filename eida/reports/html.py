"""Render a self-contained HTML page of key metrics, inputs, tables and plots."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from matplotlib.figure import Figure
from PIL.Image import Image

from eida import __version__
from eida.storage.files import write_text
from eida.storage.runs import REPORT, RunDirectory

# By label: a path, a name, a list of these, or None for an input that the run does not have.
type ReportInputs = Mapping[str, object]


@dataclass(frozen=True)
class Drawing:
    """An inline SVG image that takes `1 / column_count` of the page's width. An animation gets playback controls."""

    svg: Markup
    caption: str = ""
    column_count: int = 1
    is_animated: bool = False


@dataclass(frozen=True)
class ReportSection:
    """A heading, with an optional paragraph, plots, table, relative link to another report and drawings."""

    title: str
    text: str = ""
    figures: Sequence[Figure] = ()
    table: pd.DataFrame | None = None
    link: str = ""
    drawings: Sequence[Drawing] = ()


def write_report(
    run: RunDirectory,
    title: str,
    key_metrics: Mapping[str, str],
    sections: Sequence[ReportSection],
    inputs: ReportInputs,
) -> None:
    """Write the run's `report.html`, which lists `inputs` and those that the settings name. All text is escaped."""
    all_inputs = {
        "Platform": (run.settings.get("platform") or {}).get("name"),
        **{key.capitalize(): run.settings.get(key) for key in ("robot", "terrain", "worlds", "seed")},
        **inputs,
    }
    page = TEMPLATES.get_template("page.html").render(
        title=title,
        key_metrics=key_metrics,
        inputs={
            label: value if isinstance(value, list | tuple) else [value]
            for label, value in all_inputs.items()
            if value not in (None, [], ())
        },
        sections=sections,
        settings=json.dumps(run.settings, indent=2, ensure_ascii=False),
        version=__version__,
    )
    write_text(run.directory / REPORT, page)


def _encode_data_uri(figure: Figure | Image) -> str:
    image = io.BytesIO()
    if isinstance(figure, Figure):
        figure.savefig(image, format="png", dpi=110)
    else:
        figure.save(image, format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters["data_uri"] = _encode_data_uri
