"""The manual: its Python examples run, its links and names exist, and the API reference is current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import eida
from docs.generate_api import API_PAGE, build_api_page, format_docstring

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
LINKING_FILES = [
    *MANUAL_PAGES,
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("data/**/*.md")),
    *sorted(ROOT.glob("notebooks/*.ipynb")),
]
# tests/test_guide.py runs this section's script, from a wheel and on a bag.
GUIDE_SCRIPT_HEADING = "## The same in Python"


def get_relative_name(path):
    return path.relative_to(ROOT).as_posix()


def read_prose(path):
    return re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)


def list_examples():
    for page in MANUAL_PAGES:
        text = page.read_text(encoding="utf-8")
        if page.name == "guide.md":
            text = re.sub(rf"{GUIDE_SCRIPT_HEADING}.*?```python.*?```", "", text, count=1, flags=re.DOTALL)
        for index, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL)):
            needs_isaac = "import isaac_tasks" in code
            marks = [pytest.mark.isaac] if needs_isaac else []
            yield pytest.param(code, needs_isaac, id=f"{get_relative_name(page)}-{index}", marks=marks)


def list_anchors(page):
    """Return the anchors that GitHub gives to the headings of `page`."""
    headings = re.findall(r"^#+ (.*)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_broken_links(page):
    broken, text = [], re.sub(r"`[^`\n]*`", "", read_prose(page))
    for link in re.findall(r"\]\((?!https?://)([^)\s]+)\)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize(("code", "needs_isaac"), list(list_examples()))
def test_python_example_runs(code, needs_isaac, tmp_path):
    python, environment = sys.executable, dict(os.environ)
    if needs_isaac:
        from isaac_tasks import install

        python, environment = install.ensure_isaac_installed(), install.build_isaac_environment()
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    process = subprocess.run(
        [python, "example.py"],
        cwd=tmp_path,
        env=environment | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("page", LINKING_FILES, ids=get_relative_name)
def test_relative_links_and_anchors_exist(page):
    assert find_broken_links(page) == []


def test_link_check_reports_missing_file_and_anchor(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## `eida fit`: options\n[a](#eida-fit-options) [b](#other) [c](missing.md) [d](page.md)")
    assert find_broken_links(page) == ["#other", "missing.md"]


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=get_relative_name)
def test_named_source_files_and_benchmarks_exist(page):
    text = page.read_text(encoding="utf-8")
    paths = re.findall(r"(?<![\w/.])((?:eida|tests|benchmarks|docs)/[\w/]+\.(?:py|toml))", text)
    paths += [f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.([a-z_]\w*)", text)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_api_reference_is_current():
    assert API_PAGE.read_text(encoding="utf-8") == build_api_page(), "Run `python docs/generate_api.py`."


def test_api_reference_has_section_for_each_public_name():
    assert {name.lower() for name in eida.__all__} <= list_anchors(API_PAGE)


def test_format_docstring_turns_arguments_into_table():
    docstring = """Do it.

    Args:
        speed: In m/s,
            or None.
        name: Such as "a: b".

    Returns:
        The result.
    """
    assert list(format_docstring(docstring)) == [
        "Do it.",
        '| Parameter | Description |\n|---|---|\n| `speed` | In m/s, or None. |\n| `name` | Such as "a: b". |',
        "**Returns:** The result.",
    ]
